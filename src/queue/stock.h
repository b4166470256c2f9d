/* All that there is of one resource: devices, a count, the turns of a pool, or a named TPU. */
#pragma once

#include "job/inventory.h"
#include "job/spec.h"

enum {
    MAX_REMOTE_POOL_NAME = RESOURCE_NAME_SIZE - 2,
};

/* Bit N stands for a stock's device N. */
typedef uint64_t DeviceSet;

typedef struct {
    char *name;
    int64_t total;
    int64_t used;
    bool configured; /* a count that was given, and not discovered */

    bool is_away;    /* a named TPU that is not ready, or devices whose driver is not */
    bool is_drained; /* as a whole */

    GPtrArray *devices; /* empty for a plain counter */
    bool aligned;
    DeviceSet drained;
    DeviceSet taken;
    DeviceSet outside;          /* not taken, but held by a process that is not chipq's */
    DeviceSet shared;           /* taken, but only by fractions */
    int16_t spare[MAX_DEVICES]; /* what is left of each of those */
} Stock;

/* All but a named TPU that a job in a remote pool needs from the ledger: see server/pools.h. */
Resources *turn_in_pool(const char *pool);
/* The pool's name if the need has such a turn, or the stock of that name is one; otherwise NULL. */
const char *pool_of_need(const Resources *need);
const char *pool_of_stock(const char *name);

/* A TPU that a job names is a stock of one, which exists only where it has been added. */
void need_add_tpu(Resources *need, const Spec *spec);
/* The name of that stock, or NULL. */
const char *tpu_of_need(const Resources *need);

/* True for one that is neither a turn nor a named TPU. */
bool stock_is_local(const Stock *stock);
/* "gpu", or "the TPU NAME". */
char *stock_label(const Stock *stock);

/* The devices that would do for the need. */
DeviceSet stock_suitable(const Stock *stock, const Resource *need);
/* What sets those apart, as in "A100, number 2 or 3"; NULL if any device would do. */
char *stock_describe_suitable(const Stock *stock, const Resource *need);
/* The first of the free devices that make up the amount, or 0 if they do not allow it. */
DeviceSet stock_first_fit(const Stock *stock, DeviceSet free, int64_t amount);
/* For an amount below one: the fullest of those shared devices that has room, or 0. */
DeviceSet stock_choose_shared(const Stock *stock, DeviceSet shared, int64_t amount);
/* Not taken, drained or held outside. */
DeviceSet stock_free_devices(const Stock *stock);
int64_t stock_free(const Stock *stock);
/* The part of that which would do for the need. */
int64_t stock_free_for(const Stock *stock, const Resource *need);
/* Whether so much is drained that the need could not be met even if all were free. */
bool stock_is_drained_for(const Stock *stock, const Resource *need);

static inline int device_count(DeviceSet devices)
{
    return __builtin_popcountll(devices);
}

static inline DeviceSet device_bit(guint index)
{
    return (DeviceSet)1 << index;
}
