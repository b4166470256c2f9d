#include "queue/sched/forecast.h"

enum {
    /* Each costs a look at every host. */
    MAX_FORECAST_ENDS = 2 * MAX_DEVICES
};

/* The first of each request class that has not started yet, and those that keep hosts. Their needs
 * are borrowed. */
static GArray *list_heads(const Allocator *allocator, const GArray *front)
{
    GArray *heads = g_array_new(false, false, sizeof(PendingJob));
    g_autoptr(GHashTable) classes = g_hash_table_new(g_int_hash, g_int_equal);

    for (guint i = 0; i < front->len; i++) {
        PendingJob head = *pending_at(front, i);
        int before = GPOINTER_TO_INT(g_hash_table_lookup(classes, &head.request_class));

        if (head.starts_ms || before >= pending_most_keepers(allocator, &head))
            continue;
        g_hash_table_insert(classes, &pending_at(front, i)->request_class,
                            GINT_TO_POINTER(before + 1)); /* NOLINT(performance-no-int-to-ptr) */
        head.stands_for = before > 0;
        head.is_unready = false;
        if (pending_has_fair_share(allocator, &head))
            head.share.held = pending_part_held(allocator, &head);
        g_array_append_val(heads, head);
    }
    g_array_sort(heads, pending_compare);
    return heads;
}

static void start(Allocator *allocator, GArray *front, const PendingJob *next, Assignment given,
                  int64_t now_ms)
{
    int64_t last_served = 0;

    for (guint i = 0; i < front->len; i++)
        last_served = MAX(last_served, pending_at(front, i)->share.served);
    for (guint i = 0; i < front->len; i++) {
        PendingJob *pending = pending_at(front, i);

        if (pending->job_id == next->job_id)
            pending->starts_ms = now_ms;
        if (pending_has_fair_share(allocator, pending) && pending->owner == next->owner &&
            g_str_equal(need_main(pending->need), need_main(next->need)))
            pending->share.served = last_served + 1;
    }
    allocator_add(allocator, (Allocation){.job_id = next->job_id,
                                          .need = resources_copy(next->need),
                                          .devices = given.devices,
                                          .hosts = given.hosts,
                                          .owner = next->owner,
                                          .ends_ms = next->span_ms ? now_ms + next->span_ms : 0});
}

/* Returns when that is, or 0 if none has an end. */
static int64_t end_next_allocation(Allocator *allocator)
{
    int64_t soonest = 0;

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->ends_ms && (!soonest || allocation->ends_ms < soonest))
            soonest = allocation->ends_ms;
    }
    allocator_expire(allocator, soonest);
    return soonest;
}

static void play(Allocator *allocator, GArray *front, int64_t now_ms)
{
    for (;;) {
        g_autoptr(GArray) heads = list_heads(allocator, front);
        Assignment given = {0};
        const PendingJob *next = scheduler_pick(allocator, heads, &given);
        int64_t ends_ms = next || heads->len == 0 ? 0 : end_next_allocation(allocator);

        if (next)
            start(allocator, front, next, given, now_ms);
        if (next ? next->hides_more : ends_ms == 0)
            return;
        now_ms = MAX(now_ms, ends_ms);
    }
}

void forecast(const Allocator *allocator, GArray *front, int64_t now_ms)
{
    g_autoptr(Allocator) future = allocator_copy(allocator);
    g_autoptr(GArray) played = g_array_new(false, false, sizeof(PendingJob));

    g_array_append_vals(played, front->data, front->len);
    play(future, played, now_ms);
    for (guint i = 0; i < front->len; i++)
        pending_at(front, i)->starts_ms = pending_at(played, i)->starts_ms;
}

Gap forecast_gap(const Allocator *allocator, const GArray *front, guint index, int64_t now_ms)
{
    const PendingJob *job = pending_at(front, index);
    /* What a user holds counts against their other jobs, which others would then pass. */
    bool owner_counts = allocator->fairness.take_turns || allocator->fairness.user_cap->count > 0;
    const PendingJob *until = NULL;

    if (!scheduler_has_room(allocator, job, NULL))
        return (Gap){0};
    for (const PendingJob *earlier = pending_at(front, 0); earlier < job; earlier++) {
        if (!needs_compete(allocator, earlier->need, job->need) ||
            !pending_may_run(allocator, earlier) || pending_is_held_up(allocator, earlier))
            continue;
        if (owner_counts && earlier->owner == job->owner)
            return (Gap){earlier, .is_barred = true};
        /* One whose start is unknown follows those ahead, unless other devices will do for it. */
        if (!until ||
            (earlier->starts_ms ? earlier->starts_ms < until->starts_ms
                                : need_reaches_further(allocator, earlier->need, until->need)))
            until = earlier;
    }
    return (Gap){until, .ms = until && until->starts_ms ? until->starts_ms - now_ms : 0};
}

static int compare_starts(const void *a, const void *b)
{
    const Allocation *left = *(const Allocation *const *)a;
    const Allocation *right = *(const Allocation *const *)b;

    return (left->since_ms > right->since_ms) - (left->since_ms < right->since_ms);
}

/* Of the allocations with devices on this machine, or with hosts in that pool. Oldest first. */
static GPtrArray *list_holders(const Allocator *allocator, const char *pool)
{
    GPtrArray *holders = g_ptr_array_new();

    for (guint i = 0; i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];

        if (g_strcmp0(pool_of_need(allocation->need), pool) == 0 &&
            (allocation->hosts || (allocation->devices && *allocation->devices)))
            g_ptr_array_add(holders, allocation);
    }
    g_ptr_array_sort(holders, compare_starts);
    return holders;
}

/* False if it needs a resource that there is none of. */
static bool drop_counts(const Allocator *allocator, Resources *need)
{
    for (size_t i = need->count; i-- > 0;) {
        const Capacity *capacity = allocator_capacity(allocator, need->items[i].name);

        if (!capacity)
            return false;
        if (capacity->devices->len == 0)
            resources_remove(need, capacity->name);
    }
    return true;
}

bool forecast_assignment(const Allocator *allocator, const PendingJob *job, Assignment *given)
{
    g_autoptr(Resources) wanted = resources_copy(job->need);
    PendingJob alone = {.need = wanted, .owner = job->owner};

    if (!wanted->hosts && !drop_counts(allocator, wanted))
        return false;
    if (scheduler_has_room(allocator, &alone, given))
        return true;
    if (!pending_may_run(allocator, &alone))
        return false;

    g_autoptr(Allocator) future = allocator_copy(allocator);
    g_autoptr(GPtrArray) holders = list_holders(allocator, pool_of_need(wanted));

    for (guint i = 0; i < MIN(holders->len, MAX_FORECAST_ENDS); i++) {
        allocator_release(future, ((Allocation *)holders->pdata[i])->job_id);
        if (scheduler_has_room(future, &alone, given))
            return true;
    }
    return false;
}
