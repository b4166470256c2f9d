#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <nettle/sha2.h>
#include <string.h>

#include "archive/archive.h"
#include "base/tree.h"
#include "proto/bundle.h"
#include "proto/results.h"
#include "rt/buffer.h"

/* A file or a link as the snapshot has it. The content of a link is its target. */
typedef struct {
    mode_t type;
    int64_t size;
    uint8_t digest[SHA256_DIGEST_SIZE];
} OriginalFile;

static uint8_t block[BLOCK_SIZE];

static bool read_original(Archive *in, ArchiveEntry *entry, OriginalFile *original)
{
    const char *target = archive_entry_symlink(entry);
    struct sha256_ctx hash;
    ssize_t got;

    *original = (OriginalFile){archive_entry_filetype(entry),
                               target ? (int64_t)strlen(target) : archive_entry_size(entry),
                               {0}};
    sha256_init(&hash);
    if (target)
        sha256_update(&hash, strlen(target), (const uint8_t *)target);
    while ((got = archive_read_data(in, block, sizeof block)) > 0)
        sha256_update(&hash, got, block);
    sha256_digest(&hash, sizeof original->digest, original->digest);
    return got == 0;
}

/* By their paths, which start with a slash. What cannot be read is left out, and so is kept. */
static GHashTable *read_originals(Archive *in)
{
    GHashTable *originals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    OriginalFile original;

    for (ArchiveEntry *entry;
         archive_read_next_header(in, &entry) == ARCHIVE_OK && read_original(in, entry, &original);)
        g_hash_table_insert(originals, g_canonicalize_filename(archive_entry_pathname(entry), "/"),
                            g_memdup2(&original, sizeof original));
    return originals;
}

static bool is_unchanged(int dir, const char *name, const struct stat *status,
                         const OriginalFile *original)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;
    ssize_t got = -1;

    if (!original || original->type != (status->st_mode & S_IFMT) ||
        original->size != status->st_size)
        return false;

    AUTO_FD fd =
        S_ISREG(status->st_mode) ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;

    sha256_init(&hash);
    if (S_ISLNK(status->st_mode) && (got = readlinkat(dir, name, (char *)block, sizeof block)) > 0)
        sha256_update(&hash, got, block);
    while (fd >= 0 && (got = read(fd, block, sizeof block)) > 0)
        sha256_update(&hash, got, block);
    sha256_digest(&hash, sizeof digest, digest);
    return got >= 0 && memcmp(digest, original->digest, sizeof digest) == 0;
}

/* Whether it is as the job was given it. The path is from the copy, with a slash. */
static bool is_given(GHashTable *originals, int dir, const char *name, const struct stat *status,
                     const char *path)
{
    char target[PATH_MAX] = "";
    g_autofree char *mark = S_ISLNK(status->st_mode) ? g_strconcat(LINK_MARK, path, NULL) : NULL;

    return (mark && readlinkat(dir, name, target, sizeof target - 1) > 0 && *target == '/' &&
            g_str_has_suffix(target, mark)) ||
           is_unchanged(dir, name, status, g_hash_table_lookup(originals, path));
}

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
                 !is_given(pruner->originals, AT_FDCWD, entry->fts_path, entry->fts_statp, path))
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
    else if (is_given(pruner->originals, parent, name, &status, path))
        unlinkat(parent, name, 0);
}

bool prune(const char *snapshot, Error **err)
{
    AUTO_BUFFER copies = {0};

    if (!buffer_read_file(&copies, STDIN_FILENO, 0))
        return fail_errno(err, "cannot read the list of copies");

    g_autoptr(Archive) in = snapshot_open(snapshot, err);
    g_autoptr(GHashTable) originals = in ? read_originals(in) : NULL;

    for (const char *copy = copies.data; in && copy < copies.data + copies.len;
         copy += strlen(copy) + 1) {
        g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        const CopyPruner pruner = {originals, copy, linked};

        find_linked(&pruner);
        prune_entry(&pruner, AT_FDCWD, copy, "");
    }
    return in != NULL;
}
