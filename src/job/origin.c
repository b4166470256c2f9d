#include "job/origin.h"

#include <sys/resource.h>
#include <sys/stat.h>

/* The ones that people raise before they train. */
const struct OriginLimit origin_limits[ORIGIN_LIMIT_COUNT] = {
    {"nofile", RLIMIT_NOFILE},
    {"stack", RLIMIT_STACK},
    {"memlock", RLIMIT_MEMLOCK},
    {"core", RLIMIT_CORE},
};

void origin_free(Origin *origin)
{
    g_free(origin->directory);
    g_strfreev(origin->env);
    g_free(origin);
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
    origin->env = g_get_environ();
    return g_steal_pointer(&origin);
}

json_t *origin_to_json(const Origin *origin)
{
    json_t *limits = json_object();

    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++)
        if (origin->limits[i] != ORIGIN_LIMIT_UNKNOWN)
            json_object_set_new(limits, origin_limits[i].name, json_integer(origin->limits[i]));
    return json_pack("{s:o, s:i, s:o, s:o}", "directory", json_bytes(origin->directory), "umask",
                     origin->umask, "limits", limits, "env",
                     json_bytes_list((const char *const *)origin->env));
}

Origin *origin_from_json(const json_t *object, Error **err)
{
    g_autoptr(Origin) origin = g_new0(Origin, 1);
    const json_t *limits = json_object_get(object, "limits");

    origin->directory = json_dup_bytes(json_object_get(object, "directory"));
    origin->env = json_dup_bytes_list(json_object_get(object, "env"));
    if (!origin->directory || !g_path_is_absolute(origin->directory) || !origin->env) {
        fail(err, ERROR_INVALID, "origin: expected an absolute directory and a list called env");
        return NULL;
    }
    origin->umask = json_has(object, "umask") ? (int)(json_get_int(object, "umask") & 0777) : 022;
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++) {
        const char *name = origin_limits[i].name;

        origin->limits[i] =
            json_has(limits, name) ? json_get_int(limits, name) : ORIGIN_LIMIT_UNKNOWN;
    }
    return g_steal_pointer(&origin);
}
