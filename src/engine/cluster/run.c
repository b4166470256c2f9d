/* The loop of a cluster's worker: observe, ask the reconciler, and do what it says. */
#include <inttypes.h>

#include "base/home.h"
#include "engine/cluster/backend.h"
#include "engine/cluster/ingest.h"
#include "engine/cluster/remote.h"
#include "engine/cluster/report.h"
#include "engine/cluster/results.h"
#include "launch/directories.h"
#include "proto/agent.h"
#include "proto/spool.h"
#include "rt/clock.h"

enum {
    /* For the reconciler's deadlines. It asks the cluster nothing. */
    TICK_MS = 250,
    /* A pass looks at every rank, so in a large gang each is for many events. */
    HOSTS_PER_MS = 4,
};

static bool call_backend(ClusterRun *cluster, ClusterActionKind kind)
{
    const Backend *backend = cluster->backend;
    Backoff backoff = CLUSTER_BACKOFF;
    bool (*call)(ClusterRun *, Error **) = kind == ACTION_SUBMIT      ? backend->submit
                                           : !cluster->view.may_exist ? NULL
                                           : kind == ACTION_STOP      ? backend->stop
                                                                      : backend->remove;
    Error *error = NULL;
    bool is_done = !call || call(cluster, &error);

    if (!is_done && !error)
        return false;
    g_clear_pointer(&cluster->trouble, error_free);
    cluster->trouble = error;
    if (kind == ACTION_SUBMIT)
        cluster->view.state = CLUSTER_UNKNOWN;
    if (error && kind == ACTION_SUBMIT && error->code != ERROR_BUSY &&
        error->code != ERROR_UNAUTHENTICATED)
        run_record_error(cluster->run, error);
    backoff.max_ms = backend->max_backoff_ms;
    reconciler_note_call(&cluster->reconciler, is_done,
                         now_ms() + backoff_ms(backoff, cluster->reconciler.failures + 1));
    if (kind != ACTION_REMOVE)
        cluster_wake(cluster);
    return true;
}

/* Its agent was lost after the command had ended, and may have been storing what that wrote. */
static void suspect_loss(const Run *run, int rank)
{
    g_autoptr(GArray) buckets = launch_buckets(run->task);
    Outcome outcome = outcome_from_wait_status(rank, 0);
    bool was_storing = run->journal.activity != NULL;

    for (guint i = 0; i < buckets->len; i++)
        was_storing |= !g_array_index(buckets, Bucket, i).read_only;
    outcome.cause = CAUSE_FLUSH;
    outcome_explain(
        &outcome, "see whether its results are whole, and retry it if they are not",
        "exited with code 0, but its host was lost before all that it wrote was stored");
    if (was_storing)
        journal_failure(run->journal_fd, &outcome);
}

static bool close_rank(ClusterRun *cluster, int rank)
{
    const RankView *seen = &cluster->view.ranks[rank];
    Outcome success = outcome_from_wait_status(rank, 0);
    Run *run = cluster->run;

    if (run->journal.ranks[rank].is_unfetched)
        return ingest_give_up(cluster, rank, NULL);
    if (seen->has_succeeded) {
        journal_exited(run->journal_fd, &success);
        journal_results(run->journal_fd, rank, RESULTS_HOME);
    } else if (run->journal.ranks[rank].exited) {
        suspect_loss(run, rank);
    }
    if (!run->journal.ranks[rank].host && !seen->has_succeeded)
        return journal_closed(run->journal_fd, rank);
    return ingest_give_up(cluster, rank,
                          cluster->facts.is_foreign ? "it was started by an earlier release"
                          : seen->why_cut           ? seen->why_cut
                                                    : "its agent was lost");
}

/* Returns false if it must be tried again later. */
static bool carry_out(ClusterRun *cluster, const ClusterAction *action)
{
    int fd = cluster->run->journal_fd;

    switch (action->kind) {
    case ACTION_RECORD_HANDED:
        g_clear_pointer(&cluster->trouble, error_free);
        return journal_handed(fd);
    case ACTION_RECORD_PLACED:
        return journal_placed(fd);
    case ACTION_RECORD_CAUSE:
        return journal_cause(fd, &action->outcome);
    case ACTION_RECORD_STOPPING:
        /* A job can be stopped on a full disk. */
        journal_stopping(fd);
        cluster->run->journal.stopping = true;
        return true;
    case ACTION_RECORD_VERDICT:
        return journal_verdict(fd, &action->outcome);
    case ACTION_GIVE_UP_RESULTS:
        return results_give_up(cluster->results, action->rank);
    case ACTION_CLOSE_RANK:
        return close_rank(cluster, action->rank);
    default:
        return call_backend(cluster, action->kind);
    }
}

static Obstacle explain_phase(const ClusterRun *cluster)
{
    const Journal *journal = &cluster->run->journal;
    const ClusterView *view = &cluster->view;
    const Obstacle *given = &view->obstacle;
    Phase phase = cluster->reconciler.phase;
    Obstacle transfer = given->remedy ? (Obstacle){0} : results_explain(cluster->results);

    if (transfer.reason)
        return transfer;

    if (phase == PHASE_RUNNING && given->remedy && view->placed > 0 &&
        view->placed < journal->hosts)
        return obstacle_new(given->kind, given->remedy, given->detail, "%d of %d hosts placed; %s",
                            view->placed, journal->hosts, given->reason);
    if (phase == PHASE_RUNNING && given->reason)
        return obstacle_new(given->kind, given->remedy, given->detail, "%s", given->reason);
    if (phase == PHASE_JUDGING)
        return obstacle_new(0, NULL, NULL, "it has ended, and the cluster has yet to say why");
    if (phase == PHASE_STOPPING && *journal->cause.detail)
        return obstacle_new(0, NULL, NULL, "stopping: %s", journal->cause.detail);
    return (Obstacle){0};
}

/* Records what the attempt waits for, if that has changed. */
static void explain_wait(ClusterRun *cluster)
{
    Run *run = cluster->run;
    const Waiting *told = &run_read_journal(run)->waiting;
    const Obstacle *outage = &cluster->view.outage;
    g_auto(Obstacle) why =
        outage->reason ? obstacle_new(0, outage->remedy, outage->detail, "%s", outage->reason)
                       : obstacle_from_error(0, cluster->trouble);

    if (why.reason && cluster->facts.wants_stop) {
        g_free(why.remedy);
        why.remedy = g_strdup_printf("it is stopped once %s answers; if that never will: "
                                     "chipq stop --abandon %" PRId64,
                                     run->task->engine->has_nodes ? "its host" : "the cluster",
                                     run->task->job_id);
    } else if (!why.reason && cluster->jam) {
        why = obstacle_new(0, "free some space; the job is not affected", g_strerror(cluster->jam),
                           "its log cannot be stored just now");
    } else if (!why.reason) {
        why = explain_phase(cluster);
    }
    if (g_strcmp0(told->reason, why.reason) != 0 || g_strcmp0(told->remedy, why.remedy) != 0 ||
        g_strcmp0(told->detail, why.detail) != 0)
        journal_waiting(run->journal_fd, why.reason, why.remedy, why.detail);
}

/* The server may then have preemptible jobs give way to it. */
static void record_crowding(const ClusterRun *cluster)
{
    const ClusterView *view = &cluster->view;
    const Journal *journal = &cluster->run->journal;
    bool waits = cluster->reconciler.phase == PHASE_RUNNING && !view->outage.reason &&
                 view->placed < journal->hosts;
    Crowding crowding = waits && view->obstacle.kind == OBSTACLE_FULL     ? CROWDING_FULL
                        : waits && view->obstacle.kind == OBSTACLE_BEHIND ? CROWDING_BEHIND
                                                                          : CROWDING_NONE;
    int lacking = crowding ? journal->hosts - view->placed : 0;

    if (crowding != journal->crowding || lacking != journal->hosts_lacking)
        journal_crowding(cluster->run->journal_fd, crowding, lacking);
}

static gboolean on_due(void *data)
{
    ClusterRun *cluster = data;
    Run *run = cluster->run;
    ClusterAction action;

    cluster->timer = 0;
    cluster->is_due = false;
    /* A call may take minutes, and the view says nothing of what has happened meanwhile. */
    cluster->facts.now_ms = now_ms();
    run_read_journal(run);

    int64_t pause_ms = cluster->backend->observe(cluster);
    int64_t asked_for_ms = cluster->reconciler.ask_ms;

    pause_ms = earlier(pause_ms, results_step(cluster->results));

    do {
        run_read_journal(run);
        action = reconcile(&cluster->reconciler, &cluster->facts);
    } while (action.kind != ACTION_WAIT && action.kind != ACTION_FINISH &&
             carry_out(cluster, &action));
    if (action.kind == ACTION_FINISH) {
        results_conclude(cluster->results);
        run->finished(run);
        return G_SOURCE_REMOVE;
    }
    explain_wait(cluster);
    record_crowding(cluster);
    if (cluster->reconciler.ask_ms != asked_for_ms)
        cluster_wake(cluster);
    if (cluster->reconciler.phase != PHASE_RUNNING)
        pause_ms = MIN(pause_ms, TICK_MS + run->journal.hosts / 2);
    if (!cluster->is_due)
        cluster->timer = g_timeout_add(pause_ms, on_due, cluster);
    return G_SOURCE_REMOVE;
}

void cluster_wake(void *data)
{
    ClusterRun *cluster = data;

    if (cluster->is_due || !cluster->run->journal.begun)
        return;
    g_clear_handle_id(&cluster->timer, g_source_remove);
    cluster->timer = g_timeout_add(cluster->run->journal.hosts / HOSTS_PER_MS, on_due, cluster);
    cluster->is_due = true;
}

static bool open_cluster(Run *run, const json_t *handle, Error **err)
{
    const PoolSettings *pool = &run->task->pool;
    ClusterRun *cluster = run->engine_data = g_new(ClusterRun, 1);
    /* At random, or two gangs that block each other would give up together, and meet again. */
    double spread = g_random_double_range(1, 1.5);

    *cluster = (ClusterRun){
        run, run->engine->backend, .view = view_new(run->journal.hosts),
        .facts = {&run->journal, &cluster->view,
                  .is_foreign = json_get_int(handle, HANDLE_PROTOCOL) != AGENT_PROTOCOL,
                  .gather_ms = pool->gather_ms,
                  .placement_ms = (int64_t)(spread * (double)pool->cluster.placement_ms)}};
    cluster->results = results_open(cluster, handle, cluster_wake);
    cluster->facts.has_results = cluster->results != NULL;
    cluster->view.may_exist = json_get_bool(handle, HANDLE_REFETCHES);
    return cluster->backend->open(cluster, handle, err);
}

bool cluster_prepare(Run *run, Error **err)
{
    return open_cluster(run, run->task->staged.handle, err);
}

static void record_exec_prefix(const ClusterRun *cluster)
{
    const Run *run = cluster->run;
    g_autofree char *name = g_strconcat("chipq-worker-", run->engine->name, NULL);
    g_autofree char *self = run->engine->remote_exec ? program_find(name, NULL) : NULL;
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    if (run->engine->remote_exec)
        g_strv_builder_add(words, self);
    cluster->backend->exec_prefix(cluster, words);

    g_auto(GStrv) prefix = g_strv_builder_end(words);

    for (int rank = 0; rank < run->journal.hosts; rank++)
        journal_control(run->journal_fd, rank,
                        spool_path(&(Spool){cluster->directory, .rank = rank}, RANK_CONTROL));
    journal_exec_prefix(run->journal_fd, prefix);
}

void cluster_start(Run *run)
{
    if (run_read_journal(run)->exec_prefix.count == 0)
        record_exec_prefix(run->engine_data);
    if (json_get_bool(run->task->staged.handle, HANDLE_REFETCHES))
        journal_handed(run->journal_fd);
    cluster_wake(run->engine_data);
}

void cluster_adopt(Run *run)
{
    open_cluster(run, run->task->handle, NULL);

    ClusterRun *cluster = run->engine_data;

    cluster->view.may_exist = cluster->reconciler.is_in_doubt = true;
    if (run_read_journal(run)->begun)
        cluster_start(run);
    else
        run->finished(run);
}

void cluster_stop(Run *run)
{
    ClusterRun *cluster = run->engine_data;

    cluster->facts.wants_stop = true;
    if (run_read_journal(run)->begun)
        cluster_wake(cluster);
    else
        run->finished(run);
}

void cluster_withdraw(Run *run)
{
    ClusterRun *cluster = run->engine_data;

    cluster->facts.withdrawn_ms = now_ms();
    cluster_wake(cluster);
}

void cluster_settle(Run *run, Outcome *outcome)
{
    *outcome = run->journal.verdict;
}

void cluster_release(Run *run)
{
    g_autofree ClusterRun *cluster = g_steal_pointer(&run->engine_data);

    results_close(cluster->results);
    cluster->backend->close(cluster);
    g_clear_handle_id(&cluster->timer, g_source_remove);
    g_clear_pointer(&cluster->trouble, error_free);
    view_clear(&cluster->view, run->journal.hosts);
}
