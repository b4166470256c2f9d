/*
 * An attempt that the queue has not yet seen end. It is followed through its journal, and always
 * has a worker: when one dies, another is sent to adopt what it left.
 */
#pragma once

#include "proto/journal.h"
#include "server/core/server.h"
#include "server/core/workers.h"

typedef struct {
    Server *server;
    int64_t job_id;
    int number;
    bool is_remote;
    bool is_recovered;
    bool is_standby; /* if its worker dies, it gets no other */
    bool is_tpu_checked;
    bool is_use_stored;
    bool interrupted;

    char *path;
    int fd; /* our own, since a duplicate of the worker's would keep its lock */
    Journal journal;

    Worker *worker;
    int64_t begun_ms;   /* when it was let go */
    int64_t crowded_ms; /* when its cluster was first seen to keep it waiting for others; or 0 */
    int64_t room_ms;    /* when a job last left for its sake; or 0 */
    int64_t reader_ms;  /* when it was last told of one */
    int adoptions;
    guint adoption_timer;
} ActiveAttempt;

/* A new attempt, whose worker has the task and waits for attempt_go(). */
ActiveAttempt *attempt_prepare(Server *server, const Task *task, Error **err);
void attempt_go(ActiveAttempt *attempt);
/* One that an earlier daemon has started. docs/internals.md has the table of cases. */
ActiveAttempt *attempt_recover(Server *server, const Job *job, const StoredAttempt *stored,
                               Error **err);
void attempt_free(void *data);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ActiveAttempt, attempt_free)

/* Reads what is new in the journal. If true, the caller announces SERVER_ATTEMPT_DECIDED. */
bool attempt_catch_up(ActiveAttempt *attempt);

/* Copies from a remote attempt's journal where it is on its cluster, and what it has used there. */
void attempt_describe_remote(const Journal *journal, const Job *job, StoredAttempt *stored);

/* Tells it to end. Safe to repeat. */
void attempt_interrupt(ActiveAttempt *attempt);
/* Likewise, but only if it is remote and unplaced. The job then keeps its place in line. */
void attempt_withdraw(ActiveAttempt *attempt);
/* Tells a remote attempt's worker that its log is being read. Call it as often as you like. */
void attempt_note_reader(ActiveAttempt *attempt);
/*
 * Ends it here and now, if it is remote, whatever it is doing in its cluster, or if a process of it
 * has survived SIGKILL.
 */
void attempt_abandon(ActiveAttempt *attempt);

/*
 * A failure on a named TPU is a preemption if the TPU was lost. So it is not concluded until
 * whoever looks the TPU up has mended the outcome and set is_tpu_checked.
 */
bool attempt_awaits_tpu_check(const ActiveAttempt *attempt, const Job *job);
/* As the journal keeps it. It differs for a TPU that has been made again, or has moved. */
char *tpu_fingerprint(const json_t *found);
