#include "engine/backends/ssh/monitor.h"

#include <glib-unix.h>
#include <string.h>

#include "base/channel.h"
#include "engine/backends/ssh/survey.h"

typedef struct {
    int channel;
    Task *task; /* the latest, always at this address, since the surveys point to it */
    GHashTable *hosts;
    bool has_ended;
} SshMonitor;

typedef struct {
    const SshMonitor *monitor;
    char *name;
    SshSurvey *survey;
} MonitoredHost;

static void host_free(void *data)
{
    MonitoredHost *host = data;

    ssh_survey_free(host->survey);
    g_free(host->name);
    g_free(host);
}

static void on_surveyed(const Inventory *inventory, const char *address, const Error *error,
                        void *data)
{
    const MonitoredHost *host = data;
    g_autoptr(json_t) answer =
        node_to_json(&(Node){.name = host->name,
                             .address = (char *)address,
                             .machine = (char *)ssh_survey_machine(host->survey),
                             .inventory = (Inventory *)inventory,
                             .trouble = (Error *)error});
    g_autofree char *text = json_format(answer);
    g_autofree char *line = g_strconcat(text, "\n", NULL);

    write_fully(host->monitor->channel, line, strlen(line));
}

static void look_at(SshMonitor *monitor, const Node *node, char **ignored)
{
    MonitoredHost *host = g_hash_table_lookup(monitor->hosts, node->name);
    Scan scan = {.taken = (const char *const *)node->devices,
                 .ignored = (const char *const *)ignored};

    if (!host) {
        host = g_new(MonitoredHost, 1);
        *host = (MonitoredHost){monitor, g_strdup(node->name), ssh_survey_new(monitor->task, node)};
        g_hash_table_insert(monitor->hosts, host->name, host);
    }
    ssh_survey_start(host->survey, &scan, on_surveyed, host);
}

static gboolean on_question(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    SshMonitor *monitor = data;
    g_autoptr(GArray) fds = fd_list_new();
    g_autoptr(json_t) message = channel_receive(fd, fds, NULL);
    g_autoptr(Task) task = message ? task_from_json(message, NULL) : NULL;

    monitor->has_ended = !task;
    if (!task)
        return G_SOURCE_REMOVE;

    g_auto(GStrv) ignored = json_dup_bytes_list(json_object_get(task->question, "ignored"));
    Task earlier = *monitor->task;

    *monitor->task = *task;
    *task = earlier;
    for (guint i = 0; i < monitor->task->nodes->len; i++)
        look_at(monitor, monitor->task->nodes->pdata[i], ignored);
    return G_SOURCE_CONTINUE;
}

void ssh_monitor_serve(const Task *first G_GNUC_UNUSED, int channel)
{
    g_autoptr(Task) task = g_new0(Task, 1);
    g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, host_free);
    SshMonitor monitor = {channel, task, .hosts = hosts};

    g_unix_fd_add(channel, G_IO_IN | G_IO_HUP, on_question, &monitor);
    while (!monitor.has_ended)
        g_main_context_iteration(NULL, true);
}
