/*
 * Runs a pool's `recover` for one lost TPU, with longer and longer pauses. What the TPU was is kept
 * in a file, since it may be deleted, its jobs may be held, and the daemon may be restarted.
 */
#pragma once

#include "queue/explain/explanation.h"
#include "server/core/server.h"

typedef struct {
    Server *server;
    char *log;
    char *last_seen_file;
    json_t *last_seen; /* the TPU as it was last seen; or NULL */
    bool is_for_pool;

    int runs;
    int64_t poll_ms;
    bool is_running;      /* it must not be freed meanwhile */
    bool is_left_running; /* an earlier daemon's run was going on at the last look */
    int64_t since_ms;     /* the start of the run, or else its end */
    char *result;
} TpuRecovery;

/* The key names its files. */
TpuRecovery *recovery_new(Server *server, const char *key);
void recovery_free(TpuRecovery *recovery);

/* After each look, with the TPU as it was last found if that is to be kept; or NULL. */
void recovery_observe(TpuRecovery *recovery, const json_t *found);
/* Runs it for the job, if its pool has one and a run is due. The end of a run brings a dispatch. */
void recovery_pursue(TpuRecovery *recovery, Job *job, const char *name, bool is_deleted);
/* Nobody wants the TPU, and there is nothing to bring back. */
void recovery_forget(TpuRecovery *recovery);

bool recovery_is_under_way(const TpuRecovery *recovery);
void recovery_explain(const TpuRecovery *recovery, Explanation *why);
