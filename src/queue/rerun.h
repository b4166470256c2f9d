/*
 * What the end of an attempt means for its job, and what a rerun costs. No stop, and no failure
 * of the job's own, earns a free one. Only a preemption or a displacement does, an attempt that
 * never began, or a time limit where the job has asked for that.
 */
#pragma once

#include "proto/outcome.h"

enum {
    /* Preemption is not the job's fault and uses no retry, but must not go on for ever. */
    MAX_FREE_PREEMPTIONS = 100,
    /* The first attempts of a job may go by before it has saved anything. */
    MAX_IDLE_TIMEOUTS = 3,
    /* An attempt that has lasted this long ends a run of preemptions. */
    RERUN_STEADY_MS = 10 * 60 * 1000,
    /* One that fails sooner has failed at once. */
    RERUN_QUICK_MS = 60 * 1000,
    RERUN_MAX_PAUSE_MS = 5 * 60 * 1000,
};

typedef struct {
    bool stop_requested;
    int64_t retries_left;
    int preemptions; /* that have been free */
    bool requeues_on_timeout;
    int idle_timeouts; /* of its last attempts in a row, this one too, that changed no result */
} RerunBudget;

typedef enum {
    RERUN_NO_SUCCEEDED,
    RERUN_NO_FAILED,
    RERUN_NO_STOPPED,
    RERUN_FREE_NOT_BEGUN,
    RERUN_FREE_PREEMPTED, /* counts toward MAX_FREE_PREEMPTIONS */
    RERUN_FREE_DISPLACED,
    RERUN_FREE_TIMED_OUT,
    RERUN_USES_RETRY,
} RerunDecision;

/* A pure function. The caller charges the budget. */
RerunDecision rerun_decide(const Outcome *outcome, RerunBudget budget);

/* The pause before a free rerun, after that many preemptions in a row. The first has none. */
int64_t rerun_pause_ms(int preemptions);
/* That before a retry, after so many attempts in a row that failed at once. The first two have
 * none. */
int64_t rerun_retry_pause_ms(int failures);
