#include "job/origin.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/message.h"
#include "base/text.h"
#include "job/places.h"
#include "proto/own_variables.h"

const struct OriginLimit origin_limits[ORIGIN_LIMIT_COUNT] = {
    {"nofile", RLIMIT_NOFILE}, {"stack", RLIMIT_STACK}, {"memlock", RLIMIT_MEMLOCK},
    {"core", RLIMIT_CORE},     {"nproc", RLIMIT_NPROC}, {"cpu", RLIMIT_CPU},
    {"fsize", RLIMIT_FSIZE},   {"data", RLIMIT_DATA},   {"as", RLIMIT_AS},
};

/* These are stored, and part of the API. The limits are done by hand. */
static const Member origin_members[] = {
    {MEMBER(Origin, directory)},
    {MEMBER(Origin, umask), .is_always_written = true},
    {MEMBER(Origin, nice), .is_always_written = true},
    {MEMBER(Origin, cpus)},
    {MEMBER(Origin, env), .is_always_written = true},
    {MEMBER(Origin, snapshot)},
    {MEMBER(Origin, input)},
    {MEMBER(Origin, passed)},
    {MEMBER(Origin, code.root)},
    {MEMBER(Origin, code.commit)},
    {MEMBER(Origin, code.branch)},
    {MEMBER(Origin, code.changes)},
    {MEMBER(Origin, code.digest)},
    {MEMBER(Origin, code.new_sources)},
    {MEMBER(Origin, code.patch)},
    {MEMBER(Origin, code.is_partial)},
    {MEMBER(Origin, code.env_files)},
    {MEMBER(Origin, copy.has_links)},
    {MEMBER(Origin, copy.tree)},
    {MEMBER(Origin, copy.start)},
    {MEMBER(Origin, copy.imports)},
    {MEMBER(Origin, copy.shares_venv)},
    {MEMBER(Origin, copy.follows_jobs)},
    {MEMBER(Origin, copy.left_out)},
    {MEMBER(Origin, rerun_of)},
    {MEMBER(Origin, resumes.job_id)},
    {MEMBER(Origin, resumes.snapshot)},
    {MEMBER(Origin, resumes.start)},
    {MEMBER(Origin, real_job_dir)},
    {MEMBER(Origin, real_paths)},
    {0},
};

void origin_free(Origin *origin)
{
    message_clear(origin_members, origin);
    g_free(origin);
}

char *cpu_set_format(const cpu_set_t *cpus)
{
    GString *list = g_string_new(NULL);

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            g_string_append_printf(list, "%s%d", list->len ? "," : "", cpu);
    return g_string_free(list, false);
}

static char *capture_cpus(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 ||
        CPU_COUNT(&allowed) >= sysconf(_SC_NPROCESSORS_ONLN))
        return NULL;
    return cpu_set_format(&allowed);
}

/* Without what chipq has set for the job that the caller is part of. */
static GStrv capture_environment(void)
{
    const char *own = g_getenv(OWN_VARIABLES);
    g_autoptr(GStrvBuilder) env = g_strv_builder_new();

    for (char **entry = environ; *entry; entry++)
        if (!own ||
            !(own_variables_have(own, *entry) || g_str_has_prefix(*entry, OWN_VARIABLES "=")))
            g_strv_builder_add(env, *entry);
    return g_strv_builder_end(env);
}

Origin *origin_capture(Error **err)
{
    g_autoptr(Origin) origin = g_new0(Origin, 1);

    origin->directory = get_current_dir_name();
    if (!origin->directory) {
        fail_errno(err, "cannot find the current directory");
        error_remedy(err, "cd to the directory that the job should run in");
        return NULL;
    }
    origin->umask = (int)umask(0);
    umask(origin->umask);
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++) {
        struct rlimit limit;

        getrlimit(origin_limits[i].resource, &limit);
        origin->limits[i] =
            limit.rlim_cur > G_MAXINT64 ? ORIGIN_LIMIT_INFINITE : (int64_t)limit.rlim_cur;
    }
    origin->nice = getpriority(PRIO_PROCESS, 0);
    origin->cpus = capture_cpus();
    origin->env = capture_environment();
    return g_steal_pointer(&origin);
}

char *origin_beyond_reach(const Origin *origin)
{
    int nice = getpriority(PRIO_PROCESS, 0);

    if (origin->nice < nice && geteuid() != 0)
        return g_strdup_printf("a nice value of %d", nice);
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++) {
        struct rlimit own;

        getrlimit(origin_limits[i].resource, &own);
        /* An infinite limit converts to RLIM_INFINITY. */
        if (origin->limits[i] != ORIGIN_LIMIT_UNKNOWN && (rlim_t)origin->limits[i] > own.rlim_max)
            return g_strdup_printf("a hard %s limit of %ju", origin_limits[i].name,
                                   (uintmax_t)own.rlim_max);
    }
    return NULL;
}

void origin_hide_passed(char **passed, json_t *variables)
{
    for (; passed && *passed; passed++)
        if (json_object_get(variables, *passed))
            json_object_set_new(variables, *passed, json_null());
}

json_t *origin_to_json(const Origin *origin)
{
    json_t *object = message_to_json(origin_members, origin);
    json_t *limits = json_object();

    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++)
        if (origin->limits[i] != ORIGIN_LIMIT_UNKNOWN)
            json_object_set_new(limits, origin_limits[i].name, json_integer(origin->limits[i]));
    json_object_set_new(object, "limits", limits);
    return object;
}

static bool stays_inside(const char *path)
{
    return !path || !text_matches("^/|(^|/)\\.\\.(/|$)", path);
}

static bool check_code(const Origin *origin, Error **err)
{
    const Code *code = &origin->code;

    if ((code->patch && strlen(code->patch) > CODE_MAX_PATCH) ||
        (code->changes && g_strv_length(code->changes) > CODE_MAX_CHANGES))
        return fail(err, ERROR_TOO_LARGE,
                    "origin: its code may have a patch of %d KiB, and %d changes",
                    CODE_MAX_PATCH >> 10, CODE_MAX_CHANGES);
    if (code->commit && (!*code->commit || code->commit[strspn(code->commit, "0123456789abcdef")]))
        return fail(err, ERROR_INVALID, "origin: code.commit is not the id of a commit");
    if (!stays_inside(origin->copy.tree) || !stays_inside(origin->copy.start) ||
        !stays_inside(origin->resumes.start) ||
        (origin->resumes.snapshot && !snapshot_is_key(origin->resumes.snapshot)))
        return fail(err, ERROR_INVALID, "origin: a path leads out of the job's copy");
    return true;
}

Origin *origin_from_json(const json_t *object, Error **err)
{
    g_autoptr(Origin) origin = g_new0(Origin, 1);
    const json_t *limits = json_object_get(object, "limits");

    message_from_json(origin_members, origin, object);
    if (!origin->directory || !g_path_is_absolute(origin->directory) || !origin->env) {
        fail(err, ERROR_INVALID, "origin: expected an absolute directory and a list called env");
        return NULL;
    }
    if (!check_code(origin, err))
        return NULL;
    origin->umask = json_has(object, "umask") ? origin->umask & 0777 : 022;
    origin->nice = CLAMP(origin->nice, PRIO_MIN, PRIO_MAX);
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++) {
        const char *name = origin_limits[i].name;

        origin->limits[i] =
            json_has(limits, name) ? json_get_int(limits, name) : ORIGIN_LIMIT_UNKNOWN;
    }
    return g_steal_pointer(&origin);
}
