/* Finding and starting the user's command. On failure these describe it in *failure. */
#pragma once

#include <limits.h>

#include "wire/outcome.h"
#include "wire/plan.h"

/* Enters the plan's directory and finds the program on the PATH of the current environment. */
bool command_find(const Plan *plan, char program[PATH_MAX], Outcome *failure);

/* Starts it as the leader of a new session, writing to output_fd. Returns its pid, or -1. */
pid_t command_start(const Plan *plan, const char *program, int output_fd, Outcome *failure);

/* How the command ended, given its wait status. */
Outcome command_outcome(const Plan *plan, int status);
