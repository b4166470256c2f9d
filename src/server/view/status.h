/* The pools and the machine's resources as the API shows them. docs/api.md lists the members. */
#pragma once

#include "server/services/services.h"

json_t *status_to_json(const Services *services);

/* How a job is kept to its share of the capacity. Either argument may be NULL. */
const char *status_limit_kind(const Capacity *capacity, const char *memory_limit);
/* down, drained, busy, idle or unknown: the first that is true. */
const char *status_of_host(const PoolHost *host);
