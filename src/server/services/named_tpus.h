/*
 * The Cloud TPUs that jobs name. Each is a capacity of one, which a worker looks up for as long as
 * a job in line wants it or a running one has it. So is the slice that a remote pool stands on,
 * while that pool's jobs are kept waiting. Nothing is kept of one that nobody wants, but for what
 * the slice of an ssh pool last was.
 */
#pragma once

#include "queue/explain/explanation.h"
#include "server/core/server.h"

typedef struct TpuTable TpuTable;

/* It becomes a ResourceChecker of the server. */
TpuTable *tpus_new(Server *server);

/* What the slice of an ssh pool was last seen to be. All of it is borrowed. */
typedef struct {
    const json_t *tpu;  /* or NULL */
    const Error *error; /* of the last look, or NULL */
    bool is_fresh;      /* that look is within the pool's tpu_poll, and the TPU is known */
} KnownSlice;

KnownSlice tpus_recall_slice(TpuTable *tpus, const PoolConfig *pool);
/* Takes the answer of a look that somebody else has made. */
void tpus_note_slice(TpuTable *tpus, const PoolConfig *pool, json_t *found, const Error *error);

/* Says so if the job waits for a TPU that is not ready. The journal may be NULL. */
void tpus_explain(const TpuTable *tpus, const Job *job, const Journal *journal, Explanation *why);
