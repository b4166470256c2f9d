#include "cli/snapshot/file_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/tree.h"
#include "base/units.h"
#include "cli/snapshot/ignore.h"
#include "job/claim.h"
#include "job/file_kinds.h"
#include "job/git.h"
#include "job/places.h"

enum {
    TAR_BLOCK = 512,
    MAX_WARNINGS = 20,
    MAX_LEFT_OUT = 100, /* of each: files, directories, and what is beside the root */
    /* Each member has a copy. Once that is this large, smaller files than before are linked. */
    AMPLE_COPY = 100 * 1024 * 1024,
    MODEST_FILE = 256 * 1024,
};

typedef struct {
    const Home *home;
    FileList *files;
    GHashTable *by_git;  /* the paths that it ignores */
    GHashTable *tracked; /* for COPY_WHOLE: files, and the directories that have real content */
    GArray *rules;
    const FileListOptions *options;
    const char *workers_dir; /* the state directory in which the user's workers keep their notes */
    GRegex *job_dirs;        /* that the job's own --job-dir stands for; or NULL */
    int warnings;
    int left_out[2]; /* files and directories */
    int outputs;
    int repositories; /* that the current directory is in */
} FileWalk;

typedef enum {
    TREAT_COPY,
    TREAT_LINK,
    TREAT_OMIT,
    TREAT_OUTPUT, /* it is left to engine/links.h */
} Treatment;

static void file_entry_clear(void *data)
{
    FileEntry *item = data;

    g_free(item->path);
    g_free(item->target);
    g_free(item->source);
}

GArray *file_entries_new(void)
{
    GArray *items = g_array_new(false, false, sizeof(FileEntry));

    g_array_set_clear_func(items, file_entry_clear);
    return items;
}

void file_list_free(FileList *files)
{
    if (files->scratch)
        tree_remove(files->scratch, NULL);
    g_free(files->scratch);
    g_free(files->checkout);
    g_free(files->root);
    g_free(files->prefix);
    g_strfreev(files->left_out);
    g_strfreev(files->venvs);
    g_strfreev(files->outputs);
    g_array_unref(files->items);
    g_strfreev(files->large);
    g_strfreev(files->secrets);
    g_strfreev(files->warnings);
    g_free(files);
}

bool file_list_make_scratch(FileList *files, Error **err)
{
    return files->scratch || (files->scratch = g_dir_make_tmp("chipq-git-XXXXXX", NULL)) ||
           fail_errno(err, "cannot create a directory in %s", g_get_tmp_dir());
}

void file_list_add(FileList *files, FileEntry item)
{
    files->size += TAR_BLOCK + (item.size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
    g_array_append_val(files->items, item);
}

const FileEntry *file_list_find(const FileList *files, const char *path)
{
    for (guint i = 0; i < files->items->len; i++) {
        const FileEntry *item = file_at(files, i);

        if (item->target ? path_within(item->path, path) != NULL : g_str_equal(item->path, path))
            return item;
    }
    return NULL;
}

G_GNUC_PRINTF(2, 3) static void warn(FileWalk *walk, const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);

    if (++walk->warnings <= MAX_WARNINGS + 1)
        strv_append(&walk->files->warnings,
                    walk->warnings > MAX_WARNINGS ? "and more like these" : text);
}

static void leave_out(FileWalk *walk, const char *whole, const char *path, bool is_directory)
{
    DiskUsage usage;

    if (path_is_code_cache(path))
        return;
    if (++walk->left_out[is_directory] <= MAX_LEFT_OUT)
        strv_append(&walk->files->left_out, path);
    if (walk->options->kind == COPY_WHOLE || !path_is_large(whole, &usage))
        return;

    g_autofree char *size = format_size(usage.bytes);
    g_autofree char *text = usage.bytes < LARGE_BYTES
                                ? g_strdup_printf("%s/ (%d files or more)", path, LARGE_FILES)
                            : is_directory ? g_strdup_printf("%s/ (%s or more)", path, size)
                                           : g_strdup_printf("%s (%s)", path, size);

    strv_append(&walk->files->large, text);
}

static void keep(FileWalk *walk, const char *whole, const char *path, const struct stat *status)
{
    file_list_add(
        walk->files,
        (FileEntry){g_strdup(path), S_ISLNK(status->st_mode) ? g_file_read_link(whole, NULL) : NULL,
                    status->st_mode, .size = S_ISREG(status->st_mode) ? status->st_size : 0});
}

static bool has_entry(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return access(path, F_OK) == 0;
}

static bool is_venv(const char *directory)
{
    return has_entry(directory, "pyvenv.cfg") || has_entry(directory, "conda-meta/history");
}

static void link_back(FileWalk *walk, const char *path)
{
    char *whole = g_build_filename(walk->files->root, path, NULL);

    if (is_venv(whole))
        strv_append(&walk->files->venvs, path);
    file_list_add(walk->files, (FileEntry){g_strdup(path), whole, S_IFLNK | 0777,
                                           .is_altered = true, .stands_in = true});
}

static bool is_empty(const char *directory)
{
    g_autoptr(GDir) dir = g_dir_open(directory, 0, NULL);

    return dir && !g_dir_read_name(dir);
}

static bool refuse_size(const FileWalk *walk, const char *path, Error **err)
{
    g_autofree char *limit = format_size(walk->options->limit);

    return fail(err, ERROR_TOO_LARGE, "the job's copy of %s would take over %s, counting up to %s",
                walk->files->root, limit, path);
}

/* A directory that the user has made and named might be code, so leaving it out is told. */
static bool is_job_dir(FileWalk *walk, const char *whole, const char *path)
{
    g_autofree char *holder = claim_holder(walk->workers_dir, whole);
    bool is_own = walk->job_dirs && g_regex_match(walk->job_dirs, whole, 0, NULL);

    if (is_own && !holder && walk->options->kind != COPY_WHOLE &&
        g_str_equal(whole, walk->options->job_dir))
        warn(walk, "%s/ is the --job-dir, and is left out of the job's copy", path);
    return holder || is_own;
}

static bool is_env_file(const FileWalk *walk, const char *whole)
{
    char **files = walk->options->env_files;

    return files && g_strv_contains((const char *const *)files, whole);
}

/* For what no .chipqignore has ruled on. */
static IgnoreDecision decide_by_default(FileWalk *walk, const char *whole, const char *path,
                                        bool is_directory)
{
    /* A program may count on an empty directory to write to, also one that is ignored. */
    if (is_directory && is_empty(whole))
        return IGNORE_INCLUDE;
    if (g_hash_table_contains(walk->by_git, path) ||
        (is_directory && is_job_dir(walk, whole, path)))
        return IGNORE_EXCLUDE;
    if (is_env_file(walk, whole))
        return IGNORE_EXCLUDE;
    if (is_directory || !walk->options->spares_secrets || !path_holds_secret(path))
        return IGNORE_INCLUDE;
    strv_append(&walk->files->secrets, path);
    return IGNORE_EXCLUDE;
}

/* With the user's own, a job's `uv sync` or `uv venv` would rewrite that. */
static Treatment treat_venv(const FileWalk *walk)
{
    return walk->options->builds_venv ? TREAT_OMIT : TREAT_LINK;
}

static Treatment treat_asked_for(FileWalk *walk, const char *whole, const char *path, mode_t mode)
{
    IgnoreDecision decision = ignore_rules_match(walk->rules, path, S_ISDIR(mode));
    bool may_link = decision == IGNORE_UNDECIDED && walk->options->kind == COPY_LINKED;

    if (may_link && (S_ISDIR(mode) || S_ISLNK(mode)) && is_venv(whole))
        return treat_venv(walk);
    if (may_link && S_ISLNK(mode) && g_hash_table_contains(walk->by_git, path))
        return TREAT_LINK;
    if (decision == IGNORE_UNDECIDED)
        decision = decide_by_default(walk, whole, path, S_ISDIR(mode));
    return decision == IGNORE_EXCLUDE ? TREAT_OMIT : TREAT_COPY;
}

static bool has_source(const char *directory)
{
    g_autoptr(GDir) dir = g_dir_open(directory, 0, NULL);

    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (path_is_source(name) || g_str_equal(name, ".git"))
            return true;
    return false;
}

static bool holds_script(const FileWalk *walk, const char *directory)
{
    for (char **script = walk->options->scripts; script && *script; script++)
        if (path_within(directory, *script) && access(*script, R_OK) == 0)
            return true;
    return false;
}

/* A large directory without code is data, which nobody has told git to ignore. */
static bool is_data(const FileWalk *walk, const char *whole, const char *path)
{
    return !g_hash_table_contains(walk->tracked, path) &&
           !path_within(path, walk->options->start) && !has_source(whole) &&
           !holds_script(walk, whole) && path_is_large(whole, NULL);
}

static bool is_bulky(const FileWalk *walk, const char *path, int64_t size)
{
    int64_t large = walk->options->large_file;

    if (path_is_source(path))
        return size >= LARGE_BYTES;
    return size >= (walk->files->size < AMPLE_COPY ? large : MIN(large, MODEST_FILE));
}

/* git does not tell the worker what another repository has. */
static Treatment treat_uncopied(const FileWalk *walk, const char *whole, const char *path,
                                const struct stat *status)
{
    bool is_small = S_ISREG(status->st_mode) && status->st_size < LARGE_BYTES;
    const char *job_dir = walk->options->job_dir;

    return walk->repositories == 1 && !(job_dir && path_within(whole, job_dir)) &&
                   (S_ISDIR(status->st_mode) || is_small) &&
                   path_is_output(path, S_ISDIR(status->st_mode))
               ? TREAT_OUTPUT
               : TREAT_LINK;
}

/*
 * A script looks for code beside its real path, so through a link it would run the original's. An
 * ignored directory with a script of the job is entered, and what else it has counts as ignored.
 */
static Treatment treat_ignored(FileWalk *walk, const char *whole, const char *path,
                               const struct stat *status)
{
    bool is_script = g_str_has_suffix(path, ".py") || g_str_has_suffix(path, ".sh");

    if (S_ISREG(status->st_mode) && is_script && status->st_size < MODEST_FILE &&
        access(whole, R_OK) == 0)
        return TREAT_COPY;

    Treatment treatment = treat_uncopied(walk, whole, path, status);

    if (treatment != TREAT_LINK || !S_ISDIR(status->st_mode) || !holds_script(walk, whole) ||
        path_within(path, walk->options->start) || has_entry(whole, ".git"))
        return treatment;

    g_auto(GStrv) names = directory_names(whole);

    if (!*names || g_strv_length(names) >= LARGE_FILES)
        return TREAT_LINK;
    for (char **name = names; *name; name++)
        g_hash_table_add(walk->by_git, g_build_filename(path, *name, NULL));
    return TREAT_COPY;
}

/* Nothing is missing but caches, through which Python would write the copy's code into the
 * original. */
static Treatment treat_in_whole(FileWalk *walk, const char *whole, const char *path,
                                const struct stat *status)
{
    mode_t mode = status->st_mode;
    bool is_tracked = g_hash_table_contains(walk->tracked, path);

    if (!is_tracked && path_is_code_cache(path))
        return TREAT_OMIT;
    if (!is_tracked && (S_ISDIR(mode) || S_ISLNK(mode)) && is_venv(whole))
        return treat_venv(walk);
    if (S_ISDIR(mode) && !is_tracked && is_job_dir(walk, whole, path))
        return TREAT_LINK;
    if (g_hash_table_contains(walk->by_git, path))
        return treat_ignored(walk, whole, path, status);
    if (S_ISDIR(mode) && is_data(walk, whole, path))
        return treat_uncopied(walk, whole, path, status);
    if (S_ISDIR(mode))
        return access(whole, R_OK | X_OK) < 0 ? TREAT_LINK : TREAT_COPY;
    return S_ISLNK(mode) || (S_ISREG(mode) && !is_bulky(walk, path, status->st_size) &&
                             (is_tracked || !path_holds_secret(path)) && access(whole, R_OK) == 0)
               ? TREAT_COPY
               : TREAT_LINK;
}

static Treatment treat(FileWalk *walk, const char *whole, const char *path,
                       const struct stat *status)
{
    const char *const *links = (const char *const *)walk->options->links;

    if ((links && g_strv_contains(links, path)) ||
        (walk->options->kind != COPY_SENT && is_env_file(walk, whole)))
        return TREAT_LINK;
    return walk->options->kind == COPY_WHOLE ? treat_in_whole(walk, whole, path, status)
                                             : treat_asked_for(walk, whole, path, status->st_mode);
}

/* A note such as data/README.md or data/.gitkeep does not make its directory code. */
static void note_tracked(FileWalk *walk, const char *whole, const char *prefix)
{
    g_autoptr(GString) list =
        git_run(&(Git){environ, whole, 0}, GIT_ARGS("ls-files", "-z"), NULL, NULL);

    git_for_entry(entry, list) {
        g_autofree char *path = g_strconcat(prefix, entry, NULL);
        char *slash = strrchr(path, '/');

        g_hash_table_add(walk->tracked, g_strdup(path));
        if (slash && (g_str_has_prefix(slash, "/.git") || g_str_has_prefix(slash, "/README")))
            continue;
        for (; slash; slash = strrchr(path, '/')) {
            *slash = '\0';
            if (!g_hash_table_add(walk->tracked, g_strdup(path)))
                break;
        }
    }
}

static bool visit_directory(FileWalk *walk, const char *whole, const char *prefix, Error **err);

static bool visit(FileWalk *walk, const char *whole, const char *path, Error **err)
{
    struct stat status;

    if (lstat(whole, &status) < 0)
        return true;

    bool is_directory = S_ISDIR(status.st_mode);
    Treatment treatment = treat(walk, whole, path, &status);

    if (treatment == TREAT_OMIT)
        leave_out(walk, whole, path, is_directory);
    if (treatment == TREAT_LINK)
        link_back(walk, path);
    if (treatment == TREAT_OUTPUT && walk->outputs++ <= MAX_OUTPUT_ENTRIES)
        strv_append(&walk->files->outputs, path);
    if (treatment != TREAT_COPY)
        return true;
    if (is_directory && access(whole, R_OK | X_OK) < 0) {
        warn(walk, "%s/ cannot be read, and is left out", path);
        return true;
    }
    if (is_directory || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))
        keep(walk, whole, path, &status);
    if (walk->files->size > walk->options->limit)
        return refuse_size(walk, path, err);

    g_autofree char *prefix = is_directory ? g_strconcat(path, "/", NULL) : NULL;

    return !prefix || visit_directory(walk, whole, prefix, err);
}

static bool visit_directory(FileWalk *walk, const char *whole, const char *prefix, Error **err)
{
    g_auto(GStrv) names = directory_names(whole);
    bool is_repository = g_strv_contains((const char *const *)names, ".git");
    guint outer_rules = walk->rules->len;

    if ((!*prefix || is_repository) &&
        !git_list_ignored(walk->home, whole, prefix, walk->by_git, err))
        return false;
    if (walk->options->kind == COPY_WHOLE && is_repository)
        note_tracked(walk, whole, prefix);
    if (walk->options->kind != COPY_WHOLE && !ignore_rules_load(walk->rules, whole, prefix, err))
        return false;
    if (!*prefix)
        walk->files->refuses_repository =
            ignore_rules_match(walk->rules, ".git", true) == IGNORE_EXCLUDE;
    walk->repositories += is_repository;
    for (char **name = names; *name; name++) {
        g_autofree char *inner = g_build_filename(whole, *name, NULL);
        g_autofree char *path = g_strconcat(prefix, *name, NULL);

        if (!g_str_equal(*name, ".git") && !g_str_equal(inner, walk->home->state_dir) &&
            !visit(walk, inner, path, err))
            return false;
    }
    walk->repositories -= is_repository;
    g_array_set_size(walk->rules, outer_rules);
    return true;
}

static int count_parents(const char *path)
{
    int count = 0;

    for (; (path = strchr(path, '/')); path++)
        count++;
    return count;
}

/* Whether a link, read word by word, ever gets out of the directory. */
static bool strays(const FileEntry *link)
{
    g_auto(GStrv) steps = g_strsplit(link->target, "/", 0);
    int depth = *link->target == '/' ? -1 : count_parents(link->path);

    for (char **step = steps; *step && depth >= 0; step++)
        depth += g_str_equal(*step, "..") ? -1 : **step && !g_str_equal(*step, ".");
    return depth < 0;
}

static void retarget(FileEntry *link, const char *inside, const char *outside)
{
    GString *target = g_string_new(inside ? *inside ? inside : "." : outside);

    for (int i = inside ? count_parents(link->path) : 0; i > 0; i--)
        g_string_prepend(target, "../");
    g_free(link->target);
    link->is_altered = true;
    link->target = g_string_free(target, false);
}

static void warn_of_link(FileWalk *walk, const FileEntry *link, const char *real, GHashTable *paths)
{
    const char *inside = real ? path_within(walk->files->root, real) : NULL;

    if (!real)
        warn(walk, "the link %s leads nowhere: %s", link->path, g_strerror(errno));
    else if (!inside)
        warn(walk, "the link %s leads out of the snapshot, to %s, which is not copied", link->path,
             real);
    else if (*inside && !g_hash_table_contains(paths, inside) &&
             !file_list_find(walk->files, inside))
        warn(walk, "the link %s leads to %s, which is left out", link->path, inside);
}

/* The copy is somewhere else, so a link must not depend on where the original is. */
static void review_link(FileWalk *walk, FileEntry *link, GHashTable *paths)
{
    g_autofree char *whole = g_build_filename(walk->files->root, link->path, NULL);
    g_autofree char *real = realpath(whole, NULL);
    const char *inside = real ? path_within(walk->files->root, real) : NULL;

    if (walk->options->kind != COPY_WHOLE)
        warn_of_link(walk, link, real, paths);
    if (real && strays(link))
        retarget(link, inside, real);
}

static void review_links(FileWalk *walk)
{
    GArray *items = walk->files->items;
    g_autoptr(GHashTable) paths = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < items->len; i++)
        g_hash_table_add(paths, g_array_index(items, FileEntry, i).path);
    for (guint i = 0; i < items->len; i++)
        if (file_at(walk->files, i)->target && !file_at(walk->files, i)->stands_in)
            review_link(walk, &g_array_index(items, FileEntry, i), paths);
}

/* One that the walk has not met: it is in a directory that is left out, or is not there yet. */
static void add_missing_link(FileWalk *walk, const char *path)
{
    if (file_list_find(walk->files, path))
        return;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *parent = g_strndup(path, slash - path);

        if (!file_list_find(walk->files, parent))
            file_list_add(walk->files, (FileEntry){g_steal_pointer(&parent), NULL, S_IFDIR | 0755,
                                                   .source = g_strdup(".")});
    }
    link_back(walk, path);
}

static void note_siblings(FileList *files)
{
    g_autofree char *parent = g_path_get_dirname(files->root);
    g_autoptr(GDir) dir = g_dir_open(parent, 0, NULL);
    const char *name;

    for (int count = 0; dir && count < MAX_LEFT_OUT && (name = g_dir_read_name(dir)); count++) {
        g_autofree char *path = g_strconcat("../", name, NULL);

        strv_append(&files->left_out, path);
    }
}

static bool check_root(const Home *home, const char *directory, const char *root, Error **err)
{
    g_autofree char *inner = g_build_filename(directory, ".", NULL);

    if (!root || access(inner, R_OK | X_OK) < 0) {
        fail_errno(err, "cannot take a snapshot of %s", directory);
        return error_remedy(err, "give --working-dir a directory that you may read");
    }
    if (!g_str_equal(root, home->state_dir))
        return true;
    fail(err, ERROR_INVALID, "%s is chipq's own state directory", root);
    return error_remedy(err, "keep your code and CHIPQ_HOME apart");
}

/* Also those of other queues and earlier releases, of which there are no notes here. */
static GRegex *match_job_dirs(const char *job_dir)
{
    g_autofree char *escaped = g_regex_escape_string(job_dir, -1);
    g_autofree char *placeholder = g_regex_escape_string(JOB_ID_PLACEHOLDER, -1);
    g_autoptr(GString) pattern = g_string_append_c(g_string_new(escaped), '$');

    g_string_replace(pattern, placeholder, "\\d+(-[\\d-]+)?", 0);
    return g_regex_new(pattern->str, G_REGEX_RAW | G_REGEX_ANCHORED | G_REGEX_DOLLAR_ENDONLY, 0,
                       NULL);
}

FileList *file_list_new(const Home *home, const char *directory, const FileListOptions *options,
                        Error **err)
{
    g_autoptr(FileList) files = g_new(FileList, 1);
    g_autoptr(GHashTable) by_git = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) rules = ignore_rules_new();
    g_autoptr(GRegex) job_dirs = options->job_dir ? match_job_dirs(options->job_dir) : NULL;
    g_autofree char *workers_dir = home_of_workers(home, geteuid());
    g_autoptr(GHashTable) tracked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FileWalk walk = {home,    files,       by_git,   tracked,      rules,
                     options, workers_dir, job_dirs, .warnings = 0};

    *files = (FileList){.root = realpath(directory, NULL), .items = file_entries_new()};
    if (!check_root(home, directory, files->root, err) ||
        !visit_directory(&walk, files->root, "", err))
        return NULL;
    for (char **link = options->links; link && *link; link++)
        add_missing_link(&walk, *link);
    review_links(&walk);
    if (options->kind != COPY_WHOLE)
        note_siblings(files);
    return g_steal_pointer(&files);
}
