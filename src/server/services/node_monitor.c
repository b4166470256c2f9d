#include "server/services/node_monitor.h"

#include <string.h>

#include "base/text.h"
#include "rt/backoff.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"
#include "server/core/tasks.h"
#include "server/services/monitor_process.h"
#include "server/services/node_state.h"

enum {
    /* The process is kept for the next job of a sweep, or the next look at the status. */
    LINGER_MS = 60 * 1000,
    DOWN_TIMEOUT_MS = 1000,
    /* So that a script which submits many jobs causes few failed logins. */
    LOGIN_PAUSE_MS = 3 * 60 * 1000,
    ROSTER_STALE_MS = 5 * 60 * 1000,
    MAX_ROSTER_PAUSE_MS = 60 * 1000,
};

/* It is kept for good, even if the pool leaves the configuration. */
typedef struct {
    NodeMonitor *monitor;
    char *name;
    char *identity; /* the settings that decide which hosts it has; NULL if it is no ssh pool */
    Origin *origin; /* of the latest submitter or asker, or NULL */
    NodeDemand demand;

    int64_t list_wanted_us; /* a listing is wanted that begins no sooner */
    int64_t listing_us;     /* 0 unless one is under way */
    bool is_listing_outdated;
    int64_t listed_us; /* when the last that has ended began */
    int listings;      /* since every host last answered */
    json_t *roster;    /* the last that was found; NULL if its settings have changed since */
    Error *list_error;

    GPtrArray *nodes;   /* which server->nodes also has, while there is a roster */
    GHashTable *states; /* by name: a NodeState for each */
    MonitorProcess process;
    int64_t heard_us;
} MonitoredPool;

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

static const PoolConfig *config_of(const MonitoredPool *pool)
{
    return config_find_pool(pool->monitor->server->config, pool->name, NULL);
}

static bool is_slice(const MonitoredPool *pool)
{
    return config_of(pool)->settings.cluster.tpu_name != NULL;
}

static guint count_nodes(const MonitoredPool *pool)
{
    return pool->roster ? pool->nodes->len : 0;
}

static NodeState *find_state(const MonitoredPool *pool, const char *name)
{
    return name ? g_hash_table_lookup(pool->states, name) : NULL;
}

static NodeState *state_at(const MonitoredPool *pool, guint index)
{
    return find_state(pool, ((Node *)pool->nodes->pdata[index])->name);
}

static void state_free(void *data)
{
    NodeState *state = data;

    g_strfreev(state->taken);
    g_free(state);
}

static GHashTable *states_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, state_free);
}

static Task pool_task(const MonitoredPool *pool, TaskKind kind)
{
    const PoolConfig *config = config_of(pool);
    Task task = server_task(pool->monitor->server, kind, geteuid());

    task.engine = config->engine;
    task.pool = config->settings;
    task.tpu_vm = NULL;
    task.origin = pool->origin;
    return task;
}

static void take_origin(MonitoredPool *pool, const Origin *origin)
{
    g_clear_pointer(&pool->origin, origin_free);
    pool->origin = g_new(Origin, 1);
    *pool->origin = (Origin){g_strdup("/"), origin->umask, .env = g_strdupv(origin->env)};
    memcpy(pool->origin->limits, origin->limits, sizeof origin->limits);
}

/* For a server that has started with jobs in its queue. */
static void borrow_origin(MonitoredPool *pool, int64_t job_id)
{
    g_autoptr(Origin) origin =
        pool->origin ? NULL : store_load_origin(pool->monitor->server->store, job_id, NULL);

    if (origin)
        take_origin(pool, origin);
}

/* The surveys. */

static void take_answer(MonitoredPool *pool, NodeState *state, Node *answer)
{
    const Error *before = state->node->trouble;

    if (answer->trouble && (!before || !g_str_equal(before->message, answer->trouble->message)))
        server_log("pool %s: %s", pool->name, answer->trouble->message);
    else if (before && !answer->trouble)
        server_log("pool %s: %s answers again", pool->name, state->node->name);
    pool->heard_us = g_get_monotonic_time();
    node_state_take_answer(state, answer, pool->heard_us);
}

static void lose_process(MonitoredPool *pool, const Error *why)
{
    for (guint i = 0; i < count_nodes(pool); i++)
        if (state_at(pool, i)->asked_us)
            take_answer(pool, state_at(pool, i), &(Node){.trouble = error_copy(why)});
    monitor_process_end(&pool->process);
}

static bool take_line(const char *line, size_t len, void *pool)
{
    g_autoptr(json_t) message = json_parse(line, len, NULL);
    g_autoptr(Node) answer = message ? node_from_json(message) : NULL;
    NodeState *state = answer ? find_state(pool, answer->name) : NULL;

    if (state && state->asked_us && (answer->inventory || answer->trouble))
        take_answer(pool, state, answer);
    return true;
}

/* A worker that refuses its task says why, without a newline. */
static Error *explain_end(const Buffer *rest)
{
    g_autoptr(json_t) reply = rest->len ? json_parse(rest->data, rest->len, NULL) : NULL;
    Error *error = NULL;

    if (!reply || json_check_reply(reply, &error)) {
        fail(&error, ERROR_WORKER_FAILED, "the worker that looks at the hosts has ended");
        error_remedy(&error, "see the log that `chipq server status` names");
    }
    return error;
}

static void on_heard(void *data, bool has_ended)
{
    MonitoredPool *pool = data;

    buffer_take_lines(&pool->process.heard, take_line, pool);
    if (has_ended) {
        g_autoptr(Error) why = explain_end(&pool->process.heard);

        lose_process(pool, why);
    }
    step(pool->monitor, true);
}

/* Returns false if they have all failed at once. */
static bool ask(MonitoredPool *pool, const GPtrArray *states)
{
    Server *server = pool->monitor->server;
    g_autoptr(Allocator) allocator = schedule_allocator(server);
    const HostPool *hosts = schedule_add_hosts(server, allocator, pool->name);
    g_autoptr(GPtrArray) nodes = nodes_new();
    g_autoptr(json_t) question = json_pack(
        "{s:o}", "ignored", json_bytes_list((const char **)config_of(pool)->ignored_processes));
    g_autoptr(Error) error = NULL;
    Task task = pool_task(pool, TASK_MONITOR);

    store_end(server->store, NULL);
    for (guint i = 0; i < states->len; i++) {
        NodeState *state = states->pdata[i];
        Node *node = node_new(state->node->name, state->node->ssh);

        g_strfreev(state->taken);
        state->taken = allocator_list_taken(host_pool_find(hosts, node->name)->allocator);
        state->asked_us = g_get_monotonic_time();
        state->is_fresh = false;
        node->devices = g_strdupv(state->taken);
        g_ptr_array_add(nodes, node);
    }
    task.nodes = nodes;
    task.question = question;
    if ((pool->process.worker ||
         monitor_process_start(&pool->process, server, task.engine, &error)) &&
        worker_send(pool->process.worker, &task, NULL, &error))
        return true;
    lose_process(pool, error);
    return false;
}

/* The roster. */

/* What is known of a host stands while it is reached in the same way, but is checked before use. */
static NodeState *succeed_state(const MonitoredPool *pool, Node *node)
{
    NodeState *earlier = find_state(pool, node->name);
    NodeState *state = g_new(NodeState, 1);
    int64_t now_us = g_get_monotonic_time();

    *state = (NodeState){node, is_slice(pool), .wanted_us = now_us};
    if (earlier && g_strv_equal((const char **)earlier->node->ssh, (const char **)node->ssh))
        node->inventory = g_steal_pointer(&earlier->node->inventory);
    return state;
}

static void take_roster(MonitoredPool *pool, json_t *roster)
{
    GPtrArray *nodes = nodes_from_json(roster);
    GHashTable *states = states_new();

    /* Its answers would be about the earlier hosts. */
    monitor_process_end(&pool->process);
    for (guint i = 0; i < nodes->len; i++)
        g_hash_table_insert(states, ((Node *)nodes->pdata[i])->name,
                            succeed_state(pool, nodes->pdata[i]));
    g_hash_table_unref(pool->states);
    g_ptr_array_unref(pool->nodes);
    json_decref(pool->roster);
    pool->states = states;
    pool->nodes = nodes;
    pool->roster = json_incref(roster);
    g_hash_table_insert(pool->monitor->server->nodes, g_strdup(pool->name), g_ptr_array_ref(nodes));
}

static void end_listing(MonitoredPool *pool, json_t *roster, const Error *error)
{
    if (error && (!pool->list_error || !g_str_equal(pool->list_error->message, error->message)))
        server_log("pool %s: %s", pool->name, error->message);
    g_clear_pointer(&pool->list_error, error_free);
    pool->list_error = error ? error_copy(error) : NULL;
    pool->listed_us = pool->listing_us;
    pool->heard_us = g_get_monotonic_time();
    pool->listings++;
    if (roster && !json_equal(roster, pool->roster))
        take_roster(pool, roster);
}

static void on_listed(json_t *reply, const Error *error, void *data)
{
    MonitoredPool *pool = data;

    if (!pool->is_listing_outdated)
        end_listing(pool, json_object_get(reply, "nodes"), error);
    pool->listing_us = 0;
    step(pool->monitor, true);
}

/* Returns false if that has failed at once. */
static bool begin_listing(MonitoredPool *pool)
{
    Task task = pool_task(pool, TASK_LIST_NODES);
    g_autoptr(Error) error = NULL;

    pool->listing_us = g_get_monotonic_time();
    pool->is_listing_outdated = false;
    if (workers_ask(pool->monitor->server->workers, &task, NULL, on_listed, pool, &error))
        return true;
    end_listing(pool, NULL, error);
    pool->listing_us = 0;
    return false;
}

/* A slice that has been made again has other addresses and keys, and so seems to be down. */
static bool is_roster_in_doubt(const MonitoredPool *pool)
{
    for (guint i = 0; i < count_nodes(pool); i++)
        if (((Node *)pool->nodes->pdata[i])->trouble)
            return is_slice(pool);
    return !pool->roster || pool->list_error;
}

static int64_t listing_due(const MonitoredPool *pool)
{
    if (!pool->identity || pool->listing_us)
        return NEVER;
    if (pool->list_wanted_us > pool->listed_us)
        return 0;
    if (pool->demand == DEMAND_NONE || !is_roster_in_doubt(pool))
        return NEVER;

    int64_t poll_ms = config_of(pool)->settings.cloud.poll_ms;
    Backoff backoff = {poll_ms, .max_ms = MAX(poll_ms, MIN(12 * poll_ms, MAX_ROSTER_PAUSE_MS))};

    return pool->listed_us ? pool->listed_us + backoff_with(backoff, pool->listings, 0) * MS : 0;
}

static char *identify(const Server *server, const PoolConfig *config)
{
    if (!config || !config->engine->has_nodes || !nodes_check_served(server, config, NULL))
        return NULL;

    const PoolSettings *settings = &config->settings;
    g_autoptr(json_t) parts =
        json_pack("[o, s?, s?, s?]", json_bytes_list((const char **)settings->cluster.hosts),
                  settings->cluster.tpu_name, settings->cloud.project, settings->cloud.zone);

    return json_format(parts);
}

/* No job may go to a host that has left the pool, so none goes anywhere until it is listed again.
 */
static void follow_settings(MonitoredPool *pool)
{
    g_autofree char *identity = identify(pool->monitor->server, config_of(pool));

    if (g_strcmp0(identity, pool->identity) == 0)
        return;
    g_free(pool->identity);
    pool->identity = g_steal_pointer(&identity);
    pool->is_listing_outdated = true;
    pool->listed_us = 0;
    g_clear_pointer(&pool->roster, json_decref);
    g_clear_pointer(&pool->list_error, error_free);
    g_hash_table_remove(pool->monitor->server->nodes, pool->name);
    monitor_process_end(&pool->process);
    set_timer(pool->monitor);
}

static void follow_config(NodeMonitor *monitor)
{
    const GPtrArray *configs = monitor->server->config->pools;

    for (guint i = 0; i < configs->len; i++) {
        const PoolConfig *config = configs->pdata[i];

        if (!config->engine->has_nodes || find_pool(monitor, config->name))
            continue;

        MonitoredPool *pool = g_new(MonitoredPool, 1);

        *pool = (MonitoredPool){monitor, g_strdup(config->name), .nodes = nodes_new(),
                                .states = states_new(), .process = {on_heard, pool}};
        g_ptr_array_add(monitor->pools, pool);
    }
    for (guint i = 0; i < monitor->pools->len; i++)
        follow_settings(monitor->pools->pdata[i]);
}

/* What is due. */

static int64_t end_due(const MonitoredPool *pool)
{
    for (guint i = 0; i < count_nodes(pool); i++)
        if (state_at(pool, i)->asked_us)
            return NEVER;
    return pool->process.worker ? pool->heard_us + LINGER_MS * MS : NEVER;
}

static int64_t pool_due(const MonitoredPool *pool)
{
    int64_t due_us = MIN(listing_due(pool), end_due(pool));

    for (guint i = 0; i < count_nodes(pool); i++)
        due_us = MIN(due_us, node_state_due(state_at(pool, i), pool->demand));
    return due_us;
}

/* Does what pool_due() has timed. Returns whether that is news to the jobs that wait. */
static bool attend(MonitoredPool *pool)
{
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    int64_t now_us = g_get_monotonic_time();
    bool has_news = listing_due(pool) <= now_us && !begin_listing(pool);

    if (!is_roster_in_doubt(pool))
        pool->listings = 0;
    for (guint i = 0; i < count_nodes(pool); i++) {
        NodeState *state = state_at(pool, i);

        if (node_state_due(state, pool->demand) > now_us)
            continue;
        has_news |= state->asked_us != 0;
        if (state->asked_us)
            node_state_call_slow(state);
        else
            g_ptr_array_add(due, state);
    }
    if (due->len > 0)
        has_news |= !ask(pool, due);
    else if (end_due(pool) <= now_us)
        monitor_process_end(&pool->process);
    return has_news;
}

static bool is_about(const MonitoredPool *pool, const char *name)
{
    return pool->identity && (!name || g_str_equal(name, pool->name));
}

/* Until when it has to wait for the pool; 0 if not at all. */
static int64_t awaited_until(const MonitoredPool *pool, const NodeWait *wait)
{
    int timeout_ms = 0;

    if (pool->list_wanted_us >= wait->since_us && pool->listed_us < wait->since_us)
        timeout_ms = wait->timeout_ms;
    for (guint i = 0; i < count_nodes(pool); i++) {
        const NodeState *state = state_at(pool, i);
        bool is_down = state->node->trouble && !node_is_refused(state->node);

        if (state->wanted_us >= wait->since_us && state->seen_us < wait->since_us)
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
            due_us = MIN(due_us, pool_due(monitor->pools->pdata[i]));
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
            has_news |= attend(monitor->pools->pdata[i]);
    if (has_news)
        dispatch(monitor->server);
    call_waiters(monitor);
    set_timer(monitor);
}

/* What users ask for. */

static void scan_pool(MonitoredPool *pool, const Origin *origin)
{
    int64_t now_us = g_get_monotonic_time();

    if (origin)
        take_origin(pool, origin);
    if (is_roster_in_doubt(pool) ||
        (is_slice(pool) && now_us - pool->listed_us > ROSTER_STALE_MS * MS))
        pool->list_wanted_us = now_us;
    for (guint i = 0; i < count_nodes(pool); i++)
        if (origin || !node_is_refused(pool->nodes->pdata[i]))
            state_at(pool, i)->wanted_us = now_us;
}

void nodes_scan(NodeMonitor *monitor, const PoolConfig *config, const Origin *origin)
{
    for (guint i = 0; i < monitor->pools->len; i++)
        if (is_about(monitor->pools->pdata[i], config ? config->name : NULL))
            scan_pool(monitor->pools->pdata[i], origin);
    set_timer(monitor);
}

void nodes_note_submission(NodeMonitor *monitor, const PoolConfig *config, const Origin *origin)
{
    MonitoredPool *pool = find_live_pool(monitor, config->name);
    int64_t now_us = g_get_monotonic_time();

    if (!pool)
        return;
    take_origin(pool, origin);
    for (guint i = 0; i < count_nodes(pool); i++) {
        NodeState *state = state_at(pool, i);

        if (node_is_refused(state->node) && !state->asked_us &&
            now_us - state->heard_us > LOGIN_PAUSE_MS * MS)
            state->wanted_us = now_us;
    }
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

        are_ready &= node_state_confirm(find_state(pool, name), (const char **)unshared, now_us);
    }
    for (guint rank = 0; !are_ready && assignment->hosts[rank]; rank++)
        find_state(pool, assignment->hosts[rank])->stays_fresh = true;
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
        borrow_origin(pool, head->job_id);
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

    borrow_origin(pool, job_id);
    for (char **host = stored ? stored->hosts : NULL; host && *host; host++) {
        NodeState *state = find_state(pool, *host);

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
    for (guint i = 0; i < count_nodes(pool); i++) {
        NodeState *state = state_at(pool, i);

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
