/* A job as a request describes it, whether to be queued, shown in a dry run or examined. */
#pragma once

#include "server/api/call.h"
#include "server/core/tasks.h"

typedef struct {
    uid_t owner;
    bool is_update; /* it is in the queue already */
    Spec *spec;
    Origin *origin;
    const PoolConfig *pool;
    Resources *need;
    Allocator *idle;
    char *taken_job_dir; /* what was asked for, if an earlier sweep has had that; or NULL */
    GStrv values;        /* this and the next are lent to submission_task() */
    Assignment given;
} JobSubmission;

void submission_clear(JobSubmission *submission);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JobSubmission, submission_clear)

/* Returns false without an error if the call is to be made again. */
bool submission_read(const Call *call, JobSubmission *submission, Error **err);
/* The same, for one that has been given its spec, and perhaps its origin. */
bool submission_admit(const Call *call, JobSubmission *submission, Error **err);

static inline bool has_submitters_files(const PoolConfig *pool)
{
    return !pool->engine->is_remote || pool->engine->shares_files;
}

/* It has one if it has a working_dir, and that one is still stored. */
bool submission_check_snapshot(const Server *server, const JobSubmission *submission, Error **err);
/* For a job that is to run: its input is not too long, or missing where it is the program. */
bool submission_check_input(const JobSubmission *submission, Error **err);
/* A list of strings, from warnings.c. */
json_t *submission_warnings(const Call *call, const JobSubmission *submission, bool for_doctor);
/* A client that has offered to is asked to come again with its directory as the working_dir. */
bool submission_wants_copy(const Call *call, const JobSubmission *submission);

/*
 * For a worker that is to look at it: as if it had that id, or were the first member of a sweep
 * that had, and nothing else were running, inside chipq or outside. The task takes the origin and
 * borrows the rest, so the submission can no longer be queued.
 */
JobTask submission_task(const Server *server, JobSubmission *submission, TaskKind kind, int64_t id);
