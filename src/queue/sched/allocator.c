#include "queue/sched/allocator.h"

static void capacity_destroy(void *data)
{
    Capacity *capacity = data;

    g_free(capacity->name);
    g_ptr_array_unref(capacity->devices);
    g_free(capacity);
}

void allocation_free(Allocation *allocation)
{
    g_free(allocation->job_name);
    resources_free(allocation->need);
    g_strfreev(allocation->devices);
    g_strfreev(allocation->hosts);
    g_free(allocation);
}

void assignment_clear(Assignment *assignment)
{
    g_clear_pointer(&assignment->hosts, g_strfreev);
    g_clear_pointer(&assignment->devices, g_strfreev);
}

GStrv devices_of_rank(char **devices, guint each, guint rank)
{
    GStrv own = g_new0(char *, each + 1);

    for (guint i = 0; i < each; i++)
        own[i] = g_strdup(devices[rank * each + i]);
    return own;
}

Capacity *allocator_capacity(const Allocator *allocator, const char *name)
{
    for (guint i = 0; i < allocator->capacities->len; i++)
        if (g_str_equal(((Capacity *)allocator->capacities->pdata[i])->name, name))
            return allocator->capacities->pdata[i];
    return NULL;
}

Capacity *allocator_ensure_capacity(Allocator *allocator, const char *name)
{
    Capacity *capacity = allocator_capacity(allocator, name);

    if (!capacity) {
        capacity = g_new(Capacity, 1);
        *capacity = (Capacity){.name = g_strdup(name), .devices = g_ptr_array_new()};
        g_ptr_array_add(allocator->capacities, capacity);
    }
    return capacity;
}

Capacity *allocator_add_tpu(Allocator *allocator, const char *name)
{
    Capacity *capacity = allocator_ensure_capacity(allocator, name);

    capacity->total = AMOUNT_ONE;
    return capacity;
}

static void add_device(Capacity *capacity, Device *device)
{
    if (capacity->devices->len == MAX_DEVICES)
        return;
    if (device->holder)
        capacity->outside |= device_bit(capacity->devices->len);
    capacity->aligned = device->aligned;
    capacity->total += AMOUNT_ONE;
    g_ptr_array_add(capacity->devices, device);
}

Allocator *allocator_new(const Inventory *inventory, const Resources *configured)
{
    Allocator *allocator = g_new(Allocator, 1);

    *allocator = (Allocator){inventory, g_ptr_array_new_with_free_func(capacity_destroy),
                             g_ptr_array_new_with_free_func((GDestroyNotify)allocation_free),
                             .fairness = {.user_cap = resources_new()}};
    for (guint i = 0; i < inventory->devices->len; i++) {
        Device *device = inventory->devices->pdata[i];

        if (!resources_find(configured, device->resource))
            add_device(allocator_ensure_capacity(allocator, device->resource), device);
    }
    for (size_t i = 0; i < configured->count; i++) {
        Capacity *capacity = allocator_ensure_capacity(allocator, configured->items[i].name);

        capacity->total = configured->items[i].amount;
        capacity->configured = true;
    }
    for (size_t i = 0; i < inventory->counts->count; i++) {
        Capacity *capacity = allocator_ensure_capacity(allocator, inventory->counts->items[i].name);

        if (!capacity->configured)
            capacity->total = inventory->counts->items[i].amount;
    }
    return allocator;
}

static void *capacity_copy(const void *original, void *data G_GNUC_UNUSED)
{
    Capacity *capacity = g_memdup2(original, sizeof *capacity);

    capacity->name = g_strdup(capacity->name);
    capacity->devices = g_ptr_array_copy(capacity->devices, NULL, NULL);
    return capacity;
}

static void *allocation_copy(const void *original, void *data G_GNUC_UNUSED)
{
    Allocation *allocation = g_memdup2(original, sizeof *allocation);

    allocation->job_name = g_strdup(allocation->job_name);
    allocation->need = resources_copy(allocation->need);
    allocation->devices = g_strdupv(allocation->devices);
    allocation->hosts = g_strdupv(allocation->hosts);
    return allocation;
}

static void *host_pool_copy(const void *original, void *data G_GNUC_UNUSED)
{
    HostPool *pool = g_memdup2(original, sizeof *pool);

    pool->name = g_strdup(pool->name);
    pool->hosts = g_memdup2(pool->hosts, pool->count * sizeof(PoolHost));
    g_hash_table_ref(pool->indexes);
    for (guint i = 0; i < pool->count; i++)
        pool->hosts[i].allocator = allocator_copy(pool->hosts[i].allocator);
    return pool;
}

static void host_pool_destroy(void *data)
{
    HostPool *pool = data;

    for (guint i = 0; i < pool->count; i++)
        allocator_free(pool->hosts[i].allocator);
    g_hash_table_unref(pool->indexes);
    g_free(pool->hosts);
    g_free(pool->name);
    g_free(pool);
}

Allocator *allocator_copy(const Allocator *allocator)
{
    Allocator *copy = g_memdup2(allocator, sizeof *copy);

    copy->capacities = g_ptr_array_copy(allocator->capacities, capacity_copy, NULL);
    copy->allocations = g_ptr_array_copy(allocator->allocations, allocation_copy, NULL);
    copy->fairness.user_cap = resources_copy(allocator->fairness.user_cap);
    copy->host_pools = g_slist_copy_deep(allocator->host_pools, host_pool_copy, NULL);
    return copy;
}

void allocator_set_fairness(Allocator *allocator, const Fairness *fairness)
{
    resources_free(allocator->fairness.user_cap);
    allocator->fairness = *fairness;
    allocator->fairness.user_cap = resources_copy(fairness->user_cap);
}

void allocator_free(Allocator *allocator)
{
    resources_free(allocator->fairness.user_cap);
    g_ptr_array_unref(allocator->capacities);
    g_ptr_array_unref(allocator->allocations);
    g_slist_free_full(allocator->host_pools, host_pool_destroy);
    g_free(allocator);
}

bool allocation_has_device(const Allocation *allocation, const char *device)
{
    return allocation->devices && !allocation->hosts &&
           g_strv_contains((const char *const *)allocation->devices, device);
}

static void take_device(Capacity *capacity, guint index, int64_t amount)
{
    if (amount < AMOUNT_ONE) {
        int64_t spare = capacity->shared & device_bit(index) ? capacity->spare[index] : AMOUNT_ONE;

        capacity->spare[index] = (int16_t)MAX(spare - amount, 0);
        capacity->shared |= device_bit(index);
    }
    capacity->taken |= device_bit(index);
}

/* A device that has been lost under the allocation is no longer in the total either. */
static void charge(Capacity *capacity, const Allocation *allocation)
{
    int64_t amount = resources_get(allocation->need, capacity->name);
    int64_t present = 0;

    for (guint i = 0; i < capacity->devices->len; i++) {
        if (!allocation_has_device(allocation, ((Device *)capacity->devices->pdata[i])->id))
            continue;
        take_device(capacity, i, amount);
        present += AMOUNT_ONE;
    }
    capacity->used += capacity->devices->len > 0 && allocation->devices && *allocation->devices
                          ? MIN(amount, present)
                          : amount;
    capacity->outside &= ~capacity->taken;
}

PoolHost *host_pool_find(const HostPool *pool, const char *name)
{
    guint after = pool ? GPOINTER_TO_UINT(g_hash_table_lookup(pool->indexes, name)) : 0;

    return after ? &pool->hosts[after - 1] : NULL;
}

static int compare_hosts(const void *a, const void *b)
{
    const PoolHost *left = *(const PoolHost *const *)a;
    const PoolHost *right = *(const PoolHost *const *)b;

    return (left > right) - (left < right);
}

GPtrArray *host_pool_list(const HostPool *pool, const HostNeed *need)
{
    GPtrArray *hosts = g_ptr_array_new();

    for (guint i = 0; !need->pinned && i < pool->count; i++)
        g_ptr_array_add(hosts, &pool->hosts[i]);
    for (char **name = need->pinned; name && *name; name++)
        if (host_pool_find(pool, *name))
            g_ptr_array_add(hosts, host_pool_find(pool, *name));
    if (need->pinned)
        g_ptr_array_sort(hosts, compare_hosts);
    return hosts;
}

HostPool *allocator_hosts(const Allocator *allocator, const char *pool)
{
    for (const GSList *link = allocator->host_pools; pool && link; link = link->next)
        if (g_str_equal(((HostPool *)link->data)->name, pool))
            return link->data;
    return NULL;
}

/* A host that has been taken out of its pool is charged nothing. */
static void charge_hosts(const HostPool *pool, const Allocation *whole)
{
    if (!pool || !whole->hosts || !whole->need->hosts)
        return;

    guint ranks = g_strv_length(whole->hosts);
    guint each = ranks && whole->devices ? g_strv_length(whole->devices) / ranks : 0;

    for (guint rank = 0; rank < ranks; rank++) {
        const PoolHost *host = host_pool_find(pool, whole->hosts[rank]);
        Allocation part = *whole;

        if (!host)
            continue;
        part.job_name = g_strdup(whole->job_name);
        part.need = resources_copy(whole->need->hosts->each);
        part.devices = devices_of_rank(whole->devices, each, rank);
        part.hosts = NULL;
        allocator_add(host->allocator, part);
    }
}

static PoolHost host_new(const Node *node, const Resources *configured)
{
    static Inventory *nothing;

    if (!nothing)
        nothing = inventory_new();

    PoolHost host = {node, allocator_new(node->inventory ? node->inventory : nothing, configured),
                     .trouble = node->trouble};

    host.allocator->host = node->name;
    return host;
}

HostPool *allocator_add_hosts(Allocator *allocator, const char *name, const GPtrArray *nodes,
                              const Resources *configured)
{
    HostPool *pool = g_new(HostPool, 1);

    *pool = (HostPool){g_strdup(name), nodes->len, g_new(PoolHost, nodes->len),
                       g_hash_table_new(g_str_hash, g_str_equal)};
    for (guint i = 0; i < nodes->len; i++) {
        pool->hosts[i] = host_new(nodes->pdata[i], configured);
        g_hash_table_insert(pool->indexes, pool->hosts[i].node->name,
                            GUINT_TO_POINTER(i + 1)); /* NOLINT(performance-no-int-to-ptr) */
    }
    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (g_strcmp0(pool_of_need(allocation->need), name) == 0)
            charge_hosts(pool, allocation);
    }
    allocator->host_pools = g_slist_prepend(allocator->host_pools, pool);
    return pool;
}

void allocator_add(Allocator *allocator, Allocation allocation)
{
    charge_hosts(allocator_hosts(allocator, pool_of_need(allocation.need)), &allocation);
    if (tpu_of_need(allocation.need))
        allocator_add_tpu(allocator, tpu_of_need(allocation.need));
    for (guint i = 0; i < allocator->capacities->len; i++)
        charge(allocator->capacities->pdata[i], &allocation);
    g_ptr_array_add(allocator->allocations, g_memdup2(&allocation, sizeof allocation));
}

void allocator_add_copy(Allocator *allocator, const Allocation *allocation)
{
    g_autofree Allocation *copy = allocation_copy(allocation, NULL);

    allocator_add(allocator, *copy);
}

void allocator_release_where(Allocator *allocator, AllocationTest *test, const void *data)
{
    guint before = allocator->allocations->len;

    for (guint i = before; i-- > 0;)
        if (test(allocator->allocations->pdata[i], data))
            g_ptr_array_remove_index(allocator->allocations, i);
    if (allocator->allocations->len == before)
        return;
    for (guint i = 0; i < allocator->capacities->len; i++) {
        Capacity *capacity = allocator->capacities->pdata[i];

        capacity->used = 0;
        capacity->taken = capacity->shared = 0;
        for (guint n = 0; n < allocator->allocations->len; n++)
            charge(capacity, allocator->allocations->pdata[n]);
    }
    for (const GSList *link = allocator->host_pools; link; link = link->next) {
        const HostPool *pool = link->data;

        for (guint i = 0; i < pool->count; i++)
            allocator_release_where(pool->hosts[i].allocator, test, data);
    }
}

static bool has_ended(const Allocation *allocation, const void *now_ms)
{
    return allocation->ends_ms && allocation->ends_ms <= *(const int64_t *)now_ms;
}

void allocator_expire(Allocator *allocator, int64_t now_ms)
{
    allocator_release_where(allocator, has_ended, &now_ms);
}

static bool is_of_job(const Allocation *allocation, const void *job_id)
{
    return allocation->job_id == *(const int64_t *)job_id;
}

void allocator_release(Allocator *allocator, int64_t job_id)
{
    allocator_release_where(allocator, is_of_job, &job_id);
}

int64_t allocator_held_by(const Allocator *allocator, uid_t owner, const char *resource)
{
    int64_t held = 0;

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->owner == owner)
            held += resources_get(allocation->need, resource);
    }
    return held;
}

/* Of the devices that are held outside: those that have been since before that time. */
static DeviceSet find_held_before(const Capacity *capacity, int64_t time_ms)
{
    DeviceSet held = 0;

    for (guint i = 0; capacity->outside && i < capacity->devices->len; i++)
        if (((Device *)capacity->devices->pdata[i])->held_since_ms <= time_ms)
            held |= device_bit(i);
    return held & capacity->outside;
}

void allocator_limit_outsiders(Allocator *allocator, int64_t wait_ms, int64_t now_ms)
{
    allocator->outsider_wait_ms = wait_ms;
    for (guint i = 0; i < allocator->capacities->len; i++) {
        Capacity *capacity = allocator->capacities->pdata[i];

        capacity->lasting = find_held_before(capacity, now_ms - wait_ms);
    }
}

static void overlook_own_outsiders(Allocator *allocator, int64_t since_ms)
{
    for (guint i = 0; i < allocator->capacities->len; i++) {
        Capacity *capacity = allocator->capacities->pdata[i];

        capacity->outside = find_held_before(capacity, since_ms);
        capacity->lasting &= capacity->outside;
    }
}

void allocator_overlook_outsiders(Allocator *allocator, int64_t since_ms)
{
    overlook_own_outsiders(allocator, since_ms);
    for (const GSList *link = allocator->host_pools; link; link = link->next) {
        const HostPool *pool = link->data;

        for (guint i = 0; i < pool->count; i++)
            overlook_own_outsiders(pool->hosts[i].allocator, since_ms);
    }
}

bool allocator_is_held_up(const Allocator *allocator, const Resources *need)
{
    for (guint i = 0; i < allocator->capacities->len; i++) {
        const Capacity *capacity = allocator->capacities->pdata[i];
        const Resource *one = capacity->lasting ? resources_find(need, capacity->name) : NULL;

        if (one && !capacity_fits_without(capacity, one, capacity->lasting))
            return true;
    }
    return false;
}

void allocator_return_slot(Allocator *allocator, guint index)
{
    const Allocation *allocation = allocator->allocations->pdata[index];
    Resource slot = allocation->need->items[0];
    Capacity *capacity = allocator_capacity(allocator, slot.name);

    if (capacity)
        capacity->used -= slot.amount;
    resources_remove(allocation->need, slot.name);
    if (allocation->need->count == 0)
        g_ptr_array_remove_index(allocator->allocations, index);
}

GStrv allocator_list_taken(const Allocator *allocator)
{
    g_autoptr(GStrvBuilder) taken = g_strv_builder_new();

    for (guint i = 0; i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->devices && !allocation->hosts)
            g_strv_builder_addv(taken, (const char **)allocation->devices);
    }
    return g_strv_builder_end(taken);
}

const Allocation *allocator_allocation_on(const Allocator *allocator, const char *device)
{
    for (guint i = 0; i < allocator->allocations->len; i++)
        if (allocation_has_device(allocator->allocations->pdata[i], device))
            return allocator->allocations->pdata[i];
    return NULL;
}

const Capacity *allocator_find_drained(const Allocator *allocator, const Resources *need)
{
    for (size_t i = 0; i < need->count; i++) {
        const Capacity *capacity = allocator_capacity(allocator, need->items[i].name);

        if (capacity && capacity_is_drained_for(capacity, &need->items[i]))
            return capacity;
    }
    return NULL;
}
