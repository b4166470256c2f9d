#include "cli/snapshot/repository.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/tree.h"

#define MAX_COMMITS "20000"
#define ALTERNATES "objects/info/alternates"

enum {
    /* A larger file is not sent a second time, and git takes it to be unchanged. */
    MAX_BLOB = 1024 * 1024
};

typedef struct {
    FileList *files;
    const Code *code;
    bool borrows;
    Git original;
    Git copy;
    GHashTable *present; /* the paths that the copy has as the original does */
    GString *objects;    /* the ids of those to pack, a line each */
} RepositoryBuilder;

static bool write_file(const RepositoryBuilder *builder, const char *name, const char *text,
                       Error **err)
{
    g_autofree char *path = g_build_filename(builder->copy.directory, ".git", name, NULL);
    g_autofree char *parent = g_path_get_dirname(path);

    return (g_mkdir_with_parents(parent, 0755) == 0 &&
            g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL)) ||
           fail_errno(err, "cannot write %s", path);
}

/* The one line that git prints; or NULL. */
static char *ask(const RepositoryBuilder *builder, const char *const *arguments, Error **err)
{
    GString *answer = git_run(&builder->original, arguments, NULL, err);

    return answer ? g_strchomp(g_string_free(answer, false)) : NULL;
}

/* Of a file of the original's repository, wherever a linked work tree or a submodule has that. */
static char *original_path(const RepositoryBuilder *builder, const char *name, Error **err)
{
    g_autofree char *path = ask(builder, GIT_ARGS("rev-parse", "--git-path", name), err);

    return path ? g_canonicalize_filename(path, builder->code->root) : NULL;
}

static char *original_text(const RepositoryBuilder *builder, const char *name)
{
    g_autofree char *path = original_path(builder, name, NULL);
    char *text = NULL;

    return path && g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* Trackers record the address. It goes without its credentials, and nothing can be pushed to it. */
static void add_remote(GString *config, const char *url)
{
    g_autoptr(GRegex) credentials = g_regex_new("(?<=://)[^/]*@|[?#].*", G_REGEX_RAW, 0, NULL);
    g_autofree char *bare = g_regex_replace_literal(credentials, url, -1, 0, "", 0, NULL);

    if (text_matches("^[\\w@:/.~+%-]+$", bare))
        g_string_append_printf(config, "[remote \"origin\"]\n\turl = %s\n\tpushurl = /dev/null\n",
                               bare);
}

static char *make_config(const RepositoryBuilder *builder)
{
    const char *commit = builder->code->commit;
    g_autofree char *format = ask(builder, GIT_ARGS("rev-parse", "--show-object-format"), NULL);
    bool is_sha1 = g_strcmp0(format, "sha256") != 0;
    /* Its length depends on the number of objects, of which the copy has fewer. */
    g_autofree char *abbreviated =
        commit ? ask(builder, GIT_ARGS("rev-parse", "--short", commit), NULL) : NULL;
    g_autoptr(GString) settings =
        git_run(&builder->original,
                GIT_ARGS("config", "-z", "--get-regexp",
                         "^(core\\.(filemode|autocrlf|eol)|remote\\.origin\\.url)$"),
                NULL, NULL);
    GString *config = g_string_new(NULL);

    g_string_printf(config, "[core]\n\trepositoryformatversion = %d\n\tabbrev = %zu\n%s", !is_sha1,
                    abbreviated ? strlen(abbreviated) : strlen("1234567"),
                    is_sha1 ? "" : "[extensions]\n\tobjectformat = sha256\n");
    git_for_entry(entry, settings) {
        g_auto(GStrv) parts = g_strsplit(entry, "\n", 2);

        if (text_matches("^core\\.\\w+\\n\\w+$", entry))
            g_string_append_printf(config, "[core]\n\t%s = %s\n", parts[0] + strlen("core."),
                                   parts[1]);
        else if (g_str_has_prefix(entry, "remote.origin.url\n"))
            add_remote(config, parts[1]);
    }
    return g_string_free(g_string_append(config, "[gc]\n\tauto = 0\n"), false);
}

/* A pattern such as data/ is for directories, and does not match the link that stands for one. */
static char *make_excludes(const RepositoryBuilder *builder)
{
    g_autofree char *own = original_text(builder, "info/exclude");
    GString *excludes = g_string_append_c(g_string_new(own), '\n');

    for (guint i = 0; i < builder->files->items->len; i++) {
        const FileEntry *item = file_at(builder->files, i);

        if (!item->stands_in || strchr(item->path, '\n'))
            continue;
        g_string_append_c(excludes, '/');
        for (const char *at = item->path; *at; at++)
            g_string_append_printf(excludes, strchr("*?[\\ ", *at) ? "\\%c" : "%c", *at);
        g_string_append_c(excludes, '\n');
    }
    return g_string_free(excludes, false);
}

/* With the tag of a cache, it is no result: it does not come home, and goes with the job. */
static bool write_frame(const RepositoryBuilder *builder, Error **err)
{
    const Code *code = builder->code;
    g_autofree char *objects = original_path(builder, "objects", err);
    g_autofree char *config = make_config(builder);
    g_autofree char *excludes = make_excludes(builder);
    g_autofree char *id = g_strconcat(code->commit, "\n", NULL);
    g_autofree char *branch = g_strconcat("refs/heads/", code->branch, NULL);
    g_autofree char *head = g_strconcat("ref: ", branch, "\n", NULL);

    return objects && write_file(builder, ALTERNATES, objects, err) &&
           write_file(builder, "config", config, err) &&
           write_file(builder, "info/exclude", excludes, err) &&
           write_file(builder, "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n",
                      err) &&
           write_file(builder, "HEAD", code->branch ? head : id, err) &&
           write_file(builder,
                      !code->commit  ? "refs/.keep"
                      : code->branch ? branch
                                     : "refs/heads/submitted",
                      code->commit ? id : "", err);
}

static void want_object(const RepositoryBuilder *builder, const char *id)
{
    g_string_append_printf(builder->objects, "%.*s\n", (int)strspn(id, "0123456789abcdef"), id);
}

/* Each line is a commit and its parents. Where those are missing, git is told that history ends. */
static bool add_history(const RepositoryBuilder *builder, char **lines, GHashTable *commits,
                        Error **err)
{
    size_t digits = strlen(builder->code->commit);
    g_autofree char *ends = original_text(builder, "shallow");
    g_autoptr(GString) shallow = g_string_new(NULL);

    for (char **line = lines; *line; line++)
        g_hash_table_add(commits, g_strndup(*line, digits));
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) ids = g_strsplit(*line, " ", 0);
        bool is_end = !ids[1] && strstr(ends, ids[0]);

        for (char **parent = ids + 1; *parent; parent++)
            is_end |= !g_hash_table_contains(commits, *parent);
        if (is_end)
            g_string_append_printf(shallow, "%s\n", ids[0]);
        want_object(builder, ids[0]);
    }
    return shallow->len == 0 || write_file(builder, "shallow", shallow->str, err);
}

static bool add_commits_and_tags(const RepositoryBuilder *builder, Error **err)
{
    g_autofree char *history = ask(
        builder, GIT_ARGS("rev-list", "--parents", "-n", MAX_COMMITS, builder->code->commit), err);
    g_autofree char *tags =
        history ? ask(builder,
                      GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname) %(*objectname)",
                               "refs/tags"),
                      err)
                : NULL;
    g_autoptr(GHashTable) commits = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) lines = tags ? g_strsplit(history, "\n", 0) : NULL;
    g_auto(GStrv) tag_lines = tags ? g_strsplit(tags, "\n", 0) : NULL;
    g_autoptr(GString) refs = g_string_new(NULL);

    if (!tags || !add_history(builder, lines, commits, err))
        return false;
    for (char **line = tag_lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(g_strchomp(*line), " ", 0);

        if (g_strv_length(words) >= 2 && g_hash_table_contains(commits, words[words[2] ? 2 : 0])) {
            g_string_append_printf(refs, "%s %s\n", words[0], words[1]);
            want_object(builder, words[0]);
        }
    }
    return write_file(builder, "packed-refs", refs->str, err);
}

static const char *path_of(const char *entry)
{
    return entry + strcspn(entry, "\t") + (strchr(entry, '\t') != NULL);
}

static bool wants_content(const RepositoryBuilder *builder, const char *entry)
{
    return !builder->borrows && !g_str_has_prefix(entry, "160000 ") &&
           g_hash_table_contains(builder->present, path_of(entry));
}

/* An entry is "MODE TYPE ID\tPATH". */
static bool add_trees(const RepositoryBuilder *builder, Error **err)
{
    g_autofree char *name = g_strconcat(builder->code->commit, "^{tree}", NULL);
    g_autofree char *top = ask(builder, GIT_ARGS("rev-parse", name), err);
    g_autoptr(GString) entries =
        top ? git_run(&builder->original, GIT_ARGS("ls-tree", "-rtz", top), NULL, err) : NULL;

    if (!entries)
        return false;
    want_object(builder, top);
    git_for_entry(entry, entries)
        if (g_str_has_prefix(entry, "040000 tree ") || wants_content(builder, entry))
            want_object(builder, entry + MIN(strlen(entry), strlen("040000 tree ")));
    return true;
}

/*
 * An entry is "MODE ID STAGE\tPATH", after a tag. git is to pass over a file that it passes over in
 * the original, and one that the copy lacks, unless that had changed: the copy is dirty exactly if
 * the original was.
 */
static bool add_index(const RepositoryBuilder *builder, Error **err)
{
    const Git indexed = {
        environ, builder->files->checkout ? builder->files->checkout : builder->code->root, 0};
    g_autoptr(GString) tagged = git_run(&indexed, GIT_ARGS("ls-files", "-svz"), NULL, err);
    g_autoptr(GString) entries = g_string_new(NULL);
    g_autoptr(GString) skipped = g_string_new(NULL);
    const char *const *changes = (const char *const *)builder->code->changes;

    git_for_entry(line, tagged) {
        const char *entry = line + MIN(strlen(line), strlen("H "));
        const char *path = path_of(entry);

        g_string_append_len(entries, entry, (gssize)strlen(entry) + 1);
        if (wants_content(builder, entry))
            want_object(builder, entry + MIN(strlen(entry), strlen("100644 ")));
        if ((*line != 'H' || !g_hash_table_contains(builder->present, path)) &&
            strstr(entry, " 0\t") && !(changes && g_strv_contains(changes, path)))
            g_string_append_len(skipped, path, (gssize)strlen(path) + 1);
    }
    return tagged &&
           git_succeeds(&builder->copy,
                        GIT_ARGS("update-index", "--no-split-index", "-z", "--index-info"), entries,
                        err) &&
           (skipped->len == 0 ||
            git_succeeds(&builder->copy,
                         GIT_ARGS("update-index", "--skip-worktree", "-z", "--stdin"), skipped,
                         err));
}

/* Without a search for deltas it is quick, and equal content gives an equal pack. */
static bool pack_objects(const RepositoryBuilder *builder, Error **err)
{
    g_autofree char *alternates = g_strconcat(builder->copy.directory, "/.git/" ALTERNATES, NULL);

    return git_succeeds(&builder->copy,
                        GIT_ARGS("pack-objects", "-q", "--window=0", "--compression=1",
                                 ".git/objects/pack/pack"),
                        builder->objects, err) &&
           (builder->borrows || unlink(alternates) == 0 ||
            fail_errno(err, "cannot delete %s", alternates));
}

static void list_result(FileList *files, const char *path)
{
    g_autofree char *whole = g_build_filename(files->scratch, path, NULL);
    g_auto(GStrv) names = directory_names(whole);
    struct stat status;

    if (lstat(whole, &status) == 0)
        file_list_add(files, (FileEntry){g_strdup(path), NULL, status.st_mode,
                                         S_ISREG(status.st_mode) ? status.st_size : 0,
                                         .source = g_strdup(whole)});
    for (char **name = names; *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);

        list_result(files, inner);
    }
}

/* In a copy of a part of the work tree, no file is where git looks for it. */
static GHashTable *find_present(const FileList *files, const Code *code, bool borrows)
{
    GHashTable *present = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; g_str_equal(files->root, code->root) && i < files->items->len; i++)
        if (!file_at(files, i)->is_altered && (borrows || file_at(files, i)->size <= MAX_BLOB))
            g_hash_table_add(present, file_at(files, i)->path);
    return present;
}

bool repository_add(FileList *files, const Code *code, bool borrows, Error **err)
{
    if (!file_list_make_scratch(files, err))
        return false;

    g_autoptr(GHashTable) present = find_present(files, code, borrows);
    g_autoptr(GString) objects = g_string_new(NULL);
    const RepositoryBuilder builder = {
        files,   code,   borrows, {environ, code->root, 0}, {environ, files->scratch, 0},
        present, objects};

    if (!write_frame(&builder, err) ||
        (code->commit && (!add_commits_and_tags(&builder, err) || !add_trees(&builder, err))) ||
        !add_index(&builder, err) || !pack_objects(&builder, err))
        return false;
    list_result(files, ".git");
    return true;
}
