#include "server/api/changes.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "job/fields.h"
#include "job/grid.h"
#include "job/job_dir.h"
#include "job/patch.h"
#include "job/places.h"
#include "queue/store/members.h"
#include "queue/store/writers.h"
#include "server/core/tasks.h"
#include "server/core/users.h"

Job *changes_find_job(const Call *call, const char *reference, const char *action, Error **err)
{
    g_autoptr(Job) job = call_find_job(call, reference, err);
    const QueueUser *owner = job ? user_of(call->server, job->owner) : NULL;
    g_autofree char *label = job ? job_label(job) : NULL;

    if (!job || owner == user_of(call->server, call_user(call)))
        return g_steal_pointer(&job);
    fail(err, ERROR_FORBIDDEN, "only its owner, %s, may %s %s", owner->name, action, label);
    error_remedy(err, "an administrator can become them: sudo -u %s chipq ...", owner->name);
    return NULL;
}

/* A value that is typed is shown, even if its namesake was not. */
static void update_passed(Origin *origin, const json_t *patch, const json_t *given)
{
    g_auto(GStrv) earlier = g_steal_pointer(&origin->passed);
    const json_t *variables = json_object_get(patch, "env");

    origin->passed = json_dup_bytes_list(json_object_get(given, "passed"));
    for (char **name = earlier; name && *name; name++)
        if (!json_is_null(variables) && !json_object_get(variables, *name))
            strv_append(&origin->passed, *name);
}

static void take_secrets(Origin *origin, const json_t *patch, const json_t *given)
{
    g_auto(GStrv) names = json_dup_bytes_list(json_object_get(patch, "secret"));
    g_auto(GStrv) env = json_dup_bytes_list(json_object_get(given, "env"));

    for (char **name = names; name && *name; name++)
        if (g_environ_getenv(env, *name))
            origin->env = g_environ_setenv(origin->env, *name, g_environ_getenv(env, *name), true);
}

static void drop_unset_secrets(Origin *origin, const Spec *old, const Spec *spec)
{
    for (char **name = old->secrets; name && *name; name++)
        if (!spec->secrets || !g_strv_contains((const char **)spec->secrets, *name))
            origin->env = g_environ_unsetenv(origin->env, *name);
}

/* Each file that the job has had secrets from stays out of its later patches and copies. */
static void add_env_files(Code *code, char **paths)
{
    for (; paths && *paths; paths++)
        if (!code->env_files || !g_strv_contains((const char **)code->env_files, *paths))
            strv_append(&code->env_files, *paths);
}

/* An axis replaces the parameter of its name, so a new value for that would have no effect. */
static bool drop_swept_params(const Spec *old, Spec *spec, Error **err)
{
    g_autoptr(SweepGrid) grid = spec->sweep && spec->params ? grid_parse(spec->sweep, NULL) : NULL;

    for (guint i = 0; grid && i < grid->axes->len; i++) {
        for (char **name = ((Axis *)grid->axes->pdata[i])->names; *name; name++) {
            const char *value = g_environ_getenv(spec->params, *name);

            if (value && g_strcmp0(value, g_environ_getenv(old->params, *name)) != 0) {
                fail(err, ERROR_INVALID, "--param: %s gets its values from the sweep", *name);
                return error_remedy(
                    err, "give `chipq rerun` --sweep %s=VALUES, or rerun one member", *name);
            }
            spec->params = g_environ_unsetenv(spec->params, *name);
        }
    }
    return true;
}

bool changes_apply(const Call *call, Job *job, JobSubmission *submission, Error **err)
{
    Store *store = call->server->store;
    const json_t *patch = json_object_get(call->request->body, "spec");
    const json_t *given = json_object_get(call->request->body, "origin");
    g_auto(GStrv) env_files = json_dup_bytes_list(json_object_get(given, "code.env_files"));

    if (job->members)
        job->spec->sweep = members_load_axes(store, job);
    if (!(submission->origin = store_load_origin(store, job->id, err)) ||
        !store_load_env(store, job, err) || !(submission->spec = spec_patch(job->spec, patch, err)))
        return false;
    update_passed(submission->origin, patch, given);
    drop_unset_secrets(submission->origin, job->spec, submission->spec);
    take_secrets(submission->origin, patch, given);
    add_env_files(&submission->origin->code, env_files);
    submission->origin->real_job_dir = json_dup_bytes(json_object_get(given, "real_job_dir"));
    submission->origin->real_paths = json_dup_bytes_list(json_object_get(given, "real_paths"));
    return drop_swept_params(job->spec, submission->spec, err);
}

/* It keeps its values, and has the name and the prerequisites of its sweep. */
static void leave_sweep(Store *store, Job *member)
{
    g_autoptr(Job) sweep = store_load(store, member->sweep);

    if (!sweep)
        return;
    /* A directory that is named after its values is to be named after the new job's. */
    if (sweep->spec->job_dir && !job_dir_has_parameters(sweep->spec->job_dir)) {
        g_free(sweep->spec->job_dir);
        sweep->spec->job_dir = g_steal_pointer(&member->spec->job_dir);
    }
    sweep->spec->max_running = 0;
    sweep->spec->params = environ_overlay(sweep->spec->params, member->values);
    spec_free(member->spec);
    member->spec = g_steal_pointer(&sweep->spec);
}

static bool follows(const Spec *spec, const Job *job)
{
    g_autofree char *id = g_strdup_printf("%" PRId64, job->id);

    return (spec->after && g_strv_contains((const char **)spec->after, id)) ||
           (spec->after_any && g_strv_contains((const char **)spec->after_any, id));
}

/* Two trainers in one directory would write over each other's checkpoints. */
static bool check_directory_free(Store *store, const Job *old, const Spec *spec, Error **err)
{
    /* Of several, the newest has had to follow the others. */
    g_autoptr(Job) newest =
        store_load(store, writers_find_newest(store, spec->job_dir, old->owner));
    const Job *writer = newest ? newest : old;

    if (writer->ended_ms || follows(spec, writer))
        return true;

    g_autofree char *label = job_label(writer);

    fail(err, ERROR_CONFLICT, "%s has not ended, and saves in that job directory", label);
    return error_remedy(err, "to start once it has, add --after-any %" PRId64, writer->id);
}

static bool resume(const Call *call, const Job *old, char *job_dir, JobSubmission *submission,
                   Error **err)
{
    const json_t *patch = json_object_get(call->request->body, "spec");
    Spec *spec = submission->spec;

    spec->fetch_job_dir |= !old->spec->job_dir;
    g_free(spec->job_dir);
    spec->job_dir = job_dir;
    if (spec->sweep) {
        fail(err, ERROR_INVALID, "the members of a sweep cannot all go on in one job directory");
        return error_remedy(err, "give --resume for one member, without --sweep");
    }
    if (json_object_get(patch, "job_dir")) {
        fail(err, ERROR_INVALID, "--resume and --job-dir both name its job directory");
        return error_remedy(err, "leave one out");
    }
    if (old->attempts == 0) {
        fail(err, ERROR_CONFLICT, "job %" PRId64 " has never started, so it has saved nothing",
             old->id);
        return error_remedy(err, "leave out --resume");
    }
    return check_directory_free(call->server->store, old, spec, err);
}

/* The old job's results are neither read nor replaced by a slip. A sweep sees to that itself. */
static void part_from_old(const Job *old, Spec *spec, const char *state_dir)
{
    g_autofree char *own = g_build_filename(state_dir, PLACE_JOBS, NULL);
    g_autofree char *taken = g_strdup(spec->job_dir);

    if (!taken || g_strcmp0(taken, old->spec->job_dir) != 0 || strstr(taken, JOB_ID_PLACEHOLDER) ||
        (old->members && spec->sweep))
        return;
    /* One that chipq has made for an earlier job. Nothing would ever purge a name beside it. */
    if (path_within(own, taken)) {
        g_clear_pointer(&spec->job_dir, g_free);
        spec->fetch_job_dir = false;
        return;
    }
    while (strlen(taken) > 1 && g_str_has_suffix(taken, "/"))
        taken[strlen(taken) - 1] = '\0';
    g_free(spec->job_dir);
    spec->job_dir = g_strconcat(taken, "-" JOB_ID_PLACEHOLDER, NULL);
}

#define KEEP(member)                           \
    do {                                       \
        typeof(now->member) its = now->member; \
        now->member = old->member;             \
        old->member = its;                     \
    } while (0)

/* Of the request's origin it takes only what describes the code. */
static bool take_current_code(const Call *call, JobSubmission *submission, Error **err)
{
    g_autoptr(Origin) old = g_steal_pointer(&submission->origin);
    Origin *now = origin_from_json(json_object_get(call->request->body, "origin"), err);

    if (!(submission->origin = now))
        return false;
    KEEP(directory);
    KEEP(umask);
    KEEP(nice);
    KEEP(cpus);
    KEEP(env);
    KEEP(input);
    KEEP(passed);
    memcpy(now->limits, old->limits, sizeof now->limits);
    add_env_files(&now->code, old->code.env_files);
    return true;
}

/* As at any submission, a work tree that cannot be read leaves the job without a record. */
static json_t *on_code_read(Call *call, json_t *reply, Error **err)
{
    call->code = reply ? json_incref(reply) : json_object();
    g_clear_pointer(err, error_free);
    return call->handler(call, err);
}

/*
 * A job without a copy runs what is there now, and the client has not said what that is. Returns
 * false without an error if the call is to be made again.
 */
static bool record_code_in_place(const Call *call, JobSubmission *submission, Error **err)
{
    Origin *origin = submission->origin;

    if (origin->snapshot || !origin->code.root)
        return true;
    if (!call->code) {
        Task task = server_task(call->server, TASK_READ_CODE, call_user(call));

        task.spec = submission->spec;
        task.origin = origin;
        call_ask_worker(call, &task, NULL, on_code_read, NULL, err);
        return false;
    }

    Code now = code_from_json(json_object_get(call->code, "code"));

    now.env_files = g_steal_pointer(&origin->code.env_files);
    code_clear(&origin->code);
    origin->code = now;
    return true;
}

static bool check_still_there(const Call *call, const Job *old, const char *field, char **ids,
                              Error **err)
{
    if (json_object_get(json_object_get(call->request->body, "spec"), field))
        return true;
    for (; ids && *ids; ids++) {
        g_autoptr(Job) earlier = store_load(call->server->store, g_ascii_strtoll(*ids, NULL, 10));

        if (!earlier) {
            fail(err, ERROR_CONFLICT, "job %" PRId64 " followed job %s, which has been removed",
                 old->id, *ids);
            return error_remedy(err, "to run without it, add --unset %s", field);
        }
    }
    return true;
}

/* For NULL, it starts with no job's results. */
static void set_resumed(Origin *origin, const Job *old, const char *start)
{
    g_free(origin->resumes.snapshot);
    g_free(origin->resumes.start);
    origin->resumes =
        old ? (ResumedJob){old->id, g_strdup(old->snapshot), g_strdup(start)} : (ResumedJob){0};
}

bool changes_read_rerun(const Call *call, JobSubmission *submission, Error **err)
{
    const json_t *body = call->request->body;
    const json_t *rerun = json_object_get(body, "rerun");
    g_autofree char *reference = field_text_from_json(json_object_get(rerun, "job"));
    g_autoptr(Job) old = changes_find_job(call, reference ? reference : "", "rerun", err);

    if (!old)
        return false;

    const char *state_dir = user_of(call->server, old->owner)->state_dir;
    g_autofree char *job_dir = job_results(old, state_dir);

    if (old->sweep)
        leave_sweep(call->server->store, old);
    old->spec->hold = false;
    if (!check_still_there(call, old, "after", old->spec->after, err) ||
        !check_still_there(call, old, "after_any", old->spec->after_any, err) ||
        !changes_apply(call, old, submission, err))
        return false;

    g_autofree char *start = g_strdup(submission->origin->copy.start);

    if (json_get_bool(rerun, "current_code") ? !take_current_code(call, submission, err)
                                             : !record_code_in_place(call, submission, err))
        return false;
    set_resumed(submission->origin, json_get_bool(rerun, "resume") ? old : NULL, start);
    submission->origin->rerun_of = old->id;
    if (json_get_bool(rerun, "resume"))
        return resume(call, old, g_steal_pointer(&job_dir), submission, err);
    if (!json_has(json_object_get(body, "spec"), "job_dir"))
        part_from_old(old, submission->spec, state_dir);
    return true;
}
