#include "server/view/view.h"

#include <inttypes.h>

#include "base/tail.h"
#include "diagnosis/diagnosis.h"
#include "job/fields.h"
#include "job/places.h"
#include "queue/queue.h"
#include "queue/store/dependencies.h"
#include "queue/store/members.h"
#include "queue/store/results.h"
#include "server/core/attempt_table.h"
#include "server/core/files.h"
#include "server/core/schedule.h"
#include "server/core/users.h"
#include "server/view/activity.h"
#include "server/view/status.h"
#include "server/view/sweep.h"

enum {
    LAST_LINES = 10,
    MAX_FOLLOWERS = 100,
};

QueueView view_for(const Services *services, uid_t viewer)
{
    return (QueueView){services->server, services, .viewer = viewer};
}

/* Whether it may show the job's environment, logs and files. */
static bool view_may_see_private(const QueueView *view, const Job *job)
{
    return may_handle(view->server, view->viewer, job);
}

static const char *state_dir_of(const QueueView *view, const Job *job)
{
    return user_of(view->server, job->owner)->state_dir;
}

void view_clear(QueueView *view)
{
    g_clear_pointer(&view->allocator, allocator_free);
    g_clear_pointer(&view->heads, g_array_unref);
}

static const Allocator *view_allocator(QueueView *view)
{
    if (!view->allocator)
        view->allocator = schedule_allocator(view->server);
    return view->allocator;
}

/* For one that is queued, as if it were no sweep. */
static Explanation explain_queued(QueueView *view, const Job *job, bool in_full)
{
    Server *server = view->server;
    g_autoptr(Error) missing = NULL;

    if (job_is_in_line(job) && !account_is_found(server, job->owner) &&
        !check_may_run(server, job->owner, &missing))
        return (Explanation){
            .reason = g_strconcat("held back, since the server ", missing->message, NULL),
            .remedy = g_strdup(missing->remedy)};
    view_allocator(view);
    if (!view->heads) {
        view->heads = schedule_heads(server);
        schedule_prepare(server, view->allocator, view->heads);
    }

    g_autoptr(Error) driver_trouble = NULL;

    for (size_t i = 0; i < job->need->count && !driver_trouble; i++)
        if (job_needs_driver(job, allocator_capacity(view->allocator, job->need->items[i].name)))
            monitor_check(view->services->monitor, job->need->items[i].name, &driver_trouble);

    WaitContext context = {server->store,
                           view->allocator,
                           view->heads,
                           server->trouble,
                           driver_trouble,
                           job_needs_staging(job) && !schedule_staged(server, job->id),
                           staging_progress(view->services->staging, job->id),
                           server->notice_at != NULL,
                           is_administrator(server, view->viewer)};

    return explain_wait(&context, job, in_full);
}

static void tell_of_failure(QueueView *view, const Job *sweep, Explanation *why)
{
    Store *store = view->server->store;
    g_autoptr(Job) first = store_load(store, members_first(store, sweep, STATE_FAILED));

    if (!first)
        return;

    g_auto(Explanation) its = view_explain(view, first, false);
    g_autofree char *values = g_strjoinv(" ", first->values);

    explanation_add_detail(why, "job %" PRId64 " (%s): %s; see `chipq why %" PRId64 "`", first->id,
                           values, its.reason, first->id);
}

/* While none runs, the sweep waits for what its next member does. */
static Explanation explain_pause(QueueView *view, const Job *sweep, const MemberCounts *counts,
                                 bool in_full)
{
    Store *store = view->server->store;
    g_autoptr(Job) next =
        sweep->held || sweep->blocked ? NULL : store_load(store, members_next(store, sweep));
    Explanation why =
        next ? view_explain(view, next, in_full) : explain_queued(view, sweep, in_full);
    g_autofree char *summary = member_counts_describe(counts, sweep);
    g_autofree char *reason = why.reason;

    why.reason = g_strconcat(summary, "; ", reason, NULL);
    return why;
}

static Explanation explain_running(const Job *sweep, const MemberCounts *counts)
{
    g_autofree char *summary = member_counts_describe(counts, sweep);
    bool is_held = sweep->held && counts->of[STATE_QUEUED] > 0;
    char *reason = g_strconcat(summary, is_held ? "; the rest are held" : "", NULL);

    return (Explanation){.reason = reason,
                         .progress = g_strdup(reason),
                         .remedy =
                             is_held ? g_strdup_printf("chipq release %" PRId64, sweep->id) : NULL};
}

static Explanation explain_sweep(QueueView *view, const Job *sweep, bool in_full)
{
    MemberCounts counts =
        sweep->ended_ms ? (MemberCounts){0} : sweep_count_members(view->server->store, sweep);
    Explanation why = {0};

    if (sweep->ended_ms)
        why = explain_outcome(sweep, &sweep->outcome);
    else if (counts.of[STATE_STARTING] == 0)
        why = explain_pause(view, sweep, &counts, in_full);
    else
        why = explain_running(sweep, &counts);
    if (in_full && counts.of[STATE_STARTING] > 0) {
        explanation_add_detail(&why, "`chipq ls %" PRId64 "` says how each is getting on",
                               sweep->id);
        explanation_mark_detail(&why, "members");
    }
    if (in_full)
        tell_of_failure(view, sweep, &why);
    return why;
}

Explanation view_explain(QueueView *view, const Job *job, bool in_full)
{
    Server *server = view->server;
    const Journal *journal = attempts_journal(server->attempts, job->id);

    if (job->members)
        return explain_sweep(view, job, in_full);
    if (state_is_final(job->state)) {
        Explanation why = explain_outcome(job, &job->outcome);

        if (job->outcome.cause == CAUSE_SETUP && !why.remedy)
            why.remedy = queue_retry_hint(server->store, job);
        return why;
    }

    Explanation why = journal ? explain_progress(job, journal) : explain_queued(view, job, in_full);

    nodes_explain(view->services->nodes, job, &why);
    tpus_explain(view->services->tpus, job, journal, &why);
    return why;
}

static json_t *text_list(const char *const *lines)
{
    json_t *list = json_array();

    for (; lines && *lines; lines++)
        json_array_append_new(list, json_text(*lines));
    return list;
}

static json_t *integer_unless(int64_t value, int64_t absent)
{
    return value == absent ? json_null() : json_integer(value);
}

json_t *explanation_to_json(const Explanation *why)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:O?, s:o}", "reason", json_text(why->reason),
                     "progress", json_text(why->progress), "remedy", json_text(why->remedy),
                     "details", text_list((const char **)why->details), "place",
                     integer_unless(why->place, 0), "shortages", why->shortages, "expected_start",
                     json_time(why->starts_ms));
}

/* The outcome is NULL until there is one. */
static void add_outcome(json_t *object, const Outcome *outcome)
{
    const Outcome none = outcome_new(CAUSE_NONE, NO_RANK);
    const Outcome *shown = outcome ? outcome : &none;
    bool blames = !outcome_is_success(shown) && shown->cause != CAUSE_STOP;

    json_object_set_new(object, "cause", json_text(outcome ? cause_name(outcome->cause) : NULL));
    json_object_set_new(object, "exit_code", integer_unless(shown->code, NO_CODE));
    json_object_set_new(object, "signal", integer_unless(shown->signal, 0));
    json_object_set_new(object, "failed_rank",
                        integer_unless(blames ? shown->rank : NO_RANK, NO_RANK));
}

/* Where its cluster has it. */
static json_t *cluster_to_json(const StoredAttempt *attempt)
{
    g_autoptr(json_t) handle = attempt->handle ? json_loads(attempt->handle, 0, NULL) : NULL;
    const EngineKind *engine = handle ? engine_kind_find(attempt->runtime) : NULL;
    json_t *where = json_object_get(handle, "where");

    if (attempt->cluster_id)
        json_object_set_new(where, "id", json_text(attempt->cluster_id));
    if (engine && attempt->hosts)
        json_object_set_new(where, engine->hosts_are, text_list((const char **)attempt->hosts));
    return json_pack("O?", where);
}

static json_t *attempt_to_json(QueueView *view, const Job *job, StoredAttempt *attempt)
{
    const Journal *journal =
        attempt->ended_ms ? NULL : attempts_journal(view->server->attempts, job->id);
    g_auto(Explanation) why =
        journal ? explain_progress(job, journal) : explain_outcome(job, &attempt->outcome);
    bool may_see_private = view_may_see_private(view, job);
    /* The files of a shared daemon are closed even to a job's owner. */
    bool can_open = !view->server->home->shared_dir;
    char **notes = journal ? journal->notes.items : attempt->notes;
    const char *code = journal ? journal->code : attempt->code;
    g_autofree char *dump = can_open && attempt->ended_ms && attempt->outcome.cause == CAUSE_STALL
                                ? files_stall_dump(view->server->home, job->id, attempt->number)
                                : NULL;
    json_t *logs = json_array();

    for (int rank = 0; can_open && rank < job->spec->hosts; rank++) {
        g_autofree char *path = files_log(view->server->home, job->id, attempt->number, rank);

        json_array_append_new(logs, json_bytes(path));
    }

    /* clang-format off */
    json_t *object = json_pack("{s:i, s:s?, s:o, s:o, s:o, s:s?, s:s?, s:o, s:o, s:o}",
        "number", attempt->number,
        "phase", journal ? attempt_phase(job, journal) : NULL,
        "reason", json_text(why.reason),
        "started_at", json_time(attempt->started_ms),
        "ended_at", json_time(attempt->ended_ms),
        "runtime", attempt->runtime,
        "image_id", attempt->image,
        "devices", text_list((const char **)attempt->devices),
        "notes", text_list(may_see_private ? (const char **)notes : NULL),
        "logs", logs);
    /* clang-format on */

    json_object_set_new(object, "code", json_pack("o?", code ? json_loads(code, 0, NULL) : NULL));
    json_object_set_new(object, "evidence", json_bytes(dump));
    if (journal && attempt->handle)
        attempt_describe_remote(journal, job, attempt);
    json_object_set_new(object, "cluster", cluster_to_json(attempt));
    add_outcome(object, attempt->ended_ms ? &attempt->outcome : NULL);
    return object;
}

static json_t *attempts_to_json(QueueView *view, const Job *job)
{
    json_t *list = json_array();

    for (int number = 1; number <= job->attempts; number++) {
        g_autoptr(StoredAttempt) attempt = store_load_attempt(view->server->store, job->id, number);

        if (attempt)
            json_array_append_new(list, attempt_to_json(view, job, attempt));
    }
    return list;
}

JobState view_state(const QueueView *view, const Job *job)
{
    const Journal *journal = attempts_journal(view->server->attempts, job->id);

    /* A sweep runs while any of its members does. */
    if (job->members && !job->ended_ms &&
        members_count(view->server->store, job, STATE_STARTING) > 0)
        return STATE_RUNNING;
    if (job->state == STATE_STARTING && journal && journal->started == journal->hosts)
        return state_after(job->state, EVENT_COMMANDS_STARTED);
    return job->state;
}

/* A flush that has worked leaves nothing of the mounts. */
static void add_mounts(json_t *object, const QueueView *view, const Job *job)
{
    g_autofree char *mounts =
        job->ended_ms && spec_needs_staging(job->spec) && view_may_see_private(view, job)
            ? place_of_job(state_dir_of(view, job), PLACE_MOUNTS, job->id)
            : NULL;

    json_object_set_new(object, "not_uploaded",
                        json_bytes(mounts && access(mounts, F_OK) == 0 ? mounts : NULL));
    if (view->server->home->shared_dir)
        json_object_set_new(object, "mounts_dir", json_bytes(mounts));
}

static json_t *describe(QueueView *view, const Job *job, const Explanation *why)
{
    bool has_files_here = pools_has_files_here(view->server->config, job);
    /* The name that was asked for may turn out to be another job's. */
    bool is_unsettled =
        has_files_here && job->attempts == 0 && place_is_named_by_chipq(job->spec, job->sweep);
    g_autofree char *job_dir = job->members || is_unsettled || !view_may_see_private(view, job)
                                   ? NULL
                                   : job_results(job, state_dir_of(view, job));
    g_autoptr(Resources) total = spec_need(job->spec);
    g_autofree char *command = spec_command_line(job->spec);
    g_autofree char *retry_warning = job_retry_warning(job);

    /* clang-format off */
    json_t *object = json_pack(
        "{s:I, s:s, s:s, s:o, s:o, s:o, s:I, s:s, s:I, s:o, s:I, s:b, s:o, s:o, s:i, s:i, s:o, s:o}",
        "id", (json_int_t)job->id,
        "name", job->spec->name,
        "state", state_name(view_state(view, job)),
        "reason", json_text(why->reason),
        "remedy", json_text(why->remedy),
        "command_line", json_text(command),
        "owner", (json_int_t)job->owner,
        "pool", job->spec->pool ? job->spec->pool : view->server->config->local->name,
        "hosts", (json_int_t)job->spec->hosts,
        "resources", resources_to_json(total),
        "priority", (json_int_t)job->priority,
        "held", job->held,
        "submitted_at", json_time(job->submitted_ms),
        "ended_at", json_time(job->ended_ms),
        "retries_used", job->retries_used,
        "preemptions", job->preemptions,
        "job_dir", json_bytes(job_dir),
        "attempts", attempts_to_json(view, job));
    /* clang-format on */

    json_object_set_new(object, "submission_id", json_text(job->submission_id));
    json_object_set_new(object, "user", json_string(user_of(view->server, job->owner)->name));
    json_object_set_new(object, "shared", json_boolean(view->server->home->shared_dir));
    json_object_set_new(object, "private", json_boolean(!view_may_see_private(view, job)));
    json_object_set_new(object, "sweep", sweeps_to_json(view->server->store, job));
    json_object_set_new(object, "member", sweeps_member_to_json(job));
    json_object_set_new(object, "preemptible", json_boolean(job->spec->preemptible));
    json_object_set_new(object, "interactive", json_boolean(job->spec->tty));
    json_object_set_new(object, "tpu_name", json_text(job->spec->tpu_name));
    json_object_set_new(object, "remote", json_boolean(pool_of_need(job->need)));
    json_object_set_new(object, "remote_files", json_boolean(!has_files_here));
    json_object_set_new(object, "retry_warning", json_text(retry_warning));
    add_mounts(object, view, job);
    add_outcome(object, job->ended_ms ? &job->outcome : NULL);
    return object;
}

json_t *view_job(QueueView *view, const Job *job)
{
    g_auto(Explanation) why = view_explain(view, job, false);

    return describe(view, job, &why);
}

static json_t *limits_to_json(QueueView *view, const Job *job, const StoredAttempt *last)
{
    const char *memory_limit = last ? last->memory_limit : view->server->memory_limit;
    g_autoptr(Resources) total = spec_need(job->spec);
    json_t *limits = json_object();

    for (size_t i = 0; i < total->count; i++) {
        const char *name = total->items[i].name;
        const char *kind =
            pool_of_need(job->need)
                ? "requested"
                : status_limit_kind(allocator_capacity(view_allocator(view), name), memory_limit);

        json_object_set_new(limits, name, json_string(kind));
    }
    return limits;
}

GStrv view_last_lines(const QueueView *view, const Job *job)
{
    g_autoptr(StoredAttempt) last =
        job->state == STATE_FAILED && view_may_see_private(view, job)
            ? store_load_attempt(view->server->store, job->id, job->attempts)
            : NULL;

    if (!last || last->ended_ms != job->ended_ms)
        return NULL;

    g_autofree char *log =
        files_log(view->server->home, job->id, last->number, MAX(job->outcome.rank, 0));

    return tail_lines(log, LAST_LINES);
}

static json_t *diagnosis_to_json(const QueueView *view, const Job *job, const StoredAttempt *last,
                                 const Origin *origin)
{
    if (job->state != STATE_FAILED || !view_may_see_private(view, job) || !last ||
        last->ended_ms != job->ended_ms)
        return json_null();

    const PoolConfig *pool = pools_of_job(view->server->config, job);
    g_auto(GStrv) logs = g_new0(char *, job->spec->hosts + 1);

    for (int rank = 0; rank < job->spec->hosts; rank++)
        logs[rank] = files_log(view->server->home, job->id, last->number, rank);
    return diagnose_to_json(
        &(FailedAttempt){.job_id = job->id,
                         .spec = job->spec,
                         .engine = pool ? pool->engine : NULL,
                         .runtime = pool ? pool->settings.container_runtime : NULL,
                         .outcome = &job->outcome,
                         .copy = origin ? &origin->copy : NULL,
                         .logs = logs},
        LAST_LINES);
}

static json_t *notification_to_json(const QueueView *view, const Job *job)
{
    g_autofree char *log = files_notify_log(view->server->home, job->id);

    if (!job->spec->notify || !view_may_see_private(view, job))
        return json_null();

    g_auto(GStrv) last_lines = job->notify_error ? tail_lines(log, LAST_LINES) : NULL;

    return json_pack("{s:b, s:o, s:o, s:o}", "done", job->ended_ms && !job->notify_due, "error",
                     json_text(job->notify_error), "log",
                     json_bytes(view->server->home->shared_dir ? NULL : log), "last_lines",
                     text_list((const char **)last_lines));
}

/* Without a copy, a container or a remote job runs in a directory that this machine does not have.
 */
static json_t *directory_to_json(const QueueView *view, const Job *job, const Origin *origin)
{
    g_autofree char *copy = place_of_job(state_dir_of(view, job), PLACE_COPIES, job->id);
    g_autofree char *start = g_build_filename(copy, origin ? origin->copy.start : NULL, NULL);
    const PoolConfig *pool = pools_of_job(view->server->config, job);

    if (!view_may_see_private(view, job) || (job->members && job->spec->working_dir))
        return json_null();
    if (engine_kind_gives_directory(pool ? pool->engine : &engine_local, job->spec))
        return json_bytes(start);
    return json_bytes(origin && !job->spec->container.image &&
                              pools_has_files_here(view->server->config, job)
                          ? origin->directory
                          : NULL);
}

/* Others see what it takes from the queue, and its command, as they would in ps. */
static json_t *spec_to_view(const QueueView *view, const Job *job, const Origin *origin)
{
    static const char *const public[] = {
        "command",     "shell",   "name",          "pool",
        "hosts",       "gpus",    "tpus",          "ipus",
        "cpus",        "memory",  "resource",      "tpu",
        "tpu_name",    "project", "zone",          "priority",
        "preemptible", "after",   "after_any",     "hold",
        "retries",     "timeout", "stall_timeout", "grace",
        "max_running", "signal",  "signal_all",    "requeue_on_timeout",
        NULL};
    json_t *spec = spec_to_json(job->spec);
    g_autoptr(Spec) blank = view_may_see_private(view, job) ? NULL : spec_new();
    g_autoptr(json_t) blanks = blank ? spec_to_json(blank) : NULL;

    json_for_member(name, value, blanks)
        if (!g_strv_contains(public, name))
            json_object_set(spec, name, value);
    if (origin)
        origin_hide_passed(origin->passed, json_object_get(spec, "env"));
    else
        json_object_clear(json_object_get(spec, "env"));
    return spec;
}

static void add_origin(json_t *object, const Origin *origin, bool in_full)
{
    json_object_set_new(object, "code",
                        origin ? code_to_json(&origin->code, in_full) : json_null());
    json_object_set_new(object, "submitted_from",
                        json_bytes(origin && in_full ? origin->directory : NULL));
    json_object_set_new(
        object, "env_files",
        json_bytes_list(origin && in_full ? (const char **)origin->code.env_files : NULL));
    json_object_set_new(object, "rerun",
                        origin && origin->rerun_of
                            ? json_pack("{s:I, s:b}", "job", (json_int_t)origin->rerun_of, "resume",
                                        origin->resumes.job_id != 0)
                            : json_null());
    json_object_set_new(object, "copies_work_tree", json_boolean(origin && origin->copy.start));
}

static void add_related(json_t *list, const QueueView *view, int64_t id, bool any_ending)
{
    g_autoptr(Job) job = store_load(view->server->store, id);

    json_array_append_new(list, json_pack("{s:I, s:s?, s:s, s:b}", "id", (json_int_t)id, "name",
                                          job ? job->spec->name : NULL, "state",
                                          job ? state_name(view_state(view, job)) : "removed",
                                          "any_ending", any_ending));
}

static void add_pipeline(json_t *object, const QueueView *view, const Job *job)
{
    Store *store = view->server->store;
    g_autoptr(GArray) ids = dependencies_all_followers(store, job->id, MAX_FOLLOWERS);
    json_t *prerequisites = json_array();
    json_t *followers = json_array();

    for (char **id = job->spec->after; id && *id; id++)
        add_related(prerequisites, view, g_ascii_strtoll(*id, NULL, 10), false);
    for (char **id = job->spec->after_any; id && *id; id++)
        add_related(prerequisites, view, g_ascii_strtoll(*id, NULL, 10), true);
    for (guint i = 0; i < ids->len; i++)
        add_related(followers, view, id_at(ids, i),
                    !dependencies_needs_success(store, id_at(ids, i), job->id));
    json_object_set_new(object, "prerequisites", prerequisites);
    json_object_set_new(object, "followers", followers);
}

json_t *view_job_in_full(QueueView *view, Job *job)
{
    Store *store = view->server->store;
    g_auto(Explanation) why = view_explain(view, job, true);
    g_autoptr(StoredAttempt) last = store_load_attempt(store, job->id, job->attempts);
    g_auto(GStrv) last_lines = view_last_lines(view, job);
    json_t *object = describe(view, job, &why);

    /* A job whose environment files are lost should still be shown. */
    g_autoptr(Origin) origin = store_load_origin(store, job->id, NULL);

    if (view_may_see_private(view, job)) {
        store_load_env(store, job, NULL);
        stall_dump_show(view->server, job, &why);
    }
    json_object_set_new(object, "activity", activity_explain(view->server, job, &why));
    json_object_update_new(object, explanation_to_json(&why));
    json_object_set_new(object, "detail_kinds",
                        why.details ? json_incref(why.detail_kinds) : json_array());
    json_object_set_new(object, "remedy_is_log", json_boolean(why.points_at_log));
    json_object_set_new(object, "last_lines", text_list((const char **)last_lines));
    json_object_set_new(object, "diagnosis", diagnosis_to_json(view, job, last, origin));
    json_object_set_new(object, "limits", limits_to_json(view, job, last));
    json_object_set_new(object, "directory", directory_to_json(view, job, origin));
    json_object_set_new(object, "snapshot", json_text(job->snapshot));
    add_origin(object, origin, view_may_see_private(view, job));
    add_pipeline(object, view, job);
    json_object_set_new(object, "results_in_use", json_boolean(results_find_user(store, job)));
    json_object_set_new(object, "notification", notification_to_json(view, job));
    if (job->members)
        json_object_set_new(json_object_get(object, "sweep"), "parameters",
                            sweeps_tabulate(store, job));
    json_object_set_new(object, "spec", spec_to_view(view, job, origin));
    return object;
}
