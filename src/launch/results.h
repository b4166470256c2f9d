/* For a job whose hosts share no files with this machine: see proto/results.h. */
#pragma once

#include "job/task.h"
#include "proto/launch_spec.h"

/* Whether it has any results that must be brought home, or is to be sent those of other jobs. */
bool launch_has_remote_results(const Task *task);

/* The most bytes that one rank may have of them. */
int64_t launch_results_limit(const Task *task);

/* Where they are kept on this machine; or "" for one that does not come home. */
char *launch_results_job_dir(const Task *task);
char *launch_results_copy(const Task *task);

/* About how many bytes earlier attempts have left there. It is 0 only for nothing at all. */
int64_t launch_measure_results(const Task *task);

/* Likewise, of all that its command waits for: those, and what it is sent of its prerequisites. */
int64_t launch_measure_arrivals(const Task *task);

/*
 * The words by which `chipq-archive restore` sends its prerequisites' job directories. If those are
 * too large they arrive empty, and *note says so.
 */
GStrv launch_list_followed(const Task *task, char **note);

/* For a launch spec that has been built. The roots and `followed` are paths on the rank's host. */
void launch_plan_results(const Task *task, ResultRoots roots, const char *followed,
                         int64_t earlier_size, LaunchSpec *launch);
