/* Sees one attempt through, whether or not the daemon stays alive. */
#pragma once

#include "job/order.h"

/*
 * Carries out TASK_RUN or TASK_ADOPT with the files that came with it. SIGTERM, which must be
 * blocked, ends the attempt. Returns false if the outcome could not be recorded.
 */
bool attempt_supervise(const Order *order, const GArray *fds, Error **err);
