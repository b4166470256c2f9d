/* A worker with TASK_MONITOR, which stays and answers in lines; and a timer for its owner. */
#pragma once

#include "server/core/server.h"
#include "server/core/workers.h"

/* Times are of the monotonic clock, in microseconds. */
#define MS G_TIME_SPAN_MILLISECOND
#define NEVER G_MAXINT64

typedef struct {
    /* Called when `heard` may have grown. */
    void (*on_heard)(void *data, bool has_ended);
    void *data;

    Worker *worker; /* NULL while there is no process */
    guint source;
    Buffer heard;
} MonitorProcess;

/* It runs as the server's own user. Even after a failure, it has to be ended. */
bool monitor_process_start(MonitorProcess *process, Server *server, const EngineKind *engine,
                           Error **err);
/* Safe to repeat. */
void monitor_process_end(MonitorProcess *process);

/* Replaces the timer with one for that time, or with none. */
void timer_set(guint *timer, int64_t due_us, GSourceFunc callback, void *data);
