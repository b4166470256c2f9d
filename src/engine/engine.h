/*
 * An engine only starts chipq-init on N hosts, tells each its rank and where rank 0 is, brings logs
 * and results back, stops, and adopts. What the ranks promise each other is the init's business.
 *
 * Each worker program is one main() linked with one engine, so that no job pays for loading the
 * libraries of another. Everything is called on the worker's main loop, as the job's owner.
 */
#pragma once

#include "job/task.h"
#include "proto/journal.h"

/* One attempt, as its worker sees it. */
typedef struct Run Run;
typedef struct Engine Engine;
struct Run {
    const Engine *engine;
    const Task *task;
    int journal_fd;
    Journal journal;    /* as of the last run_read_journal() */
    const int *log_fds; /* by rank; NULL for a local run that is adopted */
    int interrupt_fd;   /* readable once stop() is due, for an engine that is blocking */
    void *engine_data;
    /* For the engine to call, exactly once, when nothing of the attempt is left running. */
    void (*finished)(Run *run);
};

struct Engine {
    const char *name;
    const struct Backend *backend; /* for a cluster, as in engine/cluster/backend.h; or NULL */

    /* The reply to TASK_SCAN_HOST, which only the local engine gets. */
    json_t *(*scan_host)(const Task *task);
    /* For TASK_MONITOR: answers what comes on the channel, until the server hangs up. */
    void (*monitor)(const Task *task, int channel);
    /* For TASK_LIST_NODES, if its EngineKind has nodes. */
    GPtrArray *(*list_nodes)(const Task *task, Error **err);
    /* For TASK_VALIDATE, if its EngineKind says so. What it cannot find out is no reason to refuse.
     */
    bool (*validate)(const Task *task, Error **err);
    /* The reply to TASK_DESCRIBE: what prepare() and start() would do. */
    json_t *(*describe)(const Task *task, Error **err);
    /*
     * For TASK_DOCTOR: adds to a list of job/checks.h what the job would meet on this
     * engine. It runs nothing of the user's, and leaves nothing behind.
     */
    void (*doctor)(const Task *task, json_t *checks);
    /*
     * For TASK_STAGE: fills in an empty Staged, which the caller clears in any case. An error is
     * the job's fault, unless it is ERROR_BUSY.
     */
    bool (*stage)(const Task *task, int progress_fd, Staged *staged, Error **err);

    /*
     * Does what it can before the attempt is committed, which may be hours away, but starts no
     * command. start() or stop() follows, unless the run finishes first; after a failure, stop().
     */
    bool (*prepare)(Run *run, Error **err);
    /* For a task that had guessed its devices, and now has the real ones. It fails likewise. */
    bool (*reassign)(Run *run, Error **err);
    void (*start)(Run *run);
    /* In place of prepare() and start(), for a run whose earlier worker is gone. */
    void (*adopt)(Run *run);
    /* Ends the run, with the job's grace. Safe to repeat. */
    void (*stop)(Run *run);
    /*
     * Only a remote engine has this, and its run goes on if the worker gets SIGTERM. It ends a run
     * that has not been placed, with CAUSE_UNPLACED.
     */
    void (*withdraw)(Run *run);
    /*
     * Once a run that has begun has finished: saves what it wrote, or asks why it ended. It may
     * change the outcome.
     */
    void (*settle)(Run *run, Outcome *outcome);
    /* Tidies up, after the outcome has been recorded and the devices have been handed on. */
    void (*release)(Run *run);

    /* If the engine's exec prefix is its own program: gets the words, and returns the exit code. */
    int (*remote_exec)(char **words, Error **err);
};

extern const Engine engine;

static inline const Journal *run_read_journal(Run *run)
{
    journal_update(&run->journal, run->journal_fd);
    return &run->journal;
}

/* For what keeps the command from starting. */
static inline void run_record_error(const Run *run, const Error *error)
{
    Outcome failure = outcome_new(CAUSE_SETUP, NO_RANK);

    outcome_explain(&failure, error->remedy ? error->remedy : "mend that, then retry", "%s",
                    error->message);
    journal_failure(run->journal_fd, &failure);
}
