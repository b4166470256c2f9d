/* Cloud TPU chips, found by PCI id: counting /dev/vfio would also count any passed-through card. */
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/text.h"
#include "device/kind.h"

#define GOOGLE_VENDOR 0x1ae0
#define LIBTPU_LOCK "/tmp/libtpu_lockfile"

typedef struct {
    unsigned device;
    unsigned subsystem; /* 0: any */
    const char *name;
    bool vfio; /* else /dev/accelN */
} Generation;

/* The vendor alone is not enough: Google's virtual disks and network cards have it too. */
static const Generation generations[] = {
    {0x0027, 0x004e, "TPU v2", false}, {0x0027, 0x004f, "TPU v3", false},
    {0x005e, 0, "TPU v4", false},      {0x0062, 0, "TPU v5p", true},
    {0x0063, 0, "TPU v5e", true},      {0x006f, 0, "TPU v6e", true},
    {0x0076, 0, "TPU 7x", true},
};

static unsigned read_id(const char *dir, const char *name)
{
    g_autofree char *text = text_read(dir, name);

    return text ? (unsigned)g_ascii_strtoull(text, NULL, 16) : 0;
}

static const Generation *identify(const char *dir)
{
    if (read_id(dir, "vendor") != GOOGLE_VENDOR)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(generations); i++) {
        const Generation *one = &generations[i];

        if (read_id(dir, "device") == one->device &&
            (!one->subsystem || read_id(dir, "subsystem_device") == one->subsystem))
            return one;
    }
    return NULL;
}

static void add_node(Device *chip, const Generation *generation, const char *dir)
{
    g_autofree char *path = g_build_filename(dir, generation->vfio ? "iommu_group" : "accel", NULL);

    if (generation->vfio) {
        g_autofree char *target = g_file_read_link(path, NULL);
        g_autofree char *group = target ? g_path_get_basename(target) : NULL;

        if (group)
            device_add_node(chip, "vfio/%s", group);
        return;
    }

    g_auto(GStrv) names = directory_names(path);

    if (names[0])
        device_add_node(chip, "%s", names[0]);
    else
        device_add_node(chip, "accel%d", chip->index);
}

/* libtpu takes its lock only when it uses the whole host. */
static void blame_lock_holder(const GPtrArray *chips)
{
    g_autofree char *lock = system_path(LIBTPU_LOCK);
    pid_t pid = chips->len ? holder_of_lock(lock) : 0;
    g_autofree char *holder = pid ? holder_describe(pid) : NULL;

    for (guint i = 0; holder && i < chips->len; i++) {
        Device *chip = chips->pdata[i];

        if (!chip->holder)
            chip->holder = g_strdup_printf("%s, which has locked %s", holder, lock);
    }
}

static void tpu_discover(const Scan *scan, Inventory *inventory)
{
    g_autofree char *bus = system_path("/sys/bus/pci/devices");
    g_auto(GStrv) addresses = directory_names(bus);
    g_autoptr(GPtrArray) chips = g_ptr_array_new();
    Device *chip = NULL;

    for (char **address = addresses; *address; address++) {
        g_autofree char *dir = g_build_filename(bus, *address, NULL);
        const Generation *generation = identify(dir);

        if (!generation)
            continue;

        /* A 7x chip is two PCI functions, whose addresses differ only after the dot. */
        g_autofree char *id = g_strdup_printf("TPU-%.*s", (int)strcspn(*address, "."), *address);

        if (!chip || !g_str_equal(chip->id, id)) {
            chip = inventory_add(inventory, "tpu", "tpu", id, generation->name, (int)chips->len);
            chip->aligned = true;
            g_ptr_array_add(chips, chip);
        }
        add_node(chip, generation, dir);
    }
    holders_find_by_node(scan, chips);
    blame_lock_holder(chips);
}

/* Chips are wired as a grid: 1, 2, 4 and 8 of them are 1x1, 1x2, 2x2 and 2x4. */
static guint grid_width(guint chips)
{
    return chips >= 4 ? 2 : 1;
}

static void set_bounds(Plan *plan, const char *name, const char *old_name, guint x, guint y)
{
    plan_setenv(plan, name, "%u,%u,1", x, y);
    plan_setenv(plan, old_name, "%u,%u,1", x, y);
}

static void set_metrics_ports(const GPtrArray *mine, Plan *plan)
{
    g_autoptr(GString) ports = g_string_new(NULL);

    for (guint i = 0; i < mine->len; i++) {
        const Device *chip = mine->pdata[i];
        guint functions = chip->nodes ? g_strv_length(chip->nodes) : 1;

        while (functions--)
            g_string_append_printf(ports, "%s<port:%d>", ports->len ? "," : "",
                                   plan_add_port(plan));
    }
    plan_fillenv(plan, "TPU_RUNTIME_METRICS_PORTS", "%s", ports->str);
}

static void share_host(const Grant *grant, const GPtrArray *mine, Plan *plan)
{
    g_autofree char *indexes = devices_join_indexes(mine);
    guint x = grid_width(mine->len);
    guint y = mine->len / x;
    guint all = mine->len * grant->hosts;
    int port = plan_add_port(plan);

    plan_setenv(plan, "TPU_VISIBLE_CHIPS", "%s", indexes);
    set_bounds(plan, "TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS", x, y);
    set_bounds(plan, "TPU_PROCESS_BOUNDS", "TPU_HOST_BOUNDS", grid_width(all) / x,
               all / grid_width(all) / y);
    plan_fillenv(plan, "TPU_PROCESS_PORT", "<port:%d>", port);
    plan_fillenv(plan, "TPU_PROCESS_ADDRESSES", "<peers:%d>", port);
    plan_fillenv(plan, "TPU_WORKER_HOSTNAMES", "<hosts>");
    plan_setenv(plan, "TPU_WORKER_ID", "%d", grant->rank);
    plan_setenv(plan, "CLOUD_TPU_TASK_ID", "%d", grant->rank);
    set_metrics_ports(mine, plan);
    /* libtpu mistakes four chips for a whole host, and would lock out the other four. */
    if (mine->len == 4)
        plan_setenv(plan, "ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
}

static void tpu_expose(const Grant *grant, const GPtrArray *mine, Plan *plan)
{
    plan_unsetenv(plan, "TPU_VISIBLE_CHIPS");
    plan_unsetenv(plan, "TPU_VISIBLE_DEVICES");
    if (mine->len == 0) {
        plan_setenv(plan, "TPU_LOAD_LIBRARY", "0");
        if (!grant->ids || !grant->ids[0])
            plan_setenv(plan, "JAX_PLATFORMS", "cpu");
        return;
    }
    /* With the whole host, the platform's own description of the slice must stand. */
    if (mine->len < inventory_count(grant->inventory, "tpu"))
        share_host(grant, mine, plan);
    /* The default, /tmp/tpu_logs, is closed to all but the user who ran first. */
    plan_setenv(plan, "TPU_LOG_DIR", "%s/tpu_logs", grant->job_dir);
    strings_printf(&plan->new_directories, "%s/tpu_logs", grant->job_dir);
    plan_add_limit(plan, RLIMIT_MEMLOCK, -1); /* vfio pins memory */
}

/* A killed job leaves its lock file, and libtpu tells the next user that the TPU is in use. */
static char *tpu_prepare(Plan *plan)
{
    g_autofree char *lock = system_path(LIBTPU_LOCK);
    struct stat status;

    if (lstat(lock, &status) < 0 || status.st_uid == geteuid() || holder_of_lock(lock))
        return NULL;
    if (unlink(lock) == 0)
        return g_strdup_printf("removed the stale %s, left by uid %u", lock, status.st_uid);
    plan_setenv(plan, "ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
    return g_strdup_printf("%s is stale and belongs to uid %u, so this job skips libtpu's lock; "
                           "to be rid of it: sudo rm %s",
                           lock, status.st_uid, lock);
}

static bool tpu_pass(const Grant *grant G_GNUC_UNUSED, const GPtrArray *mine, Passage *passage,
                     Plan *plan G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    /* The platform's description of the slice. TPU_LIBRARY_PATH would name a file of the host. */
    static const char *const variables[] = {
        "TPU_WORKER_",
        "TPU_PROCESS_",
        "TPU_CHIPS_PER_",
        "TPU_HOST_BOUNDS=",
        "TPU_TOPOLOGY",
        "TPU_ACCELERATOR_TYPE=",
        "TPU_SKIP_MDS_QUERY=",
        "TPU_NAME=",
        "MEGASCALE_",
        "VBAR_CONTROL_SERVICE_URL=",
        "ENABLE_ICI_RESILIENCY=",
        "HOST_BOUNDS=",
        "CHIPS_PER_HOST_BOUNDS=",
        "ALT=",
        "WRAP=",
    };
    char **nodes = mine->len ? ((Device *)mine->pdata[0])->nodes : NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        strv_append(&passage->variables, variables[i]);
    passage_add_nodes(passage, mine);
    if (nodes && *nodes && g_str_has_prefix(device_path_inside(*nodes), "/dev/vfio/"))
        passage->pins_memory |= passage_add_shared(passage, "vfio/vfio");
    return true;
}

const DeviceKind kind_tpu = {"tpu", "tpu", tpu_discover, tpu_expose, tpu_prepare, tpu_pass};
