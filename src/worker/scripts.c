#include "worker/scripts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/spawn.h"
#include "base/text.h"
#include "base/tool.h"
#include "proto/outcome.h"

enum {
    NOTIFY_MINUTES = 5,
    RECOVER_MINUTES = 60,
    MAX_RECOVERY_LOG = 1024 * 1024,
    MAX_LOG = 4 * 1024 * 1024,
    KEPT_HEAD = 2 * 1024 * 1024,
    KEPT_TAIL = 64 * 1024,
    LOOK_MS = 100,
};

/* A pipe would be exact, but what the script leaves in the background would die of its closing. */
static void shorten(int log_fd)
{
    static char tail[KEPT_TAIL];
    off_t size = lseek(log_fd, 0, SEEK_END);
    ssize_t len = size > MAX_LOG ? pread(log_fd, tail, sizeof tail, size - KEPT_TAIL) : 0;

    if (len <= 0 || ftruncate(log_fd, KEPT_HEAD) < 0)
        return;
    dprintf(log_fd, "\n[chipq: output was dropped here, to keep within %d MiB]\n", MAX_LOG >> 20);
    write_fully(log_fd, tail, len);
}

/* Unlike shorten(), this cannot lose what the script writes meanwhile, which may be its last line.
 */
static bool free_middle(int log_fd)
{
    off_t size = lseek(log_fd, 0, SEEK_END);

    return size <= MAX_LOG || fallocate(log_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                        KEPT_HEAD, size - KEPT_HEAD - KEPT_TAIL) == 0;
}

static bool await(pid_t pid, int log_fd, int minutes, Error **err)
{
    AUTO_FD ended = pid_open(pid);
    int64_t deadline_us = g_get_monotonic_time() + minutes * G_TIME_SPAN_MINUTE;
    bool in_time = false;
    int status = 0;

    while (!in_time && g_get_monotonic_time() < deadline_us) {
        in_time = await_readable(ended, LOOK_MS);
        if (!free_middle(log_fd))
            shorten(log_fd);
    }
    if (!in_time)
        kill(-pid, SIGKILL);
    waitpid(pid, &status, 0);
    shorten(log_fd);
    if (!in_time)
        return fail(err, ERROR_SYSTEM, "it was killed after %d minutes", minutes);
    return status == 0 || fail(err, ERROR_SYSTEM, "it exited with code %d",
                               outcome_from_wait_status(NO_RANK, status).code);
}

static bool run(const Task *task, const char *script, int log_fd, int minutes, Error **err)
{
    g_auto(GStrv) env = environ_overlay(
        environ_overlay(g_strdupv(task->origin->env), task->spec->env), task->variables);
    /* News of a job that failed for want of its directory should still go out. */
    const char *directory =
        access(task->origin->directory, X_OK) == 0 ? task->origin->directory : "/";

    umask(task->origin->umask);

    pid_t pid = spawn(&(Spawn){.argv = (const char *[]){"/bin/sh", "-ec", script, NULL},
                               .env = (const char *const *)env,
                               .directory = directory,
                               .fds = (int[]){-1, log_fd, log_fd},
                               .fd_count = 3},
                      err);

    return pid > 0 && await(pid, log_fd, minutes, err);
}

bool script_notify(const Task *task, int log_fd, Error **err)
{
    flock(log_fd, LOCK_EX);

    bool is_first = lseek(log_fd, 0, SEEK_END) == 0;

    if (is_first)
        dprintf(log_fd, "chipq: running the --notify command of job %" PRId64 "\n", task->job_id);
    flock(log_fd, LOCK_UN);
    if (!is_first)
        return fail(err, ERROR_CONFLICT,
                    "it ran, but the server was restarted and missed its result");

    return run(task, task->spec->notify, log_fd, NOTIFY_MINUTES, err);
}

/* The lock tells of a run that an earlier daemon began. */
bool script_recover(const Task *task, int log_fd, Error **err)
{
    if (flock(log_fd, LOCK_EX | LOCK_NB) < 0) {
        flock(log_fd, LOCK_EX);
        return fail(err, ERROR_CONFLICT, "the server was restarted and missed its result");
    }
    if (lseek(log_fd, 0, SEEK_END) > MAX_RECOVERY_LOG && ftruncate(log_fd, 0) < 0)
        return fail_errno(err, "cannot shorten its log");

    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%F %T %Z");

    dprintf(log_fd, "chipq: running `recover` for job %" PRId64 " at %s\n", task->job_id, time);

    bool has_worked = run(task, task->pool.cloud.recover, log_fd, RECOVER_MINUTES, err);

    /* What it has left in the background, such as a tunnel, shares the lock. */
    flock(log_fd, LOCK_UN);
    return has_worked;
}
