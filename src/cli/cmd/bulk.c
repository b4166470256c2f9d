#include "cli/cmd/bulk.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/client/client.h"
#include "cli/cmd/selection.h"
#include "cli/term/job_table.h"
#include "cli/term/report.h"

enum {
    MAX_SHOWN = 50,
    MAX_IDS_TOLD = 10,
};

bool bulk_asks(const Args *args, const BulkAction *action)
{
    return action->question && selection_is_given(args) && !args_has(args, "--yes") &&
           isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

/* "3 jobs (4 5 9)" */
static char *describe_ids(const json_t *ids, const char *noun)
{
    GString *text = g_string_new(NULL);
    size_t count = json_array_size(ids);

    g_string_printf(text, "%zu %s%s (", count, noun, plural((int64_t)count));
    for (size_t i = 0; i < MIN(count, MAX_IDS_TOLD); i++)
        g_string_append_printf(text, "%s%" PRId64, i ? " " : "",
                               (int64_t)json_integer_value(json_array_get(ids, i)));
    g_string_append(text, count > MAX_IDS_TOLD ? " ...)" : ")");
    return g_string_free(text, false);
}

/* That `stop --all` leaves out what has ended is no news, unless that is all there is. */
static void tell_of_others(const Args *args, const BulkAction *action, const json_t *found)
{
    const json_t *unfit = json_object_get(found, "unfit");
    const json_t *partial = json_object_get(found, "partial");
    bool is_empty = json_array_size(json_object_get(found, "ids")) == 0;
    g_autofree char *jobs = describe_ids(unfit, "job");
    g_autofree char *sweeps = describe_ids(partial, "sweep");

    if (json_array_size(unfit) > 0 && (is_empty || g_str_equal(action->verb, "remove")))
        say("leaving out %s: %s takes only %s", jobs, args->command->name, action->takes);
    if (json_array_size(partial) > 0)
        say("leaving out %s: only some members match, and a sweep is removed whole", sweeps);
    if (is_empty && json_array_size(unfit) + json_array_size(partial) == 0)
        say("no job matches");
}

static bool confirm(const BulkAction *action, const json_t *found)
{
    const json_t *shown = json_object_get(found, "jobs");
    size_t count = json_array_size(json_object_get(found, "ids"));
    char answer[sizeof "yes\n" * 8];

    print_job_table(stderr, shown);
    if (count > json_array_size(shown))
        print_line(stderr, "and %zu more, which `chipq ls` lists with the same selectors",
                   count - json_array_size(shown));
    fprintf(stderr, "chipq: %s %zu job%s? [y/N] ", action->question, count, plural((int64_t)count));
    if (fgets(answer, sizeof answer, stdin) &&
        (!g_ascii_strcasecmp(g_strstrip(answer), "y") || !g_ascii_strcasecmp(answer, "yes")))
        return true;
    if (feof(stdin))
        fputc('\n', stderr);
    say("nothing was changed");
    return false;
}

/* A job only follows older ones. Taken in the server's order, no job of a chain undoes the next. */
static void send_batches(const Args *args, const BulkAction *action, json_t *body,
                         const json_t *ids, json_t *whole, Error **err)
{
    g_autofree char *path = g_strconcat("/v1/actions/", action->verb, NULL);
    bool starts_with_newest = g_strv_contains(WORDS("stop", "remove"), action->verb);
    size_t batches = (json_array_size(ids) + SELECTION_BATCH - 1) / SELECTION_BATCH;

    for (size_t i = 0; i < batches; i++) {
        size_t from = (starts_with_newest ? batches - 1 - i : i) * SELECTION_BATCH;

        json_object_set_new(body, "jobs", selection_batch(ids, from));
        json_object_set_new(body, "brief", json_boolean(i > 0 && !args_has(args, "--json")));

        g_autoptr(json_t) reply =
            client_call(&(ApiCall){"POST", path, body, .once = action->once}, err);

        if (!reply)
            return;
        json_for_member(name, list, whole)
            json_array_extend(list, json_object_get(reply, name));
    }
}

static void fail_for_refused(const json_t *refused, Error **err)
{
    size_t count = json_array_size(refused);

    for (size_t i = 0; i < MIN(count, MAX_IDS_TOLD); i++)
        if (!json_check_reply(json_array_get(refused, i), err))
            err = &(*err)->next;
    if (count > MAX_IDS_TOLD)
        fail(err, ERROR_CONFLICT, "and %zu more were refused", count - MAX_IDS_TOLD);
}

static void tell_of_outcome(const BulkAction *action, const json_t *ids, const json_t *whole,
                            Error **err)
{
    const json_t *changed = json_object_get(whole, "ids");
    const json_t *refused = json_object_get(whole, "refused");
    size_t missed = json_array_size(ids) - json_array_size(changed) - json_array_size(refused);
    g_autofree char *jobs = describe_ids(changed, "job");

    if (json_array_size(changed) > 0)
        say("%s %s", action->done, jobs);
    if (*err)
        return;
    if (missed > 0)
        say("%zu more had changed by then, by themselves or along with these", missed);
    fail_for_refused(refused, err);
}

json_t *bulk_act(const Args *args, const BulkAction *action, Error **err)
{
    bool asks = bulk_asks(args, action);
    g_autoptr(json_t) body =
        json_pack("{s:o?, s:s}", "select", selection_from_args(args, err), "action", action->verb);

    if (action->flag)
        json_object_set_new(body, action->flag + strlen("--"),
                            json_boolean(args_has(args, action->flag)));

    g_autoptr(json_t) found = *err ? NULL : selection_ask(body, asks ? MAX_SHOWN : 0, err);
    const json_t *ids = json_object_get(found, "ids");

    if (!found)
        return NULL;
    tell_of_others(args, action, found);
    if (asks && json_array_size(ids) > 0 && !confirm(action, found))
        return NULL;

    json_t *whole =
        json_pack("{s:[], s:[], s:[], s:[], s:[]}", "jobs", "ids", "refused", "deleted", "kept");

    send_batches(args, action, body, ids, whole, err);
    tell_of_outcome(action, ids, whole, err);
    return whole;
}
