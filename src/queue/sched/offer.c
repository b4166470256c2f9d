#include "queue/sched/offer.h"

#include "queue/sched/placement.h"

bool resource_is_general(const Resource *need)
{
    return g_str_equal(need->name, "cpu") || g_str_equal(need->name, "memory") ||
           pool_of_capacity(need->name);
}

const char *need_main(const Resources *need)
{
    for (size_t i = 0; i < need->count; i++)
        if (!resource_is_general(&need->items[i]))
            return need->items[i].name;
    return need->count > 0 ? need->items[0].name : "";
}

Offer *offers_new(const Allocator *allocator)
{
    Offer *offers = g_new(Offer, allocator->capacities->len);

    for (guint i = 0; i < allocator->capacities->len; i++) {
        const Capacity *capacity = allocator->capacities->pdata[i];

        offers[i] = (Offer){capacity, capacity_free(capacity), capacity_free_devices(capacity),
                            capacity->shared & ~capacity->drained, 0};
    }
    return offers;
}

Offer *offer_for(Offer *offers, const Resource *need)
{
    while (!g_str_equal(offers->capacity->name, need->name))
        offers++;
    return offers;
}

typedef DeviceSet Chooser(const Capacity *capacity, DeviceSet free, int64_t amount);

static DeviceSet choose(const Offer *offer, const Resource *need, Chooser *among_free)
{
    if (offer->capacity->devices->len == 0)
        return 0;

    DeviceSet suitable = capacity_suitable(offer->capacity, need);
    DeviceSet shared =
        capacity_choose_shared(offer->capacity, offer->shared & suitable, need->amount);

    return shared ? shared : among_free(offer->capacity, offer->devices & suitable, need->amount);
}

bool offer_is_short(const Offer *offer, const Resource *need)
{
    return need->amount > offer->free ||
           (offer->capacity->devices->len > 0 && !choose(offer, need, capacity_first_fit));
}

/* Devices that are of no use to it are left to the jobs behind it. */
static void keep_all(Offer *offer, const Resource *need)
{
    DeviceSet suitable = capacity_suitable(offer->capacity, need);

    offer->devices &= ~suitable;
    offer->shared &= ~suitable;
    if (offer->capacity->devices->len == 0)
        offer->free = 0;
}

static bool is_short_of_any(Offer *offers, const Resources *need, bool count_general)
{
    for (size_t i = 0; i < need->count; i++) {
        const Resource *one = &need->items[i];

        if ((count_general || !resource_is_general(one)) &&
            offer_is_short(offer_for(offers, one), one))
            return true;
    }
    return false;
}

bool offers_are_short(Offer *offers, const Resources *need)
{
    return is_short_of_any(offers, need, true);
}

void offers_list_shortages(Offer *offers, const Resources *need, const PoolHost *host,
                           GArray *shortages)
{
    for (size_t i = 0; i < need->count; i++) {
        const Resource *one = &need->items[i];
        const Offer *offer = offer_for(offers, one);

        if (offer_is_short(offer, one))
            g_array_append_vals(shortages, &(Shortage){offer->capacity, one, offer->kept_for, host},
                                1);
    }
}

void offers_keep(Offer *offers, const Resources *need, int64_t job_id)
{
    bool awaits_device = is_short_of_any(offers, need, false);

    for (size_t i = 0; i < need->count; i++) {
        const Resource *one = &need->items[i];
        Offer *offer = offer_for(offers, one);

        if (offer_is_short(offer, one)) {
            keep_all(offer, one);
        } else if (awaits_device && resource_is_general(one)) {
            continue;
        } else {
            DeviceSet chosen = choose(offer, one, placement_choose);

            offer->free -= one->amount;
            offer->devices &= ~chosen;
            offer->shared &= ~chosen;
        }
        if (!offer->kept_for)
            offer->kept_for = job_id;
    }
}

void offers_assign(Offer *offers, const Resources *need, GStrvBuilder *ids)
{
    for (size_t i = 0; i < need->count; i++) {
        const Offer *offer = offer_for(offers, &need->items[i]);
        const GPtrArray *devices = offer->capacity->devices;
        DeviceSet chosen = choose(offer, &need->items[i], placement_choose);

        for (guint n = 0; n < devices->len; n++)
            if (chosen & device_bit(n))
                g_strv_builder_add(ids, ((Device *)devices->pdata[n])->id);
    }
}
