#include "server/services/node_monitor.h"

#include "base/text.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"
#include "server/services/monitored_pool.h"

enum {
    DOWN_TIMEOUT_MS = 1000,
};

typedef struct {
    NodeWait wait;
    char *pool;
    int64_t queued_us;
} Waiter;

struct NodeMonitor {
    ResourceChecker checker;
    Server *server;
    GPtrArray *pools;
    GQueue waiters;
    guint timer;
};

static void step(NodeMonitor *monitor, bool has_news);
static void set_timer(NodeMonitor *monitor);

bool nodes_check_served(const Server *server, const PoolConfig *pool, Error **err)
{
    if (!server->home->shared_dir || !pool->engine->has_nodes)
        return true;
    fail(err, ERROR_INVALID,
         "a shared queue cannot use the ssh pool %s, since each user has logins of their own",
         pool->name);
    return error_remedy(err, "set CHIPQ_HOME for a queue of your own, and add the pool there; "
                             "such queues keep off each other's devices");
}

static MonitoredPool *find_pool(const NodeMonitor *monitor, const char *name)
{
    for (guint i = 0; name && i < monitor->pools->len; i++)
        if (g_str_equal(((MonitoredPool *)monitor->pools->pdata[i])->name, name))
            return monitor->pools->pdata[i];
    return NULL;
}

/* NULL unless that is an ssh pool just now. */
static MonitoredPool *find_live_pool(const NodeMonitor *monitor, const char *name)
{
    MonitoredPool *pool = find_pool(monitor, name);

    return pool && pool->identity ? pool : NULL;
}

static void on_news(void *monitor)
{
    step(monitor, true);
}

static void follow_config(NodeMonitor *monitor)
{
    Server *server = monitor->server;

    for (guint i = 0; i < server->config->pools->len; i++) {
        const PoolConfig *config = server->config->pools->pdata[i];

        if (config->engine->has_nodes && !find_pool(monitor, config->name))
            g_ptr_array_add(monitor->pools,
                            monitored_pool_new(server, config->name, on_news, monitor));
    }
    for (guint i = 0; i < monitor->pools->len; i++) {
        MonitoredPool *pool = monitor->pools->pdata[i];
        const PoolConfig *config = config_find_pool(server->config, pool->name, NULL);
        bool is_watched =
            config && config->engine->has_nodes && nodes_check_served(server, config, NULL);

        monitored_pool_follow(pool, is_watched ? config : NULL);
    }
    set_timer(monitor);
}

static bool is_about(const MonitoredPool *pool, const char *name)
{
    return pool->identity && (!name || g_str_equal(name, pool->name));
}

/* Until when it has to wait for the pool; 0 if not at all. */
static int64_t awaited_until(const MonitoredPool *pool, const NodeWait *wait)
{
    int64_t now_us = g_get_monotonic_time();
    int timeout_ms = 0;

    if (pool->list_wanted_us >= wait->since_us && pool->listed_us < wait->since_us)
        timeout_ms = wait->timeout_ms;
    for (guint i = 0; i < monitored_pool_count(pool); i++) {
        const NodeState *state = monitored_pool_at(pool, i);
        bool is_down = state->node->trouble && !node_is_refused(state->node);

        if (state->wanted_us >= wait->since_us && state->wanted_us <= now_us &&
            state->seen_us < wait->since_us)
            timeout_ms = MAX(timeout_ms, is_down ? DOWN_TIMEOUT_MS : wait->timeout_ms);
    }
    return timeout_ms ? wait->since_us + timeout_ms * MS : 0;
}

static int64_t waiter_due(const NodeMonitor *monitor, const Waiter *waiter, bool *has_news)
{
    int64_t due_us = 0;

    for (guint i = 0; i < monitor->pools->len; i++) {
        const MonitoredPool *pool = monitor->pools->pdata[i];

        if (!is_about(pool, waiter->pool))
            continue;
        due_us = MAX(due_us, awaited_until(pool, &waiter->wait));
        if (has_news)
            *has_news |= waiter->wait.wants_news && pool->heard_us > waiter->queued_us;
    }
    return due_us;
}

/* A callback may add a waiter, which goes to the end and is not due yet. */
static void call_waiters(NodeMonitor *monitor)
{
    for (guint left = monitor->waiters.length; left > 0; left--) {
        Waiter *waiter = g_queue_pop_head(&monitor->waiters);
        bool has_news = false;
        bool is_over = waiter_due(monitor, waiter, &has_news) <= g_get_monotonic_time();

        if (!is_over && !has_news) {
            g_queue_push_tail(&monitor->waiters, waiter);
            continue;
        }
        waiter->wait.callback(waiter->wait.data, is_over);
        g_free(waiter->pool);
        g_free(waiter);
    }
}

static gboolean on_timer(void *data)
{
    NodeMonitor *monitor = data;

    monitor->timer = 0;
    step(monitor, false);
    return G_SOURCE_REMOVE;
}

static void set_timer(NodeMonitor *monitor)
{
    int64_t due_us = NEVER;

    for (guint i = 0; i < monitor->pools->len; i++)
        if (is_about(monitor->pools->pdata[i], NULL))
            due_us = MIN(due_us, monitored_pool_due(monitor->pools->pdata[i]));
    for (const GList *link = monitor->waiters.head; link; link = link->next)
        due_us = MIN(due_us, waiter_due(monitor, link->data, NULL));
    timer_set(&monitor->timer, due_us, on_timer, monitor);
}

static void step(NodeMonitor *monitor, bool has_news)
{
    if (has_news)
        dispatch(monitor->server);
    has_news = false;
    for (guint i = 0; i < monitor->pools->len; i++)
        if (is_about(monitor->pools->pdata[i], NULL))
            has_news |= monitored_pool_attend(monitor->pools->pdata[i]);
    if (has_news)
        dispatch(monitor->server);
    call_waiters(monitor);
    set_timer(monitor);
}

/* What users ask for. */

void nodes_scan(NodeMonitor *monitor, const PoolConfig *config, const Origin *origin,
                bool is_sparing)
{
    for (guint i = 0; i < monitor->pools->len; i++)
        if (is_about(monitor->pools->pdata[i], config ? config->name : NULL))
            monitored_pool_scan(monitor->pools->pdata[i], origin, is_sparing);
    set_timer(monitor);
}

void nodes_note_submission(NodeMonitor *monitor, const PoolConfig *config, const Origin *origin)
{
    MonitoredPool *pool = find_live_pool(monitor, config->name);
    int64_t now_us = g_get_monotonic_time();

    if (!pool)
        return;
    monitored_pool_take_origin(pool, origin);
    for (guint i = 0; i < monitored_pool_count(pool); i++)
        node_state_retry_login(monitored_pool_at(pool, i), false, now_us);
    set_timer(monitor);
}

void nodes_then(NodeMonitor *monitor, const NodeWait *wait)
{
    Waiter waiter = {*wait, g_strdup(wait->pool), g_get_monotonic_time()};

    g_queue_push_tail(&monitor->waiters, g_memdup2(&waiter, sizeof waiter));
    set_timer(monitor);
}

const Error *nodes_list_error(const NodeMonitor *monitor, const PoolConfig *config)
{
    const MonitoredPool *pool = config ? find_live_pool(monitor, config->name) : NULL;

    return pool ? pool->list_error : NULL;
}

void nodes_explain(const NodeMonitor *monitor, const Job *job, Explanation *why)
{
    const MonitoredPool *pool = find_live_pool(monitor, pool_of_need(job->need));

    if (pool && !pool->roster && pool->list_error && job_is_in_line(job))
        explanation_restate(why,
                            g_strdup_printf("waiting for the hosts of the pool %s: %s", pool->name,
                                            pool->list_error->message),
                            g_strdup(pool->list_error->remedy));
}

/* Its part in a dispatch. */

/* On a device that a job already shares, an outsider cannot be told from that job. */
static GStrv list_unshared(const PoolHost *host, const Assignment *assignment, guint rank)
{
    guint each = g_strv_length(assignment->devices) / g_strv_length(assignment->hosts);
    GStrv unshared = NULL;

    for (char **id = assignment->devices + (size_t)rank * each; each-- > 0; id++)
        if (!allocator_allocation_on(host->allocator, *id))
            strv_append(&unshared, *id);
    return unshared;
}

static bool confirm(ResourceChecker *self, const Allocator *allocator, const PendingJob *pending,
                    const Assignment *assignment)
{
    MonitoredPool *pool = find_live_pool((NodeMonitor *)self, pool_of_need(pending->need));
    const HostPool *hosts = pool ? allocator_hosts(allocator, pool->name) : NULL;
    int64_t now_us = g_get_monotonic_time();
    bool are_ready = true;

    for (guint rank = 0; hosts && assignment->hosts[rank]; rank++) {
        const char *name = assignment->hosts[rank];
        g_auto(GStrv) unshared = list_unshared(host_pool_find(hosts, name), assignment, rank);

        are_ready &=
            node_state_confirm(monitored_pool_find(pool, name), (const char **)unshared, now_us);
    }
    for (guint rank = 0; !are_ready && assignment->hosts[rank]; rank++)
        monitored_pool_find(pool, assignment->hosts[rank])->stays_fresh = true;
    return are_ready;
}

static NodeDemand demand_of(const PendingJob *head)
{
    for (int i = 0; head->need->hosts && i < DEVICE_RESOURCE_COUNT; i++)
        if (resources_find(head->need->hosts->each, device_resources[i]))
            return DEMAND_DEVICES;
    return DEMAND_HOSTS;
}

static void watch(ResourceChecker *self, const Allocator *allocator G_GNUC_UNUSED,
                  const GArray *heads)
{
    NodeMonitor *monitor = (NodeMonitor *)self;

    for (guint i = 0; i < monitor->pools->len; i++)
        ((MonitoredPool *)monitor->pools->pdata[i])->demand = DEMAND_NONE;
    for (guint i = 0; monitor->pools->len > 0 && i < heads->len; i++) {
        const PendingJob *head = pending_at(heads, i);
        MonitoredPool *pool = find_live_pool(monitor, pool_of_need(head->need));

        if (!pool)
            continue;
        monitored_pool_borrow_origin(pool, head->job_id);
        pool->demand = MAX(pool->demand, demand_of(head));
    }
    set_timer(monitor);
}

static void note_end(NodeMonitor *monitor, int64_t job_id)
{
    Server *server = monitor->server;
    const ActiveAttempt *attempt = attempts_find(server->attempts, job_id);
    g_autoptr(Job) job = attempt->is_remote ? store_load(server->store, job_id) : NULL;
    MonitoredPool *pool = job ? find_live_pool(monitor, pool_of_need(job->need)) : NULL;

    if (!pool)
        return;

    Cause cause = attempt->journal.outcome.cause;
    bool is_in_doubt = cause == CAUSE_UNPLACED || cause == CAUSE_LOST_HOST ||
                       cause == CAUSE_PREEMPTION || attempt->journal.outcome.is_absence;
    g_autoptr(StoredAttempt) stored = store_load_attempt(server->store, job_id, attempt->number);

    monitored_pool_borrow_origin(pool, job_id);
    for (char **host = stored ? stored->hosts : NULL; host && *host; host++) {
        NodeState *state = monitored_pool_find(pool, *host);

        if (!state)
            continue;
        node_state_note_end(state, is_in_doubt, g_get_monotonic_time());
        if (cause == CAUSE_UNPLACED && host - stored->hosts == attempt->journal.outcome.rank)
            node_state_note_refusal(state, &attempt->journal.outcome);
    }
}

/* What was confirmed in one dispatch does not hold for the next. */
static void expire_answers(const MonitoredPool *pool)
{
    for (guint i = 0; i < monitored_pool_count(pool); i++) {
        NodeState *state = monitored_pool_at(pool, i);

        state->is_fresh &= state->stays_fresh;
        state->stays_fresh = false;
    }
}

static void on_event(void *data, ServerEvent event, int64_t job_id)
{
    NodeMonitor *monitor = data;

    if (event == SERVER_CONFIG_RELOADED)
        follow_config(monitor);
    else if (event == SERVER_ATTEMPT_ENDING && monitor->pools->len > 0)
        note_end(monitor, job_id);
    if (event != SERVER_COMMITTED && event != SERVER_PAUSED)
        return;
    for (guint i = 0; i < monitor->pools->len; i++)
        expire_answers(monitor->pools->pdata[i]);
    set_timer(monitor);
}

NodeMonitor *node_monitor_new(Server *server)
{
    NodeMonitor *monitor = g_new(NodeMonitor, 1);

    *monitor = (NodeMonitor){{NULL, confirm, watch}, server, .pools = g_ptr_array_new()};
    g_ptr_array_add(server->checkers, monitor);
    server_listen(server, on_event, monitor);
    follow_config(monitor);
    return monitor;
}
