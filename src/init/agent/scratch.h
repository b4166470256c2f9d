/*
 * A rank's directory on its node's own disk, for what the job writes on its way elsewhere. It is
 * made only if it is needed, and stays if something in it has not arrived.
 */
#pragma once

#include "init/agent/loop.h"

#define SCRATCH_REMEDY "set the pool's scratch_dir to a directory with room on the hosts' own disks"

/* Safe to repeat. */
bool scratch_make(Agent *agent);
/* Removes it, if it is empty. */
void scratch_leave(const Agent *agent);

/* That of the rank's command if it has succeeded, which a loss then turns into CAUSE_FLUSH. */
Outcome scratch_own_outcome(const Agent *agent);
void scratch_report_loss(const Agent *agent, const Outcome *outcome);
