/* What other commands that queue a job share with `submit`. */
#pragma once

#include "cli/args/args.h"

/* Prints its id or its JSON, and tells a person why it waits. Returns the exit code. */
int print_submitted(const Args *args, json_t *job, Error **err);
