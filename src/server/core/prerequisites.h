/* What a follower is told of the jobs that it follows. */
#pragma once

#include "job/task.h"
#include "queue/store/store.h"

/*
 * Sets Task.prerequisites, for a job whose env has been loaded: those of `after` and then of
 * `after_any`, each once, with a sweep's members in its place. A `dir` is empty if it is another
 * user's or is no longer known, and `travels` if it has to be sent to the follower's hosts. If they
 * are too many for a variable there are none, and a job that would read them is refused.
 */
bool prerequisites_add(Task *task, Store *store, const Job *job, Error **err);
