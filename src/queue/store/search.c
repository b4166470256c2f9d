/* The store's questions about many jobs. Each is answered from an index, or in bounded steps. */
#include <inttypes.h>
#include <string.h>

#include "queue/store/store_private.h"

enum {
    HISTORY_STEP = 10000,
};

char *id_list_format(const GArray *ids)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < ids->len; i++)
        g_string_append_printf(text, "%s%" PRId64, i ? " " : "", id_at(ids, i));
    return g_string_free(text, false);
}

int64_t store_find_token(Store *store, const char *token)
{
    return db_number(store->db, "SELECT id FROM jobs WHERE token = ?", VALUES(TEXT(token)));
}

int64_t store_find_submission(Store *store, const char *submission_id)
{
    return db_number(store->db, "SELECT id FROM jobs WHERE submission_id = ?",
                     VALUES(TEXT(submission_id)));
}

int64_t store_find_newest(Store *store, const char *name, uid_t owner_first)
{
    return db_number(
        store->db,
        "SELECT ifnull((SELECT id FROM jobs WHERE name = ?1 AND owner = ?2 ORDER BY id DESC),"
        "  (SELECT max(id) FROM jobs WHERE name = ?1))",
        VALUES(TEXT(name), INT(owner_first)));
}

#define SUM_WHERE "SELECT sum(jobs) FROM headcounts WHERE "

int64_t job_count_in(Store *store, JobState state)
{
    return db_number(store->db, SUM_WHERE "kind != 'sweep' AND state = ?",
                     VALUES(TEXT(state_name(state))));
}

int64_t job_count_unfinished(Store *store)
{
    return job_count_in(store, STATE_QUEUED) + job_count_in(store, STATE_STARTING);
}

int64_t job_count_listed(Store *store)
{
    return db_number(store->db, SUM_WHERE "kind != 'member'", NULL);
}

int64_t job_count_ended(Store *store)
{
    return db_number(store->db,
                     SUM_WHERE "kind != 'member' AND state NOT IN ('queued', 'starting')", NULL);
}

GArray *store_list_after(Store *store, int64_t after_id, int64_t limit)
{
    return db_numbers(store->db,
                      "SELECT id FROM jobs WHERE id > ? AND sweep = 0 ORDER BY id LIMIT ?",
                      VALUES(INT(after_id), INT(limit)));
}

GArray *store_list_submissions(Store *store, int64_t after_id, int64_t limit)
{
    return db_numbers(
        store->db,
        "SELECT id FROM jobs WHERE id > ? AND +submission_id IS NOT NULL ORDER BY id LIMIT ?",
        VALUES(INT(after_id), INT(limit)));
}

GArray *store_list_queued(Store *store, int64_t skip, int64_t limit)
{
    return db_numbers(store->db,
                      "SELECT id FROM jobs WHERE state = 'queued' AND sweep = 0 AND ended_ms = 0"
                      " AND id NOT IN (SELECT sweep FROM jobs WHERE state = 'starting')"
                      " ORDER BY priority DESC, turn LIMIT ? OFFSET ?",
                      VALUES(INT(limit), INT(skip)));
}

GArray *store_list_to_stage(Store *store, int64_t limit)
{
    return db_numbers(store->db,
                      "SELECT id FROM jobs WHERE in_line AND needs_staging"
                      " ORDER BY priority DESC, turn LIMIT ?",
                      VALUES(INT(limit)));
}

GArray *store_list_to_prefetch(Store *store, int64_t limit)
{
    return db_numbers(store->db,
                      "SELECT id FROM jobs WHERE blocked AND needs_staging AND NOT held"
                      " ORDER BY turn LIMIT ?",
                      VALUES(INT(limit)));
}

GArray *store_list_paused(Store *store)
{
    return db_numbers(store->db, "SELECT id FROM jobs WHERE resume_ms > 0", NULL);
}

int64_t store_next_resume_ms(Store *store)
{
    return db_number(store->db, "SELECT min(resume_ms) FROM jobs WHERE resume_ms > 0", NULL);
}

GArray *store_list_active(Store *store)
{
    return db_numbers(store->db, "SELECT id FROM jobs WHERE state = 'starting' ORDER BY +id", NULL);
}

GArray *store_list_active_listed(Store *store)
{
    return db_numbers(
        store->db,
        "SELECT DISTINCT iif(sweep, sweep, id) FROM jobs WHERE state = 'starting' ORDER BY 1",
        NULL);
}

GArray *store_list_ended(Store *store, int64_t limit)
{
#define NEWEST(state)                                                        \
    "SELECT * FROM (SELECT id, ended_ms FROM jobs WHERE state = '" state "'" \
    " AND sweep = 0 ORDER BY ended_ms DESC LIMIT ?1)"

    /* clang-format off */
    return db_numbers(store->db,
                      "SELECT id FROM ("
                      NEWEST("succeeded") " UNION ALL " NEWEST("failed") " UNION ALL " NEWEST("stopped")
                      " ORDER BY ended_ms DESC, id DESC LIMIT ?1) ORDER BY ended_ms, id",
                      VALUES(INT(limit)));
    /* clang-format on */
}

/* The index has them in order only within a state. */
#define IN_STATE(state)                                                                           \
    "SELECT * FROM (SELECT id, ended_ms, members, notify_due FROM jobs"                           \
    "  WHERE state = '" state "' AND sweep = 0 AND ended_ms >= ?1 AND (ended_ms > ?1 OR id > ?2)" \
    "  ORDER BY ended_ms, id LIMIT ?3)"

GArray *store_list_oldest_ended(Store *store, const EndedJob *after, int64_t limit)
{
    GArray *oldest = g_array_new(false, false, sizeof(EndedJob));
    /* clang-format off */
    AUTO_ROWS *rows = db_query(store->db,
        "SELECT id, ended_ms, members, notify_due OR EXISTS ("
        "  SELECT 1 FROM dependencies CROSS JOIN jobs AS follower ON follower.id = job"
        "  WHERE needs BETWEEN ended.id AND ended.id + ended.members AND follower.ended_ms = 0)"
        " FROM (" IN_STATE("succeeded") " UNION ALL " IN_STATE("failed")
        "  UNION ALL " IN_STATE("stopped") ") AS ended ORDER BY ended_ms, id LIMIT ?3",
        VALUES(INT(after->ended_ms), INT(after->id), INT(limit)));
    /* clang-format on */

    while (db_next_row(store->db, rows)) {
        EndedJob ended = {db_int(rows, 0), db_int(rows, 1), db_int(rows, 2), db_int(rows, 3)};

        g_array_append_val(oldest, ended);
    }
    return oldest;
}

GArray *store_list_to_notify(Store *store, int64_t limit)
{
    return db_numbers(store->db, "SELECT id FROM jobs WHERE notify_due ORDER BY id LIMIT ?",
                      VALUES(INT(limit)));
}

GArray *store_list_unmet(Store *store, int64_t id)
{
    return db_numbers(store->db,
                      "SELECT needs FROM dependencies CROSS JOIN jobs ON id = needs"
                      " WHERE job = ? AND state != 'succeeded'",
                      VALUES(INT(id)));
}

GArray *store_list_failed_before(Store *store, int64_t id, int64_t limit)
{
    return db_numbers(store->db,
                      "WITH RECURSIVE chain (link) AS (VALUES (?1) UNION"
                      "  SELECT needs FROM chain CROSS JOIN dependencies ON job = link"
                      "  CROSS JOIN jobs ON id = needs WHERE state IN ('failed', 'stopped')"
                      "  LIMIT ?2 + 1)"
                      " SELECT link FROM chain WHERE link != ?1 ORDER BY link",
                      VALUES(INT(id), INT(limit)));
}

GArray *store_list_namesakes(Store *store, const Job *job, int64_t limit)
{
    return db_numbers(
        store->db,
        "SELECT id FROM jobs WHERE name = ? AND owner = ? AND id != ? AND ended_ms = 0"
        " ORDER BY id LIMIT ?",
        VALUES(TEXT(job->spec->name), INT(job->owner), INT(job->id), INT(limit)));
}

GArray *store_list_dependents(Store *store, int64_t id)
{
    return db_numbers(store->db,
                      "SELECT job FROM dependencies CROSS JOIN jobs ON id = job"
                      " WHERE needs = ? AND state = 'queued'",
                      VALUES(INT(id)));
}

static bool has_words(const char *text, char **words)
{
    for (; words && *words; words++)
        if (!strcasestr(text, *words))
            return false;
    return true;
}

GArray *store_search_history(Store *store, const HistoryQuery *query, int64_t *next)
{
    int64_t before = MIN(query->before, store_last_id(store) + 1);
    GArray *ids = id_list_new();
    AUTO_ROWS *rows = db_query(
        store->db,
        "SELECT id, name || ' ' || ifnull(submission_id, '') || ' ' ||"
        "  ifnull(json_extract(spec, '$.command'), '') FROM jobs"
        " WHERE id < ?1 AND id >= ?2 AND ended_ms > 0 AND sweep = 0 AND (?3 IS NULL OR +state = ?3)"
        "  AND (?4 IS NULL OR ifnull(json_extract(spec, '$.pool'), ?5) = ?4) ORDER BY id DESC",
        VALUES(INT(before), INT(before - HISTORY_STEP),
               TEXT(query->state ? state_name(query->state) : NULL), TEXT(query->pool),
               TEXT(query->local_pool)));

    *next = before - HISTORY_STEP > 1 ? before - HISTORY_STEP : 0;
    while (db_next_row(store->db, rows)) {
        int64_t id = db_int(rows, 0);

        if (!has_words(db_text(rows, 1), query->words))
            continue;
        if (ids->len == query->limit) {
            *next = id + 1;
            break;
        }
        g_array_append_val(ids, id);
    }
    return ids;
}

bool store_is_snapshot_unused(Store *store, const char *key)
{
    return db_number(store->db,
                     "SELECT NOT EXISTS (SELECT 1 FROM jobs WHERE snapshot = ?1)"
                     " AND NOT EXISTS (SELECT 1 FROM jobs WHERE resumed_snapshot = ?1)",
                     VALUES(TEXT(key)));
}

void store_fill_allocator(Store *store, Allocator *allocator)
{
    AUTO_ROWS *rows = db_query(store->db,
                               "SELECT id, name, need, devices, started_ms, sweep, owner,"
                               "  iif(span_ms, started_ms + span_ms, 0), hosts FROM jobs"
                               " CROSS JOIN attempts ON job = id AND number = attempts"
                               " WHERE state = 'starting'",
                               NULL);

    while (db_next_row(store->db, rows)) {
        Resources *need = resources_decode(db_text(rows, 2));
        const char *hosts = need->hosts ? db_text(rows, 8) : NULL;

        allocator_add(allocator, (Allocation){.job_id = db_int(rows, 0),
                                              .job_name = g_strdup(db_text(rows, 1)),
                                              .need = need,
                                              .devices = db_decode_list(db_text(rows, 3)),
                                              .since_ms = db_int(rows, 4),
                                              .sweep = db_int(rows, 5),
                                              .owner = (uid_t)db_int(rows, 6),
                                              .ends_ms = db_int(rows, 7),
                                              .hosts = hosts ? db_decode_list(hosts) : NULL});
    }
}

#define MS_IN_HOUR 3.6e6

static int compare_usage(const void *a, const void *b)
{
    const Usage *left = a;
    const Usage *right = b;

    if (left->owner != right->owner)
        return left->owner < right->owner ? -1 : 1;
    if (!g_str_equal(left->pool, right->pool))
        return strcmp(left->pool, right->pool);
    return strcmp(left->resource, right->resource);
}

static void add_usage(GArray *list, uid_t owner, const char *pool, const Resource *held, int64_t ms)
{
    Usage usage = {owner, .hours = (double)held->amount / AMOUNT_ONE * (double)ms / MS_IN_HOUR};
    guint at;

    g_strlcpy(usage.pool, pool ? pool : "", sizeof usage.pool);
    g_strlcpy(usage.resource, held->name, sizeof usage.resource);
    if (g_array_binary_search(list, &usage, compare_usage, &at)) {
        g_array_index(list, Usage, at).hours += usage.hours;
        return;
    }
    g_array_append_val(list, usage);
    g_array_sort(list, compare_usage);
}

GArray *store_list_usage(Store *store, int64_t from_ms, int64_t now_ms)
{
    GArray *list = g_array_new(false, false, sizeof(Usage));
    /* A clock that was set back can leave an attempt that ends before it starts. */
    AUTO_ROWS *rows = db_query(
        store->db,
        "SELECT owner, need, sum(max(iif(ended_ms, ended_ms, ?2) - max(started_ms, ?1), 0))"
        " FROM (" SELECT_ATTEMPTS " UNION ALL SELECT * FROM spent)"
        " WHERE ended_ms = 0 OR ended_ms > ?1 GROUP BY owner, need",
        VALUES(INT(from_ms), INT(now_ms)));

    while (db_next_row(store->db, rows)) {
        g_autoptr(Resources) need = resources_decode(db_text(rows, 1));
        const char *tpu = tpu_of_need(need);
        const char *pool = pool_of_need(need);

        for (size_t i = pool ? 1 : 0; i < need->count; i++)
            if (g_strcmp0(need->items[i].name, tpu) != 0)
                add_usage(list, (uid_t)db_int(rows, 0), pool, &need->items[i], db_int(rows, 2));
    }
    return list;
}
