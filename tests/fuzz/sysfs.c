/* The files that describe TPUs and AMD GPUs, and a CDI spec, parted by '|'. The first two also
 * serve as lists of visible GPUs. */
#include "device/kind.h"
#include "fuzz.h"
#include "job/visibility.h"

#define CHIP "sys/bus/pci/devices/0000:00:04.0/"
#define NODES "sys/class/kfd/kfd/topology/nodes/"

static const char *const files[] = {
    CHIP "vendor",
    CHIP "device",
    CHIP "subsystem_device",
    NODES "1/properties",
    NODES "2/properties",
    "etc/cdi/vendor.yaml",
    NODES "1/io_links/0/properties",
    NODES "2/p2p_links/0/properties",
    "sys/bus/pci/devices/0000:00:00.0/product_name",
    "dev/dri/renderD0",
    "dev/dri/renderD128",
};

static const char *root;

/* Each file is a link to one in memory, which is quicker to write. */
static void make_root(int *fds)
{
    root = fuzz_directory();
    g_setenv("CHIPQ_SYSROOT", root, true);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        fds[i] = buffer_to_file(&(Buffer){0});

        g_autofree char *path = g_build_filename(root, files[i], NULL);
        g_autofree char *dir = g_path_get_dirname(path);
        g_autofree char *target = g_strdup_printf("/proc/self/fd/%d", fds[i]);

        g_assert_no_errno(g_mkdir_with_parents(dir, 0700));
        g_assert_no_errno(symlink(target, path));
    }
}

/* These take the place of device/holders.c, which looks through this machine's processes. */
void holders_find_by_node(const Scan *scan G_GNUC_UNUSED, const GPtrArray *devices G_GNUC_UNUSED)
{
}

bool holder_is_known(const Scan *scan G_GNUC_UNUSED, Device *device G_GNUC_UNUSED)
{
    return false;
}

void holder_note(const Scan *scan G_GNUC_UNUSED, Device *device G_GNUC_UNUSED,
                 pid_t pid G_GNUC_UNUSED)
{
}

pid_t holder_of_lock(Machine *machine G_GNUC_UNUSED, const char *path G_GNUC_UNUSED)
{
    return 0;
}

char *holder_describe(Machine *machine G_GNUC_UNUSED, pid_t pid G_GNUC_UNUSED)
{
    return NULL;
}

void fuzz(const char *input, size_t size G_GNUC_UNUSED)
{
    static int fds[G_N_ELEMENTS(files)];
    g_auto(GStrv) parts = g_strsplit(input, "|", G_N_ELEMENTS(files));
    g_autoptr(Inventory) inventory = inventory_new();

    if (!root)
        make_root(fds);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        const char *text = i < g_strv_length(parts) ? parts[i] : "";

        g_assert_no_errno(ftruncate(fds[i], (off_t)strlen(text)));
        g_assert_cmpint(pwrite(fds[i], text, strlen(text), 0), ==, strlen(text));
    }
    kind_tpu.discover(&(Scan){0}, inventory);
    kind_amd.discover(&(Scan){0}, inventory);
    g_strfreev(cdi_names("nvidia.com/gpu"));
    g_auto(GStrv) env =
        g_environ_setenv(NULL, "ROCR_VISIBLE_DEVICES", parts[0] ? parts[0] : "", true);

    env = g_environ_setenv(env, "HIP_VISIBLE_DEVICES", parts[0] && parts[1] ? parts[1] : "", true);

    g_auto(Visibility) visibility = visibility_read("amd", env);

    for (guint i = 0; i < inventory->devices->len; i++)
        visibility_includes(&visibility, inventory->devices->pdata[i]);

    g_autoptr(json_t) written = inventory_to_json(inventory);
    g_autoptr(Inventory) copy = inventory_from_json(written);
    g_autoptr(json_t) again = inventory_to_json(copy);

    fuzz_assert_same(written, again);
}
