/* Starts an attempt's inits on this machine. */
#pragma once

#include "engine/engine.h"

/*
 * Starts an init for each rank, inside its fence, and stores its pid in inits[rank]. Each waits for
 * a byte from gate_fd. After a failure, those that were started are still there.
 */
bool ranks_spawn(Run *run, int gate_fd, pid_t *inits, Error **err);
