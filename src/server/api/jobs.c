/* Looking at the jobs that are there. */
#include "queue/store/members.h"
#include "server/api/handlers.h"
#include "server/api/job_stream.h"
#include "server/api/selector.h"
#include "server/api/sweep_stream.h"
#include "server/core/users.h"

enum {
    MAX_WORDS = 16
};

/* Consumes the ids. */
static void add_jobs(json_t *list, QueueView *view, GArray *ids)
{
    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = store_load(view->server->store, id_at(ids, i));

        if (job)
            json_array_append_new(list, view_job(view, job));
    }
    g_array_unref(ids);
}

/* Likewise. The last page has no next. */
static json_t *page_of(QueueView *view, GArray *ids, int64_t next)
{
    json_t *jobs = json_array();

    add_jobs(jobs, view, ids);
    return json_pack("{s:o, s:o?}", "jobs", jobs, "next", next ? json_integer(next) : NULL);
}

static json_t *list_current(QueueView *view, int64_t ended, int64_t queued, int64_t skip)
{
    Store *store = view->server->store;
    json_t *jobs = json_array();

    add_jobs(jobs, view, store_list_ended(store, ended));
    add_jobs(jobs, view, store_list_active_listed(store));
    add_jobs(jobs, view, store_list_queued(store, skip, queued));
    return json_pack("{s:o, s:I}", "jobs", jobs, "total", (json_int_t)job_count_listed(store));
}

static json_t *list_last(QueueView *view)
{
    int64_t id = selection_find_last(view->server->store, view->viewer);

    return page_of(view, g_array_append_val(id_list_new(), id), 0);
}

json_t *api_list(Call *call, Error **err)
{
    g_auto(QueueView) view = call_view(call);
    int64_t after = 0;
    int64_t ended = -1;
    int64_t queued = -1;
    int64_t skip = 0;
    int64_t limit = MAX_PAGE;

    if (!call_query_number(call, "after", 0, G_MAXINT64, &after, err) ||
        !call_query_number(call, "skip", 0, G_MAXINT64, &skip, err) ||
        !call_query_number(call, "limit", 1, MAX_PAGE, &limit, err) ||
        !call_query_number(call, "ended", 0, MAX_PAGE, &ended, err) ||
        !call_query_number(call, "queued", 0, MAX_PAGE, &queued, err))
        return NULL;
    if (g_strcmp0(request_query(call->request, "last"), "true") == 0)
        return list_last(&view);
    if (ended >= 0 || queued >= 0)
        return list_current(&view, MAX(ended, 0), MAX(queued, 0), skip);

    GArray *ids = store_list_after(call->server->store, after, limit);

    return page_of(&view, ids, ids->len == limit ? id_at(ids, ids->len - 1) : 0);
}

static char *query_text(const Call *call, const char *name)
{
    const char *escaped = request_query(call->request, name);

    return escaped && *escaped ? g_uri_unescape_string(escaped, NULL) : NULL;
}

/* The store does not tell a job that starts from one that runs. */
static bool read_state(const Call *call, bool is_final, JobState *state, Error **err)
{
    static const char *const names[] = {"queued", "running", "succeeded",
                                        "failed", "stopped", NULL};
    g_autofree char *name = query_text(call, "state");

    *state = name ? state_from_name(name) : STATE_INVALID;
    if (*state == STATE_RUNNING)
        *state = STATE_STARTING;
    if (!name || (is_final ? state_is_final(*state) : *state != STATE_INVALID))
        return true;
    fail(err, ERROR_INVALID, "state: no %s is '%s'", is_final ? "job that has ended" : "member",
         name);
    return error_suggest(err, name, is_final ? names + 2 : names);
}

json_t *api_history(Call *call, Error **err)
{
    g_auto(QueueView) view = call_view(call);
    g_autofree char *text = query_text(call, "q");
    g_autofree char *pool = query_text(call, "pool");
    g_auto(GStrv) words = text ? g_strsplit(text, " ", MAX_WORDS) : NULL;
    HistoryQuery query = {.words = words,
                          .pool = pool,
                          .local_pool = call->server->config->local->name,
                          .before = G_MAXINT64,
                          .limit = MAX_PAGE};
    int64_t next;

    if (!read_state(call, true, &query.state, err) ||
        !call_query_number(call, "limit", 1, MAX_PAGE, &query.limit, err) ||
        !call_query_number(call, "before", 0, G_MAXINT64, &query.before, err))
        return NULL;

    GArray *ids = store_search_history(call->server->store, &query, &next);

    return page_of(&view, ids, next);
}

json_t *api_members(Call *call, Error **err)
{
    g_auto(QueueView) view = call_view(call);
    g_autoptr(Job) sweep = call_find_job(call, call->subject, err);
    int64_t after = 0;
    int64_t limit = MAX_PAGE;
    JobState state;

    if (!sweep || !call_query_number(call, "after", 0, G_MAXINT64, &after, err) ||
        !call_query_number(call, "limit", 1, MAX_PAGE, &limit, err) ||
        !read_state(call, false, &state, err))
        return NULL;
    if (!sweep->members) {
        g_autofree char *label = job_label(sweep);

        fail(err, ERROR_INVALID, "%s is not a sweep", label);
        error_remedy(err, "use `chipq show`");
        return NULL;
    }

    GArray *ids = members_list(call->server->store, sweep, state, after, limit);

    return page_of(&view, ids, ids->len == limit ? id_at(ids, ids->len - 1) : 0);
}

json_t *api_usage(Call *call, Error **err)
{
    int64_t now_ms = wall_clock_ms();
    int64_t last_s = now_ms / 1000;

    if (!call_query_number(call, "last", 0, G_MAXINT64 / 1000, &last_s, err))
        return NULL;

    g_autoptr(GArray) list = store_list_usage(call->server->store, now_ms - last_s * 1000, now_ms);
    json_t *rows = json_array();

    for (guint i = 0; i < list->len; i++) {
        const Usage *usage = &g_array_index(list, Usage, i);

        json_array_append_new(
            rows,
            json_pack("{s:s, s:s, s:s, s:f}", "user", user_of(call->server, usage->owner)->name,
                      "pool", *usage->pool ? usage->pool : call->server->config->local->name,
                      "resource", usage->resource, "hours", usage->hours));
    }
    return json_pack("{s:o}", "usage", rows);
}

json_t *api_show(Call *call, Error **err)
{
    g_auto(QueueView) view = call_view(call);
    g_autoptr(Job) job = call_find_job(call, call->subject, err);

    if (job && call_may_scan(call) && job->state == STATE_QUEUED &&
        !monitor_is_current(call->api->services.monitor, job->need))
        return call_again_after_device_scan(call);
    return job ? view_job_in_full(&view, job) : NULL;
}

json_t *api_watch(Call *call, Error **err)
{
    g_autoptr(Job) job = call_find_job(call, call->subject, err);
    Stream stream;

    if (job && (job->members && call_wants(call, "members") ? sweep_stream_open : job_stream_open)(
                   call, job, call->request->body, &stream, err))
        request_stream(call->request, "application/octet-stream", stream);
    return NULL;
}
