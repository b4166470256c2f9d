/*
 * What the scheduler would do if every job ran to its time limit, those without one ran for ever,
 * and no other job came. These are pure functions of an allocator and of store_list_front().
 */
#pragma once

#include "queue/sched/scheduler.h"

/* Sets the starts_ms of each that would start, up to the first that `hides_more`. */
void forecast(const Allocator *allocator, GArray *front, int64_t now_ms);

typedef struct {
    const PendingJob *until; /* the job whose start ends it; NULL if none keeps what is free */
    int64_t ms;              /* 0 if that start is not known */
    bool is_barred;          /* `until` has the same owner, and would lose its place by the rules */
} Gap;

/*
 * Backfill: for how long the job at that position could have resources that are free, but kept for
 * earlier jobs, without putting off the forecast start of any of those.
 */
Gap forecast_gap(const Allocator *allocator, const GArray *front, guint index, int64_t now_ms);

/*
 * What the job would get if the running jobs ended in the order of their starts. False if it could
 * not start even then, or only after very many of them.
 */
bool forecast_assignment(const Allocator *allocator, const PendingJob *job, Assignment *given);
