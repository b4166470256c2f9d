#include "queue/store/schema.h"

#include <inttypes.h>

#include "base/units.h"

/* clang-format off */
#define KIND(row) "iif(" row ".sweep, 'member', iif(" row ".members, 'sweep', 'job'))"
#define HEADCOUNT(row, change)                                                                   \
    " INSERT INTO headcounts VALUES (" row ".state, " KIND(row) ", " change ", " row ".turn)"    \
    "  ON CONFLICT DO UPDATE SET jobs = jobs + " change ", last_turn = max(last_turn, " row ".turn);"

#define STRETCH(row) row ".need, " row ".owner, " row ".priority, " row ".turn / " SCHEMA_STRETCH
#define IS_OLD_STRETCH "old.in_line AND (need, owner, priority, stretch) = (" STRETCH("old") ")"
#define JOIN_LINE                                                                                \
    " INSERT INTO stretches SELECT " STRETCH("new") ", 1 WHERE new.in_line"                      \
    "  ON CONFLICT DO UPDATE SET jobs = jobs + 1;"
#define LEAVE_LINE                                                                               \
    " DELETE FROM stretches WHERE " IS_OLD_STRETCH " AND jobs = 1;"                              \
    " UPDATE stretches SET jobs = jobs - 1 WHERE " IS_OLD_STRETCH ";"
/* clang-format on */

/* Step N leads from version N to N + 1. A step that has been released never changes. */
static const char *const steps[] = {
    "CREATE TABLE jobs ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT," /* never used twice: it names the job directory */
    "  token TEXT UNIQUE,"                    /* makes a repeated submission harmless */
    "  owner INTEGER NOT NULL,"
    "  name TEXT NOT NULL,"
    "  need TEXT NOT NULL,"
    "  submitted_ms INTEGER NOT NULL,"
    "  state TEXT NOT NULL," /* 'starting' until the attempt ends; its journal tells the rest */
    "  priority INTEGER NOT NULL,"
    "  turn INTEGER NOT NULL,"
    "  held INTEGER NOT NULL,"
    "  blocked INTEGER NOT NULL,"
    "  in_line INTEGER NOT NULL," /* queued, and neither held nor blocked */
    "  attempts INTEGER NOT NULL,"
    "  retries_used INTEGER NOT NULL,"
    "  preemptions INTEGER NOT NULL,"
    "  stop_requested INTEGER NOT NULL,"
    "  notify_due INTEGER NOT NULL,"
    "  notify_error TEXT,"
    "  ended_ms INTEGER NOT NULL,"
    "  outcome TEXT,"
    "  env_key TEXT," /* this and the next name files in env/ */
    "  origin_env_key TEXT,"
    "  origin TEXT NOT NULL,"
    "  spec TEXT NOT NULL"
    ");"
    "CREATE INDEX jobs_in_line ON jobs (need, priority DESC, turn) WHERE in_line;"
    "CREATE INDEX jobs_by_state ON jobs (state, ended_ms, priority DESC, turn);"
    "CREATE INDEX jobs_by_name ON jobs (name);"
    "CREATE INDEX jobs_to_notify ON jobs (id) WHERE notify_due;"
    "CREATE INDEX jobs_by_env ON jobs (env_key) WHERE env_key IS NOT NULL;"
    "CREATE INDEX jobs_by_origin_env ON jobs (origin_env_key);"

    "CREATE TABLE attempts ("
    "  job INTEGER NOT NULL,"
    "  number INTEGER NOT NULL,"
    "  boot_id TEXT NOT NULL,"
    "  devices TEXT NOT NULL,"
    "  memory_limit TEXT,"
    "  started_ms INTEGER NOT NULL,"
    "  ended_ms INTEGER NOT NULL,"
    "  outcome TEXT,"
    "  notes TEXT NOT NULL,"
    "  PRIMARY KEY (job, number)"
    ") WITHOUT ROWID;"

    "CREATE TABLE dependencies ("
    "  job INTEGER NOT NULL,"
    "  needs INTEGER NOT NULL,"
    "  PRIMARY KEY (job, needs)"
    ") WITHOUT ROWID;"
    "CREATE INDEX dependencies_by_need ON dependencies (needs);"

    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;",

    "ALTER TABLE jobs ADD COLUMN needs_staging INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD COLUMN snapshot TEXT;" /* names a file in snapshots/ */
    "ALTER TABLE attempts ADD COLUMN runtime TEXT;"
    "ALTER TABLE attempts ADD COLUMN image TEXT;"
    "CREATE INDEX jobs_to_stage ON jobs (priority DESC, turn) WHERE in_line AND needs_staging;"
    "CREATE INDEX jobs_to_prefetch ON jobs (turn) WHERE blocked AND needs_staging AND NOT held;"
    "CREATE INDEX jobs_by_snapshot ON jobs (snapshot) WHERE snapshot IS NOT NULL;",

    "ALTER TABLE attempts ADD COLUMN handle TEXT;",

    "ALTER TABLE jobs ADD COLUMN submission_id TEXT;"
    "CREATE UNIQUE INDEX jobs_by_submission ON jobs (submission_id) WHERE submission_id IS NOT "
    "NULL;",

    "ALTER TABLE jobs ADD COLUMN sweep INTEGER NOT NULL DEFAULT 0;" /* see queue/store/members.h */
    "ALTER TABLE jobs ADD COLUMN members INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD COLUMN gated INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE grids (sweep INTEGER PRIMARY KEY, axes TEXT NOT NULL);"
    "DROP INDEX jobs_by_state;"
    "CREATE INDEX jobs_by_state ON jobs (state, sweep, ended_ms, priority DESC, turn);"
    "CREATE INDEX jobs_of_sweep ON jobs (sweep, gated, priority DESC, turn)"
    "  WHERE sweep > 0 AND ended_ms = 0;"
    "CREATE INDEX sweeps_by_state ON jobs (state) WHERE members > 0;",

    "ALTER TABLE jobs ADD COLUMN span_ms INTEGER NOT NULL DEFAULT 0;" /* see job_span_ms() */
    "UPDATE jobs SET span_ms = ifnull((SELECT round(1000 * (json_extract(spec, '$.timeout') +"
    "  ifnull(json_extract(spec, '$.grace'), 30))) FROM jobs AS whole"
    "  WHERE whole.id = iif(jobs.sweep, jobs.sweep, jobs.id) AND json_valid(spec)"
    "  AND json_extract(spec, '$.timeout') > 0), 0);"
    "DROP INDEX jobs_in_line;"
    "CREATE INDEX jobs_in_line ON jobs (need, owner, priority DESC, turn) WHERE in_line;"
    "CREATE TABLE turns ("
    "  owner INTEGER NOT NULL,"
    "  resource TEXT NOT NULL,"
    "  served INTEGER NOT NULL," /* higher for whoever was given some later */
    "  PRIMARY KEY (owner, resource)"
    ") WITHOUT ROWID;"
    "CREATE TABLE spent (" /* the attempts of jobs that have been removed */
    "  job INTEGER NOT NULL,"
    "  number INTEGER NOT NULL,"
    "  owner INTEGER NOT NULL,"
    "  need TEXT NOT NULL,"
    "  started_ms INTEGER NOT NULL,"
    "  ended_ms INTEGER NOT NULL,"
    "  PRIMARY KEY (job, number)"
    ") WITHOUT ROWID;",

    /* clang-format off */
    "CREATE TABLE headcounts ("
    "  state TEXT NOT NULL,"
    "  kind TEXT NOT NULL,"
    "  jobs INTEGER NOT NULL,"
    "  last_turn INTEGER NOT NULL,"
    "  PRIMARY KEY (state, kind)"
    ") WITHOUT ROWID;"
    "CREATE TABLE stretches (" /* how many jobs of jobs_in_line have neighbouring sequence numbers (the column `turn`) */
    "  need TEXT NOT NULL,"
    "  owner INTEGER NOT NULL,"
    "  priority INTEGER NOT NULL,"
    "  stretch INTEGER NOT NULL,"
    "  jobs INTEGER NOT NULL,"
    "  PRIMARY KEY (need, owner, priority, stretch)"
    ") WITHOUT ROWID;"
    "INSERT INTO headcounts SELECT state, " KIND("jobs") ", count(*), max(turn) FROM jobs"
    "  GROUP BY 1, 2;"
    "INSERT INTO stretches SELECT " STRETCH("jobs") ", count(*) FROM jobs WHERE in_line"
    "  GROUP BY 1, 2, 3, 4;"
    "CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN" HEADCOUNT("new", "1") JOIN_LINE " END;"
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN" HEADCOUNT("old", "-1") LEAVE_LINE " END;"
    "CREATE TRIGGER job_changed AFTER UPDATE OF state, turn ON jobs"
    "  WHEN (old.state, old.turn) != (new.state, new.turn)"
    "  BEGIN" HEADCOUNT("old", "-1") HEADCOUNT("new", "1") " END;"
    "CREATE TRIGGER job_moved AFTER UPDATE OF in_line, priority, turn ON jobs"
    "  WHEN (old.in_line, old.priority, old.turn) != (new.in_line, new.priority, new.turn)"
    "  BEGIN" LEAVE_LINE JOIN_LINE " END;"
    "DROP INDEX sweeps_by_state;",

    "ALTER TABLE attempts ADD COLUMN cluster_id TEXT;" /* see StoredAttempt */
    "ALTER TABLE attempts ADD COLUMN hosts TEXT;"
    "ALTER TABLE attempts ADD COLUMN used TEXT;"
    "ALTER TABLE attempts ADD COLUMN used_from_ms INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE attempts ADD COLUMN used_to_ms INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD COLUMN job_dir TEXT;"   /* see Job */
    "ALTER TABLE jobs ADD COLUMN input_key TEXT;" /* names a file in env/ */
    "ALTER TABLE jobs ADD COLUMN lacks INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD COLUMN resume_ms INTEGER NOT NULL DEFAULT 0;" /* see Job */
    "CREATE INDEX jobs_paused ON jobs (resume_ms) WHERE resume_ms > 0;"
    "CREATE INDEX jobs_by_input ON jobs (input_key) WHERE input_key IS NOT NULL;"
    "UPDATE jobs SET lacks = ifnull((SELECT max(+value) FROM json_each(spec, '$.after')"
    "  WHERE CAST(value AS INTEGER) NOT IN (SELECT id FROM jobs)), 0)"
    "  WHERE state = 'failed' AND attempts = 0 AND sweep = 0 AND json_valid(spec);"
    "CREATE TABLE removed (" /* this and the next two are queue/store/results.h's */
    "  id INTEGER PRIMARY KEY,"
    "  members INTEGER NOT NULL,"
    "  owner INTEGER NOT NULL,"
    "  name TEXT NOT NULL"
    ");"
    "INSERT INTO removed SELECT job, 0, owner, '-' FROM spent GROUP BY job;"
    "CREATE TABLE uses ("
    "  job INTEGER NOT NULL,"
    "  used INTEGER NOT NULL,"
    "  saves INTEGER NOT NULL," /* its own job directory is there */
    "  PRIMARY KEY (job, used)"
    ") WITHOUT ROWID;"
    "CREATE INDEX uses_by_used ON uses (used);"
    "INSERT OR IGNORE INTO uses"
    "  SELECT id, CAST(substr(path, instr(path, root) + length(root)) AS INTEGER), saves"
    "  FROM (SELECT id, owner, json_extract(spec, '$.job_dir') AS path, 1 AS saves FROM jobs"
    "      WHERE sweep = 0 AND json_valid(spec)"
    "    UNION ALL SELECT id, owner, json_extract(origin, '$.directory'), 0 FROM jobs"
    "      WHERE sweep = 0 AND json_valid(origin)"
    "    UNION ALL SELECT jobs.id, owner, atom, 0"
    "      FROM jobs, json_tree(iif(json_valid(spec), spec, 'null'))"
    "      WHERE ended_ms = 0 AND type = 'text') AS paths"
    "  JOIN (SELECT DISTINCT owner, replace(file, column1, replace(column2, '#', owner)) AS root"
    "    FROM jobs, pragma_database_list, (VALUES ('/queue.db', '/jobs/'), ('/queue.db', '/work/'),"
    "      ('/queue/queue.db', '/users/#/jobs/'), ('/queue/queue.db', '/users/#/work/'))"
    "    WHERE pragma_database_list.name = 'main') USING (owner)"
    "  WHERE instr(path, root) > 0;"
    "CREATE TABLE sweep_dirs (path TEXT PRIMARY KEY) WITHOUT ROWID;"
    "INSERT OR IGNORE INTO sweep_dirs SELECT rtrim(json_extract(spec, '$.job_dir'), '/') FROM jobs"
    "  WHERE members > 0 AND json_valid(spec);",
    /* clang-format on */

    "ALTER TABLE jobs ADD COLUMN preemptible INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD COLUMN displaced_by INTEGER NOT NULL DEFAULT 0;" /* see Job */
    "ALTER TABLE jobs ADD COLUMN skipped INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX jobs_yielding ON jobs (id)"
    "  WHERE state = 'starting' AND (preemptible OR displaced_by OR stop_requested);"
    "ALTER TABLE dependencies ADD COLUMN any_ending INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX jobs_throttled ON jobs (sweep, priority DESC, turn)"
    "  WHERE sweep > 0 AND ended_ms = 0 AND gated = 1 AND NOT held;"
    "ALTER TABLE attempts ADD COLUMN code TEXT;"
    "ALTER TABLE jobs ADD COLUMN resumed_snapshot TEXT;" /* see Job */
    "CREATE INDEX jobs_by_resumed_snapshot ON jobs (resumed_snapshot)"
    "  WHERE resumed_snapshot IS NOT NULL;"
    "ALTER TABLE removed ADD COLUMN job_dir TEXT;",
};

bool schema_knows(int64_t version, Error **err)
{
    if (version >= 0 && version <= (int64_t)G_N_ELEMENTS(steps))
        return true;
    fail(err, ERROR_CONFLICT,
         "the queue has format %" PRId64 ", and this chipq knows formats up to %zu", version,
         G_N_ELEMENTS(steps));
    return error_remedy(err, "use the newer chipq that wrote it");
}

bool schema_apply(Db *db, Error **err)
{
    const int64_t current = G_N_ELEMENTS(steps);
    int64_t version = db_number(db, "PRAGMA user_version", NULL);

    if (!schema_knows(version, err)) {
        db_leave_untouched(db);
        return false;
    }
    /* Writing to a damaged file would spread the damage. */
    if (!db_was_sealed(db) &&
        db_number(db, "SELECT quick_check != 'ok' FROM pragma_quick_check", NULL))
        db_damaged(db, "database disk image is malformed");
    db_script(db, "PRAGMA journal_mode = WAL");
    db_begin(db);
    for (; version < current; version++) {
        g_autofree char *stamp = g_strdup_printf("PRAGMA user_version = %" PRId64, version + 1);

        db_script(db, steps[version]);
        db_script(db, stamp);
        if (version == 0)
            db_run(db, "INSERT INTO settings VALUES ('created_ms', ?)",
                   VALUES(INT(wall_clock_ms())));
    }
    return db_commit(db, err);
}
