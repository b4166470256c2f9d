#include "init/supervisor/process_tree.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "init/batch/allocation.h"
#include "init/user/user.h"
#include "rt/process_traits.h"
#include "rt/shm.h"

enum {
    /* A process that has worked for less has nothing to save. */
    MIN_TRAINER_CPU_MS = 1000
};

static const char *const shells[] = {"sh",   "bash", "dash", "ash",  "zsh", "ksh",
                                     "mksh", "fish", "csh",  "tcsh", NULL};
/* Most pass a signal on to a whole process group, or follow it with a SIGKILL of their own. */
static const char *const launchers[] = {"timeout",   "uv",     "su",      "runuser",
                                        "dumb-init", "mpirun", "mpiexec", NULL};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

/*
 * Older releases do not name their workers, which are known by their set of handlers. A crash
 * reporter, such as Python's or Open MPI's, also catches SIGILL or SIGABRT.
 */
static bool is_loader(const Process *process)
{
    SignalSet caught = process->caught;

    return strcmp(process->name, "pt_data_worker") == 0 ||
           (signal_set_has(caught, SIGTERM) && signal_set_has(caught, SIGBUS) &&
            signal_set_has(caught, SIGSEGV) && signal_set_has(caught, SIGFPE) &&
            !signal_set_has(caught, SIGILL) && !signal_set_has(caught, SIGABRT));
}

/* By argv[0], which unlike /proc/PID/exe is open to all, and tells busybox's programs apart. */
static ProcessKind kind_of(const Process *process, bool is_batch)
{
    char program[PROGRAM_NAME_SIZE];

    process_program(process->id.pid, program);
    if (is_batch && strcmp(program, "srun") == 0)
        return KIND_SRUN;
    if (is_batch && strcmp(program, BATCH_STEPD) == 0)
        return KIND_STEPD;
    if (is_among(program, shells))
        return KIND_SHELL;
    if (is_among(program, launchers) || strcmp(process->name, "pt_elastic") == 0)
        return KIND_LAUNCHER;
    return is_loader(process) ? KIND_LOADER : KIND_OTHER;
}

/* For a torchrun that does not name itself. LOCAL_RANK would not do: Lightning's rank 0 sets it. */
static bool is_torchrun_of(const TreeNode *parent, const TreeNode *child)
{
    static const char variable[] = "TORCHELASTIC_RUN_ID";

    return parent->kind == KIND_OTHER &&
           process_has_variable(child->process.id.pid, variable, NULL) &&
           !process_has_variable(parent->process.id.pid, variable, NULL) &&
           child->process.session == child->process.id.pid;
}

static TreeNode *find(const ProcessTree *tree, pid_t pid)
{
    TreeNode *node;

    FOR_EACH_NODE(node, tree)
        if (node->process.id.pid == pid)
            return node;
    return NULL;
}

static int64_t ticks_to_ms(int64_t ticks)
{
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

bool tree_node_has_job_control(const TreeNode *node)
{
    return signal_set_has(node->process.ignored | node->process.caught, SIGTSTP);
}

static void describe(TreeNode *node, const LaunchSpec *launch)
{
    const LaunchBatch *batch = &launch->batch;
    TreeNode *parent = node->parent;

    node->kind = kind_of(&node->process, batch->script != NULL);
    if (launch->tty && node->kind == KIND_SHELL &&
        (tree_node_has_job_control(node) || node->process.session == node->process.id.pid))
        node->kind = KIND_TERMINAL_SHELL;
    node->is_slurms =
        parent ? parent->is_slurms : batch->has_slurm && node->process.parent != getpid();
    node->is_task = node->is_slurms || (parent && (parent->is_task || parent->kind == KIND_STEPD));
    node->reads_pipe = process_reads_pipe(node->process.id.pid);
    node->is_in_sigwait = process_is_in_sigwait(node->process.id.pid);
    if (!parent || !tree_node_is_alive(node))
        return;
    parent->has_children = true;
    parent->has_loaders |= node->kind == KIND_LOADER;
    if (is_torchrun_of(parent, node))
        parent->kind = KIND_LAUNCHER;
}

static void recall(TreeNode *node, const ProcessTree *before)
{
    const TreeNode *known = find(before, node->process.id.pid);
    const TreeNode *parent = node->parent;

    if (before->looks == 0) {
        node->is_original = true;
    } else if (known && known->process.id.since == node->process.id.since) {
        node->marks = known->marks;
        node->is_original = known->is_original;
        node->is_clean_up = known->is_clean_up;
        node->recent_cpu_ms = ticks_to_ms(node->process.ticks - known->process.ticks);
    } else {
        node->is_clean_up = !parent || parent->is_clean_up || parent->marks.is_signalled;
    }
}

/* Forks do not set the bar, since those of a pool of workers may well outwork their trainer. */
static void find_trainers(ProcessTree *tree)
{
    int64_t most = 0;
    TreeNode *node;

    FOR_EACH_NODE(node, tree)
        if (node->kind == KIND_OTHER && !node->process.is_fork && node->process.ticks > most)
            most = node->process.ticks;
    FOR_EACH_NODE(node, tree) {
        int64_t ticks = node->process.ticks;
        bool has_worked = ticks_to_ms(ticks) >= MIN_TRAINER_CPU_MS && 2 * ticks >= most;

        node->is_trainer = node->kind == KIND_OTHER && (node->has_loaders || has_worked);
    }
}

void tree_look(ProcessTree *tree, const LaunchSpec *launch)
{
    AUTO_PROCESS_LIST all = process_descendants();
    ProcessTree next = {array_resize(NULL, 0, all.count + 1, sizeof(TreeNode)),
                        .looks = tree->looks + 1};

    /* In a container, root may not read the private parts of another user's processes. */
    user_assume(launch);
    for (size_t i = 0; i < all.count; i++) {
        const Process *process = &all.items[i];
        TreeNode *node = &next.nodes[next.count];

        if (process_is_shm_manager(process)) {
            next.has_shm_manager = true;
            continue;
        }
        *node = (TreeNode){.process = *process, .parent = find(&next, process->parent)};
        describe(node, launch);
        recall(node, tree);
        next.count++;
    }
    user_resume(launch);
    find_trainers(&next);
    tree_clear(tree);
    *tree = next;
}

void tree_clear(ProcessTree *tree)
{
    free(tree->nodes);
    *tree = (ProcessTree){0};
}

bool tree_node_catches(const TreeNode *node, int signal)
{
    /* A shell blocks signals only for a moment, around a fork. */
    bool waits = node->kind != KIND_SHELL &&
                 (signal_set_has(node->process.blocked, signal) || node->is_in_sigwait);

    return waits || signal_set_has(node->process.caught, signal);
}
