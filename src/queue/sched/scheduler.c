#include "queue/sched/scheduler.h"

#include "queue/sched/host_choice.h"

/* One walk down the line. */
typedef struct {
    const Allocator *allocator;
    Offer *offers;
    HostOffers *host_offers; /* NULL until a job needs hosts */
    GPtrArray *candidates;   /* the hosts of the job at hand, if it needs any */
} LineWalk;

static void pending_clear(void *pending)
{
    resources_free(((PendingJob *)pending)->need);
}

GArray *pending_list_new(void)
{
    GArray *list = g_array_new(false, false, sizeof(PendingJob));

    g_array_set_clear_func(list, pending_clear);
    return list;
}

int pending_compare(const void *a, const void *b)
{
    const PendingJob *left = a;
    const PendingJob *right = b;

    if (left->priority != right->priority)
        return left->priority > right->priority ? -1 : 1;
    if (left->share.held != right->share.held)
        return left->share.held < right->share.held ? -1 : 1;
    if (left->share.served != right->share.served)
        return left->share.served < right->share.served ? -1 : 1;
    return (left->sequence > right->sequence) - (left->sequence < right->sequence);
}

const Resource *pending_find_cap(const Allocator *allocator, const PendingJob *pending)
{
    const Resources *caps = allocator->fairness.user_cap;

    for (size_t i = 0; i < caps->count; i++) {
        const Resource *cap = &caps->items[i];
        int64_t wanted = resources_get(pending->need, cap->name);

        if (wanted > 0 &&
            allocator_held_by(allocator, pending->owner, cap->name) > cap->amount - wanted)
            return cap;
    }
    return NULL;
}

static bool may_run_apart_from_hosts(const Allocator *allocator, const PendingJob *pending)
{
    return allocator_items_could_fit(allocator, pending->need, 1, NULL) &&
           !allocator_find_drained(allocator, pending->need) &&
           !pending_find_cap(allocator, pending);
}

static GPtrArray *list_candidates(const Allocator *allocator, const Resources *need)
{
    return hosts_list_candidates(allocator_hosts(allocator, pool_of_need(need)), need->hosts);
}

bool pending_may_run(const Allocator *allocator, const PendingJob *pending)
{
    g_autoptr(GPtrArray) candidates =
        pending->need->hosts ? list_candidates(allocator, pending->need) : NULL;

    return (candidates || !pending->need->hosts) && may_run_apart_from_hosts(allocator, pending);
}

int64_t pending_most_keepers(const Allocator *allocator, const PendingJob *pending)
{
    const HostNeed *need = pending->need->hosts;
    const HostPool *pool = allocator_hosts(allocator, pool_of_need(pending->need));

    return need && pool && !need->pinned ? (pool->count + need->count - 1) / need->count : 1;
}

bool pending_has_fair_share(const Allocator *allocator, const PendingJob *pending)
{
    return allocator->fairness.take_turns && !pool_of_need(pending->need);
}

double pending_part_held(const Allocator *allocator, const PendingJob *pending)
{
    const Capacity *capacity = allocator_capacity(allocator, need_main(pending->need));

    if (!capacity || capacity->total == 0)
        return 0;
    return (double)allocator_held_by(allocator, pending->owner, capacity->name) /
           (double)capacity->total;
}

static bool compete_for_hosts(const HostPool *pool, const HostNeed *a, const HostNeed *b)
{
    g_autoptr(GPtrArray) hosts = host_pool_list(pool, a->pinned ? a : b);

    for (guint i = 0; i < hosts->len; i++) {
        const PoolHost *host = hosts->pdata[i];

        if (needs_compete(host->allocator, a->each, b->each) &&
            (!a->pinned || !b->pinned ||
             g_strv_contains((const char *const *)b->pinned, host->node->name)))
            return true;
    }
    return false;
}

bool needs_compete(const Allocator *allocator, const Resources *a, const Resources *b)
{
    const HostPool *pool = a->hosts ? allocator_hosts(allocator, pool_of_need(a)) : NULL;

    if (pool && b->hosts && g_str_equal(pool->name, pool_of_need(b)))
        return compete_for_hosts(pool, a->hosts, b->hosts);
    for (size_t i = 0; i < a->count; i++) {
        const Resource *other = resources_find(b, a->items[i].name);
        const Capacity *capacity = other ? allocator_capacity(allocator, other->name) : NULL;

        if (other &&
            (!capacity || capacity->devices->len == 0 ||
             capacity_suitable(capacity, &a->items[i]) & capacity_suitable(capacity, other)))
            return true;
    }
    return false;
}

bool need_reaches_further(const Allocator *allocator, const Resources *a, const Resources *b)
{
    for (size_t i = 0; i < a->count; i++) {
        const Resource *other = resources_find(b, a->items[i].name);
        const Capacity *capacity = other ? allocator_capacity(allocator, other->name) : NULL;

        if (capacity &&
            capacity_suitable(capacity, &a->items[i]) & ~capacity_suitable(capacity, other))
            return true;
    }
    return false;
}

static LineWalk walk_begin(const Allocator *allocator)
{
    return (LineWalk){allocator, .offers = offers_new(allocator)};
}

static void walk_clear(LineWalk *walk)
{
    g_free(walk->offers);
    g_clear_pointer(&walk->host_offers, g_hash_table_unref);
    g_clear_pointer(&walk->candidates, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LineWalk, walk_clear)

/* Makes it the job at hand, which the next three take. Returns as pending_may_run(). */
static bool walk_to(LineWalk *walk, const PendingJob *job)
{
    g_clear_pointer(&walk->candidates, g_ptr_array_unref);
    if (!may_run_apart_from_hosts(walk->allocator, job))
        return false;
    if (!job->need->hosts)
        return true;
    if (!walk->host_offers)
        walk->host_offers = host_offers_new();
    walk->candidates = list_candidates(walk->allocator, job->need);
    return walk->candidates != NULL;
}

static bool has_room(const LineWalk *walk, const PendingJob *job)
{
    return !offers_are_short(walk->offers, job->need) &&
           (!walk->candidates ||
            hosts_have_room(walk->host_offers, walk->candidates, job->need->hosts));
}

/* Whether it cannot start before a lasting outsider lets go. Drops the candidates that have one. */
static bool is_held_up(const Allocator *allocator, GPtrArray *candidates, const Resources *need)
{
    if (!candidates)
        return allocator_is_held_up(allocator, need);
    for (guint i = candidates->len; i-- > 0;)
        if (allocator_is_held_up(((PoolHost *)candidates->pdata[i])->allocator, need->hosts->each))
            g_ptr_array_remove_index(candidates, i);
    return candidates->len < need->hosts->count;
}

bool pending_is_held_up(const Allocator *allocator, const PendingJob *pending)
{
    g_autoptr(GPtrArray) candidates =
        pending->need->hosts ? list_candidates(allocator, pending->need) : NULL;

    return is_held_up(allocator, candidates, pending->need);
}

static void keep_for(const LineWalk *walk, const PendingJob *job)
{
    if (is_held_up(walk->allocator, walk->candidates, job->need))
        return;
    offers_keep(walk->offers, job->need, job->job_id);
    if (walk->candidates)
        hosts_keep(walk->host_offers, walk->candidates, job->need->hosts, job->job_id,
                   MAX(job->stands_for, 1));
}

static Assignment assign(const LineWalk *walk, const PendingJob *job)
{
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    GStrv hosts = walk->candidates
                      ? hosts_assign(walk->host_offers, walk->candidates, job->need->hosts, ids)
                      : NULL;

    offers_assign(walk->offers, job->need, ids);
    return (Assignment){hosts, g_strv_builder_end(ids)};
}

/* What earlier jobs keep is worked out only once a job would have room otherwise, which is rare. */
const PendingJob *scheduler_pick(const Allocator *allocator, const GArray *heads, Assignment *given)
{
    g_auto(LineWalk) walk = walk_begin(allocator);

    for (guint i = 0, kept = 0; i < heads->len; i++) {
        const PendingJob *head = pending_at(heads, i);
        bool is_first = kept == i;

        if (head->is_unready || head->stands_for || !walk_to(&walk, head) || !has_room(&walk, head))
            continue;
        for (; kept < i; kept++)
            if (walk_to(&walk, pending_at(heads, kept)))
                keep_for(&walk, pending_at(heads, kept));
        if (is_first || (walk_to(&walk, head) && has_room(&walk, head))) {
            *given = assign(&walk, head);
            return head;
        }
    }
    return NULL;
}

bool scheduler_has_room(const Allocator *allocator, const PendingJob *job, Assignment *given)
{
    g_auto(LineWalk) walk = walk_begin(allocator);

    if (!walk_to(&walk, job) || !has_room(&walk, job))
        return false;
    if (given)
        *given = assign(&walk, job);
    return true;
}

GArray *scheduler_explain(const Allocator *allocator, const GArray *heads, const PendingJob *job)
{
    g_auto(LineWalk) walk = walk_begin(allocator);
    GArray *shortages = g_array_new(false, false, sizeof(Shortage));

    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = pending_at(heads, i);

        if (pending_compare(head, job) < 0 && walk_to(&walk, head))
            keep_for(&walk, head);
    }
    offers_list_shortages(walk.offers, job->need, NULL, shortages);
    if (job->need->hosts && walk_to(&walk, job) &&
        !hosts_have_room(walk.host_offers, walk.candidates, job->need->hosts))
        hosts_list_shortages(walk.host_offers, walk.candidates, job->need->hosts, shortages);
    return shortages;
}
