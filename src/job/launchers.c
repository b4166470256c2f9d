#include "job/launchers.h"

#include <string.h>

#include "job/quoting.h"

/* Each of these runs the rest of its words as a command, on this host. */
#define WRAPPERS                                                                             \
    "env|exec|time|nohup|timeout|nice|ionice|stdbuf|setsid|taskset|numactl|xvfb-run|uv|uvx|" \
    "poetry|pdm|pipenv|hatch|pixi|conda|mamba|micromamba"
/* Their options that take a name, which may well be "deepspeed", or a path. */
#define WRAPPER_OPTIONS                                                                         \
    "-n|--name|-p|--prefix|-e|--environment|-w|--with|--with-requirements|--extra|--group|"     \
    "--only-group|--no-group|--package|--from|--project|--directory|--python|--env-file|--cwd|" \
    "--manifest-path|-C|--chdir|-o|--output|-s|--signal|-W|-X"

static const struct {
    const char *names;
    const char *verb; /* that must follow, or NULL */
    LauncherKind kind;
} programs[] = {
    {"accelerate|accelerate.commands.accelerate_cli", "launch", LAUNCHER_ACCELERATE},
    {"accelerate-launch|accelerate.commands.launch", NULL, LAUNCHER_ACCELERATE},
    {"deepspeed|deepspeed.launcher.runner", NULL, LAUNCHER_DEEPSPEED},
};

/* The options of either launcher that take no value. */
static const char *const switches[] = {
    "-m",
    "-q",
    "--bind_cores_to_rank",
    "--cpu",
    "--debug",
    "--downcast_bf16",
    "--dynamo_use_dynamic",
    "--dynamo_use_fullgraph",
    "--dynamo_use_regional_compilation",
    "--elastic_training",
    "--enable_cpu_affinity",
    "--force_multi",
    "--fp8_use_autocast_during_eval",
    "--module",
    "--multi_gpu",
    "--no_local_rank",
    "--no_python",
    "--no_ssh_check",
    "--no_tpu_cluster",
    "--quiet",
    "--same_network",
    "--save_pid",
    "--tpu",
    "--tpu_cluster",
    "--tpu_use_sudo",
    "--use_deepspeed",
    "--use_fsdp",
    "--use_megatron_lm",
    "--use_parallelism_config",
};

/* DeepSpeed's. */
static const char *const aliases[][2] = {
    {"-H", "--hostfile"},
    {"-i", "--include"},
    {"-e", "--exclude"},
    {"--num_accelerators", "--num_gpus"},
};

bool may_name_launcher(const char *text)
{
    return strstr(text, "accelerate") || strstr(text, "deepspeed");
}

ShellScript *parse_commands(const char *text)
{
    ShellScript *script = shell_parse(text);
    g_autoptr(Quoting) quoting = quoting_new(text);
    size_t array_end = 0;

    for (guint i = 0; i < script->commands->len;) {
        const ShellCommand *command = shell_command(script, i);
        bool is_real =
            command->start >= array_end && quoting_is_bare(quoting, text + command->start);

        if (g_str_has_prefix(text + command->end - 1, "=("))
            array_end = command->end + strcspn(text + command->end, ")");
        if (is_real)
            i++;
        else
            g_array_remove_index(script->commands, i);
    }
    return script;
}

static bool is_wrapper(const ShellCommand *command, guint index)
{
    const char *text = shell_text(command, index);
    const char *name = strrchr(text, '/') ? strrchr(text, '/') + 1 : text;

    if (g_str_has_prefix(name, "python"))
        return !name[strlen("python") + strspn(name + strlen("python"), G_CSET_DIGITS ".")];
    return shell_is(command, index, WRAPPERS);
}

/* Such as a time for `timeout`, or the cores for `taskset`. */
static bool is_number(const char *text)
{
    return g_ascii_isdigit(*text) && !text[strspn(text, G_CSET_DIGITS ".,-smhd")];
}

guint command_program(const ShellCommand *command)
{
    guint index = shell_program(command);
    bool is_wrapped = index > 0;
    bool is_in_env = is_wrapped && shell_is(command, index - 1, "env");

    for (; index + 1 < command->words->len; index++) {
        const char *text = shell_text(command, index);
        g_autofree char *variable = shell_assigned(shell_word(command, index));

        if (is_wrapper(command, index) || (is_wrapped && g_str_equal(text, "run"))) {
            is_wrapped = true;
            is_in_env = shell_is(command, index, "env");
        } else if (!is_wrapped || !(variable || *text == '-' || is_number(text))) {
            break;
        } else if ((shell_is(command, index, WRAPPER_OPTIONS) &&
                    !shell_is(command, index - 1, "time")) ||
                   (is_in_env && shell_is(command, index, "-u|--unset"))) {
            index += !g_str_has_suffix(shell_text(command, index + 1), ".py");
        }
    }
    return index;
}

guint command_inner_script(const ShellCommand *command)
{
    guint index = command_program(command);
    bool has_script = false;

    if (!shell_is(command, index, "sh|bash|dash|zsh"))
        return 0;
    for (const char *text; *(text = shell_text(command, ++index)) == '-';) {
        has_script |= text[1] != '-' && strchr(text, 'c');
        index += text[1] != '-' && g_str_has_suffix(text, "o");
    }
    return has_script && index < command->words->len ? index : 0;
}

/* Accelerate takes - for _, and DeepSpeed takes any start of a name. */
static bool spells(LauncherKind kind, const char *word, const char *name)
{
    g_autofree char *typed = g_strndup(word, strcspn(word, "="));

    if (!g_str_has_prefix(typed, "--"))
        return strlen(name) == 2 && g_str_has_prefix(typed, name);
    if (kind == LAUNCHER_DEEPSPEED)
        return typed[2] && g_str_has_prefix(name, typed);
    g_strdelimit(typed + 2, "-", '_');
    return g_str_equal(typed, name);
}

/* The word there starts with a dash. */
static LauncherOption read_option(const Launcher *launcher, guint index)
{
    const char *word = shell_text(launcher->command, index);
    const char *next = shell_text(launcher->command, index + 1);
    /* A switch that is newer than the list above must not swallow the script. */
    bool is_switch =
        g_str_equal(word, "--") || g_str_has_prefix(next, "--") || g_str_has_suffix(next, ".py");

    if (strchr(word, '='))
        return (LauncherOption){index, 1, strchr(word, '=') + 1};
    if (word[1] && word[1] != '-' && word[2])
        return (LauncherOption){index, 1, word + 2};
    for (size_t i = 0; i < G_N_ELEMENTS(switches); i++)
        is_switch |= spells(launcher->kind, word, switches[i]);
    return is_switch ? (LauncherOption){index, 1, ""} : (LauncherOption){index, 2, next};
}

Launcher launcher_find(const ShellCommand *command)
{
    guint program = command_program(command);
    Launcher launcher = {.command = command};

    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        const char *verb = programs[i].verb;

        if (shell_is(command, program, programs[i].names) &&
            (!verb || g_str_equal(shell_text(command, program + 1), verb))) {
            launcher.kind = programs[i].kind;
            launcher.options = launcher.script = program + (verb ? 2 : 1);
        }
    }
    while (launcher.kind && *shell_text(command, launcher.script) == '-')
        launcher.script += read_option(&launcher, launcher.script).count;
    return launcher.script < command->words->len ? launcher : (Launcher){.command = command};
}

static bool means(const Launcher *launcher, const char *word, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++)
        if (g_str_equal(aliases[i][1], name) && spells(launcher->kind, word, aliases[i][0]))
            return true;
    return spells(launcher->kind, word, name);
}

LauncherOption launcher_option(const Launcher *launcher, const char *name)
{
    LauncherOption found = {.value = ""};

    for (guint index = launcher->options; index < launcher->script;) {
        LauncherOption option = read_option(launcher, index);

        if (means(launcher, shell_text(launcher->command, index), name))
            found = option;
        index += option.count;
    }
    return found;
}
