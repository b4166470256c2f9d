#include "worker/attempt.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/tool.h"
#include "base/tree.h"
#include "engine/engine.h"
#include "engine/links.h"
#include "job/places.h"
#include "rt/subprocess.h"
#include "worker/code_check.h"

typedef struct {
    Run run; /* first, to get here from the engine's callback */
    bool finished;
    Task task; /* borrows all but the devices */
} Attempt;

static void on_finished(Run *run)
{
    ((Attempt *)run)->finished = true;
}

/* As by `kill -- -1` in the job. The signal is put back, since others look for it too. */
static bool is_interrupted_by_job(const Run *run)
{
    struct signalfd_siginfo info;

    if (engine.withdraw || !await_readable(run->interrupt_fd, 0) ||
        read(run->interrupt_fd, &info, sizeof info) != sizeof info)
        return false;
    kill(getpid(), SIGTERM);
    return process_descent((pid_t)info.ssi_pid) == DESCENT_OWN;
}

static void interrupt(Run *run)
{
    Outcome notice = is_interrupted_by_job(run) ? outcome_self_inflicted(NO_RANK)
                                                : outcome_new(CAUSE_PREEMPTION, NO_RANK);

    /* Recorded first, so that it is not the commands' answer to it that gets the blame. */
    journal_interruption(run->journal_fd, &notice);
    engine.stop(run);
}

static gboolean on_interrupt(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *run)
{
    interrupt(run);
    return G_SOURCE_REMOVE;
}

static gboolean on_withdrawal(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *run)
{
    engine.withdraw(run);
    return G_SOURCE_REMOVE;
}

/* It leaves in the channel whatever follows the line, which was sent in one piece. */
static bool take_devices(Attempt *attempt, int fd, Error **err)
{
    static char line[64 * 1024];
    ssize_t got = recv(fd, line, sizeof line, MSG_PEEK);
    const char *end = memchr(line, '\n', MAX(got, 0));

    if (!end || read(fd, line, end + 1 - line) != end + 1 - line)
        return fail(err, ERROR_SYSTEM, "the server did not say which devices the job has");
    line[end - line] = '\0';
    g_strfreev(attempt->task.devices);
    attempt->task.devices = g_strsplit(line, ",", 0);
    attempt->task.guesses_devices = false;
    return engine.reassign(&attempt->run, err);
}

/* Not before its turn, since the job ahead of it may still be making its data. */
static void refresh_copy(const Run *run)
{
    g_autoptr(Error) error = NULL;

    if (!links_refresh(run->task, &error))
        journal_note(run->journal_fd, "its copy may lack what the original has gained: %s",
                     error->message);
}

/* A daemon that dies or changes its mind first leaves an attempt that never began. */
static gboolean on_word(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Run *run = data;
    g_autoptr(Error) error = NULL;
    char word = 0;

    if (read(fd, &word, 1) == 1 && word == WORKER_DEVICES && take_devices(data, fd, &error))
        return G_SOURCE_CONTINUE;
    if (error)
        run_record_error(run, error);
    if (word == WORKER_GO)
        refresh_copy(run);
    if (word != WORKER_GO || !journal_begun(run->journal_fd)) {
        engine.stop(run);
    } else {
        run->journal.begun = true; /* whatever becomes of the file */
        if (await_readable(run->interrupt_fd, 0))
            interrupt(run);
        else
            engine.start(run);
    }
    g_unix_fd_add(run->interrupt_fd, G_IO_IN, on_interrupt, run);
    return G_SOURCE_REMOVE;
}

/* A failure here is the host's fault. The attempt never begins, and the daemon tries again. */
static void prepare(Run *run)
{
    g_autoptr(Error) error = NULL;

    if (engine.prepare(run, &error)) {
        /* Behind the engine's events, so that an attempt which is already lost does not begin. */
        g_unix_fd_add_full(G_PRIORITY_LOW, WORKER_FD_CHANNEL, G_IO_IN, on_word, run, NULL);
    } else {
        run_record_error(run, error);
        engine.stop(run);
    }
}

/* Another file that now has the name of this one; or -1. */
static int open_successor(const char *path, int fd)
{
    struct stat named;
    struct stat held;

    if (stat(path, &named) < 0 || fstat(fd, &held) < 0 || is_same_file(&named, &held))
        return -1;
    return open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
}

/* Adds what was written to the file after its successor was copied from it. */
static void update_successor(const char *path, int fd)
{
    static char block[64 * 1024];
    AUTO_FD copy = open_successor(path, fd);
    off_t at = copy < 0 ? 0 : lseek(copy, 0, SEEK_END);

    for (ssize_t got; copy >= 0 && (got = pread(fd, block, sizeof block, at)) > 0; at += got)
        if (write_fully(copy, block, got) < (size_t)got)
            return;
}

/* The state may have been copied to another disk meanwhile, with a link put in its place. */
static void follow_state(const Run *run, const Outcome *outcome)
{
    const Task *task = run->task;
    g_autofree char *path = place_of_journal(task->state_dir, task->job_id, task->attempt);
    AUTO_FD copy =
        task->is_shared || !run->journal.begun ? -1 : open_successor(path, run->journal_fd);

    /* One that is locked is no copy: it replaces a deleted journal, and has a worker of its own. */
    if (copy < 0 || flock(copy, LOCK_EX | LOCK_NB) < 0)
        return;
    for (int rank = 0; run->log_fds && rank < run->journal.hosts; rank++) {
        g_autofree char *log = place_of_log(task->state_dir, task->job_id, task->attempt, rank);

        update_successor(log, run->log_fds[rank]);
    }
    journal_ended(copy, outcome);
}

static bool conclude(Run *run, Error **err)
{
    journal_flush(run->journal_fd);

    const Journal *journal = run_read_journal(run);
    Outcome outcome = journal_outcome(journal);

    if (outcome.cause == CAUSE_LOST_HOST && !*outcome.detail)
        outcome =
            outcome_lost("its supervisors vanished while it was running: they were killed, or "
                         "their container was rebooted");
    if (journal->begun && !journal->ended)
        engine.settle(run, &outcome);
    outcome.has_progressed = journal->has_progressed;
    if (!journal->ended && !journal_ended(run->journal_fd, &outcome))
        return fail_errno(err, "cannot record how the attempt ended");
    follow_state(run, &outcome);
    /* A daemon that is still there will commit the outcome, which is quicker than both syncing. */
    if (await_readable(WORKER_FD_CHANNEL, 0))
        fdatasync(run->journal_fd);
    return true;
}

/* The daemon has started us with it blocked. */
static int watch_signal(int signal)
{
    sigset_t set = SIGSET(signal);

    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* Only for these does a new worker take a good part of the time. */
static bool is_plain(const Task *task)
{
    return task->kind == TASK_RUN && g_str_equal(engine.name, engine_local.name) &&
           !task->is_shared && task->spec->hosts == 1 && !spec_needs_staging(task->spec);
}

bool attempt_supervise(const Task *task, const GArray *fds, Error **err)
{
    const int *files = &g_array_index(fds, int, 0);
    bool is_new = task->kind == TASK_RUN;
    Attempt attempt = {.run = {.engine = &engine,
                               .task = &attempt.task,
                               .journal_fd = files[0],
                               .log_fds = fds->len > 1 ? files + 1 : NULL,
                               .finished = on_finished},
                       .task = *task};
    Run *run = &attempt.run;
    AUTO_FD withdrawals = engine.withdraw ? watch_signal(WORKER_SIGNAL_WITHDRAW) : -1;

    attempt.task.devices = g_strdupv(task->devices);
    run->interrupt_fd = watch_signal(engine.withdraw ? WORKER_SIGNAL_STOP : SIGTERM);
    journal_insist(run->journal_fd);
    journal_init(&run->journal, (int)task->spec->hosts);
    run->journal.begun = task->has_begun;
    if (engine.withdraw) {
        sigset_t term = SIGSET(SIGTERM);

        sigprocmask(SIG_UNBLOCK, &term, NULL);
        g_unix_fd_add(withdrawals, G_IO_IN, on_withdrawal, run);
    }
    if (is_new) {
        prepare(run);
    } else {
        engine.adopt(run);
        g_unix_fd_add(run->interrupt_fd, G_IO_IN, on_interrupt, run);
    }
    for (bool has_checked_code = false; !attempt.finished;) {
        g_main_context_iteration(NULL, true);
        has_checked_code = has_checked_code || code_check_once_started(run, is_new);
    }

    bool is_fit = conclude(run, err) && is_plain(task) && run->journal.begun &&
                  !await_readable(run->interrupt_fd, 0);

    engine.release(run);
    while (g_source_remove_by_user_data(run))
        continue;
    journal_insist(-1);
    journal_clear(&run->journal);
    close_fd(&run->interrupt_fd);
    g_strfreev(attempt.task.devices);
    return is_fit;
}
