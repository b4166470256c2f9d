/*
 * Who goes next: a pure function of an allocator and the heads of the line.
 *
 * A job that must wait keeps what it needs from the jobs behind it, so none of them can delay it.
 * The exception: while it waits for a device or a named resource, it leaves them any cpu, memory
 * and slot in a pool that it is not short of. Nor does it keep devices that would not do for it. A
 * job that may not run keeps nothing, nor does one that is held up by an outsider. On a pool with
 * hosts, it keeps these things on as many hosts as it needs: see queue/sched/host_choice.h.
 *
 * Only the first job of each request class, its head, is looked at: see queue/store/order.h. A head
 * that is unready waits as if it were short of nothing, and the next of its request class is a head
 * too. On a pool with hosts the next ones keep other hosts than their head, so they are listed too.
 */
#pragma once

#include "queue/sched/offer.h"

/* What a job's owner has had of its main resource. All 0 without fair share. */
typedef struct {
    double held;    /* as a part of the whole */
    int64_t served; /* higher for whoever was given some later */
} Share;

typedef struct {
    int64_t job_id;
    int64_t priority;
    int64_t sequence;
    Resources *need;
    bool is_unready;  /* it is still being staged */
    bool is_follower; /* an earlier head is in its request class */
    bool stands_back; /* it is unready while room is made in its cluster for a higher priority */
    int64_t sweep;    /* that it is a member of, or 0 */
    uid_t owner;
    int request_class;
    Share share;
    int64_t stands_for; /* of a follower that only keeps hosts: for how many jobs; otherwise 0 */

    /* For queue/sched/forecast.h. */
    int64_t span_ms;   /* as job_span_ms() */
    bool hides_more;   /* it is the last that is listed of a longer request class */
    int64_t starts_ms; /* 0 if that is not known */
} PendingJob;

/* An array of PendingJob that owns their needs. */
GArray *pending_list_new(void);

static inline PendingJob *pending_at(const GArray *list, guint index)
{
    return &g_array_index(list, PendingJob, index);
}

/* Earlier first: higher priority, then smaller share, then lower sequence number. */
int pending_compare(const void *a, const void *b);
/* False if it can never fit, needs what is drained or down, or would take its owner over the cap.
 */
bool pending_may_run(const Allocator *allocator, const PendingJob *pending);
/* Whether it cannot start before a process outside chipq lets go that has outlasted the wait. */
bool pending_is_held_up(const Allocator *allocator, const PendingJob *pending);
/* The cap that it would take its owner over, or NULL. */
const Resource *pending_find_cap(const Allocator *allocator, const PendingJob *pending);
/* How many jobs of its request class could each keep something that those before them do not. */
int64_t pending_most_keepers(const Allocator *allocator, const PendingJob *pending);
bool pending_has_fair_share(const Allocator *allocator, const PendingJob *pending);
/* For Share.held. */
double pending_part_held(const Allocator *allocator, const PendingJob *pending);

/* Whether there is anything that both could take. */
bool needs_compete(const Allocator *allocator, const Resources *a, const Resources *b);
/* Whether, of a resource that both want, the first could take a device that the second cannot. */
bool need_reaches_further(const Allocator *allocator, const Resources *a, const Resources *b);

/* The first head that may start now, with what it gets; or NULL. */
const PendingJob *scheduler_pick(const Allocator *allocator, const GArray *heads,
                                 Assignment *given);

/* Whether it could start if no job were ahead of it. `given` may be NULL. */
bool scheduler_has_room(const Allocator *allocator, const PendingJob *job, Assignment *given);

/* An array of Shortage, for any job in line that could fit. Empty if it may start, or if it lacks
 * only hosts that it cannot use just now. */
GArray *scheduler_explain(const Allocator *allocator, const GArray *heads, const PendingJob *job);
