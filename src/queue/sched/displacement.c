#include "queue/sched/displacement.h"

#include <string.h>

enum {
    /* A driver may list a job's process for a moment after its end. No other job goes for that. */
    FLEETING_OUTSIDER_MS = 5000,
    /* These bound the work of one plan. The next goes on from where it has got. */
    MAX_JOBS_SERVED = 32,
    MAX_SINGLES_TRIED = 8,
};

/* One walk down the line, in the future. */
typedef struct {
    Allocator *future;
    GArray *waiting;     /* of PendingJob: those that it has passed. Their needs are borrowed */
    GArray *started;     /* the ids of the others */
    GPtrArray *yielders; /* the present's Allocations that may still be displaced */
    GArray *plan;
    int served;
} Lookahead;

static bool is_in_pool(const Allocation *allocation, const char *pool)
{
    return g_strcmp0(pool_of_need(allocation->need), pool) == 0;
}

/* A named TPU is one resource for all pools. */
static bool may_yield(const Allocation *allocation, const char *pool)
{
    return allocation->yields_ms && !allocation->is_leaving &&
           (is_in_pool(allocation, pool) || tpu_of_need(allocation->need));
}

int64_t displacement_next_chance(const Allocator *allocator, const char *pool, int64_t priority,
                                 int64_t after_ms)
{
    int64_t next_ms = 0;

    for (guint i = 0; allocator->has_yielding && i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (may_yield(allocation, pool) && allocation->priority < priority &&
            allocation->yields_ms > after_ms && (!next_ms || allocation->yields_ms < next_ms))
            next_ms = allocation->yields_ms;
    }
    return next_ms;
}

bool displacement_is_under_way(const Allocator *allocator, const char *pool)
{
    for (guint i = 0; allocator->has_yielding && i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->displaced_by && allocation->is_leaving && is_in_pool(allocation, pool))
            return true;
    }
    return false;
}

static bool is_among(const Allocation *allocation, const void *ids)
{
    return g_hash_table_contains((GHashTable *)ids, &allocation->job_id);
}

/* A copy without the first so many of those Allocations. */
static Allocator *copy_without(const Allocator *allocator, const GPtrArray *gone, guint count)
{
    Allocator *copy = allocator_copy(allocator);
    g_autoptr(GHashTable) ids = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (guint i = 0; i < count; i++)
        g_hash_table_add(ids, &((Allocation *)gone->pdata[i])->job_id);
    allocator_release_where(copy, is_among, ids);
    return copy;
}

static Lookahead ahead_begin(const Allocator *allocator, int64_t now_ms)
{
    g_autoptr(GPtrArray) leaving = g_ptr_array_new();

    for (guint i = 0; i < allocator->allocations->len; i++)
        if (((Allocation *)allocator->allocations->pdata[i])->is_leaving)
            g_ptr_array_add(leaving, allocator->allocations->pdata[i]);

    Allocator *future = copy_without(allocator, leaving, leaving->len);

    allocator_overlook_outsiders(future, now_ms - FLEETING_OUTSIDER_MS);
    return (Lookahead){future, g_array_new(false, false, sizeof(PendingJob)),
                       g_array_new(false, false, sizeof(int64_t)), g_ptr_array_new(),
                       .plan = g_array_new(false, false, sizeof(Displacement))};
}

static void ahead_clear(Lookahead *ahead)
{
    allocator_free(ahead->future);
    g_array_unref(ahead->waiting);
    g_array_unref(ahead->started);
    g_ptr_array_unref(ahead->yielders);
    g_array_unref(ahead->plan);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lookahead, ahead_clear)

/* Behind those that wait. `given` may be NULL. */
static bool would_start(const Lookahead *ahead, const Allocator *allocator, const PendingJob *job,
                        Assignment *given)
{
    g_auto(Assignment) unused = {0};
    GArray *line = g_array_append_vals(ahead->waiting, job, 1);
    bool starts = scheduler_pick(allocator, line, given ? given : &unused) != NULL;

    g_array_set_size(line, line->len - 1);
    return starts;
}

static void occupy(Allocator *allocator, const PendingJob *job, const Assignment *given)
{
    allocator_add_copy(allocator, &(Allocation){.job_id = job->job_id,
                                                .need = job->need,
                                                .devices = given->devices,
                                                .hosts = given->hosts,
                                                .owner = job->owner});
}

static bool start(Lookahead *ahead, const PendingJob *job)
{
    g_auto(Assignment) given = {0};

    if (!would_start(ahead, ahead->future, job, &given))
        return false;
    occupy(ahead->future, job, &given);
    g_array_append_val(ahead->started, job->job_id);
    return true;
}

/* How much it has of the resource that the job mainly wants. */
static int64_t size_for(const Allocation *allocation, const PendingJob *job)
{
    const HostNeed *hosts = allocation->need->hosts;

    if (hosts && job->need->hosts)
        return hosts->count * resources_get(hosts->each, need_main(job->need->hosts->each));
    return resources_get(allocation->need, need_main(job->need));
}

/* The first to go first. */
static int compare_yielders(const void *a, const void *b, void *job)
{
    const Allocation *left = *(const Allocation *const *)a;
    const Allocation *right = *(const Allocation *const *)b;
    int64_t larger = size_for(left, job) - size_for(right, job);

    if (left->priority != right->priority)
        return left->priority < right->priority ? -1 : 1;
    if (larger)
        return larger < 0 ? -1 : 1;
    if (left->since_ms != right->since_ms)
        return left->since_ms > right->since_ms ? -1 : 1;
    return (left->job_id < right->job_id) - (left->job_id > right->job_id);
}

static bool is_enough(const Lookahead *ahead, const PendingJob *job, const GPtrArray *gone,
                      guint count)
{
    g_autoptr(Allocator) trial = copy_without(ahead->future, gone, count);

    return would_start(ahead, trial, job, NULL);
}

/* How many of the candidates must go if they go in order. All of them are enough, and none is not.
 */
static guint count_enough(const Lookahead *ahead, const PendingJob *job,
                          const GPtrArray *candidates)
{
    guint too_few = 0;
    guint enough = candidates->len;

    while (too_few + 1 < enough) {
        guint middle = (too_few + enough) / 2;

        *(is_enough(ahead, job, candidates, middle) ? &enough : &too_few) = middle;
    }
    return enough;
}

/* Of the first so many candidates, those that cannot be spared. The highest priority is first. */
static GPtrArray *list_needed(const Lookahead *ahead, const PendingJob *job,
                              const GPtrArray *candidates, guint count)
{
    g_autoptr(Allocator) trial = copy_without(ahead->future, candidates, count);
    GPtrArray *needed = g_ptr_array_new();

    while (count-- > 0) {
        Allocation *candidate = candidates->pdata[count];

        allocator_add_copy(trial, candidate);
        if (would_start(ahead, trial, job, NULL))
            continue;
        allocator_release(trial, candidate->job_id);
        g_ptr_array_add(needed, candidate);
    }
    return needed;
}

/* One job goes in place of several, if it is no larger than they are together. */
static void prefer_single(const Lookahead *ahead, const PendingJob *job,
                          const GPtrArray *candidates, GPtrArray *victims)
{
    int64_t priority = ((Allocation *)victims->pdata[0])->priority;
    int64_t total = 0;
    int64_t largest = 0;

    for (guint i = 0; i < victims->len; i++) {
        total += size_for(victims->pdata[i], job);
        largest = MAX(largest, size_for(victims->pdata[i], job));
    }
    for (guint i = 0, tried = 0; i < candidates->len && tried < MAX_SINGLES_TRIED; i++) {
        Allocation *one = candidates->pdata[i];

        if (one->priority > priority || size_for(one, job) <= largest || size_for(one, job) > total)
            continue;
        tried++;
        if (is_enough(ahead, job, &(GPtrArray){candidates->pdata + i, 1}, 1)) {
            g_ptr_array_set_size(victims, 0);
            g_ptr_array_add(victims, one);
            return;
        }
    }
}

static bool make_room(Lookahead *ahead, const PendingJob *job)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();

    for (guint i = 0; i < ahead->yielders->len; i++)
        if (((Allocation *)ahead->yielders->pdata[i])->priority < job->priority)
            g_ptr_array_add(candidates, ahead->yielders->pdata[i]);
    if (candidates->len == 0 || !is_enough(ahead, job, candidates, candidates->len))
        return false;
    g_ptr_array_sort_with_data(candidates, compare_yielders, (void *)job);

    g_autoptr(GPtrArray) victims =
        list_needed(ahead, job, candidates, count_enough(ahead, job, candidates));

    if (victims->len > 1)
        prefer_single(ahead, job, candidates, victims);
    for (guint i = 0; i < victims->len; i++) {
        Allocation *victim = victims->pdata[i];

        g_array_append_vals(ahead->plan, &(Displacement){victim->job_id, job->job_id}, 1);
        g_ptr_array_remove_fast(ahead->yielders, victim);
        allocator_release(ahead->future, victim->job_id);
    }
    ahead->served++;
    return true;
}

/* Takes the jobs whose priority is above that one. */
static void walk_line(Lookahead *ahead, const GArray *front, int64_t above)
{
    int classes = 0;

    for (guint i = 0; i < front->len; i++)
        classes = MAX(classes, pending_at(front, i)->request_class + 1);

    /* By request class: how many have found no room. Once one has not, the next would not either.
     */
    g_autofree int64_t *left_waiting = g_new0(int64_t, classes);

    for (guint i = 0; i < front->len && ahead->served < MAX_JOBS_SERVED; i++) {
        PendingJob job = *pending_at(front, i);
        int64_t *alike = &left_waiting[job.request_class];

        if (job.priority <= above)
            break;
        if (!job.is_unready && *alike == 0 &&
            (start(ahead, &job) || (make_room(ahead, &job) && start(ahead, &job))))
            continue;
        *alike += !job.is_unready || *alike > 0;
        job.is_unready = true;
        if (*alike <= pending_most_keepers(ahead->future, &job))
            g_array_append_val(ahead->waiting, job);
    }
}

GArray *displacement_plan(const Allocator *allocator, const char *pool, const GArray *front,
                          int64_t now_ms)
{
    g_auto(Lookahead) ahead = ahead_begin(allocator, now_ms);
    int64_t lowest = G_MAXINT64;

    for (guint i = 0; i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];

        if (!may_yield(allocation, pool) || allocation->yields_ms > now_ms)
            continue;
        g_ptr_array_add(ahead.yielders, allocation);
        lowest = MIN(lowest, allocation->priority);
    }
    walk_line(&ahead, front, lowest);
    return g_array_ref(ahead.plan);
}

/* Each has what the holders have there. */
static GPtrArray *list_held_nodes(const GPtrArray *holders)
{
    GPtrArray *nodes = nodes_new();
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < holders->len; i++) {
        const Allocation *holder = holders->pdata[i];
        const Resources *each = holder->need->hosts->each;

        for (char **name = holder->hosts; *name; name++) {
            Node *node = g_hash_table_lookup(by_name, *name);

            if (!node) {
                node = node_new(*name, NULL);
                node->inventory = inventory_new();
                g_ptr_array_add(nodes, node);
                g_hash_table_insert(by_name, *name, node);
            }
            for (const Resource *one = each->items; one < each->items + each->count; one++)
                resources_set(node->inventory->counts, one->name,
                              resources_get(node->inventory->counts, one->name) + one->amount);
        }
    }
    return nodes;
}

GArray *displacement_plan_unseen(const GPtrArray *holders, const PendingJob *job, int64_t now_ms)
{
    const char *pool = pool_of_need(job->need);
    g_autoptr(GPtrArray) nodes = list_held_nodes(holders);
    g_autoptr(Inventory) nothing = inventory_new();
    g_autoptr(Allocator) cluster = allocator_new(nothing, nothing->counts);
    g_autoptr(GArray) front = g_array_new(false, false, sizeof(PendingJob));
    Capacity *slots = allocator_ensure_capacity(cluster, job->need->items[0].name);

    slots->total = (holders->len + 1) * AMOUNT_ONE;
    slots->has_hosts = true;
    allocator_add_hosts(cluster, pool, nodes, nothing->counts);
    for (guint i = 0; i < holders->len; i++)
        allocator_add_copy(cluster, holders->pdata[i]);
    return displacement_plan(cluster, pool, g_array_append_vals(front, job, 1), now_ms);
}

bool displacement_is_undone_by(const Allocator *allocator, const GArray *front,
                               const PendingJob *job, const Assignment *given, int64_t now_ms)
{
    g_auto(Lookahead) without = ahead_begin(allocator, now_ms);

    walk_line(&without, front, job->priority);
    if (without.started->len == 0)
        return false;

    g_auto(Lookahead) with = ahead_begin(allocator, now_ms);

    occupy(with.future, job, given);
    walk_line(&with, front, job->priority);
    return with.started->len < without.started->len ||
           memcmp(with.started->data, without.started->data,
                  without.started->len * sizeof(int64_t)) != 0;
}
