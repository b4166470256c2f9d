/* What a follower is told of the jobs that it follows. */
#pragma once

#include "queue/store/store.h"

/*
 * For Task.prerequisites: those of `after` and then of `after_any`, with a sweep's members in its
 * place. A `dir` is empty if it is another user's or is no longer known. NULL if there are none,
 * or too many for a variable. `state_dir` is that of the job's owner.
 */
json_t *prerequisites_describe(Store *store, const Job *job, const char *state_dir);
