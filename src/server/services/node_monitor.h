/*
 * Keeps server->nodes: which hosts each ssh pool has, what they have, and whether they answer.
 * Nothing is asked unless a job waits for the pool or a user has asked about it.
 */
#pragma once

#include "queue/explain/explanation.h"
#include "server/core/server.h"

typedef struct NodeMonitor NodeMonitor;

/* It becomes a ResourceChecker of the server. */
NodeMonitor *node_monitor_new(Server *server);

/* Fails for an ssh pool on a shared queue. */
bool nodes_check_served(const Server *server, const PoolConfig *pool, Error **err);

/*
 * Has every host looked at anew; for a NULL pool, those of all pools. With the origin of a user's
 * command, ssh gets its environment from now on, and a login that was refused is tried again:
 * at once, or with `is_sparing` as by node_state_retry_login().
 */
void nodes_scan(NodeMonitor *monitor, const PoolConfig *pool, const Origin *origin,
                bool is_sparing);
/* For a submission that needs no scan: takes its environment, and tries refused logins again in a
 * while. */
void nodes_note_submission(NodeMonitor *monitor, const PoolConfig *pool, const Origin *origin);

typedef struct {
    const char *pool; /* or NULL for all */
    int64_t since_us; /* just before nodes_scan(), on the monotonic clock */
    int timeout_ms;   /* from then. A host that is known to be down is given less */
    bool wants_news;  /* it is called back as soon as any host has answered */
    void (*callback)(void *data, bool is_over);
    void *data;
} NodeWait;

/* Calls back once, from the main loop. */
void nodes_then(NodeMonitor *monitor, const NodeWait *wait);

/* Why the pool's hosts could not be listed, the last time that was tried; or NULL. */
const Error *nodes_list_error(const NodeMonitor *monitor, const PoolConfig *pool);
/* Gives that as the reason of a job in line, while no hosts are known. */
void nodes_explain(const NodeMonitor *monitor, const Job *job, Explanation *why);
