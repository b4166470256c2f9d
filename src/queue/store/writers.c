#include "queue/store/writers.h"

#include "queue/store/store_private.h"

int64_t writers_find_newest(Store *store, const char *job_dir, uid_t owner)
{
    /* A path that is not UTF-8 is stored as an object. */
    g_autoptr(json_t) wanted = json_pack("[o]", json_bytes(job_dir));
    g_autofree char *text = json_format(wanted);

    return db_number(
        store->db,
        "SELECT max(id) FROM jobs WHERE state IN ('queued', 'starting') AND owner = ?"
        " AND members = 0 AND json_extract(spec, '$.job_dir') = json_extract(?, '$[0]')",
        VALUES(INT(owner), TEXT(text)));
}

int64_t writers_find_resumed(Store *store, const Job *job)
{
    return db_number(
        store->db,
        "SELECT new.id FROM uses CROSS JOIN jobs AS new ON new.id = uses.job"
        " CROSS JOIN jobs AS old ON old.id = used"
        " WHERE used BETWEEN ?1 AND ?2 AND new.ended_ms = 0 AND old.ended_ms > 0"
        " AND (?1 = ?2 OR old.state != 'succeeded')"
        " AND json_extract(new.origin, '$.\"resumes.job_id\"') = used"
        " AND NOT (new.state = 'queued' AND EXISTS"
        "  (SELECT 1 FROM dependencies WHERE dependencies.job = new.id AND needs = used)) LIMIT 1",
        VALUES(INT(job->id), INT(job->id + job->members)));
}
