/*
 * Whether a host is to blame for the failures on it: a pure function of a pool's latest attempts.
 *
 * It is, once three jobs have failed there since its last success, and each one's work has been
 * shown to be sound: the same work has since succeeded without that host, and has failed on no host
 * that works. So a bug, which fails everywhere, never counts.
 *
 * For a member of a sweep, the success of another member will do, if the sweep has never succeeded
 * on this host. Then the failures that share one value are left out, since that may be a bad one.
 */
#pragma once

#include "base/cleanup.h"

enum {
    FAULTY_HOST_FAILURES = 3
};

/* An attempt that has succeeded, or has failed in a way that a host could cause. */
typedef struct {
    int64_t job_id;
    uint64_t work; /* the same for attempts with the same code, command and options */
    int64_t sweep; /* that the job is a member of, or 0 */
    GStrv values;  /* a member's, as NAME=VALUE */
    GStrv hosts;   /* all that have succeeded, or the one that has failed */
    char *failure; /* in words; NULL for a success */
    int64_t started_ms;
    int64_t ended_ms;
} HostResult;

void host_result_free(void *result);

typedef struct {
    const HostResult *failure;
    const HostResult *success; /* elsewhere */
} HostEvidence;

/*
 * The results are in the order of their ends. Returns an array of HostEvidence in that order, or
 * NULL if there is too little against the host.
 */
GArray *faulty_host_evidence(const GPtrArray *results, const char *host);
