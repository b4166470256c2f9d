#include "queue/store/order.h"

#include "queue/store/schema.h"
#include "queue/store/store_private.h"

enum {
    /* Enough to fill the other seven devices of a machine while the first job's image is pulled. */
    MAX_FOLLOWERS = 7,
    FRONT_SIZE = 256,
};

#define SELECT_PENDING                                                                \
    "SELECT id, priority, turn, need, sweep, owner, span_ms, needs_staging FROM jobs" \
    " INDEXED BY jobs_in_line WHERE in_line"

static PendingJob read_pending(sqlite3_stmt *row, int request_class)
{
    return (PendingJob){.job_id = db_int(row, 0),
                        .priority = db_int(row, 1),
                        .sequence = db_int(row, 2),
                        .need = resources_decode(db_text(row, 3)),
                        .sweep = db_int(row, 4),
                        .owner = (uid_t)db_int(row, 5),
                        .span_ms = db_int(row, 6),
                        .is_unready = db_int(row, 7),
                        .request_class = request_class};
}

static PendingJob *last_of(const GArray *list)
{
    return pending_at(list, list->len - 1);
}

static PendingJob *append(GArray *list, PendingJob pending)
{
    return last_of(g_array_append_val(list, pending));
}

static sqlite3_stmt *query_class(Store *store, const PendingJob *head, int64_t skip, int64_t limit)
{
    g_autofree char *need = resources_encode(head->need);

    return db_query(store->db,
                    SELECT_PENDING " AND need = ? AND owner = ?"
                                   " ORDER BY priority DESC, turn LIMIT ? OFFSET ?",
                    VALUES(TEXT(need), INT(head->owner), INT(limit), INT(skip)));
}

/* Skips to the next request class in the index. With ">", SQLite would step through the last. */
static bool add_next_head(Store *store, GArray *heads, GString *need, int64_t *owner)
{
    AUTO_ROWS *row = db_query(store->db,
                              SELECT_PENDING " AND (need, owner) >= (?, ?)"
                                             " ORDER BY need, owner, priority DESC, turn LIMIT 1",
                              VALUES(TEXT(need->str), INT(*owner)));

    if (!db_next_row(store->db, row))
        return false;
    g_string_assign(need, db_text(row, 3));
    *owner = db_int(row, 5) + 1;
    append(heads, read_pending(row, (int)heads->len));
    return true;
}

static bool stays_unready(PendingJob *pending, ReadyTest *is_ready, const void *data)
{
    pending->is_unready = pending->is_unready && !is_ready(pending->job_id, data);
    return pending->is_unready;
}

GArray *store_list_heads(Store *store, ReadyTest *is_ready, const void *data)
{
    GArray *heads = pending_list_new();
    g_autoptr(GString) need = g_string_new(NULL);
    int64_t owner = 0;

    while (add_next_head(store, heads, need, &owner)) {
        if (!stays_unready(last_of(heads), is_ready, data))
            continue;

        AUTO_ROWS *rows = query_class(store, last_of(heads), 1, MAX_FOLLOWERS);

        while (last_of(heads)->is_unready && db_next_row(store->db, rows)) {
            PendingJob *follower = append(heads, read_pending(rows, last_of(heads)->request_class));

            follower->is_follower = true;
            stays_unready(follower, is_ready, data);
        }
    }
    g_array_sort(heads, pending_compare);
    return heads;
}

/* The position of the last of another request class that could be for the same hosts; or `index`.
 */
static guint find_last_rival(const GArray *heads, guint index, guint count)
{
    const PendingJob *head = pending_at(heads, index);

    for (guint i = count; i-- > index;) {
        const PendingJob *other = pending_at(heads, i);

        if (other->request_class != head->request_class &&
            g_strcmp0(pool_of_need(other->need), pool_of_need(head->need)) == 0)
            return i;
    }
    return index;
}

/* For the head at that position, among the first so many, which are in order. */
static void add_keepers(Store *store, GArray *heads, guint index, guint count, int64_t most)
{
    const PendingJob head = *pending_at(heads, index);
    guint last = find_last_rival(heads, index, count);
    int64_t listed = 0;

    for (guint i = index; last > index && i < count; i++)
        listed += pending_at(heads, i)->request_class == head.request_class;
    if (last == index || listed >= most)
        return;

    AUTO_ROWS *rows = query_class(store, &head, listed, most - listed);

    for (guint next = index; db_next_row(store->db, rows);) {
        PendingJob keeper = {db_int(rows, 0),     db_int(rows, 1),
                             db_int(rows, 2),     .is_follower = true,
                             .owner = head.owner, .request_class = head.request_class};
        guint before = next;

        while (next <= last && pending_compare(pending_at(heads, next), &keeper) < 0)
            next++;
        if (next > last)
            return;
        if (next > before)
            append(heads, keeper)->need = resources_copy(head.need);
        last_of(heads)->stands_for++;
    }
}

void store_add_keepers(Store *store, const Allocator *allocator, GArray *heads)
{
    guint count = heads->len;

    for (guint i = 0; allocator->host_pools && i < count; i++) {
        int64_t most = pending_most_keepers(allocator, pending_at(heads, i));

        if (most > 1 && !pending_at(heads, i)->is_follower)
            add_keepers(store, heads, i, count, most);
    }
    if (heads->len > count)
        g_array_sort(heads, pending_compare);
}

GArray *store_list_front(Store *store, const GArray *heads, const char *pool)
{
    GArray *front = pending_list_new();
    int64_t depth = MAX(FRONT_SIZE / MAX(heads->len, 1), 1);

    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = pending_at(heads, i);

        if (head->is_follower || g_strcmp0(pool_of_need(head->need), pool) != 0)
            continue;

        AUTO_ROWS *rows = query_class(store, head, 0, depth + 1);

        for (int64_t n = 0; db_next_row(store->db, rows); n++) {
            if (n < depth)
                append(front, read_pending(rows, head->request_class))->share = head->share;
            else
                last_of(front)->hides_more = true;
        }
    }
    g_array_sort(front, pending_compare);
    return front;
}

/* The condition of an index, which must be repeated for SQLite to use it. */
#define YIELDING                                                                        \
    " FROM jobs INDEXED BY jobs_yielding WHERE state = 'starting' AND (preemptible OR " \
    "displaced_by OR stop_requested)"

static GHashTable *index_allocations(const Allocator *allocator)
{
    GHashTable *by_job = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (guint i = 0; i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];

        g_hash_table_insert(by_job, &allocation->job_id, allocation);
    }
    return by_job;
}

void store_mark_yielding(Store *store, Allocator *allocator)
{
    AUTO_ROWS *rows = db_query(
        store->db, "SELECT id, priority, preemptible, displaced_by, stop_requested" YIELDING, NULL);
    g_autoptr(GHashTable) by_job = NULL;

    while (db_next_row(store->db, rows)) {
        if (!by_job)
            by_job = index_allocations(allocator);

        Allocation *allocation = g_hash_table_lookup(by_job, &(int64_t){db_int(rows, 0)});

        if (!allocation)
            continue;
        allocation->priority = db_int(rows, 1);
        allocation->yields_ms = db_int(rows, 2) ? allocation->since_ms : 0;
        allocation->displaced_by = db_int(rows, 3);
        allocation->is_leaving = allocation->displaced_by || db_int(rows, 4);
        allocator->has_yielding |= allocation->yields_ms || allocation->displaced_by;
    }
}

GArray *store_list_displaced(Store *store)
{
    return db_numbers(store->db, "SELECT id" YIELDING " AND displaced_by", NULL);
}

bool store_has_displaced(Store *store, int64_t by)
{
    return db_number(store->db, "SELECT 1" YIELDING " AND displaced_by = ?", VALUES(INT(by)));
}

GArray *store_list_urgent(Store *store)
{
    return db_numbers(store->db,
                      "SELECT id FROM jobs WHERE state = 'starting' AND priority >"
                      " (SELECT min(priority)" YIELDING " AND preemptible)"
                      " ORDER BY +priority DESC, turn",
                      NULL);
}

int64_t store_count_ahead(Store *store, const PendingJob *head, int64_t priority, int64_t sequence)
{
#define IN_CLASS "need = ?1 AND owner = ?2"
    g_autofree char *need = resources_encode(head->need);

    return db_number(store->db,
                     "SELECT (SELECT total(jobs) FROM stretches WHERE " IN_CLASS
                     " AND priority >= ?3"
                     "  AND (priority > ?3 OR stretch < ?4 / " SCHEMA_STRETCH ")) +"
                     " (SELECT count(*) FROM jobs WHERE in_line AND " IN_CLASS " AND priority = ?3"
                     "  AND turn >= ?4 - ?4 % " SCHEMA_STRETCH " AND turn < ?4)",
                     VALUES(TEXT(need), INT(head->owner), INT(priority), INT(sequence)));
}

void fair_share_load(Store *store, const Allocator *allocator, PendingJob *pending)
{
    if (!pending_has_fair_share(allocator, pending))
        return;
    pending->share.held = pending_part_held(allocator, pending);
    pending->share.served =
        db_number(store->db, "SELECT served FROM turns WHERE owner = ? AND resource = ?",
                  VALUES(INT(pending->owner), TEXT(need_main(pending->need))));
}

void fair_share_sort(Store *store, const Allocator *allocator, GArray *heads)
{
    for (guint i = 0; i < heads->len; i++)
        fair_share_load(store, allocator, pending_at(heads, i));
    g_array_sort(heads, pending_compare);
}

void fair_share_note_start(Store *store, const Allocator *allocator, const PendingJob *started)
{
    if (pending_has_fair_share(allocator, started))
        db_run(store->db,
               "INSERT OR REPLACE INTO turns SELECT ?, ?, ifnull(max(served), 0) + 1 FROM turns",
               VALUES(INT(started->owner), TEXT(need_main(started->need))));
}
