/*
 * Cloud TPU chips: finding them, and showing a rank its own. They are found by PCI id, since
 * /dev/vfio also has any other card that is passed through.
 */
#include <string.h>
#include <sys/resource.h>

#include "base/text.h"
#include "device/device.h"
#include "facts/libtpu_lock.h"
#include "job/tpu.h"
#include "job/visibility.h"

#define TPU_V5E "TPU v5e"
#define GOOGLE_VENDOR 0x1ae0

typedef struct {
    unsigned device;
    unsigned subsystem; /* 0: any */
    const char *name;
    bool vfio; /* else /dev/accelN */
} ChipModel;

/* The vendor alone is not enough: Google's virtual disks and network cards have it too. */
static const ChipModel generations[] = {
    {0x0027, 0x004e, "TPU v2", false}, {0x0027, 0x004f, "TPU v3", false},
    {0x005e, 0, "TPU v4", false},      {0x0062, 0, "TPU v5p", true},
    {0x0063, 0, TPU_V5E, true},        {0x006f, 0, "TPU v6e", true},
    {0x0076, 0, "TPU 7x", true},       {0x0083, 0, "TPU 8i", true},
    {0x007c, 0, "TPU 8t", true},
};

/* A chip on the PCI bus. One of 7x is two functions, whose addresses differ only after the dot. */
typedef struct {
    const ChipModel *generation;
    const char *address; /* of its first function */
    int functions;
    int64_t numa_node; /* only if it has several functions */
    GStrv files;       /* under /dev */
} ChipSlot;

static void slot_clear(void *slot)
{
    g_strfreev(((ChipSlot *)slot)->files);
}

static int64_t read_number(Machine *machine, const char *dir, const char *name, guint base)
{
    g_autofree char *text = machine_read(machine, dir, name);

    return text ? g_ascii_strtoll(text, NULL, base) : 0;
}

/* A bus has hundreds of functions, so another machine is asked about each only once. */
static bool is_of_google(Machine *machine, const char *bus, const char *address)
{
    g_autofree char *dir = g_build_filename(bus, address, NULL);

    machine_set_stamp(machine, bus);

    int64_t vendor = read_number(machine, dir, "vendor", 16);

    machine_set_stamp(machine, NULL);
    return vendor == GOOGLE_VENDOR;
}

static const ChipModel *identify(Machine *machine, const char *dir)
{
    int64_t device = read_number(machine, dir, "device", 16);

    for (size_t i = 0; i < G_N_ELEMENTS(generations); i++) {
        const ChipModel *one = &generations[i];

        if (device == one->device &&
            (!one->subsystem ||
             read_number(machine, dir, "subsystem_device", 16) == one->subsystem))
            return one;
    }
    return NULL;
}

/* NULL if it is in no group. */
static char *find_group(Machine *machine, const char *dir)
{
    g_autofree char *path = g_build_filename(dir, "iommu_group", NULL);
    g_autofree char *target = machine_ask(machine, FACT_LINK, path);
    g_autofree char *group = target ? g_path_get_basename(target) : NULL;

    return group ? g_strconcat("vfio/", group, NULL) : NULL;
}

static char *find_accel(Machine *machine, const char *dir, guint position)
{
    g_autofree char *path = g_build_filename(dir, "accel", NULL);
    g_auto(GStrv) names = machine_names(machine, path);

    return names[0] ? g_strdup(names[0]) : g_strdup_printf("accel%u", position);
}

static void add_function(Machine *machine, GArray *slots, const char *bus, const char *address)
{
    g_autofree char *dir = g_build_filename(bus, address, NULL);
    const ChipModel *generation = identify(machine, dir);

    if (!generation)
        return;
    if (slots->len == 0 || strncmp(g_array_index(slots, ChipSlot, slots->len - 1).address, address,
                                   strcspn(address, ".") + 1) != 0)
        g_array_append_vals(slots, &(ChipSlot){generation, .address = address}, 1);

    ChipSlot *slot = &g_array_index(slots, ChipSlot, slots->len - 1);
    g_autofree char *file =
        generation->vfio ? find_group(machine, dir) : find_accel(machine, dir, slots->len - 1);

    if (++slot->functions > 1)
        slot->numa_node = read_number(machine, dir, "numa_node", 10);
    if (file)
        strv_append(&slot->files, file);
}

static int compare_numa_nodes(const void *a, const void *b)
{
    int64_t left = ((const ChipSlot *)a)->numa_node;
    int64_t right = ((const ChipSlot *)b)->numa_node;

    return (left > right) - (left < right);
}

static int64_t file_number(const ChipSlot *slot)
{
    const char *file = slot->files ? *slot->files : "";

    return g_ascii_strtoll(file + strcspn(file, G_CSET_DIGITS), NULL, 10);
}

/*
 * libtpu counts chips in the order of their files, which the kernel numbers as it comes upon them.
 * Those of two functions it counts by NUMA node and then by slot, as Google's device plugin shows.
 */
static int find_ordinal(const GArray *slots, guint index)
{
    const ChipSlot *slot = &g_array_index(slots, ChipSlot, index);
    int64_t own = file_number(slot);
    int before = 0;

    if (slot->functions > 1)
        return (int)index;
    for (guint i = 0; i < slots->len; i++) {
        int64_t other = file_number(&g_array_index(slots, ChipSlot, i));

        before += other < own || (other == own && i < index);
    }
    return before;
}

static Device *add_chip(const Scan *scan, Inventory *inventory, const GArray *slots, guint index)
{
    const ChipSlot *slot = &g_array_index(slots, ChipSlot, index);
    g_autofree char *id =
        g_strdup_printf("TPU-%.*s", (int)strcspn(slot->address, "."), slot->address);
    Device *chip =
        inventory_add(inventory, "tpu", kind_tpu.name, id, slot->generation->name, (int)index);

    chip->aligned = true;
    chip->ordinal = find_ordinal(slots, index);
    device_locate(scan, chip, slot->address);
    for (char **file = slot->files; file && *file; file++)
        device_add_node(scan, chip, "%s", *file);
    return chip;
}

/* libtpu takes its lock only when it uses the whole host. */
static void blame_lock_holder(Machine *machine, const GPtrArray *chips)
{
    g_autofree char *lock = machine_path(machine, LIBTPU_LOCK);
    pid_t pid = chips->len ? holder_of_lock(machine, lock) : 0;
    g_autofree char *holder = pid ? holder_describe(machine, pid) : NULL;

    for (guint i = 0; holder && i < chips->len; i++) {
        Device *chip = chips->pdata[i];

        if (!chip->holder)
            chip->holder = g_strdup_printf("%s, which has locked %s", holder, lock);
    }
}

/* Whether its files are vfio groups, and not /dev/accelN. */
static bool tpu_uses_vfio(const Device *chip)
{
    return chip->nodes && *chip->nodes &&
           g_str_has_prefix(device_path_inside(*chip->nodes), "/dev/vfio/");
}

/*
 * A group opens for one process at a time, and opening it does nothing to its chip. Returns whether
 * that has shown the chip to be free, and names any group that is busy.
 */
static bool try_groups(Machine *machine, const Device *chip, const char **busy)
{
    bool is_free = tpu_uses_vfio(chip);

    for (char **node = is_free ? chip->nodes : NULL; node && *node; node++) {
        g_autofree char *state = machine_ask(machine, FACT_OPENS, *node);

        if (g_strcmp0(state, FACT_IS_BUSY) == 0)
            *busy = *node;
        is_free &= g_strcmp0(state, FACT_IS_FREE) == 0;
    }
    return is_free;
}

static void find_holders(const Scan *scan, const GPtrArray *chips)
{
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
    g_autofree const char **busy = g_new0(const char *, chips->len);

    /* Looking through every process's files takes many milliseconds. */
    for (guint i = 0; i < chips->len; i++)
        if (!try_groups(scan->machine, chips->pdata[i], &busy[i]))
            g_ptr_array_add(doubtful, chips->pdata[i]);
    holders_find_by_node(scan, doubtful);
    blame_lock_holder(scan->machine, chips);
    /* The kernel takes seconds to unpin a dead process's memory, when /proc no longer shows it. */
    for (guint i = 0; i < chips->len; i++) {
        Device *chip = chips->pdata[i];

        if (busy[i] && !chip->holder)
            chip->holder = g_strdup_printf(
                "a process that is still exiting, or another user's (%s is busy)", busy[i]);
    }
}

/* Their indexes follow the wiring, and their ordinals are libtpu's numbers. */
static void tpu_discover(const Scan *scan, Inventory *inventory)
{
    g_autofree char *bus = machine_path(scan->machine, "/sys/bus/pci/devices");
    g_auto(GStrv) addresses = machine_names(scan->machine, bus);
    g_autoptr(GArray) slots = g_array_new(false, false, sizeof(ChipSlot));
    g_autoptr(GPtrArray) idle = g_ptr_array_new();

    g_array_set_clear_func(slots, slot_clear);
    for (char **address = addresses; *address; address++)
        if (is_of_google(scan->machine, bus, *address))
            add_function(scan->machine, slots, bus, *address);
    g_array_sort(slots, compare_numa_nodes); /* which is stable */
    for (guint i = 0; i < slots->len; i++) {
        Device *chip = add_chip(scan, inventory, slots, i);

        if (!holder_is_known(scan, chip))
            g_ptr_array_add(idle, chip);
    }
    /* Not before their claims are known, since a job may be about to open them. */
    if (!machine_is_guessing(scan->machine))
        find_holders(scan, idle);
}

typedef struct {
    guint x, y;
} ChipGrid;

/* The chips of one process: 1, 2, 4 and 8 of them are 1x1, 1x2, 2x2 and 2x4. */
static ChipGrid block_of(guint chips)
{
    return chips >= 4 ? (ChipGrid){2, chips / 2} : (ChipGrid){1, chips};
}

/*
 * How the ranks lie, as in JAX's own launcher of several processes. Eight chips are 2x4 on a v6e
 * and 4x2 on a v5e, but eight processes are 4x2 on both.
 */
static ChipGrid ranks_grid(const GPtrArray *mine, guint hosts)
{
    const Device *chip = mine->pdata[0];
    bool is_wide = hosts > 1 && mine->len * hosts == 8 &&
                   (mine->len == 1 || g_str_equal(chip->model, TPU_V5E));
    ChipGrid all = is_wide ? (ChipGrid){4, 2} : block_of(mine->len * hosts);
    ChipGrid each = block_of(mine->len);

    return (ChipGrid){all.x / each.x, all.y / each.y};
}

static void set_bounds(LaunchSpec *launch, const char *name, const char *old_name, ChipGrid grid)
{
    launch_setenv(launch, name, "%u,%u,1", grid.x, grid.y);
    launch_setenv(launch, old_name, "%u,%u,1", grid.x, grid.y);
}

static void set_metrics_ports(const GPtrArray *mine, LaunchSpec *launch)
{
    g_autoptr(GString) ports = g_string_new(NULL);

    for (guint i = 0; i < mine->len; i++) {
        const Device *chip = mine->pdata[i];
        guint functions = chip->nodes ? g_strv_length(chip->nodes) : 1;

        while (functions--)
            g_string_append_printf(ports, "%s<port:%d>", ports->len ? "," : "",
                                   launch_add_port(launch));
    }
    launch_fillenv(launch, "TPU_RUNTIME_METRICS_PORTS", "%s", ports->str);
}

static int compare_ordinals(const void *a, const void *b)
{
    return (*(Device *const *)a)->ordinal - (*(Device *const *)b)->ordinal;
}

static bool is_share(const Grant *grant, const GPtrArray *mine)
{
    return mine->len < inventory_count(grant->inventory, "tpu");
}

static void set_visible_chips(const Grant *grant, const GPtrArray *mine, LaunchSpec *launch)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    Grant counted = *grant;

    /*
     * A container has only its own, and Google's device plugin then sets nothing. PyTorch/XLA would
     * fill in one chip, so a job that says that it is that gets the container's own numbers.
     */
    if (grant->reach == REACH_OWN && is_share(grant, mine) &&
        !(grant->spec && g_strcmp0(grant->spec->framework, "torch-xla") == 0))
        return;
    /* The device filter hides no file, and libtpu also counts those that it could not open. */
    if (grant->reach == REACH_ATTEMPT)
        counted.reach = REACH_ALL;
    g_ptr_array_extend(sorted, (GPtrArray *)mine, NULL, NULL);
    g_ptr_array_sort(sorted, compare_ordinals);

    g_autofree char *ordinals = devices_join_ordinals(&counted, sorted);

    launch_setenv(launch, "TPU_VISIBLE_CHIPS", "%s", ordinals);
}

/* Makes the attempt's chips on this machine a slice of their own. */
static void describe_slice(const Grant *grant, const GPtrArray *mine, LaunchSpec *launch)
{
    int port = launch_add_port(launch);
    int ranks = grant->is_alone ? 1 : grant->hosts;
    int rank = grant->is_alone ? 0 : grant->rank;

    set_visible_chips(grant, mine, launch);
    set_bounds(launch, "TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS",
               block_of(mine->len));
    set_bounds(launch, "TPU_PROCESS_BOUNDS", "TPU_HOST_BOUNDS", ranks_grid(mine, ranks));
    launch_fillenv(launch, "TPU_PROCESS_PORT", "<port:%d>", port);
    launch_fillenv(launch, "TPU_PROCESS_ADDRESSES",
                   grant->is_alone ? "localhost:<port:%d>" : "<peers:%d>", port);
    launch_fillenv(launch, "TPU_WORKER_HOSTNAMES", grant->is_alone ? "localhost" : "<hosts>");
    launch_setenv(launch, "TPU_WORKER_ID", "%d", rank);
    launch_setenv(launch, "CLOUD_TPU_TASK_ID", "%d", rank);
    set_metrics_ports(mine, launch);
    /* libtpu mistakes four chips for a whole host, and would lock out the other four. */
    if (mine->len == 4 && is_share(grant, mine))
        launch_setenv(launch, "ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
}

static void tpu_expose(const Grant *grant, const GPtrArray *mine, LaunchSpec *launch)
{
    launch_unsetenv(launch, "TPU_VISIBLE_CHIPS");
    launch_unsetenv(launch, "TPU_VISIBLE_DEVICES");
    if (mine->len == 0) {
        launch_setenv(launch, "TPU_LOAD_LIBRARY", "0");
        if (!grant->ids || !grant->ids[0])
            launch_setenv(launch, "JAX_PLATFORMS", "cpu");
        return;
    }
    /* With the whole host, the platform's description of the slice stands unless declined. */
    if (is_share(grant, mine) || grant->is_apart || (grant->spec && tpu_keeps_to_host(grant->spec)))
        describe_slice(grant, mine, launch);
    /* The default, /tmp/tpu_logs, is closed to all but the user who ran first. */
    launch_setenv(launch, "TPU_LOG_DIR", "%s/tpu_logs", grant->job_dir);
    strings_printf(&launch->new_directories, "%s/tpu_logs", grant->job_dir);
    launch_add_limit(launch, RLIMIT_MEMLOCK, -1); /* vfio pins memory */
}

static bool tpu_pass(const Grant *grant G_GNUC_UNUSED, const GPtrArray *mine, Passthrough *pass,
                     Error **err G_GNUC_UNUSED)
{
    devices_add_nodes(mine, pass);
    if (mine->len > 0 && tpu_uses_vfio(mine->pdata[0]))
        passthrough_add_vfio(pass);
    return true;
}

/* Not TPU_LIBRARY_PATH, which would name a file of the host. */
static const char *const variables[] = {TPU_SLICE_VARIABLES,
                                        "TPU_NAME=",
                                        "VBAR_CONTROL_SERVICE_URL=",
                                        "ENABLE_ICI_RESILIENCY=",
                                        "HOST_BOUNDS=",
                                        "CHIPS_PER_HOST_BOUNDS=",
                                        "ALT=",
                                        "WRAP=",
                                        NULL};

const DeviceKind kind_tpu = {"tpu",    "tpu",    tpu_discover, tpu_expose, libtpu_lock_prepare,
                             tpu_pass, variables};
