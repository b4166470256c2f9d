/* Whether systemd-logind would kill what the caller starts, once its login session has ended. */
#pragma once

#include "probe/check.h"

void probe_logind(Check *check);

/* The answer is busctl's, with a line each for KillUserProcesses, KillOnlyUsers and
 * KillExcludeUsers. */
bool logind_kills(const char *answer, const char *user);
