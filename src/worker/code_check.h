/* Whether a job that runs in place has the code that it was submitted with. */
#pragma once

#include "engine/engine.h"

/*
 * For each turn of an attempt's loop, until it returns true. Once the commands have been let go, it
 * adds a note to the journal if the code has changed, and keeps the uncommitted changes in a file.
 */
bool code_check_once_started(Run *run, bool is_new);
