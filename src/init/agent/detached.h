/* What is particular to the agent on a host of an ssh pool (proto/host.h). */
#pragma once

#include "init/agent/loop.h"

/* Once its files are open. Sets errno on failure. */
bool detached_begin(Agent *agent);

/* Makes the job's copy. */
bool detached_prepare(Agent *agent);
/* In place of running the rank: sees to it that nothing is left of what an earlier agent ran. */
void detached_succeed(Agent *agent);

/* Waits while it has a reader. Once that has all, it deletes what need not be kept. */
void detached_leave(Agent *agent);
