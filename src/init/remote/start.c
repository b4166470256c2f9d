#include "init/remote/start.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "init/agent/channel.h"
#include "init/agent/workspace.h"
#include "init/remote/snapshots.h"
#include "proto/agent.h"
#include "proto/host.h"
#include "rt/clock.h"
#include "rt/directory.h"
#include "rt/fdpass.h"
#include "rt/process.h"

/* With the start of process 1, since a host may be a container, as a rented GPU often is. */
static Buffer name_boot(void)
{
    Buffer name = {0};

    buffer_read_path(&name, "/proc/sys/kernel/random/boot_id");
    buffer_printf(&name, "%" PRId64, process_identify(1).since);
    return name;
}

static int64_t uptime_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return timespec_ms(now) - process_identify(1).since * 1000 / sysconf(_SC_CLK_TCK);
}

static int complain(const char *what, const char *path)
{
    fprintf(stderr, "cannot %s %s: %s\n", what, path, strerror(errno));
    return EXIT_FAILURE;
}

static bool has_file(const char *directory, const char *name)
{
    AUTO_BUFFER path = {0};

    buffer_printf(&path, "%s/%s", directory, name);
    return access(path.data, F_OK) == 0;
}

/* Returns a connection to it, or -1. It is the init that the attempt began with, whatever ours is.
 */
static int start_agent(const Spool *spool, const RankStart *start)
{
    AUTO_STRINGS argv = {0};

    strings_printf(&argv, "%s/" AGENT_INIT, spool->directory);
    strings_add_all(&argv, (const char *[]){"agent", "detached", spool->directory, NULL});
    strings_printf(&argv, "%d", spool->rank);
    strings_add_all(&argv, (const char *[]){start->rank0, start->host, NULL});
    unlink(spool_path(spool, RANK_ATTACH));

    AUTO_FD listener = socket_listen(spool_path(spool, RANK_ATTACH));
    int link = listener < 0 ? -1 : socket_connect(spool_path(spool, RANK_ATTACH));

    /* Until it has its own files, it may complain to our caller. */
    if (link >= 0 && spawn_process(&(Spawn){(const char **)argv.items, .directory = "/",
                                            .fds = (int[]){-1, -1, STDERR_FILENO, listener},
                                            .fd_count = AGENT_FD_LISTENER + 1}) < 0)
        close_fd(&link);
    return link;
}

static int report(const char *state, bool lacks_snapshot)
{
    return line_write(stdout, "found state=%s uptime_ms=%" PRId64 " lacks_snapshot=%d\n", state,
                      uptime_ms(), lacks_snapshot) &&
                   fflush(stdout) == 0
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

/* The link is consumed. */
static int lend(const Spool *spool, const RankStart *start, const char *state, int link)
{
    AUTO_FD ours = link;

    if (ours < 0)
        return complain("start an agent in", spool->directory);
    report(state, start->snapshot && !has_file(spool->directory, SPOOL_BUNDLE));
    if (channel_lend(ours))
        return EXIT_SUCCESS;
    /* An agent that could not begin has said why, and the last line is the one that is shown. */
    return errno == EPIPE || errno == ECONNRESET ? EXIT_FAILURE
                                                 : complain("reach the agent in", spool->directory);
}

/* Of a rank that it has not had, so that a `start` which comes after this is refused. */
static int bar(const Spool *spool)
{
    /* It may have the job's secrets. */
    unlink(spool_path(spool, RANK_LAUNCH));
    if (!directory_make(spool->directory, 0700) ||
        !buffer_write_path(&(Buffer){0}, spool_path(spool, RANK_START), O_CREAT, 0600))
        return complain("write to", spool->directory);
    return report(FOUND_ABSENT, false);
}

/* Not a byte more, since acks follow. */
static bool read_launch(Buffer *launch, int64_t size)
{
    while ((int64_t)launch->len < size)
        if (buffer_read_up_to(launch, STDIN_FILENO, size - launch->len) <= 0)
            return false;
    return true;
}

static bool make_spool(const char *self, const Spool *spool, const char *line)
{
    AUTO_BUFFER boot = name_boot();
    AUTO_BUFFER text = {0};
    AUTO_BUFFER init = {0};

    buffer_printf(&text, "%s", line);
    line_printf(&text, " boot=%s\n", boot.data);
    buffer_printf(&init, "%s/" AGENT_INIT, spool->directory);
    return directory_make(spool->directory, 0700) &&
           buffer_write_path(&text, spool_path(spool, RANK_START), O_CREAT | O_EXCL, 0600) &&
           (link(self, init.data) == 0 || errno == EEXIST);
}

/* No `follow` will come, and the launch spec has the job's secrets. */
static int give_up(const Spool *spool, const char *what)
{
    int code = complain(what, spool->directory);

    unlink(spool_path(spool, RANK_LAUNCH));
    return code;
}

int start_rank(const char *self, const Spool *spool, const char *line)
{
    AUTO_RANK_START start = {0};
    AUTO_BUFFER launch = {0};

    if (!rank_start_parse(line, &start) || !read_launch(&launch, start.size))
        return complain("read the launch spec for", spool->directory);

    AUTO_FD lock = root_lock(spool->directory);

    if (lock < 0 || !make_spool(self, spool, line))
        return complain("write to", spool->directory);
    if (!workspace_enter(spool, &start))
        return complain("make", start.job_dir ? start.job_dir : start.workspace);
    if (!buffer_write_path(&launch, spool_path(spool, RANK_LAUNCH), O_CREAT | O_EXCL, 0600))
        return give_up(spool, "write to");
    if (start.snapshot)
        snapshot_link(spool->directory, start.snapshot);

    int link = start_agent(spool, &start);

    close_fd(&lock);
    return link < 0 ? give_up(spool, "start an agent in")
                    : lend(spool, &start, FOUND_PRESENT, link);
}

/* After a crash, a file that was young may be empty, or have NULs. */
static bool is_resumable(const Spool *spool)
{
    AUTO_BUFFER launch = {0};

    return buffer_read_path(&launch, spool_path(spool, RANK_LAUNCH)) && launch.len > 0 &&
           strlen(launch.data) == launch.len &&
           access(spool_path(spool, RANK_JOURNAL), F_OK) == 0 &&
           has_file(spool->directory, AGENT_INIT);
}

int follow_rank(const Spool *spool)
{
    AUTO_FD lock = root_lock(spool->directory);
    AUTO_RANK_START start = {0};
    AUTO_BUFFER boot = name_boot();
    bool is_known = rank_start_read(spool, &start) && start.boot;
    int link = is_known ? socket_connect(spool_path(spool, RANK_ATTACH)) : -1;

    if (link < 0 && (!is_known || !is_resumable(spool)))
        return bar(spool);
    if (link < 0)
        link = start_agent(spool, &start);
    close_fd(&lock);
    return lend(spool, &start, strcmp(start.boot, boot.data) == 0 ? FOUND_PRESENT : FOUND_REBOOTED,
                link);
}
