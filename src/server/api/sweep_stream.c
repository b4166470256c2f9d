#include "server/api/sweep_stream.h"

#include <inttypes.h>
#include <string.h>

#include "queue/store/selection.h"
#include "server/api/job_stream.h"

typedef struct {
    int64_t id;
    char *heading; /* its `member` event */
    JobStream *stream;
} SweepPart;

typedef struct {
    Call *call;
    int64_t last_id;
    json_t *options; /* for a member that has no place */
    json_t *places;  /* by id, the `from_attempt` and `offsets` with which a member goes on */

    SweepPart *own;
    GPtrArray *parts; /* of the members that are being followed */
    guint turn;       /* among those */
    GArray *pending;  /* ids of members that may have to be followed */
    guint next_pending;
    guint first_later; /* from this index on, they have changed since the stream was opened */

    int64_t speaker;
    bool has_ended;
    GString *out;
    size_t sent;
} SweepStream;

/* Consumes the object. */
static char *event_line(const char *event, json_t *object)
{
    g_autoptr(json_t) consumed = object;

    json_object_set_new(consumed, "event", json_string(event));

    g_autofree char *text = json_format(consumed);

    return g_strconcat(text, "\n", NULL);
}

static char *heading_of(const Job *job)
{
    g_autofree char *values = job->values ? g_strjoinv(" ", job->values) : NULL;

    return event_line(
        "member", json_pack("{s:I, s:o}", "id", (json_int_t)job->id, "values", json_text(values)));
}

static SweepPart *part_new(const Call *call, const Job *job, const json_t *options, Error **err)
{
    JobStream *stream = job_stream_new(call, job, options, err);

    return stream ? g_memdup2(&(SweepPart){job->id, heading_of(job), stream}, sizeof(SweepPart))
                  : NULL;
}

static void part_free(void *data)
{
    SweepPart *part = data;

    job_stream_free(part->stream);
    g_free(part->heading);
    g_free(part);
}

/* Takes the line over. */
static void add_line(SweepStream *sweep, char *line)
{
    g_string_append(sweep->out, line);
    g_free(line);
}

/* Returns false if that was the last of it. */
static bool pull(SweepStream *sweep, const SweepPart *part)
{
    bool goes_on = job_stream_pull(part->stream, sweep->out);

    if (sweep->out->len > 0 && sweep->speaker != part->id) {
        g_string_prepend(sweep->out, part->heading);
        sweep->speaker = part->id;
    }
    return goes_on;
}

static void pull_member(SweepStream *sweep, guint index)
{
    const SweepPart *part = sweep->parts->pdata[index];

    if (pull(sweep, part))
        return;

    g_autofree char *key = g_strdup_printf("%" PRId64, part->id);

    json_object_set_new(sweep->places, key,
                        json_pack("{s:i}", "from_attempt", job_stream_attempt(part->stream)));
    g_ptr_array_remove_index(sweep->parts, index);
}

static bool is_followed(const SweepStream *sweep, int64_t id)
{
    for (guint i = 0; i < sweep->parts->len; i++)
        if (((SweepPart *)sweep->parts->pdata[i])->id == id)
            return true;
    return false;
}

static void follow_member(SweepStream *sweep, const Job *member, Error **err)
{
    g_autofree char *key = g_strdup_printf("%" PRId64, member->id);
    const json_t *place = json_object_get(sweep->places, key);
    g_autoptr(json_t) options = json_copy(sweep->options);

    /* Saying something lets the server see to others, however many have been sent before. */
    if (member->ended_ms && json_get_int(place, "from_attempt") > member->attempts) {
        add_line(sweep, heading_of(member));
        sweep->speaker = member->id;
        return;
    }
    json_object_set(options, "from_attempt", json_object_get(place, "from_attempt"));
    json_object_set(options, "offsets", json_object_get(place, "offsets"));
    if (sweep->next_pending > sweep->first_later)
        json_object_del(options, "tail");

    SweepPart *part = part_new(sweep->call, member, options, err);

    if (part)
        g_ptr_array_add(sweep->parts, part);
}

static void take_pending(SweepStream *sweep)
{
    Store *store = sweep->call->server->store;
    int64_t id = id_at(sweep->pending, sweep->next_pending++);
    g_autoptr(GArray) attempted = selection_list_attempted(store, id, id);
    g_autoptr(Job) member =
        attempted->len && !is_followed(sweep, id) ? store_load(store, id) : NULL;
    g_autoptr(Error) error = NULL;

    if (member)
        follow_member(sweep, member, &error);
    store_end(store, &error);
    if (error) {
        add_line(sweep, event_line("error", json_from_error(error)));
        sweep->has_ended = true;
    }
    if (sweep->next_pending == sweep->pending->len)
        g_array_set_size(sweep->pending, sweep->next_pending = sweep->first_later = 0);
}

/* Such a member is sent whole before another is opened, so that few logs are open at once. */
static bool find_ended(const SweepStream *sweep, guint *index)
{
    for (*index = 0; *index < sweep->parts->len; ++*index)
        if (job_stream_knows_end(((SweepPart *)sweep->parts->pdata[*index])->stream))
            return true;
    return false;
}

static void fill(SweepStream *sweep)
{
    for (guint index; !sweep->out->len;) {
        if (find_ended(sweep, &index))
            pull_member(sweep, index);
        else if (sweep->pending->len > 0)
            take_pending(sweep);
        else
            break;
    }
    for (guint left = sweep->parts->len; left > 0 && !sweep->out->len; left--)
        pull_member(sweep, sweep->turn++ % sweep->parts->len);
    if (!sweep->out->len)
        sweep->has_ended = !pull(sweep, sweep->own);
}

static ssize_t read_stream(void *data, char *buffer, size_t size)
{
    SweepStream *sweep = data;

    if (sweep->sent == sweep->out->len) {
        g_string_truncate(sweep->out, 0);
        sweep->sent = 0;
        if (!sweep->has_ended && sweep->call->server->stopping) {
            g_string_append(sweep->out, sweep->own->heading);
            add_line(sweep, event_line("server_stopped", json_object()));
            sweep->has_ended = true;
        }
        if (!sweep->has_ended)
            fill(sweep);
        if (sweep->out->len == 0)
            return sweep->has_ended ? STREAM_END : STREAM_WAIT;
    }
    size = MIN(size, sweep->out->len - sweep->sent);
    memcpy(buffer, sweep->out->str + sweep->sent, size);
    sweep->sent += size;
    return (ssize_t)size;
}

static void on_change(void *data, int64_t job_id)
{
    SweepStream *sweep = data;

    if (job_id > sweep->own->id && job_id <= sweep->last_id) {
        g_array_append_val(sweep->pending, job_id);
        request_wake(sweep->call->request);
    }
}

static void stream_free(void *data)
{
    SweepStream *sweep = data;

    g_ptr_array_unref(sweep->parts);
    part_free(sweep->own);
    g_array_unref(sweep->pending);
    json_decref(sweep->options);
    json_decref(sweep->places);
    call_free(sweep->call);
    g_string_free(sweep->out, true);
    g_free(sweep);
}

bool sweep_stream_open(const Call *call, const Job *sweep, const json_t *options, Stream *opened,
                       Error **err)
{
    const json_t *places = json_object_get(options, "places");
    g_autoptr(json_t) own_options = json_pack("{s:b}", "follow", true);
    g_autoptr(json_t) shared = json_pack("{s:b, s:b}", "logs", true, "follow", true);

    json_object_set(shared, "rank", json_object_get(options, "rank"));
    json_object_set(shared, "tail", json_object_get(options, "tail"));
    json_object_set(shared, "as_displayed", json_object_get(options, "as_displayed"));

    SweepPart *own =
        job_stream_admit(call, sweep, shared, err) ? part_new(call, sweep, own_options, err) : NULL;

    if (!own)
        return false;

    SweepStream *stream = g_new(SweepStream, 1);
    int64_t last_id = sweep->id + sweep->members;
    GArray *started = selection_list_attempted(call->server->store, sweep->id + 1, last_id);

    *stream =
        (SweepStream){.call = call_copy(call),
                      .last_id = last_id,
                      .options = g_steal_pointer(&shared),
                      .places = json_is_object(places) ? json_deep_copy(places) : json_object(),
                      .own = own,
                      .parts = g_ptr_array_new_with_free_func(part_free),
                      .pending = started,
                      .first_later = started->len,
                      .speaker = sweep->id,
                      .out = g_string_new(NULL)};
    job_stream_listen(own->stream, on_change, stream);
    pull(stream, own);
    *opened = (Stream){read_stream, stream_free, stream};
    return true;
}
