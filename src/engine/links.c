#include "engine/links.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/tree.h"
#include "job/file_kinds.h"
#include "proto/bundle.h"
#include "proto/results.h"

enum {
    /* Of a directory such as /tmp, only the shortest names and those that the job has typed. */
    MAX_BESIDE = 1000,
    MAX_ABOVE = 100,
    GIT_TIMEOUT_MS = 60000,
};

typedef struct {
    const Task *task;
    char *copy;     /* without links */
    char *original; /* the directory that it stands for; "" for the root */
} LinkedCopy;

/* The path is from the copy. One behind a link would be made in the user's own directory. */
static bool add_link(const LinkedCopy *linked, const char *path, Error **err)
{
    g_autofree char *whole = g_build_filename(linked->copy, path, NULL);

    if (lstat(whole, &(struct stat){0}) == 0)
        return true;

    g_autofree char *parent = g_path_get_dirname(whole);
    g_autofree char *real = realpath(parent, NULL);
    g_autofree char *target = g_strconcat(linked->original, LINK_MARK "/", path, NULL);

    return g_strcmp0(real, parent) != 0 || symlink(target, whole) == 0 || errno == ENOTDIR ||
           fail_errno(err, "cannot create %s", whole);
}

static char *typed_text(const Task *task)
{
    const Spec *spec = task->spec;
    char **const lists[] = {spec->command,
                            spec->env,
                            spec->params,
                            task->values,
                            (char *[]){spec->setup, NULL},
                            (char *[]){spec->batch_script, NULL}};
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (char **word = lists[i]; word && *word; word++)
            g_string_append_printf(text, "%s\n", *word);
    return g_string_free(text, false);
}

/* Another repository's .git would let git in the copy change that one. */
static bool link_surroundings(const LinkedCopy *linked, Error **err)
{
    g_autofree char *level = g_strdup(linked->task->origin->copy.tree);
    g_autofree char *typed = typed_text(linked->task);

    for (int most = MAX_BESIDE; *level; most = MAX_ABOVE) {
        *(strrchr(level, '/') ? strrchr(level, '/') : level) = '\0';

        g_autofree char *directory = g_strconcat(linked->original, "/", level, NULL);
        g_auto(GStrv) names = directory_names(directory);

        for (char **name = names; *name; name++) {
            g_autofree char *path = g_build_filename(level, *name, NULL);
            g_autofree char *mention = g_strconcat("../", *name, NULL);

            if (!g_str_equal(*name, ".git") && (name - names < most || strstr(typed, mention)) &&
                !add_link(linked, path, err))
                return false;
        }
    }
    return true;
}

static bool is_unwanted_venv(const Task *task, const char *path)
{
    g_autofree char *whole = g_build_filename(task->spec->working_dir, path, NULL);
    AUTO_FD dir =
        task->origin->copy.shares_venv ? -1 : open(whole, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return dir >= 0 && directory_is_venv(dir);
}

/* If git cannot say, as when the original is gone, the copy has the links of its submission. */
static bool link_listed(const LinkedCopy *linked, char **env, const char *which, Error **err)
{
    const Task *task = linked->task;
    g_autoptr(GString) list =
        git_run(&(Git){env, task->spec->working_dir, GIT_TIMEOUT_MS},
                GIT_ARGS("ls-files", "-z", "--others", "--directory", "--exclude-standard", which),
                NULL, NULL);

    git_for_entry(entry, list) {
        g_autofree char *name = g_strndup(entry, strlen(entry) - g_str_has_suffix(entry, "/"));
        g_autofree char *path = g_build_filename(task->origin->copy.tree, name, NULL);

        if (!path_is_code_cache(name) && (which || !path_is_source(name)) &&
            !is_unwanted_venv(task, name) && !add_link(linked, path, err))
            return false;
    }
    return true;
}

bool links_add(const ToolContext *tools, const char *copy, Error **err)
{
    const Task *task = tools->task;
    const char *root = task->spec->working_dir;
    g_autofree char *tree = g_strconcat("/", task->origin->copy.tree, NULL);

    if (!task->origin->copy.tree || !g_str_has_suffix(root, tree))
        return true;

    g_autofree char *real = realpath(copy, NULL);
    g_autofree char *original = g_strndup(root, strlen(root) - strlen(tree));
    const LinkedCopy linked = {task, real, original};

    return (real || fail_errno(err, "cannot find %s", copy)) && link_surroundings(&linked, err) &&
           link_listed(&linked, tools->env, "--ignored", err) &&
           (!(task->spec->after || task->spec->after_any) ||
            link_listed(&linked, tools->env, NULL, err));
}
