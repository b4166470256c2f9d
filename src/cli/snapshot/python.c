#include "cli/snapshot/python.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/tool.h"
#include "base/tree.h"

/* Starts a pattern that is not to match in a comment, or in what a script prints. */
#define NO_COMMENT "(?m)(^|[;&|])(?:(?!\\b(echo|printf)\\b)[^;&|#\\n])*?"

enum {
    MAX_SCRIPT = 256 * 1024,
    MAX_NAMED = 16,
};

/* Adds the words of the text that end so, as paths from the job's directory. */
static void add_named_files(GStrv *paths, const Spec *spec, const char *text, const char *suffix)
{
    g_auto(GStrv) words = g_strsplit_set(text, " \t\r\n;&|'\"", 0);
    int count = 0;

    for (char **word = words; *word && count < MAX_NAMED; word++)
        if (g_str_has_suffix(*word, suffix)) {
            g_autofree char *path = g_canonicalize_filename(*word, spec->working_dir);

            strv_append(paths, path);
            count++;
        }
}

/* The command, the set-up, and scripts such as the run.sh of `bash run.sh`. */
static GStrv list_shell_texts(const Spec *spec)
{
    g_autofree char *command = spec_command_line(spec);
    g_auto(GStrv) scripts = NULL;
    GStrv texts = NULL;

    strv_append(&texts, command);
    strv_append(&texts, spec->setup ? spec->setup : "");
    strv_append(&texts, spec->batch_script ? spec->batch_script : "");
    add_named_files(&scripts, spec, command, ".sh");
    for (char **path = scripts; path && *path; path++) {
        g_autofree char *text = NULL;
        struct stat status;

        if (stat(*path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_SCRIPT &&
            g_file_get_contents(*path, &text, NULL, NULL))
            strv_append(&texts, text);
    }
    return texts;
}

static bool script_has(const Spec *spec, const char *pattern)
{
    g_auto(GStrv) texts = list_shell_texts(spec);

    for (char **text = texts; *text; text++)
        if (text_matches(pattern, *text))
            return true;
    return false;
}

GStrv python_list_scripts(const Spec *spec)
{
    g_auto(GStrv) texts = list_shell_texts(spec);
    GStrv scripts = NULL;

    for (char **text = texts; *text; text++) {
        add_named_files(&scripts, spec, *text, ".py");
        add_named_files(&scripts, spec, *text, ".sh");
    }
    return scripts;
}

bool python_builds_venv(const Spec *spec)
{
    return script_has(spec, NO_COMMENT "(\\b(uv +(sync|venv)|(poetry|pdm|pixi) +(install|sync))\\b|"
                                       "\\bvirtualenv +\\S|-m +venv\\b)");
}

bool python_syncs_project(const Spec *spec, const FileList *files)
{
    return file_list_find(files, "pyproject.toml") && !python_builds_venv(spec) &&
           script_has(spec, NO_COMMENT "\\buv +run\\b");
}

bool python_installs_editable(const Spec *spec)
{
    return script_has(spec, NO_COMMENT "\\bpip3? +install\\b[^;&|\\n]* (-[qU]*e|--editable)\\b");
}

/* For a package, which may be a module's file without its suffix, that is the directory above. */
static void add_import(GStrv *imports, const FileList *files, const char *path, bool is_package)
{
    g_autofree char *directory = is_package ? g_path_get_dirname(path) : g_strdup(path);
    g_autofree char *real = *path == '/' ? realpath(directory, NULL) : NULL;
    const char *inside = real ? path_within(files->root, real) : NULL;
    const FileEntry *item = inside ? file_list_find(files, inside) : NULL;

    if (!inside || (*inside && !(item && S_ISDIR(item->mode))))
        return;

    g_autofree char *found = g_build_filename(files->prefix ? files->prefix : "", inside, NULL);

    if (!*imports || !g_strv_contains((const char *const *)*imports, found))
        strv_append(imports, found);
}

static void add_from_text(GStrv *imports, const FileList *files, const char *text,
                          const char *separators, bool are_packages)
{
    g_auto(GStrv) words = g_strsplit_set(text ? text : "", separators, 0);

    for (char **word = words; *word; word++)
        add_import(imports, files, *word, are_packages);
}

/* An installer writes the path into a .pth file, or packages' paths into a finder that one imports.
 */
static void add_from_environment(GStrv *imports, const FileList *files, const char *prefix)
{
    g_autoptr(GRegex) special = g_regex_new("[][*?{}\\\\]", G_REGEX_RAW, 0, NULL);
    g_autofree char *literal = g_regex_replace(special, prefix, -1, 0, "\\\\\\0", 0, NULL);
    g_autofree char *pattern =
        g_strconcat(literal, "/lib/python*/site-packages/{*.pth,__editable__*.py}", NULL);
    glob_t paths;

    if (glob(pattern, GLOB_BRACE, NULL, &paths) != 0)
        return;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        bool is_finder = g_str_has_suffix(paths.gl_pathv[i], ".py");
        g_autofree char *text = NULL;

        g_file_get_contents(paths.gl_pathv[i], &text, NULL, NULL);

        /* Its namespaces follow on another line, and may be deeper in a package. */
        char *mapping = is_finder && text ? strstr(text, "\nMAPPING") : NULL;

        if (mapping)
            mapping[1 + strcspn(mapping + 1, "\n")] = '\0';
        add_from_text(imports, files, is_finder ? mapping : text, is_finder ? "'" : "\r\n",
                      is_finder);
    }
    globfree(&paths);
}

static void add_prefix(GStrv *prefixes, const char *base, const char *inner, const char *name)
{
    g_autofree char *path = base ? g_build_filename(base, inner, name, NULL) : NULL;
    g_autofree char *whole = path ? g_canonicalize_filename(path, NULL) : NULL;

    if (whole && !(*prefixes && g_strv_contains((const char *const *)*prefixes, whole)))
        strv_append(prefixes, whole);
}

/* One too many does no harm: it only has the job find its own code. */
static GStrv list_environments(const Spec *spec, char **env, const FileList *files)
{
    const char *home = g_environ_getenv(env, "HOME");
    const char *conda = spec->conda_env;
    const char *first = spec->command[0];
    g_autofree char *program = !first               ? NULL
                               : strchr(first, '/') ? g_strdup(first)
                                                    : tool_find(env, first);
    g_autofree char *python = tool_find(env, "python3");
    GStrv prefixes = NULL;

    for (char **venv = files->venvs; venv && *venv; venv++)
        add_prefix(&prefixes, files->root, *venv, NULL);
    add_prefix(&prefixes, program, "../..", NULL);
    add_prefix(&prefixes, python, "../..", NULL);
    add_prefix(&prefixes, g_environ_getenv(env, "VIRTUAL_ENV"), NULL, NULL);
    add_prefix(&prefixes, g_environ_getenv(env, "CONDA_PREFIX"), NULL, NULL);
    add_prefix(&prefixes, g_environ_getenv(env, "UV_PROJECT_ENVIRONMENT"), NULL, NULL);
    add_prefix(&prefixes, home, ".local", NULL);
    if (conda && strchr(conda, '/')) {
        add_prefix(&prefixes, conda, NULL, NULL);
    } else if (conda) {
        add_prefix(&prefixes, g_environ_getenv(env, "CONDA_EXE"), "../../envs", conda);
        add_prefix(&prefixes, g_environ_getenv(env, "MAMBA_ROOT_PREFIX"), "envs", conda);
        add_prefix(&prefixes, home, ".conda/envs", conda);
    }
    return prefixes;
}

GStrv python_find_imports(const Spec *spec, char **inherited, const FileList *files)
{
    g_auto(GStrv) env = environ_overlay(g_strdupv(inherited), spec->env);
    g_auto(GStrv) prefixes = list_environments(spec, env, files);
    GStrv imports = NULL;

    add_from_text(&imports, files, g_environ_getenv(env, "PYTHONPATH"), ":", false);
    for (char **prefix = prefixes; prefix && *prefix; prefix++)
        add_from_environment(&imports, files, *prefix);
    return imports;
}
