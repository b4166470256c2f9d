/* The directories, files and memory that a job writes to, as the caller's user finds them. */
#pragma once

#include "probe/check.h"

/* These get the value of the variable, which may be NULL. */
void probe_home(const char *home, Check *check);
void probe_tmpdir(const char *tmpdir, Check *check);

/* The current directory. */
void probe_directory(bool in_image, Check *check);
void probe_shm(bool in_image, Check *check);
/* What dead processes have left there. Returns false, and leaves the check alone, for nothing. */
bool probe_shm_leftovers(bool in_image, Check *check);
/* The room that is left where the path is. `what` names it for people. */
bool probe_space(const char *what, const char *path, Check *check);

/* These go by the caller's environment, and look for libtpu's files in that /tmp. */
void probe_tpu_logs(const char *tmp, Check *check);
void probe_tpu_lock(const char *tmp, Check *check);

/* Whether those device files, up to a NULL, may be opened. None is. */
void probe_permissions(char *const *nodes, Check *check);
/* For a job whose devices pin memory, as vfio and RDMA do. */
void probe_memlock(bool in_image, Check *check);
