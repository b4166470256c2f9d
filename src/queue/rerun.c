#include "queue/rerun.h"

#include "rt/backoff.h"

RerunDecision rerun_decide(const Outcome *outcome, RerunBudget budget)
{
    if (outcome_is_success(outcome))
        return RERUN_NO_SUCCEEDED;
    if (outcome->is_displaced)
        return RERUN_FREE_DISPLACED;
    /* Without a request, somebody has cancelled it on its cluster, and would not want it back. */
    if (budget.stop_requested || outcome->cause == CAUSE_STOP)
        return RERUN_NO_STOPPED;
    /* What has finished is not trained again, and what has not would lack its checkpoint. */
    if (outcome->cause == CAUSE_FETCH)
        return RERUN_NO_FAILED;
    if (outcome->cause == CAUSE_TIMEOUT && budget.requeues_on_timeout)
        return budget.idle_timeouts < MAX_IDLE_TIMEOUTS ? RERUN_FREE_TIMED_OUT : RERUN_NO_FAILED;
    if (outcome->cause == CAUSE_NONE || outcome->cause == CAUSE_UNPLACED)
        return RERUN_FREE_NOT_BEGUN;
    if (outcome->cause == CAUSE_PREEMPTION && budget.preemptions < MAX_FREE_PREEMPTIONS)
        return RERUN_FREE_PREEMPTED;
    return budget.retries_left > 0 ? RERUN_USES_RETRY : RERUN_NO_FAILED;
}

int64_t rerun_pause_ms(int preemptions)
{
    const Backoff backoff = {.first_ms = 2000, .max_ms = RERUN_MAX_PAUSE_MS};

    return preemptions > 1 ? backoff_with(backoff, preemptions - 1, 0) : 0;
}

int64_t rerun_retry_pause_ms(int failures)
{
    const Backoff backoff = {.first_ms = 1000, .max_ms = RERUN_MAX_PAUSE_MS};

    return failures > 2 ? backoff_with(backoff, failures - 2, 0) : 0;
}
