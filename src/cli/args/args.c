/*
 * Not getopt or GOption: an abbreviation that works today would break a script once a similar
 * option is added, and a slip deserves a suggestion.
 */
#include "cli/args/args.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/term/report.h"
#include "job/flags.h"
#include "job/sweep_slips.h"

const CliOption json_only[] = {OPTION_JSON, {0}};

/* Of every command that describes a job. */
static const CliOption file_options[] = {
    {"--file", 'f', "FILE", "Read the job from it, or from -; other options override it"},
    {"--unset", 0, "OPTION", "Leave out what a file has for that option; may be repeated"},
    {"--no-defaults", 0, NULL, "Do not read the project's " DEFAULTS_FILE},
    {0},
};

static const CliOption change_options[] = {
    {"--unset", 0, "OPTION", "Leave out what the job has for that option; may be repeated"},
    {0},
};

static void add_options(GArray *infos, const char *group, const CliOption *options)
{
    for (; options->name; options++)
        g_array_append_vals(infos, &(OptionInfo){*options, group, NULL}, 1);
}

/* Those that docker has too. */
static char letter_of(const Field *field)
{
    static const char *const letters[][2] = {{"env", "e"}, {"mount", "v"}, {"tty", "t"}};

    for (size_t i = 0; i < G_N_ELEMENTS(letters); i++)
        if (g_str_equal(letters[i][0], field->name))
            return *letters[i][1];
    return 0;
}

GArray *command_options(const Command *command)
{
    GArray *infos = g_array_sized_new(true, false, sizeof(OptionInfo), 1);

    if (command->changes_job)
        add_options(infos, "The job's own options", change_options);
    else if (command->describes_job)
        add_options(infos, "Job file", file_options);
    for (const Field *field = job_fields; command->describes_job && field->name; field++) {
        g_autofree char *flag = field_flag(field);
        OptionInfo info = {
            {g_intern_string(flag), letter_of(field), field->value_name, field->help},
            field->group,
            field};

        g_array_append_val(infos, info);
    }
    add_options(infos, command->describes_job ? "Input and output" : "Options", command->options);
    return infos;
}

const OptionInfo *options_find(const GArray *infos, const char *name)
{
    const OptionInfo *found = NULL;

    /* A command's own option comes last, and hides a field of the same name. */
    for (const OptionInfo *info = (OptionInfo *)infos->data; info->group; info++)
        if (g_str_equal(info->option.name, name) ||
            (name[0] == '-' && name[1] && name[1] == info->option.letter && !name[2]))
            found = info;
    return found;
}

/* What hands used to docker, sbatch or Ray will type for a job: the options, and the remedy. */
static const char *const job_habits[][2] = {
    {" --volume ", "use -v or --mount, as in --mount SOURCE:/TARGET"},
    {" -u ", "use --user"},
    {" -d --detach --no-wait ", "use `chipq submit`"},
    {" -W --wait ", "use `chipq run`"},
    {" --rm ", "leave it out: no container is ever left"},
    {" --pty ", "use `chipq run -it`"},
    {" --publish ", "leave it out: `chipq forward JOB PORT` reaches a port of the job"},
    {" -p ", "for a partition, use --pool, or --sbatch-arg=--partition=NAME on Slurm; for a port, "
             "leave it out: `chipq forward JOB PORT` reaches it"},
    {" -w --workdir --runtime --add-host --security-opt --tmpfs --group-add ",
     "pass it on to the runtime, as in: --docker-arg --workdir=/app"},
    {" --gres -G --gpus-per-node --gpus-per-task --num-gpus --entrypoint-num-gpus ",
     "use --gpus N or --gpus MODEL:N, which counts for each host"},
    {" -c --cpus-per-task --num-cpus --entrypoint-num-cpus ",
     "use --cpus N, which counts for each host"},
    {" -m --mem --mem-per-cpu --mem-per-gpu --entrypoint-memory ",
     "use --memory, as in --memory 16G, which counts for each host"},
    {" -J --job-name --submission-id ", "use --name"},
    {" -N --nodes --nnodes --num-nodes ", "use --hosts N"},
    {" -n --ntasks --ntasks-per-node ",
     "use --hosts N, and a launcher such as torchrun for several processes on each"},
    {" --nodelist ", "use --node on an ssh pool, or --sbatch-arg=--nodelist=NAMES on Slurm"},
    {" -a --array ", "use --sweep, as in --sweep i=0..9 with {{i}} in the command, and "
                     "--max-running for a %N"},
    {" --dependency ", "use --after JOB for afterok, or --after-any JOB for afterany"},
    {" --time-limit --walltime ", "use --timeout, as in --timeout 2h"},
    {" --partition --queue ", "use --pool, or --sbatch-arg=--partition=NAME on Slurm"},
    {" -A --account -q --qos -C --constraint --reservation --exclude --exclusive ",
     "pass it on to a Slurm pool, as in --sbatch-arg=--account=NAME"},
    {" -o --output --error ", "leave it out: `chipq logs JOB` prints the job's output"},
    {" -D --chdir ", "cd there first; or use --working-dir DIR, to run in a copy of it"},
    {" --wrap ", "use --shell, as in: --shell 'cd src && python train.py'"},
    {" --export ", "use --env NAME=VALUE"},
    {" --mail-type --mail-user ", "use --notify COMMAND"},
    {" --requeue --restart ", "use --retries N"},
    {" --container-image ", "use --image"},
    {" --container-mounts ", "use --mount SOURCE:/TARGET"},
    {" --runtime-env --runtime-env-json ", "use --working-dir, --env, --conda-env and --setup"},
};

/* The same for other commands, whose name comes between. */
static const char *const habits[][3] = {
    {" -i -t -it -ti ", "exec",
     "leave it out: the command gets your input, and a terminal if you have one"},
    {" -r -R -a ", "cp", "leave it out: directories are copied whole"},
    {" -f --force ", "rm", "use `chipq stop` first"},
};

static const char *remedy_for_habit(const Command *command, const char *name)
{
    g_autofree char *word = g_strconcat(" ", name, " ", NULL);

    for (size_t i = 0; command->describes_job && i < G_N_ELEMENTS(job_habits); i++)
        if (strstr(job_habits[i][0], word))
            return job_habits[i][1];
    for (size_t i = 0; i < G_N_ELEMENTS(habits); i++)
        if (strstr(habits[i][0], word) && g_str_equal(habits[i][1], command->name))
            return habits[i][2];
    return NULL;
}

static bool refuse_option(const Command *command, const GArray *infos, const char *name,
                          Error **err)
{
    g_auto(GStrv) names = NULL;
    /* So that -gpus finds --gpus. */
    g_autofree char *word = g_strconcat("--", name + strspn(name, "-"), NULL);

    strv_append(&names, "--help");
    for (const OptionInfo *info = (OptionInfo *)infos->data; info->group; info++)
        strv_append(&names, info->option.name);

    const char *nearest = text_nearest(word, (const char *const *)names);

    fail(err, ERROR_INVALID, "%s has no option %s", command->name, name);
    if (remedy_for_habit(command, name))
        return error_remedy(err, "%s", remedy_for_habit(command, name));
    if (nearest)
        return error_remedy(err, "did you mean %s?", nearest);
    if (name[1] != '-' && strlen(name) > 2) {
        /* As in -N2 or -eDEBUG. */
        const char letter[] = {'-', name[1], '\0'};
        const OptionInfo *info = options_find(infos, letter);

        if (info && info->option.value_name)
            return error_remedy(err, "put a space after %s", letter);
        if (remedy_for_habit(command, letter))
            return error_remedy(err, "%s", remedy_for_habit(command, letter));
    }
    return error_remedy(err, "see `chipq %s --help`", command->name);
}

static void remember(Args *args, const CliOption *option, const char *value)
{
    GStrv values = NULL;

    g_hash_table_steal_extended(args->given, option->name, NULL, (void **)&values);
    strv_append(&values, value);
    g_hash_table_insert(args->given, (char *)option->name, values);
}

/* A shell has parted `lr=0.1 0.01`, or made seed=1 seed=2 of seed={1,2}. */
static bool check_axis_is_whole(const char *item, const char *next, Error **err)
{
    int len = (int)strcspn(item, "=");
    bool is_repeated = next && item[len] && strncmp(item, next, len + 1) == 0;

    if (!is_repeated && !(next && item[len] && text_matches("^-?\\.?\\d[\\d.,e-]*$", next) &&
                          text_matches("=-?[\\d.][\\d.,e-]*$", item)))
        return true;
    fail(err, ERROR_INVALID, "'%s' would be taken for the command, and not for a value of %.*s",
         next, len, item);
    return error_remedy(err, "write %s,%s with no space or braces, or a range such as %.*s=1..5",
                        item, is_repeated ? next + len + 1 : next, len, item);
}

/* In `--sweep lr=1,2 seed=1,2`. No program has such a name. */
static bool check_axis_is_alone(const char *next, Error **err)
{
    if (!next || !text_matches("^[A-Za-z_][\\w.-]*=[^ ]*(,|\\d\\.\\.\\d)[^ ]*$", next))
        return true;

    g_autofree char *quoted = text_quote(next);

    fail(err, ERROR_INVALID, "'%s' would be taken for the command, and not for a parameter", next);
    return error_remedy(err, "write --sweep %s, or put -- before the command", quoted);
}

/* `next` is the word after the value, or NULL. */
static bool set_field(Args *args, const Field *field, const char *value, const char *next,
                      Error **err)
{
    /* There the next word may be the JOB. */
    const char *stray = args->command->changes_job ? NULL : next;

    return field->type->parse(field, args->spec, value, err) &&
           (!g_str_equal(field->name, "sweep") ||
            (sweep_check_spelling(value, err) && check_axis_is_whole(value, stray, err) &&
             check_axis_is_alone(stray, err)));
}

/* Reads the option at *words, and leaves *words at the last word that it used. */
static bool take_option(Args *args, const GArray *infos, char ***words, Error **err)
{
    const char *equals = strchr(**words, '=');
    g_autofree char *name = g_strndup(**words, strcspn(**words, "="));
    const OptionInfo *info = options_find(infos, name);

    if (!info)
        return refuse_option(args->command, infos, name, err);

    const Field *field = info->field;
    const char *value_name = info->option.value_name;
    const char *value = equals ? equals + 1 : "true";

    if (!field && !value_name && equals) {
        fail(err, ERROR_INVALID, "%s takes no value", name);
        return error_remedy(err, "write just %s", name);
    }
    if (value_name && !equals) {
        value = (*words)[1];
        if (!value ||
            (g_str_has_prefix(value, "--") && !(field && field->takes_flags && value[2]))) {
            fail(err, ERROR_INVALID, "%s needs a value", name);
            return error_remedy(err, "write %s %s", name, value_name);
        }
        ++*words;
    }
    if (field)
        flags_add(args->flags, field->name, value);
    else
        remember(args, &info->option, value);
    return !field || set_field(args, field, value, (*words)[1], err) ||
           error_context(err, "%s", name);
}

/* Such as -it: letters of which none takes a value. */
static bool is_run_of_switches(const GArray *infos, const char *word)
{
    for (const char *at = word + 1; *at; at++) {
        const OptionInfo *info = options_find(infos, (char[]){'-', *at, '\0'});

        if (!info || info->option.value_name)
            return false;
    }
    return true;
}

static bool take_options(Args *args, const GArray *infos, char ***words, Error **err)
{
    if (!is_run_of_switches(infos, **words))
        return take_option(args, infos, words, err);
    for (const char *at = **words + 1; *at; at++)
        if (!take_option(args, infos, &(char **){(char *[]){(char[]){'-', *at, '\0'}, NULL}}, err))
            return false;
    return true;
}

bool word_is_option(const char *word)
{
    return word[0] == '-' && word[1] && !g_ascii_isdigit(word[1]);
}

char *command_usage(const Command *command)
{
    return g_strchomp(g_strconcat("chipq ", command->name,
                                  command->options->name ? " [OPTIONS] " : " ", command->operands,
                                  NULL));
}

int command_max_operands(const Command *command)
{
    g_auto(GStrv) names = g_strsplit(command->operands, " ", 0);

    return strstr(command->operands, "...") ? G_MAXINT : (int)g_strv_length(names);
}

static bool check_operands(const Args *args, Error **err)
{
    const Command *command = args->command;
    int count = (int)g_strv_length(args->operands);
    int most = command_max_operands(command);

    if (count < command->min_operands)
        fail(err, ERROR_INVALID, "%s needs %s", command->name, command->operands);
    else if (count > most)
        fail(err, ERROR_INVALID, "%s does not expect '%s'", command->name, args->operands[most]);
    else
        return true;

    g_autofree char *usage = command_usage(command);

    return error_remedy(err, "write %s", usage);
}

bool args_parse(Args *args, const Command *command, char **words, Error **err)
{
    g_autoptr(GStrvBuilder) operands = g_strv_builder_new();
    g_autoptr(GArray) infos = command_options(command);
    bool reading_options = !command->reads_own_words;
    int count = 0;

    *args = (Args){
        .command = command,
        .given = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_strfreev),
        .spec = command->describes_job ? spec_new() : NULL,
        .flags = command->describes_job ? json_object() : NULL,
    };
    for (; *words; words++) {
        if (!reading_options || !word_is_option(*words)) {
            g_strv_builder_add(operands, *words);
            reading_options &= ++count != command->command_at;
        } else if (g_str_equal(*words, "--")) {
            reading_options = false;
        } else if (g_str_equal(*words, "--help") || g_str_equal(*words, "-h")) {
            return args->wants_help = true;
        } else if (!take_options(args, infos, &words, err)) {
            return false;
        }
    }
    args->operands = g_strv_builder_end(operands);
    return check_operands(args, err);
}

void args_clear(Args *args)
{
    g_clear_pointer(&args->given, g_hash_table_unref);
    g_clear_pointer(&args->operands, g_strfreev);
    g_clear_pointer(&args->spec, spec_free);
    g_clear_pointer(&args->flags, json_decref);
    g_clear_pointer(&args->notes, g_strfreev);
    g_clear_pointer(&args->defaults, defaults_free);
}

bool args_has(const Args *args, const char *option)
{
    return g_hash_table_contains(args->given, option);
}

const char *const *args_values(const Args *args, const char *option)
{
    return g_hash_table_lookup(args->given, option);
}

const char *args_last(const Args *args, const char *option)
{
    const char *const *values = args_values(args, option);

    return values ? values[g_strv_length((char **)values) - 1] : NULL;
}

void args_print(const Args *args, const json_t *result, void (*print)(const json_t *result))
{
    if (result)
        (args_has(args, "--json") ? print_json : print)(result);
}

int args_print_reply(const Args *args, json_t *reply, const char *member,
                     void (*print)(const json_t *result))
{
    args_print(args, member ? json_object_get(reply, member) : reply, print);
    json_decref(reply);
    return EXIT_SUCCESS;
}

bool args_integer(const Args *args, const char *option, int64_t min, int64_t max, int64_t *value,
                  Error **err)
{
    for (const char *const *text = args_values(args, option); text && *text; text++)
        if (!parse_integer(*text, min, max, value, err))
            return error_context(err, "%s", option);
    return true;
}

/* What hands used to Slurm, docker or Ray will type. */
static const char *const synonyms[][2] = {
    {"list", "ls"},     {"ps", "ls"},        {"queue", "ls"},  {"jobs", "ls"},
    {"cancel", "stop"}, {"kill", "stop"},    {"delete", "rm"}, {"remove", "rm"},
    {"info", "show"},   {"inspect", "show"}, {"tail", "logs"}, {"add", "submit"},
};

/* For a first word that is like no command. */
static void suggest_for_unknown(const Command *const *commands, char **words, Error **err)
{
    g_autofree char *program = g_find_program_in_path(words[0]);
    g_autofree char *line = text_quote_all((const char *const *)words);

    if (word_is_option(words[0]))
        error_remedy(err, "options follow the command, as in: %s", commands[0]->examples[0].line);
    else if (program)
        error_remedy(err, "to run that as a job: chipq run -- %s", line);
    else
        error_remedy(err, "see `chipq --help`");
}

static void refuse_command(const Command *const *commands, char **words, Error **err)
{
    g_auto(GStrv) firsts = NULL;
    g_auto(GStrv) seconds = NULL;

    for (size_t i = 0; commands[i]; i++) {
        g_auto(GStrv) name = g_strsplit(commands[i]->name, " ", 2);

        if (g_str_equal(name[0], words[0]))
            strv_append(&seconds, name[1]);
        strv_append(&firsts, name[0]);
    }
    if (seconds) {
        if (words[1])
            fail(err, ERROR_INVALID, "there is no command called '%s %s'", words[0], words[1]);
        else
            fail(err, ERROR_INVALID, "%s needs a second word", words[0]);
        error_suggest(err, words[1] ? words[1] : "", (const char *const *)seconds);
        if (g_strcmp0(words[1], "restart") == 0)
            error_remedy(err, "chipq server stop; chipq server start");
        return;
    }

    const char *meant = text_nearest(words[0], (const char *const *)firsts);

    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        if (g_str_equal(synonyms[i][0], words[0]))
            meant = synonyms[i][1];
    fail(err, ERROR_INVALID, "there is no command called '%s'", words[0]);
    if (meant)
        error_remedy(err, "did you mean %s?", meant);
    else
        suggest_for_unknown(commands, words, err);
}

const Command *commands_find(const Command *const *commands, char ***words, Error **err)
{
    char **given = *words;
    g_autofree char *first_two = g_strjoin(" ", given[0], given[1] ? given[1] : "", NULL);

    for (size_t i = 0; commands[i]; i++) {
        bool has_two = strchr(commands[i]->name, ' ');

        if (g_str_equal(commands[i]->name, has_two ? first_two : given[0])) {
            *words += has_two ? 2 : 1;
            return commands[i];
        }
    }
    refuse_command(commands, *words, err);
    return NULL;
}

bool commands_have_group(const Command *const *commands, const char *word)
{
    g_autofree char *start = g_strconcat(word, " ", NULL);

    for (size_t i = 0; commands[i]; i++)
        if (g_str_has_prefix(commands[i]->name, start))
            return true;
    return false;
}
