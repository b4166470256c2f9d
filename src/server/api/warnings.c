/* What in a submission would run, but probably not as it was meant. */
#include "base/tree.h"
#include "job/grid.h"
#include "job/tpu.h"
#include "server/api/host_wait.h"
#include "server/api/submission.h"

/* Other braces stay as typed, but in a sweep they are more likely a slip. */
static void warn_of_strays(json_t *warnings, const Spec *spec, char **values)
{
    g_autofree char *command = spec_command_line(spec);
    g_autoptr(GRegex) braces =
        g_regex_new("{{(?!job_id}|job_dir})( *[A-Za-z_][\\w.-]* *)}}", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(braces, command, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);

        if (!g_environ_getenv(values, name))
            json_append_text(warnings, "the sweep has no parameter '%s', so {{%s}} stays as it is",
                             name, name);
    }
}

static bool is_taken(const char *name, const Origin *origin)
{
    static const char *const of_ranks[] = {"RANK", "LOCAL_RANK", "WORLD_SIZE", NULL};

    return g_environ_getenv(origin->env, name) || g_strv_contains(of_ranks, name) ||
           g_str_has_prefix(name, "CHIPQ_") || g_str_has_suffix(name, "_VISIBLE_DEVICES");
}

static void warn_of_parameter(json_t *warnings, const Spec *spec, const Origin *origin,
                              const char *name)
{
    g_autofree char *placeholder = g_strconcat("{{", name, "}}", NULL);

    if (is_taken(name, origin))
        json_append_text(
            warnings, "the parameter %s replaces the variable $%s; if that is not meant, rename it",
            name, name);
    if (strstr(spec->name, placeholder))
        json_append_text(warnings,
                         "%s stays as it is in --name; members are called NAME[INDEX], and `chipq "
                         "ls` of the sweep shows their values",
                         placeholder);
}

static void warn_of_sweep(json_t *warnings, const Spec *spec, const Origin *origin)
{
    g_autoptr(SweepGrid) grid = grid_parse(spec->sweep, NULL);
    g_auto(GStrv) values = grid_member(grid, 0);

    warn_of_strays(warnings, spec, values);
    for (char **value = values; *value; value++) {
        g_autofree char *name = g_strndup(*value, strcspn(*value, "="));

        warn_of_parameter(warnings, spec, origin, name);
    }
}

static void warn_of_driver(json_t *warnings, const Monitor *monitor,
                           const JobSubmission *submission, const char *resource)
{
    g_autoptr(Error) trouble = NULL;

    if (!allocator_capacity(submission->idle, resource) &&
        !monitor_check(monitor, resource, &trouble))
        json_append_text(warnings, "%s, so it is not known yet whether the job fits",
                         trouble->message);
}

/* A path beside the code was most likely meant as one on this machine. */
static void warn_of_job_dir(json_t *warnings, const JobSubmission *submission)
{
    const char *job_dir = submission->spec->job_dir;
    const char *directory = submission->origin->directory;

    if (submission->pool->engine->results_limit && spec_has_hosts_job_dir(submission->spec) &&
        directory && !g_str_equal(directory, "/") && path_within(directory, job_dir))
        json_append_text(warnings,
                         "the job directory %s will be on the job's host, and does not come home; "
                         "unless the hosts share that disk with this machine, add --fetch-job-dir",
                         job_dir);
}

json_t *submission_warnings(const Call *call, const JobSubmission *submission, bool for_doctor)
{
    const Spec *spec = submission->spec;
    const Server *server = call->server;
    const char *name = spec->name;
    g_autofree char *handicap =
        server->home->shared_dir ? NULL : origin_beyond_reach(submission->origin);
    const EngineKind *engine = submission->pool->engine;
    bool is_child = !spec->container.image && !engine->is_remote;
    g_autoptr(Error) hang = NULL;
    json_t *warnings = json_array();

    if (resources_get(spec->resources, "memory") > 0 && !server->memory_limit && is_child)
        json_append_text(
            warnings,
            "--memory is counted but not enforced, since chipq has no memory cgroup here");
    if (spec->sweep)
        warn_of_sweep(warnings, spec, submission->origin);
    warn_of_job_dir(warnings, submission);
    if (submission->taken_job_dir)
        json_append_text(warnings,
                         "an earlier sweep has had %s, so the members of this one save in %s",
                         submission->taken_job_dir, spec->job_dir);
    for (size_t i = 0; i < submission->need->count; i++)
        warn_of_driver(warnings, call->api->services.monitor, submission,
                       submission->need->items[i].name);
    if (!for_doctor)
        hosts_warn(call, submission->pool, submission->need, warnings);
    /* The doctor's worker tells of this one, and knows whether the job takes all the chips. */
    if (!for_doctor && !engine->is_remote && !tpu_vm_check_peers(server->tpu_vm, spec, &hang))
        json_append_text(warnings, "%s; %s", hang->message, hang->remedy);
    if (parse_integer(name, 1, G_MAXINT64, &(int64_t){0}, NULL))
        json_append_text(warnings, "'%s' will mean the job with that id, not this name", name);
    if (handicap && is_child)
        json_append_text(warnings,
                         "the server was started with %s, which its jobs inherit; to start it anew "
                         "from this shell: chipq server stop; chipq server start",
                         handicap);
    return warnings;
}
