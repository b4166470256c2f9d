/*
 * What the daemon asks of a worker. It arrives on the worker's channel (base/channel.h), and is
 * the only thing that the worker ever does.
 */
#pragma once

#include <signal.h>

#include "base/message.h"
#include "container/builder.h"
#include "job/engines.h"
#include "job/inventory.h"
#include "job/node.h"
#include "job/origin.h"
#include "job/spec.h"

enum {
    WORKER_FD_CHANNEL = 3,
    /* For a task that has guessed its devices: their ids follow, with commas and a newline. */
    WORKER_DEVICES = 'D',
    /* Sent after TASK_RUN, once the attempt is committed. A hang-up instead cancels it. */
    WORKER_GO = 'G',
    /* From a worker that is done with its attempt, and waits for another task or a hang-up. */
    WORKER_FREE = 'F',
    /*
     * SIGTERM ends a local attempt. It also comes when this machine shuts down, so a remote one
     * needs a signal of its own.
     */
    WORKER_SIGNAL_STOP = SIGUSR1,
    /* Ends a remote attempt if it has not been placed yet. */
    WORKER_SIGNAL_WITHDRAW = SIGUSR2,
    /* Somebody reads a remote attempt's log. A worker that has no use for this ignores it. */
    WORKER_SIGNAL_READER = SIGURG,
    /* That is sent again at least this often while the log is followed. */
    WORKER_READER_MS = 3000,
};

/* A task that fails replies with json_from_error(). */
typedef enum {
    TASK_RUN,      /* files: the journal, then a log for each rank. Reports through the journal. */
    TASK_ADOPT,    /* files: the journal, and if remote, the logs. For when a worker is gone. */
    TASK_DESCRIBE, /* replies with what TASK_RUN would do */
    TASK_NOTIFY,   /* files: the notify log. Replies with {}. */
    /*
     * files: a socket, for a line of progress at a time; a hang-up there cancels it. Does a queued
     * job's slow work. Replies with what becomes `staged`. ERROR_BUSY and ERROR_NO_SPACE may pass.
     */
    TASK_STAGE,
    TASK_PREFETCH, /* the same, but only for the image, and for a job that is not in line yet */
    TASK_STORE,    /* files: a stream of tar. Replies with {snapshot}, once that is on disk. */
    /*
     * Discards each item of the question, and empties the trash. Replies with the results that are
     * {deleted} and {kept}, as in job/discard.h, and with the {trouble} that it has met, if any.
     */
    TASK_TIDY,
    /* These reply with {snapshot}. */
    TASK_UNZIP, /* files: a stream of zip */
    TASK_MERGE, /* makes one snapshot of the sources */
    /* At submission, so it must be quick. Replies with {}. */
    TASK_VALIDATE,
    TASK_CLOUD,     /* replies with the answer to the task's question: see worker/tasks.h */
    TASK_RECOVER,   /* files: its log. Runs the pool's `recover`, and replies with {}. */
    TASK_DOCTOR,    /* replies with {checks} */
    TASK_MEASURE,   /* replies with {jobs}, in order of {id}: bytes of {results} and {logs}, and
                       {paths} */
    TASK_SCAN_HOST, /* replies with {counts, abilities, memory_limit, tpu_vm, notice} */
    TASK_MONITOR,   /* stays, and answers as in device/monitor.h or engine/backends/ssh/monitor.h */
    TASK_LIST_NODES, /* replies with the pool's {nodes} */
    TASK_EXTEND,     /* see worker/extend.h. Replies with {}. */
    TASK_READ_CODE,  /* see worker/read_code.h */
} TaskKind;

/* Of a remote pool. A pointer is NULL where the pool does not say. */
typedef struct {
    GStrv kubectl; /* its command */
    char *context;
    char *namespace;
    char *service_account;
    char *kueue_queue;
    char *slice_label;
    json_t *pod_patch;
    int64_t placement_ms;
    int64_t linger_ms;

    /* Kubernetes and Ray. */
    int64_t results_limit; /* in bytes, of each rank; 0 for the engine's own */
    int64_t keep_results_ms;

    /* Slurm. */
    char *partition;
    char *account;
    char *qos;
    char *constraint;
    GStrv sbatch_args;

    /* Ray. */
    char *address;
    char *token_file;
    char *python;
    char *scratch_dir;

    /* ssh. A pool has either of these. */
    GStrv hosts;
    char *tpu_name; /* the Cloud TPU whose hosts it has; on Ray, those of its nodes */
    char *connect;  /* how a TPU's hosts are reached: external, internal or iap */
} ClusterSettings;

/* For the TPUs that a pool's jobs name. A pointer is NULL where the pool does not say. */
typedef struct {
    char *project;
    char *zone;
    char *recover;   /* a script that brings back what was preempted */
    int64_t poll_ms; /* between looks at a TPU */
} CloudSettings;

/* The parts of a pool's configuration that reach its workers. */
typedef struct {
    int64_t gather_ms;
    int64_t lease_ms;
    bool cgroups;
    GStrv container_runtime; /* its command, or NULL to find one */
    int64_t snapshot_limit;  /* in bytes */
    ClusterSettings cluster;
    CloudSettings cloud;
    int64_t log_limit; /* in bytes, of each rank in an attempt */
} PoolSettings;

void pool_settings_clear(PoolSettings *settings);

/*
 * What a worker has found out by staging a job. The daemon keeps it in memory, and puts it in the
 * task of the job's next attempt. A pointer is NULL where there is nothing to say.
 */
typedef struct {
    char *job_dir;            /* the job's, if the one that its task named was taken */
    char *caveat;             /* a note for the attempt, about what could not be found out */
    ContainerFacts container; /* for a pod, only its image */
    int64_t container_us;     /* when that was found, on the monotonic clock */
    json_t *handle;           /* by which a cluster's backend finds the attempt again */
} Staged;

extern const Member staged_members[];

void staged_clear(Staged *staged);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Staged, staged_clear)

/* A new member, here or in the structs above, needs a row in task.c. */
typedef struct {
    TaskKind kind;
    const EngineKind *engine; /* whose worker gets it */
    PoolSettings pool;
    json_t *abilities; /* from the engine's first scan, and opaque to the daemon; or NULL */

    uid_t user;     /* as whom the worker runs; it is not sent */
    bool is_shared; /* that is not the daemon's user, so the daemon has not touched state_dir */
    char *state_dir;
    char *queue; /* tells this queue from the machine's others, whoever the user is */

    /* For the tasks that are about a job. */
    int64_t job_id;
    int64_t submitted_ms;
    int attempt;
    bool has_begun;   /* TASK_ADOPT: the daemon has seen that, whatever becomes of the journal */
    char *job_dir;    /* as from place_of_results() */
    char *mounts_dir; /* on a node, where its buckets are; it is not sent */
    Spec *spec;
    Origin *origin;
    int64_t sweep;         /* that the job is a member of, or 0 */
    GStrv values;          /* the member's, as NAME=VALUE */
    json_t *prerequisites; /* the jobs that it follows, each with its {id, state, dir}; or NULL */

    /* The devices that chipq hands out here, with counts of all devices and of the real cores. */
    Inventory *inventory;
    Inventory *counted; /* the others, which every job that asks for their resource may use */
    GPtrArray *
        nodes; /* of Node, by rank, if chipq has chosen them; they replace these two, and devices */
    Staged staged;        /* from TASK_STAGE; or empty */
    json_t *handle;       /* that of its last attempt; or NULL */
    json_t *question;     /* TASK_CLOUD and TASK_DOCTOR; for TASK_SCAN_HOST, {notice_at} */
    json_t *tpu;          /* what was last found of the job's named TPU, or NULL */
    json_t *tpu_vm;       /* for the local engine: what CLOUD_HOST has found, or NULL */
    GStrv devices;        /* the ids of those that are this attempt's, rank by rank */
    bool guesses_devices; /* TASK_RUN: the job still waits, so WORKER_DEVICES will follow */
    GStrv variables;      /* TASK_NOTIFY and TASK_RECOVER: NAME=VALUE for the script */
    GStrv sources;        /* TASK_MERGE: the paths of a working directory's snapshot, or "", and of
                             modules' */
} Task;

/* The submitter's. An attempt that is adopted may have lost that, and then has the worker's. */
static inline char **task_environment(const Task *task)
{
    return task->origin ? task->origin->env : environ;
}

/* Borrows what the task points to. Pointers may be NULL where the task has no use for them. */
json_t *task_to_json(const Task *task);

/* For an object of this version: see worker/version_check.h. The result owns what it points to. */
Task *task_from_json(const json_t *object, Error **err);
void task_free(Task *task);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Task, task_free)
