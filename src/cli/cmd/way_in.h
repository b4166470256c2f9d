/* The way into a job, for exec, forward and interactive jobs: waiting for it, and taking it. */
#pragma once

#include "cli/ssh/session.h"

/* Asks the exec route, and consumes the body. The reply has the `argv` that leads in. */
json_t *way_in_ask(const char *job, json_t *body, Error **err);
/* Runs that with our standard files, and returns its exit code. */
int way_in_run(char **argv, Error **err);

/* The exec route's stream. For an interactive job, closing it is leaving. */
typedef struct {
    char *job;
    json_t *body;
    SshSession connection;
    GString *unread;
} WayInWait;

/* Consumes the body, which is one for way_in_ask(). */
WayInWait way_in_wait_new(const char *job, json_t *body);
void way_in_wait_clear(WayInWait *wait);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WayInWait, way_in_wait_clear)

/* Opens it anew. way_in_await() does so where it must. */
bool way_in_open(WayInWait *wait, Error **err);

/*
 * Says why the job waits, until an attempt that has not been waited for yet can be entered. Returns
 * JSON's null then, or the job if it has ended instead.
 */
json_t *way_in_await(WayInWait *wait, Error **err);

/* Has the server stop an interactive job, unless its command has ended by itself. */
bool way_in_leave(WayInWait *wait, Error **err);

/* As way_in_ask(), but a job that has not started is waited for. */
json_t *way_in_ask_when_running(const char *job, json_t *body, Error **err);
