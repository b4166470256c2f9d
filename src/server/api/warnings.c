/* What in a submission would run, but probably not as it was meant. */
#include "base/text.h"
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

        if (!g_environ_getenv(values, name) && !g_environ_getenv(spec->params, name))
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

/* All in which a placeholder is replaced, or a shell may read a variable. */
static char *text_of_program(const Spec *spec)
{
    g_autofree char *command = g_strjoinv(" ", spec->command);
    g_autofree char *variables = spec->env ? g_strjoinv(" ", spec->env) : g_strdup("");

    return g_strjoin(" ", command, variables, spec->setup ? spec->setup : "",
                     spec->batch_script ? spec->batch_script : "", NULL);
}

/* A name in capitals is most likely meant as a variable. One in quotes may be for getenv(). */
static bool is_used(const char *name, const char *program)
{
    g_autofree char *pattern = g_strdup_printf(
        "{{\\Q%s\\E}}|(\\$\\{?|printenv )\\Q%s\\E(?!\\w)|['\"]\\Q%s\\E['\"]", name, name, name);

    return !strpbrk(name, G_CSET_a_2_z) || text_matches(pattern, program);
}

static void warn_of_unused(json_t *warnings, const Spec *spec, const SweepGrid *grid)
{
    g_autofree char *program = text_of_program(spec);
    g_auto(GStrv) unused = NULL;

    for (guint i = 0; i < grid->axes->len; i++)
        for (char **name = ((Axis *)grid->axes->pdata[i])->names; *name; name++)
            if (!is_used(*name, program))
                strv_append(&unused, *name);
    if (!unused || strstr(program, "CHIPQ_SWEEP_INDEX"))
        return;

    g_autofree char *names = g_strjoinv(", ", unused);

    json_append_text(warnings,
                     unused[1] ? "%s reach the job only as variables; for an argument, put {{%s}} "
                                 "in the command"
                               : "%s reaches the job only as a variable; for an argument, put "
                                 "{{%s}} in the command",
                     names, unused[0]);
}

/* Such as 'adam sgd' or 16:9, which may also be just what it is. */
static void warn_of_single_value(json_t *warnings, const char *item, const Axis *axis)
{
    const char *value = ((GStrv)axis->rows->pdata[0])[0];

    if (axis->rows->len == 1 && *item != '@' && !strchr(item, '\\') &&
        text_matches("^([\\w.-]+([\\s;|]+[\\w.-]+)+|[\\d.]+(:[\\d.]+)+)$", value))
        json_append_text(
            warnings, "%s has the one value '%s'; for several, write A,B or a range such as 1..5",
            axis->names[0], value);
}

static void warn_of_sweep(json_t *warnings, const Spec *spec, const Origin *origin)
{
    g_autoptr(SweepGrid) grid = grid_parse(spec->sweep, NULL);
    g_auto(GStrv) values = grid_member(grid, 0);

    warn_of_strays(warnings, spec, values);
    warn_of_unused(warnings, spec, grid);
    for (guint i = 0; i < grid->axes->len; i++)
        warn_of_single_value(warnings, spec->sweep[i], grid->axes->pdata[i]);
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

/* Whether the command has such as --gpus 1 or --num_gpus=2, and not for none. */
static bool command_counts(const Spec *spec, const char *kind)
{
    g_autofree char *command = g_strjoinv(" ", spec->command);
    g_autofree char *pattern =
        g_strdup_printf(" --(n|n[-_]|num[-_])?%ss?(?![\\w-]|[ =]0( |$))", kind);

    return strstr(command, kind) && text_matches(pattern, command);
}

/* Options that follow the command's first word are the command's. */
static void warn_of_late_option(json_t *warnings, const JobSubmission *submission)
{
    static const char *const kinds[] = {"gpu", "tpu", "ipu", NULL};
    const Spec *spec = submission->spec;

    for (const char *const *kind = kinds; *kind && !spec->tpu_name; kind++) {
        const Capacity *here = allocator_capacity(submission->idle, *kind);

        if (!resources_find(spec->resources, *kind) && command_counts(spec, *kind) &&
            (submission->pool->engine->is_remote || (here && here->total > 0)))
            json_append_text(warnings,
                             "the job asks for no %s: options after the command's name go to the "
                             "command; put --%ss N before it",
                             *kind, *kind);
    }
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
    warn_of_late_option(warnings, submission);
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
