#include "queue/rerun_history.h"

#include <inttypes.h>
#include <signal.h>

#include "job/mount.h"

enum {
    /* The pause has stopped growing by then. */
    MAX_FAILURES_COUNTED = 16
};

/* Each `chipq retry` of a job that was stopped for them allows as many again. */
static int count_idle_timeouts(Store *store, const Job *job, const Outcome *last)
{
    int earlier = 0;

    if (last->has_progressed)
        return 0;
    for (int number = job->attempts - 1; number > 0; number--) {
        g_autoptr(StoredAttempt) attempt = store_load_attempt(store, job->id, number);

        if (!attempt || attempt->outcome.has_progressed)
            break;
        earlier += attempt->outcome.cause == CAUSE_TIMEOUT;
    }
    return earlier % MAX_IDLE_TIMEOUTS + 1;
}

static void explain_requeue(const Job *job, RerunDecision decision, Outcome *outcome)
{
    if (decision == RERUN_FREE_TIMED_OUT)
        outcome_explain(outcome, "", "reached its time limit%s, and goes on in a new attempt",
                        outcome->has_progressed ? "" : " with its results unchanged");
    else if (decision == RERUN_NO_FAILED)
        outcome_explain(
            outcome,
            job->spec->working_dir
                ? "save a checkpoint within each attempt, or give a longer --timeout"
                : "save a checkpoint in $CHIPQ_JOB_DIR within each attempt; if it saves "
                  "elsewhere, name that folder as its --job-dir",
            "is not requeued, since its last %d attempts reached their time limit with "
            "its results unchanged",
            MAX_IDLE_TIMEOUTS);
}

/*
 * An attempt that has ended by itself first, or for a cloud's notice, stays what it is. One that is
 * stopped on its cluster may have been stopped by an earlier worker of ours.
 */
static void note_displacement(Store *store, const Job *job, Outcome *outcome)
{
    outcome->is_displaced = job->displaced_by && !job->stop_requested && !*outcome->noticed_at &&
                            (outcome->cause == CAUSE_PREEMPTION || outcome->cause == CAUSE_STOP);
    if (!outcome->is_displaced)
        return;

    g_autoptr(Job) urgent = store_load(store, job->displaced_by);
    g_autofree char *label =
        urgent ? job_label(urgent) : g_strdup_printf("job %" PRId64, job->displaced_by);
    const char *late = outcome->signal == SIGKILL ? ", and killed when its grace ran out" : "";

    outcome->cause = CAUSE_PREEMPTION;
    if (job->displaced_by == DISPLACED_BY_HAND)
        outcome_explain(outcome, "", "was requeued on request%s", late);
    else
        outcome_explain(outcome, "", "was displaced by the higher priority of %s%s", label, late);
}

/* Of the command itself. What has killed it from outside says nothing of its next attempt. */
static bool is_own_failure(const Outcome *outcome)
{
    return (outcome->cause == CAUSE_EXIT || outcome->cause == CAUSE_SIGNAL ||
            outcome->cause == CAUSE_SETUP) &&
           outcome->code > 0 &&
           (outcome->code != CODE_SIGNAL_BASE + SIGKILL || outcome->out_of_memory);
}

/* The wait in a cluster's own queue is no part of it. */
static int64_t time_run(const StoredAttempt *attempt)
{
    return attempt->used_to_ms ? attempt->used_to_ms - attempt->used_from_ms
                               : attempt->ended_ms - attempt->started_ms;
}

/*
 * A `chipq retry` starts the count anew, since something may have been mended. A job that runs in
 * place or has a bucket may save where chipq does not look, so only its quick failures count.
 */
static int count_repeats(Store *store, const Job *job, const Outcome *last)
{
    g_autoptr(StoredAttempt) before =
        job->retries_used > 0 && is_own_failure(last) && !last->has_progressed
            ? store_load_attempt(store, job->id, job->attempts - 1)
            : NULL;

    return before &&
                   ((job->spec->working_dir && !is_url(job->spec->job_dir)) ||
                    time_run(before) < RERUN_QUICK_MS) &&
                   before->outcome.cause == last->cause && before->outcome.code == last->code
               ? before->outcome.repeats + 1
               : 0;
}

RerunDecision rerun_judge(Store *store, Job *job, Outcome *outcome)
{
    note_displacement(store, job, outcome);
    outcome->repeats = count_repeats(store, job, outcome);

    bool requeues = job->spec->requeue_on_timeout && outcome->cause == CAUSE_TIMEOUT;
    RerunDecision decision = rerun_decide(
        outcome,
        (RerunBudget){job->stop_requested, job->spec->retries - job->retries_used, job->preemptions,
                      requeues, requeues ? count_idle_timeouts(store, job, outcome) : 0});

    if (requeues)
        explain_requeue(job, decision, outcome);
    job->preemptions += decision == RERUN_FREE_PREEMPTED;
    job->retries_used += decision == RERUN_USES_RETRY;
    /* The init cannot tell the SIGTERM that the user asked for from any other. */
    if (decision == RERUN_NO_STOPPED &&
        (outcome->cause == CAUSE_PREEMPTION || outcome->cause == CAUSE_NONE))
        outcome->cause = CAUSE_STOP;
    return decision;
}

/* Of its latest attempts. One that has lasted is the first of them. */
static int count_preemptions_in_a_row(Store *store, const Job *job)
{
    int count = 0;

    while (count < job->preemptions) {
        g_autoptr(StoredAttempt) attempt =
            store_load_attempt(store, job->id, job->attempts - count);

        if (!attempt || attempt->outcome.cause != CAUSE_PREEMPTION || attempt->outcome.is_displaced)
            break;
        count++;
        if (attempt->ended_ms - attempt->started_ms >= RERUN_STEADY_MS)
            break;
    }
    return count;
}

static int count_quick_failures(Store *store, const Job *job)
{
    int count = 0;

    while (count < MIN(job->retries_used, MAX_FAILURES_COUNTED)) {
        g_autoptr(StoredAttempt) attempt =
            store_load_attempt(store, job->id, job->attempts - count);

        if (!attempt || !is_own_failure(&attempt->outcome) || time_run(attempt) >= RERUN_QUICK_MS)
            break;
        count++;
    }
    return count;
}

int64_t rerun_choose_pause(Store *store, const Job *job, RerunDecision decision)
{
    if (decision == RERUN_FREE_PREEMPTED)
        return rerun_pause_ms(count_preemptions_in_a_row(store, job));
    return decision == RERUN_USES_RETRY ? rerun_retry_pause_ms(count_quick_failures(store, job))
                                        : 0;
}

void rerun_end_pauses(Store *store, int64_t now_ms)
{
    g_autoptr(GArray) ids = store_list_paused(store);

    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = store_load(store, id_at(ids, i));

        /* The second is for a clock that has been set back. */
        if (job && (job->resume_ms <= now_ms || job->resume_ms > now_ms + RERUN_MAX_PAUSE_MS)) {
            job->resume_ms = 0;
            store_update(store, job);
        }
    }
}
