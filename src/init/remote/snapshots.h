/* The snapshots that a host keeps (proto/host.h), so that each is sent there once. */
#pragma once

#include <stdbool.h>

/* Gives the spool its SPOOL_BUNDLE, if the host has that snapshot. */
bool snapshot_link(const char *spool, const char *key);

/* `chipq-init take-snapshot`. Returns the exit code. */
int snapshot_take(const char *spool, const char *key);
