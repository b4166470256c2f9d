#include "server/api/exec_wait.h"

#include <inttypes.h>

#include "queue/queue.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"

enum {
    /*
     * An sshd gives a vanished laptop up some minutes after it has had something to send, and
     * otherwise only after hours, in which the job would hold its devices.
     */
    PING_S = 20,
    /* From a job's submission to its user's next request, which may take a login through ssh. */
    ARRIVAL_S = 10,
};

typedef struct {
    ApiState *api;
    HttpRequest *request; /* NULL for a user who is only expected */
    int64_t job_id;
    int64_t rank;
    bool attaches;
    int told_of; /* the last attempt that was ready */
    guint timer; /* for the pings, or for that user to come */
    bool is_ping_due;
    bool may_have_ended;
    bool has_ended;
} ExecWaiter;

bool rank_admits(const Journal *journal, int64_t rank, bool attaches)
{
    const RankJournal *own = journal ? &journal->ranks[rank] : NULL;

    if (!own || !own->control)
        return false;
    return attaches ? own->wants_terminal && !own->command.pid && !journal->failed
                    : own->command.pid != 0;
}

static bool job_is_over(Store *store, int64_t id)
{
    g_autoptr(Job) job = store_load(store, id);

    return store_end(store, NULL) && (!job || state_is_final(job->state));
}

static ssize_t read_event(void *data, char *buffer, size_t size)
{
    ExecWaiter *waiter = data;
    Server *server = waiter->api->services.server;
    const ActiveAttempt *attempt = attempts_find(server->attempts, waiter->job_id);

    if (!waiter->has_ended && server->stopping) {
        waiter->has_ended = true;
        return g_snprintf(buffer, size, "{\"event\":\"server_stopped\"}\n");
    }
    waiter->has_ended |= waiter->may_have_ended && job_is_over(server->store, waiter->job_id);
    waiter->may_have_ended = false;
    if (waiter->has_ended)
        return STREAM_END;
    if (attempt && attempt->number == waiter->told_of && waiter->is_ping_due) {
        waiter->is_ping_due = false;
        return g_snprintf(buffer, size, "{\"event\":\"ping\"}\n");
    }
    if (!attempt || attempt->number == waiter->told_of ||
        !rank_admits(&attempt->journal, waiter->rank, waiter->attaches))
        return STREAM_WAIT;
    waiter->told_of = attempt->number;
    return g_snprintf(buffer, size, "{\"event\":\"ready\"}\n");
}

static gboolean ping(void *data)
{
    ExecWaiter *waiter = data;

    waiter->is_ping_due = true;
    request_wake(waiter->request);
    return G_SOURCE_CONTINUE;
}

/* A command that has ended by itself keeps its outcome. */
static bool needs_stop(const Server *server, const Job *job)
{
    const Journal *journal = attempts_journal(server->attempts, job->id);

    return !state_is_final(job->state) &&
           (!journal || !journal->ranks[0].exited || journal->failure.cause == CAUSE_PREEMPTION);
}

static gboolean stop_deserted(void *data)
{
    const ExecWaiter *waiter = data;
    Server *server = waiter->api->services.server;
    g_autoptr(Error) error = NULL;
    g_autoptr(Job) job = store_load(server->store, waiter->job_id);

    if (job && needs_stop(server, job)) {
        store_begin(server->store);
        if (queue_stop(server->store, job, &error) && dispatch_commit(server, &error) &&
            attempts_find(server->attempts, job->id))
            attempt_interrupt(attempts_find(server->attempts, job->id));
    }
    store_end(server->store, &error);
    if (error)
        server_log("cannot stop job %" PRId64 ", whose user has left: %s", waiter->job_id,
                   error->message);
    return G_SOURCE_REMOVE;
}

/* This may be called within another request's transaction. */
static void waiter_free(void *data)
{
    ExecWaiter *waiter = data;

    g_clear_handle_id(&waiter->timer, g_source_remove);
    g_queue_remove(&waiter->api->exec_waiters, waiter);
    if (waiter->attaches && !waiter->has_ended && !waiter->api->services.server->stopping)
        g_idle_add_full(G_PRIORITY_HIGH, stop_deserted, waiter, g_free);
    else
        g_free(waiter);
}

static gboolean give_up(void *data)
{
    waiter_free(data);
    return G_SOURCE_REMOVE;
}

static void stop_expecting(ApiState *api, int64_t job_id)
{
    for (const GList *link = api->exec_waiters.head; link; link = link->next) {
        ExecWaiter *waiter = link->data;

        if (waiter->job_id == job_id && !waiter->request) {
            waiter->has_ended = true;
            waiter_free(waiter);
            return;
        }
    }
}

void exec_wait_expect(ApiState *api, int64_t job_id)
{
    ExecWaiter *waiter = g_new(ExecWaiter, 1);

    *waiter = (ExecWaiter){api, .job_id = job_id, .attaches = true};
    /* After the requests that have arrived, in case it is the server that was held up. */
    waiter->timer = g_timeout_add_seconds_full(G_PRIORITY_LOW, ARRIVAL_S, give_up, waiter, NULL);
    g_queue_push_tail(&api->exec_waiters, waiter);
}

bool exec_wait_open(const Call *call, const Job *job, int64_t rank, bool attaches, Error **err)
{
    if (!request_ask_to_linger(call->request, err))
        return false;

    ExecWaiter *waiter = g_new(ExecWaiter, 1);

    *waiter =
        (ExecWaiter){call->api, call->request, job->id, rank, attaches, .may_have_ended = true};
    if (attaches) {
        stop_expecting(call->api, job->id);
        waiter->timer = g_timeout_add_seconds(PING_S, ping, waiter);
    }
    g_queue_push_tail(&call->api->exec_waiters, waiter);
    request_stream(call->request, "application/x-ndjson",
                   (Stream){read_event, waiter_free, waiter});
    return true;
}

void exec_wait_on_event(void *data, ServerEvent event, int64_t job_id)
{
    const ApiState *api = data;

    if (event != SERVER_JOB_CHANGED && event != SERVER_JOB_PROGRESSED)
        return;
    for (const GList *link = api->exec_waiters.head; link; link = link->next) {
        ExecWaiter *waiter = link->data;

        if (waiter->job_id == job_id && waiter->request) {
            waiter->may_have_ended |= event == SERVER_JOB_CHANGED;
            request_wake(waiter->request);
        }
    }
}
