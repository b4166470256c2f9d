/* chipq doctor */
#include <stdlib.h>

#include "base/text.h"
#include "cli/submit/submission.h"
#include "cli/term/report.h"
#include "job/checks.h"
#include "job/fields.h"

enum {
    STATUS_WIDTH = 9
};

static bool describes_nothing(const Args *args)
{
    for (const Field *field = job_fields; field->name; field++)
        if (field_is_given(field, args->spec))
            return false;
    return !args->operands[0];
}

/* Alone, it checks the machine, in whatever project it is called. */
static bool takes_defaults(const Args *args)
{
    return args_has(args, "--file") || !describes_nothing(args);
}

static json_t *report_of_refusal(const Error *refusal)
{
    json_t *checks = json_array();

    checks_add_error(checks, "submission", "it would be refused", refusal);
    checks_add(checks, "rest", STATUS_UNCHECKED, "nothing else is looked at until that is mended");
    return json_pack("{s:o}", "checks", checks);
}

static json_t *fetch_checks(const Args *args, Error **err)
{
    bool lacks_command = !args->operands[0] && !args->spec->container.image && !args->spec->shell;
    g_autoptr(json_t) extras =
        json_pack("{s:b, s:b}", "machine", describes_nothing(args), "lacks_command", lacks_command);
    g_autoptr(Error) refusal = NULL;
    g_autoptr(json_t) reply =
        submit_to_doctor(args->spec, lacks_command ? (char *[]){"true", NULL} : args->operands,
                         extras, &refusal, err);

    /* No server starts with a broken configuration. */
    if (*err && (*err)->code == ERROR_BAD_CONFIG)
        refusal = g_steal_pointer(err);
    json_check_reply(json_object_get(reply, "refusal"), &refusal);
    return refusal ? report_of_refusal(refusal) : g_steal_pointer(&reply);
}

static size_t count_status(const json_t *checks, const char *status)
{
    size_t count = 0;

    json_for_item(check, checks)
        count += g_strcmp0(json_get_string(check, "status"), status) == 0;
    return count;
}

static void print_check(const json_t *check, int width)
{
    static const char *const details[] = {"evidence", "cure"};

    print_line(stdout, "%-*s  %-*s  %s", STATUS_WIDTH, json_get_string(check, "status"), width,
               json_get_string(check, "name"), json_get_string(check, "summary"));
    for (size_t i = 0; i < G_N_ELEMENTS(details); i++)
        if (json_has(check, details[i]))
            print_line(stdout, "%*s%s: %s", STATUS_WIDTH + width + 6, "", details[i],
                       json_get_string(check, details[i]));
}

static void print_report(const json_t *report)
{
    const json_t *checks = json_object_get(report, "checks");
    size_t warnings = count_status(checks, STATUS_WARNING);
    size_t width = 0;

    json_for_item(check, checks)
        width = MAX(width, json_string_length(json_object_get(check, "name")));
    json_for_item(check, checks)
        print_check(check, (int)width);
    printf("\n%zu failed, %zu warning%s, %zu unchecked, %zu ok\n",
           count_status(checks, STATUS_FAILED), warnings, plural((int64_t)warnings),
           count_status(checks, STATUS_UNCHECKED), count_status(checks, STATUS_OK));
}

static int doctor(const Args *args, Error **err)
{
    g_autoptr(json_t) report = fetch_checks(args, err);

    args_print(args, report, print_report);
    return count_status(json_object_get(report, "checks"), STATUS_FAILED) > 0 ? EXIT_FAILURE
                                                                              : EXIT_SUCCESS;
}

const Command doctor_command = {
    .name = "doctor",
    .operands = "[[--] COMMAND...]",
    .summary = "Check what a job would meet, or else this machine",
    .details = "Nothing is queued. The exit code is 1 if a check has failed.",
    .examples = EXAMPLES(
        {"Check this machine", "chipq doctor"},
        {"Check a job before it waits for a GPU", "chipq doctor --gpus 1 -- python train.py"}),
    .options = json_only,
    .describes_job = true,
    .command_at = 1,
    .takes_defaults = takes_defaults,
    .run = doctor,
};
