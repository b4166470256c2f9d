/*
 * What a queue should hold, and what its jobs may be given. This is worked out from the promises
 * alone, with none of the queue's code, so that the two can be compared.
 */
#pragma once

#include "queue/rerun.h"
#include "queue/store/job.h"

enum {
    SLOTS = 24,
    CARDS = 4, /* of each of the two kinds */
    CPUS = 6,
    USERS = 3,
    GPU_CAP = 3,
};

typedef enum {
    GPU,
    TPU,
    LICENCE,
    CPU,
    KINDS,
} Kind;

typedef struct {
    int64_t id; /* 0 in an empty slot */
    int64_t need[KINDS];
    int64_t after;
    bool any_ending; /* of that job will do */
    bool preemptible;
    int retries;
    int owner;

    JobState state;
    int64_t priority;
    int64_t sequence;
    bool held;
    bool stopping;
    bool displaced;
    bool is_young; /* its attempt has not had its min_run */
    bool skipped;  /* it has failed only for the job that it follows */
    bool was_held; /* before that */
    int attempts;
    int failures;
    int preemptions;
    unsigned cards[KINDS]; /* while it runs, a bit for each */
} Expected;

/* It has no pointers, so a copy of it is a commit. */
typedef struct {
    Expected jobs[SLOTS];
    int64_t last_id;
    int64_t last_sequence;

    bool is_fair; /* users take turns, and each may hold GPU_CAP */
    int64_t served[USERS][KINDS];
    int64_t last_served;
    unsigned drained[KINDS]; /* a bit for each card */
} Model;

static const int64_t totals[KINDS] = {CARDS * AMOUNT_ONE, CARDS *AMOUNT_ONE, AMOUNT_ONE,
                                      CPUS *AMOUNT_ONE};

static inline Expected *model_find(Model *model, int64_t id)
{
    for (Expected *job = model->jobs; id && job < model->jobs + SLOTS; job++)
        if (job->id == id)
            return job;
    return NULL;
}

static inline bool has_ended(const Expected *job)
{
    return job->state != STATE_QUEUED && job->state != STATE_STARTING;
}

static inline bool has_ended_badly(const Expected *job)
{
    return job && (job->state == STATE_FAILED || job->state == STATE_STOPPED);
}

static inline bool is_in_line(Model *model, const Expected *job)
{
    const Expected *earlier = model_find(model, job->after);

    return job->state == STATE_QUEUED && !job->held &&
           (!earlier || (job->any_ending ? has_ended(earlier) : earlier->state == STATE_SUCCEEDED));
}

static inline void expect_end(Expected *job, JobState state)
{
    job->state = state;
    job->held = job->stopping = false;
}

static inline bool cannot_follow(Model *model, const Expected *job)
{
    return !job->any_ending && has_ended_badly(model_find(model, job->after));
}

static inline void expect_retry(Model *model, Expected *job)
{
    job->state = STATE_QUEUED;
    job->sequence = ++model->last_sequence;
    job->failures = job->preemptions = 0;
    job->skipped = false;
}

/* The nearest followers go back first, and the older of those. */
static inline void model_revive_followers(Model *model, int64_t id)
{
    int64_t revived[SLOTS] = {id};

    for (int next = 0, count = 1; next < count;) {
        Expected *oldest = NULL;

        for (Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
            if (job->skipped && job->after == revived[next] && (!oldest || job->id < oldest->id))
                oldest = job;
        if (!oldest) {
            next++;
            continue;
        }
        expect_retry(model, oldest);
        oldest->held = oldest->was_held;
        revived[count++] = oldest->id;
    }
}

static inline void model_fail_followers(Model *model)
{
    for (int i = 0; i < SLOTS; i++) {
        Expected *job = &model->jobs[i];

        if (job->state == STATE_QUEUED && cannot_follow(model, job)) {
            job->skipped = true;
            job->was_held = job->held;
            expect_end(job, STATE_FAILED);
            i = -1;
        }
    }
}

static inline void expect_outcome(Expected *job, Cause cause, int code)
{
    bool is_free =
        job->displaced && !job->stopping && (cause == CAUSE_PREEMPTION || cause == CAUSE_STOP);

    job->attempts -= cause == CAUSE_NONE;
    job->state = STATE_QUEUED;
    job->displaced = false;
    if (is_free)
        return;
    if (cause == CAUSE_EXIT && code == 0)
        expect_end(job, STATE_SUCCEEDED);
    else if (job->stopping || cause == CAUSE_STOP)
        expect_end(job, STATE_STOPPED);
    else if (cause == CAUSE_PREEMPTION && job->preemptions < MAX_FREE_PREEMPTIONS)
        job->preemptions++;
    else if (cause != CAUSE_NONE && job->failures++ == job->retries)
        expect_end(job, STATE_FAILED);
}

static inline int64_t model_used(const Model *model, Kind kind)
{
    int64_t used = 0;

    for (const Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
        used += job->state == STATE_STARTING ? job->need[kind] : 0;
    return used;
}

static inline int64_t model_load(const Model *model, Kind kind, int card)
{
    int64_t load = 0;

    for (const Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
        if (job->state == STATE_STARTING && job->cards[kind] >> card & 1)
            load += MIN(job->need[kind], AMOUNT_ONE);
    return load;
}

static inline int cards_for(int64_t amount)
{
    return (int)((amount + AMOUNT_ONE - 1) / AMOUNT_ONE);
}

/* TPU chips go only in aligned blocks. */
static inline bool has_block(unsigned chips, int size)
{
    for (int at = 0; at < CARDS; at += size)
        if ((~chips >> at & ((1U << size) - 1)) == 0)
            return true;
    return false;
}

static inline bool are_enough(unsigned cards, Kind kind, int64_t need)
{
    return kind == TPU ? has_block(cards, cards_for(need))
                       : __builtin_popcount(cards) >= cards_for(need);
}

static inline bool is_short_of(const Model *model, const Expected *job, Kind kind)
{
    int64_t need = job->need[kind];
    unsigned roomy = 0;

    if (need == 0 || kind > TPU)
        return model_used(model, kind) + need > totals[kind];
    for (int card = 0; card < CARDS; card++)
        if (!(model->drained[kind] >> card & 1) &&
            model_load(model, kind, card) + MIN(need, AMOUNT_ONE) <= AMOUNT_ONE)
            roomy |= 1U << card;
    return !are_enough(roomy, kind, need);
}

/* A bit for each kind. */
static inline unsigned shortages_of(const Model *model, const Expected *job)
{
    unsigned kinds = 0;

    for (Kind kind = 0; kind < KINDS; kind++)
        kinds |= (unsigned)is_short_of(model, job, kind) << kind;
    return kinds;
}

static inline int64_t model_held(const Model *model, int owner, Kind kind)
{
    int64_t held = 0;

    for (const Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
        held += job->state == STATE_STARTING && job->owner == owner ? job->need[kind] : 0;
    return held;
}

static inline bool may_run(Model *model, const Expected *job)
{
    for (Kind kind = GPU; kind <= TPU; kind++)
        if (job->need[kind] &&
            !are_enough(~model->drained[kind] & ((1U << CARDS) - 1), kind, job->need[kind]))
            return false;
    return is_in_line(model, job) &&
           (!model->is_fair ||
            model_held(model, job->owner, GPU) + job->need[GPU] <= GPU_CAP * AMOUNT_ONE);
}

/* By name, and cpu last. */
static inline Kind main_kind(const Expected *job)
{
    return job->need[GPU] ? GPU : job->need[LICENCE] ? LICENCE : job->need[TPU] ? TPU : CPU;
}

static inline bool is_ahead(const Model *model, const Expected *job, const Expected *other)
{
    Kind kind = main_kind(job);
    Kind other_kind = main_kind(other);
    int64_t more_held = model_held(model, job->owner, kind) * totals[other_kind] -
                        model_held(model, other->owner, other_kind) * totals[kind];
    int64_t served_later =
        model->served[job->owner][kind] - model->served[other->owner][other_kind];

    if (job->priority != other->priority)
        return job->priority > other->priority;
    if (model->is_fair && (more_held || served_later))
        return more_held ? more_held < 0 : served_later < 0;
    return job->sequence < other->sequence;
}

static inline Expected *model_first_in_line(Model *model)
{
    Expected *first = NULL;

    for (Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
        if (may_run(model, job) && (!first || is_ahead(model, job, first)))
            first = job;
    return first;
}

/* Whether or not it may run. */
static inline Expected *model_foremost(Model *model)
{
    Expected *first = NULL;

    for (Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
        if (is_in_line(model, job) && (!first || is_ahead(model, job, first)))
            first = job;
    return first;
}

static inline bool is_leaving(const Expected *job)
{
    return job->state == STATE_STARTING && (job->displaced || job->stopping);
}

static inline bool may_displace(const Expected *job, const Expected *other)
{
    return other->state == STATE_STARTING && other->preemptible && !other->is_young &&
           !is_leaving(other) && other->priority < job->priority;
}

/* Whether it would have room without the jobs that are leaving, and those with a bit for their
 * slot. */
static inline bool would_fit(const Model *model, const Expected *job, unsigned gone)
{
    Model future = *model;

    for (int i = 0; i < SLOTS; i++)
        if (is_leaving(&future.jobs[i]) || gone >> i & 1)
            future.jobs[i].state = STATE_QUEUED;
    return may_run(&future, job) && !shortages_of(&future, job);
}

static inline bool is_any_displaced(const Model *model)
{
    for (const Expected *job = model->jobs; job < model->jobs + SLOTS; job++)
        if (job->displaced)
            return true;
    return false;
}

/* While room is made, it may leave its owner's cap to a more urgent job. Others have their own. */
static inline bool may_spare_cap(Model *model, const Expected *job)
{
    for (const Expected *other = model->jobs; other < model->jobs + SLOTS; other++)
        if (is_in_line(model, other) && other->owner == job->owner &&
            other->priority > job->priority && other->need[GPU] && job->need[GPU])
            return model->is_fair && is_any_displaced(model);
    return false;
}
