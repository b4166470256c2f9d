/* The hosts of a pool that is a Cloud TPU slice, and how ssh reaches them. */
#pragma once

#include "cloud/cloud.h"
#include "job/task.h"

/*
 * As roster_list(). It also lets the user in, and pins the hosts' keys. The error is ERROR_BUSY
 * while the slice is not ready. Each tpu_vm is as job/slice.h says.
 */
GPtrArray *slice_list(const Task *task, Error **err);

/* With the credentials of the task's origin. It borrows from the task and from `cache_dir`. */
CloudQuery slice_query(const Task *task, const char *cache_dir);
