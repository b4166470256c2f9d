#include "queue/store/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "queue/store/store_private.h"

typedef struct {
    const Selector *selector;
    Selected *selected;

    /* The sweep whose members are being read, if its id is not 0. */
    JobSummary sweep;
    int64_t passed;
    guint chosen_before;
    guint unfit_before;
} SelectionScan;

void selector_clear(Selector *selector)
{
    g_strfreev(selector->names);
    g_strfreev(selector->values);
}

Selected selected_new(void)
{
    return (Selected){id_list_new(), id_list_new(), id_list_new()};
}

void selected_clear(Selected *selected)
{
    g_array_unref(selected->chosen);
    g_array_unref(selected->unfit);
    g_array_unref(selected->partial);
}

/* A name may have brackets of its own, as each member's has. */
static bool matches_any(char **globs, const char *name)
{
    for (; *globs; globs++)
        if (g_str_equal(*globs, name) || fnmatch(*globs, name, 0) == 0)
            return true;
    return false;
}

static bool has_name(char **globs, const char *name, bool is_member)
{
    const char *index = is_member ? strrchr(name, '[') : NULL;
    g_autofree char *of_sweep = index ? g_strndup(name, index - name) : NULL;

    return matches_any(globs, name) || (of_sweep && matches_any(globs, of_sweep));
}

/* The name is that of the wanted NAME=VALUE. */
static bool has_value_for(char **wanted, const char *name, char **values)
{
    for (size_t len = strcspn(name, "=") + 1; *wanted; wanted++)
        if (strncmp(*wanted, name, len) == 0 &&
            g_strv_contains((const char *const *)values, *wanted))
            return true;
    return false;
}

static bool has_values(char **wanted, const char *encoded)
{
    g_auto(GStrv) values = db_decode_list(encoded);

    for (char **name = wanted; *name; name++)
        if (!has_value_for(wanted, *name, values))
            return false;
    return true;
}

static bool passes(const Selector *selector, const JobSummary *job, sqlite3_stmt *row)
{
    return (!selector->states || selector->states & 1U << job->state) &&
           (!selector->until_ms || db_int(row, 5) <= selector->until_ms) &&
           (!selector->names || has_name(selector->names, db_text(row, 6), job->sweep)) &&
           (!selector->values || (job->sweep && has_values(selector->values, db_text(row, 7))));
}

static bool is_taken(const Selector *selector, const JobSummary *job)
{
    return !selector->takes || selector->takes(job);
}

static void close_sweep(SelectionScan *scan)
{
    const Selector *selector = scan->selector;
    Selected *selected = scan->selected;
    JobSummary sweep = scan->sweep;

    scan->sweep.id = 0;
    if (!sweep.id || scan->passed == 0 || selector->lists_members)
        return;
    if (scan->passed < sweep.members) {
        if (selector->sweeps == SWEEP_ONLY)
            g_array_append_val(selected->partial, sweep.id);
        return;
    }
    g_array_set_size(selected->unfit, scan->unfit_before);
    if (is_taken(selector, &sweep)) {
        if (selector->sweeps != SWEEP_AND_MEMBERS)
            g_array_set_size(selected->chosen, scan->chosen_before);
        g_array_insert_val(selected->chosen, scan->chosen_before, sweep.id);
    } else if (selected->chosen->len == scan->chosen_before) {
        g_array_append_val(selected->unfit, sweep.id);
    }
}

static void take_row(SelectionScan *scan, sqlite3_stmt *row)
{
    const Selector *selector = scan->selector;
    Selected *selected = scan->selected;
    JobSummary job = {db_int(row, 0), db_int(row, 1), db_int(row, 2),
                      state_from_name(db_text(row, 3)), db_int(row, 4)};

    if (!job.sweep)
        close_sweep(scan);
    if (job.members) {
        *scan = (SelectionScan){
            selector, selected, job, 0, selected->chosen->len, selected->unfit->len};
        return;
    }
    if (job.state == STATE_STARTING)
        scan->sweep.state = STATE_STARTING;
    if (!passes(selector, &job, row))
        return;
    scan->passed++;
    if (!job.sweep || selector->sweeps != SWEEP_ONLY)
        g_array_append_val(is_taken(selector, &job) ? selected->chosen : selected->unfit, job.id);
    else if (!scan->sweep.id)
        g_array_append_val(selected->partial, job.sweep);
}

void selection_add_range(Store *store, const Selector *selector, int64_t first, int64_t last,
                         Selected *selected)
{
    SelectionScan scan = {.selector = selector, .selected = selected};
    AUTO_ROWS *rows =
        db_query(store->db,
                 "SELECT id, members, sweep, state, held, iif(ended_ms, ended_ms, submitted_ms),"
                 "  name, iif(?4 AND sweep, spec, NULL) FROM jobs"
                 " WHERE id BETWEEN ?1 AND ?2 AND (?3 < 0 OR +owner = ?3) ORDER BY id",
                 VALUES(INT(first), INT(last), INT(selector->owner), INT(!!selector->values)));

    while (db_next_row(store->db, rows))
        take_row(&scan, rows);
    close_sweep(&scan);
}

void selection_add_job(Store *store, const Selector *selector, int64_t id, Selected *selected)
{
    int64_t last =
        db_number(store->db, "SELECT id + members FROM jobs WHERE id = ?", VALUES(INT(id)));
    g_auto(Selected) found = selected_new();
    Selector whole = *selector;

    whole.lists_members = false;
    selection_add_range(store, &whole, id, last, &found);
    if (found.chosen->len > 0 && id_at(found.chosen, 0) == id)
        g_array_append_val(selected->chosen, id);
}

void selection_add_removed(Store *store, const Selector *selector, Selected *selected)
{
    AUTO_ROWS *rows =
        db_query(store->db, "SELECT id, name FROM removed WHERE ?1 < 0 OR owner = ?1 ORDER BY id",
                 VALUES(INT(selector->owner)));

    while (db_next_row(store->db, rows))
        if (!selector->names || matches_any(selector->names, db_text(rows, 1)))
            g_array_append_vals(selected->chosen, &(int64_t){db_int(rows, 0)}, 1);
}

int64_t selection_find_last(Store *store, uid_t owner)
{
    return db_number(store->db,
                     "SELECT iif(sweep, sweep, id) FROM jobs WHERE +owner = ?"
                     " ORDER BY id DESC LIMIT 1",
                     VALUES(INT(owner)));
}

int64_t selection_find_by_snapshot(Store *store, const char *key)
{
    return db_number(store->db, "SELECT max(id) FROM jobs WHERE snapshot = ?", VALUES(TEXT(key)));
}

Job *selection_load_outline(Store *store, int64_t id)
{
    AUTO_ROWS *row = db_query(store->db,
                              "SELECT id, owner, members, state, ended_ms, name FROM jobs"
                              " WHERE id = (SELECT iif(sweep, sweep, id) FROM jobs WHERE id = ?)",
                              VALUES(INT(id)));

    if (!db_next_row(store->db, row))
        return NULL;

    Job *job = g_new(Job, 1);

    *job = (Job){db_int(row, 0),
                 (uid_t)db_int(row, 1),
                 spec_new(),
                 .members = db_int(row, 2),
                 .state = state_from_name(db_text(row, 3)),
                 .ended_ms = db_int(row, 4)};
    job->spec->name = g_strdup(db_text(row, 5));
    return job;
}

GArray *selection_list_attempted(Store *store, int64_t first, int64_t last)
{
    return db_numbers(store->db,
                      "SELECT DISTINCT job FROM attempts WHERE job BETWEEN ? AND ? ORDER BY job",
                      VALUES(INT(first), INT(last)));
}

QueueCounters store_begin_step(Store *store)
{
    db_run(store->db, "SAVEPOINT step", NULL);
    return store->counters;
}

void store_end_step(Store *store, const QueueCounters *before, bool keeps)
{
    if (!keeps) {
        db_run(store->db, "ROLLBACK TO step", NULL);
        store->counters = *before;
    }
    db_run(store->db, "RELEASE step", NULL);
}
