/* The server itself: its settings, its state, and its page. */
#include "base/embedded.h"
#include "job/fields.h"
#include "server/api/handlers.h"
#include "server/core/dispatch.h"
#include "server/core/users.h"
#include "server/port/access.h"
#include "server/port/port.h"
#include "server/view/status.h"

json_t *api_server(Call *call, Error **err G_GNUC_UNUSED)
{
    Server *server = call->server;
    g_autofree char *log = server->home->shared_dir ? NULL : home_path(server->home, "chipqd.log");

    /* clang-format off */
    json_t *object = json_pack("{s:b, s:o, s:i, s:s, s:o, s:o, s:o, s:o, s:o}",
        "running", true,
        "host", json_text(g_get_host_name()),
        "pid", (int)getpid(),
        "version", CHIPQ_VERSION,
        "started_at", json_time(server->started_ms),
        "state_dir", json_bytes(server->home->state_dir),
        "config_file", json_bytes(server->home->config_file),
        "log", json_bytes(log),
        "resources", resources_to_json(server->flag_counts));
    /* clang-format on */

    json_object_set_new(object, "shared", json_boolean(server->home->shared_dir));
    port_describe(call->api->port, object);
    return object;
}

json_t *api_stop(Call *call, Error **err)
{
    if (!check_administrator(call->server, call_user(call), "stop the server", err))
        return NULL;
    g_main_loop_quit(call->server->loop);
    return api_server(call, err);
}

static json_t *warn_of_counts(const Server *server, const json_t *changes)
{
    json_t *warnings = json_array();

    json_for_member(name, value, changes) {
        if (!resources_find(server->flag_counts, name))
            continue;
        for (const Field *field = job_fields; field->name; field++)
            if (field->resource && g_str_equal(field->name, name) &&
                !g_str_equal(field->resource, name))
                json_append_text(warnings,
                                 "--%s asks for '%s', which is another resource than '%s'", name,
                                 field->resource, name);
        if (inventory_count(server->inventory, name) > 0)
            json_append_text(warnings,
                             "%s is now only counted, so jobs are not told which device is theirs; "
                             "to undo that: --resource %s=auto",
                             name, name);
    }
    return warnings;
}

/* A bare `chipq server start` has none, and only makes sure that the server is there. */
static bool has_changes(const json_t *body)
{
    json_for_member(key, value, body)
        if (!g_str_equal(key, "origin") && !json_is_null(value) &&
            !(json_is_object(value) && json_object_size(value) == 0))
            return true;
    return false;
}

json_t *api_settings(Call *call, Error **err)
{
    const json_t *body = call->request->body;
    const json_t *counts = json_object_get(body, "resources");

    if (!server_reload_config(call->server, err) ||
        (has_changes(body) &&
         !check_administrator(call->server, call_user(call), "change the server's settings", err)))
        return NULL;
    if (!is_administrator(call->server, call_user(call)))
        return api_server(call, err);

    /* A request that is refused for its counts must not have opened a port. */
    g_autoptr(Resources) parsed = server_parse_counts(call->server, counts, err);

    if (!parsed || !port_configure(call->api->port, body, err) ||
        (json_object_size(counts) > 0 && !server_set_counts(call->server, parsed, err)))
        return NULL;
    dispatch(call->server);

    json_t *reply = api_server(call, err);

    json_object_set_new(reply, "warnings", warn_of_counts(call->server, counts));
    return reply;
}

json_t *api_status(Call *call, Error **err)
{
    if (call_may_scan(call))
        return server_reload_config(call->server, err) ? call_again_after_host_scan(call) : NULL;
    if (call->scanned && !call->nodes_scanned)
        return call_again_after_node_scan(call, NULL, false);
    return status_to_json(&call->api->services);
}

json_t *api_token(Call *call, Error **err)
{
    if (!check_may_run(call->server, call_user(call), err))
        return NULL;

    bool renew = call_wants(call, "renew");
    g_autofree char *token = access_token(call->server->home, call_user(call), renew, err);

    if (token && renew)
        port_hang_up_on(call->api->port, user_of(call->server, call_user(call))->uid);
    return token ? json_pack("{s:o}", "token", json_text(token)) : NULL;
}

json_t *api_page(Call *call, Error **err)
{
    const char *name = *call->subject ? call->subject : "index.html";

    for (const Embedded *file = embedded_files; file->name; file++) {
        if (g_str_equal(file->name, name)) {
            request_send(call->request, file->type, file->bytes, file->size);
            return NULL;
        }
    }
    fail(err, ERROR_NOT_FOUND, "there is no page called '%s'", name);
    error_remedy(err, "the dashboard is at /");
    return NULL;
}
