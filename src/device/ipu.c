/* Graphcore IPUs on PCIe cards. Those of a pod are reached over a network, and have no nodes. */
#include "base/units.h"
#include "device/kind.h"

static void add_nodes(const Scan *scan, Device *device, char **names)
{
    /* With the underscore, so that ipu1 does not claim ipu10. */
    g_autofree char *prefix = g_strconcat(device->id, "_", NULL);

    device_add_node(scan, device, "%s", device->id);
    for (char **name = names; *name; name++)
        if (g_str_has_prefix(*name, prefix))
            device_add_node(scan, device, "%s", *name);
}

static void ipu_discover(const Scan *scan, Inventory *inventory)
{
    g_autofree char *dev = machine_path(scan->machine, "/dev");
    g_auto(GStrv) names = machine_names(scan->machine, dev);
    g_autoptr(GPtrArray) found = g_ptr_array_new();

    for (char **name = names; *name; name++) {
        int64_t number;

        if (!g_str_has_prefix(*name, "ipu") || !g_ascii_isdigit((*name)[3]) ||
            !parse_integer(*name + 3, 0, G_MAXINT, &number, NULL))
            continue;

        Device *device =
            inventory_add(inventory, "ipu", "ipu", *name, "Graphcore IPU", (int)number);

        add_nodes(scan, device, names);
        if (!holder_is_known(scan, device))
            g_ptr_array_add(found, device);
    }
    holders_find_by_node(scan, found);
}

/* Poplar has no such variable: it attaches to free IPUs, which it then has to itself. */
static void ipu_expose(const Grant *grant G_GNUC_UNUSED, const GPtrArray *mine, LaunchSpec *launch)
{
    g_autofree char *indexes = devices_join_indexes(mine);

    if (mine->len > 0)
        launch_setenv(launch, "JAX_IPU_VISIBLE_DEVICES", "%s", indexes);
}

static bool ipu_pass(const Grant *grant G_GNUC_UNUSED, const GPtrArray *mine, Passthrough *pass,
                     Error **err G_GNUC_UNUSED)
{
    devices_add_nodes(mine, pass);
    passthrough_add_ipu(pass, mine->len > 0);
    return true;
}

static const char *const variables[] = {"IPUOF_", NULL};

const DeviceKind kind_ipu = {"ipu", "ipu", ipu_discover, ipu_expose, NULL, ipu_pass, variables};
