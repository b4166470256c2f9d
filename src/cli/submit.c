#include "cli/submit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/report.h"
#include "job/fields.h"
#include "job/origin.h"

const Option submit_options[] = {
    {"--dry-run", 0, NULL, "Show what would be started, and queue nothing"},
    OPTION_JSON,
    {0},
};

static json_t *post(const Args *args, const char *path, Error **err)
{
    Spec *spec = args->spec;

    spec->command = g_strdupv(args->operands);

    g_autoptr(Origin) origin =
        spec_import_env(spec, err) && spec_complete(spec, err) ? origin_capture(err) : NULL;

    if (!origin)
        return NULL;

    /* With the token, asking again after a crash cannot queue the job twice. */
    g_autofree char *token = g_uuid_string_random();
    g_autoptr(json_t) body = json_pack("{s:o, s:o, s:s}", "spec", spec_to_json(spec), "origin",
                                       origin_to_json(origin), "token", token);

    return client_call(&(ApiCall){.method = "POST", .path = path, .body = body}, err);
}

json_t *submit_job(const Args *args, Error **err)
{
    return post(args, "/v1/jobs", err);
}

static void print_rank(const json_t *rank)
{
    g_auto(GStrv) argv = json_dup_bytes_list(json_object_get(rank, "argv"));
    g_autofree char *command = text_quote_all((const char *const *)argv);
    g_autofree char *directory = json_dup_bytes(json_object_get(rank, "directory"));
    const char *name;
    size_t index;
    json_t *value;

    putchar('\n');
    print_line(stdout, "rank %" PRId64, json_get_int(rank, "rank"));
    print_line(stdout, "  command:   %s", command);
    print_line(stdout, "  directory: %s", directory);
    print_line(stdout, "  environment: yours, with");
    json_object_foreach(json_object_get(rank, "env"), name, value) {
        g_autofree char *text = json_dup_bytes(value);

        print_line(stdout, "    %s=%s", name, text);
    }
    json_array_foreach(json_object_get(rank, "unset"), index, value)
        print_line(stdout, "    no %s", json_string_value(value));
}

int submit_rehearse(const Args *args, Error **err)
{
    g_autoptr(json_t) plan = post(args, "/v1/plan", err);
    g_autofree char *resources = format_resources(json_object_get(plan, "resources"));
    size_t index;
    json_t *rank;

    if (!plan)
        return EXIT_REFUSED;
    if (args_has(args, "--json")) {
        print_json(plan);
        return EXIT_SUCCESS;
    }
    print_line(stdout, "%s would take %s from the pool '%s'.", args->spec->name, resources,
               json_get_string(plan, "pool"));
    print_line(stdout, "Values in <> are filled in once the ranks have met.");
    json_array_foreach(json_object_get(plan, "ranks"), index, rank)
        print_rank(rank);
    return EXIT_SUCCESS;
}

static int submit(const Args *args, Error **err)
{
    if (args_has(args, "--dry-run"))
        return submit_rehearse(args, err);

    g_autoptr(json_t) job = submit_job(args, err);

    if (!job)
        return EXIT_REFUSED;
    if (args_has(args, "--json"))
        print_json(job);
    else
        printf("%" PRId64 "\n", json_get_int(job, "id"));
    /* A person is told of a wait at once; a loop in a script would only be drowned in it. */
    if (json_has(job, "remedy") && isatty(STDERR_FILENO)) {
        json_object_del(job, "remedy");
        print_why(stderr, "chipq: ", job);
    }
    return EXIT_SUCCESS;
}

const Command submit_command = {
    .name = "submit",
    .operands = "[--] COMMAND...",
    .summary = "Queue a job and print its id",
    .max_operands = ANY_NUMBER,
    .options = submit_options,
    .describes_job = true,
    .run = submit,
};
