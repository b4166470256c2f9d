/* AMD GPUs, from the topology that the kernel's compute driver (kfd) publishes. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "device/kind.h"

#define KFD "/sys/class/kfd/kfd"

enum {
    LINK_TYPE_XGMI = 11,
    XGMI_LINK_BANDWIDTH = 50000, /* MB/s, in the slowest generation that reports any */
    MAX_XGMI_LINKS = 16,
    /* On the scale of NVIDIA's, where each NVLink is worth two of the best PCIe paths. */
    XGMI_SCORE = 12,
    SAME_SOCKET_SCORE = 3,
    OTHER_SOCKET_SCORE = 1,
};

/* A node of the topology that is a GPU, or one partition of a GPU. */
typedef struct {
    char *dir;
    uint64_t node;
    uint64_t unique_id;    /* 0 on most consumer cards, and shared by the partitions of one card */
    uint64_t target;       /* such as 90010 for gfx90a */
    uint64_t render_minor; /* of its file in /dev/dri */
    char address[32];      /* of its card, on the PCI bus */
} Gpu;

/* What lasts between scans. Partitions can have thousands of links, each of which is a file. */
static struct {
    char *topology; /* what the links were found for */
    uint8_t links[MAX_DEVICES][MAX_DEVICES];
} wiring;

static void gpu_clear(void *gpu)
{
    g_free(((Gpu *)gpu)->dir);
}

static const Gpu *gpu_at(const GArray *gpus, guint position)
{
    return &g_array_index(gpus, Gpu, position);
}

/* Properties are lines of "name number". */
static uint64_t property(const char *properties, const char *name)
{
    size_t len = strlen(name);

    for (const char *at = properties; (at = strstr(at, name)); at++)
        if ((at == properties || at[-1] == '\n') && at[len] == ' ')
            return g_ascii_strtoull(at + len, NULL, 10);
    return 0;
}

static void read_node(Machine *machine, GArray *gpus, const char *topology, const char *name)
{
    g_autofree char *dir = g_build_filename(topology, name, NULL);
    g_autofree char *properties = machine_read(machine, dir, "properties");

    /* Processors are nodes too, without SIMD units. */
    if (!properties || property(properties, "simd_count") == 0)
        return;

    unsigned location = (unsigned)property(properties, "location_id");
    Gpu gpu = {
        .node = g_ascii_strtoull(name, NULL, 10),
        .unique_id = property(properties, "unique_id"),
        .target = property(properties, "gfx_target_version"),
        .render_minor = property(properties, "drm_render_minor"),
    };
    g_autofree char *render = machine_path(machine, "/dev/dri/renderD%" PRIu64, gpu.render_minor);

    /* ROCm does not count a card that the container around it was not given. */
    if (!machine_has(machine, render))
        return;
    /* The last three bits would be the function, but tell a card's partitions apart. */
    g_snprintf(gpu.address, sizeof gpu.address, "%04x:%02x:%02x.0",
               (unsigned)property(properties, "domain"), location >> 8 & 0xff,
               location >> 3 & 0x1f);
    gpu.dir = g_steal_pointer(&dir);
    g_array_append_val(gpus, gpu);
}

/* In the order in which ROCm numbers them. */
static GArray *find_gpus(Machine *machine)
{
    g_autofree char *topology = machine_path(machine, KFD "/topology/nodes");
    g_auto(GStrv) nodes = machine_names(machine, topology);
    GArray *gpus = g_array_new(false, false, sizeof(Gpu));

    g_array_set_clear_func(gpus, gpu_clear);
    for (char **node = nodes; *node && gpus->len < MAX_DEVICES; node++)
        read_node(machine, gpus, topology, *node);
    return gpus;
}

/* Goes by the target, since the driver also calls an MI300A an APU. */
static bool is_integrated(const Gpu *gpu)
{
    static const uint64_t targets[] = {70000,  80001,  90002,  90009,  90012,
                                       100103, 100303, 100305, 100306, 110003};

    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (gpu->target == targets[i])
            return true;
    return gpu->target / 100 == 1105; /* all of gfx115x */
}

/* Only the cards for data centres know their names. */
static char *read_model(Machine *machine, const Gpu *gpu)
{
    g_autofree char *dir = machine_path(machine, "/sys/bus/pci/devices/%s", gpu->address);
    g_autofree char *name = machine_read(machine, dir, "product_name");

    if (name && *name)
        return g_steal_pointer(&name);
    if (!gpu->target)
        return g_strdup("AMD GPU");
    return g_strdup_printf("AMD gfx%" PRIu64 "%" PRIx64 "%" PRIx64, gpu->target / 10000,
                           gpu->target / 100 % 100, gpu->target % 100);
}

static int position_of(const GArray *gpus, uint64_t node)
{
    for (guint i = 0; i < gpus->len; i++)
        if (gpu_at(gpus, i)->node == node)
            return (int)i;
    return -1;
}

/* Scores the links to other GPUs. Returns the processor's node that a link leads to, or -1. */
static int64_t read_links(Machine *machine, const GArray *gpus, guint from, const char *kind)
{
    g_autofree char *dir = g_build_filename(gpu_at(gpus, from)->dir, kind, NULL);
    g_auto(GStrv) names = machine_names(machine, dir);
    int64_t socket = -1;

    for (char **name = names; *name; name++) {
        g_autofree char *file = g_build_filename(*name, "properties", NULL);
        g_autofree char *link = machine_read(machine, dir, file);

        if (!link)
            continue;

        int to = position_of(gpus, property(link, "node_to"));
        uint64_t width = property(link, "max_bandwidth") / XGMI_LINK_BANDWIDTH;
        bool is_xgmi = property(link, "type") == LINK_TYPE_XGMI;
        uint8_t score = is_xgmi ? XGMI_SCORE * CLAMP(width, 1, MAX_XGMI_LINKS) : 1;

        if (to >= 0)
            wiring.links[from][to] = MAX(wiring.links[from][to], score);
        else if (socket < 0)
            socket = (int64_t)property(link, "node_to");
    }
    return socket;
}

static void score_links(Machine *machine, const GArray *gpus)
{
    int64_t sockets[MAX_DEVICES];

    memset(wiring.links, 0, sizeof wiring.links);
    for (guint i = 0; i < gpus->len; i++) {
        /* The first are direct. The second go by way of a processor, also to other processors. */
        sockets[i] = read_links(machine, gpus, i, "io_links");
        read_links(machine, gpus, i, "p2p_links");
    }
    for (guint i = 0; i < gpus->len; i++) {
        for (guint j = 0; j < gpus->len; j++) {
            uint8_t *link = &wiring.links[i][j];

            if (g_str_equal(gpu_at(gpus, i)->address, gpu_at(gpus, j)->address))
                *link = XGMI_SCORE * MAX_XGMI_LINKS;
            *link += sockets[i] == sockets[j] ? SAME_SOCKET_SCORE : OTHER_SOCKET_SCORE;
        }
        wiring.links[i][i] = 0;
    }
}

/* kfd counts its changes, though from the start again when the driver is reloaded. */
static void find_links(Machine *machine, const GArray *gpus)
{
    g_autofree char *dir = machine_path(machine, KFD "/topology");
    g_autofree char *generation = machine_read(machine, dir, "generation_id");
    g_autoptr(GString) topology = g_string_new(generation);

    for (guint i = 0; i < gpus->len; i++)
        g_string_append_printf(topology, " %" PRIu64 "@%s", gpu_at(gpus, i)->node,
                               gpu_at(gpus, i)->address);
    if (!machine && generation && g_strcmp0(topology->str, wiring.topology) == 0)
        return;
    machine_set_stamp(machine, topology->str);
    score_links(machine, gpus);
    machine_set_stamp(machine, NULL);
    g_free(wiring.topology);
    wiring.topology = g_strdup(topology->str);
}

/*
 * kfd lists every user's compute processes with the memory that each has on each GPU, whereas a
 * render node is also held open by the display. Returns false on a kernel that has no such list.
 */
static bool find_holder(const Scan *scan, Device *device, const char *node_dir)
{
    Machine *machine = scan->machine;
    g_autofree char *processes = machine_path(machine, KFD "/proc");
    g_autofree char *gpu_id = machine_read(machine, node_dir, "gpu_id");

    if (!gpu_id || !machine_has(machine, processes))
        return false;

    g_auto(GStrv) pids = machine_names(machine, processes);

    for (char **pid = pids; *pid && !device->holder; pid++) {
        g_autofree char *name = g_strdup_printf("%s/vram_%s", *pid, gpu_id);
        g_autofree char *bytes = machine_read(machine, processes, name);

        if (bytes && g_ascii_strtoull(bytes, NULL, 10) > 0)
            holder_note(scan, device, (pid_t)g_ascii_strtoll(*pid, NULL, 10));
    }
    return true;
}

/* ROCm takes a UUID that two GPUs share for neither of them. */
static bool has_own_uuid(const GArray *gpus, const Gpu *gpu)
{
    guint alike = 0;

    for (guint i = 0; i < gpus->len; i++)
        alike += gpu_at(gpus, i)->unique_id == gpu->unique_id;
    return gpu->unique_id && alike == 1;
}

static Device *add_gpu(const Scan *scan, Inventory *inventory, const GArray *gpus, guint index)
{
    const Gpu *gpu = gpu_at(gpus, index);
    g_autofree char *uuid = g_strdup_printf("GPU-%016" PRIx64, gpu->unique_id);
    g_autofree char *number = g_strdup_printf("AMD-%u", index);
    g_autofree char *model = read_model(scan->machine, gpu);
    const char *id = gpu->unique_id && !inventory_find(inventory, uuid) ? uuid : number;
    Device *device = inventory_add(inventory, "gpu", kind_amd.name, id, model, (int)index);

    device->goes_by_id = has_own_uuid(gpus, gpu);
    memcpy(device->links, wiring.links[index], sizeof device->links);
    device_locate(scan, device, gpu->address);
    device_add_node(scan, device, "dri/renderD%" PRIu64, gpu->render_minor);
    return device;
}

static void pass_over(const Scan *scan, Inventory *inventory, const Gpu *gpu, guint index)
{
    g_autofree char *model = read_model(scan->machine, gpu);
    g_autofree char *note = g_strdup_printf(
        "GPU %u (%s) is built into the processor, and is not used beside a card", index, model);

    json_object_set_new(inventory->notes, "gpu", json_text(note));
}

static void amd_discover(const Scan *scan, Inventory *inventory)
{
    g_autoptr(GArray) gpus = find_gpus(scan->machine);
    g_autoptr(GPtrArray) unknown = g_ptr_array_new();
    bool has_card = false;

    if (gpus->len == 0)
        return;
    find_links(scan->machine, gpus);
    for (guint i = 0; i < gpus->len; i++)
        has_card |= !is_integrated(gpu_at(gpus, i));
    for (guint i = 0; i < gpus->len; i++) {
        /* ROCm still counts it, so the others keep their numbers. */
        if (has_card && is_integrated(gpu_at(gpus, i))) {
            pass_over(scan, inventory, gpu_at(gpus, i), i);
            continue;
        }

        Device *device = add_gpu(scan, inventory, gpus, i);

        if (!holder_is_known(scan, device) && !find_holder(scan, device, gpu_at(gpus, i)->dir))
            g_ptr_array_add(unknown, device);
    }
    holders_find_by_node(scan, unknown);
}

/* ROCm applies the first list, and HIP the second to what is left. Ray refuses the first alone. */
static void amd_expose(const Grant *grant, const GPtrArray *mine, LaunchSpec *launch)
{
    g_autoptr(GString) positions = g_string_new(NULL);
    bool has_uuids = true;

    for (guint i = 0; i < mine->len; i++) {
        has_uuids &= ((Device *)mine->pdata[i])->goes_by_id;
        g_string_append_printf(positions, "%s%u", i ? "," : "", i);
    }

    g_autofree char *list = has_uuids ? devices_join_ids(mine) : devices_join_ordinals(grant, mine);

    launch_setenv(launch, "ROCR_VISIBLE_DEVICES", "%s", list);
    launch_setenv(launch, "HIP_VISIBLE_DEVICES", "%s", positions->str);
    /* The submitter's would narrow it further, for HIP and for OpenCL. */
    launch_unsetenv(launch, "CUDA_VISIBLE_DEVICES");
    launch_unsetenv(launch, "GPU_DEVICE_ORDINAL");
}

static bool amd_pass(const Grant *grant G_GNUC_UNUSED, const GPtrArray *mine, Passthrough *pass,
                     Error **err G_GNUC_UNUSED)
{
    devices_add_nodes(mine, pass);
    if (mine->len > 0)
        passthrough_add_amd(pass);
    return true;
}

const DeviceKind kind_amd = {"amd", "gpu", amd_discover, amd_expose, .pass = amd_pass};
