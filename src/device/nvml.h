/* NVIDIA's management library. It comes with the driver, so it is loaded at run time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
    NVML_SUCCESS = 0,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_GPU_IS_LOST = 15,
    NVML_BLOCKED_BY_CGROUP = 17,
    NVML_VERSION_MISMATCH = 18,

    NVML_TEXT_SIZE = 96,
    NVML_MAX_LINKS = 18,
};

typedef struct NvmlDevice *NvmlHandle;

typedef struct {
    char old_bus_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    char bus_id[32];
} NvmlPci;

typedef struct {
    unsigned pid;
    uint64_t memory; /* in bytes; all ones if the driver cannot tell */
} NvmlProcess;

/* A call that lists processes. Its entries have grown between versions. */
typedef struct {
    int (*call)(NvmlHandle, unsigned *count, void *entries);
    size_t entry_size;
} NvmlLister;

typedef struct {
    int (*init)(void);
    int (*count)(unsigned *);
    int (*handle)(unsigned index, NvmlHandle *);
    int (*uuid)(NvmlHandle, char *, unsigned size);
    int (*name)(NvmlHandle, char *, unsigned size);

    /* Where the library lacks one of these, it answers that it is not supported. */
    int (*minor)(NvmlHandle, unsigned *);
    int (*pci)(NvmlHandle, NvmlPci *);
    int (*mig_mode)(NvmlHandle, unsigned *current, unsigned *pending);
    int (*mig_count)(NvmlHandle, unsigned *);
    int (*mig_handle)(NvmlHandle, unsigned index, NvmlHandle *);
    int (*common_ancestor)(NvmlHandle, NvmlHandle, int *level);
    int (*link_state)(NvmlHandle, unsigned link, int *is_active);
    int (*link_peer)(NvmlHandle, unsigned link, NvmlPci *);
    /* Not the library's. Where it is set, it takes the place of those two. */
    unsigned (*count_nvlinks)(NvmlHandle, NvmlHandle);
    NvmlLister compute;
    NvmlLister graphics;
    NvmlLister mps_clients;

    const char *path; /* from which it was loaded; or NULL */
    struct stat file; /* that was there */
} Nvml;

/* Returns false if there is no library. One that is too old to be of use leaves `init` NULL. */
bool nvml_load(Nvml *nvml);

/* As by an upgrade, after which no new process can use the GPUs until the driver matches again. */
bool nvml_is_replaced(const Nvml *nvml);

/* Appends to an array of NvmlProcess, and returns NVML's result. */
int nvml_list(const NvmlLister *lister, NvmlHandle device, GArray *processes);

/* What a result means, and what to do about it. */
const char *nvml_explain(int result);
