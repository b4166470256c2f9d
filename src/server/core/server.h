/*
 * The state that the server's core owns. The core holds the transaction and the attempts, and knows
 * nothing of the services or the API. They call into it, write here what they have found, and
 * listen for its events.
 */
#pragma once

#include "queue/store/store.h"
#include "server/config/config.h"

typedef struct StateLock StateLock;
typedef struct Workers Workers;
typedef struct AttemptTable AttemptTable;

/* It lasts as long as the process, as does whatever listens to it. */
typedef struct {
    Home *home;
    StateLock *lock;
    GMainLoop *loop;
    char *boot_id;
    int64_t started_ms;
    bool stopping;

    Store *store;
    Config *config;
    bool unconfigured; /* the file has been broken since the start, and these are the defaults */
    Resources *flag_counts; /* from `server start --resource`; these beat the configuration */
    Workers *workers;
    AttemptTable *attempts;
    GHashTable *users; /* see server/core/users.h */
    GArray *listeners;
    GPtrArray *checkers; /* see server/core/schedule.h */

    /* What the services have found. No job starts before the first host scan. */
    bool is_scanned;
    Inventory *inventory;
    json_t *abilities;
    char *memory_limit; /* what enforces --memory, or NULL */
    json_t *tpu_vm;     /* what CLOUD_HOST has found, or NULL */
    char *notice_at;    /* the metadata server at which a notice stands for this machine, or NULL */
    json_t *named_tpus; /* by resource name: each as it was last found */
    GHashTable *nodes;  /* by the name of an ssh pool: its Nodes, in order, once they are listed */
    GHashTable *staged; /* by job id: a Staged, for each job that is ready */

    /* See server/core/dispatch.h. */
    Error *trouble;       /* what keeps jobs from starting, or NULL */
    bool paused;          /* nothing is started until the timer */
    bool lacks_account;   /* a job's owner was not found, and nothing tells when they are back */
    bool has_batch;       /* submissions wait for their commit, which an attempt's end can share */
    bool is_dispatch_due; /* and one is to share it */
    int64_t stage_next;   /* a job far down the line that could be backfilled once staged; or 0 */
    GHashTable *refusals; /* by job id: the Error that the next dispatch fails it with */
    guint dispatch_timer;
    guint resume_timer; /* while a job pauses before its rerun */
    guint look_ahead_source;
} Server;

typedef enum {
    /* These four are about one job. */
    SERVER_JOB_CHANGED,    /* a commit has changed or deleted its row */
    SERVER_JOB_UPDATED,    /* it has other options, in a transaction that is still open */
    SERVER_JOB_PROGRESSED, /* its journal has grown, or its staging has got further */
    SERVER_ATTEMPT_ENDING, /* a dispatch is about to store that, and to hand on what it had */

    SERVER_ATTEMPT_RUNNING, /* all commands of some attempt have started */
    SERVER_ATTEMPT_DECIDED, /* one has ended, or its cluster has placed it or kept it waiting */
    SERVER_COMMITTED,       /* ends every dispatch that has worked; no transaction is open */
    SERVER_PAUSED,          /* ends every other; a transaction may be open */
    SERVER_CONFIG_RELOADED,
    SERVER_DIRECTORIES_REMADE, /* after somebody has deleted one of the state directory's */
} ServerEvent;

typedef void ServerListener(void *data, ServerEvent event, int64_t job_id);

void server_init(Server *server);
/* Listeners are called at once, in the order in which they were added. */
void server_listen(Server *server, ServerListener *listener, void *data);
void server_announce(const Server *server, ServerEvent event, int64_t job_id);

/* Reads config.yaml again. A broken file leaves the last good configuration in force. */
bool server_reload_config(Server *server, Error **err);

/* The pool that a job is queued for; NULL if that is remote and is no longer configured. */
const PoolConfig *pools_of_job(const Config *config, const Job *job);
/* Whether its job directory and its copy are where this machine can read them. */
bool pools_has_files_here(const Config *config, const Job *job);
/* The cloud settings of its pool, or failing that of the local one. The job may be NULL. */
const CloudSettings *pools_cloud(const Config *config, const Job *job);

/* The flag_counts after the changes {NAME: COUNT}, where "auto" forgets a count. */
Resources *server_parse_counts(const Server *server, const json_t *changes, Error **err);
/* Stores and applies them. */
bool server_set_counts(Server *server, const Resources *counts, Error **err);

/* How many files the daemon may have open. Connections, followers and a gang each get a share. */
unsigned server_file_limit(void);

/* One line for chipqd.log. */
void server_log(const char *format, ...) G_GNUC_PRINTF(1, 2);
