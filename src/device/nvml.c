#include "device/nvml.h"

#include <dlfcn.h>

#include "base/tree.h"

enum {
    /* The second version added two numbers for MIG. */
    LATER_ENTRY_SIZE = sizeof(NvmlProcess) + 2 * sizeof(unsigned),
    USUAL_ROOM = 64,
};

static int not_supported(void)
{
    return NVML_NOT_SUPPORTED;
}

static void *bind_optional(void *library, const char *name)
{
    void *call = dlsym(library, name);

    return call ? call : (void *)not_supported;
}

/* The second version first: the entries of the third changed size in some drivers of series 535. */
static NvmlLister bind_lister(void *library, const char *which)
{
    g_autofree char *first = g_strdup_printf("nvmlDeviceGet%sRunningProcesses", which);

    for (int version = 2; version <= 3; version++) {
        g_autofree char *name = g_strdup_printf("%s_v%d", first, version);
        void *call = dlsym(library, name);

        if (call)
            return (NvmlLister){call, LATER_ENTRY_SIZE};
    }
    return (NvmlLister){bind_optional(library, first), sizeof(NvmlProcess)};
}

bool nvml_load(Nvml *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    Dl_info origin;

    if (!library)
        return false;
    *nvml = (Nvml){
        .init = dlsym(library, "nvmlInit_v2"),
        .count = dlsym(library, "nvmlDeviceGetCount_v2"),
        .handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
        .uuid = dlsym(library, "nvmlDeviceGetUUID"),
        .name = dlsym(library, "nvmlDeviceGetName"),
        .minor = bind_optional(library, "nvmlDeviceGetMinorNumber"),
        .pci = bind_optional(library, "nvmlDeviceGetPciInfo_v3"),
        .mig_mode = bind_optional(library, "nvmlDeviceGetMigMode"),
        .mig_count = bind_optional(library, "nvmlDeviceGetMaxMigDeviceCount"),
        .mig_handle = bind_optional(library, "nvmlDeviceGetMigDeviceHandleByIndex"),
        .common_ancestor = bind_optional(library, "nvmlDeviceGetTopologyCommonAncestor"),
        .link_state = bind_optional(library, "nvmlDeviceGetNvLinkState"),
        .link_peer = bind_optional(library, "nvmlDeviceGetNvLinkRemotePciInfo_v2"),
        .compute = bind_lister(library, "Compute"),
        .graphics = bind_lister(library, "Graphics"),
        .mps_clients = bind_lister(library, "MPSCompute"),
    };
    if (!nvml->count || !nvml->handle || !nvml->uuid || !nvml->name)
        nvml->init = NULL;
    if (dladdr(nvml->count, &origin) && stat(origin.dli_fname, &nvml->file) == 0)
        nvml->path = origin.dli_fname;
    return true;
}

bool nvml_is_replaced(const Nvml *nvml)
{
    struct stat now;

    return nvml->path && (stat(nvml->path, &now) < 0 || !is_same_file(&now, &nvml->file));
}

int nvml_list(const NvmlLister *lister, NvmlHandle device, GArray *processes)
{
    g_autofree char *entries = NULL;
    unsigned count = 0;
    int result = NVML_INSUFFICIENT_SIZE;

    /* Too little room gives the count, and more may have started by the second call. */
    for (int tries = 0; result == NVML_INSUFFICIENT_SIZE && tries < 2; tries++) {
        count += USUAL_ROOM;
        g_free(entries);
        entries = g_malloc0_n(count, lister->entry_size);
        result = lister->call(device, &count, entries);
    }
    for (unsigned i = 0; result == NVML_SUCCESS && i < count; i++)
        g_array_append_vals(processes, entries + i * lister->entry_size, 1);
    return result;
}

const char *nvml_explain(int result)
{
    switch (result) {
    case NVML_NO_PERMISSION:
        return "this user may not open /dev/nvidia*; check their permissions";
    case NVML_DRIVER_NOT_LOADED:
        return "the driver is not loaded; load it, or reboot";
    case NVML_GPU_IS_LOST:
        return "it has fallen off the bus; reset it, or reboot";
    case NVML_BLOCKED_BY_CGROUP:
        return "the server's cgroup shuts it out; start the server where nvidia-smi works";
    case NVML_VERSION_MISMATCH:
        return "the driver and its library are different versions; reboot after an upgrade";
    default:
        return "see what nvidia-smi says";
    }
}
