/* Other options for a job that waits, and more time for one that runs. */
#include <inttypes.h>

#include "job/validate.h"
#include "queue/queue.h"
#include "queue/update.h"
#include "server/api/changes.h"
#include "server/api/handlers.h"
#include "server/api/withdrawal.h"
#include "server/core/attempt_table.h"
#include "server/core/dispatch.h"
#include "server/core/users.h"

static bool check_state(const Job *job, const json_t *patch, Error **err)
{
    g_autofree char *label = job_label(job);

    if (job->ended_ms) {
        fail(err, ERROR_CONFLICT, "cannot update %s: it has ended", label);
        return error_remedy(err, "give the options to `chipq rerun %" PRId64 "`, for a new job",
                            job->id);
    }
    if (job->sweep) {
        fail(err, ERROR_CONFLICT, "%s has the options of its sweep", label);
        return error_remedy(err,
                            "give them to `chipq update %" PRId64 "` for all members, or to `chipq "
                            "rerun %" PRId64 "` for a new job",
                            job->sweep, job->id);
    }
    if (json_object_get(patch, "hold")) {
        fail(err, ERROR_INVALID, "update does not hold or release a job");
        return error_remedy(err, "use `chipq hold %" PRId64 "` or `chipq release %" PRId64 "`",
                            job->id, job->id);
    }
    if (json_object_size(patch) > 0)
        return true;
    fail(err, ERROR_INVALID, "no option was given to change");
    return error_remedy(err, "name one, as in: chipq update %" PRId64 " --timeout 12h", job->id);
}

/* A job that it has followed may have been removed since, and is not looked up again. */
static bool admit(const Call *call, const Job *job, JobSubmission *submission, Error **err)
{
    const json_t *patch = json_object_get(call->request->body, "spec");
    Spec *spec = submission->spec;
    g_auto(GStrv) after = json_has(patch, "after") ? NULL : g_steal_pointer(&spec->after);
    g_auto(GStrv) after_any =
        json_has(patch, "after_any") ? NULL : g_steal_pointer(&spec->after_any);

    submission->is_update = true;
    if (!submission_admit(call, submission, err) || !submission_check_input(submission, err))
        return false;
    spec->after = after ? g_steal_pointer(&after) : spec->after;
    spec->after_any = after_any ? g_steal_pointer(&after_any) : spec->after_any;
    if (spec->tpu_name && !(spec->project && spec->zone)) {
        fail(err, ERROR_INVALID, "update does not look up where the TPU %s is", spec->tpu_name);
        return error_remedy(err, "add --project and --zone");
    }
    if (!submission->pool->engine->needs_copy || spec->container.image || spec->working_dir ||
        g_strcmp0(spec->pool, job->spec->pool) == 0)
        return true;
    fail(err, ERROR_CONFLICT, "the pool %s needs a copy of the code, and job %" PRId64 " has none",
         spec->pool, job->id);
    return error_remedy(err, "give the options to `chipq rerun %" PRId64 "`, for a new job",
                        job->id);
}

static bool check_longer(const Call *call, const Job *job, const Spec *spec, Error **err)
{
    const PoolConfig *pool = pools_of_job(call->server->config, job);

    if (spec->timeout_ms && (!job->spec->timeout_ms || spec->timeout_ms < job->spec->timeout_ms)) {
        fail(err, ERROR_CONFLICT, "the time limit of a job that has started can only be extended");
        return error_remedy(err, "to end it sooner: chipq stop %" PRId64, job->id);
    }
    if (pool && pool->engine == &engine_slurm) {
        fail(err, ERROR_CONFLICT, "Slurm lets no user extend a job that it has been given");
        return error_remedy(err,
                            "to go on from its checkpoint afterwards: chipq rerun %" PRId64
                            " --resume --after-any %" PRId64,
                            job->id, job->id);
    }
    /* It may have been let ahead of others for being short. */
    return !call->server->config->local->fairness.backfill ||
           check_administrator(call->server, call_user(call),
                               "extend a running job where there is backfill", err);
}

static bool add_ranks(json_t *ranks, const ActiveAttempt *attempt, Error **err)
{
    const Journal *journal = &attempt->journal;

    if (journal->started < journal->hosts) {
        fail(err, ERROR_CONFLICT, "job %" PRId64 " is being started", attempt->job_id);
        return error_remedy(err, "update it once it runs; see `chipq why %" PRId64 "`",
                            attempt->job_id);
    }
    for (int rank = 0; rank < journal->hosts; rank++) {
        AUTO_STRINGS way_in =
            journal->ranks[rank].host ? journal_way_in(journal, rank, false) : (Strings){0};

        if (!journal->ranks[rank].exited)
            json_array_append_new(ranks,
                                  json_pack("{s:o, s:o}", "way_in",
                                            json_bytes_list((const char **)way_in.items), "control",
                                            json_bytes(journal->ranks[rank].control)));
    }
    return true;
}

static json_t *update(Call *call, json_t *extended, Error **err);

static json_t *on_extended(Call *call, json_t *reply, Error **err)
{
    return reply ? update(call, call->saved, err) : NULL;
}

/*
 * Supervisors keep their own time, so each is told first. `extended` has the attempts that have
 * been, since others may begin meanwhile. Returns false without an error if a worker is at it.
 */
static bool extend(const Call *call, const Job *job, const JobSubmission *submission,
                   json_t *extended, Error **err)
{
    Server *server = call->server;
    g_autoptr(GArray) ids = update_list_under_way(server->store, job);
    g_autoptr(json_t) ranks = json_array();

    for (guint i = 0; i < ids->len; i++) {
        const ActiveAttempt *attempt = attempts_find(server->attempts, id_at(ids, i));

        if (!attempt || json_has(extended, attempt->path))
            continue;
        if (!add_ranks(ranks, attempt, err))
            return false;
        json_object_set_new(extended, attempt->path, json_true());
    }
    if (json_array_size(ranks) == 0)
        return true;

    g_autoptr(json_t) question = json_pack("{s:O, s:I}", "ranks", ranks, "timeout_ms",
                                           (json_int_t)submission->spec->timeout_ms);
    Task task = server_task(server, TASK_EXTEND, job->owner);

    task.job_id = job->id;
    task.origin = submission->origin;
    task.question = question;
    call_ask_worker(call, &task, NULL, on_extended, json_incref(extended), err);
    return false;
}

static bool check_under_way(const Call *call, const Job *job, JobSubmission *submission,
                            json_t *extended, Error **err)
{
    const PoolConfig *pool = pools_of_job(call->server->config, job);
    Spec *spec = submission->spec;

    return spec_complete(spec, err) && update_check(call->server->store, job, spec, true, err) &&
           (!pool ||
            engine_kind_accepts(pool->engine, spec, pool->settings.container_runtime, err)) &&
           (spec->priority <= MAX(job->spec->priority, 0) || call_may_raise_priority(call, err)) &&
           (spec->timeout_ms == job->spec->timeout_ms ||
            (check_longer(call, job, spec, err) && extend(call, job, submission, extended, err)));
}

static bool check_waiting(const Call *call, const Job *job, JobSubmission *submission, Error **err)
{
    return admit(call, job, submission, err) &&
           update_check(call->server->store, job, submission->spec, false, err);
}

static json_t *on_withdrawn(Call *call, json_t *reply, Error **err)
{
    json_t *job = reply ? api_update(call, err) : NULL;

    if (g_strcmp0(json_get_string(job, "state"), state_name(STATE_QUEUED)) == 0)
        json_append_text(json_object_get(job, "warnings"),
                         "the job has been taken back from its cluster, and joins that queue anew");
    return job;
}

/* Returns false without an error if the request will be answered later. */
static bool check_change(const Call *call, const Job *job, JobSubmission *submission,
                         json_t *extended, Error **err)
{
    g_autoptr(GArray) under_way = update_list_under_way(call->server->store, job);

    if (under_way->len == 0)
        return check_waiting(call, job, submission, err);
    if (!update_concerns_attempt(json_object_get(call->request->body, "spec")) ||
        !withdrawal_is_possible(call->server, under_way))
        return check_under_way(call, job, submission, extended, err);
    /* First, so that a slip does not cost it its place in the cluster's queue. */
    if (check_waiting(call, job, submission, err))
        withdrawal_start(call, job, under_way, on_withdrawn);
    return false;
}

/* What has been prepared for it was for its old options. */
static void forget_preparations(Server *server, const Job *job)
{
    attempts_drop_standby(server->attempts);
    for (int64_t id = job->id; id <= job->id + job->members; id++)
        server_announce(server, SERVER_JOB_UPDATED, id);
}

static json_t *update(Call *call, json_t *extended, Error **err)
{
    Server *server = call->server;
    const json_t *patch = json_object_get(call->request->body, "spec");
    g_autoptr(Job) job = changes_find_job(call, call->subject, "update", err);
    g_auto(JobSubmission) submission = {0};

    if (!job || !check_state(job, patch, err) || !changes_apply(call, job, &submission, err) ||
        !check_change(call, job, &submission, extended, err))
        return NULL;

    g_autoptr(json_t) warnings =
        submission.pool ? submission_warnings(call, &submission, false) : json_array();

    store_begin(server->store);
    if (!update_apply(server->store, job, g_steal_pointer(&submission.spec),
                      g_steal_pointer(&submission.need), submission.origin,
                      user_of(server, job->owner)->state_dir, err) ||
        (json_object_get(patch, "priority") &&
         !queue_prioritise(server->store, job, job->spec->priority, err)))
        return NULL;
    forget_preparations(server, job);
    if (!dispatch_commit(server, err))
        return NULL;

    g_auto(QueueView) view = call_view(call);
    g_autoptr(Job) now = store_load(server->store, job->id);
    json_t *reply = view_job(&view, now ? now : job);

    json_object_set(reply, "warnings", warnings);
    return reply;
}

json_t *api_update(Call *call, Error **err)
{
    g_autoptr(json_t) extended = json_object();

    return update(call, extended, err);
}
