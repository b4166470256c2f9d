/* Whether a need could ever be met, and if not, what to say. */
#include <inttypes.h>

#include "base/text.h"
#include "queue/sched/allocator.h"

static const char *machine_of(const Allocator *allocator)
{
    return allocator->host ? allocator->host : "this machine";
}

/* How a user gives the machine that count. */
static char *way_to_count(const Allocator *allocator, const char *name, const char *amount)
{
    return g_strdup_printf(allocator->host
                               ? "put `%s: %s` under the pool's resources in config.yaml"
                               : "chipq server start --resource %s=%s",
                           name, amount);
}

static bool refuse_absent(const Allocator *allocator, const char *name, const char *wanted,
                          Error **err)
{
    const char *problem = inventory_why_fewer(allocator->inventory, name);
    g_auto(GStrv) names = g_new0(char *, 1);

    if (pool_of_capacity(name)) {
        fail(err, ERROR_INVALID, "there is no remote pool called '%s'", pool_of_capacity(name));
        return error_remedy(err, "put it back in config.yaml, and run `chipq status`");
    }
    for (guint i = 0; i < allocator->capacities->len; i++)
        if (capacity_is_local(allocator->capacities->pdata[i]))
            strv_append(&names, ((Capacity *)allocator->capacities->pdata[i])->name);

    g_autofree char *known = g_strjoinv(", ", names);
    g_autofree char *way = way_to_count(allocator, name, wanted);
    const char *nearest = text_nearest(name, (const char *const *)names);

    fail(err, ERROR_INVALID, "the job needs %s %s, but %s has 0 (it has %s)", wanted, name,
         machine_of(allocator), known);
    if (problem)
        return error_remedy(err, "%s", problem);
    /* gpu, tpu, ipu and cpu are one letter apart, and are not slips for each other. */
    if (nearest && !(g_str_has_suffix(name, "pu") && g_str_has_suffix(nearest, "pu")))
        return error_remedy(err, "did you mean %s?", nearest);
    return error_remedy(err, "to have some merely counted: %s", way);
}

static bool is_block_size(const Capacity *capacity, int64_t count)
{
    return count == 1 || count == 2 || count == 4 || count == 8 || count == capacity->devices->len;
}

static bool check_devices(const Allocator *allocator, const Capacity *capacity, int64_t amount,
                          int64_t hosts, Error **err)
{
    int64_t count = amount / AMOUNT_ONE;

    /* The drivers of the other kinds let only one process at a device. */
    bool can_share = g_str_equal(capacity->name, "gpu");

    if (can_share && hosts == 1 && amount < AMOUNT_ONE)
        return true;
    if (amount % (hosts * AMOUNT_ONE) != 0) {
        fail(err, ERROR_INVALID, "a %s is given out whole, %s", capacity->name,
             !can_share        ? "not in fractions"
             : allocator->host ? "unless a job asks for less than one"
                               : "unless a job of one host asks for less than one");
        if (can_share)
            return error_remedy(err, "ask for a whole number, or for a part of one card, such as "
                                     "0.5, in a job of one host");

        g_autofree char *all = format_amount(capacity->devices->len * AMOUNT_ONE);
        g_autofree char *way = way_to_count(allocator, capacity->name, all);

        return error_remedy(
            err, "ask for a whole number, or to share them, have them merely counted: %s", way);
    }
    if (capacity->aligned &&
        !(is_block_size(capacity, count) && is_block_size(capacity, count / hosts))) {
        fail(err, ERROR_INVALID, "%" PRId64 " of %u %s chips do not form a block that is wired up",
             count, capacity->devices->len, capacity->name);
        return error_remedy(err, "ask for 1, 2, 4 or 8 in all");
    }
    return true;
}

static bool has_enough(const Capacity *capacity, const Resource *need)
{
    return capacity_first_fit(capacity, capacity_suitable(capacity, need), need->amount) != 0;
}

static bool check_suitable(const Allocator *allocator, const Capacity *capacity,
                           const Resource *need, Error **err)
{
    if (capacity->aligned || has_enough(capacity, need))
        return true;
    if (!err)
        return false;

    g_autofree char *wanted = format_amount(need->amount);
    g_autofree char *which = capacity_describe_suitable(capacity, need);
    g_autofree char *models = inventory_list_models(allocator->inventory, capacity->name);
    Resource anywhere = *need;
    Resource sliced = *need;

    anywhere.cards = 0;
    sliced.is_whole = false;
    fail(err, ERROR_INVALID, "the job needs %s %s (%s), but %s has %d of those", wanted,
         capacity->name, which, machine_of(allocator),
         device_count(capacity_suitable(capacity, need)));
    if (has_enough(capacity, &anywhere))
        return error_remedy(err, "those numbers are from the CUDA_VISIBLE_DEVICES, or its like, "
                                 "that it was submitted under; unset that, or ask for fewer");
    return error_remedy(
        err, "it has %s; %s", models,
        has_enough(capacity, &sliced)
            ? "a process can use only one MIG slice, so ask for one on each of --hosts"
            : "name a model by any of its words, as in --gpus A100:2");
}

static bool refuse_excess(const Allocator *allocator, const Capacity *capacity, const char *wanted,
                          int64_t hosts, Error **err)
{
    const char *problem = inventory_why_fewer(allocator->inventory, capacity->name);
    g_autofree char *total = resource_format(capacity->name, capacity->total);

    fail(err, ERROR_INVALID, "the job needs %s %s%s, but %s has %s", wanted, capacity->name,
         hosts > 1 ? " for all its hosts together" : "", machine_of(allocator), total);
    if (problem && !capacity->configured)
        return error_remedy(err, "%s", problem);

    int64_t step = capacity->devices->len > 0 ? AMOUNT_ONE : 1;
    g_autofree char *each = resource_format(capacity->name, capacity->total / hosts / step * step);

    if (hosts > 1)
        return error_remedy(err, "ask for fewer hosts, or for at most %s on each", each);
    if (capacity->devices->len > 0)
        return error_remedy(err, "ask for at most %s", each);

    g_autofree char *way = way_to_count(allocator, capacity->name, wanted);

    return error_remedy(err, "ask for at most %s, or change the count: %s", each, way);
}

static bool check_one(const Allocator *allocator, const Resource *need, int64_t hosts, Error **err)
{
    const Capacity *capacity = allocator_capacity(allocator, need->name);

    if (capacity && need->amount <= capacity->total)
        return capacity->devices->len == 0 ||
               (check_devices(allocator, capacity, need->amount, hosts, err) &&
                check_suitable(allocator, capacity, need, err));
    /* The scheduler asks this of every host, and needs no words. */
    if (!err)
        return false;

    g_autofree char *wanted = resource_format(need->name, need->amount);

    return capacity ? refuse_excess(allocator, capacity, wanted, hosts, err)
                    : refuse_absent(allocator, need->name, wanted, err);
}

static bool check_cap(const Allocator *allocator, const Resource *need, Error **err)
{
    const Resource *cap = resources_find(allocator->fairness.user_cap, need->name);

    if (!cap || need->amount <= cap->amount)
        return true;

    g_autofree char *wanted = resource_format(need->name, need->amount);
    g_autofree char *most = resource_format(cap->name, cap->amount);

    fail(err, ERROR_INVALID, "the job needs %s %s, but one user may hold only %s", wanted,
         need->name, most);
    return error_remedy(err, "ask for less, or have the pool's user_cap raised");
}

/* A pool may have been given another engine since the job was queued. */
static bool check_engine(const Allocator *allocator, const Resources *need, Error **err)
{
    const char *pool = pool_of_need(need);
    const Capacity *slots = pool ? allocator_capacity(allocator, need->items[0].name) : NULL;

    if (!slots || slots->has_hosts == (need->hosts != NULL))
        return true;
    fail(err, ERROR_INVALID, "the pool %s has another engine than when the job was submitted",
         pool);
    return error_remedy(err, "change it back in config.yaml, or submit the job again");
}

bool allocator_items_could_fit(const Allocator *allocator, const Resources *need, int64_t hosts,
                               Error **err)
{
    if (!check_engine(allocator, need, err))
        return false;
    for (size_t i = 0; i < need->count; i++)
        if (!check_one(allocator, &need->items[i], hosts, err) ||
            !check_cap(allocator, &need->items[i], err))
            return false;
    return true;
}

static bool check_names(const HostPool *pool, const HostNeed *need, Error **err)
{
    for (char **name = need->pinned; name && *name; name++) {
        if (host_pool_find(pool, *name))
            continue;

        g_autofree const char **known = g_new0(const char *, pool->count + 1);

        for (guint i = 0; i < pool->count; i++)
            known[i] = pool->hosts[i].node->name;
        fail(err, ERROR_INVALID, "the pool %s has no host called '%s'", pool->name, *name);

        const char *nearest = text_nearest(*name, known);

        return nearest ? error_remedy(err, "did you mean %s?", nearest)
                       : error_remedy(err, "`chipq status` lists its hosts");
    }
    return true;
}

/* How much it has of the first resource that it has too little of, as a part of the need. */
static double nearness(const PoolHost *host, const Resources *need)
{
    for (size_t i = 0; i < need->count; i++) {
        const Capacity *capacity = allocator_capacity(host->allocator, need->items[i].name);
        int64_t total = capacity ? capacity->total : 0;

        if (total < need->items[i].amount)
            return (double)total / (double)need->items[i].amount;
    }
    return 1;
}

/* It is told by the host that comes nearest. */
static bool refuse_hosts(const HostPool *pool, const HostNeed *need, const PoolHost *nearest,
                         int64_t fitting, Error **err)
{
    allocator_could_fit(nearest->allocator, need->each, 1, err);
    if (need->pinned || pool->count == 1)
        return false;
    if (fitting == 0)
        return error_context(err, "no host of the pool %s would do", pool->name);
    return error_context(err,
                         "only %" PRId64 " of the pool's hosts would do, and it needs %" PRId64,
                         fitting, need->count);
}

static bool check_hosts(const HostPool *pool, const HostNeed *need, Error **err)
{
    if (!check_names(pool, need, err))
        return false;
    if (need->count > pool->count) {
        fail(err, ERROR_INVALID, "the job needs %" PRId64 " host%s, but the pool %s has %u",
             need->count, plural(need->count), pool->name, pool->count);
        return error_remedy(err, "ask for at most that many, since each rank has a host to itself");
    }

    g_autoptr(GPtrArray) hosts = host_pool_list(pool, need);
    const PoolHost *nearest = NULL;
    int64_t fitting = 0;

    for (guint i = 0; i < hosts->len && fitting < need->count; i++) {
        const PoolHost *host = hosts->pdata[i];

        if (!host->node->inventory || allocator_could_fit(host->allocator, need->each, 1, NULL))
            fitting++;
        else if (!nearest || nearness(host, need->each) > nearness(nearest, need->each))
            nearest = host;
    }
    return fitting == need->count || (nearest && refuse_hosts(pool, need, nearest, fitting, err));
}

bool allocator_could_fit(const Allocator *allocator, const Resources *need, int64_t hosts,
                         Error **err)
{
    const HostPool *pool = need->hosts ? allocator_hosts(allocator, pool_of_need(need)) : NULL;

    return allocator_items_could_fit(allocator, need, hosts, err) &&
           (!pool || check_hosts(pool, need->hosts, err));
}
