#include "job/spec.h"

#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "job/launchers.h"
#include "job/mount.h"

enum {
    DEFAULT_GRACE_MS = 30 * 1000,
    MAX_DERIVED_NAME = 40,
};

const Spec spec_defaults = {.resources = &(Resources){0}, .hosts = 1, .grace_ms = DEFAULT_GRACE_MS};

Spec *spec_new(void)
{
    Spec *spec = g_memdup2(&spec_defaults, sizeof *spec);

    spec->resources = resources_new();
    return spec;
}

GStrv spec_passed_names(const Spec *spec)
{
    GStrv names = NULL;

    for (char **entry = spec->env; entry && *entry; entry++)
        if (!strchr(*entry, '='))
            strv_append(&names, *entry);
    return names;
}

bool spec_import_env(Spec *spec, Error **err)
{
    for (char **entry = spec->env; entry && *entry; entry++) {
        if (strchr(*entry, '='))
            continue;
        if (!g_getenv(*entry)) {
            fail(err, ERROR_INVALID, "--env %s: that variable is not set here", *entry);
            return error_remedy(err, "export it first, or give its value: --env %s=VALUE", *entry);
        }

        g_autofree char *name = *entry;

        *entry = g_strconcat(name, "=", g_getenv(name), NULL);
    }
    return true;
}

static const char *find_secret(const Spec *spec, char **env, const char *name)
{
    const char *from_file = g_environ_getenv(spec->secret_values, name);

    return from_file ? from_file : g_environ_getenv(env, name);
}

bool spec_find_secrets(const Spec *spec, char **env, Error **err)
{
    for (char **name = spec->secrets; name && *name; name++) {
        if (!find_secret(spec, env, *name)) {
            fail(err, ERROR_INVALID, "--secret %s: that variable is not set here", *name);
            return error_remedy(err, "export it first");
        }
    }
    return true;
}

GStrv spec_copy_secrets(const Spec *spec, char **from, GStrv env)
{
    for (char **name = spec->secrets; name && *name; name++)
        env = g_environ_setenv(env, *name, find_secret(spec, from, *name), true);
    return env;
}

GStrv spec_without_secrets(const Spec *spec, char **env)
{
    GStrv copy = g_strdupv(env);

    for (char **name = spec->secrets; name && *name; name++)
        copy = g_environ_unsetenv(copy, *name);
    return copy;
}

typedef char *PathChange(const char *path, const char *directory);

static void change_path(char **path, PathChange *change, const char *directory)
{
    if (*path && !is_url(*path)) {
        g_autofree char *given = *path;

        *path = change(given, directory);
    }
}

static void change_paths(Spec *spec, PathChange *change, const char *directory)
{
    change_path(&spec->working_dir, change, directory);
    change_path(&spec->job_dir, change, directory);
    /* An environment inside the project is one that a snapshot would leave out. */
    if (!spec->container.image && spec->conda_env && strchr(spec->conda_env, '/'))
        change_path(&spec->conda_env, change, directory);
    for (char **text = spec->container.mounts; text && *text; text++) {
        g_auto(Mount) mount = {0};

        mount_parse(&mount, *text, NULL);
        change_path(&mount.source, change, directory);
        g_free(*text);
        *text = mount_format(&mount);
    }
}

/* No shell expands the tilde of --mount=~/data. */
static char *expand_home(const char *path, const char *home)
{
    return path_is_from_home(path) ? g_build_filename(home, path + 1, NULL) : g_strdup(path);
}

void spec_expand_home(Spec *spec, const char *home)
{
    change_paths(spec, expand_home, home);
}

void spec_anchor(Spec *spec, const char *directory)
{
    spec_expand_home(spec, g_get_home_dir());
    change_paths(spec, g_canonicalize_filename, directory);
}

/* The first script or module. One such as pdb, which runs another, counts only if none follows. */
static const char *find_script(char **words)
{
    static const char *const runners[] = {
        "pdb", "ipdb", "cProfile", "debugpy", "torch.distributed.run", "torch.distributed.launch",
        NULL};
    const char *runner = NULL;
    bool takes_module = false;

    for (char **word = words; *word; word++) {
        bool is_module = takes_module && g_str_equal(word[-1], "-m");

        if (is_module && g_strv_contains(runners, *word))
            runner = *word;
        else if (**word && !strpbrk(*word, " \n=") &&
                 (is_module || g_str_has_suffix(*word, ".py") || g_str_has_suffix(*word, ".sh")))
            return *word;
        takes_module |= strstr(*word, "python") || g_str_has_suffix(*word, "torchrun") ||
                        g_str_has_suffix(*word, "accelerate") || g_str_equal(*word, "uv");
    }
    return runner;
}

/* What `uv run`, `env` or the like runs in the first command; or NULL. */
static char *find_wrapped(const char *line)
{
    g_autoptr(ShellScript) script = shell_parse(line);
    const ShellCommand *command = script->commands->len ? shell_command(script, 0) : NULL;
    guint index = command ? command_program(command) : 0;

    /* After these comes code, or a verb of the tool's own, as in `uv sync`. */
    if (index == 0 ||
        shell_is(command, index - 1, "-c|uv|poetry|pdm|pipenv|hatch|pixi|conda|mamba|micromamba"))
        return NULL;

    const char *word = shell_text(command, index);

    return text_matches("^[\\w./~][^\\s=$]*$", word) ? g_strdup(word) : NULL;
}

char *spec_derive_name(const Spec *spec)
{
    g_autofree char *line = g_strstrip(spec_command_line(spec));
    g_auto(GStrv) words =
        spec->shell ? g_strsplit_set(line, " \t\r\n;&|", 0) : g_strdupv(spec->command);
    const char *script = find_script(words);
    g_autofree char *wrapped = script ? NULL : find_wrapped(line);
    const char *chosen = script                                      ? script
                         : wrapped                                   ? wrapped
                         : words[0] && *words[0] && *words[0] != '-' ? words[0]
                         : spec->container.image                     ? spec->container.image
                                                                     : "job";
    g_autofree char *base = g_path_get_basename(chosen);

    return g_utf8_make_valid(base, (gssize)MIN(strlen(base), MAX_DERIVED_NAME));
}

static Resources *need_of_hosts(const Spec *spec, int64_t hosts)
{
    Resources *need = resources_new();

    for (size_t i = 0; i < spec->resources->count; i++) {
        const Resource *each = &spec->resources->items[i];

        if (each->amount > 0)
            resources_set(need, each->name, each->amount * hosts);
    }
    if (need->count == (resources_find(need, "memory") ? 1 : 0) && !spec->tpu_name &&
        !(need->count > 0 && resources_find(spec->resources, "cpu")))
        resources_set(need, "cpu", AMOUNT_ONE);
    return need;
}

Resources *spec_need(const Spec *spec)
{
    return need_of_hosts(spec, spec->hosts);
}

Resources *spec_need_of_host(const Spec *spec)
{
    return need_of_hosts(spec, 1);
}

bool spec_has_hosts_job_dir(const Spec *spec)
{
    return spec->job_dir && (!spec->fetch_job_dir || is_url(spec->job_dir));
}

bool spec_mentions(const Spec *spec, const char *text)
{
    char **const lists[] = {spec->command, spec->env, (char *[]){spec->setup, NULL},
                            (char *[]){spec->batch_script, NULL}};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (char **item = lists[i]; item && *item; item++)
            if (strstr(*item, text))
                return true;
    return false;
}

bool spec_needs_staging(const Spec *spec)
{
    return spec->container.image || spec->working_dir || spec->job_dir;
}

static const int warnings[] = {SIGTERM, SIGINT,  SIGHUP, SIGQUIT, SIGUSR1,
                               SIGUSR2, SIGALRM, SIGURG, SIGXCPU};

int signal_number(const char *text)
{
    const char *name = text + (g_ascii_strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);

    for (size_t i = 0; i < G_N_ELEMENTS(warnings); i++)
        if (g_ascii_strcasecmp(name, sigabbrev_np(warnings[i])) == 0 ||
            parse_integer(text, warnings[i], warnings[i], &(int64_t){0}, NULL))
            return warnings[i];
    return 0;
}

bool check_signal(const char *text, Error **err)
{
    const char *names[G_N_ELEMENTS(warnings) + 1] = {0};

    if (signal_number(text))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(warnings); i++)
        names[i] = sigabbrev_np(warnings[i]);
    fail(err, ERROR_INVALID, "'%s' is not a signal that can warn a job", text);
    return error_suggest(err, text, names);
}

/* Such options as -e, -l and -u leave it reading its input, and so does "-" with arguments. */
static bool reads_program_from_input(char **words)
{
    g_autofree char *name = g_path_get_basename(words[0]);
    bool is_shell = g_regex_match_simple("^(a|ba|da|k|z|c|tc|fi)?sh$", name, G_REGEX_RAW, 0);

    if (!is_shell && !g_regex_match_simple("^(i?python[0-9.]*|pypy3?|node|perl|ruby|lua|julia|R)$",
                                           name, G_REGEX_RAW, 0))
        return false;
    while (*++words) {
        if (g_str_equal(*words, "-") || g_str_equal(*words, "/dev/stdin") ||
            (is_shell && g_str_equal(*words, "-s")))
            return true;
        if (!g_regex_match_simple(is_shell ? "^(-[eilsuvx]+|--login)$" : "^-[BEiIOsSu]+$", *words,
                                  G_REGEX_RAW, 0))
            return false;
    }
    return true;
}

bool command_check_not_bare(char **words, Error **err)
{
    if (!words[0] || !reads_program_from_input(words))
        return true;
    fail(err, ERROR_INVALID, "%s has no script and no input, so it would exit having done nothing",
         words[0]);
    return error_remedy(err,
                        "give it a script; or to pipe one in, add -i, as in: "
                        "echo 'python train.py' | chipq run -i -- bash; for a prompt, add -it");
}

const char *spec_framework(const Spec *spec)
{
    if (spec->framework)
        return spec->framework;
    if (spec->roles)
        return "tensorflow";
    /* Such a script tells its tasks of their world itself, and RANK would contradict it. */
    if (spec->batch_script)
        return "none";
    return resources_get(spec->resources, "tpu") > 0 ? "torch-xla" : "torch";
}

char *spec_command_line(const Spec *spec)
{
    if (spec->shell)
        return g_strjoinv(" ", spec->command);
    return text_quote_all((const char *const *)spec->command);
}
