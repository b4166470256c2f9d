#include "server/core/attempt.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/channel.h"
#include "base/text.h"
#include "job/places.h"
#include "queue/sched/capacity.h"
#include "rt/clock.h"
#include "server/core/files.h"
#include "server/core/state_lock.h"
#include "server/core/tasks.h"
#include "server/core/users.h"

enum {
    ADOPTION_PAUSE_MS = 1000
};

void attempt_free(void *data)
{
    ActiveAttempt *attempt = data;

    g_clear_handle_id(&attempt->adoption_timer, g_source_remove);
    g_clear_pointer(&attempt->worker, worker_release);
    journal_clear(&attempt->journal);
    close_fd(&attempt->fd);
    g_free(attempt->path);
    g_free(attempt);
}

/* Opens the attempt's journal, which is emptied first if it is to be fresh. */
static ActiveAttempt *attempt_new(Server *server, int64_t job_id, int number, int hosts, bool fresh,
                                  Error **err)
{
    g_autoptr(ActiveAttempt) attempt = g_new(ActiveAttempt, 1);

    *attempt = (ActiveAttempt){.server = server,
                               .job_id = job_id,
                               .number = number,
                               .path = place_of_journal(server->home->state_dir, job_id, number)};
    journal_init(&attempt->journal, hosts);
    if (fresh)
        files_renew(server->home, attempt->path);
    attempt->fd = files_open(attempt->path, err);
    return attempt->fd < 0 ? NULL : g_steal_pointer(&attempt);
}

/* It is to begin, to take note of a stop, or to conclude what has no process left. */
static bool is_owed_line(const ActiveAttempt *attempt)
{
    const Journal *journal = &attempt->journal;
    bool is_decided = journal->failed || journal->succeeded == journal->hosts;
    int gone = 0;

    while (gone < journal->hosts && journal->ranks[gone].gone)
        gone++;
    return !journal->ended &&
           (!journal->begun || (attempt->interrupted && !is_decided) ||
            (gone == journal->hosts && !attempt->is_remote && !journal->activity));
}

static void review_worker(ActiveAttempt *attempt)
{
    if (attempt->worker)
        worker_expect(attempt->worker, is_owed_line(attempt));
}

void attempt_go(ActiveAttempt *attempt)
{
    attempt->begun_ms = wall_clock_ms();
    worker_go(attempt->worker);
    review_worker(attempt);
}

bool attempt_catch_up(ActiveAttempt *attempt)
{
    Server *server = attempt->server;
    bool was_running = attempt->journal.started == attempt->journal.hosts;
    bool was_placed = attempt->journal.placed;
    bool was_fetching = journal_only_fetches(&attempt->journal);
    bool was_stuck = attempt->journal.stuck != NULL;
    bool was_kept_waiting = attempt->journal.waiting.remedy != NULL;
    bool was_stranded = attempt->journal.is_stranded;
    Crowding crowding = attempt->journal.crowding;

    journal_update(&attempt->journal, attempt->fd);
    review_worker(attempt);
    if (!was_running && attempt->journal.started == attempt->journal.hosts)
        server_announce(server, SERVER_ATTEMPT_RUNNING, 0);
    server_announce(server, SERVER_JOB_PROGRESSED, attempt->job_id);
    return attempt->journal.ended || attempt->journal.placed != was_placed ||
           attempt->journal.crowding != crowding || attempt->journal.is_stranded != was_stranded ||
           (attempt->is_remote && !was_running && attempt->journal.started > 0) ||
           (attempt->journal.waiting.remedy && !was_kept_waiting) ||
           (attempt->journal.stuck && !was_stuck) ||
           journal_only_fetches(&attempt->journal) != was_fetching;
}

static void copy_hosts(const Journal *journal, StoredAttempt *stored)
{
    g_clear_pointer(&stored->hosts, g_strfreev);
    for (int rank = 0; rank < journal->hosts; rank++)
        if (journal->ranks[rank].host)
            strv_append(&stored->hosts, journal->ranks[rank].host);
}

/* The times are the nodes' own, since this machine may hear of a start or an end much later. */
void attempt_describe_remote(const Journal *journal, const Job *job, StoredAttempt *stored)
{
    g_autoptr(Resources) used = spec_need(job->spec);

    g_free(stored->cluster_id);
    stored->cluster_id = g_strdup(journal->cluster_id);
    /* Those that chipq has chosen keep the names that they have in their pool. */
    if (!job->need->hosts)
        copy_hosts(journal, stored);
    if (journal->started == 0 || !pool_of_need(job->need))
        return;
    resources_set(used, job->need->items[0].name, AMOUNT_ONE);
    g_free(stored->used);
    stored->used = resources_encode(used);
    stored->used_from_ms = journal->started_ms;
    stored->used_to_ms = journal->exited >= journal->started ? journal->exited_ms : 0;
}

static gboolean adopt(void *data);

/* Sends a worker to an attempt that has none, until one stays. */
static void adopt_soon(ActiveAttempt *attempt)
{
    attempt->adoption_timer =
        g_timeout_add(attempt->adoptions++ ? ADOPTION_PAUSE_MS : 0, adopt, attempt);
}

static void tell_to_stop(ActiveAttempt *attempt)
{
    if (attempt->interrupted && attempt->worker) {
        worker_signal(attempt->worker, attempt->is_remote ? WORKER_SIGNAL_STOP : SIGTERM);
        worker_signal(attempt->worker, SIGCONT);
    }
    review_worker(attempt);
}

void attempt_interrupt(ActiveAttempt *attempt)
{
    if (attempt->interrupted)
        return;
    attempt->interrupted = true;
    tell_to_stop(attempt);
}

void attempt_withdraw(ActiveAttempt *attempt)
{
    if (attempt->is_remote && attempt->worker)
        worker_signal(attempt->worker, WORKER_SIGNAL_WITHDRAW);
}

/* One that has yet to hand the job over may not be listening. */
void attempt_note_reader(ActiveAttempt *attempt)
{
    if (!attempt->journal.handed || !attempt->worker ||
        now_ms() < attempt->reader_ms + WORKER_READER_MS / 2)
        return;
    attempt->reader_ms = now_ms();
    worker_signal(attempt->worker, WORKER_SIGNAL_READER);
}

void attempt_abandon(ActiveAttempt *attempt)
{
    if (!attempt->is_remote && !attempt->journal.stuck)
        return;

    Outcome outcome = outcome_new(CAUSE_STOP, NO_RANK);
    g_autofree char *note =
        attempt->is_remote
            ? g_strdup("it was abandoned, and may still run; `chipq show` says where to end it")
            : g_strdup_printf("its resources were released while %s lived on",
                              attempt->journal.stuck);

    g_clear_handle_id(&attempt->adoption_timer, g_source_remove);
    journal_note(attempt->fd, "%s", note);
    journal_ended(attempt->fd, &outcome);
    if (attempt->worker)
        worker_signal(attempt->worker, SIGKILL);
}

bool attempt_awaits_tpu_check(const ActiveAttempt *attempt, const Job *job)
{
    const Journal *journal = &attempt->journal;
    Cause cause = journal->outcome.cause;

    return journal->ended && journal->tpu && !attempt->is_tpu_checked && !job->stop_requested &&
           !outcome_is_success(&journal->outcome) &&
           (cause == CAUSE_EXIT || cause == CAUSE_SIGNAL || cause == CAUSE_STALL);
}

static void on_worker_gone(void *data)
{
    ActiveAttempt *attempt = data;

    g_clear_pointer(&attempt->worker, worker_release);
    if (attempt->is_standby) {
        unlink(attempt->path);
        return;
    }

    bool has_news = attempt_catch_up(attempt);

    if (!attempt->journal.ended)
        adopt_soon(attempt);
    if (has_news)
        server_announce(attempt->server, SERVER_ATTEMPT_DECIDED, 0);
}

/* Takes the worker, and sends another if it dies before the attempt has ended. */
static void follow_worker(ActiveAttempt *attempt, Worker *worker)
{
    attempt->worker = worker;
    worker_on_exit(worker, on_worker_gone, attempt);
}

/* The worker is named in the journal before it has its task, so that the next daemon finds it. */
static bool assign_worker(ActiveAttempt *attempt, const Task *task, const GArray *fds, Error **err)
{
    Worker *worker = workers_take(attempt->server->workers, task, err);

    if (!worker)
        return false;
    follow_worker(attempt, worker);
    if (!journal_worker(attempt->fd, worker_id(attempt->worker)))
        fail_errno(err, "cannot write to %s", attempt->path);
    else if (worker_send(attempt->worker, task, fds, err))
        return true;
    g_clear_pointer(&attempt->worker, worker_release);
    return false;
}

static bool add_files(GArray *fds, const ActiveAttempt *attempt, bool is_new, Error **err)
{
    const Home *home = attempt->server->home;

    if (!files_add(fds, attempt->path, err))
        return false;
    if (flock(g_array_index(fds, int, 0), LOCK_EX | LOCK_NB) < 0)
        return fail_errno(err, "cannot lock %s", attempt->path);
    for (int rank = 0; rank < attempt->journal.hosts; rank++) {
        g_autofree char *log = files_log(home, attempt->job_id, attempt->number, rank);

        if (is_new)
            files_renew(home, log);
        if (!files_add(fds, log, err))
            return false;
    }
    return true;
}

char *tpu_fingerprint(const json_t *found)
{
    g_autoptr(json_t) parts =
        json_pack("[O?, O?]", json_object_get(found, "id"), json_object_get(found, "endpoints"));
    g_autofree char *text = json_format(parts);

    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

ActiveAttempt *attempt_prepare(Server *server, const Task *task, Error **err)
{
    g_autoptr(ActiveAttempt) attempt =
        attempt_new(server, task->job_id, task->attempt, (int)task->spec->hosts, true, err);
    g_autoptr(GArray) fds = fd_list_new();
    g_autofree char *tpu = task->tpu ? tpu_fingerprint(task->tpu) : NULL;

    if (attempt && !(journal_reserve(attempt->fd, attempt->journal.hosts) &&
                     (!tpu || journal_tpu(attempt->fd, tpu)))) {
        fail_errno(err, "cannot write to %s", attempt->path);
        return NULL;
    }
    if (!attempt || !add_files(fds, attempt, true, err) || !assign_worker(attempt, task, fds, err))
        return NULL;
    attempt->is_remote = task->engine->is_remote;
    return g_steal_pointer(&attempt);
}

static bool send_adopter(ActiveAttempt *attempt, Error **err)
{
    Server *server = attempt->server;
    g_autoptr(Job) job = store_load(server->store, attempt->job_id);
    g_autoptr(StoredAttempt) stored =
        store_load_attempt(server->store, attempt->job_id, attempt->number);
    g_autoptr(GArray) fds = fd_list_new();

    if (!store_end(server->store, err) ||
        !(attempt->is_remote ? add_files(fds, attempt, false, err)
                             : files_add(fds, attempt->path, err)))
        return false;

    g_autoptr(json_t) handle = attempt->is_remote ? json_loads(stored->handle, 0, NULL) : NULL;
    g_auto(JobTask) task = job_task_new(server, TASK_ADOPT, job, attempt->number);

    /* Its pool may have been changed or removed since. */
    if (attempt->is_remote)
        task.engine = engine_kind_find(stored->runtime);
    task.handle = handle;
    task.has_begun = attempt->journal.begun;
    /* That is how its runtime and its buckets are reached, but it must be seen out in any case. */
    job_task_load(&task, server->store, job, NULL);
    store_end(server->store, NULL);
    return assign_worker(attempt, &task, fds, err);
}

static gboolean adopt(void *data)
{
    ActiveAttempt *attempt = data;
    g_autoptr(Error) error = NULL;

    attempt->adoption_timer = 0;
    state_lock_check(attempt->server->lock);
    server_log("job %" PRId64 " has lost its worker; sending another", attempt->job_id);
    if (!send_adopter(attempt, &error)) {
        server_log("%s", error->message);
        adopt_soon(attempt);
    }
    tell_to_stop(attempt);
    return G_SOURCE_REMOVE;
}

/* It may have begun, whatever its journal says. Only a container or a cache can be left. */
static void write_off_after_reboot(ActiveAttempt *attempt, const Spec *spec)
{
    Journal *journal = &attempt->journal;
    Outcome outcome = journal_outcome(journal);
    Outcome lost = outcome_lost("the machine rebooted while it was running");

    if (spec_needs_staging(spec) && journal_reboot(attempt->fd) &&
        journal_failure(attempt->fd, &lost)) {
        adopt_soon(attempt);
        return;
    }
    if (outcome.cause == CAUSE_NONE || (outcome.cause == CAUSE_LOST_HOST && !*outcome.detail))
        outcome = lost;
    journal->outcome = outcome;
    journal->ended = true;
    journal->ended_ms = wall_clock_ms();
}

/* Its result can no longer be known, but it must be dead before its resources are handed on. */
static void replace_lost_journal(ActiveAttempt *attempt)
{
    Outcome outcome =
        outcome_lost("its record was deleted from the state directory while it was running");

    journal_begun(attempt->fd);
    journal_failure(attempt->fd, &outcome);
    adopt_soon(attempt);
}

/* For a remote attempt, whose worker may be of any boot since the attempt's own. */
static bool is_supervised(const ActiveAttempt *attempt)
{
    return flock(attempt->fd, LOCK_EX | LOCK_NB) < 0 || flock(attempt->fd, LOCK_UN) < 0;
}

static bool read_recovered_journal(ActiveAttempt *attempt, Error **err)
{
    journal_update(&attempt->journal, attempt->fd);
    if (attempt->journal.version <= PROTO_VERSION)
        return true;
    fail(err, ERROR_CONFLICT, "%s has format %" PRId64 ", and this chipq knows formats up to %d",
         attempt->path, attempt->journal.version, PROTO_VERSION);
    return error_remedy(err, "use the newer chipq that wrote it, until that job has ended");
}

/* The line that says "begun" may be among those lost, and an attempt must not run twice. */
static void mend_truncated_journal(ActiveAttempt *attempt)
{
    g_autofree char *log = files_log(attempt->server->home, attempt->job_id, attempt->number, 0);
    struct stat status;
    bool has_output = stat(log, &status) == 0 && status.st_size > 0;

    if (!attempt->journal.begun && (attempt->journal.is_cut_short || has_output))
        journal_begun(attempt->fd);
    journal_update(&attempt->journal, attempt->fd);
}

static void rejoin_worker(ActiveAttempt *attempt, const Job *job)
{
    Server *server = attempt->server;
    Worker *worker =
        workers_find(server->workers, attempt->journal.worker, user_of(server, job->owner)->uid);

    if (!worker) {
        adopt_soon(attempt);
        return;
    }
    follow_worker(attempt, worker);
    tell_to_stop(attempt);
}

static void resume(ActiveAttempt *attempt, const Job *job, const StoredAttempt *stored)
{
    Server *server = attempt->server;
    bool is_of_other_boot = g_strcmp0(stored->boot_id, server->boot_id) != 0;

    if (attempt->journal.ended)
        return;
    mend_truncated_journal(attempt);
    if (attempt->is_remote && !is_supervised(attempt)) {
        if (is_of_other_boot)
            journal_reboot(attempt->fd);
        if (attempt->journal.worker.pid == 0)
            journal_begun(attempt->fd);
        adopt_soon(attempt);
    } else if (is_of_other_boot && !attempt->is_remote) {
        write_off_after_reboot(attempt, job->spec);
    } else if (attempt->journal.worker.pid == 0) {
        replace_lost_journal(attempt);
    } else {
        rejoin_worker(attempt, job);
    }
}

ActiveAttempt *attempt_recover(Server *server, const Job *job, const StoredAttempt *stored,
                               Error **err)
{
    g_autoptr(ActiveAttempt) attempt =
        attempt_new(server, job->id, stored->number, (int)job->spec->hosts, false, err);

    if (!attempt || !read_recovered_journal(attempt, err))
        return NULL;
    attempt->is_remote = stored->handle != NULL;
    attempt->is_recovered = true;
    attempt->begun_ms = stored->started_ms;
    attempt->interrupted = job->stop_requested;
    resume(attempt, job, stored);
    return g_steal_pointer(&attempt);
}
