#include "archive/holdings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "proto/outcome.h"
#include "rt/clock.h"
#include "rt/fd.h"
#include "rt/path.h"

#define INDEX_SUFFIX ".index"

/* A result's directory here, and its names in that. */
typedef struct {
    int dir;
    char *name;
    char *own; /* see name_for_rank() */
} HoldingPlace;

static void place_clear(HoldingPlace *place)
{
    close_fd(&place->dir);
    g_free(place->name);
    g_free(place->own);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HoldingPlace, place_clear)

char *name_for_rank(const char *name, int rank)
{
    return g_strdup_printf("%s" RESULTS_RANK_SUFFIX "%d", name, rank);
}

static void holding_free(void *holding)
{
    g_free(((Holding *)holding)->file.path);
    g_free(holding);
}

static GHashTable *table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, holding_free);
}

static void table_add(GHashTable *table, const ResultFile *file, int64_t inode)
{
    Holding *holding = g_memdup2(&(Holding){*file, inode}, sizeof *holding);

    holding->file.path = g_strdup(file->path);
    g_hash_table_replace(table, holding->file.path, holding);
}

static char *index_of(const Holdings *holdings, int rank)
{
    return g_strdup_printf("%s/%d" INDEX_SUFFIX, holdings->spool, rank);
}

static void table_load(GHashTable *table, const Holdings *holdings, int rank)
{
    g_autofree char *path = index_of(holdings, rank);
    AUTO_BUFFER text = {0};
    size_t offset = 0;
    ResultFile file;

    buffer_read_path(&text, path);
    for (Line line; line_next(&text, &offset, &line);)
        if (result_decode(&line, &file))
            table_add(table, &file, line_get_int(&line, "inode", 0));
}

bool holdings_open(Holdings *holdings, char **words, Error **err)
{
    *holdings = (Holdings){words[0], words[1], words[2], (int)g_ascii_strtoll(words[3], NULL, 10),
                           .files = table_new()};
    return g_mkdir_with_parents(holdings->spool, 0700) == 0 ||
           fail_errno(err, "cannot create %s", holdings->spool);
}

void holdings_clear(Holdings *holdings)
{
    g_clear_pointer(&holdings->files, g_hash_table_unref);
    g_clear_pointer(&holdings->others, g_hash_table_unref);
}

void holdings_load(Holdings *holdings)
{
    table_load(holdings->files, holdings, holdings->rank);
}

void holdings_add(Holdings *holdings, const ResultFile *file, ino_t inode)
{
    table_add(holdings->files, file, (int64_t)inode);
}

bool holdings_save(const Holdings *holdings, Error **err)
{
    g_autofree char *path = index_of(holdings, holdings->rank);
    AUTO_BUFFER text = {0};
    GHashTableIter each;

    g_hash_table_iter_init(&each, holdings->files);
    for (Holding *holding; g_hash_table_iter_next(&each, NULL, (void **)&holding);) {
        line_printf(&text, "have");
        result_encode(&holding->file, &text);
        line_printf(&text, " inode=%" PRId64 "\n", holding->inode);
    }
    return g_file_set_contents_full(path, text.len ? text.data : "", (gssize)text.len,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, NULL) ||
           fail_errno(err, "cannot write %s", path);
}

int holdings_lock(const Holdings *holdings, Error **err)
{
    g_autofree char *path = g_build_filename(holdings->spool, "lock", NULL);
    AUTO_FD fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0 && flock(fd, LOCK_EX) == 0)
        return g_steal_fd(&fd);
    fail_errno(err, "cannot lock %s", path);
    return -1;
}

/* Its directory is -1, with errno set, if that cannot be opened. */
static HoldingPlace find_place(const Holdings *holdings, const char *path, bool creates)
{
    const char *root = g_str_has_prefix(path, RESULTS_JOB "/") ? holdings->job_dir : holdings->copy;
    g_autofree char *rest = g_strdup(strchr(path, '/'));
    const char *name = NULL;

    if (creates)
        mkdir(root, 0777);

    AUTO_FD top = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int dir = top < 0 ? -1 : path_open_parent(top, rest, creates, &name);

    return dir < 0 ? (HoldingPlace){.dir = -1}
                   : (HoldingPlace){dir, g_strdup(name), name_for_rank(name, holdings->rank)};
}

static bool is_there(int dir, const char *name)
{
    return fstatat(dir, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Two ranks may write the same number of bytes in the same tick of a clock. */
static bool is_held(const Holding *holding, int dir, const char *name)
{
    struct stat status;

    return holding && fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (int64_t)status.st_ino == holding->inode &&
           (!S_ISREG(status.st_mode) || status.st_size == holding->file.size);
}

/* The name under which the rank's version is here, or NULL. */
static const char *find_own(const Holdings *holdings, const char *path, const HoldingPlace *place)
{
    const Holding *holding = g_hash_table_lookup(holdings->files, path);

    return place->dir < 0                              ? NULL
           : is_held(holding, place->dir, place->own)  ? place->own
           : is_held(holding, place->dir, place->name) ? place->name
                                                       : NULL;
}

int holdings_open_file(const Holdings *holdings, const char *path)
{
    const Holding *holding = g_hash_table_lookup(holdings->files, path);
    g_auto(HoldingPlace) place = find_place(holdings, path, false);
    const char *name = find_own(holdings, path, &place);
    AUTO_FD fd =
        name ? openat(place.dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat status;

    /* Its owner may have edited it here. */
    return fd >= 0 && fstat(fd, &status) == 0 &&
                   timespec_ns(status.st_mtim) == holding->file.time_ns
               ? g_steal_fd(&fd)
               : -1;
}

static void load_others(Holdings *holdings)
{
    g_auto(GStrv) names = directory_names(holdings->spool);

    holdings->others =
        g_hash_table_new_full(g_int_hash, g_int_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    for (char **name = names; *name; name++) {
        int rank = (int)g_ascii_strtoll(*name, NULL, 10);

        if (rank == holdings->rank || !g_str_has_suffix(*name, INDEX_SUFFIX))
            continue;

        GHashTable *table = table_new();

        table_load(table, holdings, rank);
        g_hash_table_insert(holdings->others, g_memdup2(&rank, sizeof rank), table);
    }
}

/* The rank whose version has the plain name, or NO_RANK. */
static int find_writer(Holdings *holdings, const char *path, const HoldingPlace *place)
{
    GHashTableIter each;
    int *rank;

    if (!holdings->others)
        load_others(holdings);
    g_hash_table_iter_init(&each, holdings->others);
    for (GHashTable *table; g_hash_table_iter_next(&each, (void **)&rank, (void **)&table);)
        if (is_held(g_hash_table_lookup(table, path), place->dir, place->name))
            return *rank;
    return NO_RANK;
}

/* Rank 0's version always has the plain name. Another's does unless a third's has that. */
static char *make_room(Holdings *holdings, const char *path, const HoldingPlace *place)
{
    if (holdings->rank > 0 && is_there(place->dir, place->own))
        return g_strdup(place->own);

    bool is_free = !is_there(place->dir, place->name) ||
                   is_held(g_hash_table_lookup(holdings->files, path), place->dir, place->name);
    int writer = is_free ? NO_RANK : find_writer(holdings, path, place);

    if (writer == NO_RANK) {
        unlinkat(place->dir, place->name, AT_REMOVEDIR);
        return g_strdup(place->name);
    }
    if (holdings->rank > 0)
        return g_strdup(place->own);

    g_autofree char *aside = name_for_rank(place->name, writer);

    return renameat(place->dir, place->name, place->dir, aside) == 0 ? g_strdup(place->name) : NULL;
}

static bool have_same_bytes(int one, int other)
{
    static char blocks[2][RESULTS_BLOCK_SIZE];
    ssize_t got;

    while ((got = read(one, blocks[0], sizeof blocks[0])) > 0)
        if (read(other, blocks[1], got) != got || memcmp(blocks[0], blocks[1], got) != 0)
            return false;
    return got == 0;
}

/* Ranks whose hosts share a disk each send the one file. */
static bool is_here_already(const char *source, const HoldingPlace *place, struct stat *status)
{
    struct stat sent;

    if (lstat(source, &sent) < 0 ||
        fstatat(place->dir, place->name, status, AT_SYMLINK_NOFOLLOW) < 0 ||
        status->st_mode != sent.st_mode || status->st_size != sent.st_size ||
        timespec_ns(status->st_mtim) != timespec_ns(sent.st_mtim))
        return false;
    if (S_ISLNK(sent.st_mode)) {
        g_autofree char *target = g_file_read_link(source, NULL);
        char here[PATH_MAX] = "";

        return readlinkat(place->dir, place->name, here, sizeof here - 1) > 0 &&
               g_strcmp0(target, here) == 0;
    }

    AUTO_FD one = open(source, O_RDONLY | O_CLOEXEC);
    AUTO_FD other = openat(place->dir, place->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    return have_same_bytes(one, other);
}

static bool copy_regular(const char *source, const struct stat *status, int dir, const char *name)
{
    AUTO_FD in = open(source, O_RDONLY | O_CLOEXEC);
    AUTO_FD out = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return in >= 0 && out >= 0 && file_copy_content(in, out) &&
           fchmod(out, status->st_mode & 0777) == 0 && fdatasync(out) == 0;
}

/* As renameat(), since a --job-dir may be on another disk than the spool. */
static bool move_in(const char *source, int dir, const char *name)
{
    struct stat status;

    if (renameat(AT_FDCWD, source, dir, name) == 0)
        return true;
    if (errno != EXDEV || lstat(source, &status) < 0)
        return false;

    g_autofree char *target = g_file_read_link(source, NULL);
    g_autofree char *incoming = g_strdup_printf(".chipq-%jx", (uintmax_t)status.st_ino);

    unlinkat(dir, incoming, 0);
    if ((target ? symlinkat(target, dir, incoming) == 0
                : copy_regular(source, &status, dir, incoming)) &&
        utimensat(dir, incoming, (struct timespec[]){status.st_atim, status.st_mtim},
                  AT_SYMLINK_NOFOLLOW) == 0 &&
        renameat(dir, incoming, dir, name) == 0)
        return unlink(source) == 0;

    int error = errno;

    unlinkat(dir, incoming, 0);
    errno = error;
    return false;
}

static bool put_in(Holdings *holdings, const ResultFile *file, const char *source,
                   const HoldingPlace *place)
{
    struct stat status = {0};

    if (S_ISDIR(file->mode)) {
        holdings_add(holdings, file, 0);
        return mkdirat(place->dir, place->name, (file->mode & 0777) | 0700) == 0 || errno == EEXIST;
    }

    if (is_here_already(source, place, &status)) {
        holdings_add(holdings, file, status.st_ino);
        unlinkat(place->dir, place->own, 0);
        return unlink(source) == 0;
    }

    g_autofree char *name = make_room(holdings, file->path, place);

    if (!name || !move_in(source, place->dir, name) ||
        fstatat(place->dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    holdings_add(holdings, file, status.st_ino);
    return true;
}

bool holdings_put(Holdings *holdings, const ResultFile *file, const char *source, bool is_aside,
                  Error **err)
{
    g_auto(HoldingPlace) place = find_place(holdings, file->path, true);
    g_autofree char *aside =
        place.dir >= 0 && is_aside
            ? g_strconcat(holdings->rank ? place.own : place.name, RESULTS_ASIDE_SUFFIX, NULL)
            : NULL;

    return (place.dir >= 0 &&
            (aside ? move_in(source, place.dir, aside) : put_in(holdings, file, source, &place))) ||
           fail_errno(err, "cannot store %s", strchr(file->path, '/') + 1);
}

static bool remove_directory(const Holdings *holdings, const char *path)
{
    g_auto(HoldingPlace) place = find_place(holdings, path, false);

    return place.dir >= 0 && unlinkat(place.dir, place.name, AT_REMOVEDIR) == 0;
}

void holdings_delete(Holdings *holdings, const char *path)
{
    g_auto(HoldingPlace) place = find_place(holdings, path, false);
    const char *name = find_own(holdings, path, &place);
    g_autofree char *above = g_strdup(path);

    if (!g_hash_table_remove(holdings->files, path))
        return;
    for (bool is_gone = name ? unlinkat(place.dir, name, 0) == 0 : remove_directory(holdings, path);
         is_gone;) {
        *strrchr(above, '/') = '\0';
        is_gone = strchr(above, '/') && remove_directory(holdings, above);
    }
}
