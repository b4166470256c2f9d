#include "init/supervisor/reaper.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "init/supervisor/recipients.h"
#include "init/supervisor/shm_cleanup.h"
#include "proto/journal.h"
#include "rt/clock.h"
#include "rt/process_traits.h"

enum {
    /* By how much Slurm's signal may reach one node later than another. */
    SIGNAL_SKEW_MS = 500,
    CHECK_MS = 50,
    /* For a trap to pass the signal on; at most, if the machine is too busy to run it. */
    FREEZE_MS = 300,
    MAX_FREEZE_MS = 2000,
    STOP_TIMEOUT_MS = 500,
    /* For a launcher to exit with its trainer's code, and for tee to write the last lines. */
    FINISH_MS = 2000,
    /* Over which a spared process is seen to work, or to wait. */
    BUSY_WINDOW_MS = 2000,
    /* A process can fork between our look and our SIGKILL, so killing goes in rounds. */
    KILL_ROUND_MS = 50,
    STUCK_ROUND_MS = 1000,
};

Reaper reaper_new(void)
{
    return (Reaper){.made_at = time(NULL),
                    .warn_at_ms = NEVER,
                    .check_at_ms = NEVER,
                    .round_at_ms = NEVER,
                    .kill_at_ms = NEVER,
                    .stuck_at_ms = NEVER,
                    .frozen_at_ms = NEVER};
}

void reaper_clear(Reaper *reaper)
{
    tree_clear(&reaper->tree);
}

void reaper_end(Reaper *reaper, bool may_be_signalled)
{
    if (reaper->warn_at_ms == NEVER && reaper->kill_at_ms == NEVER)
        reaper->warn_at_ms = now_ms() + (may_be_signalled ? SIGNAL_SKEW_MS : 0);
}

/*
 * The init has a session of its own, as the command has. So if Slurm has found the one, it has
 * found the other, and a second SIGTERM could cut a trainer's save short.
 */
void reaper_note_term(Reaper *reaper, pid_t sender)
{
    Process process;

    if (process_read(sender, &process) && strcmp(process.name, "slurmstepd") == 0)
        reaper->has_had_term = true;
}

/* It gets SIGTERM while the warning is another signal, and is to take it only after the save. */
static bool is_deferred(const TreeNode *node, int signal)
{
    return node->signal && node->signal != signal;
}

/*
 * The kernel sends SIGHUP to a process group that becomes an orphan while a member is stopped. That
 * of a session's leader is one from the start, and that of a task has slurmstepd above it.
 */
static bool can_freeze(const TreeNode *node)
{
    return node->process.group == node->process.session || node->is_slurms;
}

static bool is_exposed(const TreeNode *node)
{
    bool is_involved = node->signal || node->is_above;

    return node->may_get_twice && is_involved && !node->may_pass_on && node->kind != KIND_SHELL;
}

/* Of two pending signals the lower is taken first, and SIGSTOP is above most warnings. */
static void await_stop(const TreeNode *node, int64_t deadline_ms)
{
    Process now;

    while (process_read(node->process.id.pid, &now) && now.state != 'T' && now.state != 't' &&
           now.state != 'Z' && now_ms() < deadline_ms)
        poll(NULL, 0, 1);
}

/*
 * Stops processes before the chosen ones get that warning. A signal that a trap or a wrapper passes
 * on to a stopped process merges with the one that is pending there, and so arrives once. Returns
 * whether any is frozen. A shell that should be frozen and cannot be is no longer a recipient.
 */
static bool freeze_begin(ProcessTree *tree, int signal)
{
    int64_t deadline_ms = now_ms() + STOP_TIMEOUT_MS;
    bool is_any_frozen = false;
    TreeNode *node;

    FOR_EACH_NODE(node, tree) {
        if (is_deferred(node, signal) && !can_freeze(node))
            node->signal = 0;
        if ((is_deferred(node, signal) || is_exposed(node)) && can_freeze(node))
            node->marks.is_frozen = kill(node->process.id.pid, SIGSTOP) == 0;
        is_any_frozen |= node->marks.is_frozen;
    }
    FOR_EACH_NODE(node, tree)
        if (node->marks.is_frozen)
            await_stop(node, deadline_ms);
    return is_any_frozen;
}

/* Whether a process that may pass the signal on has yet to get that far. */
static bool freeze_is_trap_running(const ProcessTree *tree)
{
    const TreeNode *node;
    Process now;

    FOR_EACH_NODE(node, tree)
        if (node->may_pass_on && process_read(node->process.id.pid, &now) &&
            (now.state == 'R' || now.state == 'D'))
            return true;
    return false;
}

/* Its parent too, since su and the like stop themselves when their child does. */
static void release(TreeNode *node)
{
    const TreeNode *parent = node->parent;

    kill(node->process.id.pid, SIGCONT);
    if (parent && !parent->marks.is_frozen && parent->kind != KIND_TERMINAL_SHELL &&
        process_exists(parent->process.id))
        kill(parent->process.id.pid, SIGCONT);
    node->marks.is_frozen = false;
}

/* A launcher is kept only if it must be: torchrun has the store that its ranks may need. */
static bool would_spoil_save(const TreeNode *node, int signal)
{
    SignalSet pending = node->is_above ? process_pending(node->process.id.pid) : 0;

    return signal_set_has(pending, signal) || signal_set_has(pending, SIGTERM) ||
           signal_set_has(pending, SIGINT);
}

/* Lets all go on, except those that would now act on a signal and so spoil the save below them. */
static void freeze_release_warned(ProcessTree *tree, int signal)
{
    TreeNode *node;

    FOR_EACH_NODE(node, tree)
        if (node->marks.is_frozen && !would_spoil_save(node, signal))
            release(node);
}

static void freeze_release_all(ProcessTree *tree)
{
    TreeNode *node;

    FOR_EACH_NODE(node, tree)
        if (node->marks.is_frozen && process_exists(node->process.id))
            release(node);
}

static bool is_news(const Reaper *reaper, int signal)
{
    return signal != SIGTERM || !reaper->has_had_term;
}

static void look(Reaper *reaper, const LaunchSpec *launch)
{
    tree_look(&reaper->tree, launch);
    reaper->looked_at_ms = now_ms();
}

/* Gives every descendant the signal once, wherever it has moved to; but none to a carrier. */
static void signal_all(const Reaper *reaper, int signal)
{
    pid_t group = reaper->command;
    const TreeNode *node;

    if (!is_news(reaper, signal))
        return;
    FOR_EACH_NODE(node, &reaper->tree)
        if (tree_node_is_carrier(node) && node->process.group == group)
            group = 0;
    /* One call for the whole group, which no fork can slip past. */
    if (group)
        kill(-group, signal);
    FOR_EACH_NODE(node, &reaper->tree)
        if ((!group || node->process.group != group) && !tree_node_is_carrier(node))
            kill(node->process.id.pid, signal);
}

static void signal_chosen(Reaper *reaper)
{
    TreeNode *node;

    FOR_EACH_NODE(node, &reaper->tree) {
        if (node->signal && is_news(reaper, node->signal))
            kill(node->process.id.pid, node->signal);
        node->marks.is_signalled |= node->signal != 0;
    }
}

/*
 * The first host's script may have a trap that ends the tasks in its own way. So those of another
 * host are left alone for a round, as its own are.
 */
static bool awaits_trap(const Reaper *reaper, const LaunchSpec *launch)
{
    const TreeNode *node;

    if (launch->rank == 0 || !launch->batch.has_trap || launch->signal == SIGTERM ||
        reaper->tree.looks > 1)
        return false;
    FOR_EACH_NODE(node, &reaper->tree)
        if (node->is_task)
            return true;
    return false;
}

/* Where nothing catches the job's own warning, it ends as any other job does. */
static bool choose_catchers(Reaper *reaper, const LaunchSpec *launch, bool are_leftovers)
{
    reaper->signal = launch->signal;
    if (recipients_choose_catchers(&reaper->tree, reaper->signal, are_leftovers))
        return true;
    if (awaits_trap(reaper, launch))
        return true;
    reaper->signal = SIGTERM;
    return launch->signal != SIGTERM &&
           recipients_choose_catchers(&reaper->tree, SIGTERM, are_leftovers);
}

static int64_t half_time(const Reaper *reaper)
{
    return now_ms() + (reaper->kill_at_ms - now_ms()) / 2;
}

/* If those that get it are neither trainers nor gone by half time, the choice was a wrong one. */
static void begin_round(Reaper *reaper)
{
    freeze_release_all(&reaper->tree);
    if (is_news(reaper, reaper->signal) && freeze_begin(&reaper->tree, reaper->signal))
        reaper->frozen_at_ms = now_ms();
    signal_chosen(reaper);
    reaper->round_at_ms = half_time(reaper);
    reaper->check_at_ms = now_ms() + CHECK_MS;
}

/* An exec is no trainer, whatever it catches, and nothing is to be spared for it. */
static void set_execs_apart(Reaper *reaper, const ControlSocket *control)
{
    TreeNode *node;

    FOR_EACH_NODE(node, &reaper->tree)
        node->marks.is_signalled = control_has_exec(control, node->process.session) ||
                                   (node->parent && node->parent->marks.is_signalled);
}

static void signal_execs(const Reaper *reaper)
{
    const TreeNode *node;

    FOR_EACH_NODE(node, &reaper->tree)
        if (node->marks.is_signalled && is_news(reaper, SIGTERM))
            kill(node->process.id.pid, SIGTERM);
}

/* Before their tasks, so that they know why those end. See init/batch/stepd.h. */
static void tell_step_daemons(const Reaper *reaper)
{
    const TreeNode *node;

    FOR_EACH_NODE(node, &reaper->tree)
        if (node->kind == KIND_STEPD)
            kill(node->process.id.pid, SIGTERM);
}

/* The grace is the whole tree's: a shell dies at once, while the trainer behind it saves. */
static void warn(Reaper *reaper, const LaunchSpec *launch, const ControlSocket *control)
{
    bool are_leftovers = !reaper->command;

    look(reaper, launch);
    reaper->warn_at_ms = NEVER;
    reaper->kill_at_ms = now_ms() + launch->grace_ms;
    reaper->stuck_at_ms = reaper->kill_at_ms + PROCESS_STUCK_MS;
    tell_step_daemons(reaper);
    set_execs_apart(reaper, control);
    if (!launch->signal_all && choose_catchers(reaper, launch, are_leftovers)) {
        signal_execs(reaper);
        signal_all(reaper, SIGCONT);
        begin_round(reaper);
    } else {
        signal_all(reaper, launch->signal_all ? launch->signal : SIGTERM);
        signal_all(reaper, SIGCONT);
    }
}

static void warn_next(Reaper *reaper, const LaunchSpec *launch)
{
    look(reaper, launch);
    if (!choose_catchers(reaper, launch, false))
        recipients_choose_rest(&reaper->tree);
    begin_round(reaper);
}

static void end_busy(Reaper *reaper, const LaunchSpec *launch)
{
    int64_t elapsed_ms = now_ms() - reaper->looked_at_ms;

    look(reaper, launch);
    recipients_choose_busy(&reaper->tree, elapsed_ms);
    signal_chosen(reaper);
}

/* Who is still there, by what they are to the job. */
typedef struct {
    bool saving;
    bool awaited;
    bool finishing; /* one that is likely to exit by itself, now that the awaited have */
} Presence;

static Presence find_present(const ProcessTree *tree)
{
    Presence present = {0};
    const TreeNode *node;

    FOR_EACH_NODE(node, tree) {
        const ProcessMarks *marks = &node->marks;
        bool may_finish = marks->is_spared || node->reads_pipe;

        if (present.saving || !(marks->is_awaited || may_finish) ||
            !process_is_alive(node->process.id))
            continue;
        present.saving |= marks->is_saving;
        present.awaited |= marks->is_awaited;
        present.finishing |= may_finish;
    }
    return present;
}

static bool has_awaited(const ProcessTree *tree)
{
    const TreeNode *node;

    FOR_EACH_NODE(node, tree)
        if (node->marks.is_awaited)
            return true;
    return false;
}

/* Returns false while it lasts. It takes no more than a quarter of a short grace. */
static bool end_freeze(Reaper *reaper, const LaunchSpec *launch)
{
    int64_t frozen_ms = now_ms() - reaper->frozen_at_ms;
    int64_t wanted_ms = freeze_is_trap_running(&reaper->tree) ? MAX_FREEZE_MS : FREEZE_MS;

    if (frozen_ms < earlier(wanted_ms, launch->grace_ms / 4))
        return false;
    freeze_release_warned(&reaper->tree, reaper->signal);
    reaper->frozen_at_ms = NEVER;
    return true;
}

/* While a trainer saves, nothing else is touched, however long that takes. */
static void check(Reaper *reaper, const LaunchSpec *launch)
{
    reaper->check_at_ms = now_ms() + CHECK_MS;
    if (reaper->frozen_at_ms != NEVER && !end_freeze(reaper, launch))
        return;

    Presence present = find_present(&reaper->tree);

    if (present.saving) {
        reaper->round_at_ms = half_time(reaper);
        return;
    }
    if (!present.awaited && has_awaited(&reaper->tree)) {
        freeze_release_all(&reaper->tree);
        reaper->round_at_ms =
            earlier(reaper->round_at_ms, now_ms() + (present.finishing ? FINISH_MS : 0));
    }
    if (now_ms() >= reaper->round_at_ms)
        warn_next(reaper, launch);
    else if (present.awaited && now_ms() >= reaper->looked_at_ms + BUSY_WINDOW_MS)
        end_busy(reaper, launch);
}

static ProcessList list_all_but_managers(void)
{
    ProcessList list = process_descendants();
    size_t kept = 0;

    for (size_t i = 0; i < list.count; i++)
        if (!process_is_shm_manager(&list.items[i]))
            list.items[kept++] = list.items[i];
    list.count = kept;
    return list;
}

/* They free what the dead have left in /dev/shm. If that is nothing, they are not waited for. */
static void see_managers_off(Reaper *reaper)
{
    AUTO_PROCESS_LIST others = list_all_but_managers();

    if (others.count > 0)
        return;
    reaper->has_only_managers = true;
    reaper->check_at_ms = NEVER;
    reaper->kill_at_ms = now_ms() + (segments_are_orphaned(reaper->made_at) ? SHM_MANAGER_MS : 0);
    reaper->stuck_at_ms = reaper->kill_at_ms + PROCESS_STUCK_MS;
}

static void kill_all(Reaper *reaper)
{
    bool spares_managers = reaper->tree.has_shm_manager && !reaper->has_only_managers;
    AUTO_PROCESS_LIST all = spares_managers ? list_all_but_managers() : process_descendants();
    const Process *survivor = process_list_kill(&all);

    if (survivor && now_ms() >= reaper->stuck_at_ms) {
        journal_stuck(INIT_FD_JOURNAL, survivor);
        reaper->stuck_at_ms = NEVER;
    }
    reaper->check_at_ms = NEVER;
    reaper->kill_at_ms = now_ms() + (reaper->stuck_at_ms == NEVER ? STUCK_ROUND_MS : KILL_ROUND_MS);
}

int64_t reaper_deadline(const Reaper *reaper)
{
    if (!reaper->is_alive)
        return NEVER;
    return earlier(reaper->warn_at_ms, earlier(reaper->check_at_ms, reaper->kill_at_ms));
}

void reaper_step(Reaper *reaper, const LaunchSpec *launch, const ControlSocket *control)
{
    if (!reaper->is_alive)
        return;
    if (now_ms() >= reaper->warn_at_ms)
        warn(reaper, launch, control);
    if (reaper->tree.has_shm_manager && !reaper->has_only_managers && !reaper->command)
        see_managers_off(reaper);
    if (now_ms() >= reaper->kill_at_ms)
        kill_all(reaper);
    if (now_ms() >= reaper->check_at_ms)
        check(reaper, launch);
}
