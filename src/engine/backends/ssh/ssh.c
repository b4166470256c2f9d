/* The ssh engine: chipq has chosen the hosts, and starts an agent on each. */
#include "engine/cluster/backend.h"

const Engine engine = {
    .name = "ssh",
    CLUSTER_ENGINE_CALLS,
};
