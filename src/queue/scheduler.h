/*
 * Who goes next: a pure function of a ledger and the heads of the line.
 *
 * A job that must wait keeps what it needs from the jobs behind it, so none of them can delay it.
 * The exception: while it waits for a device or a named resource, it leaves them any cpu, memory
 * and turn in a pool that it is not short of. Nor does it keep devices that would not do for it. A
 * job that may not run keeps nothing.
 *
 * Only the first job of each lane, its head, is looked at: see queue/line.h. A head that is unready
 * waits as if it were short of nothing, and the next of its lane is a head too.
 */
#pragma once

#include "queue/ledger.h"

/* What a job's owner has had of its main resource. All 0 unless it takes turns. */
typedef struct {
    double held;    /* as a part of the whole */
    int64_t served; /* higher for whoever was given some later */
} Share;

typedef struct {
    int64_t job_id;
    int64_t priority;
    int64_t turn;
    Resources *need;
    bool is_unready;  /* it is still being staged */
    bool is_follower; /* an earlier head is in its lane */
    int64_t sweep;    /* that it is a member of, or 0 */
    uid_t owner;
    int lane;
    Share share;

    /* For queue/forecast.h. */
    int64_t span_ms;   /* as job_span_ms() */
    bool hides_more;   /* it is the last that is listed of a longer lane */
    int64_t starts_ms; /* 0 if that is not known */
} Waiter;

/* A resource that keeps a job from starting. */
typedef struct {
    const Stock *stock;
    const Resource *need;
    int64_t kept_for; /* an earlier job that has first call on it, or 0 */
} Shortage;

/* An array of Waiter that owns their needs. */
GArray *waiter_list_new(void);
/* Earlier first: higher priority, then smaller share, then lower turn. */
int waiter_compare(const void *a, const void *b);
/* False if it can never fit, needs what is drained, or would take its owner over the cap. */
bool waiter_may_run(const Ledger *ledger, const Waiter *waiter);
/* The cap that it would take its owner over, or NULL. */
const Resource *waiter_find_cap(const Ledger *ledger, const Waiter *waiter);
bool waiter_takes_turns(const Ledger *ledger, const Waiter *waiter);
/* For Share.held. */
double waiter_part_held(const Ledger *ledger, const Waiter *waiter);

/* The name of its first device or named resource, or else of its first. */
const char *need_main(const Resources *need);
/* Whether there is anything that both could take. */
bool needs_compete(const Ledger *ledger, const Resources *a, const Resources *b);
/* Whether the first could take any device of a resource that both want, and the second could not.
 */
bool need_reaches_further(const Ledger *ledger, const Resources *a, const Resources *b);

/* The first head that may start now, with the ids of its devices; or NULL. */
const Waiter *scheduler_pick(const Ledger *ledger, const GArray *heads, GStrv *devices);

/* Whether it could start if no job were ahead of it. `devices` may be NULL. */
bool scheduler_has_room(const Ledger *ledger, const Waiter *job, GStrv *devices);

/* An array of Shortage, for any job in line that could fit. Empty if it may start. */
GArray *scheduler_explain(const Ledger *ledger, const GArray *heads, const Waiter *job);
