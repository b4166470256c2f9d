/*
 * What the scheduler is shown: the resources, who holds them, and the first jobs in line.
 *
 * A remote pool counts no devices. A job needs one of its max_unplaced slots, as it would any
 * resource, and gives that back once the cluster has placed it. An ssh pool has no such limit, and
 * has its hosts instead.
 */
#pragma once

#include "server/core/server.h"

/*
 * A service that knows whether some resources, such as GPUs, can be used just now. It adds itself
 * to server->checkers, and calls dispatch() when what it knows has changed.
 */
typedef struct ResourceChecker ResourceChecker;
struct ResourceChecker {
    /* Before the scheduler runs: marks those that are away. May be NULL. */
    void (*mark)(ResourceChecker *self, Allocator *allocator, const GArray *heads);
    /* For the job that it has picked. After false, the job keeps its place. */
    bool (*confirm)(ResourceChecker *self, const Allocator *allocator, const PendingJob *job,
                    const Assignment *given);
    /* When nothing more can start: these jobs go on waiting. May be NULL. */
    void (*watch)(ResourceChecker *self, const Allocator *allocator, const GArray *heads);
};

/* The pools with nothing running, or as they are now. Either lasts until the main loop runs. */
Allocator *schedule_idle_allocator(const Server *server);
Allocator *schedule_allocator(const Server *server);
/*
 * Neither has any pool's hosts, so that a large pool slows nothing else. These add them to the one
 * and to the other, and are safe to repeat. They return NULL for a pool that has no hosts, or whose
 * hosts are not listed yet. The name may be NULL.
 */
HostPool *schedule_add_idle_hosts(const Server *server, Allocator *idle, const char *pool);
HostPool *schedule_add_hosts(const Server *server, Allocator *allocator, const char *pool);
/* As store_list_heads(), without the jobs whose owners' accounts cannot be found. */
GArray *schedule_heads(Server *server);
/*
 * Makes those two ready for the scheduler: adds the hosts of the heads' pools, asks the checkers,
 * notes who may give way and which outsiders are no longer waited for, and applies fair share.
 */
void schedule_prepare(const Server *server, Allocator *allocator, GArray *heads);

/* NULL unless the job has been staged. */
const Staged *schedule_staged(const Server *server, int64_t job_id);
/* Withdraws an unplaced job whose slot is wanted by one that is earlier in line. */
void schedule_make_way(Server *server, const Allocator *allocator, const GArray *heads);
