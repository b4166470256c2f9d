/* chipq du: the disk space that jobs take, and how to free it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"
#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "cli/term/table.h"

enum {
    MAX_ROWS = 20
};

static char *size_cell(const json_t *row, const char *key)
{
    return json_get_int(row, key) ? format_size(json_get_int(row, key)) : g_strdup("-");
}

/* A job has three at most, and a sweep may have thousands. */
static char *paths_cell(const json_t *paths)
{
    GString *text = g_string_new(NULL);
    size_t count = json_array_size(paths);
    size_t shown = count > 3 ? 1 : count;

    for (size_t i = 0; i < shown; i++) {
        g_autofree char *path = json_dup_bytes(json_array_get(paths, i));

        g_string_append_printf(text, "%s%s", i ? " " : "", path);
    }
    if (shown < count)
        g_string_append_printf(text, " and %zu more", count - shown);
    return g_string_free(text, false);
}

static void add_row(Table *table, const json_t *row, const char *id, const char *name,
                    const char *where)
{
    const char *state = json_get_string(row, "state");
    g_autofree char *total = size_cell(row, "total");
    g_autofree char *results = size_cell(row, "results");
    g_autofree char *logs = size_cell(row, "logs");
    g_autofree char *code = size_cell(row, "code");

    table_add(table,
              WORDS(id, name ? name : "-", state ? state : "", total, results, logs, code, where));
}

static void print_space(const json_t *rows, size_t shown, const json_t *totals)
{
    g_autoptr(Table) table =
        table_new(WORDS("ID", "NAME", "STATE", "TOTAL", "RESULTS", "LOGS", "CODE", "WHERE"));
    g_autofree char *other = format_size(json_get_int(totals, "other"));
    g_autofree char *rest = g_strdup_printf("with %s that is no job's", other);

    for (size_t i = 0; i < shown; i++) {
        const json_t *row = json_array_get(rows, i);
        g_autofree char *id = id_of(row);
        g_autofree char *paths = paths_cell(json_object_get(row, "paths"));

        add_row(table, row, id, json_get_string(row, "name"), paths);
    }
    add_row(table, totals, "", "all", json_get_int(totals, "other") ? rest : "");
    table_print(table);
    fflush(stdout);
}

static void offer_commands(const json_t *rows)
{
    const json_t *largest = NULL;
    int64_t left = 0;

    json_for_item(row, rows) {
        const char *state = json_get_string(row, "state");

        if (g_strcmp0(state, "removed") == 0)
            left += json_get_int(row, "total");
        else if (!largest && state &&
                 g_strv_contains(WORDS("succeeded", "failed", "stopped"), state))
            largest = row;
    }

    g_autofree char *size = format_size(left);

    if (largest)
        say("`chipq rm --purge %" PRId64 "` deletes the largest job that has ended, results too",
            json_get_int(largest, "id"));
    if (left > 0)
        say("`chipq rm --purge --state removed` deletes the %s that removed jobs have left", size);
}

static int du(const Args *args, Error **err)
{
    g_autoptr(json_t) reply = client_get(err, "/v1/space");
    const json_t *rows = json_object_get(reply, "jobs");
    size_t count = json_array_size(rows);
    size_t shown = args_has(args, "--all") ? count : MIN(count, MAX_ROWS);

    if (!reply)
        return EXIT_REFUSED;
    if (args_has(args, "--json")) {
        print_json(rows);
        return EXIT_SUCCESS;
    }
    print_space(rows, shown, json_object_get(reply, "totals"));
    if (shown < count)
        say("%zu more with --all", count - shown);
    offer_commands(rows);
    return EXIT_SUCCESS;
}

const Command du_command = {
    .name = "du",
    .operands = "",
    .summary = "Show the space that your jobs take, and what removed ones have left",
    .details = "The largest come first. It counts what is in the state directory, and no "
               "--job-dir. `chipq rm ID` frees logs and code, and with --purge results too. A row "
               "whose state is unknown is not this queue's, and is yours to delete.",
    .examples = EXAMPLES({"Find what fills the disk", "chipq du"}),
    .options =
        (const CliOption[]){
            {"--all", 'a', NULL, "List every job, not only the largest 20"},
            {"--json", 0, NULL, "Print every job as JSON"},
            {0},
        },
    .run = du,
};
