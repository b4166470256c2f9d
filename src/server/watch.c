#include "server/watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/tail.h"
#include "server/files.h"
#include "server/live.h"
#include "server/view.h"

enum {
    CHUNK_SIZE = 60 * 1024,
    /* So that the tail of one endless line cannot hold the daemon up. */
    MAX_TAIL_BYTES = 64 * 1024 * 1024,
};

struct Watches {
    Server *server;
    GHashTable *all;
    FileWatch *logs; /* on only while a log is being followed */
    int log_followers;
};

typedef struct {
    Watches *watches;
    Request *request;
    int64_t job_id;
    int hosts;
    bool follow;
    bool wants_logs;
    int first_rank;
    int last_rank;
    int last_attempt; /* or 0 for all that come */

    int attempt;
    bool announced;
    size_t notes_sent;
    off_t *offsets; /* by rank */
    char *told;     /* the last reason sent */

    /* A round sends each rank's log up to where it ended when its turn came. */
    bool in_round;
    bool round_is_last;
    int rank;
    int log_fd;
    off_t log_end;

    bool stale; /* woken since the last round began */
    bool done;
    GString *out;
    size_t sent;
} Watch;

/* Consumes the object. */
static void emit(Watch *watch, const char *event, json_t *object)
{
    json_object_set_new(object, "event", json_string(event));

    g_autofree char *text = json_format(object);

    g_string_append_printf(watch->out, "%s\n", text);
    json_decref(object);
}

static void finish(Watch *watch, const char *event, json_t *object)
{
    emit(watch, event, object);
    watch->done = true;
}

static void open_log(Watch *watch)
{
    g_autofree char *path =
        files_log(watch->watches->server->home, watch->job_id, watch->attempt, watch->rank);
    off_t *offset = &watch->offsets[watch->rank];

    watch->log_fd = open(path, O_RDONLY | O_CLOEXEC);
    watch->log_end = watch->log_fd < 0 ? 0 : lseek(watch->log_fd, 0, SEEK_END);
    if (watch->log_end < *offset || (watch->log_fd < 0 && watch->round_is_last)) {
        g_autofree char *text = g_strdup_printf("part of the log is lost: %s was %s", path,
                                                watch->log_fd < 0 ? "deleted" : "cut short");

        emit(watch, "note", json_pack("{s:o}", "text", json_text(text)));
        *offset = 0;
    }
}

/* Sends one chunk of the current rank's log, or else moves on to the next rank. */
static void send_log(Watch *watch)
{
    off_t *offset = &watch->offsets[watch->rank];
    char chunk[CHUNK_SIZE];

    if (watch->log_fd < 0)
        open_log(watch);

    size_t wanted = (size_t)CLAMP(watch->log_end - *offset, 0, CHUNK_SIZE);
    ssize_t len = wanted ? pread(watch->log_fd, chunk, wanted, *offset) : 0;

    if (len <= 0) {
        close_fd(&watch->log_fd);
        watch->rank++;
        return;
    }
    emit(watch, "log",
         json_pack("{s:i, s:I, s:i}", "rank", watch->rank, "offset", (json_int_t)*offset, "size",
                   (int)len));
    g_string_append_len(watch->out, chunk, len);
    *offset += len;
}

static void send_notes(Watch *watch, char **notes)
{
    for (size_t i = 0; notes && notes[i]; i++) {
        if (i >= watch->notes_sent) {
            emit(watch, "note", json_pack("{s:o}", "text", json_text(notes[i])));
            watch->notes_sent++;
        }
    }
}

/* Only what the user may want to act on is sent, and such reasons come with a remedy. */
static void send_reason(Watch *watch, View *view, const Job *job)
{
    g_auto(Explanation) brief = view_explain(view, job, false);

    if (!brief.remedy || g_strcmp0(brief.reason, watch->told) == 0)
        return;

    g_auto(Explanation) why = view_explain(view, job, true);
    json_t *event = explanation_to_json(&why);

    g_free(watch->told);
    watch->told = g_steal_pointer(&brief.reason);
    json_object_set_new(event, "queued", json_boolean(job->state == STATE_QUEUED));
    emit(watch, "reason", event);
}

static void announce_attempt(Watch *watch)
{
    json_t *offsets = json_array();

    for (int rank = 0; rank < watch->hosts; rank++)
        json_array_append_new(offsets, json_integer(watch->offsets[rank]));
    emit(watch, "attempt", json_pack("{s:i, s:o}", "number", watch->attempt, "offsets", offsets));
    watch->announced = true;
}

static void begin_round(Watch *watch, const Job *job)
{
    const Record *record = lives_record(watch->watches->server->lives, job->id);

    if (!watch->announced)
        announce_attempt(watch);
    watch->in_round = true;
    watch->round_is_last = watch->attempt < job->attempts || job->state != STATE_STARTING;
    watch->rank = watch->wants_logs ? watch->first_rank : watch->last_rank + 1;
    if (record && !watch->round_is_last)
        send_notes(watch, record->notes.items);
}

static void end_attempt(Watch *watch, const Job *job)
{
    g_autoptr(Attempt) attempt =
        store_load_attempt(watch->watches->server->store, job->id, watch->attempt);
    bool is_last = watch->attempt == job->attempts && state_is_final(job->state);

    if (attempt) {
        g_auto(Explanation) why = explain_outcome(job, &attempt->outcome);

        send_notes(watch, attempt->notes);
        emit(watch, "attempt_ended",
             json_pack("{s:i, s:o, s:b}", "number", watch->attempt, "reason", json_text(why.reason),
                       "last", is_last));
    }
    if (watch->attempt++ == watch->last_attempt)
        finish(watch, "done", json_object());
    watch->announced = false;
    watch->notes_sent = 0;
    watch->stale = true;
    memset(watch->offsets, 0, sizeof *watch->offsets * watch->hosts);
    g_clear_pointer(&watch->told, g_free);
}

/* Between rounds: decides from the job's state what comes next. */
static void consult(Watch *watch, Job *job)
{
    g_auto(View) view = {.server = watch->watches->server};
    bool after_round = watch->in_round;

    watch->in_round = false;
    if (after_round && watch->round_is_last) {
        end_attempt(watch, job);
        return;
    }
    if (!after_round)
        watch->stale = false;
    if (!after_round && watch->attempt <= job->attempts)
        begin_round(watch, job);
    else if (!after_round && state_is_final(job->state))
        finish(watch, "end", json_pack("{s:o}", "job", view_job_in_full(&view, job)));
    else if (!watch->follow)
        finish(watch, "done", json_object());
    else if (!state_is_final(job->state))
        send_reason(watch, &view, job);
}

static void step(Watch *watch)
{
    Server *server = watch->watches->server;
    g_autoptr(Error) error = NULL;

    if (watch->in_round && watch->rank <= watch->last_rank) {
        send_log(watch);
        return;
    }

    g_autoptr(Job) job = store_load(server->store, watch->job_id);

    if (job)
        consult(watch, job);
    if (store_end(server->store, &error) && !job)
        fail(&error, ERROR_NOT_FOUND, "job %" PRId64 " has been removed", watch->job_id);
    if (error)
        finish(watch, "error", json_from_error(error));
}

static ssize_t read_stream(void *data, char *buffer, size_t size)
{
    Watch *watch = data;

    if (watch->sent == watch->out->len) {
        g_string_truncate(watch->out, 0);
        watch->sent = 0;
        while (watch->out->len == 0 && !watch->done && (watch->in_round || watch->stale))
            step(watch);
        if (watch->watches->server->stopping && !watch->done)
            finish(watch, "server_stopped", json_object());
        if (watch->out->len == 0)
            return watch->done ? STREAM_END : STREAM_WAIT;
    }
    size = MIN(size, watch->out->len - watch->sent);
    memcpy(buffer, watch->out->str + watch->sent, size);
    watch->sent += size;
    return (ssize_t)size;
}

static bool follows_log(const Watch *watch)
{
    return watch->follow && watch->wants_logs;
}

static void watch_free(void *data)
{
    Watch *watch = data;
    Watches *watches = watch->watches;

    g_hash_table_remove(watches->all, watch);
    watches->log_followers -= follows_log(watch);
    file_watch_switch(watches->logs, watches->log_followers > 0, NULL);
    close_fd(&watch->log_fd);
    g_string_free(watch->out, true);
    g_free(watch->offsets);
    g_free(watch->told);
    g_free(watch);
}

static bool check_choice(const json_t *wishes, const Job *job, Error **err)
{
    int64_t rank = json_get_int(wishes, "rank");
    int64_t attempt = json_get_int(wishes, "only_attempt");
    g_autofree char *label = job_label(job);

    if (rank < 0 || rank >= job->spec->hosts) {
        fail(err, ERROR_INVALID, "%s has no rank %" PRId64, label, rank);
        return error_remedy(err, "its ranks are 0 to %" PRId64, job->spec->hosts - 1);
    }
    if (attempt < 0 || attempt > job->attempts) {
        fail(err, ERROR_INVALID, "%s has no attempt %" PRId64, label, attempt);
        return error_remedy(err, "it has made %d so far, counted from 1", job->attempts);
    }
    return true;
}

/* A client that lost its stream says where it was. A tail is that of the latest attempt. */
static void choose_start(Watch *watch, const json_t *wishes, const Job *job)
{
    const json_t *offsets = json_object_get(wishes, "offsets");
    int64_t resumed = json_get_int(wishes, "from_attempt");
    bool tail = resumed <= 0 && json_has(wishes, "tail");

    if (resumed > 0)
        watch->attempt = (int)MIN(resumed, job->attempts + 1);
    else if (watch->last_attempt)
        watch->attempt = watch->last_attempt;
    else if (tail || !watch->wants_logs)
        watch->attempt = MAX(job->attempts + (!tail && job->state != STATE_STARTING), 1);
    for (int rank = watch->first_rank; rank <= watch->last_rank; rank++) {
        g_autofree char *path =
            files_log(watch->watches->server->home, job->id, watch->attempt, rank);

        watch->offsets[rank] =
            tail ? tail_offset(path, MAX(json_get_int(wishes, "tail"), 0),
                               MAX_TAIL_BYTES / (watch->last_rank - watch->first_rank + 1))
                 : MAX(json_integer_value(json_array_get(offsets, rank)), 0);
    }
}

bool watches_add(Watches *watches, Request *request, const Job *job, Error **err)
{
    const json_t *wishes = request_body(request);
    int hosts = (int)job->spec->hosts;
    int rank = (int)json_get_int(wishes, "rank");
    Watch draft = {.watches = watches,
                   .request = request,
                   .job_id = job->id,
                   .hosts = hosts,
                   .follow = json_get_bool(wishes, "follow"),
                   .wants_logs = json_get_bool(wishes, "logs"),
                   .first_rank = rank,
                   .last_rank = json_has(wishes, "rank") ? rank : hosts - 1,
                   .last_attempt = (int)json_get_int(wishes, "only_attempt"),
                   .attempt = 1,
                   .log_fd = -1,
                   .stale = true};

    if (!check_choice(wishes, job, err) ||
        (follows_log(&draft) && !file_watch_switch(watches->logs, true, err)))
        return false;

    Watch *watch = g_memdup2(&draft, sizeof draft);

    watch->offsets = g_new0(off_t, hosts);
    watch->out = g_string_new(NULL);
    watches->log_followers += follows_log(watch);
    g_hash_table_add(watches->all, watch);
    choose_start(watch, wishes, job);
    emit(watch, "job",
         json_pack("{s:I, s:s, s:i}", "id", (json_int_t)job->id, "name", job->spec->name, "hosts",
                   hosts));
    request_stream(request, read_stream, watch, watch_free);
    return true;
}

static void wake(Watches *watches, int64_t job_id, bool for_log)
{
    GHashTableIter all;
    Watch *watch;

    g_hash_table_iter_init(&all, watches->all);
    while (g_hash_table_iter_next(&all, (void **)&watch, NULL)) {
        if ((job_id == 0 || job_id == watch->job_id) && (watch->wants_logs || !for_log)) {
            watch->stale = true;
            request_wake(watch->request);
        }
    }
}

void watches_wake(Watches *watches, int64_t job_id)
{
    wake(watches, job_id, false);
}

static void on_log(int64_t job_id, void *data)
{
    wake(data, job_id, true);
}

Watches *watches_new(Server *server, Error **err)
{
    g_autofree Watches *watches = g_new0(Watches, 1);

    watches->logs = file_watch_new(server->home, "logs", on_log, watches, err);
    if (!watches->logs)
        return NULL;
    watches->server = server;
    watches->all = g_hash_table_new(NULL, NULL);
    return g_steal_pointer(&watches);
}

void watches_free(Watches *watches)
{
    file_watch_free(watches->logs);
    g_hash_table_unref(watches->all);
    g_free(watches);
}
