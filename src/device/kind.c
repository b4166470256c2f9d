#include "device/kind.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

void device_locate(const Scan *scan, Device *device, const char *pci_address)
{
    g_autofree char *dir = machine_path(scan->machine, "/sys/bus/pci/devices/%s", pci_address);
    g_autofree char *cpus = machine_read(scan->machine, dir, "local_cpulist");

    if (cpus && *cpus && !cpus[strspn(cpus, G_CSET_DIGITS ",-")])
        device->cpus = g_steal_pointer(&cpus);
}

void device_add_node(const Scan *scan, Device *device, const char *format, ...)
{
    g_autofree char *name = FORMATTED(format);
    g_autofree char *path = machine_path(scan->machine, "/dev/%s", name);

    strv_append(&device->nodes, path);
}

char *devices_join_indexes(const GPtrArray *devices)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++) {
        g_autofree char *number = device_number(devices->pdata[i]);

        g_string_append_printf(list, "%s%s", i ? "," : "", number);
    }
    return g_string_free(list, false);
}

char *devices_join_ids(const GPtrArray *devices)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++)
        g_string_append_printf(list, "%s%s", i ? "," : "", ((Device *)devices->pdata[i])->id);
    return g_string_free(list, false);
}

/* The device filter goes by device numbers, so it shuts out only what has one. */
static bool is_denied(const Grant *grant, const Device *device)
{
    struct stat status;

    return grant->reach == REACH_ATTEMPT && grant->ids &&
           !g_strv_contains(grant->ids, device->id) && device->nodes && *device->nodes &&
           stat(*device->nodes, &status) == 0 && S_ISCHR(status.st_mode);
}

static int ordinal_within_reach(const Grant *grant, const GPtrArray *mine, const Device *device)
{
    const GPtrArray *others = grant->reach == REACH_OWN ? mine : grant->inventory->devices;
    int before = 0;

    for (guint i = 0; i < others->len; i++) {
        const Device *other = others->pdata[i];

        before += g_str_equal(other->resource, device->resource) &&
                  other->ordinal < device->ordinal &&
                  (grant->reach == REACH_OWN || is_denied(grant, other));
    }
    return grant->reach == REACH_OWN ? before : device->ordinal - before;
}

char *devices_join_ordinals(const Grant *grant, const GPtrArray *mine)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < mine->len; i++)
        g_string_append_printf(list, "%s%d", i ? "," : "",
                               ordinal_within_reach(grant, mine, mine->pdata[i]));
    return g_string_free(list, false);
}

void devices_add_nodes(const GPtrArray *devices, Passthrough *pass)
{
    for (guint i = 0; i < devices->len; i++)
        passthrough_add_nodes(pass, ((Device *)devices->pdata[i])->nodes);
}
