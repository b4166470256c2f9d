#include "server/api/call.h"

#include "queue/queue.h"
#include "server/core/users.h"

/* How long a driver may keep a client waiting. */
enum {
    HOST_SCAN_TIMEOUT_MS = 5000,
    DEVICE_SCAN_TIMEOUT_MS = 1000,
    /* Or a host, whose first look takes a login and a copy of the init. */
    NODE_SCAN_TIMEOUT_MS = 10 * 1000,
};

/* Consumes the reply. */
static void respond(const Call *call, json_t *reply, Error **err)
{
    /* A store that has failed finds nothing, so its error outranks the handler's. */
    store_end(call->server->store, reply || *err ? err : NULL);
    if (*err)
        request_fail(call->request, *err);
    else if (reply)
        request_reply(call->request, reply);
    json_decref(reply);
}

void call_answer(Call *call)
{
    g_autoptr(Error) error = NULL;

    respond(call, call->handler(call, &error), &error);
}

Call *call_copy(const Call *call)
{
    Call *copy = g_memdup2(call, sizeof *call);

    copy->subject = g_strdup(call->subject);
    copy->saved = NULL;
    json_incref(copy->location);
    json_incref(copy->code);
    return copy;
}

void call_free(Call *call)
{
    json_decref(call->location);
    json_decref(call->code);
    json_decref(call->saved);
    g_free(call->subject);
    g_free(call);
}

Call *call_suspend(const Call *call, Continuation *then, json_t *saved)
{
    Call *later = call_copy(call);

    later->then = then;
    later->saved = saved;
    return later;
}

void call_resume(json_t *reply, const Error *failure, void *data)
{
    Call *call = data;
    g_autoptr(Error) error = failure ? error_copy(failure) : NULL;

    respond(call, call->then(call, reply, &error), &error);
    call_free(call);
}

bool call_ask_worker(const Call *call, const Task *task, const GArray *fds, Continuation *then,
                     json_t *saved, Error **err)
{
    Call *later = call_suspend(call, then, saved);

    if (workers_ask(call->server->workers, task, fds, call_resume, later, err))
        return true;
    call_free(later);
    return false;
}

json_t *call_forward(const Call *call, Handler *handler, const char *subject, Error **err)
{
    return handler(
        &(Call){call->server, call->api, call->request, handler, .subject = (char *)subject}, err);
}

uid_t call_user(const Call *call)
{
    return call->request->user;
}

bool call_wants(const Call *call, const char *option)
{
    return json_get_bool(call->request->body, option);
}

bool call_query_number(const Call *call, const char *name, int64_t min, int64_t max, int64_t *value,
                       Error **err)
{
    const char *text = request_query(call->request, name);

    return !text || parse_integer(text, min, max, value, err) || error_context(err, "%s", name);
}

Job *call_find_job(const Call *call, const char *reference, Error **err)
{
    return queue_find(call->server->store, reference, call_user(call), err);
}

bool call_may_raise_priority(const Call *call, Error **err)
{
    return check_administrator(call->server, call_user(call), "raise a priority above 0", err);
}

QueueView call_view(const Call *call)
{
    return view_for(&call->api->services, call_user(call));
}

bool call_may_scan(const Call *call)
{
    return !call->scanned && g_strcmp0(request_query(call->request, "survey"), "false") != 0;
}

static void on_scanned(void *data)
{
    Call *call = data;

    call->scanned = true;
    call_answer(call);
    call_free(call);
}

json_t *call_again_after_host_scan(const Call *call)
{
    host_scan_then(call->api->services.scanner, HOST_SCAN_TIMEOUT_MS, on_scanned, call_copy(call),
                   NULL);
    return NULL;
}

json_t *call_again_after_device_scan(const Call *call)
{
    monitor_then(call->api->services.monitor, DEVICE_SCAN_TIMEOUT_MS, on_scanned, call_copy(call));
    return NULL;
}

static void on_node_news(void *data, bool is_over)
{
    Call *call = data;

    call->scanned |= is_over;
    call->nodes_scanned = is_over;
    call_answer(call);
    call_free(call);
}

json_t *call_again_after_node_scan(const Call *call, const PoolConfig *pool, bool wants_news)
{
    NodeMonitor *monitor = call->api->services.nodes;
    Call *later = call_copy(call);

    if (!later->node_scan_us) {
        g_autoptr(Origin) origin =
            origin_from_json(json_object_get(call->request->body, "origin"), NULL);

        later->node_scan_us = g_get_monotonic_time();
        nodes_scan(monitor, pool, origin, wants_news);
    }
    nodes_then(monitor, &(NodeWait){pool ? pool->name : NULL, later->node_scan_us,
                                    NODE_SCAN_TIMEOUT_MS, wants_news, on_node_news, later});
    return NULL;
}
