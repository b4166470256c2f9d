#include "archive/originals.h"

#include <fcntl.h>
#include <limits.h>
#include <nettle/sha2.h>
#include <string.h>

#include "proto/given.h"
#include "rt/fd.h"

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

GHashTable *originals_read(Archive *in)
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

bool originals_match(GHashTable *originals, int dir, const char *name, const struct stat *status,
                     const char *path)
{
    char target[PATH_MAX] = "";
    g_autofree char *mark = S_ISLNK(status->st_mode) ? g_strconcat(LINK_MARK, path, NULL) : NULL;

    return (mark && readlinkat(dir, name, target, sizeof target - 1) > 0 && *target == '/' &&
            g_str_has_suffix(target, mark)) ||
           has_given_time(path, status) ||
           is_unchanged(dir, name, status, g_hash_table_lookup(originals, path));
}
