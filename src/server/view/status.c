#include "server/view/status.h"

#include "job/fields.h"
#include "queue/store/drains.h"
#include "server/core/confinement.h"
#include "server/core/schedule.h"

const char *status_limit_kind(const Capacity *capacity, const char *memory_limit)
{
    if (capacity && capacity->devices->len > 0)
        return "assigned";
    return capacity && memory_limit && g_str_equal(capacity->name, "memory") ? "enforced"
                                                                             : "counted";
}

/* There are several where each has a fraction. */
static json_t *jobs_to_json(const Allocator *allocator, const Device *device)
{
    json_t *jobs = json_array();

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];
        int64_t share = MIN(resources_get(allocation->need, device->resource), AMOUNT_ONE);

        if (allocation_has_device(allocation, device->id))
            json_array_append_new(
                jobs, json_pack("{s:I, s:s, s:o}", "id", (json_int_t)allocation->job_id, "name",
                                allocation->job_name, "share", json_thousandths(share)));
    }
    return jobs;
}

static json_t *device_to_json(const Allocator *allocator, const Capacity *capacity, guint index)
{
    const Device *device = capacity->devices->pdata[index];
    const Allocation *allocation = allocator_allocation_on(allocator, device->id);
    g_autofree char *number = device_number(device);

    /* clang-format off */
    return json_pack("{s:i, s:s, s:s, s:s, s:o, s:s?, s:o, s:b, s:o}",
        "index", device->index,
        "number", number,
        "id", device->id,
        "model", device->model,
        "job_id", allocation ? json_integer(allocation->job_id) : json_null(),
        "job_name", allocation ? allocation->job_name : NULL,
        "jobs", jobs_to_json(allocator, device),
        "drained", (capacity->drained & device_bit(index)) != 0,
        "outside", json_text(allocation ? NULL : device->holder));
    /* clang-format on */
}

static json_t *capacity_to_json(const Server *server, const Allocator *allocator,
                                const Capacity *capacity)
{
    const char *memory_limit = allocator->host ? NULL : server->memory_limit;
    json_t *devices = json_array();

    for (guint i = 0; i < capacity->devices->len; i++)
        json_array_append_new(devices, device_to_json(allocator, capacity, i));

    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:s, s:s, s:o?, s:o}",
        "used", json_thousandths(capacity->used),
        "total", json_thousandths(capacity->total),
        "free", json_thousandths(capacity_free(capacity)),
        "source", capacity->configured ? "configured" : "discovered",
        "limit", status_limit_kind(capacity, memory_limit),
        "fenced", server->home->shared_dir && capacity->devices->len > 0
            ? json_boolean(confinement_isolates(server->abilities, capacity->devices)) : NULL,
        "devices", devices);
    /* clang-format on */
}

static json_t *capacities_to_json(const Server *server, const Allocator *allocator)
{
    json_t *resources = json_object();

    for (guint i = 0; i < allocator->capacities->len; i++) {
        const Capacity *capacity = allocator->capacities->pdata[i];

        if (capacity_is_local(capacity))
            json_object_set_new(resources, capacity->name,
                                capacity_to_json(server, allocator, capacity));
    }
    return resources;
}

static bool has_outsider(const Allocator *allocator)
{
    for (guint i = 0; i < allocator->capacities->len; i++)
        if (((Capacity *)allocator->capacities->pdata[i])->outside)
            return true;
    return false;
}

const char *status_of_host(const PoolHost *host)
{
    if (host->trouble)
        return "down";
    if (host->is_drained)
        return "drained";
    if (host->allocator->allocations->len > 0 || has_outsider(host->allocator))
        return "busy";
    return host->node->inventory ? "idle" : "unknown";
}

static json_t *trouble_to_json(const Error *trouble)
{
    g_autoptr(json_t) reply = trouble ? json_from_error(trouble) : NULL;

    return json_pack("O?", json_object_get(reply, "error"));
}

static json_t *host_to_json(const Server *server, const PoolHost *host)
{
    const Allocator *allocator = host->allocator;
    json_t *jobs = json_array();

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        json_array_append_new(jobs, json_pack("{s:I, s:s}", "id", (json_int_t)allocation->job_id,
                                              "name", allocation->job_name));
    }

    /* clang-format off */
    return json_pack("{s:s, s:s, s:o, s:b, s:o, s:o, s:O, s:O, s:o}",
        "name", host->node->name,
        "state", status_of_host(host),
        "address", json_text(host->node->address),
        "drained", host->is_drained,
        "resources", capacities_to_json(server, allocator),
        "jobs", jobs,
        "problems", allocator->inventory->problems,
        "notes", allocator->inventory->notes,
        "trouble", trouble_to_json(host->trouble));
    /* clang-format on */
}

static void add_hosts(json_t *object, const Services *services, const PoolConfig *config,
                      Allocator *allocator)
{
    const HostPool *pool = schedule_add_hosts(services->server, allocator, config->name);
    g_autoptr(Error) refusal = NULL;
    json_t *hosts = json_array();

    for (guint i = 0; pool && i < pool->count; i++)
        json_array_append_new(hosts, host_to_json(services->server, &pool->hosts[i]));
    json_object_set_new(object, "hosts", hosts);
    json_object_set_new(object, "trouble",
                        trouble_to_json(nodes_check_served(services->server, config, &refusal)
                                            ? nodes_list_error(services->nodes, config)
                                            : refusal));
}

static json_t *drains_to_json(Store *store)
{
    json_t *drains = drains_load(store);

    json_for_item(drain, drains) {
        g_autofree char *words = drain_describe(drain);

        json_object_update_missing_new(drain, json_pack("{s:n, s:n}", "pool", "host"));
        json_object_set_new(drain, "description", json_string(words));
    }
    return drains;
}

static json_t *fairness_to_json(const Fairness *rules)
{
    return json_pack("{s:o, s:b, s:b}", "user_cap", resources_to_json(rules->user_cap),
                     "take_turns", rules->take_turns, "backfill", rules->backfill);
}

static json_t *pool_to_json(const Services *services, const PoolConfig *pool, Allocator *allocator)
{
    const Config *config = services->server->config;
    json_t *refusals = json_object();
    json_t *object =
        json_pack("{s:s, s:s, s:b, s:o}", "name", pool->name, "engine", pool->engine->name,
                  "default", pool == config->default_pool, "refuses", refusals);

    for (const Field *field = job_fields; field->name; field++)
        if (!(field->engines & pool->engine->bit))
            json_object_set_new(refusals, field->name,
                                json_string(field_remedy(field, pool->engine->bit)));
    if (pool->engine->has_nodes) {
        add_hosts(object, services, pool, allocator);
    } else if (pool->engine->is_remote) {
        g_autoptr(Resources) slot = pool_slot_new(pool->name);

        json_object_set_new(
            object, "unplaced",
            json_thousandths(allocator_capacity(allocator, slot->items[0].name)->used));
        json_object_set_new(object, "max_unplaced", json_integer(pool->max_unplaced));
    }
    return object;
}

static json_t *pools_to_json(const Services *services, Allocator *allocator)
{
    const Config *config = services->server->config;
    json_t *list = json_array();

    for (guint i = 0; i < config->pools->len; i++)
        json_array_append_new(list, pool_to_json(services, config->pools->pdata[i], allocator));
    return list;
}

json_t *status_to_json(const Services *services)
{
    const Server *server = services->server;
    g_autoptr(Allocator) allocator = schedule_allocator(server);
    g_autoptr(Error) no_room = NULL;
    const Error *trouble = store_check_room(server->store, &no_room) ? server->trouble : no_room;

    /* clang-format off */
    return json_pack("{s:s, s:o, s:o, s:s?, s:o, s:O, s:{s:I, s:I, s:I, s:I, s:I}, s:O?, s:b, s:o, s:o, s:o}",
        "pool", server->config->local->name,
        "pools", pools_to_json(services, allocator),
        "resources", capacities_to_json(server, allocator),
        "memory_enforced_by", server->memory_limit,
        "problems", monitor_problems(services->monitor),
        "notes", server->inventory->notes,
        "jobs",
            "queued", (json_int_t)job_count_in(server->store, STATE_QUEUED),
            "running", (json_int_t)job_count_in(server->store, STATE_STARTING),
            "succeeded", (json_int_t)job_count_in(server->store, STATE_SUCCEEDED),
            "failed", (json_int_t)job_count_in(server->store, STATE_FAILED),
            "stopped", (json_int_t)job_count_in(server->store, STATE_STOPPED),
        "tpu_vm", json_has(server->tpu_vm, "name") ? server->tpu_vm : NULL,
        "preemption_notice", server->notice_at != NULL,
        "drains", drains_to_json(server->store),
        "fair_use", fairness_to_json(&allocator->fairness),
        "trouble", json_text(trouble ? trouble->message : NULL));
    /* clang-format on */
}
