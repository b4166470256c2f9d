#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "archive/results.h"
#include "base/json.h"
#include "base/tree.h"
#include "rt/fd.h"

enum {
    /* The disk is kept busy meanwhile, so that the sync at the end is short. */
    WRITE_BEHIND = 8 * 1024 * 1024
};

/* A file that has come whole, and waits among the parts. */
typedef struct {
    ResultFile file;
    bool is_aside;
    bool is_stored;
} Arrival;

typedef struct {
    Holdings *holdings;
    int64_t room; /* what is left of the limit */
    FILE *in;
    char *parts; /* their directory */
    GArray *arrivals;
    GHashTable *torn; /* the directories of which nothing is to be stored */
    GPtrArray *gone;
    int64_t received;
} Fetch;

static char block[RESULTS_BLOCK_SIZE];

static void arrival_clear(void *arrival)
{
    g_free(((Arrival *)arrival)->file.path);
}

static char *part_of(const Fetch *fetch, int64_t id)
{
    return g_strdup_printf("%s/%" PRId64, fetch->parts, id);
}

static bool ask(const Fetch *fetch, FILE *out)
{
    g_auto(GStrv) names = directory_names(fetch->parts);
    GHashTableIter each;

    g_hash_table_iter_init(&each, fetch->holdings->files);
    for (Holding *holding; g_hash_table_iter_next(&each, NULL, (void **)&holding);) {
        ResultFile file = holding->file;
        AUTO_FD own = file.hash ? holdings_open_file(fetch->holdings, file.path) : -1;
        AUTO_BUFFER line = {0};

        file.hash = own < 0 ? 0 : file.hash;
        result_encode(&file, &line);
        fprintf(out, "have%s\n", line.data);
    }
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(fetch->parts, *name, NULL);
        struct stat status;

        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
            line_write(out, "part id=%s size=%" PRId64 "\n", *name, (int64_t)status.st_size);
    }
    return line_write(out, "fetch limit=%" PRId64 "\n", fetch->room) && fflush(out) == 0;
}

static bool refuse_cut(Error **err)
{
    return fail(err, ERROR_BUSY, "the connection was lost");
}

static bool refuse_nonsense(Error **err)
{
    return fail(err, ERROR_INVALID, "the rank has sent something that is not its results");
}

static bool begin_with_own(const Fetch *fetch, const char *path, int part, int64_t size)
{
    AUTO_FD own = holdings_open_file(fetch->holdings, path);
    ssize_t copied = 1;

    while (size > 0 && (copied = sendfile(part, own, NULL, size)) > 0)
        size -= copied;
    return size == 0;
}

static bool receive_bytes(Fetch *fetch, int part, int64_t from, int64_t end, Error **err)
{
    for (int64_t at = from, synced = from; at < end;) {
        alarm(RESULTS_MAX_IDLE_S);

        size_t got = fread(block, 1, MIN(end - at, RESULTS_BLOCK_SIZE), fetch->in);

        if (got == 0)
            return refuse_cut(err);
        if (write_fully(part, block, got) < got)
            return fail_errno(err, "cannot write to %s", fetch->parts);
        at += (int64_t)got;
        fetch->received += (int64_t)got;
        if (at - synced >= WRITE_BEHIND || at == end) {
            sync_file_range(part, synced, at - synced, SYNC_FILE_RANGE_WRITE);
            synced = at;
        }
    }
    return true;
}

static bool receive_regular(Fetch *fetch, const ResultFile *file, const Line *line,
                            const char *path, Error **err)
{
    int64_t offset = line_get_int(line, "offset", -1);
    bool has_grown = line_get_int(line, "grown", 0);
    AUTO_FD part = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (offset < 0 || offset > file->size)
        return refuse_nonsense(err);
    if (part < 0 || ftruncate(part, has_grown ? 0 : MIN(offset, lseek(part, 0, SEEK_END))) < 0 ||
        (has_grown && lseek(part, 0, SEEK_SET) == 0 &&
         !begin_with_own(fetch, file->path, part, offset)))
        return fail_errno(err, "cannot write to %s", fetch->parts);
    lseek(part, 0, SEEK_END);
    return receive_bytes(fetch, part, offset, file->size, err);
}

static bool receive_file(Fetch *fetch, const Line *line, Error **err)
{
    AUTO_BUFFER storage = {0};
    Arrival arrival = {.is_aside = line_get_int(line, "aside", 0)};
    const ResultFile *file = &arrival.file;
    Line verdict;

    if (!result_decode(line, &arrival.file) || file->size > fetch->room ||
        fetch->arrivals->len >= RESULTS_MAX_FILES)
        return refuse_nonsense(err);
    fetch->room -= file->size;

    g_autofree char *part = part_of(fetch, result_id(file));
    const char *target = line_get(line, "target", NULL);

    if (S_ISREG(file->mode) && !receive_regular(fetch, file, line, part, err))
        return false;
    if (S_ISLNK(file->mode) && target && symlink(target, part) < 0 && errno != EEXIST)
        return fail_errno(err, "cannot write to %s", fetch->parts);
    if (!line_read(fetch->in, &storage, &verdict))
        return refuse_cut(err);
    if (line_is(&verdict, "whole")) {
        arrival.file.path = g_strdup(file->path);
        g_array_append_val(fetch->arrivals, arrival);
        return true;
    }
    unlink(part);
    if (line_get_int(&verdict, "siblings", 0))
        g_hash_table_add(fetch->torn, g_path_get_dirname(file->path));
    return true;
}

static bool receive_all(Fetch *fetch, Buffer *storage, Line *line, Error **err)
{
    for (alarm(RESULTS_MAX_IDLE_S); line_read(fetch->in, storage, line);
         alarm(RESULTS_MAX_IDLE_S)) {
        const char *path = line_get(line, "path", "");
        g_autofree char *part = part_of(fetch, line_get_int(line, "id", 0));

        if (line_is(line, "end"))
            return true;
        if (line_is(line, "stale"))
            unlink(part);
        else if (line_is(line, "gone") && g_hash_table_contains(fetch->holdings->files, path))
            g_ptr_array_add(fetch->gone, g_strdup(path));
        else if (line_is(line, "file") && !receive_file(fetch, line, err))
            return false;
    }
    return refuse_cut(err);
}

static bool is_wanted(const Fetch *fetch, const Arrival *arrival)
{
    g_autofree char *directory = g_path_get_dirname(arrival->file.path);

    return !arrival->is_stored && !g_hash_table_contains(fetch->torn, directory);
}

/* Gives it the mode and the time of its original, and has it on the disk. */
static bool finish_part(const Fetch *fetch, const ResultFile *file, Error **err)
{
    const int64_t second = 1000000000;
    const int64_t rest = (file->time_ns % second + second) % second;
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW},
                                     {file->time_ns / second - (file->time_ns % second < 0), rest}};
    g_autofree char *part = part_of(fetch, result_id(file));
    AUTO_FD fd = S_ISREG(file->mode) ? open(part, O_WRONLY | O_NOFOLLOW | O_CLOEXEC) : -1;

    if (fd >= 0 && lseek(fd, 0, SEEK_END) != file->size) {
        unlink(part);
        return refuse_nonsense(err);
    }
    utimensat(AT_FDCWD, part, times, AT_SYMLINK_NOFOLLOW);
    return !S_ISREG(file->mode) ||
           (fchmod(fd, (file->mode & 0777) | 0600) == 0 && fdatasync(fd) == 0) ||
           fail_errno(err, "cannot write to %s", fetch->parts);
}

static bool put(Fetch *fetch, Arrival *arrival, Error **err)
{
    g_autofree char *part = part_of(fetch, result_id(&arrival->file));

    arrival->is_stored =
        holdings_put(fetch->holdings, &arrival->file, part, arrival->is_aside, err);
    return arrival->is_stored;
}

/* The new before the old is deleted; and once more after that, for what the old was in the way of.
 */
static bool store_all(Fetch *fetch, Error **err)
{
    Arrival *first = (Arrival *)(void *)fetch->arrivals->data;
    guint count = fetch->arrivals->len;
    bool is_well = true;

    for (guint i = 0; i < count; i++)
        if (is_wanted(fetch, &first[i]) && !finish_part(fetch, &first[i].file, err))
            return false;

    AUTO_FD lock = holdings_lock(fetch->holdings, err);

    if (lock < 0)
        return false;
    for (guint i = 0; i < count; i++)
        if (is_wanted(fetch, &first[i]) && !S_ISDIR(first[i].file.mode))
            put(fetch, &first[i], NULL);
    for (guint i = 0; i < fetch->gone->len; i++)
        holdings_delete(fetch->holdings, fetch->gone->pdata[i]);
    for (guint i = 0; i < count; i++)
        if (is_wanted(fetch, &first[i]))
            is_well &= put(fetch, &first[i], is_well ? err : NULL);
    return holdings_save(fetch->holdings, is_well ? err : NULL) && is_well;
}

static void report_end(const Fetch *fetch, const Line *end, json_t *report)
{
    for (const char *const *key = (const char *[]){"size", "count", "refused", "held", NULL}; *key;
         key++)
        json_object_set_new(report, *key, json_integer(line_get_int(end, *key, 0)));
    for (guint i = 0; i < fetch->arrivals->len && !json_has(report, "aside"); i++) {
        const Arrival *arrival = &g_array_index(fetch->arrivals, Arrival, i);

        if (arrival->is_aside)
            json_object_set_new(report, "aside", json_text(strchr(arrival->file.path, '/') + 1));
    }
}

static bool converse(Fetch *fetch, FILE *out, json_t *report, Error **err)
{
    AUTO_BUFFER storage = {0};
    Line end = {0};

    if (g_mkdir_with_parents(fetch->parts, 0700) < 0)
        return fail_errno(err, "cannot create %s", fetch->parts);
    alarm(RESULTS_MAX_IDLE_S);
    if (!ask(fetch, out))
        return refuse_cut(err);
    if (!receive_all(fetch, &storage, &end, err))
        return false;
    alarm(0);
    if (!store_all(fetch, err))
        return false;
    report_end(fetch, &end, report);
    if (line_get(&end, "trouble", NULL))
        return fail(err, ERROR_SYSTEM, "%s", line_get(&end, "trouble", NULL));
    return (line_write(out, "stored\n") && fflush(out) == 0) || refuse_cut(err);
}

bool results_fetch(Holdings *holdings, int64_t limit, FILE *in, FILE *out, json_t *report,
                   Error **err)
{
    g_autofree char *parts = g_strdup_printf("%s/%d.parts", holdings->spool, holdings->rank);
    g_autoptr(GArray) arrivals = g_array_new(false, false, sizeof(Arrival));
    g_autoptr(GHashTable) torn = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) gone = g_ptr_array_new_with_free_func(g_free);
    Fetch fetch = {holdings, limit, in, parts, arrivals, torn, gone, 0};

    g_array_set_clear_func(arrivals, arrival_clear);
    holdings_load(holdings);

    bool is_fetched = converse(&fetch, out, report, err);

    alarm(0);
    json_object_set_new(report, "received", json_integer(fetch.received));
    return is_fetched;
}
