#include "queue/store/drains.h"

#include <string.h>

#include "base/text.h"
#include "queue/store/store_private.h"

static json_t *drain_new(const char *target, const char *resource, const char *device)
{
    return json_pack("{s:s, s:n, s:n, s:s?, s:s?}", "target", target, "pool", "host", "resource",
                     resource, "device", device);
}

json_t *drain_of_host(const char *pool, const char *host)
{
    json_t *drain = drain_new(host, NULL, NULL);

    json_object_update_new(drain, json_pack("{s:s, s:s}", "pool", pool, "host", host));
    return drain;
}

void drain_sign(json_t *drain, const char *by, const char *reason)
{
    json_object_update_new(drain,
                           json_pack("{s:s, s:o, s:o}", "by", by, "reason", json_text(reason),
                                     "since", json_time(wall_clock_ms())));
}

/* A part of the allocator's own machine. */
static json_t *parse_part(const Allocator *allocator, const char *target, Error **err)
{
    g_auto(GStrv) known = NULL;

    for (guint i = 0; i < allocator->capacities->len; i++) {
        const Capacity *capacity = allocator->capacities->pdata[i];

        if (!capacity_is_local(capacity))
            continue;
        if (g_str_equal(target, capacity->name))
            return drain_new(target, capacity->name, NULL);
        strv_append(&known, capacity->name);
        for (guint n = 0; n < capacity->devices->len; n++) {
            const Device *device = capacity->devices->pdata[n];
            g_autofree char *number = device_number(device);
            g_autofree char *label = g_strjoin(":", capacity->name, number, NULL);
            g_autofree char *card = g_strdup_printf("%s:%d", capacity->name, device->index);

            if (g_str_equal(target, label) || g_str_equal(target, device->id))
                return drain_new(label, capacity->name, device->id);
            if (g_str_equal(target, card) || g_strcmp0(target, device->card_id) == 0)
                return drain_new(card, capacity->name, device->card_id);
            strv_append(&known, label);
        }
    }

    g_autofree char *list = known ? g_strjoinv(", ", known) : g_strdup("nothing");

    fail(err, ERROR_NOT_FOUND, "%s has no device or resource called '%s'",
         allocator->host ? allocator->host : "this machine", target);
    error_remedy(err, "it has %s", list);
    return NULL;
}

/* Points *rest at the colon or the end that follows its name. */
static const PoolHost *find_host(const HostPool *pool, const char *target, const char **rest)
{
    if (g_str_has_prefix(target, pool->name) && target[strlen(pool->name)] == '/')
        target += strlen(pool->name) + 1;
    /* The longest first, since an IPv6 address has colons of its own. */
    for (size_t len = strlen(target); len > 0; len--) {
        g_autofree char *name = !target[len] || target[len] == ':' ? g_strndup(target, len) : NULL;
        const PoolHost *host = name ? host_pool_find(pool, name) : NULL;

        *rest = target + len;
        if (host)
            return host;
    }
    return NULL;
}

static json_t *parse_on_host(const HostPool *pool, const PoolHost *host, const char *target,
                             const char *rest, Error **err)
{
    g_autoptr(json_t) part = *rest ? parse_part(host->allocator, rest + 1, err) : NULL;

    if (*rest && !part && !host->node->inventory)
        error_remedy(err, "it has not answered yet; drain all of it, or see `chipq status`");
    if (*rest && !part)
        return NULL;

    json_t *drain = drain_of_host(pool->name, host->node->name);
    g_autofree char *label =
        g_strdup_printf("%.*s%s%s", (int)(rest - target), target, part ? ":" : "",
                        part ? json_get_string(part, "target") : "");

    json_object_set_new(drain, "target", json_string(label));
    if (part) {
        json_object_set(drain, "resource", json_object_get(part, "resource"));
        json_object_set(drain, "device", json_object_get(part, "device"));
    }
    return drain;
}

/* For what is neither of this machine nor on a host. */
static json_t *refuse_target(const Allocator *allocator, const char *target, Error **err)
{
    const HostPool *pool = allocator->host_pools ? allocator->host_pools->data : NULL;

    if (!pool || pool->count == 0)
        return parse_part(allocator, target, err);

    const char *example = pool->hosts[0].node->name;

    fail(err, ERROR_NOT_FOUND, "'%s' is no host, and no device or resource of this machine",
         target);
    error_remedy(err, "`chipq status` lists them; write a host as %s, and its device as %s:gpu:0",
                 example, example);
    return NULL;
}

json_t *drain_parse(const Allocator *allocator, const char *target, Error **err)
{
    if (!target)
        return drain_new("the machine", NULL, NULL);

    json_t *drain = parse_part(allocator, target, NULL);
    const HostPool *owner = NULL;
    const char *rest = NULL;

    if (drain)
        return drain;
    for (const GSList *link = allocator->host_pools; link; link = link->next) {
        const HostPool *pool = link->data;

        if (!find_host(pool, target, &rest))
            continue;
        if (owner) {
            fail(err, ERROR_INVALID, "'%s' could be in the pool %s or in %s", target, pool->name,
                 owner->name);
            error_remedy(err, "write it as %s/%s", pool->name, target);
            return NULL;
        }
        owner = pool;
    }
    if (!owner)
        return refuse_target(allocator, target, err);

    const PoolHost *host = find_host(owner, target, &rest);

    return parse_on_host(owner, host, target, rest, err);
}

json_t *drains_load(Store *store)
{
    AUTO_ROWS *row = db_query(store->db, "SELECT value FROM settings WHERE name = 'drains'", NULL);
    json_t *drains = db_next_row(store->db, row) ? json_loads(db_text(row, 0), 0, NULL) : NULL;

    return drains ? drains : json_array();
}

static void save(Store *store, const json_t *drains)
{
    g_autofree char *text = json_format(drains);

    db_run(store->db, "INSERT OR REPLACE INTO settings VALUES ('drains', ?)", VALUES(TEXT(text)));
}

static bool agrees(const json_t *whole, const json_t *part, const char *key)
{
    return !json_has(whole, key) ||
           json_equal(json_object_get(whole, key), json_object_get(part, key));
}

static bool includes(const json_t *whole, const json_t *part)
{
    if (json_has(part, "host") && !json_has(whole, "host"))
        return !json_has(whole, "resource");
    return agrees(whole, part, "pool") && agrees(whole, part, "host") &&
           agrees(whole, part, "resource") && agrees(whole, part, "device");
}

void drains_add(Store *store, const json_t *drain)
{
    g_autoptr(json_t) drains = drains_load(store);

    for (size_t i = json_array_size(drains); i-- > 0;)
        if (includes(drain, json_array_get(drains, i)) &&
            includes(json_array_get(drains, i), drain))
            json_array_remove(drains, i);
    json_array_append(drains, (json_t *)drain);
    save(store, drains);
}

void drains_remove(Store *store, const json_t *drain)
{
    g_autoptr(json_t) drains = drains_load(store);

    for (size_t i = json_array_size(drains); i-- > 0;)
        if (includes(drain, json_array_get(drains, i)))
            json_array_remove(drains, i);
    save(store, drains);
}

json_t *drains_find(Store *store, const Allocator *allocator, const char *target, Error **err)
{
    g_autoptr(json_t) drains = drains_load(store);

    json_for_item(drain, drains)
        if (g_strcmp0(json_get_string(drain, "target"), target) == 0)
            return json_incref(drain);
    return drain_parse(allocator, target, err);
}

bool drain_is_on(const json_t *drain, const char *pool, const char *host)
{
    return g_strcmp0(json_get_string(drain, "pool"), pool) == 0 &&
           g_strcmp0(json_get_string(drain, "host"), host) == 0;
}

static bool covers(const json_t *drain, const Capacity *capacity)
{
    const char *resource = json_get_string(drain, "resource");

    return resource ? g_str_equal(resource, capacity->name) : capacity_is_local(capacity);
}

bool drain_touches(const json_t *drain, const Capacity *capacity)
{
    return !json_has(drain, "host") && covers(drain, capacity);
}

static void apply(const json_t *drain, Capacity *capacity)
{
    const char *id = json_get_string(drain, "device");

    capacity->is_drained |= !id;
    for (guint i = 0; i < capacity->devices->len; i++) {
        const Device *device = capacity->devices->pdata[i];

        if (!id || g_str_equal(id, device->id) || g_strcmp0(id, device->card_id) == 0)
            capacity->drained |= device_bit(i);
    }
}

void drains_apply(Store *store, Allocator *allocator)
{
    g_autoptr(json_t) drains = drains_load(store);

    json_for_item(drain, drains) {
        const char *name = json_get_string(drain, "host");
        const HostPool *pool = allocator_hosts(allocator, json_get_string(drain, "pool"));
        PoolHost *host = name ? host_pool_find(pool, name) : NULL;
        const Allocator *machine = host ? host->allocator : name ? NULL : allocator;

        if (host)
            host->is_drained |= !json_has(drain, "resource");
        for (guint i = 0; machine && i < machine->capacities->len; i++)
            if (covers(drain, machine->capacities->pdata[i]))
                apply(drain, machine->capacities->pdata[i]);
    }
}

char *drain_describe(const json_t *drain)
{
    const char *reason = json_get_string(drain, "reason");

    return g_strdup_printf("%s is drained by %s%s%s", json_get_string(drain, "target"),
                           json_get_string(drain, "by"), reason ? ": " : "", reason ? reason : "");
}
