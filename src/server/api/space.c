/* What the caller's jobs take of the disk, those that have been removed too. */
#include "queue/store/results.h"
#include "queue/store/selection.h"
#include "server/api/handlers.h"
#include "server/core/tasks.h"

static const char *const kinds[] = {"results", "logs", "code", "other", NULL};

typedef struct {
    Job *job; /* NULL for files of no known job */
    int64_t id;
    int64_t total;
    json_t *object;
} SpaceRow;

typedef struct {
    QueueView *view;
    GHashTable *rows; /* of SpaceRow, by id */
    SpaceRow *last;
    json_t *totals;
} SpaceTable;

static void row_free(void *data)
{
    SpaceRow *row = data;

    g_clear_pointer(&row->job, job_free);
    json_decref(row->object);
    g_free(row);
}

static json_t *describe(const QueueView *view, const Job *job, int64_t id)
{
    const char *state = !job              ? "unknown"
                        : job->is_removed ? "removed"
                                          : state_name(view_state(view, job));

    return json_pack("{s:I, s:s?, s:s, s:i, s:i, s:i, s:i, s:[]}", "id", (json_int_t)id, "name",
                     job ? job->spec->name : NULL, "state", state, "results", 0, "logs", 0, "code",
                     0, "total", 0, "paths");
}

/* A member counts for its sweep, which is removed whole. */
static SpaceRow *find_row(SpaceTable *table, int64_t id)
{
    Store *store = table->view->server->store;
    SpaceRow *row = table->last;

    if (row && row->job && id >= row->id && id <= row->id + row->job->members)
        return row;

    g_autoptr(Job) job = selection_load_outline(store, id);

    if (!job)
        job = results_load_removed(store, id);
    id = job ? job->id : id;
    row = g_hash_table_lookup(table->rows, &id);
    if (!row) {
        row = g_new(SpaceRow, 1);
        *row = (SpaceRow){.id = id, .object = describe(table->view, job, id)};
        row->job = g_steal_pointer(&job);
        g_hash_table_insert(table->rows, &row->id, row);
    }
    return table->last = row;
}

static void add_bytes(json_t *object, const char *kind, int64_t bytes)
{
    json_t *sums[] = {json_object_get(object, kind), json_object_get(object, "total")};

    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
        json_integer_set(sums[i], MIN(json_integer_value(sums[i]) + bytes, G_MAXINT64 / 2));
}

/* Of a shared queue's own directory, only the logs of the caller's jobs count. */
static void add_entry(SpaceTable *table, const json_t *entry, bool is_queues)
{
    const char *kind = json_get_string(entry, "kind");
    const char *snapshot = json_get_string(entry, "snapshot");
    int64_t bytes = CLAMP(json_get_int(entry, "bytes"), 0, G_MAXINT64 / 2);
    int64_t id = snapshot ? selection_find_by_snapshot(table->view->server->store, snapshot)
                          : json_get_int(entry, "id");
    SpaceRow *row = id > 0 ? find_row(table, id) : NULL;

    if (!kind || !g_strv_contains(kinds, kind) ||
        (is_queues && !(row && row->job && row->job->owner == table->view->viewer)))
        return;
    add_bytes(table->totals, row ? kind : "other", bytes);
    if (!row)
        return;
    add_bytes(row->object, kind, bytes);
    row->total = json_get_int(row->object, "total");
    if (json_has(entry, "path"))
        json_array_append(json_object_get(row->object, "paths"), json_object_get(entry, "path"));
}

static int largest_first(const void *a, const void *b)
{
    const SpaceRow *left = a;
    const SpaceRow *right = b;

    if (left->total != right->total)
        return left->total < right->total ? 1 : -1;
    return left->id < right->id ? -1 : 1;
}

/* Takes the replies of workers: for the caller's directory, and for a shared queue's or NULL. */
static json_t *tabulate(const Call *call, const json_t *own, const json_t *queues)
{
    g_auto(QueueView) view = call_view(call);
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, row_free);
    SpaceTable table = {&view, rows,
                        .totals = json_pack("{s:i, s:i, s:i, s:i, s:i}", "results", 0, "logs", 0,
                                            "code", 0, "other", 0, "total", 0)};
    json_t *jobs = json_array();

    json_for_item(entry, json_object_get(own, "entries"))
        add_entry(&table, entry, false);
    json_for_item(entry, json_object_get(queues, "entries"))
        add_entry(&table, entry, true);

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(rows), largest_first);

    for (const GList *each = sorted; each; each = each->next) {
        const SpaceRow *row = each->data;

        if (row->total > 0 || json_array_size(json_object_get(row->object, "paths")) > 0)
            json_array_append(jobs, row->object);
    }
    return json_pack("{s:o, s:o}", "jobs", jobs, "totals", table.totals);
}

static json_t *on_queue_measured(Call *call, json_t *reply, Error **err G_GNUC_UNUSED)
{
    return reply ? tabulate(call, call->saved, reply) : NULL;
}

/* A shared queue keeps the logs where its users' workers cannot look. */
static json_t *on_measured(Call *call, json_t *reply, Error **err)
{
    Task task = server_task(call->server, TASK_MEASURE, geteuid());

    if (reply && call_user(call) != geteuid() && call->server->home->shared_dir)
        call_ask_worker(call, &task, NULL, on_queue_measured, json_incref(reply), err);
    else if (reply)
        return tabulate(call, reply, NULL);
    return NULL;
}

json_t *api_space(Call *call, Error **err)
{
    Task task = server_task(call->server, TASK_MEASURE, call_user(call));

    call_ask_worker(call, &task, NULL, on_measured, NULL, err);
    return NULL;
}
