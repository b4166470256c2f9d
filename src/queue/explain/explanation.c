/* Reasons for jobs that have started. Those for queued jobs are in wait.c. */
#include "queue/explain/explanation.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"

enum {
    MIN_REPEATS_TOLD = 2
};

void explanation_clear(Explanation *explanation)
{
    g_free(explanation->reason);
    g_free(explanation->progress);
    g_free(explanation->remedy);
    g_strfreev(explanation->details);
    json_decref(explanation->detail_kinds);
    json_decref(explanation->shortages);
}

void explanation_restate(Explanation *explanation, char *reason, char *remedy)
{
    g_free(explanation->reason);
    g_free(explanation->remedy);
    explanation->reason = reason;
    explanation->remedy = remedy;
}

void explanation_add_detail(Explanation *explanation, const char *format, ...)
{
    g_autofree char *line = FORMATTED(format);

    if (!explanation->details)
        explanation->detail_kinds = json_array();
    strv_append(&explanation->details, line);
    json_array_append_new(explanation->detail_kinds, json_null());
}

void explanation_mark_detail(Explanation *explanation, const char *kind)
{
    json_t *kinds = explanation->detail_kinds;

    json_array_set_new(kinds, json_array_size(kinds) - 1, json_string(kind));
}

static char *describe_end(const Outcome *outcome)
{
    const char *name = sigabbrev_np(outcome->signal);

    if (!outcome->signal)
        return g_strdup_printf("exited with code %d", outcome->code);
    return name ? g_strdup_printf("was killed by SIG%s", name)
                : g_strdup_printf("was killed by signal %d", outcome->signal);
}

static char *remedy_for_end(const Job *job, const Outcome *outcome)
{
    if (outcome->code == 0)
        return NULL;
    if (outcome->out_of_memory)
        return g_strdup(
            "submit it with more --memory, or use smaller batches or fewer data loaders");
    if (outcome->signal == SIGKILL)
        return g_strdup("chipq did not send that; look in dmesg for a kill for lack of memory");
    if (job->spec->hosts > 1 && outcome->rank != NO_RANK)
        return g_strdup_printf("see `chipq logs --rank %d %" PRId64 "`", outcome->rank, job->id);
    return g_strdup_printf("see `chipq logs %" PRId64 "`", job->id);
}

static Explanation explain_end(const Job *job, const Outcome *outcome)
{
    g_autofree char *end = describe_end(outcome);
    int64_t memory = resources_get(job->spec->resources, "memory");
    g_autofree char *limit =
        memory ? resource_format("memory", memory) : g_strdup("set by the cluster");
    g_autofree char *who = job->spec->hosts > 1 && outcome->rank != NO_RANK
                               ? g_strdup_printf("rank %d ", outcome->rank)
                               : g_strdup("");

    return (Explanation){
        .reason = outcome->out_of_memory
                      ? g_strdup_printf("%sran out of memory (limit %s) and %s", who, limit, end)
                      : g_strconcat(who, end, NULL),
        .remedy = remedy_for_end(job, outcome),
        .points_at_log =
            outcome->code != 0 && !outcome->out_of_memory && outcome->signal != SIGKILL,
    };
}

static Explanation explain_detail(const Job *job, const Outcome *outcome)
{
    bool names_rank = job->spec->hosts > 1 && outcome->rank != NO_RANK;

    return (Explanation){
        .reason = names_rank ? g_strdup_printf("rank %d: %s", outcome->rank, outcome->detail)
                             : g_strdup(outcome->detail),
        .remedy = *outcome->remedy ? g_strdup(outcome->remedy) : NULL,
    };
}

/* A command that was told to end and had to be killed has lost its chance to save. */
static const char *grace_clause(const Outcome *outcome)
{
    return outcome->signal == SIGKILL ? ", and killed when its grace ran out" : "";
}

static Explanation explain_cause(const Job *job, const Outcome *outcome)
{
    g_autofree char *timeout = format_duration(job->spec->timeout_ms);
    g_autofree char *stall = format_duration(job->spec->stall_ms);

    if (job->members || (*outcome->detail && outcome->cause != CAUSE_STALL))
        return explain_detail(job, outcome);
    switch (outcome->cause) {
    case CAUSE_EXIT:
    case CAUSE_SIGNAL:
        return explain_end(job, outcome);
    case CAUSE_STOP:
        return (Explanation){
            .reason = g_strconcat("was stopped on request", grace_clause(outcome), NULL)};
    case CAUSE_TIMEOUT:
        return (Explanation){
            .reason =
                g_strdup_printf("was ended at its timeout of %s%s", timeout, grace_clause(outcome)),
            .remedy =
                job->spec->tty
                    ? g_strdup("start another with a longer --timeout")
                    : g_strdup_printf(
                          "to go on from what it saved in its job directory: chipq retry %" PRId64
                          "; a longer --timeout, or --requeue-on-timeout, takes a new job",
                          job->id)};
    case CAUSE_STALL:
        return (Explanation){
            .reason = g_strdup_printf("stalled, with no output and no work for %s, and was ended%s",
                                      stall, grace_clause(outcome)),
            .remedy = g_strdup("mend what it was waiting for; if that was only slow, give a longer "
                               "--stall-timeout")};
    case CAUSE_PREEMPTION:
        return (Explanation){
            .reason = g_strdup("was preempted by a SIGTERM from outside chipq, as at a shutdown"),
            .remedy = g_strdup("keep checkpoints in $CHIPQ_JOB_DIR, which every attempt shares")};
    default:
        return explain_detail(job, outcome);
    }
}

void detail_repeats(Explanation *why, const Outcome *last)
{
    if (last->repeats >= MIN_REPEATS_TOLD)
        explanation_add_detail(why,
                               "its last %d attempts have failed in the same way and got no "
                               "further, so more retries are unlikely to help",
                               last->repeats + 1);
}

Explanation explain_outcome(const Job *job, const Outcome *outcome)
{
    Explanation why = explain_cause(job, outcome);

    detail_repeats(&why, outcome);
    return why;
}

const char *attempt_phase(const Job *job, const Journal *journal)
{
    if (journal->stuck || (journal->started > 0 && journal->exited == journal->started &&
                           (journal->failed || journal->exited == journal->hosts)))
        return "cleaning";
    if (journal->failed || job->stop_requested || job->displaced_by)
        return "stopping";
    if (journal->started == journal->hosts)
        return "running";
    if (pool_of_need(job->need) && !journal->placed)
        return "placing";
    return journal->begun && journal->hosts > 1 ? "gathering" : "preparing";
}

static Explanation explain_ending(const Job *job, const Journal *journal)
{
    g_autofree char *grace = format_duration(job->spec->grace_ms);
    Outcome outcome = journal->failed ? journal->failure : outcome_from_wait_status(NO_RANK, 0);
    bool is_asked = journal->failed ? outcome.cause == CAUSE_PREEMPTION
                                    : job->stop_requested || journal->succeeded < journal->hosts;

    if (is_asked && job->stop_requested)
        outcome = outcome_new(CAUSE_STOP, NO_RANK);
    else if (is_asked && job->displaced_by == DISPLACED_BY_HAND)
        outcome_explain(&outcome, "", "is being requeued on request");
    else if (is_asked && job->displaced_by)
        outcome_explain(&outcome, "", "is being displaced by the higher priority of job %" PRId64,
                        job->displaced_by);

    g_auto(Explanation) cause = explain_outcome(job, &outcome);

    return (Explanation){
        .reason = g_strdup_printf("%s; what is left of it has %s of grace", cause.reason, grace)};
}

static Explanation explain_waiting(const Journal *journal)
{
    const Waiting *waiting = &journal->waiting;
    Explanation why = {.reason = g_strdup(waiting->reason), .remedy = g_strdup(waiting->remedy)};

    if (waiting->detail)
        explanation_add_detail(&why, "%s", waiting->detail);
    if (journal->room_note && !journal->placed)
        explanation_add_detail(&why, "%s", journal->room_note);
    if (!why.remedy)
        why.progress = g_strdup(why.reason);
    return why;
}

Explanation explain_progress(const Job *job, const Journal *journal)
{
    const char *phase = attempt_phase(job, journal);

    if (journal->stuck)
        return (Explanation){
            .reason = g_strdup_printf(
                "%s has survived SIGKILL, so the job's resources are withheld", journal->stuck),
            .remedy = g_strdup_printf(
                "if it is another user's, kill it with sudo; in state D it is stuck "
                "in a driver or a mount, which may take a reset or a reboot. An administrator can "
                "release them: chipq stop --abandon %" PRId64,
                job->id)};
    if (journal->waiting.reason)
        return explain_waiting(journal);
    if (journal->activity && !(journal->failed && g_str_equal(phase, "stopping")))
        return (Explanation){.reason = g_strdup(journal->activity),
                             .progress = g_strdup(journal->activity)};
    if (g_str_equal(phase, "stopping") || g_str_equal(phase, "cleaning"))
        return explain_ending(job, journal);
    if (g_str_equal(phase, "placing"))
        return (Explanation){.reason = g_strdup(job->need->hosts ? "being started on its hosts"
                                                                 : "being handed to its cluster")};
    if (g_str_equal(phase, "gathering"))
        return (Explanation){
            .reason = g_strdup_printf("waiting for all %d ranks to be ready", journal->hosts)};
    if (g_str_equal(phase, "preparing"))
        return (Explanation){
            .reason =
                g_strdup(job->spec->container.image ? "starting its container" : "being prepared")};
    return (Explanation){.reason = g_strdup_printf("running attempt %d", job->attempts)};
}
