#include "server/api/job_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/tail.h"
#include "job/places.h"
#include "proto/log.h"
#include "server/core/attempt_table.h"
#include "server/core/files.h"
#include "server/core/users.h"

enum {
    CHUNK_SIZE = 60 * 1024,
    /* So that the tail of one endless line cannot hold the daemon up. */
    MAX_TAIL_BYTES = 64 * 1024 * 1024,
    NOT_MEASURED = -1,
    /* Reasons are worked out for each follower, so the more there are, the longer the pause. */
    MIN_REVIEW_PAUSE_MS = 200,
    REVIEW_PAUSE_MS_EACH = 20,
};

/* A round sends each rank's log up to where it ended when the round reached it. */
typedef enum {
    BETWEEN_ROUNDS,
    IN_ROUND,
    IN_LAST_ROUND, /* the attempt had ended when it began */
    FINISHED,
} StreamPhase;

typedef enum {
    UPDATE_LOG,
    UPDATE_REASON,
    /* The job is read again now. Once it has ended, a retry or a removal makes no difference. */
    UPDATE_JOB,
} JobUpdate;

struct Watchers {
    const Services *services;
    GHashTable *by_job; /* of GPtrArray of JobStream */
    guint count;
    GQueue listening;
    FileWatch *logs; /* on only while a log is being followed */
    int log_followers;
    guint review_timer;
};

struct JobStream {
    Server *server;
    Watchers *watchers;
    HttpRequest *request;
    bool follow;
    bool wants_logs;
    bool is_bare; /* the logs' bytes, and no events */
    int first_rank;
    int last_rank;
    int last_attempt; /* or 0 for all that come */

    int64_t job_id;
    Job *job;
    json_t *ending; /* the job as it ended, or NULL */
    bool has_news;  /* since the last round began */
    bool reason_due;
    char *reason_sent;
    char *progress_sent;
    guint reader_timer;

    StreamPhase phase;
    int attempt;
    bool announced;
    size_t notes_sent;
    int64_t *offsets;      /* by rank */
    int64_t *displayed_to; /* likewise: below this, text that was drawn over is left out */
    int rank;
    int log_fd;
    off_t log_end;

    GString *out;
    size_t sent;

    JobChangeListener *listener;
    void *listener_data;
};

static bool follows_log(const JobStream *stream)
{
    return stream->follow && stream->wants_logs;
}

/* Consumes the object. */
static void emit(JobStream *stream, const char *event, json_t *object)
{
    json_object_set_new(object, "event", json_string(event));

    g_autofree char *text = json_format(object);

    if (!stream->is_bare)
        g_string_append_printf(stream->out, "%s\n", text);
    json_decref(object);
}

static void finish(JobStream *stream, const char *event, json_t *object)
{
    emit(stream, event, object);
    stream->phase = FINISHED;
}

static void emit_note(JobStream *stream, const char *text)
{
    emit(stream, "note", json_pack("{s:o}", "text", json_text(text)));
}

static char *log_path(const JobStream *stream, int rank)
{
    return files_log(stream->server->home, stream->job_id, stream->attempt, rank);
}

static bool measure_log(JobStream *stream, Error **err)
{
    g_autofree char *path = log_path(stream, stream->rank);
    int64_t *offset = &stream->offsets[stream->rank];

    if (stream->log_fd < 0)
        stream->log_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (stream->log_fd < 0 && errno != ENOENT)
        return fail_errno(err, "cannot read %s", path);
    stream->log_end = stream->log_fd < 0 ? 0 : lseek(stream->log_fd, 0, SEEK_END);
    /* A log is short for a moment while its gap is being widened. */
    if ((stream->log_end < *offset && !log_has_gap(stream->log_fd)) ||
        (stream->log_fd < 0 && stream->phase == IN_LAST_ROUND)) {
        g_autofree char *text = g_strdup_printf("part of the log is lost: %s was %s", path,
                                                stream->log_fd < 0 ? "deleted" : "cut short");

        emit_note(stream, text);
        *offset = 0;
    }
    return true;
}

static void tell_of_gap(JobStream *stream, int64_t from, int64_t to)
{
    g_autofree char *text =
        g_strdup_printf("%" PRId64 " bytes of rank %d's log were dropped at byte %" PRId64
                        ", to keep within log_limit",
                        to - from, stream->rank, from);

    if (stream->is_bare)
        g_string_append_printf(stream->out, LOG_GAP_LINE, to - from);
    emit_note(stream, text);
}

static void send_bytes(JobStream *stream, int64_t offset, const char *bytes, size_t len)
{
    emit(stream, "log",
         json_pack("{s:i, s:I, s:i}", "rank", stream->rank, "offset", (json_int_t)offset, "size",
                   (int)len));
    g_string_append_len(stream->out, bytes, (gssize)len);
}

/* Returns how much of the chunk it has dealt with. */
static size_t send_displayed(JobStream *stream, int64_t offset, const char *chunk, size_t len)
{
    size_t left = stream->displayed_to[stream->rank] - offset;
    size_t at = 0;

    for (len = MIN(len, left); at < len;) {
        size_t shown = 0;

        at += tail_skip_redrawn(chunk + at, len - at, &shown);
        /* The rest of this line may be drawn over in the next chunk. */
        if (at + shown == len && len < left) {
            const char *last = tail_find_last_end(chunk + at, shown);

            if (last || at > 0)
                len = last ? (size_t)(last + 1 - chunk) : at;
            shown = len - at;
        }
        if (shown > 0)
            send_bytes(stream, offset + (int64_t)at, chunk + at, shown);
        at += shown;
    }
    return len;
}

/* Sends one chunk of the current rank's log, or else moves on to the next rank. */
static void send_log(JobStream *stream, Error **err)
{
    int64_t *offset = &stream->offsets[stream->rank];
    char chunk[CHUNK_SIZE];

    if (stream->log_end == NOT_MEASURED && !measure_log(stream, err))
        return;

    int64_t asked = *offset;
    ssize_t len = log_read(stream->log_fd, chunk, sizeof chunk, offset, stream->log_end);

    if (*offset > asked)
        tell_of_gap(stream, asked, *offset);
    if (len < 0) {
        fail_errno(err, "cannot read the log of job %" PRId64, stream->job_id);
    } else if (len > 0 && *offset < stream->displayed_to[stream->rank]) {
        *offset += (int64_t)send_displayed(stream, *offset, chunk, len);
    } else if (len > 0) {
        send_bytes(stream, *offset, chunk, len);
        *offset += len;
    } else {
        /* A single log stays open, so that a slow reader gets all of it even after an rm. */
        if (stream->first_rank != stream->last_rank)
            close_fd(&stream->log_fd);
        stream->log_end = NOT_MEASURED;
        stream->rank++;
    }
}

static void send_notes(JobStream *stream, char **notes)
{
    if (!may_handle(stream->server, stream->request->user, stream->job))
        return;
    for (size_t count = notes ? g_strv_length(notes) : 0; stream->notes_sent < count;)
        emit_note(stream, notes[stream->notes_sent++]);
}

/* Only what the user may want to act on is sent, and such reasons come with a remedy. */
static void send_reason(JobStream *stream)
{
    if (!stream->reason_due || stream->ending || stream->is_bare)
        return;
    stream->reason_due = false;

    g_auto(QueueView) view = view_for(stream->watchers->services, stream->request->user);
    g_auto(Explanation) brief = view_explain(&view, stream->job, false);

    if (g_strcmp0(brief.progress, stream->progress_sent) != 0) {
        g_free(stream->progress_sent);
        stream->progress_sent = g_steal_pointer(&brief.progress);
        emit(stream, "progress", json_pack("{s:o}", "text", json_text(stream->progress_sent)));
    }
    if (!brief.remedy || g_strcmp0(brief.reason, stream->reason_sent) == 0)
        return;

    g_auto(Explanation) why = view_explain(&view, stream->job, true);
    json_t *event = explanation_to_json(&why);

    g_free(stream->reason_sent);
    stream->reason_sent = g_steal_pointer(&brief.reason);
    json_object_set_new(event, "queued", json_boolean(stream->job->state == STATE_QUEUED));
    emit(stream, "reason", event);
}

static void announce_attempt(JobStream *stream)
{
    json_t *offsets = json_array();

    for (int rank = 0; rank < stream->job->spec->hosts; rank++)
        json_array_append_new(offsets, json_integer(stream->offsets[rank]));
    emit(stream, "attempt", json_pack("{s:i, s:o}", "number", stream->attempt, "offsets", offsets));
    stream->announced = true;
}

static gboolean note_reader(void *data)
{
    const JobStream *stream = data;
    ActiveAttempt *attempt = attempts_find(stream->server->attempts, stream->job_id);

    if (attempt)
        attempt_note_reader(attempt);
    return G_SOURCE_CONTINUE;
}

static void begin_round(JobStream *stream)
{
    const Journal *journal = attempts_journal(stream->server->attempts, stream->job_id);
    bool is_active =
        stream->attempt == stream->job->attempts && stream->job->state == STATE_STARTING;

    if (!stream->announced)
        announce_attempt(stream);
    stream->phase = is_active ? IN_ROUND : IN_LAST_ROUND;
    stream->rank = stream->wants_logs ? stream->first_rank : stream->last_rank + 1;
    if (is_active && journal)
        send_notes(stream, journal->notes.items);
    if (stream->wants_logs && journal && journal->handed && note_reader(stream) &&
        !stream->reader_timer)
        stream->reader_timer = g_timeout_add(WORKER_READER_MS, note_reader, stream);
}

static void end_attempt(JobStream *stream)
{
    const Job *job = stream->job;
    g_autoptr(StoredAttempt) attempt =
        store_load_attempt(stream->server->store, job->id, stream->attempt);

    if (attempt) {
        g_auto(Explanation) why = explain_outcome(job, &attempt->outcome);

        send_notes(stream, attempt->notes);
        emit(stream, "attempt_ended",
             json_pack("{s:i, s:o, s:b}", "number", stream->attempt, "reason",
                       json_text(why.reason), "last",
                       stream->ending && stream->attempt == job->attempts));
    }
    stream->phase = BETWEEN_ROUNDS;
    if (stream->attempt++ == stream->last_attempt)
        finish(stream, "done", json_object());
    stream->has_news = stream->reason_due = true;
    stream->announced = false;
    stream->notes_sent = 0;
    memset(stream->offsets, 0, sizeof *stream->offsets * job->spec->hosts);
    memset(stream->displayed_to, 0, sizeof *stream->displayed_to * job->spec->hosts);
    g_clear_pointer(&stream->reason_sent, g_free);
    close_fd(&stream->log_fd);
}

/* All that the job has written so far has been sent, and it has not ended. */
static void rest(JobStream *stream)
{
    stream->phase = BETWEEN_ROUNDS;
    if (stream->follow)
        send_reason(stream);
    else
        finish(stream, "done", json_object());
}

static void take_news(JobStream *stream)
{
    stream->has_news = false;
    if (stream->attempt <= stream->job->attempts)
        begin_round(stream);
    else if (stream->ending)
        finish(stream, "end", json_pack("{s:O}", "job", stream->ending));
    else
        rest(stream);
}

static void step(JobStream *stream)
{
    g_autoptr(Error) error = NULL;

    if (stream->phase == BETWEEN_ROUNDS)
        take_news(stream);
    else if (stream->rank <= stream->last_rank)
        send_log(stream, &error);
    else if (stream->phase == IN_LAST_ROUND)
        end_attempt(stream);
    else
        rest(stream);
    store_end(stream->server->store, &error);
    if (error)
        finish(stream, "error", json_from_error(error));
}

static bool has_work(const JobStream *stream)
{
    return stream->phase == BETWEEN_ROUNDS ? stream->has_news : stream->phase != FINISHED;
}

/* After STREAM_WAIT there is nothing more until apply_update(). */
static ssize_t read_stream(void *data, char *buffer, size_t size)
{
    JobStream *stream = data;

    if (stream->sent == stream->out->len) {
        g_string_truncate(stream->out, 0);
        stream->sent = 0;
        while (stream->out->len == 0 && has_work(stream))
            step(stream);
        if (stream->server->stopping && stream->phase != FINISHED)
            finish(stream, "server_stopped", json_object());
        if (stream->out->len == 0)
            return stream->phase == FINISHED ? STREAM_END : STREAM_WAIT;
    }
    size = MIN(size, stream->out->len - stream->sent);
    memcpy(buffer, stream->out->str + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size;
}

bool job_stream_pull(JobStream *stream, GString *out)
{
    while (stream->out->len == 0 && has_work(stream))
        step(stream);
    g_string_append_len(out, stream->out->str, (gssize)stream->out->len);
    g_string_truncate(stream->out, 0);
    return stream->phase != FINISHED;
}

bool job_stream_knows_end(const JobStream *stream)
{
    return stream->phase == FINISHED || (stream->ending && has_work(stream));
}

int job_stream_attempt(const JobStream *stream)
{
    return stream->attempt;
}

void job_stream_listen(JobStream *stream, JobChangeListener *listener, void *data)
{
    stream->listener = listener;
    stream->listener_data = data;
    g_queue_push_tail(&stream->watchers->listening, stream);
}

static void read_job(JobStream *stream)
{
    g_auto(QueueView) view = view_for(stream->watchers->services, stream->request->user);
    g_autoptr(Error) error = NULL;
    g_autoptr(Job) job = store_load(stream->server->store, stream->job_id);

    if (job && state_is_final(job->state))
        stream->ending = view_job_in_full(&view, job);
    if (store_end(stream->server->store, &error) && !job)
        fail(&error, ERROR_NOT_FOUND, "job %" PRId64 " has been removed", stream->job_id);
    if (error) {
        finish(stream, "error", json_from_error(error));
        return;
    }
    /* An attempt that never began gives up its number, and the next one's log is another file. */
    if (!stream->ending) {
        close_fd(&stream->log_fd);
        stream->log_end = NOT_MEASURED;
    }
    g_clear_pointer(&stream->job, job_free);
    stream->job = g_steal_pointer(&job);
}

static void apply_update(JobStream *stream, JobUpdate update)
{
    stream->has_news = true;
    stream->reason_due |= update != UPDATE_LOG;
    if (update == UPDATE_JOB && !stream->ending && stream->phase != FINISHED)
        read_job(stream);
}

static bool check_options(const json_t *options, const Job *job, Error **err)
{
    int64_t attempt = json_get_int(options, "only_attempt");
    g_autofree char *label = job_label(job);

    if (!job_check_rank(job, json_get_int(options, "rank"), err))
        return false;
    if (attempt < 0 || (attempt > job->attempts && !job->members)) {
        fail(err, ERROR_INVALID, "%s has no attempt %" PRId64, label, attempt);
        return error_remedy(err, "it has made %d so far, counted from 1", job->attempts);
    }
    return true;
}

static int choose_attempt(const JobStream *stream, const json_t *options, const Job *job)
{
    int64_t resumed = json_get_int(options, "from_attempt");

    if (resumed > 0)
        return (int)MIN(resumed, job->attempts + 1);
    if (stream->last_attempt)
        return stream->last_attempt;
    if (!stream->wants_logs)
        return job->state == STATE_STARTING ? job->attempts : job->attempts + 1;
    return json_has(options, "tail") ? MAX(job->attempts, 1) : 1;
}

static void choose_offset(JobStream *stream, const json_t *options, int rank)
{
    g_autofree char *path = log_path(stream, rank);

    if (!stream->wants_logs || json_has(options, "from_attempt") || !json_has(options, "tail")) {
        stream->offsets[rank] =
            MAX(json_integer_value(json_array_get(json_object_get(options, "offsets"), rank)), 0);
        return;
    }
    stream->offsets[rank] =
        tail_offset(path, MAX(json_get_int(options, "tail"), 0),
                    MAX_TAIL_BYTES / (stream->last_rank - stream->first_rank + 1));
    if (json_get_bool(options, "as_displayed"))
        stream->displayed_to[rank] = tail_offset(path, 0, 0);
}

static void enter(Watchers *watchers, JobStream *stream)
{
    GPtrArray *list = g_hash_table_lookup(watchers->by_job, &stream->job_id);

    if (!list) {
        list = g_ptr_array_new();
        g_hash_table_insert(watchers->by_job, g_memdup2(&stream->job_id, sizeof(int64_t)), list);
    }
    g_ptr_array_add(list, stream);
    watchers->count++;
    watchers->log_followers += follows_log(stream);
}

void job_stream_free(void *data)
{
    JobStream *stream = data;
    Watchers *watchers = stream->watchers;
    GPtrArray *list = g_hash_table_lookup(watchers->by_job, &stream->job_id);

    g_ptr_array_remove_fast(list, stream);
    if (list->len == 0)
        g_hash_table_remove(watchers->by_job, &stream->job_id);
    watchers->count--;
    if (stream->listener)
        g_queue_remove(&watchers->listening, stream);
    watchers->log_followers -= follows_log(stream);
    file_watch_switch(watchers->logs, watchers->log_followers > 0, NULL);
    g_clear_handle_id(&stream->reader_timer, g_source_remove);
    g_clear_pointer(&stream->job, job_free);
    json_decref(stream->ending);
    g_free(stream->reason_sent);
    g_free(stream->progress_sent);
    g_free(stream->offsets);
    g_free(stream->displayed_to);
    close_fd(&stream->log_fd);
    g_string_free(stream->out, true);
    g_free(stream);
}

bool job_stream_admit(const Call *call, const Job *job, const json_t *options, Error **err)
{
    /* Each may take two, and the jobs that they wait for need some to start. */
    if (call->api->watchers->count >= server_file_limit() / 6)
        return fail(err, ERROR_BUSY, "the server has as many followers as `ulimit -n` allows it");
    return request_ask_to_linger(call->request, err) && check_options(options, job, err) &&
           (!json_get_bool(options, "logs") ||
            check_may_handle(call->server, call_user(call), job, "read the log of", err));
}

JobStream *job_stream_new(const Call *call, const Job *job, const json_t *options, Error **err)
{
    Watchers *watchers = call->api->watchers;
    bool follow = json_get_bool(options, "follow");
    bool wants_logs = json_get_bool(options, "logs");

    if (wants_logs && follow && !file_watch_switch(watchers->logs, true, err))
        return NULL;

    int hosts = (int)job->spec->hosts;
    int chosen = (int)json_get_int(options, "rank");
    JobStream *stream = g_new(JobStream, 1);

    *stream = (JobStream){.server = call->server,
                          .watchers = watchers,
                          .request = call->request,
                          .follow = follow,
                          .wants_logs = wants_logs,
                          .is_bare = json_get_bool(options, "bare"),
                          .first_rank = chosen,
                          .last_rank = json_has(options, "rank") ? chosen : hosts - 1,
                          .last_attempt = (int)json_get_int(options, "only_attempt"),
                          .job_id = job->id,
                          .offsets = g_new0(int64_t, hosts),
                          .displayed_to = g_new0(int64_t, hosts),
                          .log_fd = -1,
                          .log_end = NOT_MEASURED,
                          .out = g_string_new(NULL)};
    stream->attempt = choose_attempt(stream, options, job);
    for (int rank = stream->first_rank; rank <= stream->last_rank; rank++)
        choose_offset(stream, options, rank);
    emit(stream, "job",
         json_pack("{s:I, s:s, s:i, s:I}", "id", (json_int_t)job->id, "name", job->spec->name,
                   "hosts", hosts, "members", (json_int_t)job->members));
    apply_update(stream, UPDATE_JOB);
    enter(watchers, stream);
    return stream;
}

bool job_stream_open(const Call *call, const Job *job, const json_t *options, Stream *opened,
                     Error **err)
{
    JobStream *stream =
        job_stream_admit(call, job, options, err) ? job_stream_new(call, job, options, err) : NULL;

    *opened = (Stream){read_stream, job_stream_free, stream};
    return stream != NULL;
}

static void tell_each(const GPtrArray *list, JobUpdate update)
{
    for (guint i = 0; list && i < list->len; i++) {
        JobStream *stream = list->pdata[i];

        if (update != UPDATE_LOG || follows_log(stream)) {
            apply_update(stream, update);
            request_wake(stream->request);
        }
    }
}

static void tell_job(Watchers *watchers, int64_t job_id, JobUpdate update)
{
    tell_each(g_hash_table_lookup(watchers->by_job, &job_id), update);
}

static void tell_all(Watchers *watchers, JobUpdate update)
{
    GHashTableIter lists;
    void *list;

    g_hash_table_iter_init(&lists, watchers->by_job);
    while (g_hash_table_iter_next(&lists, NULL, &list))
        tell_each(list, update);
}

static gboolean on_review(void *data)
{
    Watchers *watchers = data;

    watchers->review_timer = 0;
    tell_all(watchers, UPDATE_REASON);
    return G_SOURCE_REMOVE;
}

static void on_log(const char *name, void *watchers)
{
    if (files_job_of(name))
        tell_job(watchers, files_job_of(name), UPDATE_LOG);
    else
        tell_all(watchers, UPDATE_LOG);
}

static void on_event(void *data, ServerEvent event, int64_t job_id)
{
    Watchers *watchers = data;

    for (const GList *link = watchers->listening.head; link && event == SERVER_JOB_CHANGED;
         link = link->next) {
        const JobStream *stream = link->data;

        stream->listener(stream->listener_data, job_id);
    }
    if (event == SERVER_JOB_CHANGED || event == SERVER_JOB_PROGRESSED) {
        tell_job(watchers, job_id, event == SERVER_JOB_CHANGED ? UPDATE_JOB : UPDATE_REASON);
    } else if (event == SERVER_DIRECTORIES_REMADE) {
        file_watch_switch(watchers->logs, false, NULL);
        file_watch_switch(watchers->logs, watchers->log_followers > 0, NULL);
        tell_all(watchers, UPDATE_LOG);
    } else if ((event == SERVER_COMMITTED || event == SERVER_PAUSED) && watchers->count > 0 &&
               !watchers->review_timer) {
        /* Any job's reason for waiting may have changed. */
        watchers->review_timer = g_timeout_add(
            MAX(watchers->count * REVIEW_PAUSE_MS_EACH, MIN_REVIEW_PAUSE_MS), on_review, watchers);
    }
}

Watchers *watchers_new(const Services *services, Error **err)
{
    Watchers *watchers = g_new0(Watchers, 1);

    watchers->services = services;
    watchers->by_job = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                             (GDestroyNotify)g_ptr_array_unref);
    watchers->logs = file_watch_new(services->server->home, PLACE_LOGS, on_log, watchers, err);
    server_listen(services->server, on_event, watchers);
    return watchers->logs ? watchers : NULL;
}
