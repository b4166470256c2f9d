#include "queue/sched/capacity.h"

#include <string.h>

#include "job/gpu_model.h"

/* No user can give a resource such a name. In a need, the one sorts first and the other last. */
#define POOL_MARK '@'
#define TPU_MARK '~'

enum {
    TPU_DIGEST_LENGTH = 8,
    MAX_TPU_LABEL = RESOURCE_NAME_SIZE - TPU_DIGEST_LENGTH - 3,
};

Resources *pool_slot_new(const char *pool)
{
    g_autofree char *name = g_strdup_printf("%c%s", POOL_MARK, pool);
    Resources *slot = resources_new();

    resources_set(slot, name, AMOUNT_ONE);
    return slot;
}

const char *pool_of_capacity(const char *name)
{
    return *name == POOL_MARK ? name + 1 : NULL;
}

const char *pool_of_need(const Resources *need)
{
    return need->count > 0 ? pool_of_capacity(need->items[0].name) : NULL;
}

void need_add_tpu(Resources *need, const Spec *spec)
{
    g_autofree char *path = g_strjoin("/", spec->tpu_name, spec->project, spec->zone, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
    g_autofree char *name = g_strdup_printf("%c%.*s.%.*s", TPU_MARK, MAX_TPU_LABEL, spec->tpu_name,
                                            TPU_DIGEST_LENGTH, digest);

    resources_set(need, name, AMOUNT_ONE);
}

const char *tpu_of_need(const Resources *need)
{
    const char *last = need->count > 0 ? need->items[need->count - 1].name : "";

    return *last == TPU_MARK ? last : NULL;
}

bool capacity_is_local(const Capacity *capacity)
{
    return *capacity->name != POOL_MARK && *capacity->name != TPU_MARK;
}

char *capacity_label(const Capacity *capacity)
{
    if (*capacity->name != TPU_MARK)
        return g_strdup(capacity->name);
    return g_strdup_printf("the TPU %.*s", (int)strcspn(capacity->name + 1, "."),
                           capacity->name + 1);
}

static DeviceSet first_devices(guint count)
{
    return count >= MAX_DEVICES ? ~(DeviceSet)0 : device_bit(count) - 1;
}

DeviceSet capacity_free_devices(const Capacity *capacity)
{
    return first_devices(capacity->devices->len) &
           ~(capacity->taken | capacity->drained | capacity->outside);
}

static int64_t free_among(const Capacity *capacity, DeviceSet among)
{
    int64_t unused =
        capacity->is_away || capacity->is_drained ? 0 : MAX(capacity->total - capacity->used, 0);

    if (capacity->devices->len == 0)
        return unused;

    int64_t free = device_count(capacity_free_devices(capacity) & among) * AMOUNT_ONE;

    for (guint i = 0; i < capacity->devices->len; i++)
        if (capacity->shared & ~capacity->drained & among & device_bit(i))
            free += capacity->spare[i];
    return MIN(unused, free);
}

int64_t capacity_free(const Capacity *capacity)
{
    return free_among(capacity, ~(DeviceSet)0);
}

int64_t capacity_free_for(const Capacity *capacity, const Resource *need)
{
    return free_among(capacity, capacity_suitable(capacity, need));
}

DeviceSet capacity_choose_shared(const Capacity *capacity, DeviceSet shared, int64_t amount)
{
    int best = -1;

    for (int i = 0; i < (int)capacity->devices->len; i++)
        if ((shared & device_bit(i)) && capacity->spare[i] >= amount &&
            (best < 0 || capacity->spare[i] < capacity->spare[best]))
            best = i;
    return best < 0 ? 0 : device_bit(best);
}

DeviceSet capacity_suitable(const Capacity *capacity, const Resource *need)
{
    DeviceSet suitable = 0;
    const char *last_model = NULL;
    bool is_model = true;

    for (guint i = 0; i < capacity->devices->len; i++) {
        const Device *device = capacity->devices->pdata[i];

        /* Matching is slow, and most cards are like the one before. */
        if (*need->model && g_strcmp0(device->model, last_model) != 0)
            is_model = gpu_model_matches(need->model, device->model);
        last_model = device->model;
        if (is_model && (!need->is_whole || device->slice == NO_SLICE) &&
            (!need->cards || need->cards & device_bit(device->index % MAX_DEVICES)))
            suitable |= device_bit(i);
    }
    return suitable;
}

char *capacity_describe_suitable(const Capacity *capacity, const Resource *need)
{
    if (capacity_suitable(capacity, need) == first_devices(capacity->devices->len))
        return NULL;

    GString *text = g_string_new(need->cards || *need->model ? need->model : "whole cards");
    const char *joint = text->len ? ", number " : "number ";

    for (guint i = 0; i < MAX_DEVICES; i++) {
        if (need->cards & device_bit(i)) {
            g_string_append_printf(text, "%s%u", joint, i);
            joint = " or ";
        }
    }
    return g_string_free(text, false);
}

DeviceSet capacity_first_fit(const Capacity *capacity, DeviceSet free, int64_t amount)
{
    int count = (int)CLAMP(amount / AMOUNT_ONE, 1, MAX_DEVICES + 1);
    DeviceSet chosen = 0;

    if (capacity->aligned) {
        for (guint at = 0; at + count <= capacity->devices->len; at += count)
            if ((~free & first_devices(count) << at) == 0)
                return first_devices(count) << at;
        return 0;
    }
    for (; count > 0 && free; count--) {
        chosen |= free & -free;
        free &= free - 1;
    }
    return count == 0 ? chosen : 0;
}

bool capacity_fits_without(const Capacity *capacity, const Resource *need, DeviceSet without)
{
    return capacity_first_fit(
        capacity, capacity_suitable(capacity, need) & ~(without | capacity->drained), need->amount);
}

bool capacity_is_drained_for(const Capacity *capacity, const Resource *need)
{
    return capacity->is_drained || (capacity->drained && !capacity_fits_without(capacity, need, 0));
}
