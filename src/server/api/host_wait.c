#include "server/api/host_wait.h"

#include "base/text.h"
#include "server/core/schedule.h"
#include "server/services/node_state.h"

enum {
    MAX_WARNINGS = 3
};

static bool may_use(const Resources *need, const Node *node)
{
    return !need->hosts->pinned || g_strv_contains((const char **)need->hosts->pinned, node->name);
}

static bool is_up(const Node *node)
{
    return node->inventory && !node->trouble;
}

static bool fits_on_those_up(const Call *call, const PoolConfig *pool, const Resources *need,
                             const GPtrArray *nodes)
{
    g_autoptr(GPtrArray) up = g_ptr_array_new();
    g_autoptr(Allocator) idle = schedule_idle_allocator(call->server);

    for (guint i = 0; i < nodes->len; i++)
        if (is_up(nodes->pdata[i]))
            g_ptr_array_add(up, nodes->pdata[i]);
    allocator_add_hosts(idle, pool->name, up, pool->counts);
    if (tpu_of_need(need))
        allocator_add_tpu(idle, tpu_of_need(need));
    return up->len > 0 && allocator_could_fit(idle, need, 1, NULL);
}

/* A host that is down is not worth a wait. */
static bool is_worth_waiting(const Call *call, const PoolConfig *pool, const Resources *need)
{
    const GPtrArray *nodes = g_hash_table_lookup(call->server->nodes, pool->name);
    const Error *error = nodes_list_error(call->api->services.nodes, pool);

    if (!nodes)
        return !error || error->code != ERROR_BUSY;
    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];

        if (may_use(need, node) && (node_is_refused(node) || (!node->inventory && !node->trouble)))
            return !fits_on_those_up(call, pool, need, nodes);
    }
    return false;
}

bool hosts_are_known(const Call *call, const PoolConfig *pool, const Resources *need,
                     const Origin *origin)
{
    if (!pool->engine->has_nodes)
        return true;
    if (!call->nodes_scanned && is_worth_waiting(call, pool, need)) {
        call_again_after_node_scan(call, pool, true);
        return false;
    }
    nodes_note_submission(call->api->services.nodes, pool, origin);
    return true;
}

static void warn(json_t *warnings, const Error *error)
{
    json_append_text(warnings, "%s%s%s", error->message, error->remedy ? "; " : "",
                     error->remedy ? error->remedy : "");
}

void hosts_warn(const Call *call, const PoolConfig *pool, const Resources *need, json_t *warnings)
{
    const GPtrArray *nodes = g_hash_table_lookup(call->server->nodes, pool->name);
    const Error *error = nodes_list_error(call->api->services.nodes, pool);
    int troubled = 0;

    if (error && !nodes)
        warn(warnings, error);
    for (guint i = 0; nodes && i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];

        if (node->trouble && may_use(need, node) && ++troubled <= MAX_WARNINGS)
            warn(warnings, node->trouble);
    }
    if (troubled > MAX_WARNINGS)
        json_append_text(warnings, "%d more host%s cannot be used just now; see `chipq status`",
                         troubled - MAX_WARNINGS, plural(troubled - MAX_WARNINGS));
}
