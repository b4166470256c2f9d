/* The command line that enters a running job. The client runs it, without the daemon. */
#include <inttypes.h>

#include "proto/control.h"
#include "server/api/exec_wait.h"
#include "server/api/handlers.h"
#include "server/core/attempt_table.h"
#include "server/core/users.h"

static bool check_has_rank(const Job *job, int64_t rank, Error **err)
{
    g_autofree char *label = job_label(job);

    if (!job->members)
        return job_check_rank(job, rank, err);
    fail(err, ERROR_INVALID, "%s is a sweep", label);
    return error_remedy(err, "name one of the members that `chipq ls %" PRId64 "` lists", job->id);
}

static const Journal *find_running(const Call *call, const Job *job, int64_t rank, Error **err)
{
    const Journal *journal = attempts_journal(call->server->attempts, job->id);
    bool attaches = call_wants(call, "attach");
    g_autofree char *label = job_label(job);

    if (rank_admits(journal, rank, attaches))
        return journal;
    fail(err, ERROR_CONFLICT, "%s %s", label,
         state_is_final(job->state) ? "has ended"
         : attaches                 ? "is not waiting for a terminal"
                                    : "is not running yet");
    error_remedy(err, "see `chipq why %" PRId64 "`", job->id);
    return NULL;
}

/*
 * Not even an administrator: the command line comes from a journal that the owner can write to, and
 * the caller would run it.
 */
static bool check_may_enter(const Call *call, const Job *job, Error **err)
{
    const QueueUser *owner = user_of(call->server, job->owner);
    g_autofree char *label = job_label(job);

    if (owner == user_of(call->server, call_user(call)))
        return true;
    fail(err, ERROR_FORBIDDEN, "only its owner, %s, may enter %s", owner->name, label);
    return error_remedy(err, "an administrator can become them: sudo -u %s chipq ...", owner->name);
}

/* The words that start chipq-init where the rank is. */
static json_t *way_in(const Journal *journal, int64_t rank, bool terminal, Error **err)
{
    if (journal->ranks[rank].host) {
        AUTO_STRINGS words = journal_way_in(journal, (int)rank, terminal);

        return json_bytes_list((const char *const *)words.items);
    }

    g_autofree char *init = program_find("chipq-init", err);

    return init ? json_bytes_list((const char *[]){init, NULL}) : NULL;
}

static bool check_port(const Call *call, const Job *job, Error **err)
{
    const PoolConfig *pool = pools_of_job(call->server->config, job);
    int64_t port = json_get_int(call->request->body, "port");

    if (port < 1 || port > G_MAXUINT16)
        return fail(err, ERROR_INVALID, "port: expected a number from 1 to 65535");
    if (!pool || pool->engine != &engine_ray)
        return true;
    fail(err, ERROR_INVALID, "a Ray pool cannot forward a port: Ray's API carries no connection");
    return error_remedy(err, "reach the job's node yourself, as with ssh -L, or use another pool");
}

/* What chipq-init is to do there. The control socket's path is still to come after the first. */
static json_t *read_verb(const Call *call, const Job *job, Error **err)
{
    const json_t *body = call->request->body;
    g_auto(GStrv) command = json_dup_bytes_list(json_object_get(body, "command"));
    g_autofree char *port = g_strdup_printf("%" PRId64, json_get_int(body, "port"));
    g_autofree char *mode = g_strconcat(call_wants(call, "terminal") ? "terminal" : "files",
                                        call_wants(call, "no_wait") ? ENTER_AT_ONCE : "", NULL);

    if (json_has(body, "port"))
        return check_port(call, job, err) ? json_pack("[s, s]", "forward", port) : NULL;
    if (call_wants(call, "attach") && job->spec->tty)
        return json_pack("[s]", "terminal");
    if (call_wants(call, "attach") || !command || !*command) {
        fail(err, ERROR_INVALID,
             call_wants(call, "attach") ? "attach: the job has no terminal"
                                        : "command: expected a list of strings");
        return NULL;
    }

    json_t *verb = json_pack("[s, s]", "enter", mode);

    json_array_extend(verb, json_object_get(body, "command"));
    return verb;
}

json_t *api_exec(Call *call, Error **err)
{
    const json_t *body = call->request->body;
    g_autoptr(Job) job = call_find_job(call, call->subject, err);

    if (!job)
        return NULL;

    g_autofree char *sent =
        pool_of_need(job->need) ? json_dup_bytes(json_object_get(body, "send")) : NULL;
    g_autoptr(json_t) verb =
        sent ? json_bytes_list((const char *[]){"send", sent, NULL}) : read_verb(call, job, err);
    int64_t rank = json_get_int(body, "rank");
    bool attaches = call_wants(call, "attach");

    if (!verb || !check_may_enter(call, job, err) || !check_has_rank(job, rank, err))
        return NULL;
    if (call_wants(call, "wait")) {
        exec_wait_open(call, job, rank, attaches && job->spec->tty, err);
        return NULL;
    }

    const Journal *journal = find_running(call, job, rank, err);
    json_t *argv =
        journal ? way_in(journal, rank, attaches || call_wants(call, "terminal"), err) : NULL;

    if (!argv)
        return NULL;
    if (!sent)
        json_array_insert_new(verb, 1, json_bytes(journal->ranks[rank].control));
    json_array_extend(argv, verb);
    return json_pack("{s:I, s:o, s:b}", "id", (json_int_t)job->id, "argv", argv, "remote",
                     journal->ranks[rank].host != NULL);
}
