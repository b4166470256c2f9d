/*
 * One ssh pool of the node monitor. One worker lists its hosts, and another surveys them
 * (engine/backends/ssh/monitor.h). What they find goes into server->nodes.
 */
#pragma once

#include "server/services/monitor_process.h"
#include "server/services/node_state.h"

/* It is kept for good, even if the pool leaves the configuration. */
typedef struct {
    Server *server;
    void (*on_news)(void *data); /* called from the main loop, after any answer */
    void *data;
    char *name;
    char *identity; /* the settings that decide which hosts it has; NULL if it is no ssh pool */
    Origin *origin; /* of the latest submitter or asker, or NULL */
    NodeDemand demand;

    int64_t list_wanted_us; /* a listing is wanted that begins no sooner */
    int64_t listing_us;     /* 0 unless one is under way */
    bool is_listing_outdated;
    int64_t listed_us; /* when the last that has ended began */
    int listings;      /* since every host last answered */
    json_t *roster;    /* the last that was found; NULL if its settings have changed since */
    Error *list_error;

    GPtrArray *nodes;   /* which server->nodes also has, while there is a roster */
    GHashTable *states; /* by name: a NodeState for each */
    MonitorProcess process;
    int64_t heard_us;
} MonitoredPool;

MonitoredPool *monitored_pool_new(Server *server, const char *name, void (*on_news)(void *data),
                                  void *data);
/*
 * Takes in its settings, or NULL if it is not to be watched. No job may go to a host that has left
 * the pool, so after a change it has no hosts until they have been listed again.
 */
void monitored_pool_follow(MonitoredPool *pool, const PoolConfig *config);

guint monitored_pool_count(const MonitoredPool *pool);
NodeState *monitored_pool_at(const MonitoredPool *pool, guint index);
/* NULL if there is none of that name. */
NodeState *monitored_pool_find(const MonitoredPool *pool, const char *name);

void monitored_pool_take_origin(MonitoredPool *pool, const Origin *origin);
/* Takes the job's, unless it has one. For a server that has started with jobs in its queue. */
void monitored_pool_borrow_origin(MonitoredPool *pool, int64_t job_id);
/* As nodes_scan(). */
void monitored_pool_scan(MonitoredPool *pool, const Origin *origin, bool is_sparing);

int64_t monitored_pool_due(const MonitoredPool *pool);
/* Does what is due, outside any transaction. Returns whether that is news to the jobs that wait. */
bool monitored_pool_attend(MonitoredPool *pool);
