/*
 * Which running jobs give way to those that wait. These are pure functions of an allocator that
 * store_mark_yielding() has filled in, and of the front of one pool's line. The pool is NULL for
 * this machine.
 *
 * They look at the pool as it will be once the jobs that are leaving have gone. A job displaces
 * others only if the scheduler would then start it, and none of them could be spared. They are of
 * the lowest priorities that will do; then the smallest; then those that have started last.
 */
#pragma once

#include "queue/sched/scheduler.h"

typedef struct {
    int64_t job_id;
    int64_t by; /* the job that waits */
} Displacement;

/*
 * From when a job of that priority could displace some job of the pool: the earliest time that is
 * after `after_ms`, or 0.
 */
int64_t displacement_next_chance(const Allocator *allocator, const char *pool, int64_t priority,
                                 int64_t after_ms);
/* An array of Displacement, for the jobs that are to be told to go now. */
GArray *displacement_plan(const Allocator *allocator, const char *pool, const GArray *front,
                          int64_t now_ms);

/*
 * The same for a cluster, of which only the jobs on it are known. So it is taken to have nothing
 * but what those hold. `holders` are their Allocations, each with its hosts and a need of them.
 */
GArray *displacement_plan_unseen(const GPtrArray *holders, const PendingJob *job, int64_t now_ms);

/* Whether a job of the pool has been displaced, and has yet to go. */
bool displacement_is_under_way(const Allocator *allocator, const char *pool);
/*
 * Whether that start would take room that is being made for a higher priority. What a waiting job
 * keeps does not see to that: it leaves cores to others, and may keep another host.
 */
bool displacement_is_undone_by(const Allocator *allocator, const GArray *front,
                               const PendingJob *job, const Assignment *given, int64_t now_ms);
