/* An attempt on the hosts of an ssh pool, and what its ranks' channels say of it. */
#pragma once

#include "engine/backends/ssh/rank.h"
#include "engine/backends/ssh/slice_watch.h"

typedef struct {
    GPtrArray *nodes; /* by rank */
    SshRank *ranks;
    SliceWatch *slice; /* or NULL */
    bool wants_stop;
    int64_t broken_ms; /* since when its gang has been known to be broken; or 0 */
} SshJob;

int64_t ssh_observe(ClusterRun *cluster);
