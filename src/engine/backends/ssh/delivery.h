/* Sends the job's snapshot to a host that lacks it. */
#pragma once

#include "engine/backends/ssh/call.h"
#include "engine/cluster/backend.h"

/* Zero-initialise it. */
typedef struct {
    bool is_wanted; /* for the caller to set; it is cleared once the host has it, or never will */

    ClusterRun *cluster;
    SshCall *call;
    bool has_writer;
    Subprocess writer;
    int bundle;
    int failures;
    int64_t retry_ms;
} SshDelivery;

/* Returns the ms until it is next due. A failure that will not pass goes into the journal. */
int64_t delivery_step(SshDelivery *delivery, ClusterRun *cluster, const Node *node);
void delivery_stop(SshDelivery *delivery);
