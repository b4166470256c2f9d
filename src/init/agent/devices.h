/* The devices of a rank on a host whose devices chipq gives out. Elsewhere there are none. */
#pragma once

#include "init/agent/loop.h"

/* Claims them until agent->claims are released, and clears the way to them. */
bool agent_devices_take(Agent *agent);
