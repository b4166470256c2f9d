#include "server/services/monitor_process.h"

#include <glib-unix.h>

#include "base/tool.h"
#include "server/core/tasks.h"

static gboolean on_readable(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    MonitorProcess *process = data;

    /* A dispatch may have read it meanwhile. */
    process->on_heard(process->data,
                      await_readable(fd, 0) && buffer_read(&process->heard, fd) <= 0);
    return G_SOURCE_CONTINUE;
}

bool monitor_process_start(MonitorProcess *process, Server *server, const EngineKind *engine,
                           Error **err)
{
    Task task = server_task(server, TASK_MONITOR, geteuid());

    task.engine = engine;
    process->worker = workers_take(server->workers, &task, err);
    if (!process->worker || !worker_send(process->worker, &task, NULL, err))
        return false;
    process->source =
        g_unix_fd_add(worker_channel(process->worker), G_IO_IN | G_IO_HUP, on_readable, process);
    return true;
}

void monitor_process_end(MonitorProcess *process)
{
    g_clear_handle_id(&process->source, g_source_remove);
    g_clear_pointer(&process->worker, worker_release);
    buffer_free(&process->heard);
}

void timer_set(guint *timer, int64_t due_us, GSourceFunc callback, void *data)
{
    g_clear_handle_id(timer, g_source_remove);
    if (due_us != NEVER)
        *timer = g_timeout_add(
            (guint)CLAMP((due_us - g_get_monotonic_time() + MS - 1) / MS, 0, G_MAXINT), callback,
            data);
}
