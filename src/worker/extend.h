/* TASK_EXTEND. */
#pragma once

#include "job/task.h"

/* Tells the supervisor of each of the question's {ranks} its new {timeout_ms}. */
bool extend_ranks(const Task *task, Error **err);
