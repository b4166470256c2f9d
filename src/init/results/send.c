#include "init/results/send.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "init/results/choice.h"
#include "init/transfer.h"
#include "rt/clock.h"
#include "rt/fd.h"

#define BUSY "busy"

enum {
    /* Those that wait longest are opened first, so that they outlast a rotation meanwhile. */
    OPENED_AHEAD = 256,
    /* A larger file is not read twice, to see whether it has only grown. */
    MAX_HASHED = 256 * 1024 * 1024,
};

typedef struct {
    int64_t id;
    int64_t size;
    bool is_current;
} ResultPart;

typedef struct {
    const Spool *spool;
    ResultsBrief brief;
    Ending ending;
    FILE *out;

    ResultFile *known;
    size_t known_count;
    ResultPart *parts;
    size_t part_count;
    int64_t limit;

    ResultsScan scan;
    int64_t size; /* with those that are refused, like the count */
    int64_t count;
    bool is_refused;
    bool is_torn;
    bool spares_gone;
} ResultsSender;

static char block[RESULTS_BLOCK_SIZE];

/* Room for one more, at a cost that is linear in all. */
static void *grow(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : array_resize(items, count, count ? 2 * count : 1, size);
}

static bool read_request(ResultsSender *sender, FILE *in)
{
    AUTO_BUFFER storage = {0};
    ResultFile file;
    Line line;

    while (line_read(in, &storage, &line)) {
        alarm(RESULTS_MAX_IDLE_S);
        if (line_is(&line, "have") && result_decode(&line, &file)) {
            file.path = string_copy(file.path);
            sender->known = grow(sender->known, sender->known_count, sizeof file);
            sender->known[sender->known_count++] = file;
        } else if (line_is(&line, "part")) {
            sender->parts = grow(sender->parts, sender->part_count, sizeof(ResultPart));
            sender->parts[sender->part_count++] =
                (ResultPart){line_get_int(&line, "id", 0), line_get_int(&line, "size", 0), false};
        } else if (line_is(&line, "fetch")) {
            sender->limit = line_get_int(&line, "limit", 0);
            return true;
        }
    }
    return false;
}

static int compare_parts(const void *one, const void *other)
{
    int64_t first = ((const ResultPart *)one)->id;
    int64_t second = ((const ResultPart *)other)->id;

    return (first > second) - (first < second);
}

static bool scan_within_limit(ResultsSender *sender, const ResultRoots *roots)
{
    scan_clear(&sender->scan);
    sender->scan = (ResultsScan){.lists = true, &sender->brief.snapshot};
    scan_results(&sender->scan, roots);
    return sender->scan.size <= sender->limit && sender->scan.count <= RESULTS_MAX_FILES;
}

/* A data set in the copy is not to keep the checkpoints in the job directory from coming home. */
static void scan(ResultsSender *sender)
{
    const ResultRoots *roots = &sender->brief.roots;

    sender->is_refused = !scan_within_limit(sender, roots);
    sender->size = sender->scan.size;
    sender->count = sender->scan.count;
    if (sender->is_refused &&
        !scan_within_limit(sender, &(ResultRoots){.job_dir = roots->job_dir})) {
        scan_clear(&sender->scan);
        sender->spares_gone = true;
    }

    AUTO_WRITERS writers = writers_find(roots->job_dir, roots->copy);

    for (size_t i = 0; i < sender->scan.entry_count; i++) {
        ScanEntry *entry = &sender->scan.entries[i];

        entry->writing = writers_of(&writers, entry->device, entry->inode);
    }
}

static ResultsChoice choose(const ResultsSender *sender)
{
    AUTO_BUFFER busy = {0};
    struct timespec now;

    buffer_read_path(&busy, spool_path(sender->spool, BUSY));
    clock_gettime(CLOCK_REALTIME, &now);

    ResultsChoice choice = choice_make(
        &(ChoiceFacts){&sender->scan, sender->known, sender->known_count, (const void *)busy.data,
                       busy.len / sizeof(BusyPath), sender->ending, timespec_ms(now)});

    busy.len = 0;
    buffer_append(&busy, choice.busy, choice.busy_count * sizeof(BusyPath));
    buffer_write_path(&busy, spool_path(sender->spool, BUSY), O_CREAT | O_TRUNC, 0600);
    return choice;
}

static Buffer locate(const ResultsSender *sender, const ChosenFile *chosen)
{
    const char *rest;
    const char *root = scan_root_of(&sender->brief.roots, chosen->entry->file.path, &rest);
    Buffer path = {0};

    buffer_printf(&path, "%s%s", root, rest);
    return path;
}

static int open_file(ResultsSender *sender, const ChosenFile *chosen)
{
    AUTO_BUFFER path = locate(sender, chosen);

    if (!S_ISREG(chosen->entry->file.mode))
        return -1;

    int fd = open(path.data, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0 && errno != ENOENT && sender->scan.trouble.len == 0)
        buffer_printf(&sender->scan.trouble, "cannot read %s: %s", path.data, strerror(errno));
    return fd;
}

static bool is_as_scanned(const ChosenFile *chosen, int fd)
{
    const ScanEntry *entry = chosen->entry;
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_ino == entry->inode &&
           ((chosen->is_log && status.st_size > entry->file.size) ||
            (status.st_size == entry->file.size &&
             timespec_ns(status.st_mtim) == entry->file.time_ns));
}

/* Of a large log, only the two ends. */
static int64_t hash_start_of(const ChosenFile *chosen, int fd, int64_t size)
{
    int64_t hash = 0;

    for (int64_t at = 0; at < size && (size <= MAX_HASHED || chosen->is_log);) {
        size_t len = (size_t)earlier(size - at, RESULTS_BLOCK_SIZE);

        if (pread(fd, block, len, at) != (ssize_t)len)
            return 0;
        hash = hash_add(hash, block, len);
        at = at == 0 && size > MAX_HASHED ? size - RESULTS_BLOCK_SIZE : at + RESULTS_BLOCK_SIZE;
    }
    return hash;
}

static ResultPart *find_part(const ResultsSender *sender, const ResultFile *file)
{
    return sender->part_count == 0 ? NULL
                                   : bsearch(&(ResultPart){.id = result_id(file)}, sender->parts,
                                             sender->part_count, sizeof(ResultPart), compare_parts);
}

static int64_t size_of_part(const ResultsSender *sender, const ResultFile *file)
{
    const ResultPart *part = find_part(sender, file);

    return part && part->size > 0 && part->size <= file->size ? part->size : 0;
}

static void report_stale_parts(const ResultsSender *sender)
{
    for (size_t i = 0; i < sender->scan.entry_count; i++) {
        ResultPart *part = find_part(sender, &sender->scan.entries[i].file);

        if (part)
            part->is_current = true;
    }
    for (size_t i = 0; i < sender->part_count; i++)
        if (!sender->parts[i].is_current)
            line_write(sender->out, "stale id=%" PRId64 "\n", sender->parts[i].id);
}

/* The root has another path at home, and on Ray in each attempt. */
static Buffer read_target(const ResultsSender *sender, const ChosenFile *chosen)
{
    AUTO_BUFFER path = locate(sender, chosen);
    const char *rest;
    const char *root = scan_root_of(&sender->brief.roots, chosen->entry->file.path, &rest);
    size_t len = strlen(root);
    char target[PATH_MAX] = "";
    Buffer text = {0};

    if (readlink(path.data, target, sizeof target - 1) < 0)
        return text;

    bool is_inside = strncmp(target, root, len) == 0 && target[len] == '/' && target[len + 1];

    while (is_inside && (rest = strchr(rest + 1, '/')))
        buffer_printf(&text, "../");
    buffer_printf(&text, "%s", is_inside ? target + len + 1 : target);
    return text;
}

/* What a file has lost meanwhile is made up for, since its size has been promised. */
static bool send_bytes(FILE *out, int fd, int64_t from, int64_t end)
{
    bool is_whole = true;

    for (int64_t at = from; at < end && !ferror(out); at += RESULTS_BLOCK_SIZE) {
        size_t len = (size_t)earlier(end - at, RESULTS_BLOCK_SIZE);

        alarm(RESULTS_MAX_IDLE_S);
        is_whole &= pread(fd, block, len, at) == (ssize_t)len;
        fwrite(block, 1, len, out);
    }
    return is_whole;
}

static void send_file(ResultsSender *sender, const ChosenFile *chosen, int fd)
{
    const ResultFile *known = chosen->known;
    ResultFile file = chosen->entry->file;
    AUTO_BUFFER target = S_ISLNK(file.mode) ? read_target(sender, chosen) : (Buffer){0};
    AUTO_BUFFER line = {0};
    bool is_whole =
        S_ISREG(file.mode) ? is_as_scanned(chosen, fd) : target.len || S_ISDIR(file.mode);
    bool has_bytes = is_whole && S_ISREG(file.mode);
    int64_t offset = has_bytes ? size_of_part(sender, &file) : file.size;
    bool has_grown = has_bytes && known && known->hash && known->size > offset &&
                     known->size <= file.size &&
                     hash_start_of(chosen, fd, known->size) == known->hash;

    offset = has_grown ? known->size : offset;
    file.hash = has_bytes ? hash_start_of(chosen, fd, file.size) : 0;
    line_printf(&line, "file");
    result_encode(&file, &line);
    line_printf(&line, " target=%s offset=%" PRId64 " grown=%d aside=%d\n", target.data, offset,
                has_grown, chosen->is_aside);
    alarm(RESULTS_MAX_IDLE_S);
    fwrite(line.data, 1, line.len, sender->out);
    if (has_bytes)
        is_whole = send_bytes(sender->out, fd, offset, file.size) && is_as_scanned(chosen, fd);
    if (is_whole) {
        line_write(sender->out, "whole\n");
        return;
    }
    /* One that cannot be read never will be. */
    line_write(sender->out, "torn siblings=%d\n",
               chosen->binds_siblings && (fd >= 0 || sender->scan.trouble.len == 0));
    sender->is_torn = true;
    sender->spares_gone |= chosen->binds_siblings;
}

static bool send_choice(ResultsSender *sender, const ResultsChoice *choice)
{
    size_t first_ahead = choice->count > OPENED_AHEAD ? choice->count - OPENED_AHEAD : 0;
    int ahead[OPENED_AHEAD] = {0};

    for (size_t i = first_ahead; i < choice->count; i++)
        ahead[i - first_ahead] = open_file(sender, &choice->files[i]);
    for (size_t i = 0; i < choice->count; i++) {
        AUTO_FD fd =
            i < first_ahead ? open_file(sender, &choice->files[i]) : ahead[i - first_ahead];

        if (!ferror(sender->out))
            send_file(sender, &choice->files[i], fd);
    }
    for (char **path = choice->gone.items; !sender->spares_gone && path && *path; path++)
        if (!sender->is_refused || strncmp(*path, RESULTS_COPY, strlen(RESULTS_COPY)) != 0)
            line_write(sender->out, "gone path=%s\n", *path);
    line_write(sender->out,
               "end size=%" PRId64 " count=%" PRId64 " refused=%d held=%d trouble=%s\n",
               sender->size, sender->count, sender->is_refused, choice->is_held || sender->is_torn,
               sender->scan.trouble.len ? sender->scan.trouble.data : NULL);
    return fflush(sender->out) == 0 && !ferror(sender->out);
}

static bool answer(ResultsSender *sender, FILE *in)
{
    AUTO_BUFFER storage = {0};
    Line line;

    if (sender->known_count > 0)
        qsort(sender->known, sender->known_count, sizeof(ResultFile), result_compare_paths);
    if (sender->part_count > 0)
        qsort(sender->parts, sender->part_count, sizeof(ResultPart), compare_parts);
    receipt_write(sender->spool, RECEIPT_UNKNOWN);
    sender->ending = ending_read(sender->spool);
    scan(sender);
    report_stale_parts(sender);

    AUTO_CHOICE choice = choose(sender);

    if (!send_choice(sender, &choice))
        return false;
    /* The disk at home may take long over all that it has been sent. */
    alarm(5 * RESULTS_MAX_IDLE_S);
    if (!line_read(in, &storage, &line) || !line_is(&line, "stored"))
        return false;
    if (sender->is_refused && sender->ending != ENDING_NONE)
        return receipt_write(sender->spool, RECEIPT_REFUSED);
    return sender->is_refused || sender->is_torn || !choice.is_complete ||
           receipt_write(sender->spool,
                         sender->ending == ENDING_NONE ? sender->scan.digest : RECEIPT_COMPLETE);
}

int results_send(const Spool *spool, FILE *in, FILE *out)
{
    ResultsSender sender = {spool, .out = out};
    AUTO_BUFFER storage = {0};
    AUTO_FD lock = transfer_lock(spool);

    alarm(RESULTS_MAX_IDLE_S);

    bool is_sent = lock >= 0 && read_request(&sender, in) &&
                   brief_read(spool, &storage, &sender.brief) && answer(&sender, in);

    alarm(0);
    if (!is_sent)
        fprintf(stderr, "chipq-init: cannot send the results: %s\n",
                feof(in) ? "the connection was lost" : strerror(errno));
    for (size_t i = 0; i < sender.known_count; i++)
        free(sender.known[i].path);
    free(sender.known);
    free(sender.parts);
    scan_clear(&sender.scan);
    buffer_free(&sender.brief.snapshot);
    return is_sent ? EXIT_SUCCESS : EXIT_FAILURE;
}

int results_take(const Spool *spool, FILE *in)
{
    AUTO_BUFFER storage = {0};
    AUTO_FD lock = transfer_lock(spool);
    ResultsBrief brief = {0};
    Outcome failure = outcome_new(CAUSE_SETUP, spool->rank);

    outcome_explain(&failure, "", "the rank no longer waits for them");
    umask(0);

    bool is_taken =
        lock >= 0 && brief_read(spool, &storage, &brief) &&
        receipt_read(spool) == RECEIPT_AWAITED &&
        (!brief.roots.job_dir || transfer_receive(in, brief.roots.job_dir, true, &failure)) &&
        (!brief.roots.copy || transfer_receive(in, brief.roots.copy, true, &failure)) &&
        (!brief.followed || transfer_receive(in, brief.followed, true, &failure)) &&
        receipt_write(spool, RECEIPT_RESTORED);

    buffer_free(&brief.snapshot);
    if (!is_taken)
        fprintf(stderr, "%s\n", failure.detail);
    return is_taken ? EXIT_SUCCESS : EXIT_FAILURE;
}
