/* TASK_READ_CODE. */
#pragma once

#include "job/task.h"

/* Replies with the {code} that the origin's work tree has now, in full. */
json_t *task_read_code(const Task *task, Error **err);
