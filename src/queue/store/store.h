/*
 * Jobs and attempts on disk. Changes are made between store_begin() and store_commit(). Errors are
 * sticky, as in db.h: after one, look-ups find nothing until it has been reported.
 */
#pragma once

#include "base/home.h"
#include "job/origin.h"
#include "queue/sched/scheduler.h"
#include "queue/store/job.h"

typedef struct Store Store;

enum {
    COUNTERS_CAUSES = CAUSE_UNPLACED,
    COUNTERS_WAIT_BOUNDS = 10,
};

static const int counters_wait_bounds_s[COUNTERS_WAIT_BOUNDS] = {1,    10,    60,    300,   900,
                                                                 3600, 14400, 43200, 86400, 604800};

/* What has happened to jobs since the daemon started. */
typedef struct {
    int64_t submitted;
    int64_t jobs_ended[STATE_COUNT];
    int64_t attempts_ended[COUNTERS_CAUSES];

    /* From a job's submission to its first attempt. */
    int64_t waits;
    int64_t waits_within[COUNTERS_WAIT_BOUNDS];
    int64_t waited_ms;
} QueueCounters;

/* Refuses while a job runs that it has lost, and hands out no id that a file is named after. */
Store *store_open(const Home *home, Error **err);
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

/* Whether it was opened without some of what had been committed to it. */
bool store_has_lost_changes(const Store *store);
/* Nothing older in the state directory is this queue's. 0 for a queue from before format 8. */
int64_t store_created_ms(Store *store);
/* For new work, which must leave the reserve of queue/store/wal_reserve.h to stops and removals. */
bool store_check_room(Store *store, Error **err);

void store_begin(Store *store);
/* When this returns true, the changes will survive a power cut. */
bool store_commit(Store *store, Error **err);
/* Drops what is uncommitted. If the store has failed, replaces *err and returns false. */
bool store_end(Store *store, Error **err);

/* Gives the job its id. The token, if any, must be new. */
bool store_insert(Store *store, Job *job, const Origin *origin, const char *token, Error **err);
void store_update(Store *store, const Job *job);
/* Only for a job that is not in line. */
void store_update_need(Store *store, const Job *job);
void store_delete(Store *store, int64_t id);
/* The ids of the jobs that have been updated or deleted since the last call. */
GArray *store_take_changed(Store *store);
/* The followers that a retry has brought back. Whoever does so adds their ids, and store_end()
 * empties it. */
GArray *store_revived(Store *store);
/* Changes to it are committed or dropped with the transaction. */
QueueCounters *store_counters(Store *store);
/* Later than that of every job that has not ended. */
int64_t store_next_sequence(Store *store);

/* NULL if there is no such job. */
Job *store_load(Store *store, int64_t id);
/* Fills in job->spec->env. */
bool store_load_env(Store *store, Job *job, Error **err);
Origin *store_load_origin(Store *store, int64_t id, Error **err);

/* These return an id, or 0. */
int64_t store_find_token(Store *store, const char *token);
int64_t store_find_submission(Store *store, const char *submission_id);
int64_t store_find_newest(Store *store, const char *name, uid_t owner_first);
int64_t store_last_id(Store *store);

/* When the first of the paused jobs is due, or 0. */
int64_t store_next_resume_ms(Store *store);

void store_save_attempt(Store *store, const StoredAttempt *attempt);
/* Does nothing for NULL. */
void store_save_attempt_code(Store *store, int64_t job_id, int number, const char *code);
void store_delete_attempt(Store *store, int64_t job_id, int number);
StoredAttempt *store_load_attempt(Store *store, int64_t job_id, int number);

/* Lists of ids, as arrays of int64_t. Those that are for listings have no members of sweeps. */
GArray *store_list_after(Store *store, int64_t after_id, int64_t limit);
/* Likewise, those that have a submission id. */
GArray *store_list_submissions(Store *store, int64_t after_id, int64_t limit);
/* In the order of the line. */
GArray *store_list_queued(Store *store, int64_t skip, int64_t limit);
/* Likewise, those in line that need staging, whether or not they have had it. */
GArray *store_list_to_stage(Store *store, int64_t limit);
/* Those that will need it once the jobs that they follow have succeeded. */
GArray *store_list_to_prefetch(Store *store, int64_t limit);
GArray *store_list_paused(Store *store);
GArray *store_list_active(Store *store);
/* For listings: those, and the sweeps that have members among them. */
GArray *store_list_active_listed(Store *store);
/* The most recently ended, the oldest of them first. */
GArray *store_list_ended(Store *store, int64_t limit);
GArray *store_list_to_notify(Store *store, int64_t limit);
/* The jobs that this one is to follow and that have not succeeded. */
GArray *store_list_unmet(Store *store, int64_t id);
/* Those that it follows, however far back, and that have failed or were stopped. Oldest first. */
GArray *store_list_failed_before(Store *store, int64_t id, int64_t limit);
/* The others of its owner and name that have not ended. */
GArray *store_list_namesakes(Store *store, const Job *job, int64_t limit);
/* The queued jobs that are to follow this one. */
GArray *store_list_dependents(Store *store, int64_t id);

typedef struct {
    GStrv words;            /* each must be in the name, the submission id or the command */
    JobState state;         /* STATE_INVALID for any that is final */
    const char *pool;       /* NULL for any */
    const char *local_pool; /* that of a job that names none */
    int64_t before;         /* an id */
    int64_t limit;
} HistoryQuery;

/*
 * Ended jobs, the newest first. It gives up after a bounded number, and sets *next to the `before`
 * with which to go on, or to 0.
 */
GArray *store_search_history(Store *store, const HistoryQuery *query, int64_t *next);

typedef struct {
    int64_t id;
    int64_t ended_ms;
    int64_t members;
    bool is_needed; /* an unfinished job follows it, or its notification is still due */
} EndedJob;

/* Ended jobs in the order of their ends, after that one; all zeros means from the first. */
GArray *store_list_oldest_ended(Store *store, const EndedJob *after, int64_t limit);

/* Counts, which triggers keep up to date. These two count a sweep as its members. */
int64_t job_count_in(Store *store, JobState state);
int64_t job_count_unfinished(Store *store);
/* These count it as one, as it is listed. */
int64_t job_count_listed(Store *store);
int64_t job_count_ended(Store *store);

/* False also if the store has failed. */
bool store_is_snapshot_unused(Store *store, const char *key);

/* Enters what every running attempt holds. */
void store_fill_allocator(Store *store, Allocator *allocator);

/* The counts that `server start --resource` has set. */
Resources *store_load_counts(Store *store);
void store_save_counts(Store *store, const Resources *counts);

static inline GArray *id_list_new(void)
{
    return g_array_new(false, false, sizeof(int64_t));
}

/* "1 2 3" */
char *id_list_format(const GArray *ids);

static inline int64_t id_at(const GArray *ids, guint index)
{
    return g_array_index(ids, int64_t, index);
}

/* What a user's attempts have held of a resource, and for how long. */
typedef struct {
    uid_t owner;
    char pool[RESOURCE_NAME_SIZE]; /* a cluster's; empty for this machine */
    char resource[RESOURCE_NAME_SIZE];
    double hours; /* times the amount */
} Usage;

/* An array of Usage, by owner, pool and resource, for the time between those two. */
GArray *store_list_usage(Store *store, int64_t from_ms, int64_t now_ms);
