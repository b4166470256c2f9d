#include "queue/store/members.h"

#include "queue/store/store_private.h"

/* The conditions of indexes, which must be repeated for SQLite to use them. */
#define UNENDED "jobs INDEXED BY jobs_of_sweep WHERE sweep = ?1 AND sweep > 0 AND ended_ms = 0"
#define THROTTLED                                                                    \
    "jobs INDEXED BY jobs_throttled WHERE sweep = ?1 AND sweep > 0 AND ended_ms = 0" \
    " AND gated = 1 AND NOT held"

void members_insert(Store *store, const Job *sweep, char **axes, const SweepGrid *grid,
                    int64_t open)
{
    g_autofree char *need = resources_encode(sweep->need);
    g_autofree char *text = db_encode_list(axes);

    db_run(store->db, "INSERT INTO grids VALUES (?, ?)", VALUES(INT(sweep->id), TEXT(text)));
    for (int64_t index = 0; index < grid->size; index++) {
        g_auto(GStrv) list = grid_member(grid, index);
        g_autofree char *values = db_encode_list(list);
        g_autofree char *name = job_member_name(sweep->spec, index);

        db_run(store->db,
               "INSERT INTO jobs (id, sweep, owner, name, need, submitted_ms, spec, needs_staging,"
               "  priority, turn, gated, in_line, span_ms, origin, state, held, blocked, attempts,"
               "  retries_used, preemptions, stop_requested, notify_due, ended_ms)"
               " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
               "  '', 'queued', 0, 0, 0, 0, 0, 0, 0, 0)",
               VALUES(INT(sweep->id + 1 + index), INT(sweep->id), INT(sweep->owner), TEXT(name),
                      TEXT(need), INT(sweep->submitted_ms), TEXT(values),
                      INT(job_needs_staging(sweep)), INT(sweep->priority),
                      INT(store_next_sequence(store)), INT(index >= open), INT(index < open),
                      INT(job_span_ms(sweep))));
    }
}

GStrv members_load_axes(Store *store, const Job *sweep)
{
    AUTO_ROWS *row =
        db_query(store->db, "SELECT axes FROM grids WHERE sweep = ?", VALUES(INT(sweep->id)));

    return db_decode_list(db_next_row(store->db, row) ? db_text(row, 0) : "");
}

GArray *members_states(Store *store, const Job *sweep)
{
    GArray *states = id_list_new();
    AUTO_ROWS *rows =
        db_query(store->db, "SELECT state FROM jobs WHERE id > ?1 AND id <= ?1 + ?2 ORDER BY id",
                 VALUES(INT(sweep->id), INT(sweep->members)));

    while (db_next_row(store->db, rows))
        g_array_append_vals(states, &(int64_t){state_from_name(db_text(rows, 0))}, 1);
    return states;
}

int64_t members_count(Store *store, const Job *sweep, JobState state)
{
    return db_number(store->db, "SELECT count(*) FROM jobs WHERE state = ? AND sweep = ?",
                     VALUES(TEXT(state_name(state)), INT(sweep->id)));
}

MemberCounts sweep_count_members(Store *store, const Job *sweep)
{
    MemberCounts counts = {.of[STATE_SUCCEEDED] = sweep->members};

    for (JobState state = STATE_QUEUED; state < STATE_COUNT; state++) {
        if (state == STATE_SUCCEEDED || state == STATE_RUNNING)
            continue;
        counts.of[state] = members_count(store, sweep, state);
        counts.of[STATE_SUCCEEDED] -= counts.of[state];
    }
    return counts;
}

char *member_counts_describe(const MemberCounts *counts, const Job *sweep)
{
    static const JobState others[] = {STATE_FAILED, STATE_STOPPED, STATE_STARTING};
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRId64 " of %" PRId64 " succeeded", counts->of[STATE_SUCCEEDED],
                    sweep->members);
    for (const JobState *state = others; state < others + G_N_ELEMENTS(others); state++)
        if (counts->of[*state] > 0)
            g_string_append_printf(text, ", %" PRId64 " %s", counts->of[*state],
                                   *state == STATE_STARTING ? "running" : state_name(*state));
    return g_string_free(text, false);
}

int64_t members_first(Store *store, const Job *sweep, JobState state)
{
    return db_number(store->db, "SELECT min(+id) FROM jobs WHERE state = ? AND sweep = ?",
                     VALUES(TEXT(state_name(state)), INT(sweep->id)));
}

int64_t members_next(Store *store, const Job *sweep)
{
    return db_number(store->db,
                     "SELECT id FROM " UNENDED " ORDER BY gated, priority DESC, turn LIMIT 1",
                     VALUES(INT(sweep->id)));
}

bool members_have_ended(Store *store, const Job *sweep)
{
    return db_number(store->db, "SELECT NOT EXISTS (SELECT 1 FROM " UNENDED ")",
                     VALUES(INT(sweep->id)));
}

GArray *members_list(Store *store, const Job *sweep, JobState state, int64_t after, int64_t limit)
{
    return db_numbers(
        store->db,
        "SELECT id FROM jobs WHERE id > ?1 AND id <= ?2 AND (?3 IS NULL OR +state = ?3)"
        " ORDER BY id LIMIT ?4",
        VALUES(INT(MAX(after, sweep->id)), INT(sweep->id + sweep->members),
               TEXT(state ? state_name(state) : NULL), INT(limit)));
}

GArray *members_followed(Store *store, const Job *sweep)
{
    return db_numbers(
        store->db, "SELECT DISTINCT needs FROM dependencies WHERE needs > ?1 AND needs <= ?1 + ?2",
        VALUES(INT(sweep->id), INT(sweep->members)));
}

/* For a statement that returns the ids of what it has changed. Returns how many those are. */
static int64_t change(Store *store, const char *sql, const DbValue *values)
{
    g_autoptr(GArray) ids = db_numbers(store->db, sql, values);

    g_array_append_vals(store->changed, ids->data, ids->len);
    return ids->len;
}

void members_regulate(Store *store, const Job *sweep)
{
    if (sweep->held || sweep->blocked) {
        change(store,
               "UPDATE jobs SET gated = 1, in_line = 0 WHERE id IN"
               " (SELECT id FROM " UNENDED " AND gated = 0 AND +state = 'queued') RETURNING id",
               VALUES(INT(sweep->id)));
        return;
    }

    int64_t most = sweep->spec->max_running;
    int64_t under_way =
        most ? db_number(store->db, "SELECT count(*) FROM " UNENDED " AND gated = 0 AND NOT held",
                         VALUES(INT(sweep->id)))
             : 0;

    change(
        store,
        "UPDATE jobs SET gated = 0, in_line = NOT resume_ms WHERE id IN (SELECT id FROM " THROTTLED
        " ORDER BY priority DESC, turn LIMIT ?2) RETURNING id",
        VALUES(INT(sweep->id), INT(most ? MAX(most - under_way, 0) : -1)));
}

static void end_queued(Store *store, const Job *sweep, JobState state, const Outcome *outcome,
                       bool skips)
{
    int64_t now_ms = wall_clock_ms();
    g_autofree char *text = db_encode_outcome(outcome, now_ms);

    store->counters.jobs_ended[state] += change(
        store,
        "UPDATE jobs SET state = ?2, ended_ms = ?3, outcome = ?4, held = 0, gated = 0,"
        "  in_line = 0, resume_ms = 0, skipped = iif(held, ?5, ?6)"
        " WHERE state = 'queued' AND sweep = ?1 RETURNING id",
        VALUES(INT(sweep->id), TEXT(state_name(state)), INT(now_ms), TEXT(text),
               INT(skips ? SKIPPED_WHILE_HELD : NOT_SKIPPED), INT(skips ? SKIPPED : NOT_SKIPPED)));
}

void members_stop_queued(Store *store, const Job *sweep, const Outcome *outcome)
{
    end_queued(store, sweep, STATE_STOPPED, outcome, false);
}

void members_skip_queued(Store *store, const Job *sweep, const Outcome *outcome)
{
    end_queued(store, sweep, STATE_FAILED, outcome, true);
}

int64_t members_requeue(Store *store, const Job *sweep)
{
    return change(store,
                  "UPDATE jobs SET displaced_by = iif(displaced_by, displaced_by, ?)"
                  " WHERE state = 'starting' AND sweep = ? RETURNING id",
                  VALUES(INT(DISPLACED_BY_HAND), INT(sweep->id)));
}

void members_ask_to_stop(Store *store, const Job *sweep)
{
    change(store,
           "UPDATE jobs SET stop_requested = 1 WHERE state = 'starting' AND sweep = ? RETURNING id",
           VALUES(INT(sweep->id)));
}

void members_prioritise(Store *store, const Job *sweep)
{
    change(store,
           "UPDATE jobs SET priority = ?2 WHERE id IN (SELECT id FROM " UNENDED ") RETURNING id",
           VALUES(INT(sweep->id), INT(sweep->priority)));
}

int64_t members_retry(Store *store, const Job *sweep, bool only_skipped)
{
    int64_t last_sequence = store->sequence;

    store->sequence += sweep->members;
    return change(
        store,
        "UPDATE jobs SET state = 'queued', gated = 1, turn = ?2 + id - ?1, priority = ?3,"
        "  retries_used = 0, preemptions = 0, ended_ms = 0, outcome = NULL, skipped = 0,"
        "  held = ?4 AND skipped = ?5"
        " WHERE state IN ('failed', 'stopped') AND sweep = ?1 AND (skipped OR NOT ?4) RETURNING id",
        VALUES(INT(sweep->id), INT(last_sequence), INT(sweep->priority), INT(only_skipped),
               INT(SKIPPED_WHILE_HELD)));
}

void members_delete(Store *store, const Job *sweep)
{
    const DbValue *range = VALUES(INT(sweep->id + 1), INT(sweep->id + sweep->members));

    store_forget(store, sweep->id + 1, sweep->id + sweep->members);
    change(store, "DELETE FROM jobs WHERE id BETWEEN ? AND ? RETURNING id", range);
    db_run(store->db, "DELETE FROM grids WHERE sweep = ?", VALUES(INT(sweep->id)));
}
