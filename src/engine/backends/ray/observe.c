#include "engine/backends/ray/observe.h"

#include "base/text.h"
#include "engine/cluster/ingest.h"
#include "engine/cluster/remote.h"
#include "engine/cluster/report.h"
#include "proto/log.h"
#include "rt/clock.h"

enum {
    IDLE_PAUSE_MS = 2500,
    /* A head that has lost its power does not hang up, but its drivers' beats stop. */
    QUIET_MS = 10 * 1000,
    /* After this many failed calls in a row, the tail is taken to be dead too. */
    FAILURES_OF_TAIL = 2,
    JAM_PAUSE_MS = 10 * 1000,
};

static void set_obstacle(ClusterRun *cluster, const char *reason, const char *remedy)
{
    obstacle_replace(&cluster->view.obstacle,
                     reason ? obstacle_new(OBSTACLE_PASSING, remedy, NULL, "%s", reason)
                            : (Obstacle){0});
}

/* Those that nobody polls stop themselves. What is known of a rank already stands. */
static void expect_gone(ClusterRun *cluster, int rank, bool may_run)
{
    RankView *seen = &cluster->view.ranks[rank];

    if (seen->gone_ms == NEVER)
        seen->gone_ms = may_run && !cluster->run->journal.ranks[rank].gone
                            ? now_ms() + lease_expiry_ms(cluster->run)
                            : 0;
}

static void expect_all_gone(ClusterRun *cluster, bool may_run)
{
    for (int rank = 0; rank < cluster->run->journal.hosts; rank++)
        expect_gone(cluster, rank, may_run);
}

static void take_rank_event(ClusterRun *cluster, int rank, const json_t *event, const char *reason)
{
    const Run *run = cluster->run;
    g_autofree char *how = g_strconcat("Ray says: ", reason, NULL);
    Outcome *cause = &cluster->view.ranks[rank].cause;

    if (event_is(event, "lost"))
        *cause = json_get_bool(event, "is_out_of_memory") ? cause_out_of_memory(rank)
                                                          : cause_lost_node(run, rank, how);
    else if (event_is(event, "refused") || !run->journal.ranks[rank].host)
        *cause = cause_new(
            CAUSE_SETUP, rank,
            "the nodes must be of this machine's architecture, and Ray's user must be "
            "able to write to the --job-dir, and to run programs from the pool's scratch_dir",
            "%s", *reason ? reason : "its agent could not start");
    expect_gone(cluster, rank, json_get_bool(event, "has_begun"));
}

static void take_event(ClusterRun *cluster, const json_t *event)
{
    Run *run = cluster->run;
    RayJob *job = cluster->data;
    int64_t rank = json_has(event, "rank") ? json_get_int(event, "rank") : NO_RANK;
    const char *reason = json_get_string(event, "reason");

    if (event_is(event, "placed")) {
        cluster->view.placed = run->journal.hosts;
    } else if (event_is(event, "mark")) {
        job->mark = json_get_int(event, "number");
    } else if (event_is(event, "stopping")) {
        job->is_stopping = true;
    } else if (event_is(event, "over")) {
        job->is_over = true;
        expect_all_gone(cluster, false);
    } else if (!reason || rank < NO_RANK || rank >= run->journal.hosts) {
        return;
    } else if (rank != NO_RANK) {
        take_rank_event(cluster, (int)rank, event, reason);
    } else if (event_is(event, "waiting") && !run->journal.placed) {
        set_obstacle(cluster, reason, json_get_string(event, "remedy"));
        /* The driver has a remedy for every wait but that for resources that are in use. */
        if (!cluster->view.obstacle.remedy)
            cluster->view.obstacle.kind = OBSTACLE_FULL;
    } else if (event_is(event, "unplaced")) {
        cluster->view.cause = cause_new(CAUSE_UNPLACED, NO_RANK, UNPLACED_REMEDY, "%s", reason);
    } else if (event_is(event, "refused")) {
        cluster->view.cause = cause_new(
            CAUSE_SETUP, NO_RANK,
            "check the resources that it asks for; --node-selector needs Ray 2.49", "%s", reason);
    } else if (event_is(event, "note") && !strings_contain(&run_read_journal(run)->notes, reason)) {
        journal_note(run->journal_fd, "%s", reason);
    }
}

bool ray_hear(const char *line, size_t len, void *data)
{
    ClusterRun *cluster = data;
    RayJob *job = cluster->data;
    g_autoptr(json_t) event = event_parse(line, len);
    AUTO_BUFFER text = {0};
    Frame frame = {.kind = FRAME_BEAT};

    job->heard_ms = now_ms();
    job->refused_tails = 0;
    if (event_is(event, "moved"))
        return false;
    buffer_append(&text, line, len);
    buffer_append(&text, "\n", 1);
    if (event)
        take_event(cluster, event);
    else if (!frame_next(&text, &(size_t){0}, &frame))
        return true;
    if (frame.kind != STREAM_LOG)
        cluster_wake(cluster);
    return ingest_frame(cluster, &frame,
                        LOG_OUTRUN ", or the driver could not write to its log on Ray's head");
}

static bool has_status(const json_t *state, const char *status)
{
    return g_strcmp0(json_get_string(state, "status"), status) == 0;
}

/* For a job that Ray has ended. */
static void observe_end(ClusterRun *cluster)
{
    const Journal *journal = &cluster->run->journal;
    ClusterView *view = &cluster->view;
    RayJob *job = cluster->data;
    const json_t *state = job->last_state;
    const char *kind = json_get_string(state, "error_type");
    g_autofree char *message = g_strdup(json_get_string(state, "message"));
    int64_t code = json_get_int(state, "driver_exit_code");

    job->has_all = true;
    expect_all_gone(cluster, view->placed > 0 && !has_status(state, "SUCCEEDED"));
    if (has_status(state, "STOPPED")) {
        if (!journal->stopping)
            view->cause = cause_new(CAUSE_STOP, NO_RANK, "if that was not meant: chipq retry",
                                    "was stopped in Ray");
    } else if (job->is_over && !job->is_stopping) {
        return;
    } else if (!job->is_over && has_status(state, "SUCCEEDED")) {
        view->status = outcome_lost("it has ended, but Ray no longer has the log that says how");
    } else if (!view->placed &&
               (code == DRIVER_CODE_NO_PAYLOAD || (kind && strstr(kind, "START_TIMEOUT")))) {
        view->cause = cause_new(CAUSE_UNPLACED, NO_RANK, UNPLACED_REMEDY,
                                "Ray has not started its driver in time");
    } else if (journal_count_begun(journal) == 0 && code > 0 && code < CODE_SIGNAL_BASE) {
        view->cause = cause_new(CAUSE_SETUP, NO_RANK,
                                "set the pool's python to the one that Ray runs under on its head; "
                                "`ray job logs` has more",
                                "its driver has failed on Ray's head: %s",
                                message ? text_last_line(message) : "");
    } else if (message && strstr(message, "running low on memory")) {
        /* On a head that also runs ranks, the memory monitor may choose the driver's supervisor. */
        view->cause = cause_out_of_memory(NO_RANK);
    } else {
        view->cause = cause_preemption(NO_RANK, "its driver was lost on Ray's head");
    }
}

/* Only its log says how an attempt has ended, so that is awaited unless it is being stopped. */
static void on_tail_end(TailEnd end, void *data)
{
    ClusterRun *cluster = data;
    RayJob *job = cluster->data;
    bool is_hopeless = end == TAIL_REFUSED
                           ? cluster->run->journal.stopping
                           : job->last_state && ++job->broken_tails > FAILURES_OF_TAIL;

    job->refused_tails = end == TAIL_REFUSED ? job->refused_tails + 1 : 0;
    if (job->last_state && !cluster->jam && (end == TAIL_WHOLE || is_hopeless))
        observe_end(cluster);
    job->retry_ms =
        now_ms() + (cluster->jam ? JAM_PAUSE_MS : backoff_ms(CLUSTER_BACKOFF, job->refused_tails));
    cluster_wake(cluster);
}

static void observe_absence(ClusterRun *cluster)
{
    const Journal *journal = &cluster->run->journal;
    RayJob *job = cluster->data;

    tail_close(&job->tail);
    job->has_all = journal->handed || journal->stopping;
    if (job->has_all)
        expect_all_gone(cluster, cluster->view.placed > 0);
    if (journal->handed)
        cluster->view.cause = cause_preemption(
            NO_RANK, "Ray's head was lost: the one that answers now does not know the job");
}

/* Only a tail that was opened after the job's end is sure to have all of its log. */
static bool look(ClusterRun *cluster, Error **err)
{
    RayJob *job = cluster->data;
    int64_t asked_ms = now_ms();
    bool is_tail_sound = job->tail && asked_ms <= job->heard_ms + QUIET_MS;
    g_autoptr(json_t) state = api_get_job(&job->api, job->driver.id, err);
    bool has_just_ended =
        !job->last_state && (has_status(state, "SUCCEEDED") || has_status(state, "FAILED") ||
                             has_status(state, "STOPPED"));

    if (!state && (*err)->code != ERROR_NOT_FOUND)
        return false;
    g_clear_pointer(err, error_free);
    cluster->view.state = state ? CLUSTER_LIVE : CLUSTER_ABSENT;
    cluster->view.asked_ms = job->heard_ms = asked_ms;
    if (!state)
        observe_absence(cluster);
    if (!state || (is_tail_sound && !has_just_ended))
        return true;
    if (has_just_ended)
        job->last_state = json_incref(state);
    tail_close(&job->tail);
    cluster->jam = 0;
    return tail_open(&job->tail, &job->api, job->driver.id,
                     &(TailListener){ray_hear, on_tail_end, cluster}, err);
}

/* A look blocks, and once every rank has had its say, it is made only if that is asked for. */
static bool is_look_due(const ClusterRun *cluster)
{
    const Journal *journal = &cluster->run->journal;
    const RayJob *job = cluster->data;

    if (!cluster->view.may_exist || cluster->reconciler.phase == PHASE_SUBMITTING || job->has_all ||
        now_ms() < job->retry_ms ||
        (journal->closed == journal->hosts && cluster->reconciler.phase != PHASE_JUDGING))
        return false;
    return !job->tail || job->failures > 0 || now_ms() > job->heard_ms + QUIET_MS ||
           cluster->view.asked_ms < cluster->reconciler.ask_ms;
}

static void confirm_mark(ClusterRun *cluster)
{
    RayJob *job = cluster->data;

    if (job->mark > job->confirmed_mark && !job->failures && !job->last_state &&
        ingest_sync(cluster) && driver_confirm_mark(job->driver.id, &job->api, job->mark))
        job->confirmed_mark = job->mark;
}

int64_t ray_observe(ClusterRun *cluster)
{
    const Journal *journal = &cluster->run->journal;
    ClusterView *view = &cluster->view;
    RayJob *job = cluster->data;
    g_autoptr(Error) error = NULL;

    if (journal->placed)
        view->placed = journal->hosts;
    if (is_look_due(cluster)) {
        job->failures = look(cluster, &error) ? 0 : job->failures + 1;
        job->retry_ms = error ? now_ms() + backoff_ms(CLUSTER_BACKOFF, job->failures) : 0;
        obstacle_replace(&view->outage, obstacle_from_error(OBSTACLE_PASSING, error));
        if (job->failures >= FAILURES_OF_TAIL)
            tail_close(&job->tail);
    }
    confirm_mark(cluster);
    if (!job->failures)
        obstacle_replace(
            &view->outage,
            job->refused_tails < FAILURES_OF_TAIL
                ? (Obstacle){0}
                : obstacle_new(
                      OBSTACLE_PASSING,
                      "let WebSockets through any proxy before Ray; the job is not affected", NULL,
                      "the WebSocket of its log is refused, so chipq cannot follow it"));
    if (view->state != CLUSTER_ABSENT && (job->has_all || (job->is_over && !job->is_stopping)))
        view->state = CLUSTER_ENDED;
    else if (view->state == CLUSTER_LIVE && (job->last_state || job->is_stopping))
        view->state = CLUSTER_ENDING;
    if (view->placed > 0 || !view->obstacle.reason)
        set_obstacle(cluster,
                     journal_count_begun(journal) > 0 ? NULL
                     : view->placed > 0               ? "Ray is starting its ranks"
                                                      : "Ray is starting its driver",
                     NULL);
    return job->tail ? IDLE_PAUSE_MS : MAX(job->retry_ms - now_ms(), 0) + CLUSTER_BACKOFF.first_ms;
}
