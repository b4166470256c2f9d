#include "job/discard.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/tree.h"
#include "job/places.h"

#define TRASH_PREFIX "chipq-trash."
/* The first id and the last follow. Being in the name, the task outlasts any crash. */
#define PRUNING_PREFIX TRASH_PREFIX "prune."

bool discard_path(const char *state_dir, const char *path)
{
    g_autofree char *name = g_uuid_string_random();
    g_autofree char *bin = g_strconcat(state_dir, "/" PLACE_TRASH "/" TRASH_PREFIX, name, NULL);

    /* Moving a directory changes its "..", which takes the right to write to it. */
    return rename(path, bin) == 0 || (chmod(path, 0700) == 0 && rename(path, bin) == 0);
}

static GStrv list(const char *state_dir, const char *place, const json_t *what)
{
    return places_of_jobs(state_dir, place, json_get_int(what, "first"),
                          json_get_int(what, "last"));
}

static void report(json_t *results, const char *state_dir, const char *path)
{
    json_array_append_new(results, json_pack("{s:I, s:o}", "id",
                                             (json_int_t)place_owner(path + strlen(state_dir)),
                                             "path", json_bytes(path)));
}

static void discard_place(const char *state_dir, const char *place, const json_t *what,
                          json_t *deleted)
{
    g_auto(GStrv) paths = list(state_dir, place, what);

    /* On a full disk there may be no room for a name in the trash. */
    for (char **path = paths; *path; path++)
        if (discard_path(state_dir, *path) || (errno != ENOENT && tree_remove(*path, NULL)))
            report(deleted, state_dir, *path);
}

static void discard_jobs(const char *state_dir, const json_t *what, json_t *deleted)
{
    g_auto(GStrv) results = list(state_dir, PLACE_JOBS, what);
    g_autofree char *draft = place_of_unfinished_copy(state_dir, json_get_int(what, "first"));

    discard_path(state_dir, draft);

    for (char **path = results; *path; path++)
        rmdir(*path);
    discard_place(state_dir, PLACE_SPOOLS, what, NULL);
    discard_place(state_dir, PLACE_PATCHES, what, NULL);
    for (const char *const *place = result_places; json_get_bool(what, "purge") && *place; place++)
        discard_place(state_dir, *place, what, deleted);
}

/* By a link of its own, as the snapshot may go with the jobs. Without one, a copy stays whole. */
static bool ask_for_pruning(const char *state_dir, const json_t *what)
{
    g_autofree char *snapshot = place_of_snapshot(state_dir, json_get_string(what, "pruning"));
    g_autofree char *task =
        g_strdup_printf("%s/" PLACE_TRASH "/" PRUNING_PREFIX "%" PRId64 ".%" PRId64, state_dir,
                        json_get_int(what, "first"), json_get_int(what, "last"));

    return link(snapshot, task) == 0;
}

bool discard(const char *state_dir, const json_t *what, json_t *deleted)
{
    const char *key = json_get_string(what, "snapshot");
    g_autofree char *snapshot = key ? place_of_snapshot(state_dir, key) : NULL;

    if (key)
        return discard_path(state_dir, snapshot);
    if (json_has(what, "pruning"))
        return ask_for_pruning(state_dir, what);
    discard_jobs(state_dir, what, deleted);
    return true;
}

void discard_list_kept(const char *state_dir, const json_t *what, json_t *kept)
{
    for (const char *const *place = result_places; json_has(what, "purge") && *place; place++) {
        g_auto(GStrv) paths = list(state_dir, *place, what);

        for (char **path = paths; *path; path++)
            if (access(*path, F_OK) == 0)
                report(kept, state_dir, *path);
    }
}

GStrv discard_list_trash(const char *state_dir)
{
    g_autofree char *trash = g_build_filename(state_dir, PLACE_TRASH, NULL);
    g_auto(GStrv) names = directory_names(trash);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

    for (char **name = names; *name; name++)
        if (g_str_has_prefix(*name, TRASH_PREFIX))
            strv_builder_printf(paths, "%s/%s", trash, *name);
    return g_strv_builder_end(paths);
}

GStrv discard_list_prunable(const char *state_dir, const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    char *rest;

    if (!g_str_has_prefix(name, PRUNING_PREFIX))
        return NULL;

    int64_t first = g_ascii_strtoll(name + strlen(PRUNING_PREFIX), &rest, 10);

    return places_of_jobs(state_dir, PLACE_COPIES, first,
                          g_ascii_strtoll(rest + (*rest == '.'), NULL, 10));
}
