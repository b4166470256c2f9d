/* Taking a job in, or showing what would be done with it. */
#include "job/fields.h"
#include "job/grid.h"
#include "job/tpu_name.h"
#include "queue/queue.h"
#include "server/api/changes.h"
#include "server/api/exec_wait.h"
#include "server/api/handlers.h"
#include "server/api/submission.h"
#include "server/api/upload.h"
#include "server/core/dispatch.h"
#include "server/core/users.h"

enum {
    BATCH_US = 2000
};

typedef struct {
    Call *call;
    int64_t job_id;
    json_t *extra;
    Error *error;
} BatchEntry;

/* Makes the call again, unless the worker has refused the job. */
static json_t *go_on(Call *call, Error **err)
{
    if (!*err)
        return call->handler(call, err);
    (*err)->code = ERROR_INVALID;
    upload_discard(call);
    return NULL;
}

static json_t *on_located(Call *call, json_t *reply, Error **err)
{
    call->location = json_incref(reply);
    return go_on(call, err);
}

/*
 * A name means one TPU only with its project and zone, and must go on meaning that one when gcloud
 * is pointed elsewhere. Returns false without an error if the call is to be made again.
 */
static bool locate(const Call *call, const JobSubmission *submission, Error **err)
{
    const Spec *spec = submission->spec;

    if (!spec->tpu_name)
        return true;
    if (spec->project && spec->zone)
        return check_project(spec->project, err) && check_zone(spec->zone, err);

    CloudLookup lookup = {"locate", spec->tpu_name, spec->project, spec->zone,
                          .asker = submission->owner};
    Call *later = call_suspend(call, on_located, NULL);

    if (!cloud_lookup_begin(call->server, &lookup, NULL, submission->origin, call_resume, later,
                            err))
        call_free(later);
    return false;
}

static bool read_request(const Call *call, JobSubmission *submission, Error **err)
{
    if (!json_has(call->request->body, "rerun"))
        return submission_read(call, submission, err);
    return changes_read_rerun(call, submission, err) && submission_admit(call, submission, err);
}

/* Only whoever asks for a terminal is going to attach to it. A rerun may have inherited one. */
static bool check_attended(const Call *call, const Spec *spec, Error **err)
{
    if (!spec->tty || json_get_bool(json_object_get(call->request->body, "spec"), "tty"))
        return true;
    fail(err, ERROR_INVALID, "nobody would be at the terminal of this job");
    return error_remedy(err, "add -it to be there, or turn it off with --tty=false");
}

/* A worker that fails has no say: the job is queued, and tells of any trouble from there. */
static json_t *on_vetted(Call *call, json_t *reply G_GNUC_UNUSED, Error **err)
{
    call->validated = true;
    if (*err && worker_is_at_fault(*err))
        g_clear_pointer(err, error_free);
    return go_on(call, err);
}

/* Returns false if the call is to be made again. */
static bool validate(const Call *call, JobSubmission *submission)
{
    if (call->validated || !submission->pool->engine->validates)
        return true;

    const Job job = {
        .owner = submission->owner, .spec = submission->spec, .need = submission->need};
    g_auto(JobTask) task = job_task_new(call->server, TASK_VALIDATE, &job, 1);

    task.origin = submission->origin;

    bool is_asked = call_ask_worker(call, &task, NULL, on_vetted, NULL, NULL);

    task.origin = NULL;
    return !is_asked;
}

/*
 * Is called within the batch's transaction, which it must leave open, and answers nothing. Returns
 * the job's id, with what to add to its description in *extra. Or returns 0, with the whole reply
 * in *extra, with an error, or having seen to it that the call is made again.
 */
static int64_t take(Call *call, json_t **extra, Error **err)
{
    Server *server = call->server;
    const char *token = json_get_string(call->request->body, "token");
    const char *submission_id = json_get_string(call->request->body, "submission_id");
    int64_t earlier = token ? store_find_token(server->store, token) : 0;
    g_auto(JobSubmission) submission = {0};

    if (earlier) {
        *extra = json_pack("{s:[]}", "warnings");
        return earlier;
    }
    /* It would come before everybody's names. */
    if (submission_id && server->home->shared_dir) {
        fail(err, ERROR_INVALID, "submission_id: a shared queue takes none");
        error_remedy(err, "give the job a name");
        return 0;
    }
    if (!store_check_room(server->store, err) ||
        !queue_check_submission_id(server->store, submission_id, err) ||
        !read_request(call, &submission, err) || !submission_check_input(&submission, err) ||
        !check_attended(call, submission.spec, err) ||
        !submission_check_snapshot(server, &submission, err) || !locate(call, &submission, err)) {
        if (*err)
            upload_discard(call);
        return 0;
    }
    if (submission_wants_copy(call, &submission)) {
        *extra = json_pack("{s:b}", "wants_copy", true);
        return 0;
    }
    if (!validate(call, &submission))
        return 0;
    *extra = json_pack("{s:o}", "warnings", submission_warnings(call, &submission, false));

    Submitter submitter = {call->request->user, token, submission_id,
                           user_of(server, submission.owner)->state_dir};
    g_autoptr(Job) job =
        queue_submit(server->store, g_steal_pointer(&submission.spec),
                     g_steal_pointer(&submission.need), submission.origin, &submitter, err);

    if (job && job->spec->tty)
        exec_wait_expect(call->api, job->id);
    return job ? job->id : 0;
}

static void entry_free(void *data)
{
    BatchEntry *entry = data;

    call_free(entry->call);
    json_decref(entry->extra);
    g_clear_pointer(&entry->error, error_free);
    g_free(entry);
}

static void acknowledge(const BatchEntry *entry, QueueView *view)
{
    Store *store = view->server->store;
    g_autoptr(Job) job = store_load(store, entry->job_id);

    view->viewer = call_user(entry->call);

    g_autoptr(json_t) reply =
        job ? view_job(view, job) : json_pack("{s:I}", "id", (json_int_t)entry->job_id);

    /* The job is safely stored, even if it cannot be read back just now. */
    store_end(store, NULL);
    json_object_update(reply, entry->extra);
    request_reply(entry->call->request, reply);
}

static void answer(const BatchEntry *entry, int64_t last_id, const Error *failure, QueueView *view)
{
    if (!entry->job_id && !entry->extra && !entry->error)
        return;
    /* One that is merely repeated was stored by an earlier commit. */
    if (entry->job_id && entry->job_id <= last_id)
        failure = NULL;
    /* A store that has failed finds nothing, so its error outranks a refusal. */
    if (failure || entry->error)
        request_fail(entry->call->request, failure ? failure : entry->error);
    else if (entry->job_id)
        acknowledge(entry, view);
    else
        request_reply(entry->call->request, entry->extra);
}

/*
 * Takes a few milliseconds' worth of submissions, in the order of their arrival, and answers them
 * once they are on disk. Those share one commit, and other clients are served in between.
 */
static void commit_batch(ApiState *api)
{
    Server *server = api->services.server;
    g_autoptr(GPtrArray) taken = g_ptr_array_new_with_free_func(entry_free);
    g_autoptr(Error) failure = NULL;
    int64_t until_us = g_get_monotonic_time() + BATCH_US;
    int64_t last_id = store_last_id(server->store);

    store_begin(server->store);
    do {
        BatchEntry *entry = g_queue_pop_head(&api->submissions);

        entry->job_id = take(entry->call, &entry->extra, &entry->error);
        server->is_dispatch_due |= entry->job_id > last_id;
        g_ptr_array_add(taken, entry);
    } while (api->submissions.length > 0 && g_get_monotonic_time() < until_us);
    server->has_batch = api->submissions.length > 0;
    if (server->is_dispatch_due)
        dispatch_commit(server, &failure);
    else
        store_end(server->store, &failure);

    g_auto(QueueView) view = view_for(&api->services, geteuid());

    for (guint i = 0; i < taken->len; i++)
        answer(taken->pdata[i], last_id, failure, &view);
}

static gboolean on_idle(void *data)
{
    ApiState *api = data;

    commit_batch(api);
    if (api->submissions.length > 0)
        return G_SOURCE_CONTINUE;
    api->submit_source = 0;
    return G_SOURCE_REMOVE;
}

json_t *api_submit(Call *call, Error **err G_GNUC_UNUSED)
{
    ApiState *api = call->api;
    BatchEntry entry = {.call = call_copy(call)};

    g_queue_push_tail(&api->submissions, g_memdup2(&entry, sizeof entry));
    call->server->has_batch = true;
    if (!api->submit_source)
        api->submit_source = g_idle_add_full(G_PRIORITY_DEFAULT, on_idle, api, NULL);
    return NULL;
}

static json_t *on_described(Call *call, json_t *plan, Error **err G_GNUC_UNUSED)
{
    json_t *reply = json_object_get(call->saved, "reply");
    g_auto(GStrv) passed = json_dup_bytes_list(json_object_get(call->saved, "passed"));

    json_object_update(reply, plan);
    origin_hide_passed(passed, json_object_get(json_object_get(reply, "spec"), "env"));
    json_for_item(rank, json_object_get(reply, "ranks"))
        origin_hide_passed(passed, json_object_get(rank, "env"));
    return json_incref(reply);
}

/* The worker is not told, so that no engine's description can show them. */
static void blank_untyped(JobSubmission *submission)
{
    const char *const *passed = (const char *const *)submission->origin->passed;

    for (char **entry = submission->spec->env; passed && entry && *entry; entry++) {
        g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));

        if (g_strv_contains(passed, name) && (*entry)[strlen(name)])
            (*entry)[strlen(name) + 1] = '\0';
    }
    g_clear_pointer(&submission->origin->input, g_free);
}

json_t *api_plan(Call *call, Error **err)
{
    Server *server = call->server;
    g_auto(JobSubmission) submission = {0};

    if (!read_request(call, &submission, err) || !submission_check_input(&submission, err) ||
        !locate(call, &submission, err))
        return NULL;
    /* A client that is about to take a copy asks whether that may have links to its files. */
    if (call_wants(call, "asks_files"))
        return json_pack("{s:b}", "has_files", has_submitters_files(submission.pool));
    if (submission_wants_copy(call, &submission))
        return json_pack("{s:b}", "wants_copy", true);
    if (!validate(call, &submission))
        return NULL;
    blank_untyped(&submission);

    g_autoptr(Resources) total = spec_need(submission.spec);
    g_autoptr(json_t) reply =
        json_pack("{s:s, s:o, s:o, s:o}", "pool", submission.pool->name, "spec",
                  spec_to_json(submission.spec), "resources", resources_to_json(total), "warnings",
                  submission_warnings(call, &submission, false));
    g_autoptr(SweepGrid) grid =
        submission.spec->sweep ? grid_parse(submission.spec->sweep, NULL) : NULL;
    g_auto(JobTask) task =
        submission_task(server, &submission, TASK_DESCRIBE, store_last_id(server->store) + 1);

    json_object_set_new(reply, "members", grid ? json_integer(grid->size) : json_null());
    call_ask_worker(call, &task, NULL, on_described,
                    json_pack("{s:O, s:o}", "reply", reply, "passed",
                              json_bytes_list((const char **)task.origin->passed)),
                    err);
    return NULL;
}
