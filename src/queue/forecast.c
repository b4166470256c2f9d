#include "queue/forecast.h"

static Waiter *at(const GArray *list, guint index)
{
    return &g_array_index(list, Waiter, index);
}

/* The first of each lane that has not started yet. Their needs are borrowed. */
static GArray *list_heads(const Ledger *ledger, const GArray *front)
{
    GArray *heads = g_array_new(false, false, sizeof(Waiter));
    g_autoptr(GHashTable) lanes = g_hash_table_new(g_int_hash, g_int_equal);

    for (guint i = 0; i < front->len; i++) {
        Waiter head = *at(front, i);

        if (head.starts_ms || !g_hash_table_add(lanes, &at(front, i)->lane))
            continue;
        head.is_unready = false;
        if (waiter_takes_turns(ledger, &head))
            head.share.held = waiter_part_held(ledger, &head);
        g_array_append_val(heads, head);
    }
    g_array_sort(heads, waiter_compare);
    return heads;
}

static void start(Ledger *ledger, GArray *front, const Waiter *next, GStrv devices, int64_t now_ms)
{
    int64_t last_served = 0;

    for (guint i = 0; i < front->len; i++)
        last_served = MAX(last_served, at(front, i)->share.served);
    for (guint i = 0; i < front->len; i++) {
        Waiter *waiter = at(front, i);

        if (waiter->job_id == next->job_id)
            waiter->starts_ms = now_ms;
        if (waiter_takes_turns(ledger, waiter) && waiter->owner == next->owner &&
            g_str_equal(need_main(waiter->need), need_main(next->need)))
            waiter->share.served = last_served + 1;
    }
    ledger_enter(ledger, (Claim){.job_id = next->job_id,
                                 .need = resources_copy(next->need),
                                 .devices = devices,
                                 .owner = next->owner,
                                 .ends_ms = next->span_ms ? now_ms + next->span_ms : 0});
}

/* Returns when that is, or 0 if none has an end. */
static int64_t end_next_claim(Ledger *ledger)
{
    int64_t soonest = 0;

    for (guint i = 0; i < ledger->claims->len; i++) {
        const Claim *claim = ledger->claims->pdata[i];

        if (claim->ends_ms && (!soonest || claim->ends_ms < soonest))
            soonest = claim->ends_ms;
    }
    ledger_expire(ledger, soonest);
    return soonest;
}

static void play(Ledger *ledger, GArray *front, int64_t now_ms)
{
    for (;;) {
        g_autoptr(GArray) heads = list_heads(ledger, front);
        GStrv devices = NULL;
        const Waiter *next = scheduler_pick(ledger, heads, &devices);
        int64_t ends_ms = next || heads->len == 0 ? 0 : end_next_claim(ledger);

        if (next)
            start(ledger, front, next, devices, now_ms);
        if (next ? next->hides_more : ends_ms == 0)
            return;
        now_ms = MAX(now_ms, ends_ms);
    }
}

void forecast(const Ledger *ledger, GArray *front, int64_t now_ms)
{
    g_autoptr(Ledger) future = ledger_copy(ledger);
    g_autoptr(GArray) played = g_array_new(false, false, sizeof(Waiter));

    g_array_append_vals(played, front->data, front->len);
    play(future, played, now_ms);
    for (guint i = 0; i < front->len; i++)
        at(front, i)->starts_ms = at(played, i)->starts_ms;
}

Gap forecast_gap(const Ledger *ledger, const GArray *front, guint index, int64_t now_ms)
{
    const Waiter *job = at(front, index);
    /* What a user holds counts against their other jobs, which others would then pass. */
    bool owner_counts = ledger->fairness.take_turns || ledger->fairness.user_cap->count > 0;
    const Waiter *until = NULL;

    if (!scheduler_has_room(ledger, job, NULL))
        return (Gap){0};
    for (const Waiter *earlier = at(front, 0); earlier < job; earlier++) {
        if (!needs_compete(ledger, earlier->need, job->need) || !waiter_may_run(ledger, earlier))
            continue;
        if (owner_counts && earlier->owner == job->owner)
            return (Gap){earlier, .is_barred = true};
        /* One whose start is unknown comes after those ahead, unless other devices will do for it.
         */
        if (!until ||
            (earlier->starts_ms ? earlier->starts_ms < until->starts_ms
                                : need_reaches_further(ledger, earlier->need, until->need)))
            until = earlier;
    }
    return (Gap){until, .ms = until && until->starts_ms ? until->starts_ms - now_ms : 0};
}

static Claim *find_oldest_holder(const Ledger *ledger)
{
    Claim *oldest = NULL;

    for (guint i = 0; i < ledger->claims->len; i++) {
        Claim *claim = ledger->claims->pdata[i];

        claim->ends_ms = 0;
        if (claim->devices && *claim->devices && (!oldest || claim->since_ms < oldest->since_ms))
            oldest = claim;
    }
    return oldest;
}

GStrv forecast_devices(const Ledger *ledger, const Waiter *job)
{
    g_autoptr(Resources) wanted = resources_copy(job->need);
    Waiter alone = {.need = wanted, .owner = job->owner};
    GStrv devices = NULL;

    for (size_t i = 0; i < job->need->count; i++) {
        const Stock *stock = ledger_stock(ledger, job->need->items[i].name);

        if (!stock)
            return NULL;
        if (stock->devices->len == 0)
            resources_remove(wanted, stock->name);
    }
    if (wanted->count == 0)
        return g_new0(char *, 1);

    g_autoptr(Ledger) future = ledger_copy(ledger);

    for (Claim *oldest;
         !scheduler_has_room(future, &alone, &devices) && (oldest = find_oldest_holder(future));) {
        oldest->ends_ms = 1;
        ledger_expire(future, 1);
    }
    return devices;
}
