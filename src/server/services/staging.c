#include "server/services/staging.h"

#include <glib-unix.h>
#include <string.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/text.h"
#include "rt/backoff.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"
#include "server/core/tasks.h"
#include "server/core/users.h"

enum {
    /* Beside those that the scheduler is looking at. */
    LOOK_AHEAD = 4,
    MAX_AT_ONCE = 16,
    /* A worker that dies may be the host's fault, which is waited out for a while. */
    MAX_LOST_WORKERS = 10,
    /* So is an outage of a runtime, a registry or a bucket, unless the user has only just asked. */
    OUTAGE_TIMEOUT_MS = 5 * 60 * 1000,
    JUST_SUBMITTED_MS = 2000,
};

/* Lasts until its job has left the line and its worker has replied, whichever is later. */
typedef struct {
    Staging *staging;
    int64_t job_id;
    bool is_running;
    bool is_dropped;
    bool is_prefetch; /* what is running, or has run, is only that */
    bool is_early;    /* it is a member that its sweep had not let into the line when this began */
    bool is_new;      /* the job had only just been submitted when this began */
    int lost_workers;
    int64_t outage_us;  /* when it began, or 0 */
    int retries;        /* since then */
    guint outage_timer; /* nothing is tried until then */

    int fd; /* closing it cancels the worker */
    guint source;
    GString *heard;
    char *progress;

    bool is_done; /* it has been staged or refused */
    Staged result;
} StagingJob;

struct Staging {
    Server *server;
    GHashTable *by_job;
    int running;
    GArray *successors; /* members that are to take the places of those that have just started */
};

static void stop_listening(StagingJob *stage)
{
    g_clear_handle_id(&stage->source, g_source_remove);
    close_fd(&stage->fd);
}

static void stage_free(StagingJob *stage)
{
    stop_listening(stage);
    g_clear_handle_id(&stage->outage_timer, g_source_remove);
    g_free(stage->progress);
    g_string_free(stage->heard, true);
    staged_clear(&stage->result);
    g_free(stage);
}

static StagingJob *find(const Staging *staging, int64_t job_id)
{
    return g_hash_table_lookup(staging->by_job, &job_id);
}

const char *staging_progress(const Staging *staging, int64_t job_id)
{
    const StagingJob *stage = find(staging, job_id);

    return stage ? stage->progress : NULL;
}

/* Each report ends with a NUL, and only the last counts. */
static gboolean on_progress(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    StagingJob *stage = data;
    GString *heard = stage->heard;

    if (!text_read_more(fd, heard)) {
        stop_listening(stage);
        return G_SOURCE_REMOVE;
    }
    for (size_t len; (len = strlen(heard->str)) < heard->len;
         g_string_erase(heard, 0, (gssize)len + 1)) {
        g_free(stage->progress);
        stage->progress = g_strdup(heard->str);
    }
    server_announce(stage->staging->server, SERVER_JOB_PROGRESSED, stage->job_id);
    return G_SOURCE_CONTINUE;
}

static gboolean on_outage_timer(void *data)
{
    StagingJob *stage = data;

    stage->outage_timer = 0;
    dispatch(stage->staging->server);
    return G_SOURCE_REMOVE;
}

/* Returns false once the outage has lasted too long. */
static bool wait_out(StagingJob *stage, const Error *error, int64_t timeout_ms)
{
    const Backoff backoff = {.first_ms = 1000, .max_ms = 30000};

    if (!stage->outage_us)
        stage->outage_us = g_get_monotonic_time();
    if ((g_get_monotonic_time() - stage->outage_us) / 1000 >= timeout_ms)
        return false;
    stage->progress = g_strconcat("will be prepared again, since: ", error->message, NULL);
    stage->outage_timer =
        g_timeout_add(backoff_ms(backoff, ++stage->retries), on_outage_timer, stage);
    return true;
}

static void refuse(StagingJob *stage, const Error *error)
{
    stage->is_done = true;
    dispatch_refuse_job(stage->staging->server, stage->job_id, error);
}

static void take_reply(StagingJob *stage, json_t *reply, const Error *error)
{
    Server *server = stage->staging->server;

    if (!error) {
        message_from_json(staged_members, &stage->result, reply);
        g_hash_table_insert(server->staged, &stage->job_id, &stage->result);
        stage->is_done = true;
    } else if (stage->is_early) {
        /* It is tried again, and judged, once it is in line. */
    } else if (worker_is_at_fault(error) && ++stage->lost_workers <= MAX_LOST_WORKERS) {
        dispatch_pause(server, error);
    } else if (error->code == ERROR_NO_SPACE) {
        wait_out(stage, error, G_MAXINT64);
    } else if (error->code != ERROR_BUSY || stage->is_new ||
               !wait_out(stage, error, OUTAGE_TIMEOUT_MS)) {
        refuse(stage, error);
    }
}

/* A prefetch decides nothing: the job that this one follows may be what builds its image. */
static void on_reply(json_t *reply, const Error *error, void *data)
{
    StagingJob *stage = data;
    Staging *staging = stage->staging;

    stage->is_running = false;
    staging->running--;
    stop_listening(stage);
    g_clear_pointer(&stage->progress, g_free);
    if (stage->is_dropped)
        stage_free(stage);
    else if (!stage->is_prefetch)
        take_reply(stage, reply, error);
    dispatch(staging->server);
}

static bool ask_worker(StagingJob *stage, const Task *task, Error **err)
{
    g_autoptr(GArray) fds = fd_list_new();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start a worker");

    AUTO_FD ours = ends[0];

    g_array_append_val(fds, ends[1]);
    if (!workers_ask(stage->staging->server->workers, task, fds, on_reply, stage, err))
        return false;
    stage->fd = g_steal_fd(&ours);
    stage->source = g_unix_fd_add(stage->fd, G_IO_IN | G_IO_HUP, on_progress, stage);
    stage->is_running = true;
    stage->staging->running++;
    return true;
}

static void begin(StagingJob *stage, TaskKind kind)
{
    Server *server = stage->staging->server;
    g_autoptr(Job) job = store_load(server->store, stage->job_id);
    g_autoptr(Allocator) allocator = schedule_idle_allocator(server);
    g_autoptr(Error) error = NULL;

    if (!job || !pools_of_job(server->config, job) || !account_is_found(server, job->owner))
        return;

    g_auto(JobTask) task = job_task_new(server, kind, job, job->attempts + 1);
    g_autoptr(StoredAttempt) last = store_load_attempt(server->store, job->id, job->attempts);
    g_autoptr(json_t) handle = last && last->handle ? json_loads(last->handle, 0, NULL) : NULL;

    task.handle = handle;
    stage->is_prefetch = kind == TASK_PREFETCH;
    stage->is_early = job->throttled && !stage->is_prefetch;
    stage->is_new =
        !stage->outage_us &&
        job->submitted_ms >= MAX(server->started_ms, wall_clock_ms() - JUST_SUBMITTED_MS);
    job_task_add_devices(&task, allocator, job->need, &(Assignment){0});
    if (job_task_load(&task, server->store, job, &error) && ask_worker(stage, &task, &error))
        return;
    if (stage->is_prefetch || stage->is_early)
        return;
    dispatch_pause(server, error);
    if (!error_is_internal(error))
        refuse(stage, error);
}

static void consider(Staging *staging, int64_t job_id, TaskKind kind)
{
    StagingJob *stage = find(staging, job_id);

    if (staging->running >= MAX_AT_ONCE || staging->server->paused)
        return;
    if (stage && kind == TASK_PREFETCH)
        return;
    if (!stage) {
        stage = g_new(StagingJob, 1);
        *stage = (StagingJob){
            .staging = staging, .job_id = job_id, .fd = -1, .heard = g_string_new(NULL)};
        g_hash_table_insert(staging->by_job, &stage->job_id, stage);
    }
    if (!stage->is_running && !stage->is_done && !stage->outage_timer)
        begin(stage, kind);
}

static void consider_backfill(Staging *staging)
{
    Server *server = staging->server;
    g_autoptr(Job) job = server->stage_next ? store_load(server->store, server->stage_next) : NULL;

    server->stage_next = 0;
    if (job && job_is_in_line(job) && job_needs_staging(job))
        consider(staging, job->id, TASK_STAGE);
}

static bool is_throttled(const Job *job)
{
    return job->state == STATE_QUEUED && job->throttled && !job->held && !job->blocked;
}

/* Under --max-running a member's turn comes as it enters the line, which is too late for its copy.
 */
static void consider_successors(Staging *staging)
{
    g_autoptr(GArray) ids = g_steal_pointer(&staging->successors);

    staging->successors = id_list_new();
    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = store_load(staging->server->store, id_at(ids, i));

        if (job && is_throttled(job))
            consider(staging, job->id, TASK_STAGE);
    }
}

static void note_successor(Staging *staging, const Job *member)
{
    g_autoptr(Job) sweep = member->sweep && member->state == STATE_STARTING &&
                                   member->spec->working_dir && !pool_of_need(member->need)
                               ? store_load(staging->server->store, member->sweep)
                               : NULL;
    int64_t next = sweep ? member->id + sweep->spec->max_running : 0;

    if (sweep && next > member->id && next <= sweep->id + sweep->members)
        g_array_append_val(staging->successors, next);
}

/* Starts what is due. */
static void review(Staging *staging)
{
    g_autoptr(GArray) nearest = store_list_to_stage(staging->server->store, LOOK_AHEAD);
    g_autoptr(GArray) blocked = store_list_to_prefetch(staging->server->store, LOOK_AHEAD);
    g_autoptr(GArray) heads =
        nearest->len > 0 ? schedule_heads(staging->server) : pending_list_new();

    for (guint i = 0; i < nearest->len; i++)
        consider(staging, id_at(nearest, i), TASK_STAGE);
    for (guint i = 0; i < heads->len; i++)
        if (g_array_index(heads, PendingJob, i).is_unready)
            consider(staging, g_array_index(heads, PendingJob, i).job_id, TASK_STAGE);
    consider_backfill(staging);
    if (staging->successors->len > 0)
        consider_successors(staging);
    for (guint i = 0; i < blocked->len; i++)
        consider(staging, id_at(blocked, i), TASK_PREFETCH);
}

static void forget(Staging *staging, int64_t job_id)
{
    StagingJob *stage = find(staging, job_id);

    if (!stage)
        return;
    g_hash_table_remove(staging->by_job, &job_id);
    g_hash_table_remove(staging->server->staged, &job_id);
    stop_listening(stage);
    stage->is_dropped = true;
    if (!stage->is_running)
        stage_free(stage);
}

static void forget_unless_in_line(Staging *staging, int64_t job_id)
{
    const StagingJob *stage = find(staging, job_id);
    g_autoptr(Job) job = stage ? store_load(staging->server->store, job_id) : NULL;

    if (job && (job_is_in_line(job) || (job->blocked && stage->is_prefetch) ||
                (stage->is_early && is_throttled(job))))
        return;
    if (job)
        note_successor(staging, job);
    forget(staging, job_id);
}

static void on_event(void *staging, ServerEvent event, int64_t job_id)
{
    if (event == SERVER_JOB_CHANGED)
        forget_unless_in_line(staging, job_id);
    else if (event == SERVER_JOB_UPDATED)
        forget(staging, job_id);
    else if (event == SERVER_COMMITTED)
        review(staging);
}

Staging *staging_new(Server *server)
{
    Staging *staging = g_new(Staging, 1);

    *staging = (Staging){server, .by_job = g_hash_table_new(g_int64_hash, g_int64_equal),
                         .successors = id_list_new()};
    server_listen(server, on_event, staging);
    return staging;
}
