/* What the hosts of an attempt are told. */
#pragma once

#include "engine/backends/ssh/observe.h"

/* A job's directories on each of its hosts (proto/host.h). */
typedef struct {
    char *path;
    char *job_dir; /* NULL for a bucket */
    char *copy;    /* NULL if it has none */
} Workspace;

Workspace workspace_new(const Task *task, const char *spool);
void workspace_clear(Workspace *workspace);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Workspace, workspace_clear)

/* The reply to TASK_DESCRIBE. */
json_t *plan_describe(const Task *task, const char *spool);
/* Starts each rank of a task that has its nodes. */
void plan_start(ClusterRun *cluster);
