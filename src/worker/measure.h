/* The disk space that a state directory takes, as du(1) counts it. No link is followed. */
#pragma once

#include "job/task.h"

/*
 * Replies with {entries}. Each has its {bytes} and a {kind}: results, logs, code or other. It has
 * the {id} of its job or the key of its {snapshot}, if any, and results have their {path}.
 */
json_t *task_measure(const Task *task);
