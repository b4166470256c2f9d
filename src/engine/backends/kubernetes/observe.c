#include "engine/backends/kubernetes/observe.h"

#include <malloc.h>

#include "engine/backends/kubernetes/object.h"
#include "engine/backends/kubernetes/obstacle.h"
#include "engine/backends/kubernetes/status.h"
#include "engine/cluster/report.h"
#include "launch/results.h"
#include "proto/pod.h"
#include "rt/clock.h"

enum {
    /* For pauses and deadlines of our own. It asks the cluster nothing. */
    TICK_MS = 250,
    IDLE_TICK_MS = 2000,
    MAX_DELIVERIES = 16,
    /* Most pods have started by then, and a namespace's events can be many. */
    EVENTS_AFTER_MS = 1500,
    /* Beyond the job's grace, for a node that works to show that it does. */
    LOST_MARGIN_MS = 3 * FRAME_BEAT_MS / 2,
};

bool kubernetes_has_view(const KubeJob *job)
{
    return job->jobs->is_current && job->pods->is_current;
}

const char *kubernetes_refusal(const KubeJob *job)
{
    return job->jobs->refusal ? job->jobs->refusal : job->pods->refusal;
}

/* NULL for a second pod of a rank, which only Kueue's readmission of the Job makes. */
static KubeRank *rank_of(const ClusterRun *cluster, const json_t *pod)
{
    const Journal *journal = &cluster->run->journal;
    const KubeJob *job = cluster->data;
    int rank = pod_rank(pod);

    if (rank < 0 || rank >= journal->hosts)
        return NULL;
    return !journal->ranks[rank].host ||
                   g_str_equal(journal->ranks[rank].host, text_at(pod, "metadata.name"))
               ? &job->ranks[rank]
               : NULL;
}

static bool on_job(const json_t *job G_GNUC_UNUSED, bool is_deleted G_GNUC_UNUSED, void *cluster)
{
    cluster_wake(cluster);
    return true;
}

/* A look may come too late to see a pod's last state. One that has ended may be cleared away. */
static bool on_pod(const json_t *pod, bool is_deleted, void *data)
{
    ClusterRun *cluster = data;
    KubeRank *rank = rank_of(cluster, pod);

    if (rank && rank->disruption.cause == CAUSE_NONE)
        rank->disruption = pod_disruption(pod);
    if (rank && !pod_has_ended(pod))
        rank->is_deleted |= is_deleted || value_at(pod, "metadata.deletionTimestamp");
    cluster_wake(cluster);
    return true;
}

/* Events cannot be selected by label, so this gets all of the namespace's. */
static bool on_event(const json_t *event, bool is_deleted, void *data)
{
    ClusterRun *cluster = data;
    KubeJob *job = cluster->data;
    const char *object = text_at(event, "involvedObject.name");

    if (!g_str_has_prefix(object, job->target.name))
        return false;
    if (!json_has(job->events, object))
        json_object_set_new(job->events, object, json_object());
    json_object_set(json_object_get(job->events, object), text_at(event, "metadata.name"),
                    is_deleted ? json_null() : (json_t *)event);
    cluster_wake(cluster);
    return false;
}

static void follow(ClusterRun *cluster)
{
    KubeJob *job = cluster->data;
    g_autofree char *by_name =
        g_strconcat("fieldSelector=metadata.name%3D", job->target.name, NULL);
    g_autofree char *by_job = g_strconcat("labelSelector=job-name%3D", job->target.name, NULL);

    job->followed_ms = now_ms();
    job->jobs = watch_new(&job->proxy, "jobs", by_name, on_job, cluster);
    job->pods = watch_new(&job->proxy, "pods", by_job, on_pod, cluster);
}

static void follow_events(ClusterRun *cluster, bool is_wanted)
{
    KubeJob *job = cluster->data;

    if (is_wanted && !job->event_watch)
        job->event_watch = watch_new(&job->proxy, "events", "", on_event, cluster);
    if (!is_wanted && job->event_watch) {
        g_clear_pointer(&job->event_watch, watch_free);
        json_object_clear(job->events);
        /* Their list can take megabytes, which the worker would keep while the job runs. */
        malloc_trim(0);
    }
}

/* Nobody confirms the deletion of a pod whose node is gone. */
static bool is_stranded(const ClusterRun *cluster, KubeRank *rank)
{
    if (!value_at(rank->pod, "metadata.deletionTimestamp"))
        return false;
    if (!rank->deleting_ms)
        rank->deleting_ms = now_ms();
    return now_ms() >
           MAX(rank->deleting_ms + cluster->run->task->spec->grace_ms, rank->relay.heard_ms) +
               LOST_MARGIN_MS;
}

static void give_up_removed(const ClusterRun *cluster, KubeRank *rank)
{
    const Task *task = cluster->run->task;
    g_autofree char *copy =
        spec_has_hosts_job_dir(task->spec)
            ? g_strdup_printf("; if it had ended, the rest is in %s/" POD_LOG_COPY "%d.log",
                              task->job_dir, task->job_id, task->attempt, rank->relay.rank)
            : g_strdup("");

    relay_give_up(&rank->relay, "its pod was removed from the cluster before that was fetched%s",
                  copy);
}

/* Whether one that has never run, and has no pod that could, will get no other. */
static bool is_abandoned(KubeJob *job, const KubeRank *rank, const json_t *object)
{
    if (rank->pod)
        return pod_has_ended(rank->pod) &&
               (rank->is_deleted || rank->disruption.cause != CAUSE_NONE);
    return rank->is_deleted || job_failure(object).cause != CAUSE_NONE ||
           (job->submission.deleted_us && watch_confirm(job->pods, job->submission.deleted_us));
}

/* Reads what can be read of it, and finds out when it is gone. */
static void attach(ClusterRun *cluster, KubeRank *rank, const json_t *object, const Ack *news)
{
    KubeJob *job = cluster->data;
    int number = rank->relay.rank;
    bool has_run = cluster->run->journal.ranks[number].host || job_has_completed(object, number);
    const char *node = text_at(rank->pod, "spec.nodeName");

    if (is_stranded(cluster, rank)) {
        if (rank->disruption.cause == CAUSE_NONE)
            rank->disruption =
                cause_preemption(number, "its pod on %s was lost with its node", node);
        relay_give_up(
            &rank->relay,
            "its node, %s, does not answer, and its pod stays in the cluster until it does", node);
    } else if (pod_is_running(rank->pod)) {
        if (!cluster->facts.is_foreign)
            relay_follow(&rank->relay, news);
    } else if (has_run && rank->pod && !cluster->facts.is_foreign) {
        relay_fetch(&rank->relay);
    } else if (has_run ? !rank->relay.exec : is_abandoned(job, rank, object)) {
        give_up_removed(cluster, rank);
    }
}

/* A Job that fails deletes its other pods, which is a cause only of a failure it has not met. */
static bool was_deleted_from_outside(const ClusterRun *cluster, const KubeRank *rank,
                                     const json_t *object)
{
    const RankJournal *journal = &cluster->run->journal.ranks[rank->relay.rank];
    Cause failure = cluster->view.status.cause;

    return (rank->is_deleted || (journal->host && !rank->pod)) && object &&
           !cluster->run->journal.stopping &&
           !cluster->view.ranks[rank->relay.rank].has_succeeded &&
           (failure == CAUSE_NONE || (failure == CAUSE_PREEMPTION && !journal->gone));
}

static void observe_rank(ClusterRun *cluster, KubeRank *rank, const json_t *object, const Ack *news)
{
    Run *run = cluster->run;
    int number = rank->relay.rank;
    const RankJournal *journal = &run->journal.ranks[number];
    RankView *seen = &cluster->view.ranks[number];

    if (!journal->host && pod_has_run(rank->pod)) {
        journal_node(run->journal_fd, number, text_at(rank->pod, "spec.nodeName"));
        journal_host(run->journal_fd, number, text_at(rank->pod, "metadata.name"));
        run_read_journal(run);
    }
    if (!journal->closed && seen->gone_ms == NEVER)
        attach(cluster, rank, object, news);
    /* A container counts as OOMKilled for any of its processes, and its own word says more. */
    if (rank->disruption.cause != CAUSE_NONE &&
        !(rank->disruption.out_of_memory &&
          (journal->exited || (!journal->closed && seen->gone_ms == NEVER))))
        seen->cause = rank->disruption;
    else if (was_deleted_from_outside(cluster, rank, object))
        seen->cause = cause_preemption(number, "its pod was deleted from the cluster");
}

/* Returns how many ranks are being sent their snapshots. */
static int deliver(ClusterRun *cluster)
{
    const Run *run = cluster->run;
    const KubeJob *job = cluster->data;
    bool is_wanted = run->task->spec->working_dir && run->task->origin &&
                     !cluster->facts.is_foreign && !job->submission.manifests.has_snapshot &&
                     run->journal.started == 0 && !run->journal.failed && !run->journal.stopping;
    int count = 0;

    for (int i = 0; i < run->journal.hosts; i++)
        count += job->ranks[i].delivery.exec != NULL;
    for (KubeRank *rank = job->ranks; rank < job->ranks + run->journal.hosts; rank++) {
        count -= rank->delivery.exec != NULL;
        if (!is_wanted || !pod_is_running(rank->pod))
            delivery_clear(&rank->delivery);
        else if (count < MAX_DELIVERIES)
            delivery_attempt(&rank->delivery, text_at(rank->pod, "metadata.name"));
        count += rank->delivery.exec != NULL;
    }
    return count;
}

/* One that has a remedy says more than any that is merely slow. */
static int weight_of(const Obstacle *obstacle)
{
    return !obstacle->reason ? 0
                             : (obstacle->remedy ? 1 + OBSTACLE_LASTING : 1) + (int)obstacle->kind;
}

static void observe_placement(ClusterRun *cluster, const json_t *object, bool is_delivering)
{
    const Journal *journal = &cluster->run->journal;
    ClusterView *view = &cluster->view;
    const KubeJob *job = cluster->data;
    Obstacle worst = {0};
    int placed = 0;

    for (int i = 0; i < journal->hosts; i++) {
        const KubeRank *rank = &job->ranks[i];
        bool has_begun = journal->ranks[i].host || journal->ranks[i].closed;
        g_auto(Obstacle) own =
            has_begun ? (Obstacle){0} : obstacle_of(object, rank->pod, job->events);

        placed += has_begun || pod_is_placed(rank->pod);
        if (weight_of(&own) > weight_of(&worst)) {
            obstacle_replace(&worst, own);
            own = (Obstacle){0};
        }
    }
    follow_events(cluster, worst.reason && now_ms() - job->followed_ms >= EVENTS_AFTER_MS);
    if (is_delivering && !worst.remedy)
        obstacle_replace(&worst,
                         obstacle_new(OBSTACLE_PASSING, NULL, NULL, "sending its snapshot"));
    obstacle_replace(&view->obstacle, worst);
    /* Kueue has admitted the gang as a whole, and it is for Kueue to take the nodes back. */
    view->placed = placed < journal->hosts && job_is_queued(object) ? 0 : placed;
}

/* The object is the Job, or NULL once that is being deleted. */
static ClusterState observe_job(ClusterRun *cluster, const json_t *object)
{
    const Journal *journal = &cluster->run->journal;
    ClusterView *view = &cluster->view;
    KubeJob *job = cluster->data;

    /* A Job may lack its other objects, and so is submitted again unless it has run. */
    if (!journal->handed)
        return journal_count_begun(journal) > 0 || job_has_run(object) ? CLUSTER_LIVE
                                                                       : CLUSTER_ABSENT;
    if (object)
        return condition_of(object, "Failed") || condition_of(object, "Complete") ? CLUSTER_ENDED
                                                                                  : CLUSTER_LIVE;
    if (journal->stopping)
        return CLUSTER_ENDED;
    if (!watch_confirm(job->jobs, job->submission.created_us))
        return CLUSTER_UNKNOWN;
    view->cause = outcome_lost("its Job was deleted from the cluster, by somebody else or a week "
                               "after its end, so its result is not known");
    return CLUSTER_ABSENT;
}

/* A pod shows its failure before the Job deletes the others, and the Job only afterwards. */
static void observe_exits(ClusterRun *cluster, const json_t *object)
{
    const KubeJob *job = cluster->data;
    ClusterView *view = &cluster->view;

    for (int i = 0; i < cluster->run->journal.hosts; i++) {
        Outcome exit = pod_exit(job->ranks[i].pod);

        view->ranks[i].has_succeeded |= outcome_is_success(&exit) || job_has_completed(object, i);
        if (view->status.cause == CAUSE_NONE && !view->ranks[i].has_succeeded)
            view->status = exit;
    }
    if (view->status.cause == CAUSE_NONE)
        view->status = job_failure(object);
}

/* Kueue has evicted it and admitted it again, and each rank that had begun has another pod. */
static bool has_restarted(const ClusterRun *cluster)
{
    const KubeJob *job = cluster->data;
    int replaced = 0;
    bool has_run = false;

    json_for_member(name, pod, job->pods->objects) {
        const KubeRank *rank = rank_of(cluster, pod);

        if (rank && cluster->run->journal.ranks[rank->relay.rank].host)
            return false;
        replaced += !rank;
        has_run |= pod_has_run(pod);
    }
    return has_run && replaced > 0 && replaced == journal_count_begun(&cluster->run->journal);
}

/* Nothing that the cluster has now is this attempt's. */
static void observe_restart(ClusterRun *cluster)
{
    Task next = *cluster->run->task;
    KubeJob *job = cluster->data;

    next.attempt++;
    /* A run that has begun without the checkpoints at home would in time write over them. */
    cluster->view.has_restarted =
        spec_has_hosts_job_dir(next.spec) || launch_measure_results(&next) == 0;
    cluster->view.cause =
        cause_preemption(NO_RANK, "Kueue evicted it, and admitted it again while chipq was away");
    for (int i = 0; i < cluster->run->journal.hosts; i++)
        if (cluster->view.ranks[i].gone_ms == NEVER)
            give_up_removed(cluster, &job->ranks[i]);
}

static void observe_ranks(ClusterRun *cluster, const json_t *object)
{
    KubeJob *job = cluster->data;

    json_for_member(name, pod, job->pods->objects) {
        KubeRank *rank = rank_of(cluster, pod);

        if (rank)
            rank->pod = pod;
    }

    bool is_delivering = deliver(cluster) > 0;
    Ack news = {.is_holding = is_delivering || cluster->view.obstacle.kind == OBSTACLE_PREPARING};

    g_strlcpy(news.rank0, text_at(job->ranks[0].pod, "status.podIP"), sizeof news.rank0);
    observe_exits(cluster, object);
    for (int i = 0; i < cluster->run->journal.hosts; i++)
        observe_rank(cluster, &job->ranks[i], object, &news);
    if (object && cluster->run->journal.handed)
        observe_placement(cluster, object, is_delivering);
}

static void observe_objects(ClusterRun *cluster)
{
    KubeJob *job = cluster->data;
    const json_t *object = json_object_get(job->jobs->objects, job->target.name);

    if (value_at(object, "metadata.deletionTimestamp"))
        object = NULL;
    cluster->view.may_restart = job_is_queued(object);
    cluster->view.has_restarted = false;
    if (cluster->view.may_restart && has_restarted(cluster))
        observe_restart(cluster);
    else
        observe_ranks(cluster, object);
    cluster->view.state = observe_job(cluster, object);
    cluster->view.asked_ms = job->pods->listed_us / 1000;
}

int64_t kubernetes_observe(ClusterRun *cluster)
{
    const Journal *journal = &cluster->run->journal;
    ClusterView *view = &cluster->view;
    KubeJob *job = cluster->data;
    bool is_attached = true;

    if (!job->pods)
        follow(cluster);
    watch_confirm(job->pods, cluster->reconciler.ask_ms * 1000);
    for (int i = 0; i < journal->hosts; i++) {
        job->ranks[i].pod = NULL;
        is_attached &= job->ranks[i].relay.is_open || journal->ranks[i].closed;
    }
    view->state = CLUSTER_UNKNOWN;
    if (kubernetes_has_view(job))
        observe_objects(cluster);
    obstacle_replace(&view->outage,
                     obstacle_from_error(OBSTACLE_PASSING, proxy_trouble(&job->proxy)));
    if (!view->outage.reason && kubernetes_refusal(job))
        view->outage = obstacle_new(OBSTACLE_PASSING, ROLE_REMEDY, kubernetes_refusal(job),
                                    "the cluster does not let chipq follow it");
    for (int i = 0; i < journal->hosts && !view->outage.reason; i++)
        view->outage = relay_explain(&job->ranks[i].relay);
    return is_attached ? IDLE_TICK_MS : TICK_MS;
}
