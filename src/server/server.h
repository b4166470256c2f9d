/* The daemon's state, and what all of its parts need from it. */
#pragma once

#include "queue/reasons.h"
#include "server/config.h"
#include "server/workers.h"

typedef struct Guard Guard;
typedef struct Survey Survey;
typedef struct Monitor Monitor;
typedef struct Intake Intake;
typedef struct Lives Lives;
typedef struct Staging Staging;
typedef struct Notifier Notifier;
typedef struct Watches Watches;
typedef struct Events Events;
typedef struct Port Port;
typedef struct Tpus Tpus;
typedef struct Retention Retention;

typedef struct {
    Home *home;
    Guard *guard;
    GMainLoop *loop;
    char *boot_id;
    int64_t started_ms;
    bool stopping;

    Store *store;
    Config *config;
    bool unconfigured; /* the file has been broken since the start, and these are the defaults */
    Resources *flag_counts; /* from `server start --resource`; these beat the configuration */
    Workers *workers;
    GHashTable *people; /* see server/people.h */

    /* What the last survey and the monitor have found. No job starts before the first survey. */
    bool is_surveyed;
    Inventory *inventory;
    json_t *abilities;
    char *memory_limit; /* what enforces --memory, or NULL */
    json_t *tpu_vm;     /* what CLOUD_HOST has found, or NULL */
    char *notice_at;    /* the metadata server at which a notice stands for this machine, or NULL */

    Error *trouble; /* what keeps jobs from starting, or NULL */
    bool paused;    /* nothing is started until the timer */
    guint dispatch_timer;
    guint look_ahead_source;

    Survey *survey;
    Monitor *monitor;
    Intake *intake;
    Lives *lives;
    Staging *staging;
    Tpus *tpus;
    Notifier *notifier;
    Retention *retention;
    Watches *watches;
    Events *events;
    Port *port;
} Server;

/* Reads config.yaml again. A broken file leaves the last good configuration in force. */
bool server_reload_config(Server *server, Error **err);

/* Applies and stores {NAME: COUNT}, where "auto" forgets a count. A bad one changes nothing. */
bool server_set_counts(Server *server, const json_t *changes, Error **err);
/* Whether that would accept them. */
bool server_check_counts(const Server *server, const json_t *changes, Error **err);

/* The pools with nothing running, or as it is now. Either lasts until the main loop runs. */
Ledger *server_idle_ledger(const Server *server);
Ledger *server_ledger(const Server *server);

/* How many files the daemon may have open. Connections, followers and a gang each get a share. */
unsigned server_file_limit(void);

/* One line for chipqd.log. */
void server_log(const char *format, ...) G_GNUC_PRINTF(1, 2);
