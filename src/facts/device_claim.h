/*
 * How queues that share a machine keep off each other's devices, also before a job has first used
 * its own. A claim is a name among the abstract Unix sockets, so it needs no file and no
 * permission, and the kernel drops it with the last process that has it open. Releases must agree
 * on those names. Machines that CHIPQ_SYSROOT makes up each have their own.
 */
#pragma once

#include <stdint.h>

#include "proto/outcome.h"

typedef struct {
    /* Claims with the same text here go together. With NULL, a claim goes with no other. */
    const char *group;
    int64_t job_id;
} Claimant;

/* Whose claim is in the way. */
typedef struct {
    pid_t pid; /* that holds it; 0 if that is not known */
    int64_t job_id;
} RivalClaim;

/* Zero-initialise before use. */
typedef struct {
    int *fds;
    size_t count;
} DeviceClaims;

/*
 * The claim of an ancestor of the caller is in nobody's way, since a job may run a queue of its
 * own. The group may be NULL.
 */
bool device_is_claimed(const char *id, const char *group, RivalClaim *rival);

/*
 * Claims each id up to a NULL; the list may be NULL. Of two that race for a device, no more than
 * one succeeds. The other holds nothing, and its failure is made one that keeps its place in line.
 */
bool device_claims_take(DeviceClaims *claims, char *const *ids, Claimant claimant,
                        Outcome *failure);
void device_claims_release(DeviceClaims *claims);
