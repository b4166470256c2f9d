#include "engine/cluster/results.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/home.h"
#include "base/json.h"
#include "base/spawn.h"
#include "base/tree.h"
#include "base/units.h"
#include "engine/cluster/remote.h"
#include "engine/cluster/report.h"
#include "job/places.h"
#include "launch/results.h"
#include "proto/results.h"
#include "rt/clock.h"
#include "rt/complaint.h"
#include "rt/fd.h"

/* In an attempt's directory: its hosts wait with results. */
#define WAITING "waiting"

enum {
    SLOTS = 8, /* for the fetches that can wait, of all of an owner's jobs */
    PIPE_SIZE = 1024 * 1024,
    /* A job that is always writing is fetched from less often as it gets older. */
    MIN_PAUSE_MS = 5000,
    MAX_PAUSE_MS = 60 * 1000,
    AGE_PER_PAUSE = 20,
    /* For a transfer's last words, which may come after those of its rank. */
    LAST_WORDS_MS = 10 * 1000,
    /* The first few are usual while a host starts or ends. */
    QUIET_FAILURES = 3,
};

typedef struct {
    /* While one runs. */
    Subprocess local; /* chipq-archive */
    Subprocess way_in;
    int local_fd; /* its pidfd */
    guint source;
    int slot;
    ResultsState started_in;
    int64_t closed_ms; /* when its rank was first seen closed, or 0 */

    ResultsState state; /* at the last step */
    int failures;       /* in a row, like the next */
    int holds;
    int64_t due_ms;
    Error *trouble; /* ERROR_TOO_LARGE if it is for a limit */
    bool is_noted;
} ResultTransfer;

struct ResultTransfers {
    ClusterRun *cluster;
    void (*wake)(void *cluster);
    char *name; /* the attempt's, on its cluster */
    char *directory;
    int64_t opened_ms;
    ResultTransfer *ranks;
};

static char *directory_of(const Task *task, const char *name)
{
    g_autofree char *spools = place_of_job(task->state_dir, PLACE_SPOOLS, task->job_id);

    return g_build_filename(spools, name, NULL);
}

json_t *results_find_waiting(const Task *task)
{
    const char *name = remote_handle_get(task->handle, "job");
    g_autofree char *directory = name ? directory_of(task, name) : NULL;
    g_autofree char *mark = name ? g_build_filename(directory, WAITING, NULL) : NULL;
    json_t *handle = mark && access(mark, F_OK) == 0 ? json_deep_copy(task->handle) : NULL;

    json_object_set_new(handle, HANDLE_REFETCHES, json_true());
    return handle;
}

ResultTransfers *results_open(ClusterRun *cluster, const json_t *handle, void (*wake)(void *))
{
    const Run *run = cluster->run;
    const char *name = remote_handle_get(handle, "job");

    if (!launch_has_remote_results(run->task) || cluster->facts.is_foreign || !name)
        return NULL;

    ResultTransfers *transfers = g_new(ResultTransfers, 1);

    *transfers = (ResultTransfers){cluster,        wake,
                                   g_strdup(name), directory_of(run->task, name),
                                   now_ms(),       g_new0(ResultTransfer, run->journal.hosts)};
    return transfers;
}

static bool is_running(const ResultTransfer *transfer)
{
    return transfer->source != 0;
}

static void stop(ResultTransfer *transfer)
{
    g_clear_handle_id(&transfer->source, g_source_remove);
    subprocess_kill(&transfer->local);
    subprocess_kill(&transfer->way_in);
    close_fd(&transfer->local_fd);
    close_fd(&transfer->slot);
}

void results_close(ResultTransfers *transfers)
{
    for (int rank = 0; transfers && rank < transfers->cluster->run->journal.hosts; rank++) {
        if (is_running(&transfers->ranks[rank]))
            stop(&transfers->ranks[rank]);
        g_clear_pointer(&transfers->ranks[rank].trouble, error_free);
    }
    if (!transfers)
        return;
    g_free(transfers->ranks);
    g_free(transfers->directory);
    g_free(transfers->name);
    g_free(transfers);
}

/* A hundred jobs that all have news would otherwise start a hundred clients of the cluster. */
static int take_slot(const Task *task)
{
    for (int i = 0; i < SLOTS; i++) {
        g_autofree char *path = g_strdup_printf("%s/" PLACE_CACHE "/fetch.%d", task->state_dir, i);
        AUTO_FD fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            return g_steal_fd(&fd);
    }
    return -1;
}

static gboolean on_exit_of_local(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED,
                                 void *data)
{
    const ResultTransfers *transfers = data;

    transfers->wake(transfers->cluster);
    return G_SOURCE_CONTINUE;
}

/* The command of this machine's end. */
static Strings archive_argv(const ResultTransfers *transfers, const char *program, int rank,
                            bool restores)
{
    const Run *run = transfers->cluster->run;
    g_autofree char *job_dir = launch_results_job_dir(run->task);
    g_autofree char *copy = launch_results_copy(run->task);
    g_autofree char *note = NULL;
    g_auto(GStrv) followed = restores ? launch_list_followed(run->task, &note) : NULL;
    Strings argv = {0};

    strings_add_all(&argv, (const char *[]){program, restores ? "restore" : "fetch", job_dir, copy,
                                            transfers->directory, NULL});
    strings_printf(&argv, "%d", rank);
    strings_add_all(&argv, (const char *const *)followed);
    if (!restores)
        strings_printf(&argv, "%" PRId64, launch_results_limit(run->task));
    if (note && rank == 0 && !strings_contain(&run->journal.notes, note))
        journal_note(run->journal_fd, "%s", note);
    return argv;
}

static bool start_processes(const ResultTransfers *transfers, int rank, bool restores, Error **err)
{
    const Run *run = transfers->cluster->run;
    ResultTransfer *transfer = &transfers->ranks[rank];
    g_autofree char *program = program_find("chipq-archive", err);
    g_autofree char *number = g_strdup_printf("%d", rank);
    AUTO_STRINGS local = archive_argv(transfers, program, rank, restores);
    AUTO_STRINGS way_in = journal_way_in(&run->journal, rank, false);
    int out[2] = {-1, -1};
    int back[2] = {-1, -1};
    bool has_pipes = program && pipe2(out, O_CLOEXEC) == 0 && pipe2(back, O_CLOEXEC) == 0;

    strings_add_all(&way_in, (const char *[]){restores ? "take-results" : "send-results",
                                              transfers->cluster->directory, number, NULL});
    fcntl(restores ? out[0] : back[0], F_SETPIPE_SZ, PIPE_SIZE);

    bool has_started =
        has_pipes &&
        subprocess_start(&transfer->way_in,
                         (Spawn){(const char **)way_in.items,
                                 (const char **)task_environment(run->task),
                                 .fds = (int[]){out[0], back[1], -1}, .dies_with_caller = true}) &&
        subprocess_start(&transfer->local,
                         (Spawn){(const char **)local.items, .fds = (int[]){back[0], out[1], -1},
                                 .dies_with_caller = true}) &&
        (transfer->local_fd = pid_open(transfer->local.pid)) >= 0;

    if (program && !has_started)
        fail_errno(err, "cannot start a transfer");
    for (int i = 0; i < 2; i++) {
        close_fd(&out[i]);
        close_fd(&back[i]);
    }
    return has_started;
}

static void note_failure(const ResultTransfers *transfers, int rank, Error *error)
{
    ResultTransfer *transfer = &transfers->ranks[rank];
    RankView *seen = &transfers->cluster->view.ranks[rank];

    g_clear_pointer(&transfer->trouble, error_free);
    transfer->trouble = error;
    transfer->due_ms = now_ms() + (error->code == ERROR_TOO_LARGE
                                       ? MAX_PAUSE_MS
                                       : backoff_ms(CLUSTER_BACKOFF, ++transfer->failures));
    seen->has_changed = true;
    if (transfer->started_in != RESULTS_FINAL)
        return;
    seen->is_refused = error->code == ERROR_TOO_LARGE;
    if (!seen->unfetchable_ms)
        seen->unfetchable_ms = now_ms();
}

static void start(const ResultTransfers *transfers, int rank, int slot)
{
    ResultTransfer *transfer = &transfers->ranks[rank];
    Error *error = NULL;

    transfer->local = transfer->way_in = SUBPROCESS_NONE;
    transfer->local_fd = -1;
    transfer->slot = slot;
    transfer->started_in = transfer->state;
    transfers->cluster->view.ranks[rank].has_changed = false;
    if (start_processes(transfers, rank, transfer->state == RESULTS_AWAITED, &error)) {
        transfer->source =
            g_unix_fd_add(transfer->local_fd, G_IO_IN, on_exit_of_local, (void *)transfers);
    } else {
        stop(transfer);
        note_failure(transfers, rank, error);
    }
}

static bool check_limits(const Task *task, const json_t *report, Error **err)
{
    g_autofree char *size = format_size(json_get_int(report, "size"));
    g_autofree char *limit = format_size(launch_results_limit(task));

    if (!json_get_int(report, "refused"))
        return true;
    if (json_get_int(report, "count") > RESULTS_MAX_FILES) {
        fail(err, ERROR_TOO_LARGE, "they are %" PRId64 " files, and chipq fetches at most %d",
             json_get_int(report, "count"), RESULTS_MAX_FILES);
        return error_remedy(err, "keep data sets out of the copy and the job directory");
    }
    fail(err, ERROR_TOO_LARGE, "they have %s, and the pool's results_limit is %s", size, limit);
    return error_remedy(err, "raise the pool's results_limit, and run `chipq server stop`");
}

/* Where the connection was lost, the way in knows why. It has ended by then, if it was well. */
static bool check_transfer(ResultTransfer *transfer, const json_t *report, Error **err)
{
    g_autofree char *complaint = complaint_read(transfer->way_in.errors);

    if (!report)
        fail(err, ERROR_BUSY, "nothing came for %ds", RESULTS_MAX_IDLE_S);
    else if (json_check_reply(report, err) && transfer->started_in == RESULTS_AWAITED && complaint)
        fail(err, ERROR_BUSY, "%s", complaint);
    if (*err && (*err)->code == ERROR_BUSY && complaint) {
        g_free((*err)->message);
        (*err)->message = g_steal_pointer(&complaint);
    }
    return !*err;
}

static void finish(const ResultTransfers *transfers, int rank)
{
    const Run *run = transfers->cluster->run;
    ResultTransfer *transfer = &transfers->ranks[rank];
    RankView *seen = &transfers->cluster->view.ranks[rank];
    AUTO_BUFFER text = {0};
    Error *error = NULL;

    buffer_read_file(&text, transfer->local.errors, 0);

    g_autoptr(json_t) report = text.len ? json_parse(text.data, text.len, NULL) : NULL;
    bool is_well =
        check_transfer(transfer, report, &error) && check_limits(run->task, report, &error);
    bool is_held = json_get_int(report, "held");

    stop(transfer);
    if (is_well || json_get_int(report, "received") > 0)
        seen->unfetchable_ms = transfer->failures = 0;
    if (json_has(report, "aside"))
        journal_note(run->journal_fd,
                     "%s may have been cut short, so its earlier version stays, and the new one "
                     "ends in " RESULTS_ASIDE_SUFFIX,
                     json_get_string(report, "aside"));
    if (!is_well) {
        note_failure(transfers, rank, error);
        return;
    }
    g_clear_pointer(&transfer->trouble, error_free);
    seen->has_changed |= is_held;
    transfer->holds = is_held ? transfer->holds + 1 : 0;
    transfer->due_ms = now_ms() + CLAMP(is_held ? transfer->holds * (int64_t)MIN_PAUSE_MS
                                                : (now_ms() - transfers->opened_ms) / AGE_PER_PAUSE,
                                        MIN_PAUSE_MS, MAX_PAUSE_MS);
}

static bool is_stranded(const ResultTransfer *transfer)
{
    return transfer->trouble && transfer->state == RESULTS_LIVE &&
           (transfer->trouble->code == ERROR_TOO_LARGE || transfer->failures >= 2 * QUIET_FAILURES);
}

/* The job goes on, and would otherwise find out only at its end. */
static void warn_once(const Run *run, int rank, ResultTransfer *transfer)
{
    const Error *trouble = transfer->trouble;

    if (transfer->is_noted || !is_stranded(transfer))
        return;
    transfer->is_noted = true;
    journal_note(run->journal_fd, "the results of rank %d are not coming home: %s%s%s", rank,
                 trouble->message, trouble->remedy ? "; " : "",
                 trouble->remedy ? trouble->remedy : "");
}

static void attend(const ResultTransfers *transfers, int rank)
{
    ClusterRun *cluster = transfers->cluster;
    const RankJournal *journal = &cluster->run->journal.ranks[rank];
    ResultTransfer *transfer = &transfers->ranks[rank];
    RankView *seen = &cluster->view.ranks[rank];

    if (journal->closed && !transfer->closed_ms)
        transfer->closed_ms = now_ms();
    if (is_running(transfer) &&
        (journal->results == RESULTS_HOME || subprocess_has_ended(&transfer->local, false)))
        finish(transfers, rank);
    if (is_running(transfer) &&
        (journal->is_unfetched ||
         (journal->closed && (transfer->started_in != RESULTS_FINAL ||
                              now_ms() > transfer->closed_ms + LAST_WORDS_MS))))
        stop(transfer);
    if (journal->results != transfer->state && !is_running(transfer)) {
        transfer->state = journal->results;
        transfer->due_ms = transfer->failures = 0;
        g_clear_pointer(&transfer->trouble, error_free);
    }
    if (cluster->view.outage.reason)
        seen->unfetchable_ms = 0;
    if (transfer->state == RESULTS_AWAITED && transfer->failures >= QUIET_FAILURES)
        obstacle_replace(&cluster->view.obstacle,
                         obstacle_new(OBSTACLE_HOLDING, "mend that; its results here are unharmed",
                                      transfer->trouble->message,
                                      "rank %d cannot be sent its earlier results", rank));
    warn_once(cluster->run, rank, transfer);
}

/*
 * Ranks may share a disk, so none gets its earlier results before all have noted what else they
 * have. And none is fetched from until all have them, so that they all get the same.
 */
static bool wants_transfer(const ResultTransfers *transfers, int rank, const int *counts)
{
    const ClusterRun *cluster = transfers->cluster;
    const RankJournal *journal = &cluster->run->journal.ranks[rank];
    const ResultTransfer *transfer = &transfers->ranks[rank];

    if (is_running(transfer) || journal->closed || journal->is_unfetched || !journal->host)
        return false;
    if (transfer->state == RESULTS_AWAITED)
        return counts[RESULTS_NONE] == 0 && !cluster->run->journal.stopping;
    return transfer->state == RESULTS_FINAL ||
           (transfer->state == RESULTS_LIVE && cluster->view.ranks[rank].has_changed &&
            counts[RESULTS_AWAITED] == 0);
}

int64_t results_step(ResultTransfers *transfers)
{
    const Run *run = transfers ? transfers->cluster->run : NULL;
    int counts[RESULTS_HOME + 1] = {0};
    int running = 0;
    bool is_any_stranded = false;
    int64_t pause_ms = INT_MAX;

    for (int rank = 0; run && rank < run->journal.hosts; rank++) {
        attend(transfers, rank);
        counts[run->journal.ranks[rank].results]++;
        running += is_running(&transfers->ranks[rank]);
        is_any_stranded |= is_stranded(&transfers->ranks[rank]);
    }
    if (run && is_any_stranded != run->journal.is_stranded)
        journal_stranded(run->journal_fd, is_any_stranded);
    for (int rank = 0; run && rank < run->journal.hosts; rank++) {
        ResultTransfer *transfer = &transfers->ranks[rank];

        if (running < RESULTS_AT_ONCE && wants_transfer(transfers, rank, counts)) {
            bool is_due = now_ms() >= transfer->due_ms;
            int slot = is_due && transfer->state == RESULTS_LIVE ? take_slot(run->task) : -1;

            if (is_due && (slot >= 0 || transfer->state != RESULTS_LIVE))
                start(transfers, rank, slot);
            running += is_running(transfer);
            pause_ms = MIN(pause_ms, MAX(transfer->due_ms - now_ms(), CLUSTER_BACKOFF.first_ms));
        }
        transfers->cluster->view.ranks[rank].is_fetching = is_running(transfer);
    }
    return pause_ms;
}

Obstacle results_explain(const ResultTransfers *transfers)
{
    const Journal *journal = transfers ? &transfers->cluster->run->journal : NULL;
    Obstacle why = {0};

    for (int rank = 0; journal && rank < journal->hosts && !why.remedy; rank++) {
        const ResultTransfer *transfer = &transfers->ranks[rank];
        bool restores = transfer->state == RESULTS_AWAITED;

        if (journal->ranks[rank].closed || (!restores && transfer->state != RESULTS_FINAL))
            continue;
        obstacle_replace(
            &why,
            restores || transfer->failures < QUIET_FAILURES
                ? obstacle_new(0, NULL, NULL,
                               restores ? "sending it its earlier results" : "fetching its results")
                : obstacle_new(0, "chipq keeps trying, for the pool's gather_timeout",
                               transfer->trouble->message,
                               "the results of rank %d cannot be fetched", rank));
    }
    return why;
}

static bool do_hosts_wait(const ClusterRun *cluster)
{
    return cluster->backend->waits_with_results && !cluster->run->journal.stopping;
}

bool results_give_up(ResultTransfers *transfers, int rank)
{
    const ClusterRun *cluster = transfers->cluster;
    const Run *run = cluster->run;
    const Error *trouble = transfers->ranks[rank].trouble;
    const char *host = run->journal.ranks[rank].host;
    const char *mend = trouble && trouble->remedy ? trouble->remedy : "mend that";
    g_autofree char *keep = format_duration(run->task->pool.cluster.keep_results_ms);
    g_autofree char *where = NULL;
    g_autofree char *remedy = NULL;

    if (do_hosts_wait(cluster)) {
        where = g_strdup_printf("They are still in the pod %s, which keeps its node for %s", host,
                                keep);
        remedy =
            g_strdup_printf("%s; then `chipq retry %" PRId64 "` fetches them, and runs nothing "
                            "again. To give them up, delete the Job %s from the cluster",
                            mend, run->task->job_id, transfers->name);
    } else if (cluster->backend->waits_with_results) {
        where = g_strdup("They have gone with its pod");
        remedy = g_strdup_printf("for the next job, give a --job-dir, or %s", mend);
    } else {
        where = g_strdup_printf("They are still in %s on %s", cluster->directory, host);
        remedy =
            g_strdup_printf("copy them from there. For the next job, give a --job-dir that the "
                            "hosts have, or %s",
                            mend);
    }

    Outcome why = cause_new(CAUSE_FETCH, rank, remedy, "its results have not come home: %.200s. %s",
                            trouble ? trouble->message : "they cannot be fetched", where);

    return journal_unfetched(run->journal_fd, &why);
}

void results_conclude(ResultTransfers *transfers)
{
    const Run *run = transfers ? transfers->cluster->run : NULL;
    const Outcome *unfetched = run ? &run->journal.unfetched : NULL;

    if (!run)
        return;

    g_autofree char *mark = g_build_filename(transfers->directory, WAITING, NULL);

    if (unfetched->cause != CAUSE_NONE && run->journal.verdict.cause != CAUSE_FETCH)
        journal_note(run->journal_fd, "rank %d: %s", unfetched->rank, unfetched->detail);
    if (unfetched->cause == CAUSE_NONE || !do_hosts_wait(transfers->cluster))
        tree_remove(transfers->directory, NULL);
    else if (g_mkdir_with_parents(transfers->directory, 0700) == 0)
        g_file_set_contents_full(mark, "", 0, G_FILE_SET_CONTENTS_DURABLE, 0600, NULL);
}
