#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "device/kind.h"

static const DeviceKind *const kinds[] = {&kind_tpu, &kind_nvidia, &kind_amd, &kind_ipu};

char *system_path(const char *format, ...)
{
    const char *root = g_getenv("CHIPQ_SYSROOT");
    /* Resolved, to compare equal with the links in /proc/PID/fd. */
    g_autofree char *real = root && *root ? realpath(root, NULL) : NULL;
    va_list args;

    va_start(args, format);

    g_autofree char *path = g_strdup_vprintf(format, args);

    va_end(args);
    return g_build_filename(real ? real : root ? root : "", path, NULL);
}

static int compare_names(const void *a, const void *b)
{
    const char *left = *(char *const *)a;
    const char *right = *(char *const *)b;

    /* Not strverscmp(), which would misorder the hexadecimal of PCI addresses. */
    return strlen(left) != strlen(right) ? (int)(strlen(left) - strlen(right))
                                         : strcmp(left, right);
}

GStrv directory_names(const char *path)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    GPtrArray *names = g_ptr_array_new();

    for (const char *name; dir && (name = g_dir_read_name(dir));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(names, false);
}

void device_add_node(Device *device, const char *format, ...)
{
    va_list args;

    va_start(args, format);

    g_autofree char *name = g_strdup_vprintf(format, args);
    g_autofree char *path = system_path("/dev/%s", name);

    va_end(args);
    strv_append(&device->nodes, path);
}

char *devices_join_indexes(const GPtrArray *devices)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++)
        g_string_append_printf(list, "%s%d", i ? "," : "", ((Device *)devices->pdata[i])->index);
    return g_string_free(list, false);
}

char *devices_join_ids(const GPtrArray *devices)
{
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++)
        g_string_append_printf(list, "%s%s", i ? "," : "", ((Device *)devices->pdata[i])->id);
    return g_string_free(list, false);
}

GPtrArray *grant_devices(const Grant *grant, const char *resource)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    GPtrArray *mine = g_ptr_array_new();

    for (const char *const *id = grant->ids; id && *id; id++) {
        const Device *device = inventory_find(grant->inventory, *id);

        if (device && g_str_equal(device->resource, resource))
            g_ptr_array_add(all, (Device *)device);
    }

    guint each = all->len / grant->hosts;

    for (guint i = 0; i < each; i++)
        g_ptr_array_add(mine, all->pdata[grant->rank * each + i]);
    return mine;
}

void devices_discover(Inventory *inventory)
{
    /* A resource has one kind: beside NVIDIA cards, an AMD GPU is nearly always the display's. */
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (inventory_count(inventory, kinds[i]->resource) == 0)
            kinds[i]->discover(inventory);
}

static bool is_present(const Inventory *inventory, const DeviceKind *kind)
{
    for (guint i = 0; i < inventory->devices->len; i++)
        if (g_str_equal(((Device *)inventory->devices->pdata[i])->kind, kind->name))
            return true;
    return false;
}

void devices_expose(const Grant *grant, Plan *plan)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (!is_present(grant->inventory, kinds[i]))
            continue;

        g_autoptr(GPtrArray) mine = grant_devices(grant, kinds[i]->resource);
        g_autofree char *resource = g_ascii_strup(kinds[i]->resource, -1);
        g_autofree char *name = g_strdup_printf("CHIPQ_%sS", resource);
        g_autofree char *indexes = devices_join_indexes(mine);

        plan_setenv(plan, name, "%s", indexes);
        kinds[i]->expose(grant, mine, plan);
    }
}

char *devices_prepare(const Grant *grant, Plan *plan)
{
    char *note = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && !note; i++) {
        g_autoptr(GPtrArray) mine = grant_devices(grant, kinds[i]->resource);

        if (kinds[i]->prepare && mine->len > 0)
            note = kinds[i]->prepare(grant, plan);
    }
    return note;
}
