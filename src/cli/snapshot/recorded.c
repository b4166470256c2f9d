#include "cli/snapshot/recorded.h"

#include <string.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "job/file_kinds.h"

typedef struct {
    FileList *files;
    const Code *code;
    Git git;         /* in a clone without files, whose index has the recorded code */
    char *work_tree; /* the option by which that is compared with the original */
} Restorer;

static GHashTable *list_paths(const Git *git, const char *const *arguments, Error **err)
{
    g_autoptr(GString) output = git_run(git, arguments, NULL, err);
    GHashTable *paths =
        output ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) : NULL;

    git_for_entry(path, output)
        g_hash_table_add(paths, g_strdup(path));
    return paths;
}

static bool read_commit(const Restorer *restorer, Error **err)
{
    const char *commit = restorer->code->commit;

    return git_succeeds(&restorer->git, GIT_ARGS("read-tree", commit ? commit : "--empty"), NULL,
                        NULL) ||
           fail(err, ERROR_CONFLICT, "%s no longer has commit %s", restorer->code->root, commit);
}

/* A patch also lacks outputs and key files, which are no code. */
static bool check_patched(const Restorer *restorer, GHashTable *committed, Error **err)
{
    const Code *code = restorer->code;

    if (code->changes && g_strv_length(code->changes) >= CODE_MAX_CHANGES && code->is_partial &&
        g_hash_table_contains(committed, code->changes[CODE_MAX_CHANGES - 1]))
        return fail(err, ERROR_CONFLICT, "it had more uncommitted changes than are recorded");

    g_autoptr(GHashTable) patched = list_paths(
        &restorer->git,
        code->commit ? GIT_ARGS("diff-index", "-z", "--cached", "--name-only", code->commit)
                     : GIT_ARGS("ls-files", "-z"),
        err);
    char **const lists[] = {code->changes, code->new_sources};

    for (size_t i = 0; patched && code->is_partial && i < G_N_ELEMENTS(lists); i++)
        for (char **path = lists[i]; path && *path; path++)
            if (!g_hash_table_contains(patched, *path) &&
                (path_is_source(*path) || g_hash_table_contains(committed, *path)))
                return fail(err, ERROR_CONFLICT, "its uncommitted change to %s was not recorded",
                            *path);
    return patched != NULL;
}

static bool build_index(const Restorer *restorer, Error **err)
{
    const Code *code = restorer->code;
    g_autoptr(GString) patch = g_string_new(code->patch);

    if (!git_succeeds(&(Git){environ, restorer->files->scratch, 0},
                      GIT_ARGS("clone", "-q", "--shared", "--no-checkout", "--template=", "--",
                               code->root, restorer->git.directory),
                      NULL, err) ||
        !read_commit(restorer, err))
        return false;

    g_autoptr(GHashTable) committed = list_paths(&restorer->git, GIT_ARGS("ls-files", "-z"), err);

    return committed &&
           (patch->len == 0 ||
            git_succeeds(&restorer->git, GIT_ARGS("apply", "--cached", "--whitespace=nowarn"),
                         patch, err)) &&
           check_patched(restorer, committed, err);
}

static bool is_newer_code(const char *path, GHashTable *recorded, GHashTable *tracked)
{
    return !g_hash_table_contains(recorded, path) &&
           (g_hash_table_contains(tracked, path) || path_is_source(path));
}

/* Whether the path, or a directory above it, is in the set. */
static bool is_below_any(const char *path, GHashTable *paths)
{
    g_autofree char *above = g_strdup(path);

    while (!g_hash_table_contains(paths, above) && strrchr(above, '/'))
        *strrchr(above, '/') = '\0';
    return g_hash_table_contains(paths, above);
}

/* Adds to the set what the work tree has gained, other than data. */
static bool add_newer(const Restorer *restorer, GHashTable *dropped, Error **err)
{
    const Git original = {environ, restorer->code->root, 0};
    g_autoptr(GHashTable) recorded = list_paths(&restorer->git, GIT_ARGS("ls-files", "-z"), err);
    g_autoptr(GHashTable) tracked =
        recorded ? list_paths(&original, GIT_ARGS("ls-files", "-z"), err) : NULL;
    g_autoptr(GString) present =
        tracked ? git_run(&original,
                          GIT_ARGS("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
                          NULL, err)
                : NULL;

    git_for_entry(path, present)
        if (is_newer_code(path, recorded, tracked))
            g_hash_table_add(dropped, g_strdup(path));
    return present != NULL;
}

/* Their values are to say whether the list has them. */
static void add_parents(const char *path, GHashTable *parents)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        g_hash_table_insert(parents, g_strndup(path, slash - path), NULL);
}

/* Also drops a link or a file that has the name of one of the parents. */
static void drop(FileList *files, GHashTable *dropped, GHashTable *parents)
{
    g_autoptr(GArray) items = files->items;

    files->items = file_entries_new();
    files->size = 0;
    for (guint i = 0; i < items->len; i++) {
        FileEntry *item = &g_array_index(items, FileEntry, i);

        if (is_below_any(item->path, dropped) ||
            (!S_ISDIR(item->mode) && g_hash_table_contains(parents, item->path)))
            continue;
        if (g_hash_table_contains(parents, item->path))
            g_hash_table_insert(parents, g_strdup(item->path), GINT_TO_POINTER(true));
        file_list_add(files, *item);
        *item = (FileEntry){0};
    }
}

/* Adds the files that have been checked out, and those of their directories that the list lacks. */
static bool add_checked_out(FileList *files, GHashTable *parents, Error **err)
{
    g_autoptr(FTS) walk = tree_walk(files->checkout, 0);

    for (FTSENT *found; walk && (found = fts_read(walk));) {
        const char *path = path_within(files->checkout, found->fts_path);
        const struct stat *status = found->fts_statp;

        if (found->fts_level == 0 || found->fts_info == FTS_DP)
            continue;
        if (g_str_equal(path, ".git"))
            fts_set(walk, found, FTS_SKIP);
        else if (found->fts_info == FTS_D && !g_hash_table_contains(parents, path))
            return fail(err, ERROR_CONFLICT, "its submodule %s has changed since", path);
        else if (found->fts_info != FTS_D || !g_hash_table_lookup(parents, path))
            file_list_add(
                files, (FileEntry){g_strdup(path), g_file_read_link(found->fts_path, NULL),
                                   status->st_mode, S_ISREG(status->st_mode) ? status->st_size : 0,
                                   .source = g_strdup(found->fts_path)});
    }
    return true;
}

static bool replace_files(const Restorer *restorer, Error **err)
{
    const Git *git = &restorer->git;
    g_autoptr(GString) differing =
        git_succeeds(git, GIT_ARGS(restorer->work_tree, "update-index", "-q", "--refresh"), NULL,
                     err)
            ? git_run(git,
                      GIT_ARGS(restorer->work_tree, "diff-files", "-z", "--name-only",
                               "--ignore-submodules=untracked"),
                      NULL, err)
            : NULL;
    g_autoptr(GHashTable) dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) parents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    git_for_entry(path, differing) {
        g_hash_table_add(dropped, g_strdup(path));
        add_parents(path, parents);
    }
    if (!differing || !add_newer(restorer, dropped, err) ||
        !git_succeeds(git, GIT_ARGS("checkout-index", "-z", "--stdin"), differing, err))
        return false;
    drop(restorer->files, dropped, parents);
    return add_checked_out(restorer->files, parents, err);
}

bool recorded_restore(FileList *files, const Code *code, Error **err)
{
    if (!file_list_make_scratch(files, err))
        return false;
    files->checkout = g_build_filename(files->scratch, "recorded", NULL);

    g_autofree char *work_tree = g_strconcat("--work-tree=", code->root, NULL);
    const Restorer restorer = {files, code, {environ, files->checkout, 0}, work_tree};

    if (build_index(&restorer, err) && replace_files(&restorer, err) && read_commit(&restorer, err))
        return true;
    error_context(err, "cannot bring back the code that the job ran");
    return error_remedy(err, "give --code current to run the code as it is now");
}
