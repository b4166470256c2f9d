#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "archive/originals.h"
#include "base/tree.h"
#include "proto/results.h"
#include "rt/buffer.h"

typedef struct {
    GHashTable *originals;
    const char *copy;
    GHashTable *linked; /* the paths that the job's own links lead to, and the directories above */
} CopyPruner;

static bool is_linked(const CopyPruner *pruner, const char *path)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(pruner->linked, path));
}

static void note_link(const CopyPruner *pruner, const char *link)
{
    g_autofree char *root = realpath(pruner->copy, NULL);
    g_autofree char *target = realpath(link, NULL);

    const char *inner = root && target ? path_within(root, target) : NULL;

    if (!inner || !*inner)
        return;

    char *path = target + strlen(root);

    g_hash_table_insert(pruner->linked, g_strdup(path), GINT_TO_POINTER(true));
    for (char *slash; (slash = strrchr(path, '/')) > path;) {
        *slash = '\0';
        if (!g_hash_table_contains(pruner->linked, path))
            g_hash_table_insert(pruner->linked, g_strdup(path), NULL);
    }
}

/* A result such as best.pt may be a link to a file that would otherwise go. */
static void find_linked(const CopyPruner *pruner)
{
    g_autoptr(FTS) walk = tree_walk(pruner->copy, FTS_XDEV);

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        const char *path = entry->fts_path + strlen(pruner->copy);
        AUTO_FD dir =
            entry->fts_info == FTS_D && *path ? open(entry->fts_path, O_PATH | O_CLOEXEC) : -1;

        if (dir >= 0 && (directory_is_cache(dir, entry->fts_name) || directory_is_venv(dir)))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_SL &&
                 !originals_match(pruner->originals, AT_FDCWD, entry->fts_path, entry->fts_statp,
                                  path))
            note_link(pruner, entry->fts_path);
    }
}

static void prune_entry(const CopyPruner *pruner, int parent, const char *name, const char *path);

static void prune_content(const CopyPruner *pruner, DIR *dir, const char *path)
{
    bool is_venv = *path && directory_is_venv(dirfd(dir));

    for (const struct dirent *entry; (entry = readdir(dir));) {
        g_autofree char *inner = g_strconcat(path, "/", entry->d_name, NULL);
        g_autofree char *whole = g_strconcat(pruner->copy, inner, NULL);

        if (is_venv && name_is_part_of_venv(entry->d_name))
            tree_remove(whole, NULL);
        else if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            prune_entry(pruner, dirfd(dir), entry->d_name, inner);
    }
}

/* rmdir() goes first, since it tells a mount point, bind mounts too, from a full directory. */
static void prune_directory(const CopyPruner *pruner, int parent, const char *name,
                            const char *path)
{
    g_autofree char *whole = g_strconcat(pruner->copy, path, NULL);

    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != ENOTEMPTY)
        return;

    DIR *dir = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));

    if (!dir)
        return;
    if (*path && directory_is_cache(dirfd(dir), name) &&
        !g_hash_table_contains(pruner->linked, path))
        tree_remove(whole, NULL);
    else
        prune_content(pruner, dir, path);
    closedir(dir);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void prune_entry(const CopyPruner *pruner, int parent, const char *name, const char *path)
{
    struct stat status;

    if (is_linked(pruner, path) || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (S_ISDIR(status.st_mode))
        prune_directory(pruner, parent, name, path);
    else if (originals_match(pruner->originals, parent, name, &status, path))
        unlinkat(parent, name, 0);
}

bool prune(const char *snapshot, Error **err)
{
    AUTO_BUFFER copies = {0};

    if (!buffer_read_file(&copies, STDIN_FILENO, 0))
        return fail_errno(err, "cannot read the list of copies");

    g_autoptr(Archive) in = snapshot_open(snapshot, err);
    g_autoptr(GHashTable) originals = in ? originals_read(in) : NULL;

    for (const char *copy = copies.data; in && copy < copies.data + copies.len;
         copy += strlen(copy) + 1) {
        g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        const CopyPruner pruner = {originals, copy, linked};

        find_linked(&pruner);
        prune_entry(&pruner, AT_FDCWD, copy, "");
    }
    return in != NULL;
}
