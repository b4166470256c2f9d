/* Reasons for queued jobs. */
#include <inttypes.h>

#include "base/text.h"
#include "queue/explain/explanation.h"
#include "queue/explain/hosts.h"
#include "queue/explain/yielding.h"
#include "queue/sched/displacement.h"
#include "queue/sched/forecast.h"
#include "queue/sched/host_choice.h"
#include "queue/store/dependencies.h"
#include "queue/store/drains.h"
#include "queue/store/order.h"

enum {
    MAX_HOLDERS_IN_REASON = 2,
    MAX_HOLDERS_IN_DETAILS = 16,
    MAX_HOSTS_IN_REASON = 2,
    MAX_SHORTAGES_IN_DETAILS = 32,
    /* A forecast looks at every host for every start and end. */
    MAX_FORECAST_HOSTS = 128,
    SHORTEST_TIMEOUT_MS = 1000,
};

static char *label_of(Store *store, int64_t id)
{
    g_autoptr(Job) job = store_load(store, id);

    return job ? job_label(job) : g_strdup_printf("job %" PRId64, id);
}

static Explanation explain_blocked(const WaitContext *context, const Job *job)
{
    g_autoptr(GArray) unmet = dependencies_unmet(context->store, job->id);
    int64_t first = unmet->len ? id_at(unmet, 0) : 0;
    g_autofree char *label = label_of(context->store, first);
    g_autofree char *more =
        unmet->len > 1 ? g_strdup_printf(" and %u more", unmet->len - 1) : g_strdup("");

    return (Explanation){
        .reason = g_strdup_printf(
            "waiting for %s%s to %s", label, more,
            dependencies_needs_success(context->store, job->id, first) ? "succeed" : "end"),
        .remedy = g_strdup_printf("see `chipq why %" PRId64 "`", first),
    };
}

static Explanation explain_throttled(const WaitContext *context, const Job *job)
{
    g_autoptr(Job) sweep = store_load(context->store, job->sweep);
    g_autofree char *label = label_of(context->store, job->sweep);

    if (!sweep || sweep->held || sweep->blocked)
        return (Explanation){
            .reason = g_strdup_printf("its sweep, %s, is %s", label,
                                      sweep && sweep->held ? "held" : "to follow another job"),
            .remedy = g_strdup_printf("see `chipq why %" PRId64 "`", job->sweep)};
    return (Explanation){.reason = g_strdup_printf("its sweep, %s, runs %" PRId64 " at a time",
                                                   label, sweep->spec->max_running),
                         .remedy =
                             g_strdup("it starts by itself when the earlier members have ended")};
}

/* The widest, since that is the one to end. */
static const json_t *find_drain(const json_t *drains, const Capacity *capacity)
{
    const json_t *widest = NULL;

    json_for_item(drain, drains)
        if (drain_touches(drain, capacity) &&
            (!widest || !json_has(drain, "resource") ||
             (json_has(widest, "device") && !json_has(drain, "device"))))
            widest = drain;
    return widest;
}

static bool explain_drain(Explanation *why, const WaitContext *context, const Capacity *capacity)
{
    g_autoptr(json_t) drains = drains_load(context->store);
    const json_t *drain = find_drain(drains, capacity);
    g_autofree char *words = drain ? drain_describe(drain) : NULL;

    if (!drain)
        return false;
    why->reason = capacity->is_drained
                      ? g_steal_pointer(&words)
                      : g_strdup_printf("waiting for %s, since %s", capacity->name, words);
    why->remedy =
        g_strdup_printf("it starts by itself once an administrator has run `chipq undrain%s%s`",
                        json_has(drain, "resource") ? " " : "",
                        json_has(drain, "resource") ? json_get_string(drain, "target") : "");
    return true;
}

static void explain_cap(Explanation *why, const Allocator *allocator, const PendingJob *pending,
                        const Resource *cap)
{
    g_autofree char *most = resource_format(cap->name, cap->amount);
    g_autofree char *wanted = resource_format(cap->name, resources_get(pending->need, cap->name));

    why->reason = g_strdup_printf("one user may hold %s %s, and %s more would take its owner over",
                                  most, cap->name, wanted);
    why->remedy = g_strdup("it starts by itself when others of its owner's jobs have ended");
    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];
        int64_t amount =
            allocation->owner == pending->owner ? resources_get(allocation->need, cap->name) : 0;
        g_autofree char *much = amount ? resource_format(cap->name, amount) : NULL;

        if (much)
            explanation_add_detail(why, "its owner's job %" PRId64 " (%s) holds %s",
                                   allocation->job_id, allocation->job_name, much);
    }
}

/* For a job that a drain or its owner's cap keeps from running. Returns false for any other. */
static bool explain_drain_or_cap(Explanation *why, const WaitContext *context,
                                 const PendingJob *pending)
{
    const Capacity *drained = allocator_find_drained(context->allocator, pending->need);
    const Resource *cap = pending_find_cap(context->allocator, pending);

    if (drained)
        return explain_drain(why, context, drained);
    if (cap)
        explain_cap(why, context->allocator, pending, cap);
    return cap != NULL;
}

static bool drain_adds_to(const json_t *drain, const char *pool, const Shortage *shortage)
{
    if (!shortage->host)
        return drain_touches(drain, shortage->capacity);
    return drain_is_on(drain, pool, shortage->host->node->name) &&
           g_strcmp0(json_get_string(drain, "resource"), shortage->capacity->name) == 0;
}

static void detail_drains(Explanation *why, const WaitContext *context, const Job *job,
                          const Shortage *shortage)
{
    g_autoptr(json_t) drains = shortage->capacity->drained ? drains_load(context->store) : NULL;

    json_for_item(drain, drains) {
        g_autofree char *words = drain_describe(drain);

        if (drain_adds_to(drain, pool_of_need(job->need), shortage))
            explanation_add_detail(why, "  %s", words);
    }
}

static void detail_fair_share(Explanation *why, const WaitContext *context,
                              const PendingJob *pending)
{
    for (guint i = 0; i < context->heads->len; i++) {
        const PendingJob *head = pending_at(context->heads, i);

        if (head->owner == pending->owner || head->priority != pending->priority ||
            head->sequence < pending->sequence || pending_compare(head, pending) > 0 ||
            !needs_compete(context->allocator, head->need, pending->need) ||
            !pending_may_run(context->allocator, head))
            continue;
        explanation_add_detail(
            why,
            "users take turns: job %" PRId64 " came later and goes first, since its owner %s %s",
            head->job_id,
            head->share.held < pending->share.held ? "holds less" : "has waited longer for",
            need_main(head->need));
        return;
    }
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

/* Who goes first by fair share, when the job is to start, and whether it could be backfilled. */
static void detail_outlook(Explanation *why, const WaitContext *context, const Job *job,
                           const PendingJob *pending)
{
    const Allocator *allocator = context->allocator;
    g_autoptr(GArray) front =
        store_list_front(context->store, context->heads, pool_of_need(job->need));
    int64_t now_ms = wall_clock_ms();

    if (pending_may_run(allocator, pending))
        detail_fair_share(why, context, pending);
    forecast(allocator, front, now_ms);
    for (guint i = 0; i < front->len; i++) {
        if (pending_at(front, i)->job_id != job->id)
            continue;

        int64_t starts_ms = pending_at(front, i)->starts_ms;
        g_autofree char *wait = format_duration(starts_ms - now_ms);
        Gap gap = allocator->fairness.backfill && !job->need->hosts
                      ? forecast_gap(allocator, front, i, now_ms)
                      : (Gap){0};

        if (starts_ms > now_ms) {
            why->starts_ms = starts_ms;
            explanation_add_detail(
                why, "expected start: within %s, by the time limits of the jobs ahead", wait);
        }
        if (gap.until)
            detail_gap(why, job, gap);
    }
}

static bool has_outlook(const WaitContext *context, const Resources *need)
{
    const HostPool *pool = allocator_hosts(context->allocator, pool_of_need(need));

    return pool ? pool->count <= MAX_FORECAST_HOSTS : !pool_of_need(need) && !context->has_notice;
}

static const Shortage *shortage_at(const GArray *shortages, guint index)
{
    return &g_array_index(shortages, Shortage, index);
}

static const Allocator *allocator_of(const WaitContext *context, const Shortage *shortage)
{
    return shortage->host ? shortage->host->allocator : context->allocator;
}

/* "gpu", "gpu (A100, number 2 or 3)", or "gpu on ws1". */
static char *describe_wanted(const Shortage *shortage)
{
    g_autofree char *label = capacity_label(shortage->capacity);
    GString *what = g_string_new(label);
    g_autofree char *which = capacity_describe_suitable(shortage->capacity, shortage->need);

    if (which)
        g_string_append_printf(what, " (%s)", which);
    if (shortage->host)
        g_string_append_printf(what, " on %s", shortage->host->node->name);
    return g_string_free(what, false);
}

static bool is_in_the_way(const Allocation *allocation, const Capacity *capacity,
                          DeviceSet suitable)
{
    bool has_any = false;

    for (guint i = 0; i < capacity->devices->len; i++) {
        if (!allocation_has_device(allocation, ((Device *)capacity->devices->pdata[i])->id))
            continue;
        if (suitable & device_bit(i))
            return true;
        has_any = true;
    }
    return !has_any && resources_get(allocation->need, capacity->name) > 0;
}

/* Jobs first, then processes outside chipq, each once. */
static GStrv list_holders(const Allocator *allocator, const Shortage *shortage)
{
    const Capacity *capacity = shortage->capacity;
    DeviceSet suitable = capacity_suitable(capacity, shortage->need);
    GStrv holders = g_new0(char *, 1);

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (is_in_the_way(allocation, capacity, suitable)) {
            g_autofree char *label =
                g_strdup_printf("job %" PRId64 " (%s)", allocation->job_id, allocation->job_name);

            strv_append(&holders, label);
        }
    }
    for (guint i = 0; i < capacity->devices->len; i++) {
        const Device *device = capacity->devices->pdata[i];

        if (capacity->outside & suitable & device_bit(i) &&
            !g_strv_contains((const char *const *)holders, device->holder))
            strv_append(&holders, device->holder);
    }
    return holders;
}

static void summarise(GString *reason, const WaitContext *context, const Shortage *shortage)
{
    g_auto(GStrv) holders = list_holders(allocator_of(context, shortage), shortage);
    guint count = g_strv_length(holders);
    g_autofree char *what = describe_wanted(shortage);

    g_string_append_printf(reason, "%s%s", reason->len ? "; and for " : "waiting for ", what);
    for (guint i = 0; i < MIN(count, MAX_HOLDERS_IN_REASON); i++)
        g_string_append_printf(reason, "%s%s", i ? " and " : ", held by ", holders[i]);
    if (count > MAX_HOLDERS_IN_REASON)
        g_string_append_printf(reason, " and %u more", count - MAX_HOLDERS_IN_REASON);
    /* Otherwise it would be baffling to wait for something that is free. */
    if (shortage->kept_for &&
        capacity_free_for(shortage->capacity, shortage->need) >= shortage->need->amount) {
        g_autofree char *label = label_of(context->store, shortage->kept_for);

        g_string_append_printf(reason, ", kept for the earlier %s", label);
    }
}

static json_t *detail_jobs(Explanation *why, const WaitContext *context, const Job *job,
                           const Shortage *shortage)
{
    const Allocator *allocator = allocator_of(context, shortage);
    const Capacity *capacity = shortage->capacity;
    json_t *holders = json_array();

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];
        int64_t amount = resources_get(allocation->need, capacity->name);
        int64_t held_ms = MAX(wall_clock_ms() - allocation->since_ms, 0);

        if (amount == 0)
            continue;

        g_autofree char *much = capacity_is_local(capacity)
                                    ? resource_format(capacity->name, amount)
                                    : capacity_label(capacity);
        g_autofree char *age = format_duration(held_ms);

        if (json_array_size(holders) < MAX_HOLDERS_IN_DETAILS) {
            explanation_add_detail(why, "  job %" PRId64 " (%s) has held %s for %s",
                                   allocation->job_id, allocation->job_name, much, age);
            detail_yielding(why, context->allocator, job, allocation->job_id);
        }
        json_array_append_new(
            holders, json_pack("{s:I, s:s, s:o, s:o}", "id", (json_int_t)allocation->job_id, "name",
                               allocation->job_name, "amount", json_thousandths(amount), "seconds",
                               json_thousandths(held_ms)));
    }
    return holders;
}

static json_t *detail_outsiders(Explanation *why, const Capacity *capacity)
{
    json_t *outsiders = json_array();

    for (guint i = 0; i < capacity->devices->len; i++) {
        const Device *device = capacity->devices->pdata[i];

        if (!(capacity->outside & device_bit(i)))
            continue;

        g_autofree char *number = device_number(device);

        explanation_add_detail(why, "  %s %s is held outside chipq by %s", capacity->name, number,
                               device->holder);
        json_array_append_new(outsiders,
                              json_pack("{s:s, s:s}", "device", device->id, "by", device->holder));
    }
    return outsiders;
}

/* For the job that waits for an outsider, and for those behind it. */
static void detail_outsider_wait(Explanation *why, const Allocator *allocator,
                                 const Shortage *shortage)
{
    const Capacity *capacity = shortage->capacity;
    g_autofree char *wait = format_duration(allocator->outsider_wait_ms);

    if (capacity->lasting && !capacity_fits_without(capacity, shortage->need, capacity->lasting))
        explanation_add_detail(why,
                               "  that has lasted for more than %s, the pool's outsider_wait, so "
                               "later jobs may use the other devices",
                               wait);
    else if (capacity->outside & ~capacity->lasting)
        explanation_add_detail(why,
                               "  once that has lasted for %s, the pool's outsider_wait, a job "
                               "that needs those keeps no others from later jobs",
                               wait);
}

static json_t *detail_shortage(Explanation *why, const WaitContext *context, const Job *job,
                               const Shortage *shortage)
{
    const Capacity *capacity = shortage->capacity;
    int64_t free = capacity_free_for(capacity, shortage->need);
    g_autofree char *wanted = describe_wanted(shortage);
    g_autofree char *need = resource_format(capacity->name, shortage->need->amount);
    g_autofree char *unused = resource_format(capacity->name, free);
    g_autofree char *total = resource_format(capacity->name, capacity->total);
    bool scattered = free >= shortage->need->amount && !shortage->kept_for;
    const char *how =
        capacity->aligned ? ", but not next to each other" : ", but as parts of several";
    g_autofree char *what = capacity_label(capacity);

    if (capacity_is_local(capacity))
        explanation_add_detail(why, "%s: needs %s, with %s of %s free%s", wanted, need, unused,
                               total, scattered ? how : "");

    json_t *holders = detail_jobs(why, context, job, shortage);
    json_t *outsiders = detail_outsiders(why, capacity);
    const char *fewer =
        inventory_why_fewer(allocator_of(context, shortage)->inventory, capacity->name);

    detail_outsider_wait(why, allocator_of(context, shortage), shortage);
    detail_drains(why, context, job, shortage);
    if (fewer && !capacity->configured)
        explanation_add_detail(why, "  %s", fewer);
    if (shortage->kept_for) {
        g_autofree char *label = label_of(context->store, shortage->kept_for);

        explanation_add_detail(why, "  %s is earlier in line and needs it too", label);
    }
    return json_pack("{s:s, s:s*, s:o, s:o, s:o, s:o, s:o, s:o}", "resource", what, "host",
                     shortage->host ? shortage->host->node->name : NULL, "need",
                     json_thousandths(shortage->need->amount), "free", json_thousandths(free),
                     "total", json_thousandths(capacity->total), "holders", holders, "outside",
                     outsiders, "kept_for",
                     shortage->kept_for ? json_integer(shortage->kept_for) : json_null());
}

/* A job that wants none of the same resources is in another line. */
static bool is_rival(const WaitContext *context, const PendingJob *head, const PendingJob *pending)
{
    return !head->is_follower && needs_compete(context->allocator, head->need, pending->need) &&
           pending_may_run(context->allocator, head);
}

/* Of another user's request class, when users' jobs start alternately. */
static int64_t count_ahead_by_share(Store *store, const PendingJob *head, const PendingJob *pending,
                                    int64_t own_ahead)
{
    int64_t higher = store_count_ahead(store, head, pending->priority, 0);
    int64_t equal = store_count_ahead(store, head, pending->priority, G_MAXINT64) - higher;

    return higher + MIN(equal, own_ahead + (pending_compare(head, pending) < 0));
}

static int64_t find_place(const WaitContext *context, const PendingJob *pending)
{
    const PendingJob *heads = (const PendingJob *)context->heads->data;
    bool has_fair_share = pending_has_fair_share(context->allocator, pending);
    int64_t in_order = 0;
    int64_t by_share = 0;

    for (guint i = 0; i < context->heads->len; i++)
        if ((!has_fair_share || heads[i].owner == pending->owner) &&
            is_rival(context, &heads[i], pending))
            in_order +=
                store_count_ahead(context->store, &heads[i], pending->priority, pending->sequence);
    for (guint i = 0; has_fair_share && i < context->heads->len; i++)
        if (heads[i].owner != pending->owner && is_rival(context, &heads[i], pending))
            by_share += count_ahead_by_share(context->store, &heads[i], pending, in_order);
    return 1 + in_order + by_share;
}

static int64_t top_priority(const WaitContext *context, const Resources *need)
{
    const GArray *heads = context->heads;

    for (guint i = 0; i < heads->len; i++)
        if (needs_compete(context->allocator, pending_at(heads, i)->need, need))
            return pending_at(heads, i)->priority;
    return 0;
}

static char *suggest_remedy(const WaitContext *context, const Job *job, const GArray *shortages)
{
    int64_t to_beat = top_priority(context, job->need);

    /* Of several hosts, the first is the one that it waits for. */
    for (guint i = 0; i < shortages->len; i++)
        if (shortage_at(shortages, i)->capacity->outside &&
            shortage_at(shortages, i)->host == shortage_at(shortages, 0)->host)
            return g_strdup("it starts by itself once that process lets go of the device");
    for (guint i = 0; i < shortages->len; i++)
        if (shortage_at(shortages, i)->kept_for && to_beat < SPEC_MAX_PRIORITY)
            return g_strdup_printf("it starts by itself; %s: chipq priority %" PRId64 " %" PRId64,
                                   context->may_raise || to_beat < 0
                                       ? "to go first"
                                       : "an administrator can put it first",
                                   job->id, to_beat + 1);
    return g_strdup("it starts by itself when a holder ends or is stopped");
}

static bool stands_back(const WaitContext *context, const PendingJob *pending)
{
    for (guint i = 0; i < context->heads->len; i++) {
        const PendingJob *head = pending_at(context->heads, i);

        if (head->stands_back && head->owner == pending->owner &&
            head->priority >= pending->priority &&
            g_strcmp0(pool_of_need(head->need), pool_of_need(pending->need)) == 0)
            return true;
    }
    return false;
}

/* For a job that is short of nothing. */
static const char *describe_last_step(const WaitContext *context, const PendingJob *pending)
{
    if (context->is_unready)
        return context->progress ? context->progress : "being prepared";
    if (displacement_is_under_way(context->allocator, pool_of_need(pending->need)) ||
        stands_back(context, pending))
        return "waiting while room is made for a job that is ahead of it";
    for (guint i = 0; i < context->heads->len; i++)
        if (pending_at(context->heads, i)->job_id == pending->job_id)
            return "about to start";
    for (guint i = 0; i < context->heads->len; i++)
        if (pending_at(context->heads, i)->is_unready)
            return "waiting for earlier jobs to be prepared";
    return "about to start";
}

static bool begins_host(const GArray *shortages, guint index)
{
    return shortage_at(shortages, index)->host !=
           (index ? shortage_at(shortages, index - 1)->host : NULL);
}

/* How many of the hosts that lack something must come free, and whether it could do with others. */
static int64_t count_awaited_hosts(const WaitContext *context, const Resources *need,
                                   const GArray *shortages, bool *has_choice)
{
    g_autoptr(GPtrArray) candidates =
        hosts_list_candidates(allocator_hosts(context->allocator, pool_of_need(need)), need->hosts);
    int64_t busy = 0;
    int64_t answered = 0;

    for (guint i = 0; i < shortages->len; i++)
        busy += begins_host(shortages, i);
    for (guint i = 0; candidates && i < candidates->len; i++)
        answered += ((PoolHost *)candidates->pdata[i])->node->inventory != NULL;
    *has_choice = busy > 0 && answered > need->hosts->count;
    return MIN(need->hosts->count - (answered - busy), busy);
}

static Explanation explain_holders(const WaitContext *context, const Job *job,
                                   const GArray *shortages)
{
    GString *reason = g_string_new(NULL);
    bool has_choice = false;
    int64_t awaited =
        job->need->hosts ? count_awaited_hosts(context, job->need, shortages, &has_choice) : 0;
    int64_t more = awaited - MAX_HOSTS_IN_REASON;

    for (guint i = 0, hosts = 0; i < shortages->len; i++) {
        hosts += begins_host(shortages, i);
        if (hosts <= CLAMP(awaited, 1, MAX_HOSTS_IN_REASON))
            summarise(reason, context, shortage_at(shortages, i));
    }
    if (more > 0)
        g_string_append_printf(reason, "; and for %" PRId64 " more host%s", more, plural(more));
    else if (has_choice)
        g_string_append(reason, awaited > 1 ? "; or for other hosts" : "; or for another host");
    return (Explanation){.reason = g_string_free(reason, false),
                         .remedy = suggest_remedy(context, job, shortages)};
}

/* Its cluster has as many jobs to place as the pool allows, or the next slot is another's. */
static Explanation explain_slot(const WaitContext *context, const Job *job, const Shortage *slot)
{
    int64_t ahead = slot->kept_for;

    for (guint i = context->allocator->allocations->len; i-- > 0;) {
        const Allocation *allocation = context->allocator->allocations->pdata[i];

        if (resources_find(allocation->need, slot->capacity->name))
            ahead = allocation->job_id;
    }

    g_autofree char *label = label_of(context->store, ahead);

    return (Explanation){
        .reason =
            g_strdup_printf("waiting for the pool %s to place %s", pool_of_need(job->need), label),
        .remedy = g_strdup_printf("it starts by itself; see `chipq why %" PRId64 "`", ahead)};
}

static Explanation explain_shortages(const WaitContext *context, const Job *job,
                                     const PendingJob *pending, bool in_full)
{
    g_autoptr(GArray) shortages = scheduler_explain(context->allocator, context->heads, pending);

    /* A named TPU says more than a slot, which comes before it. */
    if (shortages->len > 1 && pool_of_capacity(shortage_at(shortages, 0)->capacity->name))
        g_array_remove_index(shortages, 0);

    const Shortage *first = shortages->len > 0 ? shortage_at(shortages, 0) : NULL;
    bool is_remote = first && pool_of_capacity(first->capacity->name);
    Explanation why = {0};
    bool lacks_hosts = job->need->hosts && explain_missing_hosts(&why, context, job->need);

    if (!lacks_hosts && !first)
        why.reason = g_strdup(describe_last_step(context, pending));
    else if (!lacks_hosts)
        why = is_remote ? explain_slot(context, job, first)
                        : explain_holders(context, job, shortages);
    explain_room_being_made(&why, context->allocator, job);
    why.progress = g_strdup(context->progress);
    if (!in_full)
        return why;
    why.place = find_place(context, pending);
    why.shortages = json_array();
    explanation_add_detail(&why, "place in line: %" PRId64, why.place);
    if (why.progress && shortages->len > 0)
        explanation_add_detail(&why, "meanwhile: %s", why.progress);
    for (guint i = 0; !is_remote && i < MIN(shortages->len, MAX_SHORTAGES_IN_DETAILS); i++)
        json_array_append_new(why.shortages,
                              detail_shortage(&why, context, job, shortage_at(shortages, i)));
    if (job->need->hosts)
        detail_unusable_hosts(&why, context, job->need);
    return why;
}

static Explanation explain_error(const char *prefix, const Error *error)
{
    return (Explanation){.reason = g_strconcat(prefix, error->message, NULL),
                         .remedy = g_strdup(error->remedy)};
}

static Explanation explain_pause(const WaitContext *context, const Job *job, bool in_full)
{
    g_autoptr(StoredAttempt) last = store_load_attempt(context->store, job->id, job->attempts);
    bool has_failed = last && last->outcome.cause != CAUSE_PREEMPTION;
    g_autofree char *left = format_duration(MAX(job->resume_ms - wall_clock_ms(), 1000));
    g_autofree char *first = has_failed ? g_strdup_printf("see `chipq logs %" PRId64 "`", job->id)
                                        : g_strdup("it goes on by itself");
    Explanation why = {
        .reason = g_strconcat("pausing before it runs again, since it keeps ",
                              has_failed ? "failing at once" : "being preempted", NULL),
        .remedy =
            g_strdup_printf("%s; to end the pause now: chipq release %" PRId64, first, job->id)};

    if (in_full)
        explanation_add_detail(&why, "it is back in line in %s", left);
    return why;
}

static Explanation explain_obstacle(const WaitContext *context, const Job *job, bool in_full)
{
    g_autoptr(Error) misfit = NULL;

    if (job->held)
        return (Explanation){.reason = g_strdup("held"),
                             .remedy = g_strdup_printf("chipq release %" PRId64, job->id)};
    if (job->blocked)
        return explain_blocked(context, job);
    if (job->throttled)
        return explain_throttled(context, job);
    if (job->resume_ms)
        return explain_pause(context, job, in_full);
    if (context->trouble)
        return explain_error("the server cannot start jobs: ", context->trouble);
    if (context->driver_trouble)
        return explain_error("waiting, since ", context->driver_trouble);
    if (!allocator_could_fit(context->allocator, job->need, 1, &misfit))
        return explain_error("no longer fits: ", misfit);

    PendingJob pending = {job->id, job->priority, job->sequence, job->need, .owner = job->owner};
    Explanation why = {0};

    fair_share_load(context->store, context->allocator, &pending);
    if (!explain_drain_or_cap(&why, context, &pending))
        why = explain_shortages(context, job, &pending, in_full);
    if (in_full && has_outlook(context, job->need))
        detail_outlook(&why, context, job, &pending);
    if (context->has_notice && !pool_of_need(job->need))
        explanation_restate(
            &why, g_strdup("this host has notice of its preemption, so nothing starts on it"),
            g_strdup("it starts by itself once the notice is lifted; after a restart of the host, "
                     "run `chipq server start`"));
    return why;
}

/* Why a job that has run is queued once more, where its reason does not say. */
static void detail_last_attempt(Explanation *why, const WaitContext *context, const Job *job)
{
    g_autoptr(StoredAttempt) last = store_load_attempt(context->store, job->id, job->attempts);

    if (last && last->outcome.is_displaced) {
        explanation_add_detail(why, "attempt %d %s, which cost it neither its place nor a retry",
                               last->number, last->outcome.detail);
    } else if (last && job->retries_used > 0) {
        g_auto(Explanation) its = explain_outcome(job, &last->outcome);

        explanation_add_detail(why, "attempt %d: %s", last->number, its.reason);
        detail_repeats(why, &last->outcome);
    }
}

Explanation explain_wait(const WaitContext *context, const Job *job, bool in_full)
{
    Explanation why = explain_obstacle(context, job, in_full);

    if (in_full && job->attempts > 0)
        detail_last_attempt(&why, context, job);
    return why;
}
