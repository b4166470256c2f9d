/*
 * A sweep in the store. It is a job that never runs, whose state is "queued" until its last member
 * has ended. The members have the ids that follow its own. Their rows hold only their values, and
 * the rest of their description is read from the sweep's. What is done to all of them is one
 * statement.
 */
#pragma once

#include "job/grid.h"
#include "queue/store/store.h"

/* Straight after store_insert() of the sweep. Those from index `open` on are throttled. */
void members_insert(Store *store, const Job *sweep, char **axes, const SweepGrid *grid,
                    int64_t open);
/* What the spec had as its `sweep`. */
GStrv members_load_axes(Store *store, const Job *sweep);

/* By state. Members that have started count as STATE_STARTING. */
typedef struct {
    int64_t of[STATE_COUNT];
} MemberCounts;

MemberCounts sweep_count_members(Store *store, const Job *sweep);
/* "7 of 20 succeeded, 1 failed, 2 running" */
char *member_counts_describe(const MemberCounts *counts, const Job *sweep);

/* The state of each, in order, as an array of int64_t. */
GArray *members_states(Store *store, const Job *sweep);
int64_t members_count(Store *store, const Job *sweep, JobState state);
/* These return an id, or 0: the first in that state, and the one that is to start next. */
int64_t members_first(Store *store, const Job *sweep, JobState state);
int64_t members_next(Store *store, const Job *sweep);
bool members_have_ended(Store *store, const Job *sweep);
/* A page of ids. The state may be STATE_INVALID, for any. */
GArray *members_list(Store *store, const Job *sweep, JobState state, int64_t after, int64_t limit);
/* Those that other jobs are to follow. */
GArray *members_followed(Store *store, const Job *sweep);

/*
 * Lets queued ones into the line until the sweep's max_running (or all, for 0) are under way. While
 * it is held or blocked, throttles them all instead.
 */
void members_regulate(Store *store, const Job *sweep);

void members_stop_queued(Store *store, const Job *sweep, const Outcome *outcome);
/* Fails them for a job that the sweep was to follow. */
void members_skip_queued(Store *store, const Job *sweep, const Outcome *outcome);
/* Has those that have started displaced by hand. Returns how many. */
int64_t members_requeue(Store *store, const Job *sweep);
/* The caller must then stop their attempts. */
void members_ask_to_stop(Store *store, const Job *sweep);
/* Gives those that have not ended the sweep's priority. */
void members_prioritise(Store *store, const Job *sweep);
/*
 * Queues, throttled, those that have failed or were stopped; or only the skipped ones, which get
 * their holds back. Returns how many.
 */
int64_t members_retry(Store *store, const Job *sweep, bool only_skipped);
void members_delete(Store *store, const Job *sweep);
