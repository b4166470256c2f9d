#include "engine/backends/ssh/rank.h"

#include "engine/cluster/reader.h"
#include "engine/cluster/remote.h"
#include "engine/cluster/report.h"
#include "proto/host.h"
#include "proto/log.h"
#include "rt/clock.h"

enum {
    /* A few refused logins in a row get an account locked, or an address banned. */
    LOGIN_PAUSE_MS = 5 * 60 * 1000,
    /* Meanwhile, a command of the user's may make the connection. */
    SHARE_PAUSE_MS = 1000,
};

static const RankJournal *journal_of(const SshRank *rank)
{
    return &rank->cluster->run->journal.ranks[rank->rank];
}

static void acknowledge(SshRank *rank)
{
    AUTO_BUFFER line = {0};

    if (!rank->call || rank->is_jammed)
        return;
    reader_acknowledge(rank->cluster, rank->rank, &rank->ack, &line);
    ssh_call_write(rank->call, &line);
}

/* A host that was rebooted meanwhile may have run it, and lost its files. */
static void take_finding(SshRank *rank, const Line *line)
{
    const char *state = line_get(line, "state", "");
    int64_t age_ms =
        g_get_real_time() / G_TIME_SPAN_MILLISECOND - rank->cluster->run->task->submitted_ms;

    rank->is_found = true;
    rank->is_absent = g_str_equal(state, FOUND_ABSENT);
    rank->is_rebooted = rank->is_absent ? line_get_int(line, "uptime_ms", 0) < age_ms
                                        : g_str_equal(state, FOUND_REBOOTED);
    rank->is_unstarted = rank->is_absent && !rank->is_rebooted && !journal_of(rank)->host;
    rank->delivery.is_wanted = line_get_int(line, "lacks_snapshot", false) && !rank->is_rebooted;
    cluster_wake(rank->cluster);
}

static void on_output(Buffer *output, void *data)
{
    SshRank *rank = data;
    size_t parsed = 0;
    Line line;

    if (!rank->is_found && line_next(output, &parsed, &line))
        take_finding(rank, &line);
    buffer_drop(output, parsed);
    if (!reader_take_frames(rank->cluster, rank->rank, output, LOG_OUTRUN, &rank->is_jammed))
        return;
    if (rank->trouble)
        cluster_wake(rank->cluster);
    g_clear_pointer(&rank->trouble, error_free);
    if (!rank->is_jammed)
        rank->failures = 0;
    acknowledge(rank);
}

static void pause_after_failure(SshRank *rank)
{
    rank->retry_ms = now_ms() + (rank->failures ? backoff_ms(CLUSTER_BACKOFF, rank->failures) : 0);
    rank->failures++;
}

/* A `start` that fails has no agent yet. On a full disk, `follow` could not even bar the rank. */
static bool has_started_nothing(const SshRank *rank)
{
    int code = rank->ending.code;

    return rank->is_starting && !rank->is_found &&
           (!rank->ending.was_sent || code == EXIT_FAILURE || code == CODE_CANNOT_RUN);
}

static void on_end(const Error *error, void *data)
{
    SshRank *rank = data;

    cluster_wake(rank->cluster);
    if (error && error->code == ERROR_NOT_FOUND) {
        rank->retry_ms = now_ms() + SHARE_PAUSE_MS;
        return;
    }
    pause_after_failure(rank);
    g_clear_pointer(&rank->trouble, error_free);
    if (!error)
        return;
    rank->trouble = error_copy(error);
    if (error->code == ERROR_UNAUTHENTICATED)
        rank->login_ms = now_ms() + LOGIN_PAUSE_MS;
    if (has_started_nothing(rank))
        rank->is_absent = rank->is_unstarted = true;
    if (rank->is_starting && error->code != ERROR_BUSY && error->code != ERROR_UNAUTHENTICATED) {
        Outcome failure = cause_new(CAUSE_SETUP, rank->rank, error->remedy, "%s", error->message);

        journal_failure(rank->cluster->run->journal_fd, &failure);
    }
}

static void call(SshRank *rank, const char *line)
{
    g_autofree char *number = g_strdup_printf("%d", rank->rank);

    rank->is_starting = line != NULL;
    rank->is_found = rank->is_jammed = false;
    ssh_call_start(rank->cluster->run->task, &rank->call,
                   &(SshRequest){rank->node,
                                 (const char *[]){line ? "start" : "follow",
                                                  rank->cluster->directory, number, line, NULL},
                                 on_output, on_end, rank, .ending = &rank->ending,
                                 .shares_only = now_ms() < rank->login_ms});
}

void rank_start(SshRank *rank, const char *line, const Buffer *launch)
{
    call(rank, line);
    ssh_call_write(rank->call, launch);
    acknowledge(rank);
}

int64_t rank_follow(SshRank *rank, bool is_holding, bool wants_stop)
{
    bool is_new = is_holding != rank->ack.is_holding || wants_stop != rank->ack.wants_stop;

    rank->ack.is_holding = is_holding;
    rank->ack.wants_stop = wants_stop;
    if (journal_of(rank)->closed || rank->is_absent) {
        rank_clear(rank);
        return INT_MAX;
    }
    if (rank->call && rank->is_jammed) {
        ssh_call_cancel(&rank->call);
        pause_after_failure(rank);
    }
    if (!rank->call && now_ms() < rank->retry_ms)
        return rank->retry_ms - now_ms();
    if (!rank->call) {
        call(rank, NULL);
        is_new = true;
    }
    if (is_new)
        acknowledge(rank);
    return rank->is_found ? delivery_step(&rank->delivery, rank->cluster, rank->node) : INT_MAX;
}

void rank_clear(SshRank *rank)
{
    acknowledge(rank);
    ssh_call_cancel(&rank->call);
    delivery_stop(&rank->delivery);
}
