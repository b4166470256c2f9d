/* Which code an attempt runs. In place, that need not be the code that was submitted. */
#pragma once

#include "engine/engine.h"

/*
 * For each turn of an attempt's loop, until it returns true. Once the commands have been let go, it
 * records the code in the journal. If that has changed, it adds a note, and keeps the uncommitted
 * changes in a file.
 */
bool code_check_once_started(Run *run, bool is_new);
