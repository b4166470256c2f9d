#include "job/code.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/tree.h"
#include "job/file_kinds.h"
#include "rt/clock.h"

#define SECTION "diff --git "

enum {
    /* A larger file is told by its size and its time, and is in no patch. */
    MAX_READ = 1024 * 1024,
    MAX_NEW_FILE = 64 * 1024,
    SHOWN_DIGITS = 12,
};

void code_clear(Code *code)
{
    g_free(code->root);
    g_free(code->commit);
    g_free(code->branch);
    g_strfreev(code->changes);
    g_free(code->digest);
    g_strfreev(code->new_sources);
    g_free(code->patch);
    g_strfreev(code->env_files);
    *code = (Code){0};
}

void git_status_clear(GitStatus *status)
{
    g_free(status->commit);
    g_free(status->branch);
    g_ptr_array_unref(status->changed);
}

static void read_header(const char *entry, const char *key, const char *absent, char **value)
{
    if (!*value && g_str_has_prefix(entry, key) && !g_str_equal(entry + strlen(key), absent))
        *value = g_strdup(entry + strlen(key));
}

GitStatus git_status_parse(const GString *output)
{
    GitStatus status = {.changed = g_ptr_array_new_with_free_func(g_free)};

    git_for_entry(entry, output) {
        int fields = *entry == '1' ? 8 : *entry == 'u' ? 10 : 0;
        const char *path = fields ? entry : NULL;

        read_header(entry, "# branch.oid ", "(initial)", &status.commit);
        read_header(entry, "# branch.head ", "(detached)", &status.branch);
        for (; path && fields > 0; fields--)
            path = strchr(path, ' ') ? strchr(path, ' ') + 1 : NULL;
        if (path && *path)
            g_ptr_array_add(status.changed, g_strdup(path));
    }
    return status;
}

typedef struct {
    const Git *git;
    const char *state_dir;
    GPtrArray *paths; /* a directory ends with a slash */
    Error *error;
} UntrackedSearch;

static bool is_change(const UntrackedSearch *search, const char *path)
{
    g_autofree char *whole = g_build_filename(search->git->directory, path, NULL);

    return !path_is_code_cache(path) && !path_within(search->state_dir, whole);
}

/* It lists the files only of small directories. Listing a data set could take minutes. */
static void *find_untracked(void *data)
{
    UntrackedSearch *search = data;
    const Git *git = search->git;
    g_autoptr(GString) found = git_run(git,
                                       GIT_ARGS("ls-files", "-z", "--others", "--exclude-standard",
                                                "--directory", "--no-empty-directory"),
                                       NULL, &search->error);
    g_auto(GStrv) small = NULL;
    guint count = 0;

    git_for_entry(path, found) {
        g_autofree char *whole = g_build_filename(git->directory, path, NULL);

        if (!is_change(search, path))
            continue;
        if (g_str_has_suffix(path, "/") && count++ < CODE_MAX_CHANGES &&
            !path_is_large(whole, NULL))
            strv_append(&small, path);
        else
            g_ptr_array_add(search->paths, g_strdup(path));
    }

    g_autoptr(GString) files =
        small ? git_run_on(git, GIT_ARGS("ls-files", "-z", "--others", "--exclude-standard"), small,
                           &search->error)
              : NULL;

    git_for_entry(path, files)
        if (is_change(search, path))
            g_ptr_array_add(search->paths, g_strdup(path));
    return NULL;
}

/* NULL unless it is a regular file of at most that size. */
static GString *read_small(const char *root, const char *path, off_t most, struct stat *status)
{
    g_autofree char *whole = g_build_filename(root, path, NULL);

    if (lstat(whole, status) < 0)
        *status = (struct stat){0};
    if (!S_ISREG(status->st_mode) || status->st_size > most)
        return NULL;

    AUTO_FD fd = open(whole, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    GString *content = fd < 0 ? NULL : g_string_new(NULL);

    while (content && (off_t)content->len <= most && text_read_more(fd, content))
        continue;
    return content;
}

static bool is_secret(const Code *code, const char *path)
{
    for (char **file = code->env_files; file && *file; file++)
        if (g_strcmp0(path_within(code->root, *file), path) == 0)
            return true;
    return path_holds_secret(path);
}

static bool may_patch(const Code *code, const char *path)
{
    return !is_secret(code, path) && !(code->withholds && code->withholds(code->root, path));
}

static void add_to_digest(GChecksum *digest, const Code *code, const char *path, bool reads)
{
    struct stat status;
    g_autoptr(GString) content =
        read_small(code->root, path, reads && !is_secret(code, path) ? MAX_READ : -1, &status);
    bool has_time = !content && !S_ISDIR(status.st_mode);
    const int64_t facts[] = {status.st_mode, S_ISDIR(status.st_mode) ? 0 : status.st_size,
                             has_time ? timespec_ns(status.st_mtim) : 0};

    g_checksum_update(digest, (const guchar *)path, (gssize)strlen(path) + 1);
    g_checksum_update(digest, (const guchar *)facts, sizeof facts);
    if (content)
        g_checksum_update(digest, (const guchar *)content->str, (gssize)content->len);
}

static char *make_digest(const Code *code, const GPtrArray *changed)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA1);

    g_checksum_update(digest, (const guchar *)(code->commit ? code->commit : ""), -1);
    for (char **path = code->new_sources; path && *path; path++)
        add_to_digest(digest, code, *path, true);
    for (guint i = 0; i < changed->len; i++)
        if (!code->new_sources ||
            !g_strv_contains((const char *const *)code->new_sources, changed->pdata[i]))
            add_to_digest(digest, code, changed->pdata[i], i < CODE_MAX_CHANGES);
    return g_strdup(g_checksum_get_string(digest));
}

static bool append_section(GString *patch, const char *section, size_t len)
{
    if (patch->len + len > CODE_MAX_PATCH || memchr(section, '\0', len))
        return false;
    g_string_append_len(patch, section, (gssize)len);
    return true;
}

/* These return whether the patch has got all of it. */

static bool patch_tracked(GString *patch, const Git *git, const Code *code,
                          const GPtrArray *changed)
{
    g_auto(GStrv) paths = NULL;

    for (guint i = 0; i < MIN(changed->len, CODE_MAX_CHANGES); i++) {
        g_autofree char *whole = g_build_filename(git->directory, changed->pdata[i], NULL);
        struct stat status;

        if (may_patch(code, changed->pdata[i]) &&
            (lstat(whole, &status) < 0 || (status.st_size <= MAX_READ && !S_ISDIR(status.st_mode))))
            strv_append(&paths, changed->pdata[i]);
    }

    /* Starting git's threads takes longer than looking at a few files. */
    g_autoptr(GString) diff =
        paths ? git_run_on(git,
                           GIT_ARGS("-c", "core.preloadIndex=false", "diff-index", "--patch",
                                    "--binary", code->commit),
                           paths, NULL)
              : NULL;
    bool is_whole = changed->len == (diff ? g_strv_length(paths) : 0);

    for (size_t at = 0, len; diff && at < diff->len; at += len) {
        const char *next = memmem(diff->str + at, diff->len - at, "\n" SECTION, sizeof SECTION);

        len = next ? (size_t)(next + 1 - diff->str) - at : diff->len - at;
        is_whole &= append_section(patch, diff->str + at, len);
    }
    return is_whole;
}

/* git would have to write to the index to show a new file. */
static bool patch_new_file(GString *patch, const Code *code, const char *path)
{
    struct stat status;
    g_autoptr(GString) content =
        may_patch(code, path) ? read_small(code->root, path, MAX_NEW_FILE, &status) : NULL;

    if (!content || strlen(content->str) < content->len)
        return false;

    g_autofree char *name = g_strescape(path, NULL);
    g_autoptr(GString) section = g_string_new(NULL);
    bool has_last_newline = g_str_has_suffix(content->str, "\n");

    g_string_printf(section, SECTION "\"a/%s\" \"b/%s\"\nnew file mode 100%s\n", name, name,
                    status.st_mode & S_IXUSR ? "755" : "644");
    if (content->len > 0) {
        g_auto(GStrv) lines =
            g_strsplit(g_string_truncate(content, content->len - has_last_newline)->str, "\n", 0);
        g_autofree char *added = g_strjoinv("\n+", lines);

        g_string_append_printf(section, "--- /dev/null\n+++ \"b/%s\"\n@@ -0,0 +1,%u @@\n+%s\n%s",
                               name, MAX(g_strv_length(lines), 1), added,
                               has_last_newline ? "" : "\\ No newline at end of file\n");
    }
    return append_section(patch, section->str, section->len);
}

/* Sources go first, so that no output of a job takes their room. */
static bool patch_new_files(GString *patch, const Code *code, const GPtrArray *paths)
{
    guint tried = 0;
    guint taken = 0;

    for (int sources = 1; sources >= 0; sources--)
        for (guint i = 0; i < paths->len && tried < CODE_MAX_CHANGES; i++)
            if (path_is_source(paths->pdata[i]) == sources) {
                tried++;
                taken += patch_new_file(patch, code, paths->pdata[i]);
            }
    return taken == paths->len;
}

/* What lies untracked in a home directory is not the project's. */
static bool is_home(const Git *git)
{
    const char *home = g_environ_getenv(git->env, "HOME");
    g_autofree char *real = home ? realpath(home, NULL) : NULL;

    return real && path_within(git->directory, real);
}

static void append_some(GStrv *list, const GPtrArray *paths, bool only_sources)
{
    for (guint i = 0; i < paths->len && (!*list || g_strv_length(*list) < CODE_MAX_CHANGES); i++)
        if (!only_sources || path_is_source(paths->pdata[i]))
            strv_append(list, paths->pdata[i]);
}

/* Returns the changed paths. */
static GPtrArray *read_tracked(Code *code, const Git *git, Error **err)
{
    g_autoptr(GString) output =
        git_run(git,
                GIT_ARGS("status", "--porcelain=v2", "--branch", "--no-ahead-behind",
                         "--no-renames", "--untracked-files=no", "-z"),
                NULL, err);

    if (!output)
        return NULL;

    g_auto(GitStatus) status = git_status_parse(output);

    code->root = g_strdup(git->directory);
    code->commit = g_steal_pointer(&status.commit);
    code->branch = g_steal_pointer(&status.branch);
    return g_ptr_array_ref(status.changed);
}

/* The untracked files are looked for meanwhile, which takes git about as long. */
static bool read_in_full(Code *code, const Git *git, const char *state_dir, Error **err)
{
    g_autoptr(GPtrArray) untracked = g_ptr_array_new_with_free_func(g_free);
    UntrackedSearch search = {git, state_dir, untracked, NULL};
    GThread *searcher = g_thread_new("untracked", find_untracked, &search);
    g_autoptr(GPtrArray) changed = read_tracked(code, git, err);
    g_autoptr(GString) patch = g_string_new(NULL);
    bool has_tracked = changed && (code->commit ? patch_tracked(patch, git, code, changed)
                                                : patch_new_files(patch, code, changed));

    g_thread_join(searcher);

    g_autoptr(Error) trouble = search.error;

    if (!changed || (trouble && !fail(err, trouble->code, "%s", trouble->message)))
        return false;

    bool has_new =
        untracked->len == 0 || (!is_home(git) && patch_new_files(patch, code, untracked));

    code->is_partial = !has_tracked || !has_new;
    code->patch = patch->len > 0 ? g_strdup(patch->str) : NULL;
    append_some(&code->changes, changed, false);
    append_some(&code->changes, untracked, false);
    append_some(&code->new_sources, untracked, true);
    code->digest = make_digest(code, changed);
    return true;
}

static bool compare(const Code *earlier, const Git *git, bool *has_changed, Error **err)
{
    g_auto(Code) now = {.new_sources = g_strdupv(earlier->new_sources),
                        .env_files = g_strdupv(earlier->env_files)};
    g_autoptr(GPtrArray) changed = read_tracked(&now, git, err);
    g_autofree char *digest = changed ? make_digest(&now, changed) : NULL;

    *has_changed = g_strcmp0(digest, earlier->digest) != 0;
    return changed != NULL;
}

bool code_read(Code *code, const Git *git, const Code *earlier, const char *state_dir, Error **err)
{
    bool has_changed = true;

    if (earlier && !compare(earlier, git, &has_changed, err))
        return false;
    if (!has_changed)
        return true;
    if (earlier)
        code->env_files = g_strdupv(earlier->env_files);
    if (read_in_full(code, git, state_dir, err))
        return true;
    g_clear_pointer(&code->root, g_free);
    g_clear_pointer(&code->commit, g_free);
    g_clear_pointer(&code->branch, g_free);
    return false;
}

json_t *code_to_json(const Code *code, bool in_full)
{
    if (!code->root)
        return json_null();

    json_t *object = json_pack("{s:o, s:o, s:b}", "commit", json_text(code->commit), "branch",
                               json_text(code->branch), "dirty", code->changes != NULL);

    if (!in_full)
        return object;
    json_object_set_new(object, "root", json_bytes(code->root));
    json_object_set_new(object, "changes", json_bytes_list((const char **)code->changes));
    json_object_set_new(object, "patch", json_bytes(code->patch));
    json_object_set_new(object, "patch_is_partial", json_boolean(code->is_partial));
    json_object_set_new(object, "digest", json_text(code->digest));
    json_object_set_new(object, "new_sources", json_bytes_list((const char **)code->new_sources));
    return object;
}

Code code_from_json(const json_t *object)
{
    return (Code){json_dup_bytes(json_object_get(object, "root")),
                  g_strdup(json_get_string(object, "commit")),
                  g_strdup(json_get_string(object, "branch")),
                  json_get_bool(object, "dirty")
                      ? json_dup_bytes_list(json_object_get(object, "changes"))
                      : NULL,
                  g_strdup(json_get_string(object, "digest")),
                  json_dup_bytes_list(json_object_get(object, "new_sources")),
                  json_dup_bytes(json_object_get(object, "patch")),
                  .is_partial = json_get_bool(object, "patch_is_partial")};
}

char *code_describe(const Code *code)
{
    GString *text = g_string_new(code->commit ? "commit " : "no commit");
    guint count = code->changes ? g_strv_length(code->changes) : 0;

    if (code->commit)
        g_string_append_printf(text, "%.*s", SHOWN_DIGITS, code->commit);
    if (code->branch)
        g_string_append_printf(text, " on %s", code->branch);
    if (count > 0)
        g_string_append_printf(text, ", with uncommitted changes to %s", code->changes[0]);
    if (count > 1)
        g_string_append_printf(text, " and %s%u more", count == CODE_MAX_CHANGES ? "at least " : "",
                               count - 1);
    return g_string_free(text, false);
}
