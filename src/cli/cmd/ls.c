/* chipq ls: the queue, a sweep's members, or the jobs that a selector chooses. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/cmd/selection.h"
#include "cli/term/job_table.h"
#include "cli/term/report.h"

static void print_table(const json_t *jobs)
{
    print_job_table(stdout, jobs);
}

static void print_ids(const json_t *ids)
{
    json_for_item(id, ids)
        printf("%" PRId64 "\n", (int64_t)json_integer_value(id));
}

static int list_selected(const Args *args, Error **err)
{
    g_autoptr(json_t) body = json_pack("{s:o?}", "select", selection_from_args(args, err));
    g_autoptr(json_t) found = *err ? NULL : selection_ask(body, 0, err);
    const json_t *ids = json_object_get(found, "ids");

    if (!found || args_has(args, "--quiet")) {
        args_print(args, ids, print_ids);
        return EXIT_SUCCESS;
    }

    g_autoptr(json_t) jobs = selection_describe(body, ids, err);
    bool are_members = args->operands[0] && json_has(json_array_get(jobs, 0), "member");

    args_print(args, jobs, are_members ? print_member_table : print_table);
    return EXIT_SUCCESS;
}

static int ls(const Args *args, Error **err)
{
    if (selection_is_narrowed(args) || args_has(args, "--quiet"))
        return list_selected(args, err);

    g_autoptr(json_t) sweep = args->operands[0] ? client_get_job(args->operands[0], err) : NULL;

    if (sweep || (!*err && (args_has(args, "--json") || args_has(args, "--all")))) {
        g_autoptr(json_t) jobs = client_list_jobs(json_get_int(sweep, "id"), SIZE_MAX, err);

        args_print(args, jobs, sweep ? print_member_table : print_table);
        return EXIT_SUCCESS;
    }

    g_autoptr(json_t) list = *err ? NULL : client_get(err, "/v1/jobs?ended=20&queued=100");
    const json_t *shown = json_object_get(list, "jobs");
    int64_t hidden = json_get_int(list, "total") - (int64_t)json_array_size(shown);

    args_print(args, shown, print_table);
    fflush(stdout);
    if (hidden > 0)
        say("%" PRId64 " more with --all", hidden);
    return EXIT_SUCCESS;
}

const Command ls_command = {
    .name = "ls",
    .operands = "[SWEEP]",
    .summary = "List the jobs that ended last, those running, and the line; or a sweep's",
    .details = "With a selector or -q, it lists every job of yours that matches, by id.",
    .examples =
        EXAMPLES({"See the queue", "chipq ls"}, {"See what has failed", "chipq ls --state failed"},
                 {"Print every job, for a script", "chipq ls --json"}),
    .options =
        (const CliOption[]){
            {"--all", 'a', NULL, "List every job, by id"},
            OPTIONS_SELECT,
            {"--quiet", 'q', NULL, "Print only the ids"},
            {"--json", 0, NULL, "Print every job as JSON"},
            {0},
        },
    .run = ls,
};
