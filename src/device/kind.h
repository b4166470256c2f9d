/* What each kind of device implements, and the helpers that they share. */
#pragma once

#include "base/tree.h"
#include "container/passthrough.h"
#include "device/machine.h"
#include "job/inventory.h"
#include "job/spec.h"
#include "proto/launch_spec.h"

/* Which of the machine's devices a rank is able to open. */
typedef enum {
    REACH_ALL,
    REACH_ATTEMPT, /* a cgroup's device filter keeps it to the attempt's */
    REACH_OWN,     /* it is in a container that is not privileged */
} Reach;

/* One rank's share of an attempt's devices. */
typedef struct {
    const Inventory *inventory;
    const char *const *ids; /* of the whole attempt, rank by rank */
    int rank;
    int hosts;
    const char *job_dir; /* as the rank sees it */
    Reach reach;
    const Spec *spec; /* may be NULL */
    bool is_alone;    /* it has its machine to itself, so the ids are its own only */
    bool is_apart;    /* its host is one of a TPU slice, and the job does not have the others */
} Grant;

/* One look at the devices of a resource. The lists may be NULL. */
typedef struct {
    const char *resource;
    const char *const *taken;   /* the ids of those that jobs have, which are not to be touched */
    const char *const *ignored; /* the names of programs that do not count as holders */
    /* Optional. Called before a driver is opened, which may take seconds or never end. */
    void (*on_opening)(const char *resource, const char *kind);
    /* Optional. Called if only a new process can tell how things stand, and must not return. */
    void (*on_outdated)(const char *resource);
    Machine *machine;        /* NULL for this one */
    const char *claim_group; /* whose claims do not count, as in facts/device_claim.h; or NULL */
} Scan;

typedef struct {
    const char *name;
    const char *resource;
    void (*discover)(const Scan *scan, Inventory *inventory);
    /* Called if the machine has this kind, also for a rank that was given none. */
    void (*expose)(const Grant *grant, const GPtrArray *mine, LaunchSpec *launch);
    /* Optional. Called only for a rank that was given some. */
    char *(*prepare)(LaunchSpec *launch);
    /* For a container that has asked for this resource, also if it is given none of this kind. */
    bool (*pass)(const Grant *grant, const GPtrArray *mine, Passthrough *pass, Error **err);
    /* Optional. Such a container gets those of the submitter's variables that start so. */
    const char *const *variables;
} DeviceKind;

extern const DeviceKind kind_tpu;
extern const DeviceKind kind_nvidia;
extern const DeviceKind kind_amd;
extern const DeviceKind kind_ipu;

/* Finds the cores that are near a device with an address such as "0000:3b:00.0". */
void device_locate(const Scan *scan, Device *device, const char *pci_address);
/* Adds a file under /dev to the device's nodes. */
void device_add_node(const Scan *scan, Device *device, const char *format, ...) G_GNUC_PRINTF(3, 4);

void devices_add_nodes(const GPtrArray *devices, Passthrough *pass);
/* The names that this machine's CDI specs give to devices of a kind such as "nvidia.com/gpu". */
GStrv cdi_names(const char *kind);

/* With commas between. */
char *devices_join_indexes(const GPtrArray *devices);
char *devices_join_ids(const GPtrArray *devices);
/* As the rank's runtime will number them, which counts only the devices within its reach. */
char *devices_join_ordinals(const Grant *grant, const GPtrArray *mine);

/* "pid 42 (python train.py, user alice)" */
char *holder_describe(Machine *machine, pid_t pid);
/*
 * Whether there is no need to look further: a job of this queue has the device, or another job has
 * claimed it, which then becomes its holder.
 */
bool holder_is_known(const Scan *scan, Device *device);
/* Makes the process the device's holder, unless it has one or the process does not count. */
void holder_note(const Scan *scan, Device *device, pid_t pid);
/* Does so for any that has one of a device's nodes open. Only root sees other users' files. */
void holders_find_by_node(const Scan *scan, const GPtrArray *devices);
/* Who has a lock on the file, whoever they are; 0 if nobody does. */
pid_t holder_of_lock(Machine *machine, const char *path);
