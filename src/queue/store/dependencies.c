#include "queue/store/dependencies.h"

#include "queue/store/store_private.h"

static void add_each(Store *store, int64_t id, char **earlier, bool any_ending)
{
    for (; earlier && *earlier; earlier++)
        db_run(store->db,
               "INSERT OR IGNORE INTO dependencies (job, needs, any_ending) VALUES (?, ?, ?)",
               VALUES(INT(id), INT(g_ascii_strtoll(*earlier, NULL, 10)), INT(any_ending)));
}

void dependencies_save(Store *store, const Job *job)
{
    db_run(store->db, "DELETE FROM dependencies WHERE job = ?", VALUES(INT(job->id)));
    add_each(store, job->id, job->spec->after, false);
    add_each(store, job->id, job->spec->after_any, true);
}

GArray *dependencies_unmet(Store *store, int64_t id)
{
    return db_numbers(store->db,
                      "SELECT needs FROM dependencies CROSS JOIN jobs ON id = needs"
                      " WHERE job = ? AND iif(any_ending, ended_ms = 0, state != 'succeeded')",
                      VALUES(INT(id)));
}

int64_t dependencies_find_failed(Store *store, int64_t id)
{
    return db_number(store->db,
                     "SELECT needs FROM dependencies CROSS JOIN jobs ON id = needs"
                     " WHERE job = ? AND NOT any_ending AND state IN ('failed', 'stopped')",
                     VALUES(INT(id)));
}

GArray *dependencies_failed_before(Store *store, int64_t id, int64_t limit)
{
    return db_numbers(store->db,
                      "WITH RECURSIVE chain (link) AS (VALUES (?1) UNION"
                      "  SELECT needs FROM chain CROSS JOIN dependencies ON job = link"
                      "  CROSS JOIN jobs ON id = needs"
                      "  WHERE NOT any_ending AND state IN ('failed', 'stopped') LIMIT ?2 + 1)"
                      " SELECT link FROM chain WHERE link != ?1 ORDER BY link",
                      VALUES(INT(id), INT(limit)));
}

GArray *dependencies_followers(Store *store, int64_t id)
{
    return db_numbers(store->db,
                      "SELECT job FROM dependencies CROSS JOIN jobs ON id = job"
                      " WHERE needs = ? AND (state = 'queued' OR skipped) ORDER BY job",
                      VALUES(INT(id)));
}

int64_t dependencies_find_unended(Store *store, const Job *job)
{
    return db_number(store->db,
                     "SELECT job FROM dependencies CROSS JOIN jobs ON id = job"
                     " WHERE needs BETWEEN ? AND ? AND owner = ? AND ended_ms = 0 LIMIT 1",
                     VALUES(INT(job->id), INT(job->id + job->members), INT(job->owner)));
}

GArray *dependencies_all_followers(Store *store, int64_t id, int64_t limit)
{
    return db_numbers(store->db,
                      "SELECT job FROM dependencies WHERE needs = ? ORDER BY job LIMIT ?",
                      VALUES(INT(id), INT(limit)));
}

bool dependencies_needs_success(Store *store, int64_t id, int64_t earlier)
{
    return db_number(store->db,
                     "SELECT NOT any_ending FROM dependencies WHERE job = ? AND needs = ?",
                     VALUES(INT(id), INT(earlier)));
}
