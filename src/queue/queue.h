/*
 * Everything that can happen to a job. These change the store and the job that they are given,
 * inside the caller's transaction. What is done to a sweep is done to its members; after a refusal,
 * the caller drops that transaction.
 */
#pragma once

#include "queue/store/store.h"

enum {
    MAX_IDS_IN_HINT = 50
};

/* An id, a submission id, or else the name of the newest job that has it, the asker's own first. */
Job *queue_find(Store *store, const char *reference, uid_t asker, Error **err);

/* The command that runs an ended job again, with those that it follows and that have failed. */
char *queue_retry_hint(Store *store, const Job *job);

/* Turns `after` and `after_any` into ids. Refuses a job that is unknown, or must but cannot
 * succeed. */
bool queue_resolve_after(Store *store, Spec *spec, uid_t asker, Error **err);

/* For a queued job whose spec has those resolved: replaces what it follows. */
void queue_set_prerequisites(Store *store, Job *job);

/* Checks that a path can carry it, and that no job has it. NULL is fine. */
bool queue_check_submission_id(Store *store, const char *submission_id, Error **err);

typedef struct {
    uid_t owner;
    const char *token;         /* new, or NULL */
    const char *submission_id; /* likewise */
    const char *state_dir;     /* the owner's; or NULL */
} Submitter;

/*
 * Takes the spec and the need over. A sweep is returned without its `sweep`. The spec must be
 * complete, with `after` resolved.
 */
Job *queue_submit(Store *store, Spec *spec, Resources *need, const Origin *origin,
                  const Submitter *submitter, Error **err);

/* A queued job ends at once. For one that has started, the caller must then stop the attempt. */
bool queue_stop(Store *store, Job *job, Error **err);
/*
 * For a job that has started: its attempt is to end, and it goes back to its place at no cost. The
 * next dispatch stops the attempt. The first is for a user's request, and the second for a waiting
 * job.
 */
bool queue_requeue(Store *store, Job *job, Error **err);
void queue_displace(Store *store, Job *job, int64_t by);
bool queue_hold(Store *store, Job *job, Error **err);
/* It also ends a pause. */
bool queue_release(Store *store, Job *job, Error **err);
/*
 * Puts an ended job at the back of the line, with all of its retries. Of a sweep, the failures. One
 * that has a job_retry_warning() is refused unless it is forced. The followers that have failed
 * only because of it come back too. A job that still waits for one that it follows is left as it
 * is.
 */
bool queue_retry(Store *store, Job *job, bool is_forced, Error **err);
/* A purge is refused while another job uses the results. It also takes a job that is_removed. */
bool queue_remove(Store *store, Job *job, bool purges, Error **err);
bool queue_prioritise(Store *store, Job *job, int64_t priority, Error **err);

/* The attempt's number must be the job's next. */
void queue_begin_attempt(Store *store, Job *job, const StoredAttempt *attempt);
/*
 * Ends the job, or returns it to its old place. An attempt that never began leaves no trace. A job
 * that keeps being preempted, or keeps failing at once, is out of line for a pause, in which others
 * may have its resources. Where chipq chooses hosts, the job avoids that of the rank which has
 * failed.
 */
void queue_end_attempt(Store *store, Job *job, Outcome outcome, int64_t ended_ms,
                       const char *const *notes);
/* Ends a preempted attempt and begins the next, which its cluster has already started. */
void queue_pass_to_attempt(Store *store, Job *job, Outcome outcome, const char *const *notes,
                           const StoredAttempt *next);
/* Fails a queued job that cannot be started at all. */
void queue_abandon(Store *store, Job *job, const Error *why);
