/* What each kind of device implements, and the helpers that they share. */
#pragma once

#include "device/device.h"

typedef struct {
    const char *name;
    const char *resource;
    void (*discover)(Inventory *inventory);
    /* Called if the machine has this kind, also for a rank that was given none. */
    void (*expose)(const Grant *grant, const GPtrArray *mine, Plan *plan);
    /* Optional. Called only for a rank that was given some. */
    char *(*prepare)(const Grant *grant, Plan *plan);
} DeviceKind;

extern const DeviceKind kind_tpu;
extern const DeviceKind kind_nvidia;
extern const DeviceKind kind_amd;
extern const DeviceKind kind_ipu;

/* An absolute path, moved under CHIPQ_SYSROOT if that is set. */
char *system_path(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The names in a directory, sorted with numbers in numeric order. Empty if it is unreadable. */
GStrv directory_names(const char *path);
/* Adds a file under /dev to the device's nodes. */
void device_add_node(Device *device, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* With commas between. */
char *devices_join_indexes(const GPtrArray *devices);
char *devices_join_ids(const GPtrArray *devices);

/* "pid 42 (python train.py, user alice)" */
char *holder_describe(pid_t pid);
/* Gives each device a holder that has one of its nodes open. Only root sees other users' files. */
void holders_find_by_node(const GPtrArray *devices);
/* Who has a lock on the file, whoever they are; 0 if nobody does. */
pid_t holder_of_lock(const char *path);
