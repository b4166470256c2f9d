#include "server/core/dispatch.h"

#include "queue/queue.h"
#include "queue/rerun_history.h"
#include "queue/sched/forecast.h"
#include "queue/store/order.h"
#include "server/core/attempt_table.h"
#include "server/core/cluster_room.h"
#include "server/core/confinement.h"
#include "server/core/files.h"
#include "server/core/give_way.h"
#include "server/core/schedule.h"
#include "server/core/state_lock.h"
#include "server/core/tasks.h"
#include "server/core/users.h"

enum {
    /* So that clients are answered while a long queue is being started. */
    MAX_STARTS_AT_ONCE = 32,
    PAUSE_MS = 1000,
    MIN_RESUME_MS = 100,
    MAX_STANDBY_HOSTS = 64,
};

static gboolean on_timer(void *data)
{
    Server *server = data;

    server->dispatch_timer = 0;
    server->paused = false;
    dispatch(server);
    return G_SOURCE_REMOVE;
}

static void dispatch_in(Server *server, guint ms)
{
    g_clear_handle_id(&server->dispatch_timer, g_source_remove);
    server->dispatch_timer = g_timeout_add(ms, on_timer, server);
}

void dispatch_pause(Server *server, const Error *trouble)
{
    if (!server->trouble || !g_str_equal(server->trouble->message, trouble->message))
        server_log("cannot start jobs: %s", trouble->message);
    g_clear_pointer(&server->trouble, error_free);
    server->trouble = error_copy(trouble);
    if (!server->paused)
        dispatch_in(server, PAUSE_MS);
    server->paused = true;
    server_announce(server, SERVER_PAUSED, 0);
}

/* A job's next attempt, as far as it is known without reading the job's environment. */
static JobTask next_task(const Server *server, const Allocator *allocator, const Job *job,
                         const Assignment *given)
{
    JobTask task = job_task_new(server, TASK_RUN, job, job->attempts + 1);
    const Staged *staged = schedule_staged(server, job->id);

    job_task_add_devices(&task, allocator, job->need, given);
    if (staged)
        job_task_add_staged(&task, staged);
    if (tpu_of_need(job->need))
        task.tpu = json_object_get(server->named_tpus, tpu_of_need(job->need));
    return task;
}

/* The same for two of those only if they would be the same once loaded. */
static json_t *standby_key(const Task *task)
{
    Task fixed = *task;

    fixed.spec = NULL;
    /* A worker's cgroup cannot be changed, so a standby in one must have guessed right. */
    if (!confinement_denies_devices(task))
        fixed.devices = NULL;
    return task_to_json(&fixed);
}

/* Its strings are borrowed. A container's memory limit is the runtime's to keep. */
static StoredAttempt attempt_of(const Server *server, const Task *task, const Assignment *given,
                                char *handle)
{
    const ContainerFacts *facts = &task->staged.container;
    const char *local = facts->image.id ? runtime_name(&facts->runtime) : NULL;
    const char *limit = facts->runtime.oom_file ? local : NULL;
    /* That of a remote attempt chooses its adopter, so it is not left to a worker's word. */
    const char *runtime = handle ? task->engine->name : local;

    return (StoredAttempt){.job_id = task->job_id,
                           .number = task->attempt,
                           .boot_id = server->boot_id,
                           .devices = given->devices,
                           .hosts = given->hosts,
                           .memory_limit =
                               task->spec->container.image ? (char *)limit : server->memory_limit,
                           .runtime = (char *)runtime,
                           .handle = handle,
                           .image = facts->image.id,
                           .started_ms = wall_clock_ms()};
}

/* Fails only for what is not the job's fault, and is worth waiting out. */
static bool launch(Server *server, const Allocator *allocator, Job *job, const Assignment *given,
                   Error **err)
{
    g_auto(JobTask) task = next_task(server, allocator, job, given);
    g_autoptr(json_t) key = standby_key(&task);

    if (!store_check_room(server->store, err))
        return false;
    if (!job->spec->job_dir && !task.is_shared &&
        !files_make_job_dir(server->home, task.job_dir, err))
        return false;

    bool may_run = check_may_run(server, job->owner, err);

    if (may_run && attempts_has_standby(server->attempts, key)) {
        attempts_use_standby(server->attempts, task.devices);
    } else if (!may_run || !job_task_load(&task, server->store, job, err)) {
        if (error_is_internal(*err))
            return false;
        queue_abandon(server->store, job, *err);
        g_clear_pointer(err, error_free);
        return true;
    } else if (!attempts_prepare(server->attempts, &task, err)) {
        return false;
    }

    const json_t *found_by = task.staged.handle;
    g_autofree char *handle = found_by && task.engine->is_remote ? json_format(found_by) : NULL;
    StoredAttempt attempt = attempt_of(server, &task, given, handle);

    if (task.staged.job_dir && !job->job_dir)
        job->job_dir = g_strdup(task.job_dir);
    queue_begin_attempt(server->store, job, &attempt);
    return true;
}

/* While a notice stands, local jobs keep their places as unready ones do. */
static void heed_notice(const Server *server, GArray *heads)
{
    for (guint i = 0; server->notice_at && i < heads->len; i++) {
        PendingJob *head = &g_array_index(heads, PendingJob, i);

        head->is_unready |= !pool_of_need(head->need);
    }
}

/* False, having cleared the assignment, if that is being freed for another job, or if a checker has
 * to look at something first. */
static bool confirm(const Server *server, const Allocator *allocator, const GArray *heads,
                    const PendingJob *pending, Assignment *given)
{
    bool may_start = give_way_allows(server, allocator, heads, pending, given);

    for (guint i = 0; may_start && i < server->checkers->len; i++) {
        ResourceChecker *checker = server->checkers->pdata[i];

        may_start = checker->confirm(checker, allocator, pending, given);
    }
    if (!may_start)
        assignment_clear(given);
    return may_start;
}

static void watch_resources(const Server *server, const Allocator *allocator, const GArray *heads)
{
    for (guint i = 0; i < server->checkers->len; i++) {
        ResourceChecker *checker = server->checkers->pdata[i];

        if (checker->watch)
            checker->watch(checker, allocator, heads);
    }
}

/* One that is not confirmed keeps its place too. */
static const PendingJob *pick(const Server *server, const Allocator *allocator, GArray *heads,
                              Assignment *given)
{
    PendingJob *next;

    while ((next = (PendingJob *)scheduler_pick(allocator, heads, given)) &&
           !confirm(server, allocator, heads, next, given))
        next->is_unready = true;
    return next;
}

static bool is_anything_kept(const Allocator *allocator, const GArray *heads)
{
    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = &g_array_index(heads, PendingJob, i);

        if (!pool_of_need(head->need) && scheduler_has_room(allocator, head, NULL))
            return true;
    }
    return false;
}

/* The first job that would be gone before any earlier one could use what it takes; or NULL. */
static const PendingJob *backfill(Server *server, const Allocator *allocator, const GArray *heads,
                                  GArray *front, Assignment *given)
{
    int64_t now_ms = wall_clock_ms();

    forecast(allocator, front, now_ms);
    for (guint i = 0; i < front->len; i++) {
        const PendingJob *job = &g_array_index(front, PendingJob, i);

        if (!job->span_ms || job->span_ms > forecast_gap(allocator, front, i, now_ms).ms)
            continue;
        if (job->is_unready && !schedule_staged(server, job->job_id))
            server->stage_next = server->stage_next ? server->stage_next : job->job_id;
        else if (scheduler_has_room(allocator, job, given) &&
                 confirm(server, allocator, heads, job, given))
            return job;
    }
    return NULL;
}

/* Returns whether to go on. If not, it may have set *yield_ms as give_way_decide() returns it. */
static bool launch_next(Server *server, int64_t *yield_ms, Error **err)
{
    g_autoptr(GArray) heads = schedule_heads(server);

    if (heads->len == 0)
        return false;

    g_autoptr(Allocator) allocator = schedule_allocator(server);
    g_auto(Assignment) given = {0};

    schedule_prepare(server, allocator, heads);
    heed_notice(server, heads);

    const PendingJob *next = pick(server, allocator, heads, &given);
    g_autoptr(GArray) front = NULL;

    if (!next && allocator->fairness.backfill && !server->notice_at &&
        is_anything_kept(allocator, heads)) {
        front = store_list_front(server->store, heads, NULL);
        next = backfill(server, allocator, heads, front, &given);
    }
    if (!next) {
        *yield_ms = give_way_decide(server, allocator, heads);
        schedule_make_way(server, allocator, heads);
        watch_resources(server, allocator, heads);
        return false;
    }

    g_autoptr(Job) job = store_load(server->store, next->job_id);

    if (!job || !launch(server, allocator, job, &given, err))
        return false;
    fair_share_note_start(server->store, allocator, next);
    return true;
}

/* Returns how many jobs have left the line. */
static int launch_all(Server *server, int64_t *yield_ms)
{
    g_autoptr(Error) trouble = NULL;
    int starts = 0;

    if (server->paused || !server->is_scanned)
        return 0;
    if (!server->unconfigured || server_reload_config(server, &trouble))
        while (starts < MAX_STARTS_AT_ONCE && launch_next(server, yield_ms, &trouble))
            starts++;
    if (trouble)
        dispatch_pause(server, trouble);
    else if (starts == MAX_STARTS_AT_ONCE)
        dispatch_in(server, 0);
    else if (server->lacks_account)
        dispatch_in(server, PAUSE_MS);
    server->lacks_account = false;
    return starts;
}

/* A container or a mount would go stale, and a large gang would take up too many processes. */
static bool can_stand_by(const Job *job)
{
    return !job->spec->tpu_name && job->spec->hosts <= MAX_STANDBY_HOSTS &&
           !job->spec->container.image && !job->spec->job_dir;
}

/* With its inits already waiting, the first in line needs only the commit to start. */
static void choose_standby(Server *server, Allocator *allocator, const GArray *heads)
{
    const PendingJob *first = heads->len ? &g_array_index(heads, PendingJob, 0) : NULL;
    g_autoptr(Job) job = first && !first->is_unready && !server->paused && server->is_scanned
                             ? store_load(server->store, first->job_id)
                             : NULL;
    g_auto(Assignment) given = {0};

    if (job && job->need->hosts)
        schedule_add_hosts(server, allocator, pool_of_need(job->need));
    if (!job || !can_stand_by(job) || !forecast_assignment(allocator, first, &given)) {
        attempts_drop_standby(server->attempts);
        return;
    }

    g_auto(JobTask) task = next_task(server, allocator, job, &given);
    g_autoptr(json_t) key = standby_key(&task);

    task.guesses_devices = task.devices && *task.devices;
    if (!attempts_has_standby(server->attempts, key) &&
        job_task_load(&task, server->store, job, NULL))
        attempts_prepare_standby(server->attempts, key, &task);
}

static gboolean on_idle(void *data)
{
    Server *server = data;
    g_autoptr(GArray) heads = schedule_heads(server);
    g_autoptr(Allocator) allocator = schedule_allocator(server);

    server->look_ahead_source = 0;
    watch_resources(server, allocator, heads);
    choose_standby(server, allocator, heads);
    store_end(server->store, NULL);
    workers_replenish(server->workers);
    files_replenish(server->home);
    return G_SOURCE_REMOVE;
}

/* Does beforehand, when the daemon is next idle, what it can of the work of the next start. */
static void look_ahead(Server *server)
{
    if (!server->look_ahead_source)
        server->look_ahead_source = g_idle_add(on_idle, server);
}

void dispatch_refuse_job(Server *server, int64_t job_id, const Error *why)
{
    g_hash_table_insert(server->refusals, g_memdup2(&job_id, sizeof job_id), error_copy(why));
}

static void fail_refused(void *job_id, void *why, void *store)
{
    g_autoptr(Job) job = store_load(store, *(int64_t *)job_id);

    if (job && job_is_in_line(job))
        queue_abandon(store, job, why);
}

static void announce_commit(Server *server)
{
    g_autoptr(GArray) changed = store_take_changed(server->store);

    for (guint i = 0; i < changed->len; i++)
        server_announce(server, SERVER_JOB_CHANGED, id_at(changed, i));
    server_announce(server, SERVER_COMMITTED, 0);
    store_end(server->store, NULL);
}

static gboolean on_resume(void *data)
{
    Server *server = data;

    server->resume_timer = 0;
    dispatch(server);
    return G_SOURCE_REMOVE;
}

/* A timer stands still while the machine sleeps, so the clock is asked at each dispatch. Returns
 * when the next is over, or 0. */
static int64_t end_pauses(Server *server)
{
    int64_t now_ms = wall_clock_ms();
    int64_t due_ms = store_next_resume_ms(server->store);

    if (!due_ms || (due_ms > now_ms && due_ms <= now_ms + RERUN_MAX_PAUSE_MS))
        return due_ms;
    rerun_end_pauses(server->store, now_ms);
    return store_next_resume_ms(server->store);
}

/* A time of 0 is none. */
static int64_t sooner(int64_t a_ms, int64_t b_ms)
{
    return a_ms && b_ms ? MIN(a_ms, b_ms) : a_ms + b_ms;
}

static void set_resume_timer(Server *server, int64_t due_ms)
{
    g_clear_handle_id(&server->resume_timer, g_source_remove);
    if (due_ms)
        server->resume_timer =
            g_timeout_add(CLAMP(due_ms - wall_clock_ms() + 1, MIN_RESUME_MS, RERUN_MAX_PAUSE_MS),
                          on_resume, server);
}

/* The log of a notification is also the proof that it was sent, and these jobs will end again. */
static void forget_notifications(Server *server)
{
    const GArray *ids = store_revived(server->store);

    for (guint i = 0; i < ids->len; i++) {
        g_autofree char *log = files_notify_log(server->home, id_at(ids, i));

        unlink(log);
    }
}

bool dispatch_commit(Server *server, Error **err)
{
    g_autoptr(Error) false_start = NULL;
    g_autoptr(Error) failure = NULL;

    server->is_dispatch_due = false;
    state_lock_check(server->lock);
    store_begin(server->store);
    if (!attempts_conclude(server->attempts, &false_start))
        dispatch_pause(server, false_start);
    g_hash_table_foreach(server->refusals, fail_refused, server->store);

    int64_t resume_ms = end_pauses(server);
    int64_t yield_ms = 0;
    int64_t room_ms = server->paused ? 0 : cluster_room_decide(server);
    int starts = launch_all(server, &yield_ms);
    bool committed = store_commit(server->store, &failure);

    set_resume_timer(server, sooner(resume_ms, sooner(room_ms, yield_ms)));
    attempts_settle(server->attempts, committed);
    if (committed)
        forget_notifications(server);
    store_end(server->store, NULL);
    if (!committed) {
        dispatch_pause(server, failure);
        if (err)
            *err = g_steal_pointer(&failure);
        return false;
    }
    g_hash_table_remove_all(server->refusals);
    if (!server->paused)
        g_clear_pointer(&server->trouble, error_free);
    give_way_warn(server);
    if (starts == 0)
        look_ahead(server);
    announce_commit(server);
    return true;
}

void dispatch(Server *server)
{
    dispatch_commit(server, NULL);
}

void dispatch_on_event(void *data, ServerEvent event, int64_t job_id G_GNUC_UNUSED)
{
    Server *server = data;

    /* Any sooner, looking ahead would slow the command's start. */
    if (event == SERVER_ATTEMPT_RUNNING)
        look_ahead(server);
    else if (event == SERVER_ATTEMPT_DECIDED && server->has_batch)
        server->is_dispatch_due = true;
    else if (event == SERVER_ATTEMPT_DECIDED)
        dispatch(server);
}
