/* chipq usage: the hours that jobs have taken. */
#include <inttypes.h>

#include "base/units.h"
#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/term/report.h"
#include "cli/term/table.h"

#define GIB (1024.0 * 1024 * 1024)

static bool has_several_pools(const json_t *rows)
{
    json_for_item(row, rows)
        if (!json_equal(json_object_get(row, "pool"),
                        json_object_get(json_array_get(rows, 0), "pool")))
            return true;
    return false;
}

static void print_usage(const json_t *rows)
{
    bool names_pools = has_several_pools(rows);
    g_autoptr(Table) table =
        table_new(WORDS("USER", "RESOURCE", "HOURS", names_pools ? "POOL" : NULL));

    json_for_item(row, rows) {
        const char *resource = json_get_string(row, "resource");
        bool is_memory = g_strcmp0(resource, "memory") == 0;
        double amount = json_number_value(json_object_get(row, "hours"));
        g_autofree char *hours = g_strdup_printf("%.2f", is_memory ? amount / GIB : amount);

        table_add(table, WORDS(json_get_string(row, "user"), is_memory ? "memory (GiB)" : resource,
                               hours, names_pools ? json_get_string(row, "pool") : NULL));
    }
    table_print(table);
}

static int usage(const Args *args, Error **err)
{
    const char *last = args_last(args, "--last");
    int64_t ms = 0;

    if (last && !parse_duration(last, &ms, err))
        return error_context(err, "--last");

    json_t *reply =
        last ? client_get(err, "/v1/usage?last=%" PRId64, ms / 1000) : client_get(err, "/v1/usage");

    return args_print_reply(args, reply, "usage", print_usage);
}

const Command usage_command = {
    .name = "usage",
    .operands = "",
    .summary = "Show the hours of each device and resource that each user has had",
    .examples = EXAMPLES({"Count the last week", "chipq usage --last 7d"}),
    .options =
        (const CliOption[]){
            {"--last", 0, "DURATION", "Count only that much of the past, such as 7d"},
            OPTION_JSON,
            {0},
        },
    .run = usage,
};
