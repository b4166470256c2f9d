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

const CliOption json_only[] = {OPTION_JSON, {0}};

/* Of every command that describes a job. */
static const CliOption file_options[] = {
    {"--file", 'f', "FILE", "Read the job from it, or from -; other options override it"},
    {"--unset", 0, "OPTION", "Leave out what the file has for that option; may be repeated"},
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
            {g_intern_string(flag), 0, field->value_name, field->help}, field->group, field};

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

/* What hands used to docker will type: the options, the commands that get them, and the remedy. */
static const char *const habits[][3] = {
    {" -v --volume ", "run submit", "use --mount SOURCE:/TARGET"},
    {" -e ", "run submit", "use --env"},
    {" -u ", "run submit", "use --user"},
    {" -d --detach ", "run submit", "use `chipq submit`"},
    {" --rm ", "run submit", "leave it out: no container is ever left"},
    {" -t -it -ti ", "run submit",
     "a job has no terminal; submit it, then: chipq exec JOB -- bash"},
    {" -p --publish ", "run submit", "leave it out: a container's ports are the host's own"},
    {" -w --workdir --env-file --runtime --add-host --security-opt --tmpfs --group-add ",
     "run submit", "pass it on to the runtime, as in: --docker-arg --workdir=/app"},
    {" -i -t -it -ti ", "exec",
     "leave it out: the command gets your input, and a terminal if you have one"},
    {" -r -R -a ", "cp", "leave it out: directories are copied whole"},
    {" -f --force ", "rm", "use `chipq stop` first"},
};

static const char *remedy_for_habit(const Command *command, const char *name)
{
    g_autofree char *word = g_strconcat(" ", name, " ", NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(habits); i++)
        if (strstr(habits[i][0], word) && strstr(habits[i][1], command->name))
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
    return error_remedy(err, "see `chipq %s --help`", command->name);
}

static void remember(Args *args, const CliOption *option, const char *value)
{
    GStrv values = NULL;

    g_hash_table_steal_extended(args->given, option->name, NULL, (void **)&values);
    strv_append(&values, value);
    g_hash_table_insert(args->given, (char *)option->name, values);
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
    return !field || field->type->parse(field, args->spec, value, err) ||
           error_context(err, "%s", name);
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
        } else if (!take_option(args, infos, &words, err)) {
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
