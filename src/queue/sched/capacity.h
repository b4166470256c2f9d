/* All that there is of one resource: devices, a count, the slots of a pool, or a named TPU. */
#pragma once

#include "job/inventory.h"
#include "job/spec.h"

enum {
    MAX_REMOTE_POOL_NAME = RESOURCE_NAME_SIZE - 2,
};

/* Bit N stands for a capacity's device N. */
typedef uint64_t DeviceSet;

typedef struct {
    char *name;
    int64_t total;
    int64_t used;
    bool configured; /* a count that was given, and not discovered */

    bool has_hosts; /* it stands for a pool whose hosts chipq gives out, and has no limit */

    bool is_away;    /* a named TPU that is not ready, or devices whose driver is not */
    bool is_drained; /* as a whole */

    GPtrArray *devices; /* empty for a plain counter */
    bool aligned;
    DeviceSet drained;
    DeviceSet taken;
    DeviceSet outside; /* not taken, but held by a process that is not chipq's */
    DeviceSet lasting; /* of those, the ones that have been held for too long to wait for */
    DeviceSet shared;  /* taken, but only by fractions */
    int16_t spare[MAX_DEVICES]; /* what is left of each of those */
} Capacity;

/* With any named TPU, all that a remote job needs of the allocator: see server/core/schedule.h. */
Resources *pool_slot_new(const char *pool);
/* The pool's name if the need has such a slot, or the capacity of that name is one; or NULL. */
const char *pool_of_need(const Resources *need);
const char *pool_of_capacity(const char *name);

/* A TPU that a job names is a capacity of one, which exists only where it has been added. */
void need_add_tpu(Resources *need, const Spec *spec);
/* The name of that capacity, or NULL. */
const char *tpu_of_need(const Resources *need);

/* True for one that is neither a slot nor a named TPU. */
bool capacity_is_local(const Capacity *capacity);
/* "gpu", or "the TPU NAME". */
char *capacity_label(const Capacity *capacity);

/* The devices that would do for the need. */
DeviceSet capacity_suitable(const Capacity *capacity, const Resource *need);
/* What sets those apart, as in "A100, number 2 or 3"; NULL if any device would do. */
char *capacity_describe_suitable(const Capacity *capacity, const Resource *need);
/* The first of the free devices that make up the amount, or 0 if they do not allow it. */
DeviceSet capacity_first_fit(const Capacity *capacity, DeviceSet free, int64_t amount);
/* For an amount below one: the fullest of those shared devices that has room, or 0. */
DeviceSet capacity_choose_shared(const Capacity *capacity, DeviceSet shared, int64_t amount);
/* Not taken, drained or held outside. */
DeviceSet capacity_free_devices(const Capacity *capacity);
int64_t capacity_free(const Capacity *capacity);
/* The part of that which would do for the need. */
int64_t capacity_free_for(const Capacity *capacity, const Resource *need);
/* Whether the need could be met if all devices were free but those, and the drained ones. */
bool capacity_fits_without(const Capacity *capacity, const Resource *need, DeviceSet without);
/* Whether so much is drained that the need could not be met even if all were free. */
bool capacity_is_drained_for(const Capacity *capacity, const Resource *need);

static inline int device_count(DeviceSet devices)
{
    return __builtin_popcountll(devices);
}

static inline DeviceSet device_bit(guint index)
{
    return (DeviceSet)1 << index;
}
