/* Changing jobs: all that are named, or none; or each that a selector chooses. */
#include <inttypes.h>

#include "base/text.h"
#include "job/fields.h"
#include "queue/queue.h"
#include "queue/store/members.h"
#include "queue/store/results.h"
#include "queue/update.h"
#include "server/api/handlers.h"
#include "server/api/selector.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/files.h"
#include "server/core/schedule.h"
#include "server/core/users.h"
#include "server/services/notifier.h"
#include "server/services/trash.h"

typedef struct {
    const char *verb;
    /* A job only follows older ones. Taken in this order, no job of a chain undoes the next. */
    GCompareFunc order;
    /* One of these two, within the transaction. */
    bool (*simple)(Store *store, Job *job, Error **err);
    bool (*change)(const Call *call, Job *job, Error **err);
    void (*follow_up)(const Call *call, const Job *job); /* once that is committed; or NULL */
    /* Of the jobs that pass a selector, those that it is for; and if it differs, with `force`. */
    JobFilter *takes;
    JobFilter *takes_by_force;
    SweepRule sweeps;
    bool removes;
} Action;

static int oldest_first(const void *a, const void *b)
{
    return id_compare(a, b);
}

static int newest_first(const void *a, const void *b)
{
    return id_compare(b, a);
}

static bool is_unfinished(const JobSummary *job)
{
    return !state_is_final(job->state);
}

/* A sweep's members are taken one by one. */
static bool has_started(const JobSummary *job)
{
    return job->state == STATE_STARTING && !job->members;
}

static bool is_not_running(const JobSummary *job)
{
    return job->state != STATE_STARTING;
}

static bool has_ended_badly(const JobSummary *job)
{
    return job->state == STATE_FAILED || job->state == STATE_STOPPED;
}

/* The retry of a sweep leaves out what has succeeded, so its members are taken one by one. */
static bool has_ended(const JobSummary *job)
{
    return state_is_final(job->state) && !job->members;
}

static bool can_be_held(const JobSummary *job)
{
    return job->members ? is_unfinished(job) : job->state == STATE_QUEUED;
}

static bool is_held(const JobSummary *job)
{
    return job->held;
}

static bool prioritise(const Call *call, Job *job, Error **err)
{
    const json_t *priority = json_object_get(call->request->body, "priority");
    int64_t value = json_integer_value(priority);

    if (!json_is_integer(priority) || value < -SPEC_MAX_PRIORITY || value > SPEC_MAX_PRIORITY)
        return fail(err, ERROR_INVALID, "priority: expected a whole number from -%d to %d",
                    SPEC_MAX_PRIORITY, SPEC_MAX_PRIORITY);
    return (value <= MAX(job->priority, 0) || call_may_raise_priority(call, err)) &&
           queue_prioritise(call->server->store, job, value, err);
}

/* A local attempt that is abandoned may leave its device in two hands. */
static bool stop(const Call *call, Job *job, Error **err)
{
    return (!call_wants(call, "abandon") || pool_of_need(job->need) ||
            check_administrator(call->server, call_user(call), "release what a job withholds",
                                err)) &&
           queue_stop(call->server->store, job, err);
}

static bool retry(const Call *call, Job *job, Error **err)
{
    g_autoptr(Allocator) idle = schedule_idle_allocator(call->server);
    g_autofree char *label = job_label(job);

    if (tpu_of_need(job->need))
        allocator_add_tpu(idle, tpu_of_need(job->need));
    schedule_add_idle_hosts(call->server, idle, pool_of_need(job->need));
    notifier_hurry(call->server, job);
    return queue_retry(call->server->store, job, call_wants(call, "force"), err) &&
           (allocator_could_fit(idle, job->need, job->spec->hosts, err) ||
            error_context(err, "cannot retry %s", label));
}

static bool requeue(const Call *call, Job *job, Error **err)
{
    g_autoptr(GArray) ids = update_list_under_way(call->server->store, job);

    for (guint i = 0; i < ids->len; i++) {
        const Journal *journal = attempts_journal(call->server->attempts, id_at(ids, i));

        if (!journal || !journal->is_stranded)
            continue;
        fail(err, ERROR_CONFLICT,
             "cannot requeue job %" PRId64 ": its results are not coming home, so its next "
             "attempt would lack them",
             id_at(ids, i));
        return error_remedy(err, "see why: chipq show %" PRId64, id_at(ids, i));
    }
    return queue_requeue(call->server->store, job, err);
}

static bool remove_job(const Call *call, Job *job, Error **err)
{
    if (job->is_removed && !call_wants(call, "purge")) {
        fail(err, ERROR_NOT_FOUND, "job %" PRId64 " has been removed already", job->id);
        return error_remedy(err, "to delete what it saved too: chipq rm --purge %" PRId64, job->id);
    }
    notifier_hurry(call->server, job);
    return queue_remove(call->server->store, job, call_wants(call, "purge"), err);
}

/* The log of a notification is also the proof that it was sent. */
static void forget_notification(const Call *call, const Job *job)
{
    g_autofree char *log = files_notify_log(call->server->home, job->sweep ? job->sweep : job->id);

    unlink(log);
}

static void interrupt(const Call *call, const Job *job)
{
    Server *server = call->server;
    g_autoptr(GArray) ids = job->members
                                ? members_list(server->store, job, STATE_STARTING, 0, job->members)
                                : id_list_new();

    g_array_append_val(ids, job->id);
    for (guint i = 0; i < ids->len; i++) {
        ActiveAttempt *attempt = attempts_find(server->attempts, id_at(ids, i));

        if (attempt)
            attempt_interrupt(attempt);
        if (attempt && call_wants(call, "abandon"))
            attempt_abandon(attempt);
    }
}

static const Action actions[] = {
    {"stop", newest_first, .change = stop, .follow_up = interrupt, .takes = is_unfinished},
    {"remove", newest_first, .change = remove_job, .removes = true, .takes = is_not_running,
     .sweeps = SWEEP_ONLY},
    {"retry", oldest_first, .change = retry, .follow_up = forget_notification,
     .takes = has_ended_badly, .takes_by_force = has_ended},
    {"requeue", oldest_first, .change = requeue, .takes = has_started},
    {"hold", oldest_first, .simple = queue_hold, .takes = can_be_held},
    {"release", oldest_first, .simple = queue_release, .takes = is_held,
     .sweeps = SWEEP_AND_MEMBERS},
    {"priority", oldest_first, .change = prioritise, .takes = is_unfinished},
};

static const Action *find_action(const char *verb, Error **err)
{
    g_auto(GStrv) verbs = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
        if (g_str_equal(actions[i].verb, verb))
            return &actions[i];
        strv_append(&verbs, actions[i].verb);
    }
    fail(err, ERROR_NOT_FOUND, "there is no action called '%s'", verb);
    error_suggest(err, verb, (const char *const *)verbs);
    return NULL;
}

/* Names repeat by default, and somebody who stops "train.py" may think that was all of them. */
static void warn_of_namesakes(Store *store, const Job *job, json_t *warnings)
{
    g_autoptr(GArray) others = store_list_namesakes(store, job, MAX_IDS_IN_HINT);
    g_autofree char *ids = id_list_format(others);

    if (others->len > 0)
        json_append_text(
            warnings, "'%s' means only job %" PRId64 "; others of that name have not ended: %s%s",
            job->spec->name, job->id, ids, others->len == MAX_IDS_IN_HINT ? " ..." : "");
}

/* Of a job that was removed, its results may be left. */
static Job *find_removed(const Call *call, const char *reference, Error **err)
{
    Store *store = call->server->store;
    int64_t id;

    if (!parse_integer(reference, 1, G_MAXINT64, &id, NULL))
        id = results_find_removed(store, reference, call_user(call));

    g_autoptr(Job) job = results_load_removed(store, id);

    if (!job)
        return NULL;
    g_clear_pointer(err, error_free);
    if (job->id == id)
        return g_steal_pointer(&job);
    fail(err, ERROR_CONFLICT, "job %" PRId64 " was a member of a sweep, which is purged whole", id);
    error_remedy(err, "chipq rm --purge %" PRId64, job->id);
    return NULL;
}

/* All are looked up before any is changed, since a name's meaning can change with it. */
static GArray *resolve(const Call *call, const Action *action, json_t *warnings, Error **err)
{
    const json_t *references = json_object_get(call->request->body, "jobs");
    g_autoptr(GArray) ids = id_list_new();
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

    json_for_item(item, references) {
        g_autofree char *reference = field_text_from_json(item);
        g_autoptr(Job) job = call_find_job(call, reference ? reference : "", err);

        if (!job && reference && action->removes)
            job = find_removed(call, reference, err);
        if (!job || !check_may_handle(call->server, call_user(call), job, "change", err))
            return NULL;
        if (g_strcmp0(reference, job->spec->name) == 0)
            warn_of_namesakes(call->server->store, job, warnings);
        if (g_hash_table_add(seen, g_memdup2(&job->id, sizeof job->id)))
            g_array_append_val(ids, job->id);
    }
    if (ids->len == 0)
        fail(err, ERROR_INVALID, "jobs: expected a list of ids or names");
    return ids->len ? g_steal_pointer(&ids) : NULL;
}

static json_t *on_deleted(Call *call, json_t *answer, Error **err)
{
    json_t *reply = call->saved;

    json_check_reply(json_object_get(answer, "trouble"), err);

    g_autoptr(Error) error = g_steal_pointer(err);
    g_autofree char *warning = error ? g_strjoin("; ", error->message, error->remedy, NULL) : NULL;

    if (warning)
        json_append_text(json_object_get(reply, "warnings"), "%s", warning);
    json_object_set(reply, "deleted", json_object_get(answer, "deleted"));
    json_object_set(reply, "kept", json_object_get(answer, "kept"));
    return json_incref(reply);
}

/* So that the space is free when `rm` returns. Without a worker, the next deletion sees to it. */
static json_t *reply_once_deleted(const Call *call, json_t *reply)
{
    Call *later = call_suspend(call, on_deleted, reply);

    if (trash_empty(call->server, call_resume, later))
        return NULL;
    later->saved = NULL;
    call_free(later);
    return reply;
}

/* The action is NULL for a listing. */
static SelectionPurpose purpose_of(const Call *call, const Action *action)
{
    if (!action)
        return (SelectionPurpose){0};
    return (SelectionPurpose){
        action->takes_by_force && call_wants(call, "force") ? action->takes_by_force
                                                            : action->takes,
        action->sweeps, .refuses_removed = !action->removes || !call_wants(call, "purge")};
}

static GArray *resolve_selector(const Call *call, const Action *action, Error **err)
{
    g_auto(Selected) selected = selected_new();

    if (!call_select(call, purpose_of(call, action), &selected, err))
        return NULL;
    if (selected.chosen->len <= MAX_SELECTED_AT_ONCE)
        return g_array_ref(selected.chosen);
    fail(err, ERROR_TOO_LARGE, "that selects %u jobs, and one request changes at most %d",
         selected.chosen->len, MAX_SELECTED_AT_ONCE);
    error_remedy(err, "get their ids from /v1/select, and give a part at a time as `jobs`");
    return NULL;
}

static Job *load(Store *store, int64_t id, bool may_be_removed)
{
    Job *job = store_load(store, id);

    return job || !may_be_removed ? job : results_load_removed(store, id);
}

static bool change(const Call *call, const Action *action, Job *job, Error **err)
{
    return action->simple ? action->simple(call->server->store, job, err)
                          : action->change(call, job, err);
}

/* Nobody has named this job, so its refusal does not keep the others from being changed. */
static bool change_selected(const Call *call, const Action *action, Job *job, json_t *refused)
{
    Store *store = call->server->store;
    g_autoptr(Error) error = NULL;
    JobSummary now = {job->id, job->members, job->sweep, job->state, job->held};

    /* The change of an earlier one has seen to it. */
    if (!purpose_of(call, action).takes(&now))
        return true;

    QueueCounters before = store_begin_step(store);
    bool is_changed = check_may_handle(call->server, call_user(call), job, "change", &error) &&
                      change(call, action, job, &error);

    store_end_step(store, &before, is_changed);
    if (!is_changed) {
        json_t *refusal = json_from_error(error);

        json_object_set_new(refusal, "id", json_integer(job->id));
        json_array_append_new(refused, refusal);
    }
    return is_changed;
}

/* For jobs whose change is committed. Returns the members of the reply that describe them. */
static json_t *follow_up(const Call *call, const Action *action, const GPtrArray *jobs)
{
    g_auto(QueueView) view = call_view(call);
    json_t *ids = json_array();
    json_t *changed = json_array();
    bool is_brief = call_wants(call, "brief");

    if (action->removes)
        trash_jobs(call->server, jobs, call_wants(call, "purge"));
    for (guint i = 0; i < jobs->len; i++) {
        const Job *job = jobs->pdata[i];
        g_autoptr(Job) now = is_brief ? NULL : store_load(call->server->store, job->id);

        if (action->follow_up)
            action->follow_up(call, job);
        json_array_append_new(ids, json_integer(job->id));
        if (!job->is_removed && !is_brief)
            json_array_append_new(changed, view_job(&view, now ? now : job));
    }
    return json_pack("{s:o, s:o}", "jobs", changed, "ids", ids);
}

json_t *api_act(Call *call, Error **err)
{
    Server *server = call->server;
    const Action *action = find_action(call->subject, err);
    bool selects = json_has(call->request->body, "select");
    g_autoptr(json_t) warnings = json_array();
    g_autoptr(json_t) refused = json_array();
    g_autoptr(GArray) ids = !action   ? NULL
                            : selects ? resolve_selector(call, action, err)
                                      : resolve(call, action, warnings, err);
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_free);

    if (!ids)
        return NULL;
    g_array_sort(ids, action->order);
    store_begin(server->store);
    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = load(server->store, id_at(ids, i), action->removes);

        if (!job)
            break;
        if (selects ? change_selected(call, action, job, refused) : change(call, action, job, err))
            g_ptr_array_add(jobs, g_steal_pointer(&job));
        if (*err)
            return NULL;
    }

    g_autoptr(json_t) revived = id_list_to_json(store_revived(server->store));

    if (!dispatch_commit(server, err))
        return NULL;

    json_t *reply = follow_up(call, action, jobs);

    json_object_set(reply, "warnings", warnings);
    json_object_set(reply, "refused", refused);
    json_object_set(reply, "revived", revived);
    return action->removes ? reply_once_deleted(call, reply) : reply;
}

static json_t *describe_first(const Call *call, const GArray *ids, int64_t limit)
{
    g_auto(QueueView) view = call_view(call);
    json_t *jobs = json_array();

    for (guint i = 0; i < MIN(ids->len, limit); i++) {
        g_autoptr(Job) job = load(call->server->store, id_at(ids, i), true);

        if (job && job->is_removed)
            json_array_append_new(jobs, json_pack("{s:I, s:s, s:s}", "id", (json_int_t)job->id,
                                                  "name", job->spec->name, "state", "removed"));
        else if (job)
            json_array_append_new(jobs, view_job(&view, job));
    }
    return jobs;
}

/* The jobs that pass a selector, or those of them that an action would be for. */
json_t *api_select(Call *call, Error **err)
{
    const json_t *body = call->request->body;
    const char *verb = json_get_string(body, "action");
    const Action *action = verb ? find_action(verb, err) : NULL;
    int64_t limit = json_has(body, "limit") ? json_get_int(body, "limit") : MAX_PAGE;
    g_auto(Selected) selected = selected_new();

    if (*err || !call_select(call, purpose_of(call, action), &selected, err))
        return NULL;
    return json_pack("{s:o, s:o, s:o, s:o}", "ids", id_list_to_json(selected.chosen), "jobs",
                     describe_first(call, selected.chosen, CLAMP(limit, 0, MAX_PAGE)), "unfit",
                     id_list_to_json(selected.unfit), "partial", id_list_to_json(selected.partial));
}
