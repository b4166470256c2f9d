/*
 * The local engine: every rank's init is a child of the worker. The worker is a subreaper too, so
 * it takes over the killing if an init is itself killed.
 */
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "engine/local/cgroup.h"
#include "engine/local/leftovers.h"
#include "engine/local/ranks.h"
#include "engine/local/survey.h"

enum {
    /* How long an init may take beyond the job's grace before it is killed with the rest. */
    INIT_PATIENCE_MS = 2000,
    SWEEP_ROUND_MS = 20,
    STUCK_ROUND_MS = 1000,
};

typedef struct {
    Run *run;
    pid_t *inits; /* by rank, while they are our children */
    int gate_fd;
    int child_signal_fd;
    bool adopted;
    bool supervised; /* an init, or an earlier worker, may still be alive */
    bool stopping;
    bool grace_given;
    guint timer;
    int swept_ms;
} Local;

static Local *local_new(Run *run)
{
    Local *local = g_new(Local, 1);

    *local = (Local){.run = run,
                     .inits = g_new0(pid_t, run->record.hosts),
                     .gate_fd = -1,
                     .child_signal_fd = -1,
                     .supervised = true};
    return run->engine_data = local;
}

static void set_timer(Local *local, int64_t ms, GSourceFunc callback)
{
    g_clear_handle_id(&local->timer, g_source_remove);
    local->timer = g_timeout_add((guint)MIN(ms, G_MAXINT), callback, local);
}

/* A subreaper without children has no descendants, and an init that says "gone" had none. */
static bool is_shown_dead(Local *local)
{
    const Record *record = run_read_record(local->run);
    pid_t pid;

    if (!local->adopted) {
        while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        return pid < 0;
    }
    for (int rank = 0; record->begun && rank < record->hosts; rank++)
        if (!record->ranks[rank].gone)
            return false;
    return true;
}

static bool is_any_cgroup_populated(const Record *record)
{
    for (size_t i = 0; i < record->cgroups.count; i++)
        if (cgroup_is_populated(record->cgroups.items[i]))
            return true;
    return false;
}

/* Kills in rounds until nothing is left. Meanwhile the attempt keeps its devices. */
static gboolean sweep(void *data)
{
    Local *local = data;
    bool dead = is_shown_dead(local);
    AUTO_PROCESS_LIST leftovers = dead ? (ProcessList){0} : leftovers_find(local->run);
    const Process *survivor = process_list_kill(&leftovers);

    g_clear_handle_id(&local->timer, g_source_remove);
    if (dead || (local->adopted && !survivor && !is_any_cgroup_populated(&local->run->record))) {
        local->run->finished(local->run);
        return G_SOURCE_REMOVE;
    }
    if (local->swept_ms == PROCESS_STUCK_MS && survivor)
        record_stuck(local->run->record_fd, survivor);
    if (local->swept_ms <= PROCESS_STUCK_MS)
        local->swept_ms += SWEEP_ROUND_MS;
    set_timer(local, local->swept_ms > PROCESS_STUCK_MS ? STUCK_ROUND_MS : SWEEP_ROUND_MS, sweep);
    return G_SOURCE_REMOVE;
}

static gboolean on_unsupervised(void *data)
{
    Local *local = data;

    local->supervised = false;
    return sweep(local);
}

static void signal_inits(Local *local, int signal)
{
    const Record *record = run_read_record(local->run);

    for (int rank = 0; rank < record->hosts; rank++) {
        if (local->inits[rank] > 0)
            kill(local->inits[rank], signal);
        else if (local->adopted && process_exists(record->ranks[rank].init))
            kill(record->ranks[rank].init.pid, signal);
    }
}

/* For an init that is frozen or never got going. Only commands that have started get the grace. */
static gboolean on_inits_overdue(void *data)
{
    Local *local = data;

    if (run_read_record(local->run)->started > 0 && !local->grace_given) {
        local->grace_given = true;
        set_timer(local, local->run->order->spec->grace_ms, on_inits_overdue);
    } else {
        local->timer = 0;
        signal_inits(local, SIGKILL);
    }
    return G_SOURCE_REMOVE;
}

static bool has_inits(const Local *local)
{
    for (int rank = 0; rank < local->run->record.hosts; rank++)
        if (local->inits[rank] > 0)
            return true;
    return false;
}

static void local_stop(Run *run)
{
    Local *local = run->engine_data;

    if (local->stopping || !local->supervised)
        return;
    local->stopping = true;
    close_fd(&local->gate_fd);
    signal_inits(local, SIGTERM);
    if (local->adopted || has_inits(local))
        set_timer(local, INIT_PATIENCE_MS, on_inits_overdue);
    else
        set_timer(local, 0, on_unsupervised);
}

static void record_loss(Local *local, int rank, int status)
{
    Outcome lost = outcome_new(CAUSE_LOST_HOST, rank);

    if (WIFSIGNALED(status))
        outcome_explain(&lost, "if nobody killed it by hand, look in dmesg for lack of memory",
                        "its supervisor, chipq-init, was killed by SIG%s",
                        sigabbrev_np(WTERMSIG(status)));
    else
        outcome_explain(&lost, "see the log that `chipq server status` names",
                        "chipq-init, or the systemd-run that starts it, failed with code %d",
                        WEXITSTATUS(status));
    record_failure(local->run->record_fd, &lost);
}

static void reaped(Local *local, pid_t pid, int status)
{
    for (int rank = 0; rank < local->run->record.hosts; rank++) {
        if (local->inits[rank] != pid)
            continue;
        local->inits[rank] = 0;
        if (status == 0)
            return;
        if (!run_read_record(local->run)->ranks[rank].gone)
            record_loss(local, rank, status);
        /* The gang tells its members, but one that has not joined yet would not hear. */
        local_stop(local->run);
    }
}

static gboolean on_child_signal(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Local *local = data;
    struct signalfd_siginfo info;
    pid_t pid;
    int status;

    while (read(fd, &info, sizeof info) > 0)
        continue;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        reaped(local, pid, status);
    if (has_inits(local))
        return G_SOURCE_CONTINUE;
    on_unsupervised(local);
    return G_SOURCE_REMOVE;
}

static bool local_prepare(Run *run, Error **err)
{
    Local *local = local_new(run);
    sigset_t child;
    int gate[2];

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    local->child_signal_fd = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (local->child_signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        pipe2(gate, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot supervise processes");

    AUTO_FD gate_exit = gate[0];

    local->gate_fd = gate[1];
    g_unix_fd_add(local->child_signal_fd, G_IO_IN, on_child_signal, local);
    return ranks_spawn(run, gate_exit, local->inits, err);
}

static void local_start(Run *run)
{
    Local *local = run->engine_data;
    static const char tickets[SPEC_MAX_HOSTS];

    write_fully(local->gate_fd, tickets, run->record.hosts);
    close_fd(&local->gate_fd);
}

static void *await_lock(void *data)
{
    Local *local = data;

    flock(local->run->record_fd, LOCK_EX);
    g_idle_add(on_unsupervised, local);
    return NULL;
}

/* The inits go on without us, and hold the record's lock until the last of them is gone. */
static void local_adopt(Run *run)
{
    Local *local = local_new(run);

    local->adopted = true;
    g_thread_unref(g_thread_new("lock", await_lock, local));
}

static void local_release(Run *run)
{
    Local *local = g_steal_pointer(&run->engine_data);

    for (size_t i = 0; i < run->record.cgroups.count; i++)
        cgroup_remove(run->record.cgroups.items[i]);
    close_fd(&local->gate_fd);
    close_fd(&local->child_signal_fd);
    g_free(local->inits);
    g_free(local);
}

const Engine engine = {
    .name = "local",
    .survey = local_survey,
    .describe = local_describe,
    .prepare = local_prepare,
    .start = local_start,
    .adopt = local_adopt,
    .stop = local_stop,
    .release = local_release,
};
