#include "queue/explain/hosts.h"

#include <inttypes.h>

#include "base/text.h"
#include "queue/sched/host_choice.h"
#include "queue/store/drains.h"

enum {
    MAX_HOSTS_IN_DETAILS = 16
};

static void explain_drained(Explanation *why, const PoolHost *host)
{
    why->reason = g_strdup_printf("%s is drained", host->node->name);
    why->remedy = g_strdup_printf("it starts by itself after `chipq undrain %s`", host->node->name);
}

/* For one that is not usable. The reason starts with its name. */
static Explanation explain_host(const WaitContext *context G_GNUC_UNUSED, const PoolHost *host,
                                const HostNeed *need)
{
    const char *name = host->node->name;
    HostStanding standing = host_standing(host, need);
    g_autoptr(Error) misfit = NULL;
    Explanation why = {0};

    if (standing == HOST_UNANSWERED) {
        why.reason = g_strdup_printf("%s has not answered yet", name);
    } else if (standing == HOST_DOWN) {
        why.reason = g_strdup_printf("%s is down: %s", name, host->trouble->message);
        why.remedy = g_strdup(host->trouble->remedy);
    } else if (standing == HOST_DRAINED) {
        explain_drained(&why, host);
    } else if (!allocator_could_fit(host->allocator, need->each, 1, &misfit)) {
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

    g_auto(Explanation) its = explain_host(context, first, need->hosts);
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

        g_auto(Explanation) its = explain_host(context, hosts->pdata[i], need->hosts);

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
