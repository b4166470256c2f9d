/* Which hosts an ssh pool has. */
#pragma once

#include "job/task.h"

/*
 * In their order, each with its name and its ssh arguments; for a TPU, also with its address and
 * tpu_vm. That asks Google, with the credentials of the task's origin, and so may block.
 */
GPtrArray *roster_list(const Task *task, Error **err);
