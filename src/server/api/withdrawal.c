#include "server/api/withdrawal.h"

#include <inttypes.h>

#include "rt/clock.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"

enum {
    POLL_MS = 20,
    TIMEOUT_MS = 60 * 1000,
};

typedef struct {
    ResourceChecker checker;
    Call *call;
    int64_t job_id;
    GArray *ids; /* of those whose attempts are being withdrawn */
    int64_t deadline_ms;
} Withdrawal;

static ActiveAttempt *find_unplaced(const Server *server, int64_t job_id)
{
    ActiveAttempt *attempt = attempts_find(server->attempts, job_id);

    return attempt && attempt->is_remote && !attempt->journal.placed ? attempt : NULL;
}

bool withdrawal_is_possible(const Server *server, const GArray *ids)
{
    for (guint i = 0; i < ids->len; i++)
        if (!find_unplaced(server, id_at(ids, i)))
            return false;
    return true;
}

static bool confirm(ResourceChecker *self, const Allocator *allocator G_GNUC_UNUSED,
                    const PendingJob *job, const Assignment *given G_GNUC_UNUSED)
{
    return (job->sweep ? job->sweep : job->job_id) != ((Withdrawal *)self)->job_id;
}

static gboolean on_poll(void *data)
{
    Withdrawal *withdrawal = data;
    Server *server = withdrawal->call->server;
    g_autoptr(Error) error = NULL;
    g_autoptr(json_t) done = json_object();
    bool is_waiting = false;

    for (guint i = 0; i < withdrawal->ids->len; i++)
        is_waiting |= find_unplaced(server, id_at(withdrawal->ids, i)) != NULL;
    if (is_waiting && now_ms() < withdrawal->deadline_ms)
        return G_SOURCE_CONTINUE;
    if (is_waiting) {
        fail(&error, ERROR_BUSY,
             "the cluster has not given job %" PRId64 " back, so it is unchanged",
             withdrawal->job_id);
        error_remedy(&error, "see `chipq why %" PRId64 "`, and try again", withdrawal->job_id);
    }
    g_ptr_array_remove(server->checkers, withdrawal);
    call_resume(error ? NULL : done, error, withdrawal->call);
    g_array_unref(withdrawal->ids);
    g_free(withdrawal);
    dispatch(server);
    return G_SOURCE_REMOVE;
}

void withdrawal_start(const Call *call, const Job *job, GArray *ids, Continuation *then)
{
    Server *server = call->server;
    Withdrawal *withdrawal = g_new(Withdrawal, 1);

    *withdrawal = (Withdrawal){{.confirm = confirm},
                               call_suspend(call, then, NULL),
                               job->id,
                               g_array_ref(ids),
                               now_ms() + TIMEOUT_MS};
    g_ptr_array_add(server->checkers, withdrawal);
    for (guint i = 0; i < withdrawal->ids->len; i++)
        attempt_withdraw(find_unplaced(server, id_at(withdrawal->ids, i)));
    g_timeout_add(POLL_MS, on_poll, withdrawal);
}
