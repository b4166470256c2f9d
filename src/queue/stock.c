#include "queue/stock.h"

#include <string.h>

#include "job/gpu_model.h"

/* No user can give a resource such a name. In a need, the one sorts first and the other last. */
#define POOL_MARK '@'
#define TPU_MARK '~'

enum {
    TPU_DIGEST_LENGTH = 8,
    MAX_TPU_LABEL = RESOURCE_NAME_SIZE - TPU_DIGEST_LENGTH - 3,
};

Resources *turn_in_pool(const char *pool)
{
    g_autofree char *name = g_strdup_printf("%c%s", POOL_MARK, pool);
    Resources *turn = resources_new();

    resources_set(turn, name, AMOUNT_ONE);
    return turn;
}

const char *pool_of_stock(const char *name)
{
    return *name == POOL_MARK ? name + 1 : NULL;
}

const char *pool_of_need(const Resources *need)
{
    return need->count > 0 ? pool_of_stock(need->items[0].name) : NULL;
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

bool stock_is_local(const Stock *stock)
{
    return *stock->name != POOL_MARK && *stock->name != TPU_MARK;
}

char *stock_label(const Stock *stock)
{
    if (*stock->name != TPU_MARK)
        return g_strdup(stock->name);
    return g_strdup_printf("the TPU %.*s", (int)strcspn(stock->name + 1, "."), stock->name + 1);
}

static DeviceSet first_devices(guint count)
{
    return count >= MAX_DEVICES ? ~(DeviceSet)0 : device_bit(count) - 1;
}

DeviceSet stock_free_devices(const Stock *stock)
{
    return first_devices(stock->devices->len) & ~(stock->taken | stock->drained | stock->outside);
}

static int64_t free_among(const Stock *stock, DeviceSet among)
{
    int64_t unused = stock->is_away || stock->is_drained ? 0 : MAX(stock->total - stock->used, 0);

    if (stock->devices->len == 0)
        return unused;

    int64_t free = device_count(stock_free_devices(stock) & among) * AMOUNT_ONE;

    for (guint i = 0; i < stock->devices->len; i++)
        if (stock->shared & ~stock->drained & among & device_bit(i))
            free += stock->spare[i];
    return MIN(unused, free);
}

int64_t stock_free(const Stock *stock)
{
    return free_among(stock, ~(DeviceSet)0);
}

int64_t stock_free_for(const Stock *stock, const Resource *need)
{
    return free_among(stock, stock_suitable(stock, need));
}

DeviceSet stock_choose_shared(const Stock *stock, DeviceSet shared, int64_t amount)
{
    int best = -1;

    for (int i = 0; i < (int)stock->devices->len; i++)
        if ((shared & device_bit(i)) && stock->spare[i] >= amount &&
            (best < 0 || stock->spare[i] < stock->spare[best]))
            best = i;
    return best < 0 ? 0 : device_bit(best);
}

DeviceSet stock_suitable(const Stock *stock, const Resource *need)
{
    DeviceSet suitable = 0;
    const char *last_model = NULL;
    bool is_model = true;

    for (guint i = 0; i < stock->devices->len; i++) {
        const Device *device = stock->devices->pdata[i];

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

char *stock_describe_suitable(const Stock *stock, const Resource *need)
{
    if (stock_suitable(stock, need) == first_devices(stock->devices->len))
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

DeviceSet stock_first_fit(const Stock *stock, DeviceSet free, int64_t amount)
{
    int count = (int)CLAMP(amount / AMOUNT_ONE, 1, MAX_DEVICES + 1);
    DeviceSet chosen = 0;

    if (stock->aligned) {
        for (guint at = 0; at + count <= stock->devices->len; at += count)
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

bool stock_is_drained_for(const Stock *stock, const Resource *need)
{
    return stock->is_drained ||
           (stock->drained &&
            !stock_first_fit(stock, stock_suitable(stock, need) & ~stock->drained, need->amount));
}
