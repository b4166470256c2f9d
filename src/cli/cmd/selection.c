#include "cli/cmd/selection.h"

#include <string.h>

#include "base/units.h"
#include "cli/client/client.h"

bool selection_is_narrowed(const Args *args)
{
    static const CliOption options[] = {OPTIONS_SELECT};

    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (args_has(args, options[i].name))
            return true;
    return false;
}

bool selection_is_given(const Args *args)
{
    return args_has(args, "--all") || selection_is_narrowed(args);
}

bool selection_check(const Args *args, Error **err)
{
    if (args->operands[0] || selection_is_given(args))
        return true;
    fail(err, ERROR_INVALID, "%s needs JOB... or a selector", args->command->name);
    return error_remedy(err, "name jobs, or give --state, --name, --older-than, --where or --all");
}

static void add_list(json_t *select, const char *key, const char *const *list)
{
    if (list && *list)
        json_object_set_new(select, key, json_bytes_list(list));
}

/* find(1) counts days, and `rm --older-than 30` must not take all but the last half minute. */
static bool parse_age(const char *age, int64_t *ms, Error **err)
{
    if (!parse_duration(age, ms, err))
        return false;
    if (*ms == 0 || age[strspn(age, G_CSET_DIGITS ". ")])
        return true;
    fail(err, ERROR_INVALID, "'%s' has no unit", age);
    return error_remedy(err, "write %sd for days, or %ss for seconds", age, age);
}

json_t *selection_from_args(const Args *args, Error **err)
{
    const char *age = args_last(args, "--older-than");
    const char *const *states = args_values(args, "--state");
    g_autoptr(json_t) select = json_pack("{s:b}", "all", true);
    int64_t ms = 0;

    if (age && !parse_age(age, &ms, err)) {
        error_context(err, "--older-than");
        return NULL;
    }
    if (age)
        json_object_set_new(select, "older_than", json_thousandths(ms));
    if (states) {
        g_autofree char *joined = g_strjoinv(",", (char **)states);
        g_auto(GStrv) each = g_strsplit(joined, ",", 0);

        /* An empty text splits into nothing, and is to be refused like any other. */
        add_list(select, "state", *each ? (const char *const *)each : states);
    }
    add_list(select, "name", args_values(args, "--name"));
    add_list(select, "where", args_values(args, "--where"));
    add_list(select, "within", (const char *const *)args->operands);
    return g_steal_pointer(&select);
}

json_t *selection_ask(const json_t *body, size_t limit, Error **err)
{
    json_t *limited = json_deep_copy(body);

    json_object_set_new(limited, "limit", json_integer((json_int_t)limit));
    return client_post("/v1/select", limited, err);
}

json_t *selection_batch(const json_t *ids, size_t from)
{
    json_t *batch = json_array();

    for (size_t i = from; i < MIN(from + SELECTION_BATCH, json_array_size(ids)); i++)
        json_array_append(batch, json_array_get(ids, i));
    return batch;
}

json_t *selection_describe(const json_t *body, const json_t *ids, Error **err)
{
    g_autoptr(json_t) jobs = json_array();

    for (size_t from = 0; from < json_array_size(ids); from += SELECTION_BATCH) {
        g_autoptr(json_t) part = json_deep_copy(body);

        json_object_set_new(part, "jobs", selection_batch(ids, from));

        g_autoptr(json_t) reply = selection_ask(part, SELECTION_BATCH, err);

        if (!reply)
            return NULL;
        json_array_extend(jobs, json_object_get(reply, "jobs"));
    }
    return g_steal_pointer(&jobs);
}
