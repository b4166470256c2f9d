/*
 * What has been taken out of use: this machine or a host of an ssh pool, or a resource or a device
 * of either. Running jobs keep what they have. A drain is {target, pool, host, resource, device,
 * by, reason, since}, where `target` is in words, `device` is an id, `resource` is null for a whole
 * machine, and `pool` and `host` are null for this one.
 */
#pragma once

#include "queue/store/store.h"

/*
 * Reads "gpu", "gpu:1" or a device's id; NULL means the machine. For the allocator's hosts, also
 * "HOST", or "HOST:" and one of those, with "POOL/" before it where a name is ambiguous.
 */
json_t *drain_parse(const Allocator *allocator, const char *target, Error **err);
json_t *drain_of_host(const char *pool, const char *host);
/* Completes one of those, as of now. The reason may be NULL. */
void drain_sign(json_t *drain, const char *by, const char *reason);

/* An array. */
json_t *drains_load(Store *store);
/* These are for a transaction. The first replaces a drain of the same target. */
void drains_add(Store *store, const json_t *drain);
/* Also ends those of its parts. That of this machine ends all. */
void drains_remove(Store *store, const json_t *drain);
/* As drain_parse(), but also for a device that has been taken out of the machine since. */
json_t *drains_find(Store *store, const Allocator *allocator, const char *target, Error **err);

/* Keeps them all from being given out. */
void drains_apply(Store *store, Allocator *allocator);
/* Of this machine. */
bool drain_touches(const json_t *drain, const Capacity *capacity);
/* Whether it is of that host, or of a part of it. */
bool drain_is_on(const json_t *drain, const char *pool, const char *host);
/* "gpu:1 is drained by NAME: REASON" */
char *drain_describe(const json_t *drain);
