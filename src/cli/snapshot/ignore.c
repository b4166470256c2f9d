#include "cli/snapshot/ignore.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/tool.h"
#include "job/git.h"

enum {
    MAX_RULES_SIZE = 1024 * 1024
};

typedef struct {
    size_t skip; /* the length of its prefix */
    GStrv steps; /* a pattern for each part of a path */
    bool only_directories;
    IgnoreDecision decision;
} IgnoreRule;

static void rule_clear(void *rule)
{
    g_strfreev(((IgnoreRule *)rule)->steps);
}

GArray *ignore_rules_new(void)
{
    GArray *rules = g_array_new(false, false, sizeof(IgnoreRule));

    g_array_set_clear_func(rules, rule_clear);
    return rules;
}

/* Unlike git, this also passes over space at the start, which is never meant. */
static void add_rule(GArray *rules, char *line, size_t skip)
{
    size_t len = strlen(g_strchug(line));

    while (len > 0 && g_ascii_isspace(line[len - 1]) &&
           !(line[len - 1] == ' ' && len > 1 && line[len - 2] == '\\'))
        line[--len] = '\0';

    IgnoreRule rule = {skip, NULL, len > 0 && line[len - 1] == '/',
                       *line == '!' ? IGNORE_INCLUDE : IGNORE_EXCLUDE};
    const char *pattern = line + (*line == '!');

    if (rule.only_directories)
        line[len - 1] = '\0';
    if (*line == '#' || !*pattern)
        return;
    if (g_str_has_prefix(pattern, "./"))
        pattern++;

    /* Without a slash it matches at any depth. */
    g_autofree char *whole =
        g_strconcat(strchr(pattern, '/') ? "" : "**/", pattern + (*pattern == '/'), NULL);

    rule.steps = g_strsplit(whole, "/", 0);
    g_array_append_val(rules, rule);
}

bool ignore_rules_load(GArray *rules, const char *directory, const char *prefix, Error **err)
{
    g_autofree char *path = g_build_filename(directory, ".chipqignore", NULL);
    g_autofree char *text = NULL;
    struct stat status;
    size_t len;

    if (stat(path, &status) < 0)
        return true;
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_RULES_SIZE ||
        !g_file_get_contents(path, &text, &len, NULL) || strlen(text) < len) {
        fail(err, ERROR_INVALID, "%s is not a readable UTF-8 file of at most 1 MiB", path);
        return error_remedy(err, "save it as one, with a pattern on each line");
    }

    g_auto(GStrv) lines = g_strsplit_set(text_skip_bom(text), "\r\n", 0);

    for (char **line = lines; *line; line++)
        add_rule(rules, *line, strlen(prefix));
    return true;
}

/* As for any wildcard, only the last "**" that was passed ever needs to take more. */
static bool matches(char **steps, char **parts)
{
    char **after_any = NULL;
    char **taken_to = NULL;

    while (*parts) {
        if (*steps && g_str_equal(*steps, "**")) {
            after_any = ++steps;
            taken_to = parts;
            if (!*steps)
                return true;
        } else if (*steps && fnmatch(*steps, *parts, 0) == 0) {
            steps++;
            parts++;
        } else if (after_any) {
            steps = after_any;
            parts = ++taken_to;
        } else {
            return false;
        }
    }
    return !*steps;
}

IgnoreDecision ignore_rules_match(const GArray *rules, const char *path, bool is_directory)
{
    g_auto(GStrv) parts = NULL;
    size_t skipped = 0;

    for (guint i = rules->len; i-- > 0;) {
        const IgnoreRule *rule = &g_array_index(rules, IgnoreRule, i);

        if (!parts || rule->skip != skipped) {
            g_strfreev(parts);
            parts = g_strsplit(path + (skipped = rule->skip), "/", 0);
        }
        if ((is_directory || !rule->only_directories) && matches(rule->steps, parts))
            return rule->decision;
    }
    return IGNORE_UNDECIDED;
}

bool ignore_excludes(const char *root, const char *path)
{
    g_autoptr(GArray) rules = ignore_rules_new();

    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        g_autofree char *prefix = g_strndup(path, name - path);
        g_autofree char *directory = g_build_filename(root, prefix, NULL);
        g_autofree char *step = g_strndup(path, (end = strchrnul(name, '/')) - path);
        g_autoptr(Error) error = NULL;

        if (!ignore_rules_load(rules, directory, prefix, &error) ||
            ignore_rules_match(rules, step, *end == '/') == IGNORE_EXCLUDE)
            return true;
    }
    return false;
}

/* In a hook, these would name the repository that the hook is for. */
static GStrv environment_for_git(void)
{
    GStrv env = g_get_environ();

    for (const char *const *name = git_repository_variables; *name; name++)
        env = g_environ_unsetenv(env, *name);
    return env;
}

static GString *list_files(const char *directory, GStrv env, Error **err)
{
    const char *const argv[] = {"git",         "ls-files",           "-z", "--others", "--ignored",
                                "--directory", "--exclude-standard", NULL};

    return tool_run(&(Tool){.argv = argv, .env = (const char *const *)env, .directory = directory},
                    err);
}

/* With an empty repository to go by, git reads the .gitignore files of any directory. */
static GString *list_without_repository(const Home *home, const char *directory, GStrv *env,
                                        Error **err)
{
    g_autofree char *empty = home_path(home, "empty.git");
    g_autofree char *objects = home_path(home, "empty.git/objects");
    g_autofree char *refs = home_path(home, "empty.git/refs");
    g_autofree char *head = home_path(home, "empty.git/HEAD");

    if (access(head, F_OK) < 0 &&
        (g_mkdir_with_parents(objects, 0700) < 0 || g_mkdir_with_parents(refs, 0700) < 0 ||
         !g_file_set_contents(head, "ref: refs/heads/none\n", -1, NULL))) {
        fail_errno(err, "cannot create %s", empty);
        return NULL;
    }
    *env = g_environ_setenv(g_environ_setenv(*env, "GIT_DIR", empty, true), "GIT_WORK_TREE", ".",
                            true);
    return list_files(directory, *env, err);
}

/* A directory is also listed, ahead of its content, if that merely happens to be all ignored. */
static void add_ignored(GHashTable *ignored, const char *prefix, const char *entry)
{
    char *path = g_strconcat(prefix, entry, NULL);

    if (g_str_has_suffix(path, "/"))
        path[strlen(path) - 1] = '\0';
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        g_hash_table_remove(ignored, path);
    }
    g_hash_table_add(ignored, path);
}

bool git_list_ignored(const Home *home, const char *directory, const char *prefix,
                      GHashTable *ignored, Error **err)
{
    g_auto(GStrv) env = environment_for_git();
    g_autoptr(GString) list = list_files(directory, env, NULL);

    /* It is in no repository, or in one that ignores all of it. */
    if (list && list->len == sizeof "./" && g_str_equal(list->str, "./"))
        g_string_free(g_steal_pointer(&list), true);
    if (!list)
        list = list_without_repository(home, directory, &env, err);
    if (!list) {
        g_autofree char *git = tool_find(env, "git");

        error_context(err, "cannot read the .gitignore files in %s", directory);
        return error_remedy(err, git ? "check that you may read that directory" : "install git");
    }
    for (const char *path = list->str; path < list->str + list->len; path += strlen(path) + 1)
        add_ignored(ignored, prefix, path);
    return true;
}
