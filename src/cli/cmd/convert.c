/* chipq convert */
#include <stdlib.h>

#include "base/text.h"
#include "cli/args/job_args.h"
#include "cli/client/client.h"
#include "cli/term/report.h"
#include "job/file/job_file.h"
#include "job/grid.h"
#include "job/validate.h"

static const CliOption options[] = {
    {"--job", 0, "JOB", "Start from that job of the queue, and not from a file"},
    {"--schema", 0, NULL, "Print the JSON Schema of job files instead, for an editor"},
    {0},
};

/* As submission would, but a file may leave its command to the command line. Changes the spec. */
static bool check(Spec *spec, Error **err)
{
    if (!spec->command[0]) {
        g_strfreev(spec->command);
        spec->command = g_strdupv((char *[]){"true", NULL});
    }
    return spec_import_rows(spec, err) && spec_complete(spec, err);
}

/* A variable that was passed on is shown without its value, and is to be passed on again. */
static Spec *spec_of_job(const json_t *job, Error **err)
{
    g_autoptr(json_t) shown = json_deep_copy(json_object_get(job, "spec"));
    const json_t *member = json_object_get(job, "member");
    g_auto(GStrv) passed = NULL;

    json_for_member(name, value, json_object_get(shown, "env"))
        if (json_is_null(value))
            strv_append(&passed, name);
    for (char **name = passed; name && *name; name++)
        json_object_del(json_object_get(shown, "env"), *name);
    json_object_update(json_object_get(shown, "param"), json_object_get(member, "values"));

    Spec *spec = spec_from_json(shown, err);

    for (char **name = passed; spec && name && *name; name++)
        strv_append(&spec->env, *name);
    return spec;
}

static Spec *read_stored(const Args *args, Error **err)
{
    if (args_has(args, "--file")) {
        fail(err, ERROR_INVALID, "--job and --file both name the job to convert");
        error_remedy(err, "leave one out");
        return NULL;
    }

    g_autoptr(json_t) job = client_get_job(args_last(args, "--job"), err);

    if (json_get_bool(job, "private")) {
        fail(err, ERROR_FORBIDDEN, "most of job %d is shown only to its owner, %s",
             (int)json_get_int(job, "id"), json_get_string(job, "user"));
        error_remedy(err, "ask them for the file");
        return NULL;
    }

    Spec *base = job ? spec_of_job(job, err) : NULL;

    /* Submission chose that for the code of a sweep, and would choose it again. */
    if (base && json_get_bool(job, "copies_work_tree"))
        g_clear_pointer(&base->working_dir, g_free);
    return base ? job_args_read_over(args, base, err) : NULL;
}

static bool check_not_an_id(const Args *args, Error **err)
{
    const char *word = args->operands[0];

    if (!word || args->operands[1] || args->spec->container.image ||
        !text_matches("^(\\d+|\\S+\\[\\d+])$", word))
        return true;

    g_autofree char *quoted = text_quote(word);

    fail(err, ERROR_INVALID, "%s would be the command of a new job", word);
    return error_remedy(err, "for the file of that job: chipq convert --job %s", quoted);
}

static int print_file(Spec *spec, char **notes, Error **err)
{
    g_autofree char *here = realpath(".", NULL);

    /* Nobody knows where the file will be put. */
    if (here)
        job_args_anchor_paths(spec, here, NULL);

    g_autofree char *text = job_file_format(spec, notes, err);

    if (!text || !check(spec, err))
        return EXIT_REFUSED;
    fputs(text, stdout);
    return EXIT_SUCCESS;
}

static int convert(const Args *args, Error **err)
{
    if (args_has(args, "--schema")) {
        g_autoptr(json_t) schema = job_file_schema();

        print_json(schema);
        return EXIT_SUCCESS;
    }
    if (args_has(args, "--job")) {
        g_autoptr(Spec) stored = read_stored(args, err);

        return stored ? print_file(stored, NULL, err) : EXIT_REFUSED;
    }
    args->spec->command = g_strdupv(args->operands);
    return check_not_an_id(args, err) ? print_file(args->spec, args->notes, err) : EXIT_REFUSED;
}

static bool takes_defaults(const Args *args)
{
    return !args_has(args, "--schema") && !args_has(args, "--job");
}

const Command convert_command = {
    .name = "convert",
    .operands = "[[--] COMMAND...]",
    .summary = "Print a job, from any file or options, as chipq's own job file",
    .examples = EXAMPLES(
        {"Keep a command line as a file", "chipq convert --gpus 2 -- python train.py >job.yaml"},
        {"Keep the options of job 1 as a file", "chipq convert --job 1 >job.yaml"}),
    .options = options,
    .describes_job = true,
    .shows_notes = true,
    .command_at = 1,
    .takes_defaults = takes_defaults,
    .run = convert,
};
