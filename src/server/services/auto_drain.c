#include "server/services/auto_drain.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "queue/explain/explanation.h"
#include "queue/sched/faulty_host.h"
#include "queue/store/drains.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"

enum {
    MAX_RESULTS = 256, /* of a pool */
};

typedef struct {
    int64_t job_id;
    int number;
} EndedAttempt;

typedef struct {
    Server *server;
    GHashTable *results; /* by pool: an array of HostResult */
    GArray *ended;       /* those that are still to be looked at, once jobs have been started */
    guint source;
} AutoDrain;

/* Two jobs that differ only in these do the same. */
static uint64_t identify_work(Store *store, Job *job)
{
    static const char *const aside[] = {"name",  "node",      "priority",    "retries",
                                        "after", "after_any", "preemptible", "hold"};

    store_load_env(store, job, NULL);

    g_autoptr(json_t) spec = spec_to_brief_json(job->spec);

    for (size_t i = 0; i < G_N_ELEMENTS(aside); i++)
        json_object_del(spec, aside[i]);

    g_autoptr(json_t) work = json_pack("[O, s?, o]", spec, job->snapshot,
                                       json_bytes_list((const char *const *)job->values));
    g_autofree char *text = json_format(work);
    g_autofree char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    sum[2 * sizeof(uint64_t)] = '\0';
    return g_ascii_strtoull(sum, NULL, 16);
}

/* NULL if the failure is nothing that one host can be blamed for. */
static const char *find_failed_host(const StoredAttempt *attempt)
{
    const Outcome *outcome = &attempt->outcome;
    guint count = g_strv_length(attempt->hosts);
    int rank = count == 1 ? 0 : outcome->rank;

    switch (outcome->cause) {
    case CAUSE_EXIT:
    case CAUSE_SIGNAL:
    case CAUSE_SETUP:
    case CAUSE_STALL:
    case CAUSE_LOST_HOST:
        return !outcome->out_of_memory && rank >= 0 && (guint)rank < count ? attempt->hosts[rank]
                                                                           : NULL;
    default:
        return NULL;
    }
}

/* NULL for an attempt that says nothing about its hosts. */
static HostResult *result_of(Store *store, Job *job, const StoredAttempt *attempt)
{
    bool is_success = outcome_is_success(&attempt->outcome);
    const char *failed = is_success ? NULL : find_failed_host(attempt);

    if (!is_success && !failed)
        return NULL;

    g_auto(Explanation) why = explain_outcome(job, &attempt->outcome);
    HostResult result = {job->id,
                         identify_work(store, job),
                         job->sweep,
                         job->values ? g_strdupv(job->values) : g_new0(char *, 1),
                         g_strdupv(failed ? (char *[]){(char *)failed, NULL} : attempt->hosts),
                         failed ? g_strdup(why.reason) : NULL,
                         attempt->started_ms,
                         attempt->ended_ms};

    return g_memdup2(&result, sizeof result);
}

static GPtrArray *results_of(AutoDrain *self, const char *pool)
{
    if (!g_hash_table_contains(self->results, pool))
        g_hash_table_insert(self->results, g_strdup(pool),
                            g_ptr_array_new_with_free_func(host_result_free));
    return g_hash_table_lookup(self->results, pool);
}

/* Whoever puts the host back in use gives it a clean slate. */
static void forget_failures(GPtrArray *results, const char *host)
{
    for (guint i = results->len; i-- > 0;) {
        const HostResult *result = results->pdata[i];

        if (result->failure && g_str_equal(*result->hosts, host))
            g_ptr_array_remove_index(results, i);
    }
}

static char *describe_evidence(const GArray *evidence, const char *host)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%u jobs in a row have failed there", evidence->len);
    for (guint i = 0; i < FAULTY_HOST_FAILURES; i++) {
        const HostEvidence *item = &g_array_index(evidence, HostEvidence, i);
        const HostResult *success = item->success;

        g_string_append_printf(text, "%s job %" PRId64 " (%s) ", i ? ";" : ":",
                               item->failure->job_id, item->failure->failure);
        if (success->job_id == item->failure->job_id)
            g_string_append(text, "then");
        else
            g_string_append_printf(text, "is like job %" PRId64 ", which", success->job_id);
        g_string_append_printf(text, " succeeded on %s", *success->hosts);
    }
    g_string_append_printf(text, ". To put it back in use: `chipq undrain %s`", host);
    return g_string_free(text, false);
}

static bool has_other_usable(const HostPool *pool, const PoolHost *host)
{
    for (const PoolHost *other = pool->hosts; other < pool->hosts + pool->count; other++)
        if (other != host && other->node->inventory && !other->trouble && !other->is_drained)
            return true;
    return false;
}

/* Returns whether it has begun a transaction for that. */
static bool drain_if_faulty(Server *server, GPtrArray *results, const HostPool *pool,
                            PoolHost *host)
{
    const char *name = host->node->name;
    g_autoptr(GArray) evidence = host->is_drained ? NULL : faulty_host_evidence(results, name);
    bool is_due = evidence && has_other_usable(pool, host);

    if (is_due) {
        g_autofree char *reason = describe_evidence(evidence, name);
        g_autoptr(json_t) drain = drain_of_host(pool->name, name);

        drain_sign(drain, "chipq", reason);
        store_begin(server->store);
        drains_add(server->store, drain);
        server_log("pool %s: drained %s, since %s", pool->name, name, reason);
        host->is_drained = true;
    }
    if (host->is_drained)
        forget_failures(results, name);
    return is_due;
}

static bool review_pool(Server *server, const char *name, GPtrArray *results)
{
    g_autoptr(GHashTable) suspects = g_hash_table_new(NULL, NULL);
    g_autoptr(Allocator) allocator = schedule_idle_allocator(server);
    const HostPool *pool = NULL;
    bool has_drained = false;

    for (guint i = 0; i < results->len; i++) {
        const HostResult *result = results->pdata[i];

        if (result->failure && !pool)
            pool = schedule_add_hosts(server, allocator, name);
        if (result->failure && host_pool_find(pool, *result->hosts))
            g_hash_table_add(suspects, host_pool_find(pool, *result->hosts));
    }
    for (guint i = 0; pool && i < pool->count; i++)
        if (g_hash_table_contains(suspects, &pool->hosts[i]))
            has_drained |= drain_if_faulty(server, results, pool, &pool->hosts[i]);
    return has_drained;
}

/* Returns whether a host has been drained. A slice is of no use without one of its hosts. */
static bool consider(AutoDrain *self, EndedAttempt ended)
{
    Store *store = self->server->store;
    g_autoptr(Job) job = store_load(store, ended.job_id);
    const PoolConfig *pool = job ? pools_of_job(self->server->config, job) : NULL;
    g_autoptr(StoredAttempt) attempt = pool && pool->settings.cluster.hosts
                                           ? store_load_attempt(store, job->id, ended.number)
                                           : NULL;
    HostResult *result = attempt && attempt->ended_ms && attempt->hosts && *attempt->hosts
                             ? result_of(store, job, attempt)
                             : NULL;

    if (!result)
        return false;

    GPtrArray *results = results_of(self, pool->name);

    if (results->len == MAX_RESULTS)
        g_ptr_array_remove_index(results, 0);
    g_ptr_array_add(results, result);
    return review_pool(self->server, pool->name, results);
}

static gboolean on_idle(void *data)
{
    AutoDrain *self = data;
    EndedAttempt ended = g_array_index(self->ended, EndedAttempt, 0);

    g_array_remove_index(self->ended, 0);
    if (consider(self, ended))
        dispatch(self->server);
    store_end(self->server->store, NULL);
    if (self->ended->len > 0)
        return G_SOURCE_CONTINUE;
    self->source = 0;
    return G_SOURCE_REMOVE;
}

static void on_event(void *data, ServerEvent event, int64_t job_id)
{
    AutoDrain *self = data;
    const ActiveAttempt *attempt =
        event == SERVER_ATTEMPT_ENDING ? attempts_find(self->server->attempts, job_id) : NULL;

    if (!attempt || !attempt->is_remote)
        return;
    g_array_append_vals(self->ended, &(EndedAttempt){job_id, attempt->number}, 1);
    if (!self->source)
        self->source = g_idle_add(on_idle, self);
}

void auto_drain_start(Server *server)
{
    AutoDrain *self = g_new(AutoDrain, 1);

    *self = (AutoDrain){server, g_hash_table_new(g_str_hash, g_str_equal),
                        g_array_new(false, false, sizeof(EndedAttempt)), 0};
    server_listen(server, on_event, self);
}
