/* Changing jobs: all that are named, or none. */
#include <inttypes.h>

#include "base/text.h"
#include "job/fields.h"
#include "queue/queue.h"
#include "queue/store/members.h"
#include "queue/store/results.h"
#include "server/api/handlers.h"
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
    bool removes;
} Action;

static int oldest_first(const void *a, const void *b)
{
    const int64_t *left = a;
    const int64_t *right = b;

    return (*left > *right) - (*left < *right);
}

static int newest_first(const void *a, const void *b)
{
    return oldest_first(b, a);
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
    {"stop", newest_first, .change = stop, .follow_up = interrupt},
    {"remove", newest_first, .change = remove_job, .removes = true},
    {"retry", oldest_first, .change = retry, .follow_up = forget_notification},
    {"hold", oldest_first, .simple = queue_hold},
    {"release", oldest_first, .simple = queue_release},
    {"priority", oldest_first, .change = prioritise},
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

json_t *api_act(Call *call, Error **err)
{
    Server *server = call->server;
    const Action *action = find_action(call->subject, err);
    g_autoptr(json_t) warnings = json_array();
    g_autoptr(GArray) ids = action ? resolve(call, action, warnings, err) : NULL;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_free);

    if (!ids)
        return NULL;
    g_array_sort(ids, action->order);
    store_begin(server->store);
    for (guint i = 0; i < ids->len; i++) {
        Job *job = store_load(server->store, id_at(ids, i));

        if (!job && action->removes)
            job = results_load_removed(server->store, id_at(ids, i));
        if (!job)
            break;
        g_ptr_array_add(jobs, job);
        if (action->simple ? !action->simple(server->store, job, err)
                           : !action->change(call, job, err))
            return NULL;
    }
    if (!dispatch_commit(server, err))
        return NULL;

    g_auto(QueueView) view = call_view(call);
    json_t *changed = json_array();

    if (action->removes)
        trash_jobs(server, jobs, call_wants(call, "purge"));
    for (guint i = 0; i < jobs->len; i++) {
        const Job *job = jobs->pdata[i];
        g_autoptr(Job) now = store_load(server->store, job->id);

        if (action->follow_up)
            action->follow_up(call, job);
        if (!job->is_removed)
            json_array_append_new(changed, view_job(&view, now ? now : job));
    }

    json_t *reply = json_pack("{s:o, s:O}", "jobs", changed, "warnings", warnings);

    return action->removes ? reply_once_deleted(call, reply) : reply;
}
