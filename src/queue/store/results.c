#include "queue/store/results.h"

#include <string.h>

#include "job/places.h"
#include "queue/store/store_private.h"

typedef struct {
    Store *store;
    int64_t job_id;
    const SweepGrid *grid;
    const char *state_dir;
    GHashTable *expanded; /* the paths with a sweep's name that have been seen to */
} UseSearch;

/* The path starts after the state directory. */
static void note_path(const UseSearch *search, const char *path, bool saves)
{
    int64_t used = place_owner(path);

    if (used && used != search->job_id)
        db_run(search->store->db, "INSERT OR IGNORE INTO uses VALUES (?, ?, ?)",
               VALUES(INT(search->job_id), INT(used), INT(saves)));
}

/* For such a path as /jobs/{{run}}/model.pt. */
static void note_values(const UseSearch *search, const char *path, const Axis *axis, int column)
{
    const char *name = *path ? strchr(path + 1, '/') : NULL;
    g_autofree char *placeholder = g_strconcat("/{{", axis->names[column], "}}", NULL);

    if (!name || name - path > (ptrdiff_t)strlen("/" PLACE_MOUNTS) ||
        !g_str_has_prefix(name, placeholder) ||
        !g_hash_table_add(search->expanded, g_strndup(path, name - path + strlen(placeholder))))
        return;
    for (guint row = 0; row < axis->rows->len; row++) {
        g_autofree char *filled = g_strdup_printf("%.*s/%s", (int)(name - path), path,
                                                  ((char **)axis->rows->pdata[row])[column]);

        note_path(search, filled, false);
    }
}

/* A path may stand anywhere in a text, as in --resume=PATH or a script. */
static void search_text(const UseSearch *search, const char *text, bool saves)
{
    while (text && search->state_dir && (text = strstr(text, search->state_dir))) {
        note_path(search, text += strlen(search->state_dir), saves);
        for (guint i = 0; search->grid && !saves && i < search->grid->axes->len; i++) {
            const Axis *axis = search->grid->axes->pdata[i];

            for (int column = 0; axis->names[column]; column++)
                note_values(search, text, axis, column);
        }
    }
}

static void search_list(const UseSearch *search, char **texts)
{
    for (; texts && *texts; texts++)
        if (!g_str_has_prefix(*texts, "OLDPWD="))
            search_text(search, *texts, false);
}

static void note_prerequisites(Store *store, const Job *job, char **ids)
{
    for (; ids && *ids; ids++)
        db_run(store->db,
               "INSERT OR IGNORE INTO uses SELECT ?, id, 0 FROM jobs WHERE id = ? AND owner = ?",
               VALUES(INT(job->id), INT(g_ascii_strtoll(*ids, NULL, 10)), INT(job->owner)));
}

void results_note_prerequisites(Store *store, const Job *job)
{
    note_prerequisites(store, job, job->spec->after);
    note_prerequisites(store, job, job->spec->after_any);
}

void results_note_uses(Store *store, const Job *job, const SweepGrid *grid, const Origin *origin,
                       const char *state_dir)
{
    g_autoptr(GHashTable) expanded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const UseSearch search = {store, job->id, grid, state_dir, expanded};
    const Spec *spec = job->spec;

    search_text(&search, spec->job_dir, true);
    search_text(&search, origin->real_job_dir, true);
    if (origin->resumes.job_id)
        db_run(store->db, "INSERT OR IGNORE INTO uses VALUES (?, ?, 0)",
               VALUES(INT(job->id), INT(origin->resumes.job_id)));
    search_text(&search, spec->working_dir ? NULL : origin->directory, false);
    search_text(&search, spec->setup, false);
    search_text(&search, spec->batch_script, false);
    search_text(&search, spec->conda_env, false);
    search_list(&search, spec->command);
    search_list(&search, spec->env);
    search_list(&search, spec->container.image ? NULL : origin->env);
    search_list(&search, spec->container.mounts);
    search_list(&search, origin->real_paths);
    for (guint i = 0; grid && i < grid->axes->len; i++) {
        const Axis *axis = grid->axes->pdata[i];

        for (guint row = 0; row < axis->rows->len; row++)
            search_list(&search, axis->rows->pdata[row]);
    }
}

int64_t results_find_user(Store *store, const Job *job)
{
    return db_number(store->db,
                     "SELECT job FROM uses CROSS JOIN jobs ON id = job WHERE used BETWEEN ?1 AND ?2"
                     " AND job != ?1 AND (saves OR ended_ms = 0) ORDER BY ended_ms, job LIMIT 1",
                     VALUES(INT(job->id), INT(job->id + job->members)));
}

void results_keep(Store *store, const Job *job, bool are_kept)
{
    g_autofree char *job_dir = !job->spec->job_dir ? NULL
                               : job->members      ? g_strdup("")
                                                   : job_results(job, NULL);

    if (!are_kept)
        db_run(store->db, "DELETE FROM removed WHERE id = ?", VALUES(INT(job->id)));
    else if (job->attempts > 0 || job->members > 0 || job->snapshot)
        db_run(store->db,
               "INSERT OR REPLACE INTO removed (id, members, owner, name, job_dir) VALUES (?, ?, "
               "?, ?, ?)",
               VALUES(INT(job->id), INT(job->members), INT(job->owner), TEXT(job->spec->name),
                      TEXT(job_dir)));
}

char *results_removed_dir(Store *store, const Job *removed, int64_t id, const char *state_dir)
{
    AUTO_ROWS *row =
        db_query(store->db, "SELECT job_dir FROM removed WHERE id = ?", VALUES(INT(removed->id)));
    const char *job_dir = db_next_row(store->db, row) ? db_text(row, 0) : "";

    return job_dir ? g_strdup(job_dir) : place_of_job(state_dir, PLACE_JOBS, id);
}

Job *results_load_removed(Store *store, int64_t id)
{
    AUTO_ROWS *row = db_query(store->db,
                              "SELECT * FROM (SELECT id, members, owner, name FROM removed"
                              " WHERE id <= ?1 ORDER BY id DESC LIMIT 1) WHERE ?1 <= id + members",
                              VALUES(INT(id)));

    if (!db_next_row(store->db, row))
        return NULL;

    Job *job = g_new(Job, 1);

    *job = (Job){db_int(row, 0), (uid_t)db_int(row, 2), spec_new(), .members = db_int(row, 1),
                 .is_removed = true};
    job->spec->name = g_strdup(db_text(row, 3));
    return job;
}

int64_t results_find_removed(Store *store, const char *name, uid_t owner)
{
    return db_number(store->db,
                     "SELECT id FROM removed WHERE name = ? AND owner = ? ORDER BY id DESC",
                     VALUES(TEXT(name), INT(owner)));
}

bool results_has_sweep_dir(Store *store, const char *job_dir)
{
    return db_number(store->db, "SELECT 1 FROM sweep_dirs WHERE path = rtrim(?, '/')",
                     VALUES(TEXT(job_dir)));
}

void results_add_sweep_dir(Store *store, const char *job_dir)
{
    db_run(store->db, "INSERT OR IGNORE INTO sweep_dirs VALUES (rtrim(?, '/'))",
           VALUES(TEXT(job_dir)));
}
