#include "queue/update.h"

#include <inttypes.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/patch.h"
#include "queue/queue.h"
#include "queue/store/members.h"
#include "queue/store/results.h"
#include "queue/store/update.h"

typedef struct {
    const char *const *fields;
    bool allows; /* only these, and not all but these */
    const char *reason;
} UpdateRule;

#define OF_THE_QUEUE "retries", "priority", "notify", "name", "max_running", "preemptible"
#define AT_ANY_TIME "timeout", OF_THE_QUEUE

static const UpdateRule always = {
    (const char *const[]){"working_dir", "link", "in_place", "sweep", "tty", NULL}, false,
    "that is settled at submission"};
static const UpdateRule under_way = {(const char *const[]){AT_ANY_TIME, NULL}, true,
                                     "it has started"};
static const UpdateRule has_run = {
    (const char *const[]){"pool", "hosts", "job_dir", "fetch_job_dir", NULL}, false,
    "it has run already, and its files and logs are laid out for that"};
static const UpdateRule any_sweep = {(const char *const[]){"job_dir", NULL}, false,
                                     "its members have their directories"};
static const UpdateRule sweep_has_run = {
    (const char *const[]){AT_ANY_TIME, "gpus", "tpus", "ipus", "cpus", "memory", "resource",
                          "stall_timeout", "grace", NULL},
    true, "some of its members have run, and all are to be alike"};

GArray *update_list_under_way(Store *store, const Job *job)
{
    if (job->members)
        return members_list(store, job, STATE_STARTING, 0, job->members);

    GArray *ids = id_list_new();

    return job->state == STATE_STARTING ? g_array_append_val(ids, job->id) : ids;
}

bool update_concerns_attempt(const json_t *changes)
{
    json_for_member(name, value, changes)
        if (!g_strv_contains((const char *const[]){OF_THE_QUEUE, NULL}, name))
            return true;
    return false;
}

static bool check_rule(const UpdateRule *rule, const Job *job, const json_t *changed, Error **err)
{
    json_for_member(name, value, changed) {
        if (g_strv_contains(rule->fields, name) == rule->allows)
            continue;

        const Field *field = field_find(name, NULL);
        g_autofree char *what = field ? field_flag(field) : g_strdup("the command");
        g_autofree char *label = job_label(job);

        fail(err, ERROR_CONFLICT, "cannot change %s of %s: %s", what, label, rule->reason);
        return error_remedy(err, "give the options to `chipq rerun %" PRId64 "`, for a new job",
                            job->id);
    }
    return true;
}

/* That keeps chains free of circles. */
static bool check_follows_older(const Job *job, char **ids, Error **err)
{
    for (; ids && *ids; ids++) {
        if (g_ascii_strtoll(*ids, NULL, 10) >= job->id) {
            fail(err, ERROR_INVALID, "job %" PRId64 " can follow only older jobs, and not %s",
                 job->id, *ids);
            return error_remedy(err, "give the options to `chipq rerun %" PRId64 "`, for a new job",
                                job->id);
        }
    }
    return true;
}

static json_t *list_changes(const Spec *before, const Spec *after)
{
    g_autoptr(json_t) old = spec_to_brief_json(before);
    g_autoptr(json_t) new = spec_to_brief_json(after);

    return spec_json_diff(old, new);
}

bool update_check(Store *store, const Job *job, const Spec *spec, bool is_under_way, Error **err)
{
    g_autoptr(json_t) changed = list_changes(job->spec, spec);

    return check_rule(&always, job, changed, err) &&
           (!job->members || check_rule(&any_sweep, job, changed, err)) &&
           (!is_under_way || check_rule(&under_way, job, changed, err)) &&
           (!store_has_ended_attempt(store, job) ||
            check_rule(job->members ? &sweep_has_run : &has_run, job, changed, err)) &&
           check_follows_older(job, spec->after, err) &&
           check_follows_older(job, spec->after_any, err);
}

static void set_held(Store *store, Job *job, bool is_held)
{
    job->held = is_held;
    store_update(store, job);
    if (job->members)
        members_regulate(store, job);
}

bool update_apply(Store *store, Job *job, Spec *spec, Resources *need, const Origin *origin,
                  const char *state_dir, Error **err)
{
    g_autoptr(Spec) old = g_steal_pointer(&job->spec);
    g_autoptr(json_t) changed = list_changes(old, job->spec = spec);
    g_auto(GStrv) axes = g_steal_pointer(&spec->sweep);
    g_autoptr(SweepGrid) grid = axes ? grid_parse(axes, NULL) : NULL;
    bool was_held = job->held;

    /* The line is counted by needs, so it steps out meanwhile. */
    set_held(store, job, was_held || job->state == STATE_QUEUED);
    if (need) {
        resources_free(job->need);
        job->need = need;
    }
    if (!store_rewrite(store, job, origin, err))
        return false;
    results_note_uses(store, job, grid, origin, state_dir);
    if (json_object_get(changed, "after") || json_object_get(changed, "after_any"))
        queue_set_prerequisites(store, job);
    set_held(store, job, was_held);
    return true;
}
