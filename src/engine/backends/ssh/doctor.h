/* What `chipq doctor` finds on the hosts of an ssh pool. */
#pragma once

#include "job/task.h"

/* The task's question has the pool's {nodes}, as the server has just found them. */
void ssh_doctor(const Task *task, json_t *checks);
