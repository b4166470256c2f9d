/* Turns the init's own environment into the command's, in two steps. */
#pragma once

#include "init/host.h"

/* Replaces it with all that the plan says outright. The plan must outlive it. */
void environment_begin(const Plan *plan);
/* Adds the variables that have placeholders. The roster has an entry for each rank. */
void environment_complete(const Plan *plan, const Host *roster);
