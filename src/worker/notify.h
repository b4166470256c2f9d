/* Runs a job's --notify command. */
#pragma once

#include "job/order.h"

/*
 * Runs it as the job was run, with its output in the log. A log that is not empty means that an
 * earlier worker has done so, for a daemon that died before it heard.
 */
bool notify_run(const Order *order, int log_fd, Error **err);
