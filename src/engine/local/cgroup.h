/* Plain operations on cgroup directories, of either version. */
#pragma once

#include "base/error.h"
#include "facts/capacity.h"

/* What has the same path as this v2 cgroup, in the v1 hierarchy of that controller. */
char *cgroup_twin(const char *dir, const char *controller);

bool cgroup_write(const char *dir, const char *file, Error **err, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Adds the pids in the cgroup and in those below it to a set of GINT_TO_POINTER keys. */
void cgroup_collect(const char *dir, GHashTable *pids);
/* Also true while a process that is no longer listed is closing its files. Only v2 can tell. */
bool cgroup_is_populated(const char *dir);
/* Removes it and those below it, if they are empty. */
void cgroup_remove(const char *dir);

/* Removes the empty ones in dir whose names have the prefix, unless they are new. */
void cgroup_remove_stale(const char *dir, const char *prefix);
