/* Why a job is where it is, in plain words. */
#pragma once

#include "proto/journal.h"
#include "queue/store/store.h"

typedef struct {
    char *reason;   /* one line, which stays the same while the situation does */
    char *progress; /* what is being done for it just now, in words that follow "it is"; or NULL */
    char *remedy;   /* or NULL */
    GStrv details;  /* further lines, or NULL; these may tell how long something has lasted */
    json_t *detail_kinds; /* for each line: null, or as docs/api.md lists. NULL without details */
    bool points_at_log;   /* the remedy says only to read the log */
    int64_t place;        /* in line, from 1; 0 if it is not in line or was not asked for */
    int64_t starts_ms;    /* as forecast; likewise, or if that cannot be told */
    json_t *shortages;    /* the details of a wait as data, or NULL */
} Explanation;

void explanation_clear(Explanation *explanation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Explanation, explanation_clear)

/* What a queued job is explained against. */
typedef struct {
    Store *store;
    const Allocator *allocator;
    const GArray *heads;
    const Error *trouble;        /* what keeps the daemon from starting any job, or NULL */
    const Error *driver_trouble; /* of a driver that the job depends on, or NULL */
    bool is_unready;             /* the job has not been staged yet */
    const char *progress;        /* of that, or NULL */
    bool has_notice;             /* this machine is about to be taken away */
    bool may_raise;              /* whoever asks may raise a priority above 0 */
} WaitContext;

/* Without `in_full`, gives only the reason and the remedy, in a time that does not grow. */
Explanation explain_wait(const WaitContext *context, const Job *job, bool in_full);
Explanation explain_progress(const Job *job, const Journal *journal);
Explanation explain_outcome(const Job *job, const Outcome *outcome);
/* Says so, if that attempt is one of several that have failed alike. */
void detail_repeats(Explanation *why, const Outcome *last);

/* preparing, placing, gathering, running, stopping or cleaning. */
const char *attempt_phase(const Job *job, const Journal *journal);

/* Takes the new reason and remedy over, and keeps the rest. */
void explanation_restate(Explanation *explanation, char *reason, char *remedy);
void explanation_add_detail(Explanation *explanation, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Says what the last detail is, for a client that shows that in its own way. */
void explanation_mark_detail(Explanation *explanation, const char *kind);
