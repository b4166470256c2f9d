/* Giving a job that resumes another what that one has written in its copy. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "archive/originals.h"
#include "base/tree.h"
#include "proto/results.h"
#include "rt/fd.h"

typedef struct {
    GHashTable *originals;
    const char *old_copy;
    const char *from; /* the directory in that which corresponds to `to` */
    const char *to;
} Carrier;

/* Two copies of a work tree may stand for different numbers of the directories above it. */
static void drop_common_end(char *one, char *other)
{
    for (char *a, *b; (a = strrchr(one, '/')) && (b = strrchr(other, '/')) && g_str_equal(a, b);)
        *a = *b = '\0';
}

/* A link in the way leads to the user's own files, so it gives way to a directory. */
static bool make_directories(const char *top, const char *path, size_t len)
{
    for (size_t end = 1; end <= len; end++) {
        if (end < len && path[end] != '/')
            continue;

        g_autofree char *whole = g_strdup_printf("%s%.*s", top, (int)end, path);
        struct stat status;

        if (lstat(whole, &status) == 0 && S_ISDIR(status.st_mode))
            continue;
        unlink(whole);
        if (mkdir(whole, 0777) < 0)
            return false;
    }
    return true;
}

static bool copy_file(const FTSENT *found, const char *target)
{
    AUTO_FD in = open(found->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD out = in < 0 ? -1 : open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return out >= 0 && file_copy_content(in, out) &&
           fchmod(out, found->fts_statp->st_mode & 0777) == 0;
}

/* Through one that led into the old copy, the new job would write over the old one's results. */
static bool copy_link(const Carrier *carrier, const FTSENT *found, const char *target)
{
    g_autofree char *text = g_file_read_link(found->fts_path, NULL);
    const char *inside = text ? path_within(carrier->from, text) : NULL;
    g_autoptr(GString) link = g_string_new(inside ? *inside ? inside : "." : text);

    for (int level = 1; inside && level < found->fts_level; level++)
        g_string_prepend(link, "../");
    return symlink(link->str, target) == 0;
}

/* With its time, by which a trainer may find its latest checkpoint. */
static bool carry_file(const Carrier *carrier, const FTSENT *found, const char *copy,
                       const char *path)
{
    const struct stat *status = found->fts_statp;
    g_autofree char *target = g_strconcat(copy, path, NULL);

    return make_directories(copy, path, strrchr(path, '/') - path) && tree_remove(target, NULL) &&
           (S_ISLNK(status->st_mode) ? copy_link(carrier, found, target)
                                     : copy_file(found, target)) &&
           utimensat(AT_FDCWD, target, (struct timespec[]){status->st_atim, status->st_mtim},
                     AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_for_tools(const FTSENT *found)
{
    AUTO_FD dir = open(found->fts_path, O_PATH | O_CLOEXEC);

    return found->fts_level > 0 && dir >= 0 &&
           (directory_is_cache(dir, found->fts_name) || directory_is_venv(dir));
}

static bool carry_entry(const Carrier *carrier, FTS *walk, FTSENT *found, const char *copy)
{
    const char *old_path = found->fts_path + strlen(carrier->old_copy);
    g_autofree char *path = g_strconcat(carrier->to, found->fts_path + strlen(carrier->from), NULL);

    errno = found->fts_errno;
    if (found->fts_info == FTS_DNR || found->fts_info == FTS_NS || found->fts_info == FTS_ERR)
        return false;
    if (found->fts_info == FTS_D && is_for_tools(found))
        return fts_set(walk, found, FTS_SKIP) == 0;
    if (found->fts_info == FTS_D && found->fts_level > 0 &&
        !g_hash_table_contains(carrier->originals, old_path))
        return make_directories(copy, path, strlen(path));
    return (found->fts_info != FTS_F && found->fts_info != FTS_SL) ||
           originals_match(carrier->originals, AT_FDCWD, found->fts_path, found->fts_statp,
                           old_path) ||
           carry_file(carrier, found, copy, path);
}

bool carry(const char *snapshot, const char *old_copy, const char *old_start, const char *copy,
           const char *start, Error **err)
{
    g_autofree char *old_top = g_strconcat(*old_start ? "/" : "", old_start, NULL);
    g_autofree char *top = g_strconcat(*start ? "/" : "", start, NULL);
    g_autoptr(Archive) in = *snapshot ? snapshot_open(snapshot, err) : NULL;

    drop_common_end(old_top, top);
    if (*err)
        return false;
    umask(022);
    if ((mkdir(copy, 0777) < 0 && errno != EEXIST) || chdir(copy) < 0)
        return fail_errno(err, "cannot create %s", copy);

    g_autoptr(GHashTable) originals =
        in ? originals_read(in) : g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *from = g_strconcat(old_copy, old_top, NULL);
    g_autoptr(FTS) walk = tree_walk(from, FTS_XDEV);
    const Carrier carrier = {originals, old_copy, from, top};

    for (FTSENT *found; walk && (found = fts_read(walk));)
        if (!carry_entry(&carrier, walk, found, copy) && errno != ENOENT)
            return fail_errno(err, "cannot copy %s", found->fts_path);
    sync_behind();
    return true;
}
