/*
 * `chipq-init tidy ROOT KEEP_MS`: deletes whatever in the root of proto/host.h has not been used
 * for that long. That is what nobody has come back for, and the inits and snapshots of the past.
 */
#pragma once

#include <stdint.h>

/* Returns the exit code. */
int tidy_root(const char *root, int64_t keep_ms);
