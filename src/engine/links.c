#include "engine/links.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/tree.h"
#include "job/file_kinds.h"
#include "launch/directories.h"
#include "proto/given.h"
#include "proto/results.h"
#include "rt/clock.h"

/* In the copy's .git: the originals of the outputs that it was made with, each ending in a zero. */
#define SOURCES "chipq-sources"

enum {
    /* Of a directory such as /tmp, only the shortest names and those that the job has typed. */
    MAX_BESIDE = 1000,
    MAX_ABOVE = 100,
    GIT_TIMEOUT_MS = 60000,
};

typedef struct {
    const Task *task;
    char *copy;       /* without links */
    char *original;   /* the directory that it stands for; "" for the root */
    GQueue outputs;   /* paths, the shallowest first */
    int64_t room;     /* for copies of those */
    guint entries;    /* that their directories may still have */
    GString *sources; /* for SOURCES */
} LinkedCopy;

/* Anything behind a link is in the user's own directory. */
static bool has_real_parent(const char *whole)
{
    g_autofree char *parent = g_path_get_dirname(whole);
    g_autofree char *real = realpath(parent, NULL);

    return g_strcmp0(real, parent) == 0;
}

/* The path is from the copy. */
static bool is_vacant(const LinkedCopy *linked, const char *path)
{
    g_autofree char *whole = g_build_filename(linked->copy, path, NULL);

    return lstat(whole, &(struct stat){0}) < 0 && errno == ENOENT && has_real_parent(whole);
}

static bool add_link(const LinkedCopy *linked, const char *path, Error **err)
{
    g_autofree char *whole = g_build_filename(linked->copy, path, NULL);
    g_autofree char *target = g_strconcat(linked->original, LINK_MARK "/", path, NULL);

    return !is_vacant(linked, path) || symlink(target, whole) == 0 ||
           fail_errno(err, "cannot create %s", whole);
}

/* A link such as last.ckpt is copied as a link, so that it leads to the copy's own file. */
static bool copy_output(const LinkedCopy *linked, const char *path, const struct stat *status,
                        Error **err)
{
    g_autofree char *source = g_strconcat(linked->original, "/", path, NULL);
    g_autofree char *whole = g_strconcat(linked->copy, "/", path, NULL);
    g_autofree char *target = g_file_read_link(source, NULL);
    AUTO_FD in = target ? -1 : open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (!target && in < 0)
        return add_link(linked, path, err);

    AUTO_FD out =
        target ? -1 : open(whole, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status->st_mode & 0777);
    const struct timespec time = given_time(whole + strlen(linked->copy), status);

    return ((target ? symlink(target, whole) == 0 : out >= 0 && file_copy_content(in, out)) &&
            utimensat(AT_FDCWD, whole, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) ==
                0) ||
           fail_errno(err, "cannot create %s", whole);
}

/* Looks at no more than that many. NULL if there are more, or if it cannot be read. */
static GPtrArray *list_few(const char *directory, guint most)
{
    g_autoptr(GDir) dir = g_dir_open(directory, 0, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; dir && names->len <= most && (name = g_dir_read_name(dir));)
        g_ptr_array_add(names, g_strdup(name));
    return dir && names->len <= most ? g_steal_pointer(&names) : NULL;
}

/* Deletes what the copy was given and has not written to, if the original has changed or is NULL.
 */
static void drop_if_stale(const LinkedCopy *linked, const char *path, const struct stat *original)
{
    g_autofree char *whole = g_strconcat(linked->copy, "/", path, NULL);
    g_autofree char *marked = g_strconcat(linked->original, LINK_MARK "/", path, NULL);
    g_autofree char *target = original ? NULL : g_file_read_link(whole, NULL);
    struct stat own;
    bool is_outdated = lstat(whole, &own) == 0 &&
                       has_given_time(whole + strlen(linked->copy), &own) &&
                       (!original || original->st_size != own.st_size ||
                        timespec_ns(original->st_ctim) >= timespec_ns(own.st_ctim));

    if ((is_outdated || g_strcmp0(target, marked) == 0) && has_real_parent(whole))
        unlink(whole);
}

/* Such as the checkpoints that a trainer has rotated away. */
static void drop_deleted(const LinkedCopy *linked, const char *source, const char *whole,
                         const char *path)
{
    g_auto(GStrv) names = directory_names(whole);

    for (char **name = names; *name; name++) {
        g_autofree char *original = g_build_filename(source, *name, NULL);
        g_autofree char *inner = g_build_filename(path, *name, NULL);

        if (lstat(original, &(struct stat){0}) < 0 && errno == ENOENT)
            drop_if_stale(linked, inner, NULL);
    }
}

static void note_source(LinkedCopy *linked, const char *source)
{
    g_string_append_len(linked->sources, source, (gssize)strlen(source) + 1);
}

/* One that the snapshot or a resumed job has made gets what it lacks, however much that is. */
static bool add_output_directory(LinkedCopy *linked, const char *path, Error **err)
{
    g_autofree char *source = g_strconcat(linked->original, "/", path, NULL);
    g_autofree char *whole = g_strconcat(linked->copy, "/", path, NULL);
    g_autofree char *real = realpath(whole, NULL);
    bool is_there = g_strcmp0(real, whole) == 0;

    if (!is_there && !is_vacant(linked, path))
        return true;

    g_autoptr(GPtrArray) names = list_few(source, is_there ? G_MAXUINT : linked->entries);

    if (!names)
        return add_link(linked, path, err);
    if (!is_there && mkdir(whole, 0755) < 0)
        return fail_errno(err, "cannot create %s", whole);
    if (is_there)
        drop_deleted(linked, source, whole, path);
    note_source(linked, source);
    linked->entries -= MIN(names->len, linked->entries);
    for (guint i = 0; i < names->len; i++)
        if (!g_str_equal(names->pdata[i], ".git"))
            g_queue_push_tail(&linked->outputs, g_build_filename(path, names->pdata[i], NULL));
    return true;
}

/* The copy has only a part of what lies outside the work tree. */
static bool leads_outside(const LinkedCopy *linked, const char *link)
{
    g_autofree char *real = realpath(link, NULL);

    return real && !path_within(linked->task->spec->working_dir, real);
}

static bool add_output(LinkedCopy *linked, const char *path, Error **err)
{
    g_autofree char *source = g_strconcat(linked->original, "/", path, NULL);
    struct stat status;

    if (path_is_code_cache(path) || path_within(linked->task->queue, source) ||
        lstat(source, &status) < 0)
        return true;
    if (path_within(source, linked->task->job_dir))
        return add_link(linked, path, err);
    drop_if_stale(linked, path, &status);
    if (S_ISDIR(status.st_mode))
        return add_output_directory(linked, path, err);
    if (!is_vacant(linked, path))
        return true;
    if (!(S_ISLNK(status.st_mode) ? !leads_outside(linked, source) : S_ISREG(status.st_mode)) ||
        path_holds_secret(path) || status.st_size >= MIN(LARGE_BYTES, linked->room))
        return add_link(linked, path, err);
    linked->room -= status.st_size;
    note_source(linked, source);
    return copy_output(linked, path, &status, err);
}

static bool add_queued(LinkedCopy *linked, Error **err)
{
    while (!*err && linked->outputs.length > 0) {
        g_autofree char *path = g_queue_pop_head(&linked->outputs);

        add_output(linked, path, err);
    }
    return !*err;
}

/* A large directory, such as that of a tracker, must not take the room of a small one. */
static bool add_outputs(LinkedCopy *linked, Error **err)
{
    GQueue large = G_QUEUE_INIT;

    for (guint i = linked->outputs.length; i > 0; i--) {
        char *path = g_queue_pop_head(&linked->outputs);
        g_autofree char *source = g_strconcat(linked->original, "/", path, NULL);

        g_queue_push_tail(path_is_large(source, NULL) ? &large : &linked->outputs, path);
    }
    add_queued(linked, err);
    g_queue_clear_full(&linked->outputs, g_free);
    linked->outputs = large;
    return add_queued(linked, err);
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
static bool link_listed(LinkedCopy *linked, char **env, bool are_ignored, Error **err)
{
    const Task *task = linked->task;
    bool follows = task->origin->copy.follows_jobs || task->spec->after || task->spec->after_any;
    g_autoptr(GString) list =
        git_run(&(Git){env, task->spec->working_dir, GIT_TIMEOUT_MS},
                GIT_ARGS("ls-files", "-z", "--others", "--directory", "--exclude-standard",
                         are_ignored ? "--ignored" : NULL),
                NULL, NULL);

    git_for_entry(entry, list) {
        bool is_directory = g_str_has_suffix(entry, "/");
        g_autofree char *name = g_strndup(entry, strlen(entry) - is_directory);
        g_autofree char *path = g_build_filename(task->origin->copy.tree, name, NULL);

        if (path_is_code_cache(name) || (!are_ignored && path_is_source(name)) ||
            is_unwanted_venv(task, name))
            continue;
        if (path_is_output(name, is_directory))
            g_queue_push_tail(&linked->outputs, g_steal_pointer(&path));
        else if ((are_ignored || follows) && !add_link(linked, path, err))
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
    g_autoptr(GString) sources = g_string_new(NULL);
    g_autofree char *note = g_strconcat(copy, tree, "/.git/" SOURCES, NULL);
    /* It is created first, since that sets the time against which changes are judged. */
    AUTO_FD fd = open(note, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    LinkedCopy linked = {task,   real, original, G_QUEUE_INIT, MAX_OUTPUT_BYTES, MAX_OUTPUT_ENTRIES,
                         sources};
    bool is_done = (real || fail_errno(err, "cannot find %s", copy)) &&
                   link_surroundings(&linked, err) && link_listed(&linked, tools->env, true, err) &&
                   link_listed(&linked, tools->env, false, err) && add_outputs(&linked, err);

    g_queue_clear_full(&linked.outputs, g_free);
    if (fd >= 0 && write(fd, sources->str, sources->len) != (ssize_t)sources->len)
        unlink(note);
    return is_done;
}

static bool is_newer(const char *directory, const char *name, time_t made)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct stat status;

    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_mtime >= made;
}

static bool has_changed_source(const char *repository, time_t made)
{
    g_autofree char *note = g_build_filename(repository, SOURCES, NULL);
    g_autofree char *sources = NULL;
    struct stat status;
    size_t len;

    if (!g_file_get_contents(note, &sources, &len, NULL))
        return true;
    for (const char *source = sources; source < sources + len; source += strlen(source) + 1)
        if (lstat(source, &status) < 0 || status.st_ctime >= made)
            return true;
    return false;
}

/* Asking git would keep the devices idle. The copy's .git has the time of the unpacking. */
static bool may_have_gained(const Task *task, const char *copy)
{
    const char *root = task->spec->working_dir;
    const char *inner = task->origin->copy.start + strlen(task->origin->copy.tree);
    g_autofree char *mark = g_build_filename(copy, task->origin->copy.tree, ".git", NULL);
    g_autoptr(GPtrArray) names = list_few(root, MAX_BESIDE);
    struct stat made;

    if (!names || stat(mark, &made) < 0 || has_changed_source(mark, made.st_mtime))
        return true;
    g_ptr_array_add(names, g_strdup("."));
    g_ptr_array_add(names, g_strdup(".."));
    g_ptr_array_add(names, g_strdup(inner));
    for (guint i = 0; i < names->len; i++)
        if (!g_str_equal(names->pdata[i], ".git") && is_newer(root, names->pdata[i], made.st_mtime))
            return true;
    return false;
}

bool links_refresh(const Task *task, Error **err)
{
    const CopyLayout *layout = &task->origin->copy;
    g_autofree char *copy =
        layout->tree && layout->start && g_str_has_prefix(layout->start, layout->tree)
            ? launch_copy(task)
            : NULL;

    if (!copy || (task->attempt == 1 && !may_have_gained(task, copy)))
        return true;

    g_auto(ToolContext) tools = tool_context_new(task, 0, 0);

    return links_add(&tools, copy, err);
}
