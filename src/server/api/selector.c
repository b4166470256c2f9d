#include "server/api/selector.h"

#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "queue/store/results.h"

enum {
    MAX_ITEMS = 256
};

#define TEN_YEARS_S (3650.0 * 24 * 3600)

/* A request's `select`, once it has been checked. */
typedef struct {
    Selector selector;
    GStrv within;
    bool wants_present;
    bool wants_removed;
} SelectRequest;

static void select_request_clear(SelectRequest *request)
{
    selector_clear(&request->selector);
    g_strfreev(request->within);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SelectRequest, select_request_clear)

int id_compare(const void *a, const void *b)
{
    const int64_t *left = a;
    const int64_t *right = b;

    return (*left > *right) - (*left < *right);
}

json_t *id_list_to_json(const GArray *ids)
{
    json_t *list = json_array();

    for (guint i = 0; i < ids->len; i++)
        json_array_append_new(list, json_integer(id_at(ids, i)));
    return list;
}

static void sort_without_repeats(GArray *ids)
{
    guint kept = 0;

    g_array_sort(ids, id_compare);
    for (guint i = 0; i < ids->len; i++)
        if (kept == 0 || id_at(ids, i) != id_at(ids, kept - 1))
            g_array_index(ids, int64_t, kept++) = id_at(ids, i);
    g_array_set_size(ids, kept);
}

/* A slip, or a list that a script has left empty, must never mean every job. */
static bool check_keys(const json_t *select, Error **err)
{
    static const char *const keys[] = {"all",   "state",  "name", "older_than",
                                       "where", "within", NULL};

    json_for_member(key, value, select)
        if (!g_strv_contains(keys, key)) {
            fail(err, ERROR_INVALID, "select: there is no selector called '%s'", key);
            return error_suggest(err, key, keys);
        }
    if (json_object_size(select) > 0 &&
        (!json_object_get(select, "all") || json_get_bool(select, "all")))
        return true;
    fail(err, ERROR_INVALID, "select: expected an object with a selector");
    return error_remedy(err, "for every job, give {\"all\": true}");
}

/* One value counts as a list of one. Leaves *list alone if the key is absent. */
static bool read_list(const json_t *select, const char *key, GStrv *list, Error **err)
{
    json_t *given = json_object_get(select, key);
    g_autoptr(json_t) items = json_is_array(given) ? json_incref(given) : json_pack("[O?]", given);
    bool is_sound = json_array_size(items) > 0 && json_array_size(items) <= MAX_ITEMS;

    if (!given)
        return true;
    for (size_t i = 0; is_sound && i < json_array_size(items); i++) {
        g_autofree char *text = field_text_from_json(json_array_get(items, i));

        is_sound = text && strlen(text) <= SPEC_MAX_STRING;
        if (is_sound)
            strv_append(list, text);
    }
    if (is_sound)
        return true;
    fail(err, ERROR_INVALID, "%s: expected 1 to %d texts", key, MAX_ITEMS);
    return error_remedy(err, "give that many, or leave the selector out");
}

/* The store does not tell a job that starts from one that runs. */
static bool read_states(const json_t *select, SelectRequest *request, Error **err)
{
    static const char *const known[] = {"queued", "starting", "running", "succeeded",
                                        "failed", "stopped",  "removed", NULL};
    g_auto(GStrv) names = NULL;

    if (!read_list(select, "state", &names, err))
        return false;
    for (char **name = names; name && *name; name++) {
        JobState state = state_from_name(*name);

        if (!g_strv_contains(known, *name)) {
            fail(err, ERROR_INVALID, "state: no job is '%s'", *name);
            return error_suggest(err, *name, known);
        }
        if (state == STATE_INVALID)
            request->wants_removed = true;
        else
            request->selector.states |= 1U << (state == STATE_RUNNING ? STATE_STARTING : state);
    }
    request->wants_present = !names || request->selector.states;
    return true;
}

static bool read_age(const json_t *select, Selector *selector, Error **err)
{
    const json_t *age = json_object_get(select, "older_than");
    double seconds = json_number_value(age);

    if (age && (!json_is_number(age) || seconds < 0 || seconds > TEN_YEARS_S))
        return fail(err, ERROR_INVALID, "older_than: expected seconds, up to ten years");
    selector->until_ms = age ? MAX(wall_clock_ms() - (int64_t)(seconds * 1000), 1) : 0;
    return true;
}

static bool check_texts(const Selector *selector, Error **err)
{
    for (char **name = selector->names; name && *name; name++)
        if (strlen(*name) > SPEC_MAX_NAME) {
            fail(err, ERROR_INVALID, "name: a pattern has at most %d bytes", SPEC_MAX_NAME);
            return error_remedy(err, "shorten it with a *");
        }
    for (char **value = selector->values; value && *value; value++)
        if (!check_form(*value, "^[^=]+=", "a name and a value",
                        "write one as `chipq ls SWEEP` shows it, such as lr=0.1", err))
            return error_context(err, "where");
    return true;
}

static bool check_removed(const SelectRequest *request, SelectionPurpose purpose, Error **err)
{
    if (!request->wants_removed)
        return true;
    if (purpose.refuses_removed)
        fail(err, ERROR_INVALID, "state: a job that was removed can only be listed or purged");
    else if (request->selector.until_ms || request->selector.values || request->within)
        fail(err, ERROR_INVALID, "state: a job that was removed can be selected only by its name");
    else
        return true;
    return error_remedy(err, "`chipq du` lists what such jobs have left, and `chipq rm --purge "
                             "--state removed` deletes all of that");
}

static bool read_request(const json_t *select, SelectRequest *request, Error **err)
{
    Selector *selector = &request->selector;

    return check_keys(select, err) && read_states(select, request, err) &&
           read_age(select, selector, err) && read_list(select, "name", &selector->names, err) &&
           read_list(select, "where", &selector->values, err) &&
           read_list(select, "within", &request->within, err) && check_texts(selector, err);
}

static bool select_again(Store *store, const SelectRequest *request, const json_t *ids,
                         Selected *selected, Error **err)
{
    g_autoptr(GArray) wanted = id_list_new();

    json_for_item(id, ids)
        if (json_integer_value(id) > 0)
            g_array_append_vals(wanted, &(int64_t){json_integer_value(id)}, 1);
    if (!json_is_array(ids) || wanted->len < json_array_size(ids) ||
        wanted->len > MAX_SELECTED_AT_ONCE)
        return fail(err, ERROR_INVALID, "jobs: beside `select`, expected up to %d ids",
                    MAX_SELECTED_AT_ONCE);
    sort_without_repeats(wanted);
    for (guint i = 0; i < wanted->len; i++) {
        int64_t id = id_at(wanted, i);
        g_autoptr(Job) removed = request->wants_removed ? results_load_removed(store, id) : NULL;

        if (removed && removed->id == id)
            g_array_append_val(selected->chosen, id);
        else if (request->wants_present)
            selection_add_job(store, &request->selector, id, selected);
    }
    return true;
}

static bool select_within(const Call *call, const SelectRequest *request, Selected *selected,
                          Error **err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

    for (char **reference = request->within; *reference; reference++) {
        g_autoptr(Job) job = call_find_job(call, *reference, err);

        if (!job)
            return false;
        if (g_hash_table_add(seen, g_memdup2(&job->id, sizeof job->id)))
            selection_add_range(call->server->store, &request->selector, job->id,
                                job->id + job->members, selected);
    }
    return true;
}

bool call_select(const Call *call, SelectionPurpose purpose, Selected *selected, Error **err)
{
    Store *store = call->server->store;
    const json_t *ids = json_object_get(call->request->body, "jobs");
    g_auto(SelectRequest) request = {0};
    Selector *selector = &request.selector;

    if (!read_request(json_object_get(call->request->body, "select"), &request, err) ||
        !check_removed(&request, purpose, err))
        return false;
    selector->takes = purpose.takes;
    selector->sweeps = purpose.sweeps;
    selector->lists_members = !purpose.takes && (selector->values || request.within);
    /* Nobody, not even an administrator, gets another user's job without having named it. */
    selector->owner = ids || request.within || !call->server->home->shared_dir
                          ? ANY_OWNER
                          : (int64_t)call_user(call);
    if (ids)
        return select_again(store, &request, ids, selected, err);
    if (request.within && !select_within(call, &request, selected, err))
        return false;
    if (!request.within && request.wants_present)
        selection_add_range(store, selector, 1, G_MAXINT64, selected);
    if (request.wants_removed)
        selection_add_removed(store, selector, selected);
    sort_without_repeats(selected->chosen);
    sort_without_repeats(selected->unfit);
    sort_without_repeats(selected->partial);
    return true;
}
