#include "queue/store/update.h"

#include "queue/store/store_private.h"

#define ALL_ROWS " WHERE id BETWEEN ?1 AND ?2"

bool store_has_ended_attempt(Store *store, const Job *job)
{
    return db_number(
        store->db,
        "SELECT EXISTS (SELECT 1 FROM attempts WHERE job BETWEEN ? AND ? AND ended_ms > 0)",
        VALUES(INT(job->id), INT(job->id + job->members)));
}

static void release_files(Store *store, int64_t id)
{
    AUTO_ROWS *row = db_query(store->db, "SELECT env_key, origin_env_key FROM jobs WHERE id = ?",
                              VALUES(INT(id)));

    while (db_next_row(store->db, row))
        for (int column = 0; column < 2; column++)
            if (db_text(row, column))
                g_ptr_array_add(store->loose_keys, g_strdup(db_text(row, column)));
}

static void rename_members(Store *store, const Job *sweep)
{
    for (int64_t index = 0; index < sweep->members; index++) {
        g_autofree char *name = job_member_name(sweep->spec, index);

        if (!db_number(store->db,
                       "UPDATE jobs SET name = ?1 WHERE id = ?2 AND name != ?1 RETURNING 1",
                       VALUES(TEXT(name), INT(sweep->id + 1 + index))))
            return;
    }
}

bool store_rewrite(Store *store, const Job *job, const Origin *origin, Error **err)
{
    const char *env_key;
    const char *origin_env_key;

    if (!store_save_env(store, job->spec->env, &env_key, err) ||
        !store_save_env(store, origin->env, &origin_env_key, err))
        return false;

    g_autofree char *need = resources_encode(job->need);
    g_autofree char *spec = store_encode_spec(job->spec);
    g_autofree char *from = store_encode_origin(origin);
    const DbValue first = INT(job->id);
    const DbValue last = INT(job->id + job->members);

    release_files(store, job->id);
    db_run(store->db,
           "UPDATE jobs SET name = ?, spec = ?, origin = ?, env_key = ?, origin_env_key = ?"
           " WHERE id = ?",
           VALUES(TEXT(job->spec->name), TEXT(spec), TEXT(from), TEXT(env_key),
                  TEXT(origin_env_key), first));
    db_run(store->db,
           "UPDATE attempts SET used = need FROM jobs"
           " WHERE id = job AND job BETWEEN ?1 AND ?2 AND used IS NULL AND need != ?3",
           VALUES(first, last, TEXT(need)));
    db_run(store->db,
           "UPDATE jobs SET need = ?3" ALL_ROWS " AND NOT in_line AND state != 'starting'",
           VALUES(first, last, TEXT(need)));
    db_run(store->db, "UPDATE jobs SET needs_staging = ?3, span_ms = ?4, preemptible = ?5" ALL_ROWS,
           VALUES(first, last, INT(job_needs_staging(job)), INT(job_span_ms(job)),
                  INT(job->spec->preemptible)));
    rename_members(store, job);
    return true;
}
