#include "server/api/changes.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/grid.h"
#include "job/patch.h"
#include "job/places.h"
#include "queue/store/members.h"
#include "queue/store/results.h"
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

bool changes_apply(const Call *call, Job *job, JobSubmission *submission, Error **err)
{
    Store *store = call->server->store;
    const json_t *patch = json_object_get(call->request->body, "spec");
    const json_t *given = json_object_get(call->request->body, "origin");

    if (job->members)
        job->spec->sweep = members_load_axes(store, job);
    if (!(submission->origin = store_load_origin(store, job->id, err)) ||
        !store_load_env(store, job, err) || !(submission->spec = spec_patch(job->spec, patch, err)))
        return false;
    update_passed(submission->origin, patch, given);
    take_secrets(submission->origin, patch, given);
    submission->origin->real_job_dir = json_dup_bytes(json_object_get(given, "real_job_dir"));
    submission->origin->real_paths = json_dup_bytes_list(json_object_get(given, "real_paths"));
    return true;
}

/* It keeps its values, and has the name and the prerequisites of its sweep. */
static void leave_sweep(Store *store, Job *member)
{
    g_autoptr(Job) sweep = store_load(store, member->sweep);

    if (!sweep)
        return;
    g_free(sweep->spec->job_dir);
    sweep->spec->job_dir = g_steal_pointer(&member->spec->job_dir);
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
    g_autoptr(Job) user = store_load(store, results_find_user(store, old));
    bool has_user = user && !user->ended_ms && !follows(spec, user) &&
                    g_strcmp0(user->spec->job_dir, spec->job_dir) == 0;
    const Job *writer = has_user ? user : !old->ended_ms && !follows(spec, old) ? old : NULL;
    g_autofree char *label = writer ? job_label(writer) : NULL;

    if (!writer)
        return true;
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
static void part_from_old(const Job *old, Spec *spec)
{
    g_autofree char *taken = g_strdup(spec->job_dir);

    if (!taken || g_strcmp0(taken, old->spec->job_dir) != 0 || strstr(taken, JOB_ID_PLACEHOLDER) ||
        old->members)
        return;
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
    return true;
}

/* An axis replaces the parameter of its name. */
static void drop_swept_params(Spec *spec)
{
    g_autoptr(SweepGrid) grid = spec->sweep && spec->params ? grid_parse(spec->sweep, NULL) : NULL;

    for (guint i = 0; grid && i < grid->axes->len; i++)
        for (char **name = ((Axis *)grid->axes->pdata[i])->names; *name; name++)
            spec->params = g_environ_unsetenv(spec->params, *name);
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

    g_autofree char *job_dir = job_results(old, user_of(call->server, old->owner)->state_dir);

    if (old->sweep)
        leave_sweep(call->server->store, old);
    old->spec->hold = false;
    if (!changes_apply(call, old, submission, err))
        return false;

    g_autofree char *start = g_strdup(submission->origin->copy.start);

    if (json_get_bool(rerun, "current_code") && !take_current_code(call, submission, err))
        return false;
    set_resumed(submission->origin, json_get_bool(rerun, "resume") ? old : NULL, start);
    submission->origin->rerun_of = old->id;
    drop_swept_params(submission->spec);
    if (json_get_bool(rerun, "resume"))
        return resume(call, old, g_steal_pointer(&job_dir), submission, err);
    if (!json_has(json_object_get(body, "spec"), "job_dir"))
        part_from_old(old, submission->spec);
    return true;
}
