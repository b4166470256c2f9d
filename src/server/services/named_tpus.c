#include "server/services/named_tpus.h"

#include "job/node.h"
#include "job/slice.h"
#include "job/tpu_name.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"
#include "server/core/tasks.h"
#include "server/services/tpu_recovery.h"

enum {
    /* Long enough for a host scan of the devices to come between the look and the start. */
    FRESH_MS = 30 * 1000
};

typedef struct {
    Server *server;
    char *key; /* the name of its capacity, or that of its pool's slot */
    char *name;
    bool is_wanted;
    bool has_nodes; /* it is an ssh pool's, whose hosts can answer for themselves */

    int64_t job_id; /* with whose credentials it is being looked up, or last was */
    bool is_asking;
    int64_t answered_us;
    int after_attempt; /* the one of that job that had ended by then, and awaited it; or 0 */
    guint timer;       /* until the next look */

    json_t *found; /* by the last look that found it; server->named_tpus owns it */
    Error *error;  /* of the last look */
    TpuRecovery *recovery;
} NamedTpu;

struct TpuTable {
    ResourceChecker checker;
    Server *server;
    GHashTable *by_key;
    bool has_reviewed;
};

static void tpu_free(void *data)
{
    NamedTpu *tpu = data;

    g_clear_handle_id(&tpu->timer, g_source_remove);
    g_clear_pointer(&tpu->error, error_free);
    recovery_free(tpu->recovery);
    json_object_del(tpu->server->named_tpus, tpu->key);
    g_free(tpu->name);
    g_free(tpu->key);
    g_free(tpu);
}

/* This and the like go by the last look. */
static bool tpu_has_condition(const NamedTpu *tpu, const char *condition)
{
    return !tpu->error && g_strcmp0(json_get_string(tpu->found, "condition"), condition) == 0;
}

static bool is_missing(const NamedTpu *tpu)
{
    return tpu->error && tpu->error->code == ERROR_NOT_FOUND;
}

static bool is_away(const NamedTpu *tpu)
{
    if (tpu->has_nodes && tpu->error)
        return is_missing(tpu);
    return tpu->error || (tpu->found && !tpu_has_condition(tpu, "ready"));
}

/* No job may start on it. `recover` may still be installing on a TPU that the API calls ready. */
static bool tpu_is_withheld(const NamedTpu *tpu)
{
    return is_away(tpu) || recovery_is_under_way(tpu->recovery);
}

/* Otherwise a name that finds nothing is more likely a slip than a TPU that is being made again. */
static bool has_existed(const NamedTpu *tpu, const Job *job)
{
    return tpu->found || job->preemptions > 0 || tpu->recovery->last_seen;
}

/*
 * Returns false unless it is no longer the TPU on which the attempt began. An API that does not
 * answer says nothing against a TPU that a job is using.
 */
static bool explain_loss(const NamedTpu *tpu, const Journal *journal, Outcome *loss)
{
    g_autofree char *fingerprint = tpu_fingerprint(tpu->found);
    const char *fate = is_missing(tpu) ? "was deleted"
                       : tpu->error    ? NULL
                       : is_away(tpu)  ? json_get_string(tpu->found, "reason")
                       : g_strcmp0(journal->tpu, fingerprint) ? "was made anew"
                                                              : NULL;

    if (fate)
        *loss = tpu_loss(tpu->name, fate);
    return fate != NULL;
}

static gboolean on_due(void *data)
{
    NamedTpu *tpu = data;

    tpu->timer = 0;
    dispatch(tpu->server);
    return G_SOURCE_REMOVE;
}

/*
 * A TPU costs money, so none is made for a job that was stopped or held during the look. Nor is one
 * made again under a job that is still saving what it can.
 */
static bool is_awaited(const NamedTpu *tpu, const Job *job)
{
    if (pool_of_capacity(tpu->key) && !tpu->has_nodes)
        return attempts_journal(tpu->server->attempts, job->id) && !job->stop_requested;
    return job_is_in_line(job);
}

/* For an attempt that had ended before this look began. */
static void judge_failure(const NamedTpu *tpu, ActiveAttempt *attempt)
{
    Outcome *outcome = &attempt->journal.outcome;
    Outcome loss;

    attempt->is_tpu_checked = true;
    if (!explain_loss(tpu, &attempt->journal, &loss))
        return;
    loss.code = outcome->code;
    loss.signal = outcome->signal;
    *outcome = loss;
}

/* Whether the look has failed in a way that should fail the job. */
static bool is_refused(const NamedTpu *tpu, const Job *job)
{
    return tpu->error && tpu->error->code != ERROR_BUSY && !error_is_internal(tpu->error) &&
           !pool_of_capacity(tpu->key) && job_is_in_line(job) && !has_existed(tpu, job);
}

/* The listed hosts of an ssh pool's slice; or NULL. */
static const GPtrArray *nodes_of(const NamedTpu *slice)
{
    return g_hash_table_lookup(slice->server->nodes, pool_of_capacity(slice->key));
}

/* The slice may have been unknown at submission, or have been made again as another type. */
static bool check_suits(const NamedTpu *slice, int64_t job_id, Error **err)
{
    const GPtrArray *nodes = nodes_of(slice);
    const json_t *host = nodes && nodes->len ? ((Node *)nodes->pdata[0])->tpu_vm : NULL;
    g_autoptr(Job) job = store_load(slice->server->store, job_id);

    /* Its variables, which may say how its hosts lie, are in a file. */
    return !job || slice_check_job(host, job->spec, NULL) ||
           !store_load_env(slice->server->store, job, NULL) ||
           slice_check_job(host, job->spec, err);
}

/* Only if the hosts that are listed are those of the slice that is there now. */
static bool is_misfit(const NamedTpu *tpu, const Job *job, Error **err)
{
    const GPtrArray *nodes = tpu->has_nodes ? nodes_of(tpu) : NULL;

    return nodes && nodes->len && tpu_has_condition(tpu, "ready") &&
           json_equal(json_object_get(((Node *)nodes->pdata[0])->tpu_vm, "id"),
                      json_object_get(tpu->found, "id")) &&
           !check_suits(tpu, job->id, err);
}

static void act_on_answer(NamedTpu *tpu, Job *job)
{
    ActiveAttempt *attempt =
        pool_of_capacity(tpu->key) ? NULL : attempts_find(tpu->server->attempts, job->id);
    const Journal *journal = attempt ? &attempt->journal : NULL;
    bool is_kept = tpu->has_nodes || pools_cloud(tpu->server->config, job)->recover;
    g_autoptr(Error) misfit = NULL;
    Outcome loss;

    recovery_observe(tpu->recovery, is_kept ? tpu->found : NULL);
    /* It is back, so its next loss begins with a first try. */
    if (tpu_has_condition(tpu, "ready") && !tpu->recovery->is_running)
        tpu->recovery->runs = 0;
    if (attempt && tpu->after_attempt == attempt->number && attempt_awaits_tpu_check(attempt, job))
        judge_failure(tpu, attempt);
    else if (journal && journal->tpu && !journal->ended && !journal->failed &&
             explain_loss(tpu, journal, &loss) && journal_failure(attempt->fd, &loss))
        attempt_interrupt(attempt);
    else if (is_refused(tpu, job))
        dispatch_refuse_job(tpu->server, job->id, tpu->error);
    else if (is_misfit(tpu, job, &misfit))
        dispatch_refuse_job(tpu->server, job->id, misfit);
    else if (is_awaited(tpu, job) &&
             (tpu_has_condition(tpu, "lost") || (is_missing(tpu) && has_existed(tpu, job))))
        recovery_pursue(tpu->recovery, job, tpu->name, is_missing(tpu));
}

static void note_answer(NamedTpu *tpu, json_t *found, const Error *error)
{
    tpu->answered_us = g_get_monotonic_time();
    g_clear_pointer(&tpu->error, error_free);
    tpu->error = error ? error_copy(error) : NULL;
    if (found) {
        json_object_set(tpu->server->named_tpus, tpu->key, found);
        tpu->found = found;
    }
}

static bool has_answered_within(const NamedTpu *tpu, int64_t ms)
{
    return tpu->answered_us && (g_get_monotonic_time() - tpu->answered_us) / 1000 < ms;
}

static void take_answer(NamedTpu *tpu, json_t *found, const Error *error)
{
    Server *server = tpu->server;
    g_autoptr(Job) job = store_load(server->store, tpu->job_id);

    tpu->is_asking = false;
    note_answer(tpu, found, error);
    if (job)
        act_on_answer(tpu, job);
    tpu->timer =
        g_timeout_add((guint)MIN(pools_cloud(server->config, job)->poll_ms, G_MAXINT), on_due, tpu);
}

static void on_reply(json_t *reply, const Error *trouble, void *data)
{
    NamedTpu *tpu = data;

    take_answer(tpu, reply, trouble);
    dispatch(tpu->server);
}

/*
 * Begins a look for that job, unless one is under way. The answer may preempt or fail the job, or
 * run `recover`. It brings a dispatch, as does the time for the next look.
 */
static void tpu_ask(NamedTpu *tpu, int64_t job_id)
{
    Server *server = tpu->server;
    g_autoptr(Job) job = tpu->is_asking ? NULL : store_load(server->store, job_id);
    g_autoptr(Origin) origin = NULL;
    g_autoptr(Error) error = NULL;

    if (!job)
        return;

    const PoolConfig *pool = pools_of_job(server->config, job);
    const Journal *journal = attempts_journal(server->attempts, job_id);
    const Spec *spec = job->spec;
    CloudLookup lookup = {"resolve", spec->tpu_name, spec->project, spec->zone, .job_id = job_id};

    if (pool_of_capacity(tpu->key))
        lookup = (CloudLookup){"resolve", pool->settings.cluster.tpu_name, .job_id = job_id};
    g_clear_handle_id(&tpu->timer, g_source_remove);
    g_free(tpu->name);
    tpu->name = g_strdup(lookup.name);
    tpu->job_id = job_id;
    tpu->after_attempt = journal && journal->ended ? job->attempts : 0;
    lookup.asker = job->owner;
    tpu->is_asking = (origin = store_load_origin(server->store, job_id, &error)) &&
                     cloud_lookup_begin(server, &lookup, pool, origin, on_reply, tpu, &error);
    /* Whatever its code, that error says nothing about the TPU. */
    if (!tpu->is_asking)
        take_answer(tpu, NULL, &(Error){ERROR_SYSTEM, error->message, error->remedy, NULL});
}

static char *describe_wait(const NamedTpu *tpu, const Job *job)
{
    if (!is_away(tpu))
        return g_strdup_printf("waiting for the TPU %s, on which `recover` is still at work",
                               tpu->name);
    if (tpu->error && !(is_missing(tpu) && has_existed(tpu, job)))
        return g_strdup_printf("waiting for the TPU %s: %s", tpu->name, tpu->error->message);
    return g_strdup_printf("waiting for the TPU %s, which %s", tpu->name,
                           tpu->error ? "has been deleted" : json_get_string(tpu->found, "reason"));
}

static char *suggest_remedy(const NamedTpu *tpu, const Job *job)
{
    const char *zone = json_get_string(tpu->found, "zone");

    if (tpu->error && !is_missing(tpu))
        return g_strdup(tpu->error->remedy);
    if (!is_away(tpu))
        return g_strdup("it starts by itself once that has ended");
    if (tpu_has_condition(tpu, "coming"))
        return g_strdup("it starts by itself once the TPU is ready");
    if (tpu_has_condition(tpu, "stopped"))
        return g_strdup_printf("gcloud compute tpus tpu-vm start %s --zone %s --project %s",
                               tpu->name, zone, json_get_string(tpu->found, "project"));
    if (pools_cloud(tpu->server->config, job)->recover)
        return g_strdup("it starts by itself once the pool's `recover` has brought the TPU back");
    return g_strdup("it does not come back by itself: delete it and create it again, or give the "
                    "pool a `recover` command that does");
}

static void tpu_explain(const NamedTpu *tpu, const Job *job, const Journal *journal,
                        Explanation *why)
{
    if (!tpu_is_withheld(tpu) || (journal && tpu->error && !is_missing(tpu)))
        return;
    if (journal)
        explanation_add_detail(why, "%s", why->reason);
    explanation_restate(why, describe_wait(tpu, job), suggest_remedy(tpu, job));
    if (!tpu->error && tpu->found)
        explanation_add_detail(why, "its state in %s is %s", json_get_string(tpu->found, "zone"),
                               json_get_string(tpu->found, "state"));
    recovery_explain(tpu->recovery, why);
}

static NamedTpu *find(const TpuTable *tpus, const char *key)
{
    return key ? g_hash_table_lookup(tpus->by_key, key) : NULL;
}

static NamedTpu *ensure(TpuTable *tpus, const char *key)
{
    NamedTpu *tpu = find(tpus, key);

    if (!tpu) {
        tpu = g_new(NamedTpu, 1);
        *tpu = (NamedTpu){tpus->server, g_strdup(key), .recovery = recovery_new(tpus->server, key)};
        g_hash_table_insert(tpus->by_key, tpu->key, tpu);
    }
    return tpu;
}

static bool says(const json_t *tpu, const char *member, const char *value)
{
    return !value || g_strcmp0(json_get_string(tpu, member), value) == 0;
}

/* What is known of a TPU that the pool no longer names is dropped. */
static NamedTpu *ensure_slice(TpuTable *tpus, const PoolConfig *pool)
{
    g_autoptr(Resources) slot = pool_slot_new(pool->name);
    NamedTpu *tpu = ensure(tpus, slot->items[0].name);
    const PoolSettings *settings = &pool->settings;
    const json_t *known = tpu->found ? tpu->found : tpu->recovery->last_seen;

    tpu->has_nodes = true;
    string_replace(&tpu->name, settings->cluster.tpu_name);
    if (known &&
        !(says(known, "name", tpu->name) && says(known, "project", settings->cloud.project) &&
          says(known, "zone", settings->cloud.zone))) {
        tpu->found = NULL;
        note_answer(tpu, NULL, NULL);
        recovery_forget(tpu->recovery);
    }
    return tpu;
}

/* That of the ssh pool that the need is for; or NULL. */
static NamedTpu *slice_of_need(TpuTable *tpus, const Resources *need)
{
    const char *name = pool_of_need(need);
    const PoolConfig *pool = name ? config_find_pool(tpus->server->config, name, NULL) : NULL;

    return pool && pool_is_slice(pool) ? ensure_slice(tpus, pool) : NULL;
}

/* Gives the allocator each TPU that the heads need, and marks those that are not ready. */
static void mark(ResourceChecker *self, Allocator *allocator, const GArray *heads)
{
    for (guint i = 0; i < heads->len; i++) {
        const char *key = tpu_of_need(g_array_index(heads, PendingJob, i).need);

        if (key)
            allocator_add_tpu(allocator, key)->is_away =
                tpu_is_withheld(ensure((TpuTable *)self, key));
    }
}

static bool confirm(ResourceChecker *self, const Allocator *allocator G_GNUC_UNUSED,
                    const PendingJob *pending, const Assignment *given G_GNUC_UNUSED)
{
    NamedTpu *tpu = find((TpuTable *)self, tpu_of_need(pending->need));
    const NamedTpu *slice = slice_of_need((TpuTable *)self, pending->need);

    if (slice && (tpu_is_withheld(slice) || !check_suits(slice, pending->job_id, NULL)))
        return false;
    if (!tpu ||
        (tpu->job_id == pending->job_id && !tpu->is_asking && has_answered_within(tpu, FRESH_MS)))
        return true;
    tpu_ask(tpu, pending->job_id);
    return false;
}

/* The first job to want it has the say. */
static void want(TpuTable *tpus, const char *key, int64_t job_id)
{
    NamedTpu *tpu = key ? ensure(tpus, key) : NULL;

    if (!tpu || tpu->is_wanted)
        return;
    tpu->is_wanted = true;
    if (!tpu->timer || tpu->job_id != job_id)
        tpu_ask(tpu, job_id);
}

/* The key of the slice under the pool of an attempt that its cluster keeps waiting; or NULL. */
static const char *slice_in_doubt(const Server *server, const Job *job, const Journal *journal)
{
    const PoolConfig *pool = pools_of_job(server->config, job);

    return pool && pool->settings.cluster.tpu_name && !pool->engine->has_nodes && journal &&
                   journal->waiting.remedy
               ? job->need->items[0].name
               : NULL;
}

static void want_for_attempts(TpuTable *tpus)
{
    Server *server = tpus->server;
    g_autoptr(GArray) ids = store_list_active(server->store);

    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = store_load(server->store, id_at(ids, i));
        const ActiveAttempt *attempt = attempts_find(server->attempts, id_at(ids, i));

        if (!job)
            continue;
        if (attempt && attempt_awaits_tpu_check(attempt, job))
            tpu_ask(ensure(tpus, tpu_of_need(job->need)), job->id);
        want(tpus, tpu_of_need(job->need), job->id);
        want(tpus, slice_in_doubt(server, job, attempts_journal(server->attempts, job->id)),
             job->id);
    }
}

/* While all its hosts answer, Google has nothing to add. */
static bool is_slice_in_doubt(const NamedTpu *slice)
{
    const GPtrArray *nodes = nodes_of(slice);

    for (guint i = 0; nodes && i < nodes->len; i++)
        if (((Node *)nodes->pdata[i])->trouble)
            return true;
    return !nodes || tpu_is_withheld(slice);
}

/* The scheduler passes over a job that no longer fits, so such a job has no say. */
static void want_for_line(TpuTable *tpus)
{
    g_autoptr(GArray) heads = schedule_heads(tpus->server);
    g_autoptr(Allocator) allocator = schedule_idle_allocator(tpus->server);

    mark(&tpus->checker, allocator, heads);
    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = &g_array_index(heads, PendingJob, i);
        const NamedTpu *slice = slice_of_need(tpus, head->need);

        if (slice && (is_slice_in_doubt(slice) || !check_suits(slice, head->job_id, NULL)))
            want(tpus, slice->key, head->job_id);
        if (allocator_could_fit(allocator, head->need, 1, NULL))
            want(tpus, tpu_of_need(head->need), head->job_id);
    }
}

static gboolean forget_if_unwanted(void *key G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    NamedTpu *tpu = value;
    bool is_idle = !tpu->is_wanted && !tpu->is_asking && !tpu->recovery->is_running;

    tpu->is_wanted = false;
    /* The next submission takes its size from it. */
    if (tpu->has_nodes)
        return is_idle && !has_answered_within(tpu, FRESH_MS);
    if (is_idle && (tpu_has_condition(tpu, "ready") || tpu_has_condition(tpu, "stopped")))
        recovery_forget(tpu->recovery);
    return is_idle;
}

static bool has_pool_on_tpu(const Config *config)
{
    for (guint i = 0; i < config->pools->len; i++)
        if (((PoolConfig *)config->pools->pdata[i])->settings.cluster.tpu_name)
            return true;
    return false;
}

/* After each commit, starts the look-ups that are due. */
static void on_event(void *data, ServerEvent event, int64_t job_id G_GNUC_UNUSED)
{
    TpuTable *tpus = data;

    if (event != SERVER_COMMITTED || (tpus->has_reviewed && g_hash_table_size(tpus->by_key) == 0 &&
                                      !has_pool_on_tpu(tpus->server->config)))
        return;
    tpus->has_reviewed = true;
    want_for_attempts(tpus);
    want_for_line(tpus);
    g_hash_table_foreach_remove(tpus->by_key, forget_if_unwanted, NULL);
}

TpuTable *tpus_new(Server *server)
{
    TpuTable *tpus = g_new(TpuTable, 1);

    *tpus = (TpuTable){{mark, confirm, NULL},
                       server,
                       .by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, tpu_free)};
    g_ptr_array_add(server->checkers, tpus);
    server_listen(server, on_event, tpus);
    return tpus;
}

KnownSlice tpus_recall_slice(TpuTable *tpus, const PoolConfig *pool)
{
    const NamedTpu *slice = ensure_slice(tpus, pool);
    const json_t *tpu = slice->found ? slice->found : slice->recovery->last_seen;

    return (KnownSlice){tpu, slice->error,
                        tpu && has_answered_within(slice, pool->settings.cloud.poll_ms)};
}

void tpus_note_slice(TpuTable *tpus, const PoolConfig *pool, json_t *found, const Error *error)
{
    NamedTpu *slice = ensure_slice(tpus, pool);

    note_answer(slice, found, error);
    recovery_observe(slice->recovery, slice->found);
}

void tpus_explain(const TpuTable *tpus, const Job *job, const Journal *journal, Explanation *why)
{
    const NamedTpu *slice = pool_of_need(job->need) ? find(tpus, job->need->items[0].name) : NULL;
    const NamedTpu *tpu =
        find(tpus, job_is_in_line(job) ? tpu_of_need(job->need)
                                       : slice_in_doubt(tpus->server, job, journal));

    /* See attempt_awaits_tpu_check(). */
    if (journal && journal->ended && journal->tpu)
        explanation_restate(
            why,
            g_strdup_printf("has ended badly; looking up whether it had lost the TPU %s",
                            job->spec->tpu_name),
            NULL);
    if (tpu)
        tpu_explain(tpu, job, journal, why);
    if (slice && slice->has_nodes && job_is_in_line(job))
        tpu_explain(slice, job, NULL, why);
}
