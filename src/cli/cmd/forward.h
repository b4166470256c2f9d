/* What `server stdio` needs of chipq forward. */
#pragma once

#include "base/json.h"

/* The command that is the far end of proto/port_relay.h, given the `job`, `rank` and `port`. */
GStrv forward_find_relay(const json_t *request, Error **err);
