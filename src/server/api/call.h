/* One request as its handler sees it, and the ways in which a handler can wait for something. */
#pragma once

#include "server/core/workers.h"
#include "server/port/port.h"
#include "server/view/view.h"

typedef struct Watchers Watchers;

/* What handlers share. */
typedef struct {
    Services services;
    GQueue submissions; /* that wait for their batch */
    guint submit_source;
    Watchers *watchers;
    GQueue event_clients; /* see events.c */
    guint event_timer;
    GQueue exec_waiters; /* see exec_wait.h */
    Port *port;
} ApiState;

typedef struct Call Call;

/*
 * Returns the reply; or NULL with an error; or NULL alone, having seen to it that the request will
 * be answered. Whatever it leaves uncommitted is dropped.
 */
typedef json_t *Handler(Call *call, Error **err);
/* The rest of a handler, after a worker's reply. That is borrowed, or NULL with *err set. */
typedef json_t *Continuation(Call *call, json_t *reply, Error **err);

struct Call {
    Server *server;
    ApiState *api;
    HttpRequest *request;
    Handler *handler;
    char *subject; /* what stood for the route's '*' */
    bool scanned;
    int64_t node_scan_us; /* when one began for it; or 0 */
    bool nodes_scanned;   /* and that is over */
    bool validated;
    bool has_seen_slice; /* Google has been asked about its pool's */
    json_t *location;    /* the project and the zone that were found for its TPU, or NULL */
    json_t *code;        /* what a rerun's work tree has been found to have, or NULL */
    Continuation *then;
    json_t *saved; /* for that; or NULL */
};

/* Calls the handler, and sends what that returns. */
void call_answer(Call *call);
Call *call_copy(const Call *call);
void call_free(Call *call);

/* A copy that is to be the data of call_resume(), which frees it. Consumes `saved`. */
Call *call_suspend(const Call *call, Continuation *then, json_t *saved);
WorkerReply call_resume;
/* Both of those, for a task. */
bool call_ask_worker(const Call *call, const Task *task, const GArray *fds, Continuation *then,
                     json_t *saved, Error **err);

/* Hands the request on to another handler, and returns as that does. */
json_t *call_forward(const Call *call, Handler *handler, const char *subject, Error **err);

uid_t call_user(const Call *call);
QueueView call_view(const Call *call);
/* Whether that member of the body is true. */
bool call_wants(const Call *call, const char *option);
/* Leaves the value alone if the query does not have it. */
bool call_query_number(const Call *call, const char *name, int64_t min, int64_t max, int64_t *value,
                       Error **err);
/* As queue_find(), for the caller. */
Job *call_find_job(const Call *call, const char *reference, Error **err);
bool call_may_raise_priority(const Call *call, Error **err);

/* False after one, or if the client has asked for none. */
bool call_may_scan(const Call *call);
/* Has the handler called again after a host scan, with `scanned` set. Returns NULL. */
json_t *call_again_after_host_scan(const Call *call);
/* Likewise, but only after a look at the devices, and it does not wait for a slow driver. */
json_t *call_again_after_device_scan(const Call *call);
/*
 * Likewise, after a look at the hosts of an ssh pool, or for NULL of all, with the origin in the
 * body. With `wants_news`, as for a submission, it is sparing with logins, and is also called when
 * only some have answered, and may then do this again. In the end `scanned` and `nodes_scanned` are
 * both set.
 */
json_t *call_again_after_node_scan(const Call *call, const PoolConfig *pool, bool wants_news);
