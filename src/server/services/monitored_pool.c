#include "server/services/monitored_pool.h"

#include <string.h>

#include "rt/backoff.h"
#include "server/core/schedule.h"
#include "server/core/tasks.h"

enum {
    /* The process is kept for the next job of a sweep, or the next look at the status. */
    LINGER_MS = 60 * 1000,
    ROSTER_STALE_MS = 5 * 60 * 1000,
    MAX_ROSTER_PAUSE_MS = 60 * 1000,
};

static const PoolConfig *config_of(const MonitoredPool *pool)
{
    return config_find_pool(pool->server->config, pool->name, NULL);
}

static bool is_slice(const MonitoredPool *pool)
{
    return config_of(pool)->settings.cluster.tpu_name != NULL;
}

guint monitored_pool_count(const MonitoredPool *pool)
{
    return pool->roster ? pool->nodes->len : 0;
}

NodeState *monitored_pool_find(const MonitoredPool *pool, const char *name)
{
    return name ? g_hash_table_lookup(pool->states, name) : NULL;
}

NodeState *monitored_pool_at(const MonitoredPool *pool, guint index)
{
    return monitored_pool_find(pool, ((Node *)pool->nodes->pdata[index])->name);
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
    Task task = server_task(pool->server, kind, geteuid());

    task.engine = config->engine;
    task.pool = config->settings;
    task.tpu_vm = NULL;
    task.origin = pool->origin;
    return task;
}

void monitored_pool_take_origin(MonitoredPool *pool, const Origin *origin)
{
    g_clear_pointer(&pool->origin, origin_free);
    pool->origin = g_new(Origin, 1);
    *pool->origin = (Origin){g_strdup("/"), origin->umask, .env = g_strdupv(origin->env)};
    memcpy(pool->origin->limits, origin->limits, sizeof origin->limits);
}

void monitored_pool_borrow_origin(MonitoredPool *pool, int64_t job_id)
{
    g_autoptr(Origin) origin =
        pool->origin ? NULL : store_load_origin(pool->server->store, job_id, NULL);

    if (origin)
        monitored_pool_take_origin(pool, origin);
}

/* The surveys. */

/* Its devices would be counted twice, and a gang on both names would wait for itself. */
static void refuse_second_name(const MonitoredPool *pool, Node *answer)
{
    if (answer->trouble || !answer->machine || answer->inventory->devices->len == 0 ||
        is_slice(pool))
        return;
    for (guint i = 0; i < monitored_pool_count(pool); i++) {
        const Node *other = pool->nodes->pdata[i];

        if (other->trouble || g_strcmp0(other->machine, answer->machine) != 0 ||
            g_str_equal(other->name, answer->name))
            continue;
        fail(&answer->trouble, ERROR_CONFLICT, "%s is the same machine as %s", answer->name,
             other->name);
        error_remedy(&answer->trouble, "take one of them out of the pool's hosts");
        return;
    }
}

static void take_answer(MonitoredPool *pool, NodeState *state, Node *answer)
{
    const Error *before = state->node->trouble;

    refuse_second_name(pool, answer);
    if (answer->trouble && (!before || !g_str_equal(before->message, answer->trouble->message)))
        server_log("pool %s: %s", pool->name, answer->trouble->message);
    else if (before && !answer->trouble)
        server_log("pool %s: %s answers again", pool->name, state->node->name);
    pool->heard_us = g_get_monotonic_time();
    node_state_take_answer(state, answer, pool->heard_us);
}

static void lose_process(MonitoredPool *pool, const Error *why)
{
    for (guint i = 0; i < monitored_pool_count(pool); i++)
        if (monitored_pool_at(pool, i)->asked_us)
            take_answer(pool, monitored_pool_at(pool, i), &(Node){.trouble = error_copy(why)});
    monitor_process_end(&pool->process);
}

static bool take_line(const char *line, size_t len, void *pool)
{
    g_autoptr(json_t) message = json_parse(line, len, NULL);
    g_autoptr(Node) answer = message ? node_from_json(message) : NULL;
    NodeState *state = answer ? monitored_pool_find(pool, answer->name) : NULL;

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
    pool->on_news(pool->data);
}

/* Returns false if they have all failed at once. */
static bool ask(MonitoredPool *pool, const GPtrArray *states)
{
    Server *server = pool->server;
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
    NodeState *earlier = monitored_pool_find(pool, node->name);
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
    g_hash_table_insert(pool->server->nodes, g_strdup(pool->name), g_ptr_array_ref(nodes));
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
    pool->on_news(pool->data);
}

/* Returns false if that has failed at once. */
static bool begin_listing(MonitoredPool *pool)
{
    Task task = pool_task(pool, TASK_LIST_NODES);
    g_autoptr(Error) error = NULL;

    pool->listing_us = g_get_monotonic_time();
    pool->is_listing_outdated = false;
    if (workers_ask(pool->server->workers, &task, NULL, on_listed, pool, &error))
        return true;
    end_listing(pool, NULL, error);
    pool->listing_us = 0;
    return false;
}

/* A slice that has been made again has other addresses and keys, and so seems to be down. */
static bool is_roster_in_doubt(const MonitoredPool *pool)
{
    for (guint i = 0; i < monitored_pool_count(pool); i++)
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

static char *identify(const PoolConfig *config)
{
    const PoolSettings *settings = &config->settings;
    g_autoptr(json_t) parts =
        json_pack("[o, s?, s?, s?, s?]", json_bytes_list((const char **)settings->cluster.hosts),
                  settings->cluster.tpu_name, settings->cluster.connect, settings->cloud.project,
                  settings->cloud.zone);

    return json_format(parts);
}

void monitored_pool_follow(MonitoredPool *pool, const PoolConfig *config)
{
    g_autofree char *identity = config ? identify(config) : NULL;

    if (g_strcmp0(identity, pool->identity) == 0)
        return;
    g_free(pool->identity);
    pool->identity = g_steal_pointer(&identity);
    pool->is_listing_outdated = true;
    pool->listed_us = 0;
    g_clear_pointer(&pool->roster, json_decref);
    g_clear_pointer(&pool->list_error, error_free);
    g_hash_table_remove(pool->server->nodes, pool->name);
    monitor_process_end(&pool->process);
}

/* What is due. */

static int64_t end_due(const MonitoredPool *pool)
{
    for (guint i = 0; i < monitored_pool_count(pool); i++)
        if (monitored_pool_at(pool, i)->asked_us)
            return NEVER;
    return pool->process.worker ? pool->heard_us + LINGER_MS * MS : NEVER;
}

int64_t monitored_pool_due(const MonitoredPool *pool)
{
    int64_t due_us = MIN(listing_due(pool), end_due(pool));

    for (guint i = 0; i < monitored_pool_count(pool); i++)
        due_us = MIN(due_us, node_state_due(monitored_pool_at(pool, i), pool->demand));
    return due_us;
}

bool monitored_pool_attend(MonitoredPool *pool)
{
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    int64_t now_us = g_get_monotonic_time();
    bool has_news = listing_due(pool) <= now_us && !begin_listing(pool);

    if (!is_roster_in_doubt(pool))
        pool->listings = 0;
    for (guint i = 0; i < monitored_pool_count(pool); i++) {
        NodeState *state = monitored_pool_at(pool, i);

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

void monitored_pool_scan(MonitoredPool *pool, const Origin *origin, bool is_sparing)
{
    int64_t now_us = g_get_monotonic_time();

    if (origin)
        monitored_pool_take_origin(pool, origin);
    if (is_roster_in_doubt(pool) ||
        (is_slice(pool) && now_us - pool->listed_us > ROSTER_STALE_MS * MS))
        pool->list_wanted_us = now_us;
    for (guint i = 0; i < monitored_pool_count(pool); i++) {
        NodeState *state = monitored_pool_at(pool, i);

        if (!node_is_refused(state->node) || (origin && !is_sparing))
            state->wanted_us = now_us;
        else if (origin)
            node_state_retry_login(state, true, now_us);
    }
}

MonitoredPool *monitored_pool_new(Server *server, const char *name, void (*on_news)(void *data),
                                  void *data)
{
    MonitoredPool *pool = g_new(MonitoredPool, 1);

    *pool = (MonitoredPool){server,
                            on_news,
                            data,
                            g_strdup(name),
                            .nodes = nodes_new(),
                            .states = states_new(),
                            .process = {on_heard, .data = pool}};
    return pool;
}
