/* The launch spec of a rank on a node of Slurm, Ray or ssh, which is started as proto/agent.h says.
 */
#pragma once

#include "launch/launch.h"

/* What is particular to one kind of cluster. */
typedef struct {
    /* If the nodes lack this machine's files: their stand-in for the state directory. Or NULL. */
    const char *directory;
    /* Whether a NAME=VALUE of the submitter's goes along. With NULL, only the job's secrets do. */
    bool (*inherits)(const char *entry);
    /* Beginnings of variables that the node passes on to a plain process, beside its devices'. */
    const char *const *kept;
    /* See LaunchNode for these. The lists are for a plain process too. */
    const char *const *dropped;
    const char *const *preferred;
    bool signals_all;
} NodeSite;

/* A task as its nodes are to see it. It borrows from the real one. */
typedef struct {
    Task task;
    Origin origin;
    NodeSite site;
    Rendezvous rendezvous;
    char *scratch;           /* each rank's adds its number */
    int64_t earlier_results; /* see launch_measure_arrivals() */
    char *followed;          /* as in LaunchResults, if the site has a directory */
} NodeTask;

/* The job directory on a node whose NodeSite has that directory. */
char *node_job_dir(const Task *task, const char *directory);

NodeTask *node_task_new(const Task *task, NodeSite site);
void node_task_free(NodeTask *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NodeTask, node_task_free)

/* The content of the rank's RANK_LAUNCH. */
Buffer node_task_encode(const NodeTask *node, int rank);
/* The "ranks" of --dry-run. */
json_t *node_task_describe(const NodeTask *node);
