#include "job/order.h"

#include "job/fields.h"

void order_free(Order *order)
{
    json_decref(order->abilities);
    g_free(order->job_dir);
    g_clear_pointer(&order->spec, spec_free);
    g_clear_pointer(&order->origin, origin_free);
    g_clear_pointer(&order->inventory, inventory_free);
    g_strfreev(order->devices);
    g_strfreev(order->variables);
    g_free(order);
}

json_t *order_to_json(const Order *order)
{
    /* clang-format off */
    return json_pack("{s:i, s:i, s:I, s:I, s:b, s:O*, s:I, s:i, s:o, s:o*, s:o*, s:o*, s:o, s:o}",
        "version", ORDER_VERSION,
        "task", order->task,
        "gather_ms", (json_int_t)order->pool.gather_ms,
        "lease_ms", (json_int_t)order->pool.lease_ms,
        "cgroups", order->pool.cgroups,
        "abilities", order->abilities,
        "job_id", (json_int_t)order->job_id,
        "attempt", order->attempt,
        "job_dir", json_bytes(order->job_dir),
        "spec", order->spec ? spec_to_json(order->spec) : NULL,
        "origin", order->origin ? origin_to_json(order->origin) : NULL,
        "inventory", order->inventory ? inventory_to_json(order->inventory) : NULL,
        "devices", json_bytes_list((const char *const *)order->devices),
        "variables", json_bytes_list((const char *const *)order->variables));
    /* clang-format on */
}

static bool read_job(Order *order, const json_t *object, Error **err)
{
    if (json_has(object, "spec")) {
        order->spec = spec_from_json(json_object_get(object, "spec"), err);
        if (!order->spec)
            return false;
    }
    if (!json_has(object, "origin"))
        return true;
    order->origin = origin_from_json(json_object_get(object, "origin"), err);
    return order->origin != NULL;
}

Order *order_from_json(const json_t *object, Error **err)
{
    if (json_get_int(object, "version") != ORDER_VERSION) {
        fail(err, ERROR_CONFLICT, "the server is from another release than its worker");
        error_remedy(err, "restart it with `chipq server stop`; running jobs go on");
        return NULL;
    }

    g_autoptr(Order) order = g_new(Order, 1);

    *order = (Order){
        .task = (Task)json_get_int(object, "task"),
        .pool = {json_get_int(object, "gather_ms"), json_get_int(object, "lease_ms"),
                 json_get_bool(object, "cgroups")},
        .abilities = json_incref(json_object_get(object, "abilities")),
        .job_id = json_get_int(object, "job_id"),
        .attempt = (int)json_get_int(object, "attempt"),
        .job_dir = json_dup_bytes(json_object_get(object, "job_dir")),
        .inventory = inventory_from_json(json_object_get(object, "inventory")),
        .devices = json_dup_bytes_list(json_object_get(object, "devices")),
        .variables = json_dup_bytes_list(json_object_get(object, "variables")),
    };
    return read_job(order, object, err) ? g_steal_pointer(&order) : NULL;
}
