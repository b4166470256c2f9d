/* Finding this machine's accelerators, and showing a rank its own and no others. */
#pragma once

#include "job/inventory.h"
#include "wire/plan.h"

/* One rank's share of an attempt's devices. */
typedef struct {
    const Inventory *inventory;
    const char *const *ids; /* of the whole attempt, rank by rank */
    int rank;
    int hosts;
    const char *job_dir;
} Grant;

/*
 * Adds the devices to the inventory, each with a process that is using it, if any is to be seen.
 * Reads /sys, /dev and /tmp under CHIPQ_SYSROOT if that is set. May block for many seconds.
 */
void devices_discover(Inventory *inventory);

/* Sets the variables, ports and limits of every kind of device on the machine. Touches nothing. */
void devices_expose(const Grant *grant, Plan *plan);

/* Clears the way on the machine itself. Returns something that the user should hear, or NULL. */
char *devices_prepare(const Grant *grant, Plan *plan);

/* The rank's devices of one resource, borrowed from the inventory. */
GPtrArray *grant_devices(const Grant *grant, const char *resource);
