#include "launch/prerequisites.h"

#include <inttypes.h>

#include "base/text.h"

/* For a directory that is not told. With an empty word, $CHIPQ_AFTER_DIR/tmp would be /tmp. */
#define NOWHERE "/nonexistent"

static char *dir_of(const json_t *prerequisite)
{
    return json_dup_bytes(json_object_get(prerequisite, "dir"));
}

static char *place_in(const char *directory, const json_t *prerequisite)
{
    return g_strdup_printf("%s/%" PRId64, directory, json_get_int(prerequisite, "id"));
}

/* A URL stays what it is. */
static bool is_bound(const Task *task, const char *dir)
{
    return task->spec->container.image && *dir == '/';
}

void prerequisites_expose(const Task *task, LaunchSpec *launch)
{
    if (json_array_size(task->prerequisites) == 0)
        return;

    g_autoptr(GString) ids = g_string_new(NULL);
    g_autoptr(GString) states = g_string_new(NULL);
    g_autoptr(GString) dirs = g_string_new(NULL);

    json_for_item(each, task->prerequisites) {
        g_autofree char *dir = dir_of(each);
        g_autofree char *seen = is_bound(task, dir) ? place_in(CONTAINER_AFTER, each)
                                : *dir              ? g_strdup(dir)
                                                    : place_in(NOWHERE, each);

        if (ids->len == 0)
            launch_setenv(launch, "CHIPQ_AFTER_DIR", "%s", seen);
        g_string_append_printf(ids, " %" PRId64, json_get_int(each, "id"));
        g_string_append_printf(states, " %s", json_get_string(each, "state"));
        g_string_append_printf(dirs, "\n%s", seen);
    }
    launch_setenv(launch, "CHIPQ_AFTER_IDS", "%s", ids->str + 1);
    launch_setenv(launch, "CHIPQ_AFTER_STATES", "%s", states->str + 1);
    launch_setenv(launch, "CHIPQ_AFTER_DIRS", "%s", dirs->str + 1);
}

void prerequisites_bind(const Task *task, ContainerOptions *options)
{
    json_for_item(each, task->prerequisites) {
        g_autofree char *dir = dir_of(each);

        if (is_bound(task, dir))
            strings_printf(&options->followed, "%" PRId64 "%s", json_get_int(each, "id"), dir);
    }
}

bool prerequisites_travel(const Task *task)
{
    json_for_item(each, task->prerequisites)
        if (json_get_bool(each, "travels"))
            return true;
    return false;
}

json_t *prerequisites_on_host(const Task *task, const char *directory)
{
    json_t *moved = json_deep_copy(task->prerequisites);

    json_for_item(each, moved) {
        g_autofree char *there = place_in(directory, each);

        if (json_get_bool(each, "travels"))
            json_object_set_new(each, "dir", json_bytes(there));
    }
    return moved;
}

GStrv prerequisites_list_travelling(const Task *task)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    json_for_item(each, task->prerequisites) {
        g_autofree char *dir = dir_of(each);

        if (!json_get_bool(each, "travels"))
            continue;
        strv_builder_printf(words, "%" PRId64, json_get_int(each, "id"));
        g_strv_builder_add(words, dir);
    }
    return g_strv_builder_end(words);
}
