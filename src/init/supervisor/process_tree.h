/* The job's processes as a tree, with what each one is as far as /proc can tell. */
#pragma once

#include "proto/launch_spec.h"
#include "rt/process.h"

typedef enum {
    KIND_OTHER,
    KIND_SHELL,
    KIND_LAUNCHER, /* a known one, which ends with its children and is better left unsignalled */
    KIND_LOADER,   /* a worker of PyTorch's DataLoader, which catches SIGTERM only to die of it */
    /* These carry a batch script's tasks and their output. They end when those have. */
    KIND_SRUN,
    KIND_STEPD,
    /* In an interactive job, one with job control or that leads a session: see job_terminal.h. */
    KIND_TERMINAL_SHELL,
} ProcessKind;

/* What has been decided about a process. It is kept from one look to the next. */
typedef struct {
    bool is_signalled;
    bool is_awaited;   /* the rest of the job is left alone for its sake */
    bool is_saving;    /* it was warned, and looked like a trainer then */
    bool is_spared;    /* it was left alone for being above a warned process */
    bool is_finishing; /* a launcher that has been given time to exit */
    bool is_frozen;    /* by our SIGSTOP */
} ProcessMarks;

typedef struct TreeNode TreeNode;
struct TreeNode {
    Process process;
    TreeNode *parent; /* NULL for a child of the init */
    ProcessKind kind;
    bool is_task;   /* of an srun; or below one */
    bool is_slurms; /* and it was the real Slurm that started it */
    bool has_loaders;
    bool has_children; /* that are alive */
    /* It has loaders, or has used about as much CPU time as any other process of the job. */
    bool is_trainer;
    bool reads_pipe;
    bool is_in_sigwait;
    bool is_original; /* the first look found it */
    /* It was started since by a signalled process, or by one that is gone: as part of a save. */
    bool is_clean_up;
    int64_t recent_cpu_ms; /* since the look before */
    ProcessMarks marks;

    /* For init/supervisor/recipients.h, anew at each look. */
    int signal;         /* to send it now, or 0 */
    bool is_sheltered;  /* it is below a process that has been chosen in its place */
    bool is_above;      /* it is above a process that is warned */
    bool may_pass_on;   /* it gets the signal, as does a process below it */
    bool may_get_twice; /* it is below such a one */
};

/* Parents come before their children. Zero-initialise before the first look. */
typedef struct {
    TreeNode *nodes;
    size_t count;
    int looks;
    bool has_shm_manager; /* which is not in the tree, and so is never warned */
} ProcessTree;

#define FOR_EACH_NODE(node, tree) \
    for (size_t i_ = 0; i_ < (tree)->count && ((node) = &(tree)->nodes[i_]); i_++)

/* Reads the caller's descendants anew. Earlier pointers to nodes are no longer valid. */
void tree_look(ProcessTree *tree, const LaunchSpec *launch);
void tree_clear(ProcessTree *tree);

/* As of the latest look. */
static inline bool tree_node_is_alive(const TreeNode *node)
{
    return node->process.state != 'Z';
}

/* What is below it needs it to the end, so it gets no warning. */
static inline bool tree_node_is_carrier(const TreeNode *node)
{
    return node->kind == KIND_SRUN || node->kind == KIND_STEPD || node->kind == KIND_TERMINAL_SHELL;
}

/* For a shell. Only such a one keeps Ctrl-Z from itself. */
bool tree_node_has_job_control(const TreeNode *node);

/* Whether it has a handler for the signal, or takes it by sigwait() or signalfd(). */
bool tree_node_catches(const TreeNode *node, int signal);
