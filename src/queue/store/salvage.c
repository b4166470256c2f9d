#include "queue/store/salvage.h"

#include <errno.h>
#include <stdio.h>

#include "queue/store/lost_commits.h"
#include "queue/store/schema.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Db, db_close)

/* What is left must not lean on what is gone. A sweep is kept whole or not at all. */
static const char mending[] =
    "DELETE FROM jobs WHERE sweep = 0 AND NOT (json_valid(spec) AND json_valid(origin));"
    "DELETE FROM jobs WHERE members > 0 AND (id NOT IN (SELECT sweep FROM grids) OR members !="
    "  (SELECT count(*) FROM jobs AS m WHERE m.id BETWEEN jobs.id + 1 AND jobs.id + jobs.members));"
    "DELETE FROM jobs WHERE sweep > 0 AND sweep NOT IN (SELECT id FROM jobs);"
    "DELETE FROM grids WHERE sweep NOT IN (SELECT id FROM jobs);"
    "DELETE FROM attempts WHERE job NOT IN (SELECT id FROM jobs);"
    "DELETE FROM dependencies WHERE job NOT IN (SELECT id FROM jobs);"
    /* Whether a job that was to follow a forgotten one may run is for its owner to say. */
    "UPDATE jobs SET held = 1, blocked = 0"
    "  WHERE blocked AND state = 'queued' AND sweep = 0 AND members = 0 AND id NOT IN"
    "  (SELECT job FROM dependencies JOIN jobs ON id = needs"
    "  WHERE iif(any_ending, ended_ms = 0, state != 'succeeded'));";

/* So that the daemon concludes it from its journal. */
static const char replacing_attempts[] =
    "INSERT OR IGNORE INTO attempts (job, number, boot_id, devices, started_ms, ended_ms, notes)"
    "  SELECT id, attempts, '', '[]', submitted_ms, 0, '[]' FROM jobs"
    "  WHERE state = 'starting' AND members = 0";

/* The old file is not read through Db, since a failure there is no reason to stop. */
static sqlite3_stmt *prepare(sqlite3 *old, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(old, sql, -1, &statement, NULL);
    return statement;
}

static int64_t read_number(sqlite3 *old, const char *sql)
{
    g_autoptr(sqlite3_stmt) row = prepare(old, sql);

    return sqlite3_step(row) == SQLITE_ROW ? db_int(row, 0) : 0;
}

static int64_t find_last_id(const Home *home, sqlite3 *old)
{
    int64_t counted = read_number(old, "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'");
    int64_t seen = read_number(old, "SELECT max(id) FROM jobs");
    int64_t in_files = lost_commits_last_id(home);

    return MAX(MAX(counted, seen), in_files);
}

/* Interned, as Db wants it. An older format has fewer columns, and the rest get their defaults. */
static const char *insertion_for(const char *table, sqlite3_stmt *rows)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    int columns = sqlite3_column_count(rows);

    g_string_printf(sql, "INSERT OR IGNORE INTO %s (", table);
    for (int i = 0; i < columns; i++)
        g_string_append_printf(sql, "%s%s", i ? ", " : "", sqlite3_column_name(rows, i));
    for (int i = 0; i < columns; i++)
        g_string_append(sql, i ? ", ?" : ") VALUES (?");
    return g_intern_string(g_string_append_c(sql, ')')->str);
}

/* Returns whether it has read them all. */
static bool copy_rows(Db *db, const char *insertion, sqlite3_stmt *rows)
{
    g_autofree DbValue *values = g_new0(DbValue, sqlite3_column_count(rows));

    while (sqlite3_step(rows) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(rows); i++)
            values[i] = TEXT(db_text(rows, i)); /* a column of numbers converts it back */
        db_run(db, insertion, values);
    }
    return sqlite3_reset(rows) == SQLITE_OK;
}

/* A scan ends at the first bad page. Those beyond it are reached by key, which is a job's id. */
static void copy_table(Db *db, sqlite3 *old, const char *table, int64_t last_id)
{
    g_autofree char *scan = g_strdup_printf("SELECT * FROM %s NOT INDEXED", table);
    g_autoptr(sqlite3_stmt) all = prepare(old, scan);
    const char *insertion = all ? insertion_for(table, all) : NULL;

    if (!all || copy_rows(db, insertion, all))
        return;

    g_autofree char *seek = g_strdup_printf("%s WHERE %s = ?", scan, sqlite3_column_name(all, 0));
    g_autoptr(sqlite3_stmt) some = prepare(old, seek);

    for (int64_t id = 1; some && id <= last_id; id++) {
        sqlite3_bind_int64(some, 1, id);
        copy_rows(db, insertion, some);
    }
}

static void copy_tables(Db *db, sqlite3 *old, int64_t last_id)
{
    AUTO_ROWS *tables =
        db_query(db,
                 "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
                 " AND name NOT IN ('headcounts', 'stretches')", /* which fill themselves */
                 NULL);

    db_run(db, "INSERT INTO sqlite_sequence VALUES ('jobs', ?)", VALUES(INT(last_id)));
    while (db_next_row(db, tables))
        copy_table(db, old, db_text(tables, 0), last_id);
}

static bool rebuild(const Home *home, const char *from, const char *to, Error **err)
{
    g_autoptr(sqlite3) old = NULL;

    if (sqlite3_open_v2(from, &old, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK) {
        fail(err, ERROR_SYSTEM, "cannot open %s: %s", from, sqlite3_errmsg(old));
        return error_remedy(err, "if there is no such file, start the server without --salvage");
    }
    /* With this, a file that is shorter than its header says is still read. */
    sqlite3_exec(old, "PRAGMA writable_schema = ON", NULL, NULL, NULL);
    if (!schema_knows(read_number(old, "PRAGMA user_version"), err))
        return false;

    g_autoptr(Db) db = db_open(to, err);

    if (!db || !schema_apply(db, err))
        return false;
    db_begin(db);
    copy_tables(db, old, find_last_id(home, old));
    db_script(db, mending);
    if (!lost_commits_check_running(db, home, err))
        return false;
    db_script(db, replacing_attempts);
    if (!db_commit(db, err))
        return false;
    /* Unlike the checkpoint at closing, this says if the rows did not reach the file itself. */
    db_script(db, "PRAGMA journal_mode = DELETE");
    return db_check(db, err);
}

/* The old log must be gone before the new file comes, and queue.db is never absent. */
static bool swap(const char *path, const char *rebuilt, const char *kept, Error **err)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autofree char *kept_file = g_build_filename(kept, "queue.db", NULL);
    g_autofree char *kept_log = g_strconcat(kept_file, "-wal", NULL);

    return (link(path, kept_file) == 0 && (rename(log, kept_log) == 0 || errno == ENOENT) &&
            rename(rebuilt, path) == 0) ||
           fail_errno(err, "cannot move %s to %s", path, kept);
}

char *salvage_queue(const Home *home, Error **err)
{
    g_autofree char *path = home_path(home, "queue.db");
    g_autofree char *kept = home_path(home, "damaged-XXXXXX");

    if (!g_mkdtemp(kept)) {
        fail_errno(err, "cannot create %s", kept);
        return NULL;
    }

    g_autofree char *rebuilt = g_build_filename(kept, "draft.db", NULL);

    if (rebuild(home, path, rebuilt, err) && swap(path, rebuilt, kept, err))
        return g_steal_pointer(&kept);
    unlink(rebuilt);
    rmdir(kept);
    return NULL;
}
