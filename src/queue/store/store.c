/* Opening the store, and reading and writing single jobs and attempts. */
#include <string.h>

#include "job/fields.h"
#include "job/places.h"
#include "queue/store/envfile.h"
#include "queue/store/lost_commits.h"
#include "queue/store/schema.h"
#include "queue/store/store_private.h"
#include "queue/store/wal_reserve.h"

/* A job's own row, and the one that describes it: the same, but for a member of a sweep. */
#define OWN_AND_WHOLE                                                                      \
    " FROM jobs AS own JOIN jobs AS whole ON whole.id = iif(own.sweep, own.sweep, own.id)" \
    " WHERE own.id = ?"

int64_t store_last_id(Store *store)
{
    return db_number(store->db, "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'", NULL);
}

static Watermark read_watermark(Store *store)
{
    return (Watermark){
        db_number(store->db, "SELECT value FROM settings WHERE name = 'commits'", NULL),
        store_last_id(store)};
}

/* Without a watermark, the files themselves are all that could tell of an earlier queue. */
static bool catch_up(Store *store, const Home *home, Error **err)
{
    Watermark reached;

    store->watermark_fd = watermark_open(home, &reached);
    store->has_lost_changes = reached.commits > read_watermark(store).commits;
    if (reached.commits > 0 && !store->has_lost_changes)
        return true;
    if (!lost_commits_check_running(store->db, home, err))
        return false;

    int64_t in_files = lost_commits_last_id(home);

    store_begin(store);
    db_run(store->db,
           "INSERT INTO sqlite_sequence SELECT 'jobs', 0"
           " WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'jobs')",
           NULL);
    db_run(store->db, "UPDATE sqlite_sequence SET seq = max(seq, ?, ?) WHERE name = 'jobs'",
           VALUES(INT(reached.last_id), INT(in_files)));
    if (store->has_lost_changes)
        lost_commits_restore_attempts(store->db, home);
    return store_commit(store, err);
}

static Store *open_file(const Home *home, const char *path, Error **err)
{
    Db *db = db_open(path, err);

    if (!db)
        return NULL;

    g_autoptr(Store) store = g_new(Store, 1);

    *store = (Store){db,
                     g_strdup(path),
                     home_path(home, PLACE_ENV),
                     .watermark_fd = -1,
                     .loose_keys = g_ptr_array_new_with_free_func(g_free),
                     .changed = id_list_new(),
                     .revived = id_list_new()};
    if (!schema_apply(db, err) || !catch_up(store, home, err))
        return NULL;
    if (g_mkdir_with_parents(store->env_dir, 0700) < 0) {
        fail_errno(err, "cannot create %s", store->env_dir);
        return NULL;
    }
    store_check_room(store, NULL);
    store->sequence = db_number(db, "SELECT max(last_turn) FROM headcounts", NULL);
    return db_check(db, err) ? g_steal_pointer(&store) : NULL;
}

Store *store_open(const Home *home, Error **err)
{
    g_autofree char *path = home_path(home, "queue.db");

    wal_reserve_bring_back(path);

    Store *store = open_file(home, path, err);

    if (!store)
        wal_reserve_put_back(path);
    return store;
}

void store_close(Store *store)
{
    if (store->watermark_fd >= 0)
        wal_reserve_set_aside(store->path);
    db_close(store->db);
    close_fd(&store->watermark_fd);
    g_free(store->path);
    g_free(store->env_dir);
    g_ptr_array_unref(store->loose_keys);
    g_array_unref(store->changed);
    g_array_unref(store->revived);
    g_free(store);
}

bool store_has_lost_changes(const Store *store)
{
    return store->has_lost_changes;
}

int64_t store_created_ms(Store *store)
{
    return db_number(store->db, "SELECT value FROM settings WHERE name = 'created_ms'", NULL);
}

bool store_check_room(Store *store, Error **err)
{
    return wal_reserve_top_up(store->path, store->db, err);
}

void store_begin(Store *store)
{
    db_begin(store->db);
}

static void collect_loose_files(Store *store)
{
    for (guint i = 0; i < store->loose_keys->len; i++) {
        const char *key = store->loose_keys->pdata[i];

        /* Asked this way round, a query that fails keeps the file. */
        if (db_number(store->db,
                      "SELECT NOT EXISTS (SELECT 1 FROM jobs WHERE env_key = ?1)"
                      "   AND NOT EXISTS (SELECT 1 FROM jobs WHERE origin_env_key = ?1)"
                      "   AND NOT EXISTS (SELECT 1 FROM jobs WHERE input_key = ?1)",
                      VALUES(TEXT(key))))
            envfile_remove(store->env_dir, key);
    }
    g_ptr_array_set_size(store->loose_keys, 0);
}

bool store_commit(Store *store, Error **err)
{
    Watermark mark = {0};

    if (db_has_written(store->db)) {
        db_run(store->db,
               "INSERT INTO settings VALUES ('commits', 1)"
               " ON CONFLICT DO UPDATE SET value = value + 1",
               NULL);
        mark = read_watermark(store);
    }
    if (!db_commit(store->db, err))
        return false;
    if (mark.commits)
        watermark_save(store->watermark_fd, &mark);
    store->committed_counters = store->counters;
    return true;
}

QueueCounters *store_counters(Store *store)
{
    return &store->counters;
}

bool store_end(Store *store, Error **err)
{
    db_rollback(store->db);
    store->counters = store->committed_counters;
    g_array_set_size(store->revived, 0);

    bool sound = db_check(store->db, err);

    collect_loose_files(store);
    return db_check(store->db, err) && sound;
}

GArray *store_take_changed(Store *store)
{
    GArray *changed = store->changed;

    store->changed = id_list_new();
    return changed;
}

GArray *store_revived(Store *store)
{
    return store->revived;
}

int64_t store_next_sequence(Store *store)
{
    return ++store->sequence;
}

/* Consumes the object. */
static char *encode_without_env(json_t *taken)
{
    g_autoptr(json_t) object = taken;

    json_object_del(object, "env");
    return json_format(object);
}

char *store_encode_spec(const Spec *spec)
{
    return encode_without_env(spec_to_brief_json(spec));
}

char *store_encode_origin(const Origin *origin)
{
    Origin without_env = *origin;

    without_env.env = without_env.real_paths = NULL;
    without_env.input = without_env.real_job_dir = without_env.code.patch = NULL;
    return encode_without_env(origin_to_json(&without_env));
}

bool store_save_env(Store *store, GStrv env, const char **key, Error **err)
{
    char *saved = env && *env ? envfile_save(store->env_dir, (const char **)env, err) : NULL;

    if (saved)
        g_ptr_array_add(store->loose_keys, saved);
    *key = saved;
    return saved || !env || !*env;
}

bool store_insert(Store *store, Job *job, const Origin *origin, const char *token, Error **err)
{
    const char *env_key;
    const char *origin_env_key;
    const char *input_key;
    /* The patch is as private as the input, and shares its file. */
    char *patch = origin->code.patch;
    char *input[] = {patch && !origin->input ? "" : origin->input, patch, NULL};

    if (!store_save_env(store, job->spec->env, &env_key, err) ||
        !store_save_env(store, origin->env, &origin_env_key, err) ||
        !store_save_env(store, input, &input_key, err))
        return false;

    g_autofree char *need = resources_encode(job->need);
    g_autofree char *spec = store_encode_spec(job->spec);
    g_autofree char *from = store_encode_origin(origin);

    job->id = db_number(
        store->db,
        "INSERT INTO jobs (token, owner, name, need, submitted_ms, env_key, origin_env_key, origin,"
        "  spec, needs_staging, snapshot, submission_id, members, span_ms, input_key,"
        "  resumed_snapshot,"
        "  state, priority, turn, held, blocked, in_line, attempts, retries_used, preemptions,"
        "  stop_requested, notify_due, ended_ms)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
        "  '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)"
        " RETURNING id",
        VALUES(TEXT(token), INT(job->owner), TEXT(job->spec->name), TEXT(need),
               INT(job->submitted_ms), TEXT(env_key), TEXT(origin_env_key), TEXT(from), TEXT(spec),
               INT(job_needs_staging(job)), TEXT(origin->snapshot), TEXT(job->submission_id),
               INT(job->members), INT(job_span_ms(job)), TEXT(input_key),
               TEXT(origin->resumes.snapshot)));
    store_update(store, job);
    return true;
}

void store_update(Store *store, const Job *job)
{
    g_autofree char *outcome = db_encode_outcome(&job->outcome, job->ended_ms);

    g_array_append_val(store->changed, job->id);
    db_run(store->db,
           "UPDATE jobs SET state = ?, priority = ?, turn = ?, held = ?, blocked = ?, in_line = ?,"
           "  attempts = ?, retries_used = ?, preemptions = ?, stop_requested = ?, notify_due = ?,"
           "  notify_error = ?, ended_ms = ?, outcome = ?, gated = ?, job_dir = ?, lacks = ?,"
           "  resume_ms = ?, preemptible = ?, displaced_by = ?, skipped = ? WHERE id = ?",
           VALUES(TEXT(state_name(job->state)), INT(job->priority), INT(job->sequence),
                  INT(job->held), INT(job->blocked), INT(job_is_in_line(job)), INT(job->attempts),
                  INT(job->retries_used), INT(job->preemptions), INT(job->stop_requested),
                  INT(job->notify_due), TEXT(job->notify_error), INT(job->ended_ms), TEXT(outcome),
                  INT(job->throttled), TEXT(job->job_dir), INT(job->lacks), INT(job->resume_ms),
                  INT(job->spec->preemptible), INT(job->displaced_by), INT(job->skipped),
                  INT(job->id)));
}

void store_update_need(Store *store, const Job *job)
{
    g_autofree char *need = resources_encode(job->need);

    db_run(store->db, "UPDATE jobs SET need = ? WHERE id = ?", VALUES(TEXT(need), INT(job->id)));
}

void store_forget(Store *store, int64_t first_id, int64_t last_id)
{
    const DbValue *range = VALUES(INT(first_id), INT(last_id));

    db_run(store->db, "INSERT OR REPLACE INTO spent " SELECT_ATTEMPTS " WHERE job BETWEEN ? AND ?",
           range);
    db_run(store->db,
           "UPDATE jobs SET lacks = needs FROM (SELECT job, needs FROM dependencies"
           "  CROSS JOIN jobs ON id = needs WHERE needs BETWEEN ? AND ? AND state != 'succeeded'"
           "  AND NOT any_ending)"
           " WHERE id = job",
           range);
    db_run(store->db, "DELETE FROM attempts WHERE job BETWEEN ? AND ?", range);
    db_run(store->db, "DELETE FROM dependencies WHERE needs BETWEEN ? AND ?", range);
}

void store_delete(Store *store, int64_t id)
{
    store_forget(store, id, id);

    AUTO_ROWS *rows = db_query(
        store->db, "DELETE FROM jobs WHERE id = ? RETURNING env_key, origin_env_key, input_key",
        VALUES(INT(id)));

    g_array_append_val(store->changed, id);
    while (db_next_row(store->db, rows))
        for (int column = 0; column < 3; column++)
            if (db_text(rows, column))
                g_ptr_array_add(store->loose_keys, g_strdup(db_text(rows, column)));
    db_run(store->db, "DELETE FROM dependencies WHERE job = ?", VALUES(INT(id)));
    db_run(store->db, "DELETE FROM uses WHERE job = ?", VALUES(INT(id)));
}

static Spec *decode_spec(const char *text)
{
    g_autoptr(json_t) object = json_parse(text, strlen(text), NULL);

    return object ? spec_from_json(object, NULL) : NULL;
}

Job *store_load(Store *store, int64_t id)
{
    AUTO_ROWS *row = db_query(
        store->db,
        "SELECT own.owner, whole.spec, own.need, own.submitted_ms, own.state, own.priority,"
        "  own.turn, own.held, own.blocked, own.attempts, own.retries_used, own.preemptions,"
        "  own.stop_requested, own.ended_ms, own.outcome, own.notify_due, own.notify_error,"
        "  whole.snapshot, own.submission_id, own.members, own.sweep, own.gated, own.spec,"
        "  own.job_dir, whole.lacks, own.resume_ms, own.displaced_by, own.skipped,"
        "  own.resumed_snapshot" OWN_AND_WHOLE,
        VALUES(INT(id)));

    if (!db_next_row(store->db, row))
        return NULL;

    g_autoptr(Job) job = g_new(Job, 1);

    *job = (Job){
        .id = id,
        .owner = (uid_t)db_int(row, 0),
        .spec = decode_spec(db_text(row, 1)),
        .need = resources_decode(db_text(row, 2)),
        .submitted_ms = db_int(row, 3),
        .state = state_from_name(db_text(row, 4)),
        .priority = db_int(row, 5),
        .sequence = db_int(row, 6),
        .held = db_int(row, 7),
        .blocked = db_int(row, 8),
        .attempts = (int)db_int(row, 9),
        .retries_used = (int)db_int(row, 10),
        .preemptions = (int)db_int(row, 11),
        .stop_requested = db_int(row, 12),
        .ended_ms = db_int(row, 13),
        .outcome = db_decode_outcome(db_text(row, 14)),
        .notify_due = db_int(row, 15),
        .notify_error = g_strdup(db_text(row, 16)),
        .snapshot = g_strdup(db_text(row, 17)),
        .submission_id = g_strdup(db_text(row, 18)),
        .members = db_int(row, 19),
        .sweep = db_int(row, 20),
        .throttled = db_int(row, 21),
        .job_dir = g_strdup(db_text(row, 23)),
        .lacks = db_int(row, 24),
        .resume_ms = db_int(row, 25),
        .displaced_by = db_int(row, 26),
        .skipped = (JobSkip)db_int(row, 27),
        .resumed_snapshot = g_strdup(db_text(row, 28)),
    };
    if (!job->spec || !job->spec->name || !job->spec->command || job->state == STATE_INVALID) {
        db_damaged(store->db, "a job's description cannot be read");
        return NULL;
    }
    if (job->sweep) {
        job->values = db_decode_list(db_text(row, 22));
        job_become_member(job);
    }
    return g_steal_pointer(&job);
}

static GStrv load_env(Store *store, const char *key, Error **err)
{
    return key ? envfile_load(store->env_dir, key, err) : g_new0(char *, 1);
}

bool store_load_env(Store *store, Job *job, Error **err)
{
    AUTO_ROWS *row =
        db_query(store->db, "SELECT whole.env_key" OWN_AND_WHOLE, VALUES(INT(job->id)));

    g_strfreev(job->spec->env);
    job->spec->env = load_env(store, db_next_row(store->db, row) ? db_text(row, 0) : NULL, err);
    return job->spec->env != NULL;
}

Origin *store_load_origin(Store *store, int64_t id, Error **err)
{
    AUTO_ROWS *row = db_query(
        store->db, "SELECT whole.origin, whole.origin_env_key, whole.input_key" OWN_AND_WHOLE,
        VALUES(INT(id)));
    const char *text = db_next_row(store->db, row) ? db_text(row, 0) : "";
    g_autoptr(json_t) object = json_parse(text, strlen(text), err);

    if (!object)
        return NULL;
    json_object_set_new(object, "env", json_array());

    g_autoptr(Origin) origin = origin_from_json(object, err);

    if (!origin)
        return NULL;
    g_strfreev(origin->env);
    origin->env = load_env(store, db_text(row, 1), err);

    g_auto(GStrv) input = origin->env ? load_env(store, db_text(row, 2), err) : NULL;

    if (!input)
        return NULL;
    origin->code.patch = input[0] ? g_strdup(input[1]) : NULL;
    origin->input = input[0] && *input[0] ? g_strdup(input[0]) : NULL;
    return g_steal_pointer(&origin);
}

void store_save_attempt(Store *store, const StoredAttempt *attempt)
{
    g_autofree char *devices = db_encode_list(attempt->devices);
    g_autofree char *notes = db_encode_list(attempt->notes);
    g_autofree char *hosts = attempt->hosts ? db_encode_list(attempt->hosts) : NULL;
    g_autofree char *outcome = db_encode_outcome(&attempt->outcome, attempt->ended_ms);

    db_run(store->db,
           "INSERT OR REPLACE INTO attempts (job, number, boot_id, devices, memory_limit,"
           "  started_ms, ended_ms, outcome, notes, image, runtime, handle, cluster_id, hosts,"
           "  used, used_from_ms, used_to_ms, code)"
           " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           VALUES(INT(attempt->job_id), INT(attempt->number), TEXT(attempt->boot_id), TEXT(devices),
                  TEXT(attempt->memory_limit), INT(attempt->started_ms), INT(attempt->ended_ms),
                  TEXT(outcome), TEXT(notes), TEXT(attempt->image), TEXT(attempt->runtime),
                  TEXT(attempt->handle), TEXT(attempt->cluster_id), TEXT(hosts),
                  TEXT(attempt->used), INT(attempt->used_from_ms), INT(attempt->used_to_ms),
                  TEXT(attempt->code)));
}

void store_save_attempt_code(Store *store, int64_t job_id, int number, const char *code)
{
    if (code)
        db_run(store->db, "UPDATE attempts SET code = ? WHERE job = ? AND number = ?",
               VALUES(TEXT(code), INT(job_id), INT(number)));
}

void store_delete_attempt(Store *store, int64_t job_id, int number)
{
    db_run(store->db, "DELETE FROM attempts WHERE job = ? AND number = ?",
           VALUES(INT(job_id), INT(number)));
}

StoredAttempt *store_load_attempt(Store *store, int64_t job_id, int number)
{
    AUTO_ROWS *row =
        db_query(store->db,
                 "SELECT boot_id, devices, memory_limit, started_ms, ended_ms, outcome, notes,"
                 "  image, runtime, handle, cluster_id, hosts, used, used_from_ms, used_to_ms,"
                 "  code FROM attempts WHERE job = ? AND number = ?",
                 VALUES(INT(job_id), INT(number)));

    if (!db_next_row(store->db, row))
        return NULL;

    StoredAttempt *attempt = g_new(StoredAttempt, 1);

    *attempt = (StoredAttempt){
        .job_id = job_id,
        .number = number,
        .boot_id = g_strdup(db_text(row, 0)),
        .devices = db_decode_list(db_text(row, 1)),
        .memory_limit = g_strdup(db_text(row, 2)),
        .started_ms = db_int(row, 3),
        .ended_ms = db_int(row, 4),
        .outcome = db_decode_outcome(db_text(row, 5)),
        .notes = db_decode_list(db_text(row, 6)),
        .image = g_strdup(db_text(row, 7)),
        .runtime = g_strdup(db_text(row, 8)),
        .handle = g_strdup(db_text(row, 9)),
        .cluster_id = g_strdup(db_text(row, 10)),
        .hosts = db_text(row, 11) ? db_decode_list(db_text(row, 11)) : NULL,
        .used = g_strdup(db_text(row, 12)),
        .used_from_ms = db_int(row, 13),
        .used_to_ms = db_int(row, 14),
        .code = g_strdup(db_text(row, 15)),
    };
    return attempt;
}

Resources *store_load_counts(Store *store)
{
    AUTO_ROWS *row = db_query(store->db, "SELECT value FROM settings WHERE name = 'counts'", NULL);

    return resources_decode(db_next_row(store->db, row) ? db_text(row, 0) : "");
}

void store_save_counts(Store *store, const Resources *counts)
{
    g_autofree char *text = resources_encode(counts);

    db_run(store->db, "INSERT OR REPLACE INTO settings VALUES ('counts', ?)", VALUES(TEXT(text)));
}
