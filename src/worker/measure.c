#include "worker/measure.h"

#include <string.h>

#include "base/tree.h"
#include "job/places.h"

typedef struct {
    const char *state_dir;
    GHashTable *counted; /* the files that have several names */
    json_t *entries;
} Measurement;

static bool is_new(Measurement *measurement, const struct stat *file)
{
    return S_ISDIR(file->st_mode) || file->st_nlink < 2 ||
           g_hash_table_add(
               measurement->counted,
               g_strdup_printf("%ju.%ju", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino));
}

/* Without the directory itself. It is -1 for one that has nothing in it. */
static int64_t weigh(Measurement *measurement, const char *path)
{
    g_autoptr(FTS) walk = tree_walk(path, FTS_XDEV);
    int64_t bytes = -1;

    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP && entry->fts_info != FTS_NS &&
            (entry->fts_level > 0 || entry->fts_info != FTS_D))
            bytes = MAX(bytes, 0) + (is_new(measurement, entry->fts_statp)
                                         ? (int64_t)entry->fts_statp->st_blocks * 512
                                         : 0);
    return bytes;
}

/* Returns the entry, borrowed; or NULL if it is not worth one. An empty file may be a result. */
static json_t *add(Measurement *measurement, const char *path, const char *kind)
{
    int64_t bytes = weigh(measurement, path);
    bool is_result = g_str_equal(kind, "results");

    if (bytes < (is_result ? 0 : 1))
        return NULL;

    json_t *entry = json_pack("{s:s, s:I, s:o*}", "kind", kind, "bytes", (json_int_t)bytes, "path",
                              is_result ? json_bytes(path) : NULL);

    json_array_append_new(measurement->entries, entry);
    return entry;
}

static void add_by_job(Measurement *measurement, const char *place, const char *kind)
{
    g_auto(GStrv) paths = places_of_jobs(measurement->state_dir, place, 1, G_MAXINT64);

    names_sort(paths);
    for (char **path = paths; *path; path++)
        json_object_set_new(add(measurement, *path, kind), "id",
                            json_integer(g_ascii_strtoll(strrchr(*path, '/') + 1, NULL, 10)));
}

static void add_snapshots(Measurement *measurement)
{
    g_autofree char *directory = g_build_filename(measurement->state_dir, PLACE_SNAPSHOTS, NULL);
    g_auto(GStrv) names = directory_names(directory);

    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(directory, *name, NULL);

        if (snapshot_is_key(*name))
            json_object_set_new(add(measurement, path, "code"), "snapshot", json_string(*name));
    }
}

json_t *task_measure(const Task *task)
{
    static const char *const others[] = {PLACE_CACHE, PLACE_ENV,  PLACE_JOURNALS, PLACE_PACKAGES,
                                         PLACE_TRASH, "queue.db", "queue.db-wal", NULL};
    g_autoptr(GHashTable) counted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Measurement measurement = {task->state_dir, counted, json_array()};

    for (const char *const *place = result_places; *place; place++)
        add_by_job(&measurement, *place, "results");
    add_by_job(&measurement, PLACE_LOGS, "logs");
    add_by_job(&measurement, PLACE_SPOOLS, "logs");
    add_by_job(&measurement, PLACE_PATCHES, "code");
    add_snapshots(&measurement);
    for (const char *const *name = others; *name; name++) {
        g_autofree char *path = g_build_filename(task->state_dir, *name, NULL);

        add(&measurement, path, "other");
    }
    return json_pack("{s:o}", "entries", measurement.entries);
}
