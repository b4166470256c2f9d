/* What a follower gets of the jobs that it follows: see Task.prerequisites. */
#pragma once

#include "job/task.h"
#include "proto/launch_spec.h"

/* Sets the variables CHIPQ_AFTER_*. */
void prerequisites_expose(const Task *task, LaunchSpec *launch);
/* For a container: has their job directories bound where those variables say. */
void prerequisites_bind(const Task *task, ContainerOptions *options);

/* Whether any job directory is on this machine, and the follower's hosts lack it. */
bool prerequisites_travel(const Task *task);
/* Task.prerequisites as a host sees them, which takes those into that directory. */
json_t *prerequisites_on_host(const Task *task, const char *directory);
/* The id and the job directory of each of those, in turn. */
GStrv prerequisites_list_travelling(const Task *task);
