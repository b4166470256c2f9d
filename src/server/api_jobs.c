/* Looking at the jobs that are there, and acting on them. */
#include <inttypes.h>

#include "base/text.h"
#include "job/fields.h"
#include "queue/queue.h"
#include "server/api.h"
#include "server/dispatch.h"
#include "server/files.h"
#include "server/live.h"
#include "server/notifier.h"
#include "server/survey.h"
#include "server/view.h"
#include "server/watch.h"

enum {
    /* A longer list comes in pages, so that other work goes on in between. */
    MAX_PAGE = 500
};

static bool read_query(const Call *call, const char *name, int64_t max, int64_t *value, Error **err)
{
    const char *text = request_query(call->request, name);

    return !text || parse_integer(text, 0, max, value, err) || error_context(err, "%s", name);
}

/* Consumes the ids. */
static void add_jobs(json_t *list, View *view, GArray *ids)
{
    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = store_load(view->server->store, id_at(ids, i));

        if (job)
            json_array_append_new(list, view_job(view, job));
    }
    g_array_unref(ids);
}

static json_t *list_current(View *view, int64_t ended, int64_t queued)
{
    Store *store = view->server->store;
    json_t *jobs = json_array();
    int64_t total = 0;

    add_jobs(jobs, view, store_list_ended(store, ended));
    add_jobs(jobs, view, store_list_active(store));
    add_jobs(jobs, view, store_list_queued(store, queued));
    for (State state = STATE_QUEUED; state < STATE_COUNT; state++)
        total += store_count(store, state);
    return json_pack("{s:o, s:I}", "jobs", jobs, "total", (json_int_t)total);
}

json_t *api_list(Call *call, Error **err)
{
    g_auto(View) view = {.server = call->server};
    int64_t after = 0;
    int64_t ended = -1;
    int64_t queued = -1;

    if (!read_query(call, "after", G_MAXINT64, &after, err) ||
        !read_query(call, "ended", MAX_PAGE, &ended, err) ||
        !read_query(call, "queued", MAX_PAGE, &queued, err))
        return NULL;
    if (ended >= 0 || queued >= 0)
        return list_current(&view, MAX(ended, 0), MAX(queued, 0));

    GArray *ids = store_list_after(call->server->store, after, MAX_PAGE);
    json_t *next = ids->len == MAX_PAGE ? json_integer(id_at(ids, MAX_PAGE - 1)) : json_null();
    json_t *jobs = json_array();

    add_jobs(jobs, &view, ids);
    return json_pack("{s:o, s:o}", "jobs", jobs, "next", next);
}

static bool waits_for_devices(const Server *server, const Job *job)
{
    for (size_t i = 0; job->state == STATE_QUEUED && i < job->need->count; i++)
        if (inventory_count(server->inventory, job->need->items[i].name) > 0)
            return true;
    return false;
}

json_t *api_show(Call *call, Error **err)
{
    g_auto(View) view = {.server = call->server};
    g_autoptr(Job) job = queue_find(call->server->store, call->subject, err);

    if (job && !call->surveyed && !survey_is_recent(call->server->survey) &&
        waits_for_devices(call->server, job))
        return call_again_after_survey(call);
    return job ? view_job_in_full(&view, job) : NULL;
}

json_t *api_watch(Call *call, Error **err)
{
    g_autoptr(Job) job = queue_find(call->server->store, call->subject, err);

    if (job)
        watches_add(call->server->watches, call->request, job, err);
    return NULL;
}

typedef struct {
    const char *verb;
    /* A job only follows older ones. Taken in this order, no job of a chain undoes the next. */
    GCompareFunc order;
    /* One of these two, within the transaction. */
    bool (*simple)(Store *store, Job *job, Error **err);
    bool (*change)(const Call *call, Job *job, Error **err);
    /* Once that is committed; or NULL. */
    void (*follow_up)(Server *server, const Job *job);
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
    const json_t *priority = json_object_get(request_body(call->request), "priority");
    int64_t value = json_integer_value(priority);

    if (!json_is_integer(priority) || value < -SPEC_MAX_PRIORITY || value > SPEC_MAX_PRIORITY)
        return fail(err, ERROR_INVALID, "priority: expected a whole number from -%d to %d",
                    SPEC_MAX_PRIORITY, SPEC_MAX_PRIORITY);
    return queue_prioritise(call->server->store, job, value, err);
}

static bool retry(const Call *call, Job *job, Error **err)
{
    g_autoptr(Ledger) idle = server_idle_ledger(call->server);
    g_autofree char *label = job_label(job);

    notifier_hurry(call->server->notifier, job);
    return queue_retry(call->server->store, job, err) &&
           (ledger_could_fit(idle, job->need, job->spec->hosts, err) ||
            error_context(err, "cannot retry %s", label));
}

static bool remove_job(const Call *call, Job *job, Error **err)
{
    notifier_hurry(call->server->notifier, job);
    return queue_remove(call->server->store, job, err);
}

/* The log of a notification is also the proof that it was sent. */
static void forget_notification(Server *server, const Job *job)
{
    g_autofree char *log = files_notify_log(server->home, job->id);

    unlink(log);
}

static void interrupt(Server *server, const Job *job)
{
    lives_interrupt(server->lives, job->id);
}

static void remove_files(Server *server, const Job *job)
{
    files_remove_job(server->home, job);
}

static const Action actions[] = {
    {"stop", newest_first, .simple = queue_stop, .follow_up = interrupt},
    {"remove", newest_first, .change = remove_job, .follow_up = remove_files},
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
        json_array_append_new(warnings, json_sprintf("'%s' means only job %" PRId64
                                                     "; others of that name have not "
                                                     "ended: %s%s",
                                                     job->spec->name, job->id, ids,
                                                     others->len == MAX_IDS_IN_HINT ? " ..." : ""));
}

/* All are looked up before any is changed, since a name's meaning can change with it. */
static GArray *resolve(const Call *call, json_t *warnings, Error **err)
{
    const json_t *references = json_object_get(request_body(call->request), "jobs");
    g_autoptr(GArray) ids = id_list_new();
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    size_t index;
    json_t *item;

    json_array_foreach(references, index, item) {
        g_autofree char *reference = field_text_from_json(item);
        g_autoptr(Job) job = queue_find(call->server->store, reference ? reference : "", err);

        if (!job)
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

json_t *api_act(Call *call, Error **err)
{
    Server *server = call->server;
    const Action *action = find_action(call->subject, err);
    g_autoptr(json_t) warnings = json_array();
    g_autoptr(GArray) ids = action ? resolve(call, warnings, err) : NULL;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_free);

    if (!ids)
        return NULL;
    g_array_sort(ids, action->order);
    store_begin(server->store);
    for (guint i = 0; i < ids->len; i++) {
        Job *job = store_load(server->store, id_at(ids, i));

        if (!job)
            break;
        g_ptr_array_add(jobs, job);
        if (action->simple ? !action->simple(server->store, job, err)
                           : !action->change(call, job, err))
            return NULL;
    }
    if (!dispatch_commit(server, err))
        return NULL;

    g_auto(View) view = {.server = server};
    json_t *changed = json_array();

    for (guint i = 0; i < jobs->len; i++) {
        const Job *job = jobs->pdata[i];
        g_autoptr(Job) now = store_load(server->store, job->id);

        if (action->follow_up)
            action->follow_up(server, job);
        json_array_append_new(changed, view_job(&view, now ? now : job));
    }
    return json_pack("{s:o, s:O}", "jobs", changed, "warnings", warnings);
}
