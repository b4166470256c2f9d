#include "engine/backends/kubernetes/relay.h"

#include "engine/backends/kubernetes/pod.h"
#include "engine/cluster/reader.h"
#include "engine/cluster/remote.h"
#include "engine/cluster/report.h"
#include "proto/log.h"
#include "rt/clock.h"

enum {
    /* The first few are usual while a pod starts or ends. */
    QUIET_FAILURES = 4,
    FETCH_TIMEOUT_MS = 120 * 1000,
    MAX_POD_LOG = 16 * 1024 * 1024,
    OVERLAP = 256,
};

void relay_clear(Relay *relay)
{
    exec_cancel(&relay->exec);
    call_cancel(&relay->call);
    g_clear_pointer(&relay->trouble, g_free);
    buffer_free(&relay->pod_log);
}

static const RankJournal *rank_journal(const Relay *relay)
{
    return &relay->cluster->run->journal.ranks[relay->rank];
}

static int log_fd(const Relay *relay)
{
    return relay->cluster->run->log_fds[relay->rank];
}

void relay_give_up(Relay *relay, const char *format, ...)
{
    RankView *seen = &relay->cluster->view.ranks[relay->rank];

    g_free(seen->why_cut);
    seen->why_cut = FORMATTED(format);
    seen->gone_ms = 0;
    relay_clear(relay);
    cluster_wake(relay->cluster);
}

Obstacle relay_explain(const Relay *relay)
{
    if (!relay->trouble || rank_journal(relay)->closed)
        return (Obstacle){0};
    return obstacle_new(OBSTACLE_PASSING, "chipq keeps trying, and the job is not affected",
                        relay->trouble, "the log of rank %d cannot be fetched just now",
                        relay->rank);
}

static bool take_frames(Relay *relay, Buffer *text, const char *why_lost)
{
    return reader_take_frames(relay->cluster, relay->rank, text, why_lost, &relay->is_jammed);
}

static void acknowledge(Relay *relay)
{
    AUTO_BUFFER line = {0};

    reader_acknowledge(relay->cluster, relay->rank, &relay->ack, &line);
    exec_write(relay->exec, &line);
}

static void on_output(Buffer *output, void *data)
{
    Relay *relay = data;

    if (!take_frames(relay, output, LOG_OUTRUN) || relay->is_jammed)
        return;
    relay->is_open = true;
    relay->failures = 0;
    relay->heard_ms = now_ms();
    g_clear_pointer(&relay->trouble, g_free);
    acknowledge(relay);
}

static void pause_after(Relay *relay, const char *failure, int weight)
{
    relay->failures += weight;
    relay->retry_ms = now_ms() + backoff_ms(CLUSTER_BACKOFF, relay->failures);
    g_free(relay->trouble);
    relay->trouble = relay->failures >= QUIET_FAILURES ? g_strdup(failure) : NULL;
    relay->is_open = relay->is_jammed = false;
    cluster_wake(relay->cluster);
}

static void on_exec_end(PodExecResult result, const char *message, void *relay)
{
    pause_after(relay, message, result == EXEC_FORBIDDEN ? QUIET_FAILURES : 1);
}

static bool is_due(const Relay *relay)
{
    return !relay->exec && !relay->call && now_ms() >= relay->retry_ms;
}

void relay_follow(Relay *relay, const Ack *news)
{
    bool is_new =
        news->is_holding != relay->ack.is_holding || strcmp(news->rank0, relay->ack.rank0) != 0;

    relay->ack.is_holding = news->is_holding;
    g_strlcpy(relay->ack.rank0, news->rank0, sizeof relay->ack.rank0);
    if (relay->exec && relay->is_jammed) {
        exec_cancel(&relay->exec);
        pause_after(relay, NULL, QUIET_FAILURES);
    }
    if (is_due(relay))
        exec_start(relay->proxy, &relay->exec,
                   &(PodExecRequest){rank_journal(relay)->host, (const char *[]){"attach", NULL},
                                     -1, (int64_t)3 * FRAME_BEAT_MS, on_output, on_exec_end,
                                     relay});
    else if (relay->is_open && is_new)
        acknowledge(relay);
}

/* All that is about to be dropped is kept, up to a bound. */
static void on_pod_log(Buffer *body, void *data)
{
    Relay *relay = data;
    const char *last = body->len ? memrchr(body->data, '\n', body->len) : NULL;
    size_t whole = last ? (size_t)(last + 1 - body->data) : 0;

    if (relay->pod_log.len > MAX_POD_LOG)
        buffer_drop(&relay->pod_log, relay->pod_log.len / 2);
    buffer_append(&relay->pod_log, body->data,
                  body->len - whole > FRAME_MAX_LINE ? body->len : whole);
    relay->has_frames |= take_frames(
        relay, body, "the job ended while chipq was away, and a pod keeps only so much");
}

/*
 * A container that is killed as a whole, as for lack of memory under cgroup v2, leaves no frames.
 * The pod's own log still has what the command wrote, but with line ends changed and only its last
 * few MiB. This appends what the log lacks of that, or all where the two do not line up.
 */
static void salvage(const Relay *relay)
{
    const Buffer *kept = &relay->pod_log;
    size_t size = (size_t)lseek(log_fd(relay), 0, SEEK_END);
    AUTO_BUFFER end = {0};

    if (kept->len == 0 ||
        !buffer_read_file(&end, log_fd(relay), (off_t)(size - MIN(size, OVERLAP))))
        return;

    bool lines_up =
        size <= kept->len && memcmp(kept->data + size - end.len, end.data, end.len) == 0;
    const char *found =
        lines_up ? kept->data + size - end.len : memmem(kept->data, kept->len, end.data, end.len);
    size_t known = found ? (size_t)(found - kept->data) + end.len : 0;

    if (write_fully(log_fd(relay), kept->data + known, kept->len - known) > 0)
        journal_note(relay->cluster->run->journal_fd,
                     "rank %d's container was killed, so its log from byte %zu on is the cluster's "
                     "copy, which may not be exact",
                     relay->rank, size);
}

/* A connection that breaks looks like the end of the log, so one without an end is read twice. */
static void on_fetched(KubeReply *reply, void *data)
{
    Relay *relay = data;
    bool is_refused = reply->status / 100 == 4 && reply->status != HTTP_THROTTLED &&
                      reply->status != HTTP_UNAUTHORISED;

    /* The node is given up on, but not the cluster or our own disk. */
    if (!relay->first_fetch_ms || relay->is_jammed || proxy_trouble(relay->proxy))
        relay->first_fetch_ms = now_ms();
    if (rank_journal(relay)->closed) {
        relay_clear(relay);
    } else if (reply->is_good && !relay->is_jammed && ++relay->fetches > 1) {
        buffer_append(&relay->pod_log, reply->rest.data, reply->rest.len);
        if (!relay->has_frames)
            salvage(relay);
        relay_give_up(relay, "its container was killed");
    } else if (is_refused || now_ms() - relay->first_fetch_ms > FETCH_TIMEOUT_MS) {
        relay_give_up(relay, "%s", reply->message ? reply->message : "its pod's log is cut short");
    } else {
        pause_after(relay, reply->message, 1);
    }
}

void relay_fetch(Relay *relay)
{
    if (!is_due(relay))
        return;

    g_autofree char *rest =
        g_strconcat("/", rank_journal(relay)->host, "/log?container=" POD_CONTAINER, NULL);

    relay->pod_log.len = 0;
    call_start(relay->proxy, &relay->call,
               &(KubeRequest){"GET", "pods", rest, .on_body = on_pod_log, .on_reply = on_fetched,
                              .data = relay});
}
