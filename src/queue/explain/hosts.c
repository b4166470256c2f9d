#include "queue/explain/hosts.h"

#include <inttypes.h>

#include "base/text.h"
#include "queue/sched/host_choice.h"
#include "queue/store/drains.h"

enum {
    MAX_HOSTS_IN_DETAILS = 16
};

/* That of the whole host, or else the first of a resource that the job needs. */
static const json_t *find_drain(const json_t *drains, const char *host, const Resources *need)
{
    const json_t *found = NULL;

    json_for_item(drain, drains) {
        const char *resource = json_get_string(drain, "resource");

        if (drain_is_on(drain, pool_of_need(need), host) &&
            (!resource || (!found && resources_find(need->hosts->each, resource))))
            found = drain;
    }
    return found;
}

static void explain_drained(Explanation *why, const WaitContext *context, const char *host,
                            const Resources *need)
{
    g_autoptr(json_t) drains = drains_load(context->store);
    const json_t *drain = find_drain(drains, host, need);

    why->reason = drain ? drain_describe(drain) : g_strdup_printf("%s is drained", host);
    why->remedy = g_strdup_printf("it starts by itself after `chipq undrain %s`",
                                  drain ? json_get_string(drain, "target") : host);
}

/* For one that is not usable. The reason starts with its name. */
static Explanation explain_host(const WaitContext *context, const PoolHost *host,
                                const Resources *need)
{
    const char *name = host->node->name;
    HostStanding standing = host_standing(host, need->hosts);
    g_autoptr(Error) misfit = NULL;
    Explanation why = {0};

    if (standing == HOST_UNANSWERED) {
        why.reason = g_strdup_printf("%s has not answered yet", name);
    } else if (standing == HOST_DOWN) {
        why.reason = g_strdup_printf("%s is down: %s", name, host->trouble->message);
        why.remedy = g_strdup(host->trouble->remedy);
    } else if (standing == HOST_DRAINED) {
        explain_drained(&why, context, name, need);
    } else if (!allocator_could_fit(host->allocator, need->hosts->each, 1, &misfit)) {
        why.reason = g_strdup_printf("%s would not do: %s", name, misfit->message);
    }
    return why;
}

static char *describe_missing(const HostNeed *need, int64_t missing)
{
    if (need->count == 1)
        return g_strdup(need->pinned ? "its host" : "a host");
    return g_strdup_printf("%" PRId64 " of its %" PRId64 " hosts", missing, need->count);
}

bool explain_missing_hosts(Explanation *why, const WaitContext *context, const Resources *need)
{
    const HostPool *pool = allocator_hosts(context->allocator, pool_of_need(need));

    if (!pool) {
        why->reason = g_strdup_printf("waiting for the hosts of the pool %s to be listed",
                                      pool_of_need(need));
        return true;
    }

    g_autoptr(GPtrArray) candidates = hosts_list_candidates(pool, need->hosts);
    g_autoptr(GPtrArray) hosts =
        candidates ? g_ptr_array_ref(candidates) : host_pool_list(pool, need->hosts);
    /* With enough candidates, only those that are yet to answer can be missing. */
    HostStanding least = candidates ? HOST_UNANSWERED : HOST_DOWN;
    const PoolHost *first = NULL;
    int64_t missing = need->hosts->count;

    for (guint i = 0; i < hosts->len; i++) {
        HostStanding standing = host_standing(hosts->pdata[i], need->hosts);

        missing -= standing < least;
        if (!first && standing >= least && standing != HOST_UNFIT)
            first = hosts->pdata[i];
    }
    if (missing <= 0 || !first)
        return false;

    g_auto(Explanation) its = explain_host(context, first, need);
    g_autofree char *what = describe_missing(need->hosts, missing);

    why->reason = g_strdup_printf("waiting for %s, since %s", what, its.reason);
    why->remedy = g_steal_pointer(&its.remedy);
    return true;
}

void detail_unusable_hosts(Explanation *why, const WaitContext *context, const Resources *need)
{
    const HostPool *pool = allocator_hosts(context->allocator, pool_of_need(need));
    g_autoptr(GPtrArray) hosts = pool ? host_pool_list(pool, need->hosts) : g_ptr_array_new();
    g_autoptr(GPtrArray) candidates = hosts_list_candidates(pool, need->hosts);
    const char *name = need->hosts->avoided;
    const PoolHost *avoided = name ? host_pool_find(pool, name) : NULL;
    int count = 0;

    if (avoided && candidates && !g_ptr_array_find(candidates, avoided, NULL))
        explanation_add_detail(why, "%s is passed over, since its last attempt failed there", name);
    for (guint i = 0; i < hosts->len; i++) {
        if (host_standing(hosts->pdata[i], need->hosts) == HOST_USABLE ||
            ++count > MAX_HOSTS_IN_DETAILS)
            continue;

        g_auto(Explanation) its = explain_host(context, hosts->pdata[i], need);

        if (g_str_has_suffix(why->reason, its.reason))
            continue;
        explanation_add_detail(why, "%s", its.reason);
        if (its.remedy)
            explanation_add_detail(why, "  %s", its.remedy);
    }
    if (count > MAX_HOSTS_IN_DETAILS)
        explanation_add_detail(why, "it cannot use %d more either; `chipq status` lists them",
                               count - MAX_HOSTS_IN_DETAILS);
}
