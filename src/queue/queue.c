#include "queue/queue.h"

#include <inttypes.h>
#include <string.h>

#include "queue/rerun_history.h"
#include "queue/store/dependencies.h"
#include "queue/store/members.h"
#include "queue/store/results.h"
#include "queue/store/writers.h"

Job *queue_find(Store *store, const char *reference, uid_t asker, Error **err)
{
    int64_t id;
    Job *job = parse_integer(reference, 1, G_MAXINT64, &id, NULL) ? store_load(store, id) : NULL;

    if (!job)
        job = store_load(store, store_find_submission(store, reference));
    if (!job)
        job = store_load(store, store_find_newest(store, reference, asker));
    if (!job) {
        fail(err, ERROR_NOT_FOUND, "no job has the id or name '%s'", reference);
        error_remedy(err, "`chipq ls --all` lists them");
    }
    return job;
}

static void apply(Job *job, JobEvent event)
{
    job->state = state_after(job->state, event);
    g_assert(job->state != STATE_INVALID);
}

static bool refuse(const Job *job, const char *action, Error **err)
{
    g_autofree char *label = job_label(job);

    return fail(err, ERROR_CONFLICT, "cannot %s %s: it %s", action, label,
                job->state == STATE_QUEUED && !job->members ? "is still queued"
                : state_is_final(job->state)                ? "has ended"
                                                            : "is running");
}

static void end(Store *store, Job *job, JobEvent event, const Outcome *outcome, int64_t ended_ms)
{
    apply(job, event);
    job->outcome = *outcome;
    job->ended_ms = ended_ms;
    job->resume_ms = 0;
    job->held = job->blocked = job->throttled = job->stop_requested = false;
    job->notify_due = job->spec->notify != NULL;
    store_counters(store)->jobs_ended[job->state] += !job->members;
    store_update(store, job);
}

/* For one whose members have all ended: how it has. */
static JobEvent judge_sweep(Store *store, const Job *sweep, Outcome *outcome)
{
    MemberCounts counts = sweep_count_members(store, sweep);
    bool has_failed = counts.of[STATE_FAILED] > 0 && !sweep->stop_requested;
    JobState worst = has_failed || !counts.of[STATE_STOPPED] ? STATE_FAILED : STATE_STOPPED;
    g_autoptr(Job) first = store_load(store, members_first(store, sweep, worst));
    g_autofree char *summary = member_counts_describe(&counts, sweep);
    g_autofree char *remedy =
        g_strdup_printf("`chipq ls %" PRId64 "` lists them, and `chipq retry %" PRId64
                        "` runs again those that did not succeed",
                        sweep->id, sweep->id);

    *outcome = outcome_new(first ? first->outcome.cause : CAUSE_EXIT, NO_RANK);
    outcome->code = first ? first->outcome.code : 0;
    outcome->signal = first ? first->outcome.signal : 0;
    outcome_explain(outcome, first ? remedy : "", "%s", summary);
    return !first ? EVENT_SUCCEED : worst == STATE_FAILED ? EVENT_FAIL : EVENT_STOP;
}

/* For one that has not ended, after any change to it or its members. Returns whether it has now. */
static bool review_sweep(Store *store, Job *sweep)
{
    Outcome outcome;

    if (!members_have_ended(store, sweep)) {
        members_regulate(store, sweep);
        return false;
    }

    JobEvent event = judge_sweep(store, sweep, &outcome);

    /* It is stored as queued throughout, so that nothing looks for an attempt of its own. */
    apply(sweep, EVENT_LAUNCH);
    end(store, sweep, event, &outcome, wall_clock_ms());
    return true;
}

static void update_blocked(Store *store, Job *job)
{
    g_autoptr(GArray) unmet = dependencies_unmet(store, job->id);

    job->blocked = unmet->len > 0;
    store_update(store, job);
    if (job->members)
        members_regulate(store, job);
}

static bool will_not_succeed(const Job *job)
{
    return state_is_final(job->state) && job->state != STATE_SUCCEEDED;
}

static const char *how_it_ended(const Job *job)
{
    return job->state == STATE_FAILED ? "failed" : "was stopped";
}

/* It has no remedy of its own, since that changes with the other jobs: see queue_retry_hint(). */
static void skip(Store *store, Job *job, const Job *cause)
{
    Outcome outcome = outcome_new(CAUSE_SETUP, NO_RANK);
    g_autofree char *label = job_label(cause);

    outcome_explain(&outcome, "", "it was to follow %s, which %s", label, how_it_ended(cause));
    job->skipped = job->held ? SKIPPED_WHILE_HELD : SKIPPED;
    if (!job->members) {
        end(store, job, EVENT_FAIL, &outcome, wall_clock_ms());
        return;
    }
    members_skip_queued(store, job, &outcome);
    update_blocked(store, job);
    review_sweep(store, job);
}

/* For a job that has ended, or a sweep that is being given more to do. */
static void reopen(Store *store, Job *job)
{
    if (job->ended_ms) {
        apply(job, EVENT_RETRY);
        job->sequence = store_next_sequence(store);
    }
    job->throttled = job->sweep != 0;
    job->retries_used = job->preemptions = 0;
    job->ended_ms = job->lacks = 0;
    job->notify_due = job->stop_requested = false;
    job->skipped = NOT_SKIPPED;
    g_clear_pointer(&job->notify_error, g_free);
    update_blocked(store, job);
}

/* Queues a skipped job again, if nothing that it needs stands failed. Returns whether it has. */
static bool revive(Store *store, Job *job)
{
    if (!job->skipped || job->lacks || job->spec->tty || dependencies_find_failed(store, job->id) ||
        writers_find_resumed(store, job) || (job->members && members_retry(store, job, true) == 0))
        return false;
    job->held = job->ended_ms ? job->skipped == SKIPPED_WHILE_HELD : job->held;
    reopen(store, job);
    g_array_append_val(store_revived(store), job->id);
    return true;
}

/* A change to a sweep may have been one to any of its members. */
static void add_changed(Store *store, GArray *pending, const Job *job)
{
    g_autoptr(GArray) followed = job->members ? members_followed(store, job) : id_list_new();

    g_array_append_val(pending, job->id);
    g_array_append_vals(pending, followed->data, followed->len);
}

/* For a job that is queued or skipped. Returns whether its own followers must hear of it. */
static bool update_dependent(Store *store, Job *job, const Job *cause)
{
    if (will_not_succeed(cause) && dependencies_needs_success(store, job->id, cause->id)) {
        if (job->ended_ms)
            return false;
        skip(store, job, cause);
        return true;
    }
    if (revive(store, job))
        return true;
    if (!job->ended_ms)
        update_blocked(store, job);
    return false;
}

/* Passes a job's change of state on to those that follow it. Chains can be long: no recursion. */
static void update_dependents(Store *store, const Job *changed)
{
    g_autoptr(GArray) pending = id_list_new();

    add_changed(store, pending, changed);
    for (guint next = 0; next < pending->len; next++) {
        g_autoptr(GArray) ids = dependencies_followers(store, id_at(pending, next));
        g_autoptr(Job) cause = ids->len ? store_load(store, id_at(pending, next)) : NULL;

        for (guint i = 0; cause && i < ids->len; i++) {
            g_autoptr(Job) job = store_load(store, id_at(ids, i));

            if (job && update_dependent(store, job, cause))
                add_changed(store, pending, job);
        }
    }
}

/* After a change to a member, or to a sweep itself. Any other job is left alone. */
static void update_sweep(Store *store, Job *job)
{
    g_autoptr(Job) loaded = job->sweep ? store_load(store, job->sweep) : NULL;
    Job *sweep = job->members ? job : loaded;

    if (sweep && !sweep->ended_ms && review_sweep(store, sweep))
        update_dependents(store, sweep);
}

static void end_and_pass_on(Store *store, Job *job, JobEvent event, const Outcome *outcome,
                            int64_t ended_ms)
{
    end(store, job, event, outcome, ended_ms);
    update_dependents(store, job);
    update_sweep(store, job);
}

/* What a retry of it needs before its id. */
static const char *force_option(const Job *job)
{
    g_autofree char *warning = job_retry_warning(job);

    return warning ? "--force " : "";
}

/* For a job that has ended. Returns false. */
static bool offer_retry(const Job *job, const char *purpose, Error **err)
{
    if (job->spec->tty)
        return error_remedy(err, "it was interactive; for a new job: chipq rerun %" PRId64 " -it",
                            job->id);
    return error_remedy(err, "%s: chipq retry %s%" PRId64, purpose, force_option(job), job->id);
}

char *queue_retry_hint(Store *store, const Job *job)
{
    int64_t id = job->sweep ? job->sweep : job->id;
    g_autoptr(GArray) ids = dependencies_failed_before(store, id, MAX_IDS_IN_HINT);
    const char *force = force_option(job);

    if (ids->len == 0)
        return g_strdup_printf("chipq retry %s%" PRId64, force, id);

    g_autofree char *earlier = id_list_format(ids);

    return g_strdup_printf("see `chipq why %" PRId64
                           "`; once that is mended: chipq retry %s%s %" PRId64,
                           id_at(ids, 0), force, earlier, id);
}

static bool check_can_follow(Store *store, const Job *earlier, Error **err)
{
    if (!will_not_succeed(earlier))
        return true;

    g_autofree char *label = job_label(earlier);
    g_autofree char *chain =
        earlier->skipped && !earlier->spec->tty ? queue_retry_hint(store, earlier) : NULL;

    fail(err, ERROR_CONFLICT, "%s %s, so nothing can follow it", label, how_it_ended(earlier));
    if (chain)
        return error_remedy(err, "%s", chain);
    return offer_retry(earlier, "run it again first", err);
}

static bool resolve_each(Store *store, char **references, uid_t asker, bool needs_success,
                         Error **err)
{
    for (char **reference = references; reference && *reference; reference++) {
        g_autoptr(Job) earlier = queue_find(store, *reference, asker, err);

        if (!earlier || (needs_success && !check_can_follow(store, earlier, err)))
            return error_context(err, needs_success ? "--after" : "--after-any");
        g_free(*reference);
        *reference = g_strdup_printf("%" PRId64, earlier->id);
    }
    return true;
}

bool queue_resolve_after(Store *store, Spec *spec, uid_t asker, Error **err)
{
    return resolve_each(store, spec->after, asker, true, err) &&
           resolve_each(store, spec->after_any, asker, false, err);
}

bool queue_check_submission_id(Store *store, const char *submission_id, Error **err)
{
    if (!submission_id)
        return true;
    if (strlen(submission_id) > SPEC_MAX_NAME ||
        !g_regex_match_simple("^(?!\\.\\.?$)[^/?#%\\x00-\\x1f]+$", submission_id,
                              G_REGEX_DOLLAR_ENDONLY, 0)) {
        fail(err, ERROR_INVALID, "that submission_id could not be part of a URL");
        return error_remedy(err, "give 1 to %d bytes, without / ? # or %%", SPEC_MAX_NAME);
    }
    if (!store_find_submission(store, submission_id))
        return true;
    fail(err, ERROR_CONFLICT, "a job with the submission_id %s already exists", submission_id);
    return error_remedy(err, "choose another, or delete that job");
}

void queue_set_prerequisites(Store *store, Job *job)
{
    dependencies_save(store, job);
    results_note_prerequisites(store, job);
    update_blocked(store, job);
}

Job *queue_submit(Store *store, Spec *spec, Resources *need, const Origin *origin,
                  const Submitter *submitter, Error **err)
{
    g_autoptr(Job) job = g_new(Job, 1);

    *job = (Job){.owner = submitter->owner,
                 .submission_id = g_strdup(submitter->submission_id),
                 .spec = spec,
                 .need = need,
                 .submitted_ms = wall_clock_ms(),
                 .state = STATE_QUEUED,
                 .priority = spec->priority,
                 .sequence = store_next_sequence(store),
                 .held = spec->hold};

    bool follows = spec->after || spec->after_any;
    g_auto(GStrv) axes = g_steal_pointer(&spec->sweep);
    g_autoptr(SweepGrid) grid = axes ? grid_parse(axes, err) : NULL;

    job->members = grid ? grid->size : 0;
    if ((axes && !grid) || !store_insert(store, job, origin, submitter->token, err))
        return NULL;
    results_note_uses(store, job, grid, origin, submitter->state_dir);
    if (grid && spec->job_dir)
        results_add_sweep_dir(store, spec->job_dir);
    if (grid)
        members_insert(store, job, axes, grid,
                       spec->hold || follows ? 0
                       : spec->max_running   ? spec->max_running
                                             : grid->size);
    store_counters(store)->submitted += MAX(job->members, 1);
    if (follows)
        queue_set_prerequisites(store, job);
    return g_steal_pointer(&job);
}

bool queue_stop(Store *store, Job *job, Error **err G_GNUC_UNUSED)
{
    Outcome outcome = outcome_new(CAUSE_STOP, NO_RANK);

    if (job->members && !job->ended_ms) {
        job->stop_requested = true;
        job->skipped = NOT_SKIPPED;
        store_update(store, job);
        members_ask_to_stop(store, job);
        members_stop_queued(store, job, &outcome);
        update_dependents(store, job);
        update_sweep(store, job);
    } else if (job->state == STATE_QUEUED) {
        end_and_pass_on(store, job, EVENT_STOP, &outcome, wall_clock_ms());
    } else if (!state_is_final(job->state)) {
        job->stop_requested = true;
        store_update(store, job);
    } else if (job->skipped) {
        /* Or it would run after all, once the job that it follows is retried. */
        job->skipped = NOT_SKIPPED;
        store_update(store, job);
    }
    return true;
}

bool queue_requeue(Store *store, Job *job, Error **err)
{
    g_autofree char *label = job_label(job);

    if (job->spec->tty && !job->ended_ms) {
        fail(err, ERROR_CONFLICT, "cannot requeue %s: it is interactive", label);
        return error_remedy(err, "to end it: chipq stop %" PRId64, job->id);
    }
    if (job->stop_requested) {
        fail(err, ERROR_CONFLICT, "cannot requeue %s: it is being stopped", label);
        return error_remedy(err, "once it has ended: chipq retry %" PRId64, job->id);
    }
    if (job->state == STATE_STARTING)
        queue_displace(store, job, job->displaced_by ? job->displaced_by : DISPLACED_BY_HAND);
    if (job->state == STATE_STARTING || (job->members && members_requeue(store, job) > 0))
        return true;
    fail(err, ERROR_CONFLICT, "cannot requeue %s: it %s", label,
         job->ended_ms ? "has ended" : "is not running");
    if (job->ended_ms)
        return offer_retry(job, "to run it again", err);
    return error_remedy(err, "to keep it from starting: chipq hold %" PRId64, job->id);
}

void queue_displace(Store *store, Job *job, int64_t by)
{
    job->displaced_by = by;
    store_update(store, job);
}

bool queue_hold(Store *store, Job *job, Error **err)
{
    if (job->state != STATE_QUEUED) {
        refuse(job, "hold", err);
        return error_remedy(err, "only a queued job can be held");
    }
    job->held = true;
    job->throttled = job->sweep != 0;
    store_update(store, job);
    update_sweep(store, job);
    return true;
}

bool queue_release(Store *store, Job *job, Error **err G_GNUC_UNUSED)
{
    job->held = false;
    job->resume_ms = 0;
    store_update(store, job);
    update_sweep(store, job);
    return true;
}

bool queue_prioritise(Store *store, Job *job, int64_t priority, Error **err)
{
    if (state_is_final(job->state)) {
        refuse(job, "change the priority of", err);
        return offer_retry(job, "queue it again first", err);
    }
    job->priority = priority;
    store_update(store, job);
    if (job->members)
        members_prioritise(store, job);
    return true;
}

static bool retry_whole(Store *store, Job *job, Error **err)
{
    g_autoptr(Job) failed = store_load(store, dependencies_find_failed(store, job->id));

    if (failed && !check_can_follow(store, failed, err))
        return error_context(err, "cannot retry job %" PRId64, job->id);
    reopen(store, job);
    update_dependents(store, job);
    return true;
}

static bool check_unforced(const Job *job, Error **err)
{
    g_autofree char *warning = job_retry_warning(job);
    g_autofree char *label = job_label(job);

    if (!warning)
        return true;
    fail(err, ERROR_CONFLICT, "%s %s", label, warning);
    return error_remedy(err, "to run it all the same: chipq retry --force %" PRId64, job->id);
}

/* Two trainers in one directory would write over each other's checkpoints. */
static bool check_not_resumed(Store *store, const Job *job, Error **err)
{
    int64_t writer = writers_find_resumed(store, job);

    if (!writer)
        return true;
    fail(err, ERROR_CONFLICT,
         "cannot retry job %" PRId64 ": job %" PRId64
         " goes on in its directory, and has not ended",
         job->id, writer);
    return error_remedy(err, "wait for that job, or: chipq stop %" PRId64, writer);
}

bool queue_retry(Store *store, Job *job, bool is_forced, Error **err)
{
    g_autoptr(Job) sweep = job->sweep ? store_load(store, job->sweep) : NULL;

    if (job->spec->tty) {
        fail(err, ERROR_CONFLICT,
             "job %" PRId64 " was interactive, and a retry would have no terminal", job->id);
        return error_remedy(err, "start another with `chipq run -it` or `chipq shell`");
    }
    if (!check_not_resumed(store, job, err))
        return false;
    if (job->members && members_retry(store, job, false) == 0) {
        if (job->blocked)
            return true;
        fail(err, ERROR_CONFLICT, "no member of job %" PRId64 " has failed or was stopped",
             job->id);
        return error_remedy(err,
                            "to run one again all the same, give its id from `chipq ls %" PRId64
                            "` and --force",
                            job->id);
    }
    /* The retry of one that it follows may have brought it back just now. */
    if (!job->members && job->state == STATE_QUEUED && (sweep ? sweep : job)->blocked)
        return true;
    if (!job->members && !state_is_final(job->state)) {
        refuse(job, "retry", err);
        return error_remedy(err, "wait for it to end, or: chipq stop %" PRId64, job->id);
    }
    if (!(is_forced || check_unforced(job, err)) || !retry_whole(store, job, err) ||
        (sweep && !retry_whole(store, sweep, err)))
        return false;
    update_sweep(store, job);
    return true;
}

static bool check_unused(Store *store, const Job *job, Error **err)
{
    g_autoptr(Job) user = store_load(store, results_find_user(store, job));

    if (!user)
        return true;

    g_autofree char *label = job_label(job);
    g_autofree char *other = job_label(user);

    fail(err, ERROR_CONFLICT, "cannot purge %s: %s %s its directory", label, other,
         user->ended_ms ? "has its own results in" : "uses");
    if (user->ended_ms)
        return error_remedy(err,
                            "to delete the results of both: chipq rm --purge %" PRId64 " %" PRId64,
                            job->id, user->id);
    return error_remedy(err, "wait for that job, or: chipq stop %" PRId64, user->id);
}

/* What is kept of a removed sweep does not say where in its --job-dir each member has saved. */
static bool check_can_forget_dirs(Store *store, const Job *job, Error **err)
{
    int64_t follower =
        job->members && job->spec->job_dir ? dependencies_find_unended(store, job) : 0;

    if (!follower)
        return true;
    fail(err, ERROR_CONFLICT,
         "cannot remove job %" PRId64 ": job %" PRId64 " is to be told its members' directories",
         job->id, follower);
    return error_remedy(err, "wait for that job, or: chipq stop %" PRId64, follower);
}

bool queue_remove(Store *store, Job *job, bool purges, Error **err)
{
    if (job->sweep) {
        fail(err, ERROR_CONFLICT, "job %" PRId64 " is a member of a sweep, which is removed whole",
             job->id);
        return error_remedy(err, "chipq rm %s%" PRId64, purges ? "--purge " : "", job->sweep);
    }
    if (purges && !check_unused(store, job, err))
        return false;
    if (job->state == STATE_QUEUED)
        queue_stop(store, job, err);
    if (!job->is_removed && !state_is_final(job->state)) {
        refuse(job, "remove", err);
        return error_remedy(err, "stop it first: chipq stop %" PRId64, job->id);
    }
    if (!check_can_forget_dirs(store, job, err))
        return false;
    results_keep(store, job, !purges);
    if (job->is_removed)
        return true;
    if (job->members)
        members_delete(store, job);
    store_delete(store, job->id);
    return true;
}

static void counters_add_wait(QueueCounters *counters, int64_t ms)
{
    counters->waits++;
    counters->waited_ms += MAX(ms, 0);
    for (int i = 0; i < COUNTERS_WAIT_BOUNDS; i++)
        counters->waits_within[i] += ms <= counters_wait_bounds_s[i] * INT64_C(1000);
}

void queue_begin_attempt(Store *store, Job *job, const StoredAttempt *attempt)
{
    apply(job, EVENT_LAUNCH);
    job->attempts = attempt->number;
    if (attempt->number == 1)
        counters_add_wait(store_counters(store), attempt->started_ms - job->submitted_ms);
    store_save_attempt(store, attempt);
    store_update(store, job);
}

/* The job may have been running while one that it follows was retried, and failed. */
static void requeue(Store *store, Job *job)
{
    g_autoptr(GArray) unmet = dependencies_unmet(store, job->sweep ? job->sweep : job->id);

    apply(job, EVENT_REQUEUE);
    update_blocked(store, job);
    update_sweep(store, job);
    for (guint i = 0; i < unmet->len; i++) {
        g_autoptr(Job) earlier = store_load(store, id_at(unmet, i));

        if (earlier && will_not_succeed(earlier))
            update_dependents(store, earlier);
    }
}

static void close_attempt(Store *store, const Job *job, const Outcome *outcome, int64_t ended_ms,
                          const char *const *notes)
{
    g_autoptr(StoredAttempt) attempt = store_load_attempt(store, job->id, job->attempts);

    if (!attempt)
        return;
    attempt->outcome = *outcome;
    attempt->ended_ms = ended_ms;
    g_strfreev(attempt->notes);
    attempt->notes = g_strdupv((char **)notes);
    store_save_attempt(store, attempt);
    if ((int)outcome->cause < COUNTERS_CAUSES)
        store_counters(store)->attempts_ended[outcome->cause]++;
}

void queue_pass_to_attempt(Store *store, Job *job, Outcome outcome, const char *const *notes,
                           const StoredAttempt *next)
{
    close_attempt(store, job, &outcome, next->started_ms, notes);
    job->preemptions++;
    job->attempts = next->number;
    store_save_attempt(store, next);
    store_update(store, job);
}

/* The rank whose host may be the cause, or NO_RANK. */
static int find_suspect(const Job *job, const Outcome *outcome)
{
    Cause cause = outcome->cause;

    if (outcome_is_success(outcome) || job->stop_requested || outcome->is_displaced ||
        cause == CAUSE_STOP || cause == CAUSE_TIMEOUT || outcome->rank >= job->spec->hosts)
        return NO_RANK;
    return job->spec->hosts == 1 && cause != CAUSE_NONE && cause != CAUSE_PREEMPTION
               ? 0
               : outcome->rank;
}

/* For its next attempt, also if that comes from `chipq retry`. */
static void avoid_failed_host(Store *store, Job *job, const Outcome *outcome)
{
    HostNeed *need = job->need->hosts;
    int rank = need && !need->pinned ? find_suspect(job, outcome) : NO_RANK;
    g_autoptr(StoredAttempt) attempt =
        rank == NO_RANK ? NULL : store_load_attempt(store, job->id, job->attempts);

    if (!attempt || !attempt->hosts || rank >= (int)g_strv_length(attempt->hosts))
        return;
    string_replace(&need->avoided, attempt->hosts[rank]);
    store_update_need(store, job);
}

static JobEvent event_of(RerunDecision decision)
{
    return decision == RERUN_NO_SUCCEEDED ? EVENT_SUCCEED
           : decision == RERUN_NO_FAILED  ? EVENT_FAIL
           : decision == RERUN_NO_STOPPED ? EVENT_STOP
                                          : EVENT_REQUEUE;
}

void queue_end_attempt(Store *store, Job *job, Outcome outcome, int64_t ended_ms,
                       const char *const *notes)
{
    bool began = outcome.cause != CAUSE_NONE;
    RerunDecision decision = rerun_judge(store, job, &outcome);

    avoid_failed_host(store, job, &outcome);
    if (began)
        close_attempt(store, job, &outcome, ended_ms, notes);
    else
        store_delete_attempt(store, job->id, job->attempts--);

    int64_t pause_ms = rerun_choose_pause(store, job, decision);

    job->resume_ms = pause_ms ? ended_ms + pause_ms : 0;
    job->displaced_by = 0;
    if (event_of(decision) == EVENT_REQUEUE)
        requeue(store, job);
    else
        end_and_pass_on(store, job, event_of(decision), &outcome, ended_ms);
}

void queue_abandon(Store *store, Job *job, const Error *why)
{
    Outcome outcome = outcome_new(CAUSE_SETUP, NO_RANK);

    outcome_explain(&outcome, why->remedy ? why->remedy : "submit it again", "%s", why->message);
    end_and_pass_on(store, job, EVENT_FAIL, &outcome, wall_clock_ms());
}
