#include "cli/submit/warnings.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "cli/term/report.h"
#include "probe/host.h"
#include "probe/program.h"

static bool has_placeholder(const char *text)
{
    return text && strstr(text, "{{");
}

static bool command_is_known(const Spec *spec, const char *path)
{
    for (char **word = spec->command; *word; word++)
        if (has_placeholder(*word) && (word == spec->command || g_str_has_suffix(*word, ".py")))
            return false;
    return !spec->shell && !spec->batch_script && !has_placeholder(path);
}

static void tell(const Check *check)
{
    if (check->status == CHECK_FAILED)
        say("warning: %s; %s", check->summary.data, check->remedy.data);
}

void warn_of_failed_checks(const json_t *job, const Spec *spec, const Origin *origin)
{
    g_auto(GStrv) env = environ_overlay(g_strdupv(origin->env), spec->env);
    const char *path = g_environ_getenv(env, "PATH");
    const char *tmpdir = g_environ_getenv(env, "TMPDIR");
    AUTO_CHECK program = {0};
    AUTO_CHECK temporary = {0};

    /* Any of these may bring what is not here yet. */
    if (json_get_bool(job, "remote") || spec->container.image || spec->setup || spec->conda_env ||
        spec->after || spec->hold)
        return;
    if (command_is_known(spec, path))
        probe_program(&(Invocation){spec->command, path,
                                    origin->copy.start ? NULL : spec->working_dir, false},
                      &program);
    if (!has_placeholder(tmpdir) && (!tmpdir || *tmpdir == '/'))
        probe_tmpdir(tmpdir, &temporary);
    tell(&program);
    tell(&temporary);
}

/* Where the copy has what an absolute path names; or NULL. */
static char *find_in_copy(const FileList *files, const char *path)
{
    g_autofree char *real = *path == '/' ? realpath(path, NULL) : NULL;
    const char *inside = real ? path_within(files->root, real) : NULL;

    if (inside && !*inside)
        return g_strdup(".");

    const FileEntry *item = inside ? file_list_find(files, inside) : NULL;

    return item && !item->stands_in && g_str_equal(item->path, inside) ? g_strdup(inside) : NULL;
}

/* The first such among the words of a text. */
static char *find_in_text(const FileList *files, const char *text, const char *separators)
{
    g_auto(GStrv) words = g_strsplit_set(text ? text : "", separators, 0);
    char *found = NULL;

    for (char **word = words; *word && !found; word++)
        found = find_in_copy(files, *word);
    return found;
}

void warn_of_live_code(const Spec *spec, const FileList *files)
{
    for (char **word = spec->command; *word; word++) {
        g_autofree char *inside = find_in_text(files, *word, spec->shell ? " =\n" : "=");

        if (inside)
            say("warning: the command names %s in %s itself, not in the job's copy; make the path "
                "relative",
                inside, files->root);
    }
}
