#include "queue/rules.h"

#include <inttypes.h>

#include "queue/drains.h"
#include "queue/forecast.h"
#include "queue/line.h"

enum {
    SHORTEST_TIMEOUT_MS = 1000
};

/* The widest, since that is the one to end. */
static const json_t *find_drain(const json_t *drains, const Stock *stock)
{
    const json_t *widest = NULL;
    size_t index;
    json_t *drain;

    json_array_foreach(drains, index, drain)
        if (drain_touches(drain, stock) &&
            (!widest || !json_has(drain, "resource") ||
             (json_has(widest, "device") && !json_has(drain, "device"))))
            widest = drain;
    return widest;
}

static bool explain_drain(Explanation *why, const Standing *standing, const Stock *stock)
{
    g_autoptr(json_t) drains = drains_load(standing->store);
    const json_t *drain = find_drain(drains, stock);
    g_autofree char *words = drain ? drain_describe(drain) : NULL;

    if (!drain)
        return false;
    why->reason = stock->is_drained
                      ? g_steal_pointer(&words)
                      : g_strdup_printf("waiting for %s, since %s", stock->name, words);
    why->remedy =
        g_strdup_printf("it starts by itself once an administrator has run `chipq undrain%s%s`",
                        json_has(drain, "resource") ? " " : "",
                        json_has(drain, "resource") ? json_get_string(drain, "target") : "");
    return true;
}

static void explain_cap(Explanation *why, const Ledger *ledger, const Waiter *waiter,
                        const Resource *cap)
{
    g_autofree char *most = resource_format(cap->name, cap->amount);
    g_autofree char *wanted = resource_format(cap->name, resources_get(waiter->need, cap->name));

    why->reason = g_strdup_printf("one user may hold %s %s, and %s more would take its owner over",
                                  most, cap->name, wanted);
    why->remedy = g_strdup("it starts by itself when others of its owner's jobs have ended");
    for (guint i = 0; i < ledger->claims->len; i++) {
        const Claim *claim = ledger->claims->pdata[i];
        int64_t amount = claim->owner == waiter->owner ? resources_get(claim->need, cap->name) : 0;
        g_autofree char *much = amount ? resource_format(cap->name, amount) : NULL;

        if (much)
            explanation_add_detail(why, "its owner's job %" PRId64 " (%s) holds %s", claim->job_id,
                                   claim->job_name, much);
    }
}

bool rules_explain_bar(Explanation *why, const Standing *standing, const Waiter *waiter)
{
    const Stock *drained = ledger_find_drained(standing->ledger, waiter->need);
    const Resource *cap = waiter_find_cap(standing->ledger, waiter);

    if (drained)
        return explain_drain(why, standing, drained);
    if (cap)
        explain_cap(why, standing->ledger, waiter, cap);
    return cap != NULL;
}

void rules_detail_drains(Explanation *why, const Standing *standing, const Stock *stock)
{
    g_autoptr(json_t) drains = stock->drained ? drains_load(standing->store) : NULL;
    size_t index;
    json_t *drain;

    json_array_foreach(drains, index, drain) {
        g_autofree char *words = drain_describe(drain);

        if (drain_touches(drain, stock))
            explanation_add_detail(why, "  %s", words);
    }
}

static void detail_turn(Explanation *why, const Standing *standing, const Waiter *waiter)
{
    for (guint i = 0; i < standing->heads->len; i++) {
        const Waiter *head = &g_array_index(standing->heads, Waiter, i);

        if (head->owner == waiter->owner || head->priority != waiter->priority ||
            head->turn < waiter->turn || waiter_compare(head, waiter) > 0 ||
            !needs_compete(standing->ledger, head->need, waiter->need) ||
            !waiter_may_run(standing->ledger, head))
            continue;
        explanation_add_detail(
            why,
            "users take turns: job %" PRId64 " came later and goes first, since its owner %s %s",
            head->job_id,
            head->share.held < waiter->share.held ? "holds less" : "has waited longer for",
            need_main(head->need));
        return;
    }
}

static void detail_start(Explanation *why, int64_t starts_ms, int64_t now_ms)
{
    g_autofree char *wait = format_duration(starts_ms - now_ms);

    if (starts_ms <= now_ms)
        return;
    why->starts_ms = starts_ms;
    explanation_add_detail(why, "expected start: within %s, by the time limits of the jobs ahead",
                           wait);
}

static void detail_gap(Explanation *why, const Job *job, Gap gap)
{
    int64_t timeout_ms = gap.ms - job->spec->grace_ms;
    g_autofree char *timeout = format_duration(timeout_ms);
    g_autofree char *words =
        gap.is_barred           ? g_strdup("it may not pass its owner's own")
        : !gap.until->starts_ms ? g_strdup("no time limits tell how long resources are kept for")
        : timeout_ms < SHORTEST_TIMEOUT_MS
            ? g_strdup("too little time is left before")
            : g_strdup_printf("a --timeout below %s would let it run before", timeout);

    explanation_add_detail(why, "backfill: %s job %" PRId64, words, gap.until->job_id);
}

void rules_detail_outlook(Explanation *why, const Standing *standing, const Job *job,
                          const Waiter *waiter)
{
    const Ledger *ledger = standing->ledger;
    g_autoptr(GArray) front = line_front(standing->store, standing->heads);
    int64_t now_ms = wall_clock_ms();

    if (waiter_may_run(ledger, waiter))
        detail_turn(why, standing, waiter);
    forecast(ledger, front, now_ms);
    for (guint i = 0; i < front->len; i++) {
        if (g_array_index(front, Waiter, i).job_id != job->id)
            continue;

        Gap gap = ledger->fairness.backfill ? forecast_gap(ledger, front, i, now_ms) : (Gap){0};

        detail_start(why, g_array_index(front, Waiter, i).starts_ms, now_ms);
        if (gap.until)
            detail_gap(why, job, gap);
    }
}
