#include "job/inventory.h"

#include <string.h>

#include "base/message.h"

const char *const device_resources[] = {"tpu", "gpu", "ipu"};

int device_resource_index(const char *name)
{
    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        if (g_strcmp0(device_resources[i], name) == 0)
            return i;
    return -1;
}

/* The links are added by hand. */
static const Member device_members[] = {
    {MEMBER(Device, resource)},
    {MEMBER(Device, kind)},
    {MEMBER(Device, id)},
    {MEMBER(Device, model)},
    {MEMBER(Device, index)},
    {MEMBER(Device, slice)},
    {MEMBER(Device, card_id)},
    {MEMBER(Device, ordinal)},
    {MEMBER(Device, goes_by_id)},
    {MEMBER(Device, aligned)},
    {MEMBER(Device, nodes), .is_always_written = true},
    {MEMBER(Device, cpus)},
    {MEMBER(Device, holder)},
    {0},
};

static void device_free(void *device)
{
    message_clear(device_members, device);
    g_free(device);
}

Inventory *inventory_new(void)
{
    Inventory *inventory = g_new(Inventory, 1);

    *inventory = (Inventory){resources_new(), g_ptr_array_new_with_free_func(device_free),
                             json_object(),   json_object(),
                             json_object(),   json_object()};
    return inventory;
}

void inventory_free(Inventory *inventory)
{
    resources_free(inventory->counts);
    g_ptr_array_unref(inventory->devices);
    json_decref(inventory->kinds);
    json_decref(inventory->problems);
    json_decref(inventory->unloaded);
    json_decref(inventory->notes);
    g_free(inventory);
}

Device *inventory_add(Inventory *inventory, const char *resource, const char *kind, const char *id,
                      const char *model, int index)
{
    Device *device = g_new(Device, 1);

    *device = (Device){.resource = g_strdup(resource),
                       .kind = g_strdup(kind),
                       .id = g_utf8_make_valid(id, -1),
                       .model = g_utf8_make_valid(model, -1),
                       .index = index,
                       .slice = NO_SLICE,
                       .ordinal = index};
    g_ptr_array_add(inventory->devices, device);
    json_object_set_new(inventory->kinds, resource, json_string(kind));
    return device;
}

void inventory_add_problem(Inventory *inventory, const char *resource, const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);

    const char *earlier = json_get_string(inventory->problems, resource);
    g_autofree char *all = earlier ? g_strconcat(earlier, "; ", text, NULL) : g_strdup(text);

    json_object_set_new(inventory->problems, resource, json_text(all));
}

static void copy_member(json_t *object, const json_t *other, const char *key)
{
    if (json_has(other, key))
        json_object_set(object, key, json_object_get(other, key));
    else
        json_object_del(object, key);
}

static int compare_resources(const void *a, const void *b)
{
    return device_resource_index((*(Device *const *)a)->resource) -
           device_resource_index((*(Device *const *)b)->resource);
}

static Device *device_copy(const Device *device)
{
    Device *copy = g_memdup2(device, sizeof *device);

    message_unshare(device_members, copy);
    return copy;
}

void inventory_copy_resource(Inventory *inventory, const Inventory *other, const char *resource)
{
    for (guint i = inventory->devices->len; i-- > 0;)
        if (g_str_equal(((Device *)inventory->devices->pdata[i])->resource, resource))
            g_ptr_array_remove_index(inventory->devices, i);
    for (guint i = 0; i < other->devices->len; i++)
        if (g_str_equal(((Device *)other->devices->pdata[i])->resource, resource))
            g_ptr_array_add(inventory->devices, device_copy(other->devices->pdata[i]));
    g_ptr_array_sort(inventory->devices, compare_resources); /* which is stable */
    copy_member(inventory->kinds, other->kinds, resource);
    copy_member(inventory->problems, other->problems, resource);
    copy_member(inventory->unloaded, other->unloaded, resource);
    copy_member(inventory->notes, other->notes, resource);
}

void inventory_forget_holders(Inventory *inventory)
{
    for (guint i = 0; i < inventory->devices->len; i++)
        g_clear_pointer(&((Device *)inventory->devices->pdata[i])->holder, g_free);
}

void inventory_date_holders(Inventory *inventory, const Inventory *earlier, int64_t now_ms)
{
    for (guint i = 0; i < inventory->devices->len; i++) {
        Device *device = inventory->devices->pdata[i];
        const Device *before =
            device->holder && earlier ? inventory_find(earlier, device->id) : NULL;

        device->held_since_ms =
            before && before->holder ? MIN(before->held_since_ms, now_ms) : now_ms;
    }
}

const Device *inventory_find(const Inventory *inventory, const char *id)
{
    for (guint i = 0; i < inventory->devices->len; i++) {
        const Device *device = inventory->devices->pdata[i];

        if (g_str_equal(device->id, id))
            return device;
    }
    return NULL;
}

guint inventory_count(const Inventory *inventory, const char *resource)
{
    guint count = 0;

    for (guint i = 0; i < inventory->devices->len; i++)
        count += g_str_equal(((Device *)inventory->devices->pdata[i])->resource, resource);
    return count;
}

static guint count_alike(const Inventory *inventory, const Device *device, guint end)
{
    guint count = 0;

    for (guint i = 0; i < end; i++) {
        const Device *other = inventory->devices->pdata[i];

        count += g_str_equal(other->resource, device->resource) &&
                 g_str_equal(other->model, device->model);
    }
    return count;
}

char *inventory_list_models(const Inventory *inventory, const char *resource)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < inventory->devices->len; i++) {
        const Device *device = inventory->devices->pdata[i];

        if (g_str_equal(device->resource, resource) && count_alike(inventory, device, i) == 0)
            g_string_append_printf(list, "%s%u x %s", list->len ? ", " : "",
                                   count_alike(inventory, device, inventory->devices->len),
                                   device->model);
    }
    return g_string_free(list, false);
}

const char *inventory_why_fewer(const Inventory *inventory, const char *resource)
{
    const char *problem = json_get_string(inventory->problems, resource);

    return problem ? problem : json_get_string(inventory->notes, resource);
}

char *device_number(const Device *device)
{
    return device->slice == NO_SLICE ? g_strdup_printf("%d", device->index)
                                     : g_strdup_printf("%d:%d", device->index, device->slice);
}

/* The links are written at each start, and a string is quicker than a list of numbers. */
static json_t *device_to_json(const Device *device)
{
    json_t *object = message_to_json(device_members, device);
    size_t count = MAX_DEVICES;

    while (count > 0 && !device->links[count - 1])
        count--;

    g_autofree char *links = count ? g_base64_encode(device->links, count) : NULL;

    if (links)
        json_object_set_new(object, "links", json_string(links));
    /* A process's name can be any bytes, and the server shows it to people. */
    if (device->holder)
        json_object_set_new(object, "holder", json_text(device->holder));
    return object;
}

json_t *inventory_to_json(const Inventory *inventory)
{
    g_autofree char *counts = resources_encode(inventory->counts);
    json_t *devices = json_array();

    for (guint i = 0; i < inventory->devices->len; i++)
        json_array_append_new(devices, device_to_json(inventory->devices->pdata[i]));
    return json_pack("{s:s, s:o, s:O, s:O, s:O, s:O}", "counts", counts, "devices", devices,
                     "kinds", inventory->kinds, "problems", inventory->problems, "unloaded",
                     inventory->unloaded, "notes", inventory->notes);
}

static Device *device_from_json(const json_t *object)
{
    Device *device = g_new0(Device, 1);
    const char *text = json_get_string(object, "links");
    gsize count = 0;
    g_autofree guchar *links = g_base64_decode(text ? text : "", &count);

    message_from_json(device_members, device, object);
    memcpy(device->links, links, MIN(count, sizeof device->links));
    return device;
}

Inventory *inventory_from_json(const json_t *object)
{
    Inventory *inventory = inventory_new();

    if (!object)
        return inventory;
    resources_free(inventory->counts);
    inventory->counts = resources_decode(json_get_string(object, "counts"));
    json_object_update(inventory->unloaded, json_object_get(object, "unloaded"));
    json_object_update(inventory->kinds, json_object_get(object, "kinds"));
    json_object_update(inventory->problems, json_object_get(object, "problems"));
    json_object_update(inventory->notes, json_object_get(object, "notes"));
    json_for_item(item, json_object_get(object, "devices"))
        g_ptr_array_add(inventory->devices, device_from_json(item));
    return inventory;
}
