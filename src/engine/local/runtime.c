#include "engine/local/runtime.h"

#include <string.h>

#include "base/text.h"
#include "job/places.h"

enum {
    /* The first start of a large image under new ids copies all of it. */
    TIMEOUT_MS = 30 * 60 * 1000,
    INFO_TIMEOUT_MS = 60 * 1000,
};

GPtrArray *runtime_candidates(const Task *task)
{
    GPtrArray *candidates = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    if (task->pool.container_runtime) {
        g_ptr_array_add(candidates, g_strdupv(task->pool.container_runtime));
    } else {
        const char *docker_host = g_environ_getenv(task->origin->env, "DOCKER_HOST");

        for (const char *const *name = runtime_usual_names(docker_host); *name; name++)
            g_ptr_array_add(candidates, g_strsplit(*name, " ", 0));
    }
    return candidates;
}

char *runtime_cache_path(const Task *task, const Strings *argv, const char *given)
{
    static const char *const prefixes[] = {
        "DOCKER_",          "CONTAINER",      "PODMAN_",          "STORAGE_D", "HOME=",
        "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "XDG_RUNTIME_DIR=", NULL};
    g_autoptr(json_t) whole =
        json_pack("[o, o]", json_bytes_list((const char *const *)argv->items), json_bytes(given));

    for (char **entry = task->origin->env; *entry; entry++)
        if (text_starts_with_any(*entry, prefixes))
            json_array_append_new(whole, json_bytes(*entry));

    g_autofree char *text = json_format(whole);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    return g_build_filename(task->state_dir, PLACE_CACHE, name, NULL);
}

char *runtime_cache_load(const char *path)
{
    char *answer = NULL;

    g_file_get_contents(path, &answer, NULL, NULL);
    return answer;
}

void runtime_cache_save(const char *path, const char *answer)
{
    g_file_set_contents_full(path, answer, -1,
                             G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
                             0600, NULL);
}

static char *run_within(const ToolContext *tools, const Strings *argv, int64_t timeout_ms,
                        Error **err)
{
    GString *output = tool_run(&(Tool){.argv = (const char *const *)argv->items,
                                       .env = (const char *const *)tools->env,
                                       .directory = tools->directory,
                                       .cancel_fd = tools->cancel_fd,
                                       .timeout_ms = timeout_ms},
                               err);

    return output ? g_string_free(output, false) : NULL;
}

char *runtime_run(const ToolContext *tools, const Strings *argv, Error **err)
{
    return run_within(tools, argv, TIMEOUT_MS, err);
}

static bool ask(const ToolContext *tools, Runtime *runtime, Error **err)
{
    AUTO_STRINGS argv = runtime_argv(runtime, (const char *[]){RUNTIME_INFO_ARGUMENTS, NULL});
    g_autofree char *cache = runtime_cache_path(tools->task, &argv, NULL);
    g_autofree char *known = runtime_cache_load(cache);
    g_autofree char *fresh = known ? NULL : run_within(tools, &argv, INFO_TIMEOUT_MS, err);

    if (!known && !fresh)
        return false;

    g_autofree char *trouble = runtime_read(runtime, known ? known : fresh);

    if (fresh && !trouble)
        runtime_cache_save(cache, fresh);
    return !trouble || fail(err, ERROR_SYSTEM, "%s", trouble);
}

/* It exists once podman, by that command, has been seen to need runc. */
static char *runc_cache_path(const ToolContext *tools, const Runtime *runtime)
{
    return runtime_cache_path(tools->task, &(Strings){0}, runtime->command.items[0]);
}

bool runtime_detect(const ToolContext *tools, char **candidate, Runtime *runtime, Error **err)
{
    g_autofree char *program = tool_find(tools->env, candidate[0]);

    if (!program)
        return fail(err, ERROR_NOT_FOUND, "it is not on the PATH");
    strings_add(&runtime->command, program);
    strings_add_all(&runtime->command, (const char *const *)candidate + 1);

    g_autofree char *cache = runc_cache_path(tools, runtime);

    if (!ask(tools, runtime, err))
        return false;
    if (access(cache, F_OK) == 0)
        runtime_switch_to_runc(tools, runtime);
    return true;
}

bool runtime_switch_to_runc(const ToolContext *tools, Runtime *runtime)
{
    return !tools->task->pool.container_runtime && runtime_use_runc(runtime);
}

void runtime_remember_runc(const ToolContext *tools, const Runtime *runtime)
{
    g_autofree char *cache = runc_cache_path(tools, runtime);

    runtime_cache_save(cache, "");
}
