#include "engine/cluster/reconciler.h"

#include <string.h>

#include "engine/cluster/verdict.h"
#include "rt/clock.h"

enum {
    /* For the cluster to show why a rank was lost, before a stop of ours covers the traces. */
    CAUSE_TIMEOUT_MS = 3000,
    /* For it to notice that a job whose ranks are all gone has ended. */
    VERDICT_TIMEOUT_MS = 30 * 1000,
    /* For results that do not come, while the user waits for a stop. */
    STOPPING_FETCH_MS = 15 * 1000,
};

static ClusterAction just(ClusterActionKind kind)
{
    return (ClusterAction){.kind = kind};
}

static bool is_over(const ClusterView *view)
{
    return view->state == CLUSTER_ENDED || view->state == CLUSTER_ABSENT;
}

static bool cannot_succeed(const Facts *facts)
{
    const Journal *journal = facts->journal;

    for (const RankJournal *rank = journal->ranks; rank < journal->ranks + journal->hosts; rank++)
        if (rank->closed && !rank->exited)
            return true;
    return journal->failed || verdict_has_cause(journal) ||
           (journal->handed && is_over(facts->view));
}

static Phase find_phase(const Reconciler *reconciler, const Facts *facts)
{
    const Journal *journal = facts->journal;

    if (journal->judged)
        return PHASE_REMOVING;
    if (journal->closed == journal->hosts)
        return PHASE_JUDGING;
    if (journal->stopping)
        return PHASE_STOPPING;
    if (facts->wants_stop || cannot_succeed(facts))
        return PHASE_FAILING;
    if (journal->handed)
        return PHASE_RUNNING;
    return reconciler->is_in_doubt && facts->view->may_exist ? PHASE_RECOVERING : PHASE_SUBMITTING;
}

/* A view may be stale without knowing it, so nothing is given up on before the cluster is asked. */
static bool is_confirmed(Reconciler *reconciler, const Facts *facts, int64_t since_ms)
{
    if (facts->now_ms < since_ms)
        return false;
    if (reconciler->ask_ms < since_ms)
        reconciler->ask_ms = since_ms;
    return facts->view->state != CLUSTER_UNKNOWN && facts->view->asked_ms >= since_ms;
}

static ClusterAction call(const Reconciler *reconciler, const Facts *facts, ClusterActionKind kind,
                          ClusterAction then)
{
    return reconciler->is_call_done
               ? then
               : just(facts->now_ms < reconciler->retry_ms ? ACTION_WAIT : kind);
}

void reconciler_note_call(Reconciler *reconciler, bool has_worked, int64_t retry_ms)
{
    reconciler->is_call_done = has_worked;
    reconciler->is_in_doubt = !has_worked;
    reconciler->failures = has_worked ? 0 : reconciler->failures + 1;
    reconciler->retry_ms = has_worked ? 0 : retry_ms;
}

/* It has not been placed, so its job keeps its place in line. */
static ClusterAction give_back(const char *why)
{
    ClusterAction action = {ACTION_RECORD_CAUSE, .outcome = outcome_new(CAUSE_UNPLACED, NO_RANK)};

    outcome_explain(&action.outcome, UNPLACED_REMEDY, "%s", why);
    return action;
}

#define MAKING_WAY \
    "being taken back from its cluster, for a change or for a job that is earlier in line"

static ClusterAction submit(Reconciler *reconciler, const Facts *facts)
{
    if (facts->withdrawn_ms && !reconciler->is_call_done)
        return give_back(MAKING_WAY);
    return call(reconciler, facts, ACTION_SUBMIT, just(ACTION_RECORD_HANDED));
}

static ClusterAction recover(Reconciler *reconciler, const Facts *facts)
{
    bool has_begun = journal_count_begun(facts->journal) > 0;

    if (!has_begun && !is_confirmed(reconciler, facts, reconciler->since_ms))
        return just(ACTION_WAIT);
    if (has_begun || facts->view->state != CLUSTER_ABSENT)
        return just(ACTION_RECORD_HANDED);
    reconciler->is_in_doubt = false;
    reconciler->phase = PHASE_SUBMITTING;
    return submit(reconciler, facts);
}

/* The cause is at the end of a cluster's long message. */
static ClusterAction fail_for(const Obstacle *obstacle)
{
    const char *detail = obstacle->detail ? obstacle->detail : "";
    size_t needed = strlen(obstacle->reason) + strlen(detail) + sizeof ": ...";
    size_t excess = needed > OUTCOME_TEXT_SIZE ? needed - OUTCOME_TEXT_SIZE : 0;
    ClusterAction action = {ACTION_RECORD_CAUSE, .outcome = outcome_new(CAUSE_SETUP, NO_RANK)};

    outcome_explain(&action.outcome,
                    obstacle->remedy ? obstacle->remedy
                                     : "if it is only slow, raise the pool's gather_timeout",
                    "%s%s%s", obstacle->reason,
                    !*detail ? ""
                    : excess ? ": ..."
                             : ": ",
                    excess < strlen(detail) ? detail + excess : "");
    return action;
}

/* Keeps *since_ms at the time from which it has been so without a break. */
static bool has_lasted(Reconciler *reconciler, const Facts *facts, int64_t *since_ms, bool is_so,
                       int64_t ms)
{
    if (!is_so || !*since_ms)
        *since_ms = is_so ? facts->now_ms : 0;
    return is_so && is_confirmed(reconciler, facts, *since_ms + ms);
}

static ClusterAction run(Reconciler *reconciler, const Facts *facts)
{
    const Journal *journal = facts->journal;
    const ClusterView *view = facts->view;
    const Obstacle *obstacle = &view->obstacle;
    bool is_partial =
        view->placed > 0 && view->placed < journal->hosts && obstacle->kind != OBSTACLE_PREPARING;

    if (obstacle->reason)
        reconciler->hindered_ms = facts->now_ms;
    if (view->placed == journal->hosts && !journal->placed)
        return just(ACTION_RECORD_PLACED);

    bool has_held_too_long = has_lasted(reconciler, facts, &reconciler->holding_ms,
                                        obstacle->kind == OBSTACLE_HOLDING, facts->gather_ms);

    if (obstacle->reason && (obstacle->kind == OBSTACLE_LASTING || has_held_too_long))
        return fail_for(obstacle);
    if (facts->withdrawn_ms && !journal->placed &&
        is_confirmed(reconciler, facts, facts->withdrawn_ms))
        return give_back(MAKING_WAY);
    /* Two gangs that each hold what the other lacks would wait for ever. */
    if (has_lasted(reconciler, facts, &reconciler->partial_ms, is_partial, facts->placement_ms) &&
        obstacle->remedy)
        return give_back("giving its nodes back, since only some of its hosts were placed within "
                         "the pool's placement_timeout");
    return just(ACTION_WAIT);
}

/* A gang that has met stops itself, and a stop of ours would only put its logs at risk. */
static bool stops_itself(const Journal *journal)
{
    return journal->failed && journal->started > 0 && journal->failure.cause != CAUSE_PREEMPTION &&
           journal->failure.cause != CAUSE_LOST_HOST;
}

static ClusterAction await_failure(Reconciler *reconciler, const Facts *facts)
{
    const Journal *journal = facts->journal;

    if (facts->wants_stop || is_over(facts->view) || verdict_has_cause(journal))
        return just(ACTION_RECORD_STOPPING);
    if (verdict_is_open(journal))
        is_confirmed(reconciler, facts, reconciler->since_ms);
    if (stops_itself(journal) || facts->view->state == CLUSTER_ENDING ||
        (verdict_is_open(journal) && facts->now_ms < reconciler->since_ms + CAUSE_TIMEOUT_MS))
        return just(ACTION_WAIT);
    return just(ACTION_RECORD_STOPPING);
}

/* There is no limit: without an answer, a cancelled job cannot be told from a preempted one. */
static bool awaits_verdict(Reconciler *reconciler, const Facts *facts)
{
    const Journal *journal = facts->journal;
    int64_t due_ms = reconciler->since_ms + VERDICT_TIMEOUT_MS;

    if (!verdict_is_open(journal) || facts->wants_stop || !facts->view->may_exist ||
        is_over(facts->view))
        return false;
    is_confirmed(reconciler, facts, reconciler->since_ms);
    if (facts->view->state == CLUSTER_ENDING)
        return true;
    if (journal->failed && verdict_is_kill(&journal->failure))
        return facts->now_ms < due_ms;
    return !is_confirmed(reconciler, facts, due_ms);
}

static bool are_results_hopeless(const Facts *facts, int rank)
{
    const RankJournal *journal = &facts->journal->ranks[rank];
    const RankView *seen = &facts->view->ranks[rank];
    int64_t timeout_ms =
        facts->wants_stop ? earlier(STOPPING_FETCH_MS, facts->gather_ms) : facts->gather_ms;

    return journal->results == RESULTS_FINAL && !journal->is_unfetched &&
           (seen->is_refused || (!journal->closed && !seen->is_fetching && seen->unfetchable_ms &&
                                 facts->now_ms >= seen->unfetchable_ms + timeout_ms));
}

static bool is_out_of_reach(const Facts *facts, int rank)
{
    const ClusterView *view = facts->view;

    return facts->journal->ranks[rank].is_unfetched ||
           (view->may_exist ? facts->now_ms >= view->ranks[rank].gone_ms
                            : facts->journal->stopping);
}

static bool is_fetching(const Facts *facts)
{
    for (int rank = 0; rank < facts->journal->hosts; rank++)
        if (facts->view->ranks[rank].is_fetching)
            return true;
    return false;
}

/* What the view shows and the journal lacks comes before any call, which could change the view. */
static ClusterAction catch_up(const Facts *facts)
{
    const Journal *journal = facts->journal;
    const Outcome *cause = facts->wants_stop ? NULL : verdict_find_cause(facts);

    if (cause)
        return (ClusterAction){ACTION_RECORD_CAUSE, .outcome = *cause};
    for (int rank = 0; rank < journal->hosts; rank++) {
        if (are_results_hopeless(facts, rank))
            return (ClusterAction){ACTION_GIVE_UP_RESULTS, .rank = rank};
        if (!journal->ranks[rank].closed && is_out_of_reach(facts, rank))
            return (ClusterAction){ACTION_CLOSE_RANK, .rank = rank};
    }
    return just(ACTION_WAIT);
}

static void enter(Reconciler *reconciler, Phase phase, int64_t now_ms)
{
    if (!reconciler->since_ms)
        reconciler->hindered_ms = now_ms;
    else if (phase == reconciler->phase)
        return;
    reconciler->phase = phase;
    reconciler->since_ms = now_ms;
    reconciler->is_call_done = false;
    if (phase > PHASE_RECOVERING)
        reconciler->retry_ms = reconciler->failures = 0;
}

/* The news of a preemption may be hours old, and the job be running again since. */
static bool may_have_restarted(Reconciler *reconciler, const Facts *facts)
{
    const Journal *journal = facts->journal;

    return facts->view->may_restart && journal->cause.cause == CAUSE_PREEMPTION &&
           !facts->wants_stop && !journal->stopping && !journal->judged &&
           !is_confirmed(reconciler, facts, reconciler->since_ms);
}

ClusterAction reconcile(Reconciler *reconciler, const Facts *facts)
{
    ClusterAction news = facts->journal->judged ? just(ACTION_WAIT) : catch_up(facts);

    enter(reconciler, find_phase(reconciler, facts), facts->now_ms);
    if (news.kind != ACTION_WAIT || may_have_restarted(reconciler, facts))
        return news;
    switch (reconciler->phase) {
    case PHASE_SUBMITTING:
        return submit(reconciler, facts);
    case PHASE_RECOVERING:
        return recover(reconciler, facts);
    case PHASE_RUNNING:
        return run(reconciler, facts);
    case PHASE_FAILING:
        return await_failure(reconciler, facts);
    case PHASE_STOPPING:
        return call(reconciler, facts, ACTION_STOP, just(ACTION_WAIT));
    case PHASE_JUDGING:
        if (is_fetching(facts) || awaits_verdict(reconciler, facts))
            return just(ACTION_WAIT);
        return (ClusterAction){ACTION_RECORD_VERDICT,
                               .outcome = verdict_conclude(facts, reconciler->hindered_ms)};
    default:
        if (facts->journal->verdict.has_successor)
            return just(ACTION_FINISH);
        return call(reconciler, facts, ACTION_REMOVE, just(ACTION_FINISH));
    }
}
