#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "proto/journal.h"
#include "proto/log.h"
#include "rt/clock.h"

#define SEAL " \n"
#define PROCESS " pid=%d since=%" PRId64

enum {
    ROOM = 16 * 1024,
    ROOM_OF_RANK = 2 * 1024,
    RETRY_MS = 100,
};

static struct {
    int fd;
    Buffer lines;
} held_back = {.fd = -1};

static bool is_disk_full(void)
{
    return errno == ENOSPC || errno == EDQUOT;
}

static bool keep_room(int fd, off_t size)
{
    return fallocate(fd, FALLOC_FL_KEEP_SIZE, lseek(fd, 0, SEEK_END), size) == 0 || !is_disk_full();
}

bool journal_reserve(int fd, int hosts)
{
    return keep_room(fd, ROOM + (off_t)hosts * ROOM_OF_RANK);
}

void journal_insist(int fd)
{
    buffer_free(&held_back.lines);
    held_back.fd = fd;
}

/* A second write for the rest could land in the middle of another's line. */
static bool write_lines(int fd, const Buffer *lines)
{
    struct iovec parts[] = {{SEAL, strlen(SEAL)}, {lines->data, lines->len}};
    ssize_t wrote = lines->len > 0 ? writev(fd, parts, 2) : (ssize_t)strlen(SEAL);

    if (wrote >= 0)
        errno = ENOSPC;
    return wrote == (ssize_t)(strlen(SEAL) + lines->len);
}

static bool write_held_back(int fd)
{
    if (fd != held_back.fd)
        return true;
    if (!write_lines(fd, &held_back.lines))
        return false;
    buffer_free(&held_back.lines);
    return true;
}

bool journal_flush(int fd)
{
    while (!write_held_back(fd)) {
        if (!is_disk_full())
            return false;
        poll(NULL, 0, RETRY_MS);
    }
    return true;
}

static bool has_verb(const char *line, size_t len, const char *const *verbs)
{
    for (; *verbs; verbs++) {
        size_t verb = strlen(*verbs);

        if (len > verb && memcmp(line, *verbs, verb) == 0 &&
            (line[verb] == ' ' || line[verb] == '\n'))
            return true;
    }
    return false;
}

static bool is_informative(const char *line, size_t len)
{
    static const char *const verbs[] = {"note",     "activity", "waiting", "idle", "working",
                                        "evidence", "crowding", "room",    NULL};

    return has_verb(line, len, verbs);
}

/* Adds a whole line to those to be written, unless the journal has no room for its kind. */
static void admit(int fd, Buffer *lines, const char *line, size_t len)
{
    off_t room = JOURNAL_MAX_SIZE - lseek(fd, 0, SEEK_END) - (off_t)lines->len;

    if (room > 0 || !is_informative(line, len))
        buffer_append(lines, line, len);
    if (room > 0 && room <= (off_t)len)
        line_printf(lines, "note text=%s\n",
                    "its record is full, so further notes and reasons are left out");
}

/*
 * A line that is held back must do no harm if it is stored twice. "cause" and "verdict" are not,
 * since nothing is done until they are stored.
 */
static bool append_line(int fd, const Buffer *line)
{
    static const char *const deciding[] = {"exited", "failure", "results", NULL};
    static const char *const last[] = {"gone", "closed", "ended", NULL};
    bool is_last = has_verb(line->data, line->len, last);
    AUTO_BUFFER admitted = {0};

    if (fd == held_back.fd && (is_last || has_verb(line->data, line->len, deciding))) {
        buffer_append(&held_back.lines, line->data, line->len);
        return is_last ? journal_flush(fd) : write_held_back(fd);
    }
    admit(fd, &admitted, line->data, line->len);
    if (is_informative(line->data, line->len))
        keep_room(fd, (off_t)admitted.len + ROOM);
    return write_held_back(fd) && write_lines(fd, &admitted);
}

/* One line, as by line_printf(). The outcome, which may be NULL, ends it. */
__attribute__((format(printf, 3, 4))) static bool append(int fd, const Outcome *outcome,
                                                         const char *format, ...)
{
    AUTO_BUFFER line = {0};
    va_list args;

    va_start(args, format);
    line_vprintf(&line, format, args);
    va_end(args);
    if (outcome)
        outcome_encode(outcome, &line);
    line_end(&line);
    return append_line(fd, &line);
}

/* In one write, so that no half of a command is ever run. */
static bool append_words(int fd, const char *verb, char **words)
{
    AUTO_BUFFER lines = {0};

    line_add_each(&lines, verb, words);
    return write_lines(fd, &lines);
}

static int64_t epoch_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ms(now);
}

bool journal_worker(int fd, ProcessId worker)
{
    return append(fd, NULL, "worker version=%d" PROCESS, PROTO_VERSION, worker.pid, worker.since);
}

bool journal_tpu(int fd, const char *fingerprint)
{
    return append(fd, NULL, "tpu fingerprint=%s", fingerprint);
}

bool journal_has_displaced(int fd)
{
    return append(fd, NULL, "displaced");
}

bool journal_room_note(int fd, const char *note)
{
    return append(fd, NULL, "room text=%s", note);
}

bool journal_reboot(int fd)
{
    return append(fd, NULL, "reboot");
}

bool journal_cgroup(int fd, const char *path)
{
    return append(fd, NULL, "cgroup path=%s", path);
}

bool journal_runtime(int fd, char **words)
{
    return append_words(fd, "runtime", words);
}

bool journal_give_back(int fd, char **words)
{
    return append_words(fd, "give_back", words);
}

bool journal_control(int fd, int rank, const char *path)
{
    return append(fd, NULL, "door rank=%d path=%s", rank, path);
}

bool journal_container(int fd, int rank, const char *name, ProcessId client)
{
    return append(fd, NULL, "container rank=%d name=%s" PROCESS, rank, name, client.pid,
                  client.since);
}

bool journal_rank(int fd, int rank, ProcessId init)
{
    return append(fd, NULL, "rank rank=%d" PROCESS, rank, init.pid, init.since);
}

bool journal_requeue(int fd)
{
    return append(fd, NULL, "requeue");
}

bool journal_begun(int fd)
{
    return append(fd, NULL, "begun");
}

bool journal_ended(int fd, const Outcome *outcome)
{
    return append(fd, outcome, "ended time=%" PRId64, epoch_ms());
}

bool journal_started(int fd, int rank, ProcessId command)
{
    return append(fd, NULL, "started rank=%d time=%" PRId64 PROCESS, rank, epoch_ms(), command.pid,
                  command.since);
}

bool journal_exited(int fd, const Outcome *outcome)
{
    return append(fd, outcome, "exited time=%" PRId64, epoch_ms());
}

bool journal_gone(int fd, int rank)
{
    return append(fd, NULL, "gone rank=%d", rank);
}

bool journal_results(int fd, int rank, ResultsState state)
{
    return append(fd, NULL, "results rank=%d state=%d", rank, (int)state);
}

bool journal_progressed(int fd)
{
    return append(fd, NULL, "progressed");
}

bool journal_wants_terminal(int fd, int rank)
{
    return append(fd, NULL, "terminal rank=%d", rank);
}

bool journal_pace(int fd, int rank, Pace pace, int64_t lasted_ms)
{
    return append(fd, NULL, "%s rank=%d time=%" PRId64, pace == PACE_IDLE ? "idle" : "working",
                  rank, epoch_ms() - lasted_ms);
}

bool journal_evidence(int fd, int rank, const Strings *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        char text[OUTCOME_TEXT_SIZE];

        snprintf(text, sizeof text, "%s", lines->items[i]);
        if (!append(fd, NULL, "evidence rank=%d text=%s", rank, text))
            return false;
    }
    return true;
}

bool journal_failure(int fd, const Outcome *outcome)
{
    return append(fd, outcome, "failure");
}

bool journal_interruption(int fd, const Outcome *outcome)
{
    return append(fd, outcome, "failure asked=%" PRId64, epoch_ms());
}

bool journal_code(int fd, const char *json)
{
    return append(fd, NULL, "code json=%s", json);
}

bool journal_activity(int fd, const char *activity)
{
    return append(fd, NULL, "activity text=%s", activity);
}

bool journal_stuck(int fd, const Process *survivor)
{
    AUTO_BUFFER text = {0};

    buffer_printf(&text, "pid %d (%s, state %c)", survivor->id.pid, survivor->name,
                  survivor->state);
    return append(fd, NULL, "stuck process=%s", text.data);
}

bool journal_note(int fd, const char *format, ...)
{
    char text[OUTCOME_TEXT_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return append(fd, NULL, "note text=%s", text);
}

bool journal_trimmed(int fd, int rank)
{
    return journal_note(fd,
                        "rank %d's log has outgrown the pool's log_limit, so it keeps only its "
                        "first %d MiB and its latest output; print less, or raise log_limit",
                        rank, LOG_HEAD_SIZE >> 20);
}

bool journal_exec_prefix(int fd, char **words)
{
    return append_words(fd, "entrance", words);
}

bool journal_handed(int fd)
{
    return append(fd, NULL, "handed");
}

bool journal_cluster_id(int fd, const char *id)
{
    return append(fd, NULL, "cluster id=%s", id);
}

bool journal_placed(int fd)
{
    return append(fd, NULL, "placed");
}

bool journal_cause(int fd, const Outcome *cause)
{
    return append(fd, cause, "cause");
}

bool journal_stopping(int fd)
{
    return append(fd, NULL, "stopping");
}

bool journal_verdict(int fd, const Outcome *verdict)
{
    return append(fd, verdict, "verdict");
}

bool journal_unfetched(int fd, const Outcome *why)
{
    return append(fd, why, "unfetched");
}

bool journal_stranded(int fd, bool is_stranded)
{
    return append(fd, NULL, "stranded value=%d", is_stranded);
}

bool journal_waiting(int fd, const char *reason, const char *remedy, const char *detail)
{
    return append(fd, NULL, "waiting reason=%s remedy=%s detail=%s", reason, remedy, detail);
}

bool journal_host(int fd, int rank, const char *name)
{
    return append(fd, NULL, "host rank=%d name=%s", rank, name);
}

bool journal_node(int fd, int rank, const char *name)
{
    return append(fd, NULL, "node rank=%d name=%s", rank, name);
}

bool journal_crowding(int fd, Crowding crowding, int hosts_lacking)
{
    return append(fd, NULL, "crowding kind=%d hosts=%d", (int)crowding, hosts_lacking);
}

bool journal_skipped(int fd, int rank, int64_t total)
{
    return append(fd, NULL, "skipped rank=%d total=%" PRId64, rank, total);
}

bool journal_closed(int fd, int rank)
{
    return append(fd, NULL, "closed rank=%d", rank);
}

static bool is_from_init(const char *line, size_t len)
{
    static const char *const verbs[] = {
        "started", "exited", "gone",    "failure",  "activity", "stuck",      "note",     "host",
        "requeue", "idle",   "working", "evidence", "results",  "progressed", "terminal", NULL};

    return has_verb(line, len, verbs);
}

bool journal_relay(int fd, int rank, const char *lines, size_t len, int64_t end)
{
    AUTO_BUFFER taken = {0};
    AUTO_BUFFER mark = {0};

    for (const char *at = lines, *next; (next = memchr(at, '\n', lines + len - at)); at = next + 1)
        if (is_from_init(at, next + 1 - at))
            admit(fd, &taken, at, next + 1 - at);
    line_printf(&mark, "relayed rank=%d offset=%" PRId64 "\n", rank, end);
    admit(fd, &taken, mark.data, mark.len);
    return write_lines(fd, &taken);
}
