#include "device/monitor.h"

#include <stdlib.h>
#include <string.h>

#include "device/device.h"

static struct {
    int channel;
    const char *claim_group;
    GMutex sending;
    int scans; /* that have not been answered */
} monitor;

static void send_line(json_t *message)
{
    g_autofree char *text = json_format(message);
    g_autofree char *line = g_strconcat(text, "\n", NULL);

    g_mutex_lock(&monitor.sending);
    write_fully(monitor.channel, line, strlen(line));
    g_mutex_unlock(&monitor.sending);
    json_decref(message);
}

static void on_opening(const char *resource, const char *kind)
{
    send_line(json_pack("{s:s, s:s}", "resource", resource, "opening", kind));
}

static void on_outdated(const char *resource)
{
    send_line(json_pack("{s:s, s:b}", "resource", resource, "outdated", true));
    _exit(EXIT_SUCCESS);
}

static void answer(void *data, void *unused G_GNUC_UNUSED)
{
    g_autoptr(json_t) question = data;
    g_auto(GStrv) taken = json_dup_bytes_list(json_object_get(question, "taken"));
    g_auto(GStrv) ignored = json_dup_bytes_list(json_object_get(question, "ignored"));
    Scan scan = {json_get_string(question, "resource"),
                 (const char *const *)taken,
                 (const char *const *)ignored,
                 on_opening,
                 on_outdated,
                 .claim_group = monitor.claim_group};
    g_autoptr(Inventory) found = devices_scan(&scan);

    g_atomic_int_add(&monitor.scans, -1);
    send_line(
        json_pack("{s:s, s:o}", "resource", scan.resource, "inventory", inventory_to_json(found)));
}

static void hand_on(const char *line, size_t len, GThreadPool **threads)
{
    g_autoptr(json_t) question = json_parse(line, len, NULL);
    int index = device_resource_index(json_get_string(question, "resource"));

    if (index < 0)
        return;
    g_atomic_int_inc(&monitor.scans);
    g_thread_pool_push(threads[index], g_steal_pointer(&question), NULL);
}

void device_monitor_serve(int channel, const char *claim_group)
{
    GThreadPool *threads[DEVICE_RESOURCE_COUNT];
    AUTO_BUFFER heard = {0};

    monitor.channel = channel;
    monitor.claim_group = claim_group;
    /* Exclusive ones, since GLib's shared threads wake up to see whether they are still wanted. */
    for (size_t i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        threads[i] = g_thread_pool_new(answer, NULL, 1, true, NULL);
    while (buffer_read(&heard, channel) > 0) {
        for (const char *end; (end = strchr(heard.data, '\n'));
             buffer_drop(&heard, end + 1 - heard.data))
            hand_on(heard.data, end - heard.data, threads);
    }
    if (g_atomic_int_get(&monitor.scans) > 0)
        _exit(EXIT_SUCCESS);
    for (size_t i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        g_thread_pool_free(threads[i], false, true);
}
