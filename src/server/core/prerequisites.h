/* What a follower is told of the jobs that it follows. */
#pragma once

#include "job/task.h"
#include "queue/store/store.h"

/*
 * For Task.prerequisites: those of `after` and then of `after_any`, with a sweep's members in its
 * place, and each once. A `dir` is empty if it is another user's or is no longer known. It
 * `travels` if it has to be sent to the follower's hosts. NULL if there are none, or too many for a
 * variable.
 */
json_t *prerequisites_describe(Store *store, const Job *job, const Task *task);
