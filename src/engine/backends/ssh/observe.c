#include "engine/backends/ssh/observe.h"

#include "engine/cluster/report.h"
#include "rt/clock.h"

enum {
    PAUSE_MS = 1000,
    /* A connection that is made again at once is no news. */
    QUIET_FAILURES = 2,
};

/*
 * A rank goes on without its worker, so one that cannot be reached is never given up for that
 * alone. But it stops itself once it has lost the rest of its gang.
 */
static bool is_gang_broken(const Journal *journal)
{
    bool has_ended = false;

    for (int rank = 0; rank < journal->hosts; rank++)
        has_ended |= journal->ranks[rank].gone;
    return journal->failed && has_ended;
}

static bool is_out_of_reach(const SshRank *rank)
{
    return rank->trouble && !rank->cluster->run->journal.ranks[rank->rank].closed &&
           !rank->is_absent;
}

static void judge(const SshJob *job, const SshRank *rank)
{
    const Run *run = rank->cluster->run;
    const RankJournal *journal = &run->journal.ranks[rank->rank];
    RankView *seen = &rank->cluster->view.ranks[rank->rank];
    const char *name = rank->node->name;
    const Outcome *loss = is_out_of_reach(rank) ? slice_watch_loss(job->slice) : NULL;

    seen->gone_ms = rank->is_absent || loss ? 0
                    : is_out_of_reach(rank) && job->broken_ms && !journal->gone
                        ? job->broken_ms + lease_expiry_ms(run)
                        : NEVER;
    if (loss)
        seen->cause = *loss;
    else if (rank->is_unstarted)
        seen->cause =
            cause_new(CAUSE_UNPLACED, rank->rank, UNPLACED_REMEDY, "%s",
                      rank->trouble ? rank->trouble->message : "its start was lost on the way");
    else if (rank->is_rebooted && (journal->closed || rank->is_absent))
        seen->cause = cause_preemption(rank->rank, "its host, %s, was rebooted", name);
    else if (rank->is_absent)
        seen->cause = cause_new(CAUSE_LOST_HOST, rank->rank,
                                "if this machine was away for long, raise the pool's keep_results",
                                "its files on %s have been deleted", name);
    else if (now_ms() >= seen->gone_ms)
        seen->cause = cause_preemption(rank->rank, "its host was lost: %s", rank->trouble->message);
    if (seen->gone_ms != NEVER && !seen->why_cut)
        seen->why_cut =
            g_strdup(rank->is_absent ? "its host no longer has it" : "its host cannot be reached");
}

static Obstacle explain_outage(const SshRank *rank)
{
    g_autofree char *remedy =
        g_strdup_printf("%s. The job may well be running there. If that host is gone for good: "
                        "chipq stop --abandon %" PRId64,
                        rank->trouble->remedy ? rank->trouble->remedy : "chipq keeps trying",
                        rank->cluster->run->task->job_id);

    return obstacle_new(OBSTACLE_PASSING, remedy, NULL, "%s", rank->trouble->message);
}

/* The others are not held for a host that is lost, or the gang would never break. */
static const SshRank *find_undelivered(const SshJob *job)
{
    for (guint i = 0; i < job->nodes->len; i++)
        if (job->ranks[i].delivery.is_wanted && !job->ranks[i].trouble)
            return &job->ranks[i];
    return NULL;
}

static void update_view(ClusterRun *cluster)
{
    const SshJob *job = cluster->data;
    const Journal *journal = run_read_journal(cluster->run);
    const SshRank *undelivered = find_undelivered(job);
    ClusterView *view = &cluster->view;
    bool is_over = true;

    obstacle_clear(&view->outage);
    obstacle_replace(&view->obstacle, undelivered ? obstacle_new(OBSTACLE_PREPARING, NULL, NULL,
                                                                 "sending its snapshot to %s",
                                                                 undelivered->node->name)
                                                  : (Obstacle){0});
    for (const SshRank *rank = job->ranks; rank < job->ranks + job->nodes->len; rank++) {
        judge(job, rank);
        is_over &= journal->ranks[rank->rank].closed || now_ms() >= view->ranks[rank->rank].gone_ms;
        if (!view->outage.reason && is_out_of_reach(rank) && rank->failures >= QUIET_FAILURES)
            view->outage = explain_outage(rank);
    }
    view->placed = journal_count_begun(journal);
    view->state = is_over ? CLUSTER_ENDED : CLUSTER_LIVE;
    view->asked_ms = now_ms();
}

int64_t ssh_observe(ClusterRun *cluster)
{
    SshJob *job = cluster->data;
    const Journal *journal = &cluster->run->journal;
    bool is_holding = find_undelivered(job) != NULL;
    int64_t pause_ms = PAUSE_MS;

    if (!cluster->view.may_exist)
        return pause_ms;
    if (!job->broken_ms && is_gang_broken(journal))
        job->broken_ms = now_ms();
    for (guint i = 0; i < job->nodes->len; i++)
        pause_ms = earlier(pause_ms, rank_follow(&job->ranks[i], is_holding, job->wants_stop));
    update_view(cluster);
    return pause_ms;
}
