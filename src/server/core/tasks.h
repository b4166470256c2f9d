/* Putting together what a worker is to be told. */
#pragma once

#include "server/core/server.h"
#include "server/core/workers.h"

/* A task with the local pool's part filled in, all of it borrowed. */
Task server_task(const Server *server, TaskKind kind, uid_t user);

/* A task about a job. It owns its job_dir, origin, inventories, nodes and prerequisites, and
 * borrows the rest. */
typedef Task JobTask;

/* For the worker of the job's pool; or if that is no longer configured, for a local one. */
JobTask job_task_new(const Server *server, TaskKind kind, const Job *job, int attempt);
void job_task_clear(JobTask *task);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JobTask, job_task_clear)

/*
 * Adds the devices of this machine or of the attempt's hosts, as the allocator has them, and the
 * ids of the attempt's own.
 */
void job_task_add_devices(JobTask *task, const Allocator *allocator, const Resources *need,
                          const Assignment *given);
/* After that. With nodes, the task has a handle of its own, which names them. */
void job_task_add_staged(JobTask *task, const Staged *staged);
/* Adds what takes time to read: the origin, the env of the job's spec, and an attempt's
 * prerequisites. */
bool job_task_load(JobTask *task, Store *store, Job *job, Error **err);

/* A question to Google Cloud, as worker/tasks.h describes it. */
typedef struct {
    const char *verb;
    const char *name;
    const char *project;
    const char *zone;
    int64_t job_id; /* for which it is asked again and again; or 0 */
    uid_t asker;
} CloudLookup;

/* As workers_ask(), with the origin's credentials. The pool may be NULL. */
bool cloud_lookup_begin(Server *server, const CloudLookup *lookup, const PoolConfig *pool,
                        Origin *origin, WorkerReply *callback, void *data, Error **err);
