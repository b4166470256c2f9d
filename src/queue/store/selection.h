/*
 * Choosing jobs by what they are like. A sweep has no state or age of its own here: each member is
 * tested, and the sweep stands for them if all pass.
 */
#pragma once

#include "queue/store/store.h"

enum {
    ANY_OWNER = -1
};

/* What can be known of a job without reading its spec. */
typedef struct {
    int64_t id;
    int64_t members;
    int64_t sweep;
    JobState state; /* a sweep has STATE_STARTING while any member has */
    bool held;
} JobSummary;

typedef bool JobFilter(const JobSummary *job);

/* For a sweep whose members all pass. */
typedef enum {
    SWEEP_OR_MEMBERS,  /* itself, unless the filter takes only members of it */
    SWEEP_AND_MEMBERS, /* whichever the filter takes */
    SWEEP_ONLY,        /* itself; and a member is never chosen */
} SweepRule;

/* A job must pass every condition that is set. */
typedef struct {
    unsigned states;  /* a bit for each JobState, as stored; 0 for any */
    GStrv names;      /* globs, of which one must match. A member also has its sweep's name */
    GStrv values;     /* NAME=VALUE, of which a member must have one for each NAME */
    int64_t until_ms; /* the latest end, or for one that has not ended, submission; or 0 */
    int64_t owner;    /* or ANY_OWNER */

    JobFilter *takes; /* of those that pass, the ones that can be acted on; NULL for all */
    SweepRule sweeps;
    bool lists_members; /* a sweep never stands for them */
} Selector;

void selector_clear(Selector *selector);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selector, selector_clear)

/* Arrays of ids. */
typedef struct {
    GArray *chosen;
    GArray *unfit;   /* they pass, but the filter does not take them */
    GArray *partial; /* under SWEEP_ONLY, the sweeps of which only some members pass */
} Selected;

Selected selected_new(void);
void selected_clear(Selected *selected);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selected, selected_clear)

/* Adds from the jobs with those ids, in one pass over their rows. */
void selection_add_range(Store *store, const Selector *selector, int64_t first, int64_t last,
                         Selected *selected);
/* Adds that very job, if it is there and would be chosen. */
void selection_add_job(Store *store, const Selector *selector, int64_t id, Selected *selected);
/* Adds the removed jobs that have left results, by their owner and name alone. */
void selection_add_removed(Store *store, const Selector *selector, Selected *selected);

/* The owner's last submission that has not been removed, or 0. */
int64_t selection_find_last(Store *store, uid_t owner);
/* The last job that has that snapshot, or 0. */
int64_t selection_find_by_snapshot(Store *store, const char *key);
/* That job, or the sweep of that member, with nothing of its spec but the name; or NULL. */
Job *selection_load_outline(Store *store, int64_t id);
/* Those with such ids that have made an attempt. */
GArray *selection_list_attempted(Store *store, int64_t first, int64_t last);

/* Within a transaction, the change of one job, which can be dropped while the others stand. */
QueueCounters store_begin_step(Store *store);
/* Takes what store_begin_step() has returned. */
void store_end_step(Store *store, const QueueCounters *before, bool keeps);
