/* Taking the machine, a host or their devices out of use, and back. */
#include <string.h>

#include "queue/store/drains.h"
#include "server/api/handlers.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"
#include "server/core/users.h"
#include "server/services/device_monitor.h"
#include "server/view/status.h"

enum {
    MAX_REASON = 200
};

typedef bool DrainChange(const Call *call, const Allocator *allocator, const char *target,
                         Error **err);

static bool add(const Call *call, const Allocator *allocator, const char *target, Error **err)
{
    const char *reason = json_get_string(call->request->body, "reason");

    if (reason && strlen(reason) > MAX_REASON) {
        fail(err, ERROR_INVALID, "the reason is too long");
        return error_remedy(err, "give at most %d bytes", MAX_REASON);
    }

    g_autofree char *resource = target ? g_strndup(target, strcspn(target, ":")) : NULL;

    if (resource && !allocator_capacity(allocator, resource) &&
        !monitor_check(call->api->services.monitor, resource, err))
        return false;

    g_autoptr(json_t) drain = drain_parse(allocator, target, err);

    if (!drain)
        return false;
    drain_sign(drain, user_of(call->server, call_user(call))->name, reason);
    drains_add(call->server->store, drain);
    return true;
}

static bool lift(const Call *call, const Allocator *allocator, const char *target, Error **err)
{
    g_autoptr(json_t) drain = drains_find(call->server->store, allocator, target, err);

    if (drain)
        drains_remove(call->server->store, drain);
    return drain != NULL;
}

static bool change_each(const Call *call, DrainChange *change, const json_t *targets, Error **err)
{
    Server *server = call->server;
    g_autoptr(Allocator) allocator = schedule_idle_allocator(server);

    for (guint i = 0; i < server->config->pools->len; i++)
        schedule_add_idle_hosts(server, allocator,
                                ((PoolConfig *)server->config->pools->pdata[i])->name);
    if (json_array_size(targets) == 0)
        return change(call, allocator, NULL, err);
    json_for_item(target, targets)
        if (!change(call, allocator, json_is_string(target) ? json_string_value(target) : "", err))
            return false;
    return true;
}

/* All of the targets, or none. */
static json_t *change_all(Call *call, DrainChange *change, Error **err)
{
    Server *server = call->server;
    const json_t *targets = json_object_get(call->request->body, "targets");

    if (!check_administrator(server, call_user(call), "drain or undrain", err))
        return NULL;
    if (call_may_scan(call))
        return call_again_after_host_scan(call);
    if (!json_is_array(targets)) {
        fail(err, ERROR_INVALID, "targets: expected a list, which is empty for the machine");
        return NULL;
    }
    store_begin(server->store);
    if (change_each(call, change, targets, err))
        return dispatch_commit(server, err) ? status_to_json(&call->api->services) : NULL;
    if ((*err)->code != ERROR_NOT_FOUND || !call->scanned || call->nodes_scanned)
        return NULL;
    /* It may be a host that has not been listed yet, or a device of one that has not answered. */
    g_clear_pointer(err, error_free);
    server_reload_config(server, NULL);
    return call_again_after_node_scan(call, NULL, true);
}

json_t *api_drain(Call *call, Error **err)
{
    return change_all(call, add, err);
}

json_t *api_undrain(Call *call, Error **err)
{
    return change_all(call, lift, err);
}
