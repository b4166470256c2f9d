/* AMD GPUs, from the topology that the kernel's compute driver (kfd) publishes. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "device/kind.h"

#define KFD "/sys/class/kfd/kfd"
#define UUID_PREFIX "GPU-"

/* Properties are lines of "name number". */
static uint64_t property(const char *properties, const char *name)
{
    g_auto(GStrv) lines = g_strsplit(properties, "\n", 0);
    size_t len = strlen(name);

    for (char **line = lines; *line; line++)
        if (strncmp(*line, name, len) == 0 && (*line)[len] == ' ')
            return g_ascii_strtoull(*line + len, NULL, 10);
    return 0;
}

/*
 * kfd lists every user's compute processes with the memory that each has on each GPU, whereas a
 * render node is also held open by the display. Returns false on a kernel that has no such list.
 */
static bool find_holder(const Scan *scan, Device *device, const char *node_dir)
{
    g_autofree char *processes = system_path(KFD "/proc");
    g_autofree char *gpu_id = text_read(node_dir, "gpu_id");

    if (!gpu_id || !g_file_test(processes, G_FILE_TEST_IS_DIR))
        return false;

    g_auto(GStrv) pids = directory_names(processes);

    for (char **pid = pids; *pid && !device->holder; pid++) {
        g_autofree char *name = g_strdup_printf("%s/vram_%s", *pid, gpu_id);
        g_autofree char *bytes = text_read(processes, name);

        if (bytes && g_ascii_strtoull(bytes, NULL, 10) > 0)
            holder_note(scan, device, (pid_t)g_ascii_strtoll(*pid, NULL, 10));
    }
    return true;
}

static Device *add_gpu(Inventory *inventory, const char *properties)
{
    int index = (int)inventory_count(inventory, "gpu");
    uint64_t unique = property(properties, "unique_id");
    g_autofree char *id = g_strdup_printf(UUID_PREFIX "%016" PRIx64, unique);

    /* Consumer cards have no serial number, and the partitions of one card may share theirs. */
    if (!unique || inventory_find(inventory, id)) {
        g_free(id);
        id = g_strdup_printf("AMD-%d", index);
    }

    Device *device = inventory_add(inventory, "gpu", "amd", id, "AMD GPU", index);

    device_add_node(device, "dri/renderD%" PRIu64, property(properties, "drm_render_minor"));
    return device;
}

static void amd_discover(const Scan *scan, Inventory *inventory)
{
    g_autofree char *topology = system_path(KFD "/topology/nodes");
    g_auto(GStrv) nodes = directory_names(topology);
    g_autoptr(GPtrArray) unknown = g_ptr_array_new();

    for (char **node = nodes; *node; node++) {
        g_autofree char *dir = g_build_filename(topology, *node, NULL);
        g_autofree char *properties = text_read(dir, "properties");

        /* Processors are nodes too, without SIMD units. */
        if (!properties || property(properties, "simd_count") == 0)
            continue;

        Device *device = add_gpu(inventory, properties);

        if (!find_holder(scan, device, dir))
            g_ptr_array_add(unknown, device);
    }
    holders_find_by_node(scan, unknown);
}

static bool all_have_uuids(const Inventory *inventory)
{
    for (guint i = 0; i < inventory->devices->len; i++) {
        const Device *device = inventory->devices->pdata[i];

        if (g_str_equal(device->kind, "amd") && !g_str_has_prefix(device->id, UUID_PREFIX))
            return false;
    }
    return true;
}

static void amd_expose(const Grant *grant, const GPtrArray *mine, Plan *plan)
{
    g_autofree char *list = all_have_uuids(grant->inventory) ? devices_join_ids(mine)
                                                             : devices_join_ordinals(grant, mine);

    plan_setenv(plan, "ROCR_VISIBLE_DEVICES", "%s", list);
    /* HIP would apply these to what is left after the first. */
    plan_unsetenv(plan, "HIP_VISIBLE_DEVICES");
    plan_unsetenv(plan, "CUDA_VISIBLE_DEVICES");
}

static bool amd_pass(const Grant *grant G_GNUC_UNUSED, const GPtrArray *mine, Passage *passage,
                     Plan *plan, Error **err G_GNUC_UNUSED)
{
    if (mine->len == 0)
        return true;
    passage_add_nodes(passage, mine);
    passage_add_shared(passage, "kfd");
    /* ROCm sees only the render nodes that it has, and numbers them anew. */
    plan_unsetenv(plan, "ROCR_VISIBLE_DEVICES");
    return true;
}

const DeviceKind kind_amd = {"amd", "gpu", amd_discover, amd_expose, NULL, amd_pass};
