#include "queue/scheduler.h"

#include "base/text.h"
#include "queue/placement.h"

/* What is left of a stock for the rest of the line. There is one for each stock, in order. */
typedef struct {
    const Stock *stock;
    int64_t free;
    DeviceSet devices;
    DeviceSet shared;
    int64_t kept_for;
} Offer;

static void waiter_clear(void *waiter)
{
    resources_free(((Waiter *)waiter)->need);
}

GArray *waiter_list_new(void)
{
    GArray *list = g_array_new(false, false, sizeof(Waiter));

    g_array_set_clear_func(list, waiter_clear);
    return list;
}

int waiter_compare(const void *a, const void *b)
{
    const Waiter *left = a;
    const Waiter *right = b;

    if (left->priority != right->priority)
        return left->priority > right->priority ? -1 : 1;
    if (left->share.held != right->share.held)
        return left->share.held < right->share.held ? -1 : 1;
    if (left->share.served != right->share.served)
        return left->share.served < right->share.served ? -1 : 1;
    return (left->turn > right->turn) - (left->turn < right->turn);
}

const Resource *waiter_find_cap(const Ledger *ledger, const Waiter *waiter)
{
    const Resources *caps = ledger->fairness.user_cap;

    for (size_t i = 0; i < caps->count; i++) {
        const Resource *cap = &caps->items[i];
        int64_t wanted = resources_get(waiter->need, cap->name);

        if (wanted > 0 && ledger_held_by(ledger, waiter->owner, cap->name) > cap->amount - wanted)
            return cap;
    }
    return NULL;
}

bool waiter_may_run(const Ledger *ledger, const Waiter *waiter)
{
    return ledger_could_fit(ledger, waiter->need, 1, NULL) &&
           !ledger_find_drained(ledger, waiter->need) && !waiter_find_cap(ledger, waiter);
}

bool waiter_takes_turns(const Ledger *ledger, const Waiter *waiter)
{
    return ledger->fairness.take_turns && !pool_of_need(waiter->need);
}

double waiter_part_held(const Ledger *ledger, const Waiter *waiter)
{
    const Stock *stock = ledger_stock(ledger, need_main(waiter->need));

    if (!stock || stock->total == 0)
        return 0;
    return (double)ledger_held_by(ledger, waiter->owner, stock->name) / (double)stock->total;
}

static bool is_general(const Resource *need)
{
    return g_str_equal(need->name, "cpu") || g_str_equal(need->name, "memory") ||
           pool_of_stock(need->name);
}

const char *need_main(const Resources *need)
{
    for (size_t i = 0; i < need->count; i++)
        if (!is_general(&need->items[i]))
            return need->items[i].name;
    return need->count > 0 ? need->items[0].name : "";
}

bool needs_compete(const Ledger *ledger, const Resources *a, const Resources *b)
{
    for (size_t i = 0; i < a->count; i++) {
        const Resource *other = resources_find(b, a->items[i].name);
        const Stock *stock = other ? ledger_stock(ledger, other->name) : NULL;

        if (other && (!stock || stock->devices->len == 0 ||
                      stock_suitable(stock, &a->items[i]) & stock_suitable(stock, other)))
            return true;
    }
    return false;
}

bool need_reaches_further(const Ledger *ledger, const Resources *a, const Resources *b)
{
    for (size_t i = 0; i < a->count; i++) {
        const Resource *other = resources_find(b, a->items[i].name);
        const Stock *stock = other ? ledger_stock(ledger, other->name) : NULL;

        if (stock && stock_suitable(stock, &a->items[i]) & ~stock_suitable(stock, other))
            return true;
    }
    return false;
}

static Offer *offers_new(const Ledger *ledger)
{
    Offer *offers = g_new(Offer, ledger->stocks->len);

    for (guint i = 0; i < ledger->stocks->len; i++) {
        const Stock *stock = ledger->stocks->pdata[i];

        offers[i] = (Offer){stock, stock_free(stock), stock_free_devices(stock),
                            stock->shared & ~stock->drained, 0};
    }
    return offers;
}

static Offer *offer_for(Offer *offers, const Ledger *ledger, const Resource *need)
{
    return &offers[ledger_index(ledger, need->name)];
}

typedef DeviceSet Chooser(const Stock *stock, DeviceSet free, int64_t amount);

static DeviceSet choose(const Offer *offer, const Resource *need, Chooser *among_free)
{
    if (offer->stock->devices->len == 0)
        return 0;

    DeviceSet suitable = stock_suitable(offer->stock, need);
    DeviceSet shared = stock_choose_shared(offer->stock, offer->shared & suitable, need->amount);

    return shared ? shared : among_free(offer->stock, offer->devices & suitable, need->amount);
}

static bool is_short(const Offer *offer, const Resource *need)
{
    return need->amount > offer->free ||
           (offer->stock->devices->len > 0 && !choose(offer, need, stock_first_fit));
}

/* Devices that are of no use to it are left to the jobs behind it. */
static void keep_all(Offer *offer, const Resource *need)
{
    DeviceSet suitable = stock_suitable(offer->stock, need);

    offer->devices &= ~suitable;
    offer->shared &= ~suitable;
    if (offer->stock->devices->len == 0)
        offer->free = 0;
}

static bool is_short_of_any(Offer *offers, const Ledger *ledger, const Resources *need,
                            bool count_general)
{
    for (size_t i = 0; i < need->count; i++) {
        const Resource *one = &need->items[i];

        if ((count_general || !is_general(one)) && is_short(offer_for(offers, ledger, one), one))
            return true;
    }
    return false;
}

static void keep_for(Offer *offers, const Ledger *ledger, const Waiter *waiter)
{
    bool awaits_device = is_short_of_any(offers, ledger, waiter->need, false);

    for (size_t i = 0; i < waiter->need->count; i++) {
        const Resource *one = &waiter->need->items[i];
        Offer *offer = offer_for(offers, ledger, one);

        if (is_short(offer, one)) {
            keep_all(offer, one);
        } else if (awaits_device && is_general(one)) {
            continue;
        } else {
            DeviceSet chosen = choose(offer, one, placement_choose);

            offer->free -= one->amount;
            offer->devices &= ~chosen;
            offer->shared &= ~chosen;
        }
        if (!offer->kept_for)
            offer->kept_for = waiter->job_id;
    }
}

static GStrv assign_devices(Offer *offers, const Ledger *ledger, const Resources *need)
{
    GStrv ids = g_new0(char *, 1);

    for (size_t i = 0; i < need->count; i++) {
        const Offer *offer = offer_for(offers, ledger, &need->items[i]);
        const GPtrArray *devices = offer->stock->devices;
        DeviceSet chosen = choose(offer, &need->items[i], placement_choose);

        for (guint n = 0; n < devices->len; n++)
            if (chosen & device_bit(n))
                strv_append(&ids, ((Device *)devices->pdata[n])->id);
    }
    return ids;
}

const Waiter *scheduler_pick(const Ledger *ledger, const GArray *heads, GStrv *devices)
{
    g_autofree Offer *offers = offers_new(ledger);

    for (guint i = 0; i < heads->len; i++) {
        const Waiter *head = &g_array_index(heads, Waiter, i);

        if (!waiter_may_run(ledger, head))
            continue;
        if (!head->is_unready && !is_short_of_any(offers, ledger, head->need, true)) {
            *devices = assign_devices(offers, ledger, head->need);
            return head;
        }
        keep_for(offers, ledger, head);
    }
    return NULL;
}

bool scheduler_has_room(const Ledger *ledger, const Waiter *job, GStrv *devices)
{
    g_autofree Offer *offers = offers_new(ledger);

    if (!waiter_may_run(ledger, job) || is_short_of_any(offers, ledger, job->need, true))
        return false;
    if (devices)
        *devices = assign_devices(offers, ledger, job->need);
    return true;
}

GArray *scheduler_explain(const Ledger *ledger, const GArray *heads, const Waiter *job)
{
    g_autofree Offer *offers = offers_new(ledger);
    GArray *shortages = g_array_new(false, false, sizeof(Shortage));

    for (guint i = 0; i < heads->len; i++) {
        const Waiter *head = &g_array_index(heads, Waiter, i);

        if (waiter_compare(head, job) < 0 && waiter_may_run(ledger, head))
            keep_for(offers, ledger, head);
    }
    for (size_t i = 0; i < job->need->count; i++) {
        const Resource *one = &job->need->items[i];
        const Offer *offer = offer_for(offers, ledger, one);

        if (is_short(offer, one))
            g_array_append_vals(shortages, &(Shortage){offer->stock, one, offer->kept_for}, 1);
    }
    return shortages;
}
