#include "server/core/schedule.h"

#include "queue/store/drains.h"
#include "queue/store/order.h"
#include "server/core/attempt_table.h"
#include "server/core/cluster_room.h"
#include "server/core/users.h"

/* The slots of a pool that has hosts, which never run out. */
#define ENDLESS_SLOTS ((int64_t)G_MAXINT32 * AMOUNT_ONE)

static void add_slots(const Config *config, Allocator *allocator)
{
    for (guint i = 0; i < config->pools->len; i++) {
        const PoolConfig *pool = config->pools->pdata[i];
        g_autoptr(Resources) slot = pool->engine->is_remote ? pool_slot_new(pool->name) : NULL;

        if (!slot)
            continue;

        Capacity *capacity = allocator_ensure_capacity(allocator, slot->items[0].name);

        capacity->configured = true;
        capacity->has_hosts = pool->engine->has_nodes;
        capacity->total = capacity->has_hosts ? ENDLESS_SLOTS : pool->max_unplaced * AMOUNT_ONE;
    }
}

/* The first such allocation from that position on, and where it is. */
static Allocation *find_slot_of_sweep(const Allocator *allocator, int64_t sweep, guint from,
                                      guint *index)
{
    for (guint i = from; sweep && i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->sweep != sweep || !pool_of_need(allocation->need))
            continue;
        if (index)
            *index = i;
        return allocation;
    }
    return NULL;
}

/* Whether a job may wait in the pool's cluster on another's slot. All must fit in its window. */
static bool may_share(const Config *config, const Allocator *allocator, const char *name)
{
    const PoolConfig *pool = config_find_pool(config, name, NULL);
    int64_t room = pool ? pool->engine->window - pool->max_unplaced : 0;

    for (guint i = 0; room > 0 && i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (g_strcmp0(pool_of_need(allocation->need), name) == 0)
            room -= allocation->sharers;
    }
    return room > 0;
}

/* Of the jobs that have been placed, and of the members of a sweep that share another's. */
static void free_slots(const Server *server, Allocator *allocator)
{
    for (guint i = allocator->allocations->len; i-- > 0;) {
        const Allocation *allocation = allocator->allocations->pdata[i];
        const Journal *journal = pool_of_need(allocation->need) && !allocation->hosts
                                     ? attempts_journal(server->attempts, allocation->job_id)
                                     : NULL;
        Allocation *sibling =
            journal && !journal->placed && allocation->sweep &&
                    may_share(server->config, allocator, pool_of_need(allocation->need))
                ? find_slot_of_sweep(allocator, allocation->sweep, i + 1, NULL)
                : NULL;

        if (sibling)
            sibling->sharers++;
        if (sibling || (journal && journal->placed))
            allocator_return_slot(allocator, i);
    }
}

/*
 * No device waits for results to come home. But only one job's for each, or a slow connection would
 * have them fill the host's disk.
 */
static void free_hosts(const Server *server, Allocator *allocator)
{
    g_autoptr(GHashTable) freed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];
        const Journal *journal =
            allocation->hosts ? attempts_journal(server->attempts, allocation->job_id) : NULL;

        if (!journal || !journal_only_fetches(journal) ||
            !g_hash_table_add(freed,
                              g_strjoin(" ", allocation->hosts[0],
                                        allocation->devices ? allocation->devices[0] : NULL, NULL)))
            continue;
        g_clear_pointer(&allocation->hosts, g_strfreev);
        g_clear_pointer(&allocation->devices, g_strfreev);
    }
}

/* Frees a sweep's slot once more, if the next job for its pool is a member that may share it. */
static void share_slots(const Config *config, Allocator *allocator, const GArray *heads)
{
    g_autoptr(GPtrArray) seen = g_ptr_array_new();

    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = &g_array_index(heads, PendingJob, i);
        const char *name = pool_of_need(head->need);
        const PoolConfig *pool = name ? config_find_pool(config, name, NULL) : NULL;
        guint index;

        if (!pool || head->need->hosts || g_ptr_array_find(seen, pool, NULL))
            continue;
        g_ptr_array_add(seen, (void *)pool);

        const Allocation *shared = find_slot_of_sweep(allocator, head->sweep, 0, &index);

        if (shared && may_share(config, allocator, name))
            allocator_return_slot(allocator, index);
    }
}

/* Of those that have a slot in the head's pool; or the head itself, if it is later than all. */
static PendingJob find_latest(Store *store, const Allocator *allocator, const PendingJob *head)
{
    PendingJob latest = *head;

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];
        g_autoptr(Job) job = resources_find(allocation->need, head->need->items[0].name)
                                 ? store_load(store, allocation->job_id)
                                 : NULL;
        PendingJob holder =
            job ? (PendingJob){job->id, job->priority, .sequence = job->sequence} : latest;

        if (pending_compare(&latest, &holder) < 0)
            latest = holder;
    }
    return latest;
}

static bool has_its_tpu(const Allocator *allocator, const PendingJob *head)
{
    const char *tpu = tpu_of_need(head->need);

    return !tpu || capacity_free(allocator_capacity(allocator, tpu)) > 0;
}

void schedule_make_way(Server *server, const Allocator *allocator, const GArray *heads)
{
    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = &g_array_index(heads, PendingJob, i);
        ActiveAttempt *latest =
            pool_of_need(head->need) && !head->need->hosts && !head->is_unready &&
                    !head->is_follower && has_its_tpu(allocator, head) &&
                    allocator_could_fit(allocator, head->need, 1, NULL)
                ? attempts_find(server->attempts,
                                find_latest(server->store, allocator, head).job_id)
                : NULL;

        if (latest)
            attempt_withdraw(latest);
    }
}

Allocator *schedule_idle_allocator(const Server *server)
{
    g_autoptr(Resources) counts = resources_copy(server->config->local->counts);
    const Resources *flags = server->flag_counts;

    for (size_t i = 0; i < flags->count; i++)
        resources_set(counts, flags->items[i].name, flags->items[i].amount);

    Allocator *allocator = allocator_new(server->inventory, counts);

    add_slots(server->config, allocator);
    allocator_set_fairness(allocator, &server->config->local->fairness);
    return allocator;
}

Allocator *schedule_allocator(const Server *server)
{
    Allocator *allocator = schedule_idle_allocator(server);

    store_fill_allocator(server->store, allocator);
    drains_apply(server->store, allocator);
    free_slots(server, allocator);
    free_hosts(server, allocator);
    return allocator;
}

HostPool *schedule_add_idle_hosts(const Server *server, Allocator *idle, const char *pool)
{
    HostPool *hosts = allocator_hosts(idle, pool);
    const GPtrArray *nodes = pool && !hosts ? g_hash_table_lookup(server->nodes, pool) : NULL;
    const PoolConfig *config = nodes ? config_find_pool(server->config, pool, NULL) : NULL;

    return config && config->engine->has_nodes
               ? allocator_add_hosts(idle, pool, nodes, config->counts)
               : hosts;
}

HostPool *schedule_add_hosts(const Server *server, Allocator *allocator, const char *pool)
{
    bool is_new = !allocator_hosts(allocator, pool);
    HostPool *hosts = schedule_add_idle_hosts(server, allocator, pool);

    if (hosts && is_new)
        drains_apply(server->store, allocator);
    return hosts;
}

const Staged *schedule_staged(const Server *server, int64_t job_id)
{
    return g_hash_table_lookup(server->staged, &job_id);
}

static bool is_staged(int64_t job_id, const void *server)
{
    return schedule_staged(server, job_id) != NULL;
}

GArray *schedule_heads(Server *server)
{
    GArray *heads = store_list_heads(server->store, is_staged, server);

    for (guint i = heads->len; i-- > 0;) {
        if (account_is_found(server, g_array_index(heads, PendingJob, i).owner))
            continue;
        g_array_remove_index(heads, i);
        server->lacks_account = true;
    }
    return heads;
}

static const PoolConfig *pool_of_allocation(const Server *server, const Allocation *allocation)
{
    const char *name = pool_of_need(allocation->need);
    /* One that a cluster has placed has given its slot back, and is still here for its named TPU.
     */
    g_autoptr(Job) job =
        tpu_of_need(allocation->need) ? store_load(server->store, allocation->job_id) : NULL;

    return job    ? pools_of_job(server->config, job)
           : name ? config_find_pool(server->config, name, NULL)
                  : server->config->local;
}

/* It counts from the start of the commands, so that a slow container does not use it up. */
static void apply_min_run(Allocation *allocation, const PoolConfig *pool, const Journal *journal)
{
    int64_t now_ms = wall_clock_ms();
    int64_t began_ms =
        journal && journal->started_ms ? MAX(journal->started_ms, allocation->since_ms) : now_ms;

    allocation->yields_ms = pool ? MIN(began_ms, now_ms) + pool->min_run_ms : 0;
}

static void mark_yielding(const Server *server, Allocator *allocator)
{
    store_mark_yielding(server->store, allocator);
    for (guint i = 0; allocator->has_yielding && i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];
        const Journal *journal = attempts_journal(server->attempts, allocation->job_id);

        if (allocation->yields_ms)
            apply_min_run(allocation, pool_of_allocation(server, allocation), journal);
        if (journal && (journal->failed || journal->exited == journal->hosts))
            allocation->is_leaving = true;
        /* One that a cluster has yet to place is withdrawn instead: see schedule_make_way(). */
        if (pool_of_need(allocation->need) && !allocation->need->hosts)
            allocation->yields_ms = 0;
        /* Its next attempt would lack what it has saved. */
        if (journal && journal->is_stranded)
            allocation->yields_ms = 0;
        /* It will not go, whoever asks. */
        if (journal && journal->stuck) {
            allocation->is_leaving = false;
            allocation->yields_ms = allocation->displaced_by = 0;
        }
    }
}

static void limit_outsiders(const Server *server, Allocator *allocator)
{
    int64_t now_ms = wall_clock_ms();

    allocator_limit_outsiders(allocator, server->config->local->outsider_wait_ms, now_ms);
    for (const GSList *link = allocator->host_pools; link; link = link->next) {
        const HostPool *hosts = link->data;
        const PoolConfig *pool = config_find_pool(server->config, hosts->name, NULL);

        for (guint i = 0; i < hosts->count; i++)
            allocator_limit_outsiders(hosts->hosts[i].allocator, pool->outsider_wait_ms, now_ms);
    }
}

void schedule_prepare(const Server *server, Allocator *allocator, GArray *heads)
{
    for (guint i = 0; i < heads->len; i++)
        if (pending_at(heads, i)->need->hosts)
            schedule_add_hosts(server, allocator, pool_of_need(pending_at(heads, i)->need));
    for (guint i = 0; i < server->checkers->len; i++) {
        ResourceChecker *checker = server->checkers->pdata[i];

        if (checker->mark)
            checker->mark(checker, allocator, heads);
    }
    mark_yielding(server, allocator);
    limit_outsiders(server, allocator);
    cluster_room_keep(server, heads);
    share_slots(server->config, allocator, heads);
    store_add_keepers(server->store, allocator, heads);
    fair_share_sort(server->store, allocator, heads);
}
