#include "job/git.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/spawn.h"
#include "base/tool.h"
#include "rt/buffer.h"

const char *const git_repository_variables[] = {
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", NULL};

char *git_find_top(const char *directory)
{
    g_autofree char *real = realpath(directory, NULL);

    for (char *slash; real && (slash = strrchr(real, '/')); *slash = '\0') {
        g_autofree char *mark = g_strconcat(real, "/.git", NULL);

        if (access(mark, F_OK) == 0)
            return g_steal_pointer(&real);
    }
    return NULL;
}

/* Without optional locks, `git status` leaves the index alone, and so is in nobody's way. */
static GStrv environment_of(const Git *git)
{
    GStrv env = g_strdupv(git->env);

    for (const char *const *name = git_repository_variables; *name; name++)
        env = g_environ_unsetenv(env, *name);
    env = g_environ_setenv(env, "GIT_OPTIONAL_LOCKS", "0", true);
    return g_environ_setenv(env, "GIT_LITERAL_PATHSPECS", "1", true);
}

GString *git_run(const Git *git, const char *const *arguments, const GString *input, Error **err)
{
    g_autofree char *program = tool_find(git->env, "git");
    g_auto(GStrv) env = environment_of(git);
    AUTO_FD fd = program && input ? memory_file(input->str, input->len, err) : -1;
    AUTO_STRINGS argv = {0};

    if (!program) {
        fail(err, ERROR_NOT_FOUND, "git is not on the PATH");
        error_remedy(err, "install git");
    }
    if (!program || (input && fd < 0))
        return NULL;
    strings_add(&argv, program);
    strings_add_all(&argv, arguments);
    return tool_run(&(Tool){(const char *const *)argv.items, (const char *const *)env,
                            git->directory, .input_fd = MAX(fd, 0), .timeout_ms = git->timeout_ms},
                    err);
}

bool git_succeeds(const Git *git, const char *const *arguments, const GString *input, Error **err)
{
    g_autoptr(GString) output = git_run(git, arguments, input, err);

    return output != NULL;
}

GString *git_run_on(const Git *git, const char *const *arguments, char **paths, Error **err)
{
    AUTO_STRINGS all = {0};

    strings_add_all(&all, arguments);
    strings_add(&all, "--");
    strings_add_all(&all, (const char *const *)paths);
    return git_run(git, (const char *const *)all.items, NULL, err);
}
