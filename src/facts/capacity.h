/* How many cores and how much memory this process may use, and the cgroups that say so. */
#pragma once

#include <stdint.h>

/* In thousandths. At least one core, or a job that asks for nothing could never run. */
int64_t capacity_cpus(void);
/* In bytes. */
int64_t capacity_memory(void);

/* These take a controller's v1 hierarchy, or with NULL that of v2. The caller frees the result. */
char *cgroup_mount_point(const char *controller);
/* The caller's own cgroup; or NULL. */
char *cgroup_own(const char *controller);
/* The same for any text in the format of /proc/PID/cgroup. */
char *cgroup_from_listing(const char *listing, const char *controller);
