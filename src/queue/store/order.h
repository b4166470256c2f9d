/*
 * The order of the line, as the scheduler sees it. The jobs of one need and one owner form a
 * request class, in which they wait or go alike. Each of these lists is an array of PendingJob,
 * sorted as the scheduler wants it.
 */
#pragma once

#include "queue/store/store.h"

/* For a job that needs staging. */
typedef bool ReadyTest(int64_t job_id, const void *data);

/* The first job of each request class; and while they are unready, a few more. */
GArray *store_list_heads(Store *store, ReadyTest *is_ready, const void *data);
/*
 * Adds the followers that keep hosts from a later head, to heads whose pools the allocator has.
 * Those with no head between them are one entry.
 */
void store_add_keepers(Store *store, const Allocator *allocator, GArray *heads);
/*
 * The front of that pool's request classes, or for NULL the local one's, a few hundred jobs in all,
 * for a forecast. Those that need staging count as unready.
 */
GArray *store_list_front(Store *store, const GArray *heads, const char *pool);

/*
 * Fills in what queue/sched/displacement.h needs of the allocations, as if min_run were 0. It does
 * nothing unless a job that is preemptible or displaced runs.
 */
void store_mark_yielding(Store *store, Allocator *allocator);
/* The ids of the jobs whose attempts are to end, so that they go back in line. */
GArray *store_list_displaced(Store *store);
/* Whether any of those is going for that job's sake. */
bool store_has_displaced(Store *store, int64_t by);
/* The jobs that have started, and have a higher priority than a preemptible one that has. In order.
 */
GArray *store_list_urgent(Store *store);

/* How many of that head's request class come before such a priority and sequence number. */
int64_t store_count_ahead(Store *store, const PendingJob *head, int64_t priority, int64_t sequence);

/*
 * Fair share (the pool's take_turns). Among jobs of equal priority, the first is that of the user
 * who holds the least of the job's main resource, and then of the one who was last given some the
 * longest ago. Without that setting, and for the jobs of a cluster, these three do nothing.
 */
/* Fills in the job's share. */
void fair_share_load(Store *store, const Allocator *allocator, PendingJob *pending);
/* Does so for each, and sorts them. */
void fair_share_sort(Store *store, const Allocator *allocator, GArray *heads);
/* Within the transaction that starts the job. */
void fair_share_note_start(Store *store, const Allocator *allocator, const PendingJob *started);
