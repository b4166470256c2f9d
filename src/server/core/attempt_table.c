#include "server/core/attempt_table.h"

#include "job/places.h"
#include "notice/metadata.h"
#include "queue/queue.h"
#include "server/core/files.h"

/* Each pauses the queue for a second. After these, the fault is taken to be the job's. */
enum {
    MAX_FALSE_STARTS = 10
};

struct AttemptTable {
    Server *server;
    GHashTable *by_job;
    GHashTable *false_starts; /* by job: attempts in a row that never began */
    ActiveAttempt *standby;
    json_t *standby_key;
    /* Within a dispatch. */
    GPtrArray *concluded;
    GPtrArray *prepared;
    GPtrArray *successors;
};

static void enter(ActiveAttempt *attempt)
{
    g_hash_table_replace(attempt->server->attempts->by_job, &attempt->job_id, attempt);
}

ActiveAttempt *attempts_find(const AttemptTable *attempts, int64_t job_id)
{
    return g_hash_table_lookup(attempts->by_job, &job_id);
}

static void on_journal(const char *name, void *data)
{
    AttemptTable *attempts = data;
    int64_t job_id = files_job_of(name);
    ActiveAttempt *attempt = attempts_find(attempts, job_id);
    bool has_news = attempt && attempt_catch_up(attempt);

    if (job_id == 0) {
        g_autoptr(GList) all = g_hash_table_get_values(attempts->by_job);

        for (GList *one = all; one; one = one->next)
            has_news |= attempt_catch_up(one->data);
    }
    if (has_news)
        server_announce(attempts->server, SERVER_ATTEMPT_DECIDED, 0);
}

static bool recover_all(Server *server, Error **err)
{
    Store *store = server->store;
    g_autoptr(GArray) ids = store_list_active(store);

    for (guint i = 0; i < ids->len; i++) {
        g_autoptr(Job) job = store_load(store, id_at(ids, i));
        g_autoptr(StoredAttempt) stored =
            job ? store_load_attempt(store, job->id, job->attempts) : NULL;
        ActiveAttempt *attempt = stored ? attempt_recover(server, job, stored, err) : NULL;

        if (attempt)
            enter(attempt);
        else if (stored)
            return false;
    }
    return store_end(store, err);
}

bool attempts_open(Server *server, Error **err)
{
    AttemptTable *attempts = server->attempts = g_new(AttemptTable, 1);
    FileWatch *journals = file_watch_new(server->home, PLACE_JOURNALS, on_journal, attempts, err);

    *attempts = (AttemptTable){
        .server = server,
        .by_job = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, attempt_free),
        .false_starts = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .concluded = g_ptr_array_new(),
        .prepared = g_ptr_array_new(),
        .successors = g_ptr_array_new()};
    return journals && file_watch_switch(journals, true, err) && recover_all(server, err);
}

const Journal *attempts_journal(const AttemptTable *attempts, int64_t job_id)
{
    const ActiveAttempt *attempt = attempts_find(attempts, job_id);

    return attempt ? &attempt->journal : NULL;
}

GPtrArray *attempts_list_unplaced(const AttemptTable *attempts)
{
    GPtrArray *unplaced = g_ptr_array_new();
    GHashTableIter all;
    ActiveAttempt *attempt;

    g_hash_table_iter_init(&all, attempts->by_job);
    while (g_hash_table_iter_next(&all, NULL, (void **)&attempt))
        if (attempt->is_remote && !attempt->journal.placed && !attempt->journal.ended)
            g_ptr_array_add(unplaced, attempt);
    return unplaced;
}

static Outcome explain_false_start(const Journal *journal)
{
    Outcome outcome = outcome_new(CAUSE_SETUP, NO_RANK);

    outcome_explain(&outcome, "see the log that `chipq server status` names",
                    "a worker ended before the command could start");
    return journal->failed && *journal->failure.detail ? journal->failure : outcome;
}

/* However it has ended then, but for a stop or a loss of results. It is as free as a preemption,
 * and as limited. */
static Outcome requeued(Outcome outcome)
{
    Outcome asked = outcome_new(CAUSE_PREEMPTION, NO_RANK);

    outcome_explain(&asked, "", "its script has called scontrol requeue");
    asked.has_progressed = outcome.has_progressed;
    return outcome.cause == CAUSE_STOP || outcome.cause == CAUSE_FETCH ? outcome : asked;
}

/* Its worker knows only that it was told to end, as for a stop. */
static bool has_left_results_behind(const Journal *journal, const Job *job)
{
    return job->displaced_by && !job->stop_requested && journal->unfetched.cause != CAUSE_NONE &&
           journal->outcome.cause == CAUSE_PREEMPTION && !*journal->outcome.noticed_at;
}

static Outcome explain_left_behind(const Outcome *unfetched)
{
    Outcome outcome = outcome_new(CAUSE_FETCH, unfetched->rank);

    outcome_explain(&outcome, unfetched->remedy, "gave way, but %s", unfetched->detail);
    return outcome;
}

/* A fault of the host would fail the whole queue in no time, so it is waited out for a while. */
static Outcome final_outcome(const ActiveAttempt *attempt, const Job *job, Error **err)
{
    GHashTable *false_starts = attempt->server->attempts->false_starts;
    int count = GPOINTER_TO_INT(g_hash_table_lookup(false_starts, &attempt->job_id)) + 1;

    g_hash_table_remove(false_starts, &attempt->job_id);
    if (has_left_results_behind(&attempt->journal, job))
        return explain_left_behind(&attempt->journal.unfetched);
    if (attempt->journal.wants_requeue)
        return requeued(attempt->journal.outcome);
    if (attempt->journal.outcome.cause == CAUSE_UNPLACED)
        return outcome_new(CAUSE_NONE, attempt->journal.outcome.rank);
    if (attempt->journal.outcome.cause != CAUSE_NONE || attempt->is_recovered)
        return attempt->journal.outcome;

    Outcome fault = explain_false_start(&attempt->journal);

    if (count > MAX_FALSE_STARTS)
        return fault;
    g_hash_table_insert(false_starts, g_memdup2(&attempt->job_id, sizeof attempt->job_id),
                        GINT_TO_POINTER(count)); /* NOLINT(performance-no-int-to-ptr) */
    if (!*err)
        *err = error_copy(&(Error){ERROR_SYSTEM, fault.detail, fault.remedy, NULL});
    return attempt->journal.outcome;
}

/* On a shared queue, a job's own GCE_METADATA_HOST must not keep everybody's from starting. */
static bool is_machines_notice(const Server *server, const Outcome *outcome)
{
    g_autofree char *own =
        *outcome->noticed_at && server->home->shared_dir
            ? metadata_locate_any(g_getenv(METADATA_VARIABLE), g_getenv("CHIPQ_SYSROOT"))
            : NULL;

    return *outcome->noticed_at &&
           (!server->home->shared_dir || g_strcmp0(own, outcome->noticed_at) == 0);
}

/* Once it runs, so that its use is counted; and again at its end. */
static void store_use(ActiveAttempt *attempt)
{
    const Journal *journal = &attempt->journal;
    Store *store = attempt->server->store;

    if (!attempt->is_remote || (!journal->ended && (attempt->is_use_stored || !journal->started)))
        return;

    g_autoptr(Job) job = store_load(store, attempt->job_id);
    g_autoptr(StoredAttempt) stored = store_load_attempt(store, attempt->job_id, attempt->number);

    if (!job || !stored)
        return;
    attempt_describe_remote(journal, job, stored);
    store_save_attempt(store, stored);
    attempt->is_use_stored = true;
}

/* It is running, so it waits in no line. It has the same handle, and is adopted like any other. */
static bool begin_successor(const ActiveAttempt *attempt, Job *job, Error **err)
{
    Server *server = attempt->server;
    g_autoptr(StoredAttempt) last = store_load_attempt(server->store, job->id, attempt->number);

    if (!last || *err)
        return false;

    StoredAttempt next = {job->id,
                          last->number + 1,
                          server->boot_id,
                          last->devices,
                          .runtime = last->runtime,
                          .handle = last->handle,
                          .started_ms = attempt->journal.ended_ms};
    ActiveAttempt *successor = attempt_recover(server, job, &next, err);

    if (!successor)
        return false;
    queue_pass_to_attempt(server->store, job, attempt->journal.outcome,
                          (const char *const *)attempt->journal.notes.items, &next);
    g_ptr_array_add(server->attempts->successors, successor);
    return true;
}

static gboolean conclude_if_ended(void *key G_GNUC_UNUSED, void *value, void *err)
{
    ActiveAttempt *attempt = value;
    Server *server = attempt->server;
    Store *store = server->store;

    store_use(attempt);
    if (!attempt->journal.ended)
        return false;

    g_autoptr(Job) job = store_load(store, attempt->job_id);

    if (job && attempt_awaits_tpu_check(attempt, job))
        return false;
    if (!attempt->is_remote && is_machines_notice(server, &attempt->journal.outcome)) {
        g_free(server->notice_at);
        server->notice_at = g_strdup(attempt->journal.outcome.noticed_at);
    }

    ActiveAttempt *urgent = job ? attempts_find(server->attempts, job->displaced_by) : NULL;

    if (urgent)
        urgent->room_ms = wall_clock_ms();
    server_announce(server, SERVER_ATTEMPT_ENDING, attempt->job_id);
    store_save_attempt_code(store, attempt->job_id, attempt->number, attempt->journal.code);
    files_save_stall_dump(server->home, attempt->job_id, attempt->number, &attempt->journal);
    if (job && attempt->is_remote && attempt->journal.outcome.has_successor) {
        if (!begin_successor(attempt, job, err))
            return false;
    } else if (job) {
        queue_end_attempt(store, job, final_outcome(attempt, job, err), attempt->journal.ended_ms,
                          (const char *const *)attempt->journal.notes.items);
    }
    g_ptr_array_add(server->attempts->concluded, attempt);
    return true;
}

static void drain(GPtrArray *list, void (*take)(ActiveAttempt *attempt))
{
    for (guint i = 0; i < list->len; i++)
        take(list->pdata[i]);
    g_ptr_array_set_size(list, 0);
}

bool attempts_conclude(AttemptTable *attempts, Error **err)
{
    g_hash_table_foreach_steal(attempts->by_job, conclude_if_ended, err);
    /* If nothing is committed, the earlier ones take their places back. */
    drain(attempts->successors, enter);
    return !*err;
}

bool attempts_prepare(AttemptTable *attempts, const Task *task, Error **err)
{
    if (attempts->standby && attempts->standby->job_id == task->job_id)
        attempts_drop_standby(attempts);

    ActiveAttempt *attempt = attempt_prepare(attempts->server, task, err);

    if (attempt)
        g_ptr_array_add(attempts->prepared, attempt);
    return attempt != NULL;
}

bool attempts_has_standby(const AttemptTable *attempts, const json_t *key)
{
    return attempts->standby && attempts->standby->worker && json_equal(attempts->standby_key, key);
}

static void cancel(ActiveAttempt *attempt)
{
    unlink(attempt->path);
    attempt_free(attempt);
}

void attempts_drop_standby(AttemptTable *attempts)
{
    g_clear_pointer(&attempts->standby, cancel);
}

void attempts_prepare_standby(AttemptTable *attempts, json_t *key, const Task *task)
{
    attempts_drop_standby(attempts);
    json_decref(attempts->standby_key);
    attempts->standby_key = json_incref(key);
    attempts->standby = attempt_prepare(attempts->server, task, NULL);
    if (attempts->standby)
        attempts->standby->is_standby = true;
}

void attempts_use_standby(AttemptTable *attempts, char **devices)
{
    if (devices && *devices)
        worker_assign(attempts->standby->worker, devices);
    attempts->standby->is_standby = false;
    g_ptr_array_add(attempts->prepared, g_steal_pointer(&attempts->standby));
}

static void start(ActiveAttempt *attempt)
{
    attempt_go(attempt);
    enter(attempt);
}

static void forget(ActiveAttempt *attempt)
{
    const ActiveAttempt *next = attempts_find(attempt->server->attempts, attempt->job_id);

    /* One that never began has passed its number on, and the name of its journal with it. */
    if (!next || next->number != attempt->number)
        unlink(attempt->path);
    attempt_free(attempt);
}

void attempts_settle(AttemptTable *attempts, bool committed)
{
    drain(attempts->prepared, committed ? start : cancel);
    drain(attempts->concluded, committed ? forget : enter);
}
