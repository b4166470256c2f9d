#include "cli/snapshot/linked.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/tree.h"
#include "base/units.h"
#include "cli/snapshot/python.h"
#include "cli/snapshot/snapshot.h"
#include "cli/term/report.h"
#include "job/file_kinds.h"
#include "job/places.h"

enum {
    /* Directories above the work tree that the copy stands for, unless the job climbs further. */
    MIN_LEVELS = 2,
    FRUGAL_FILE = 16 * 1024,
};

#define HEAVY_SWEEP (INT64_C(10) << 30)

static void replace(char **text, char *taken)
{
    g_free(*text);
    *text = taken;
}

static char *resolve_link(const char *base, const char *given)
{
    g_autofree char *typed = path_is_from_home(given)
                                 ? g_build_filename(g_get_home_dir(), given + 1, NULL)
                                 : g_strdup(given);

    return g_canonicalize_filename(typed, base);
}

/* Makes the paths of --link relative to the root. What a job follows may yet create one. */
static bool find_links(const Spec *spec, const char *root, const char *base, GStrv *links,
                       Error **err)
{
    for (char **given = spec->links; given && *given; given++) {
        g_autofree char *whole = resolve_link(base, *given);
        const char *inside = path_within(root, whole);

        if (!inside && spec->working_dir)
            inside = path_within(spec->working_dir, whole);
        if (!inside || !*inside || text_matches("(^|/)\\.git(/|$)", inside)) {
            fail(err, ERROR_INVALID, "--link %s is not among the files in %s", *given, root);
            return error_remedy(err, "name something in that directory, other than .git; the job "
                                     "can reach anything else by its absolute path");
        }
        if (lstat(whole, &(struct stat){0}) < 0 && !spec->after && !spec->after_any &&
            !spec->hold) {
            fail_errno(err, "cannot use %s for --link", whole);
            return error_remedy(err, "check the path, which starts at %s, or create it", base);
        }
        strv_append(links, inside);
    }
    return true;
}

static void describe_copy(const Spec *spec, const FileList *files, Origin *origin)
{
    bool has_project_venv = g_environ_getenv(origin->env, "UV_PROJECT_ENVIRONMENT") ||
                            g_environ_getenv(spec->env, "UV_PROJECT_ENVIRONMENT");

    origin->copy.has_links = true;
    origin->copy.follows_jobs = spec->after || spec->after_any;
    origin->copy.shares_venv = files->venvs || (has_project_venv && !python_builds_venv(spec));
    g_strfreev(origin->copy.imports);
    origin->copy.imports = python_find_imports(spec, origin->env, files);
    if (!origin->copy.shares_venv && python_syncs_project(spec, files))
        say("there is no .venv yet, so uv will build one in each copy; run `uv sync` first to "
            "share one");
    if (python_installs_editable(spec) && !python_builds_venv(spec))
        say("warning: an editable install by the job would make your own environment import from "
            "the job's copy; install once beforehand, and chipq has each job import its own code");
}

FileList *linked_list(const Spec *spec, Origin *origin, Error **err)
{
    g_autofree char *root = realpath(spec->working_dir, NULL);
    g_auto(GStrv) links = NULL;

    if (root && !find_links(spec, root, root, &links, err))
        return NULL;

    FileList *files =
        snapshot_list_as(spec->working_dir,
                         &(FileListOptions){COPY_LINKED, G_MAXINT64, spec->job_dir,
                                            .builds_venv = python_builds_venv(spec), .links = links,
                                            .env_files = spec->secret_files},
                         err);

    if (files)
        describe_copy(spec, files, origin);
    return files;
}

static int count_climb(char **texts)
{
    int most = 0;

    for (; texts && *texts; texts++)
        for (const char *at = *texts; (at = strstr(at, "../"));) {
            int levels = 0;

            for (; g_str_has_prefix(at, "../"); at += strlen("../"))
                levels++;
            most = MAX(most, levels);
        }
    return most;
}

/* The last steps of the root's path, so that ".." in the copy has a directory to stand for. */
static char *choose_prefix(const Spec *spec, const char *root)
{
    char **const texts[] = {spec->command,
                            spec->env,
                            spec->sweep,
                            spec->params,
                            (char *[]){spec->setup, NULL},
                            (char *[]){spec->batch_script, NULL}};
    const char *at = root + strlen(root);
    int levels = MIN_LEVELS;

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        levels = MAX(levels, count_climb(texts[i]));
    while (at > root && levels > 0)
        levels -= *--at == '/';
    return g_strdup(at + 1);
}

FileList *linked_list_tree(Spec *spec, Origin *origin, bool is_frugal, Error **err)
{
    const char *root = origin->code.root;
    g_autofree char *here = realpath(".", NULL);
    const char *start = here ? path_within(root, here) : NULL;
    g_auto(GStrv) links = NULL;

    g_clear_pointer(&spec->working_dir, g_free);
    if (!start || !find_links(spec, root, here, &links, err))
        return NULL;

    g_auto(GStrv) scripts = python_list_scripts(spec);
    g_autoptr(FileList) files = snapshot_list_as(
        root,
        &(FileListOptions){COPY_WHOLE, G_MAXINT64, spec->job_dir,
                           .builds_venv = python_builds_venv(spec), .links = links,
                           .env_files = spec->secret_files, .start = start, .scripts = scripts,
                           .large_file = is_frugal ? FRUGAL_FILE : LARGE_BYTES},
        err);
    const FileEntry *place = files && *start ? file_list_find(files, start) : NULL;

    if (!files)
        return NULL;
    if (*start && !(place && S_ISDIR(place->mode))) {
        say("%s is no part of the code in %s, so the job runs in place", here, root);
        return NULL;
    }
    files->prefix = choose_prefix(spec, root);
    replace(&origin->copy.tree, g_strdup(files->prefix));
    replace(&origin->copy.start, g_build_filename(files->prefix, start, NULL));
    describe_copy(spec, files, origin);
    spec->working_dir = g_strdup(root);
    return g_steal_pointer(&files);
}

/* The small ones are copied first, so they are whole unless they are too much together. */
static void tell_of_outputs(const FileList *files)
{
    g_auto(GStrv) large = NULL;
    DiskUsage small = {0};
    bool is_full = false;

    for (char **path = files->outputs; *path && !is_full; path++) {
        g_autofree char *whole = g_build_filename(files->root, *path, NULL);
        DiskUsage usage;

        if (path_is_large(whole, &usage))
            strv_append(&large, *path);
        else
            small = (DiskUsage){small.bytes + usage.bytes, small.files + usage.files};
        is_full = small.bytes >= MAX_OUTPUT_BYTES || small.files > MAX_OUTPUT_ENTRIES;
    }
    snapshot_say_paths("each copy has its own, unless you add --link PATH", files->outputs);
    if (large || is_full)
        snapshot_say_paths("warning: a job that saves under a name that is there already may "
                           "replace your file, since these are too large to copy whole",
                           is_full ? files->outputs : large);
}

void linked_tell_of_tree(const json_t *job, const Origin *origin, const FileList *files)
{
    g_autoptr(Home) home = home_open(NULL);
    g_autofree char *state_dir = home ? home_of_workers(home, geteuid()) : g_strdup("");
    int64_t members = json_get_int(json_object_get(job, "sweep"), "size");
    int64_t first = json_get_int(job, "id") + json_has(job, "sweep");
    g_autofree char *copy = place_of_job(state_dir, PLACE_COPIES, first);
    g_autofree char *total = format_size(files->size * members);
    g_auto(GStrv) linked = NULL;

    for (guint i = 0, count = 0; i < files->items->len && count < LARGE_FILES; i++)
        if (file_at(files, i)->stands_in) {
            strv_append(&linked, file_at(files, i)->path);
            count++;
        }
    say("%s runs in its own copy of the code as %s, and its results stay there: job %" PRId64
        "'s in %s/%s. Use `chipq cp %" PRId64 ":PATH .` to get one%s",
        json_has(job, "sweep") ? "each member" : "the job",
        files->checkout ? "it was recorded" : "it is now", first, copy, origin->copy.start, first,
        files->checkout ? "" : ", or --in-place to run here");
    if (linked)
        snapshot_say_paths("linked, so that reads and writes reach the original", linked);
    if (files->outputs)
        tell_of_outputs(files);
    if (files->size * members > HEAVY_SWEEP)
        say("the copies will take %s until the sweep is removed; --link PATH saves copying one",
            total);
}
