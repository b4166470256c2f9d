/*
 * The worker's side of the node monitor. It surveys the hosts that it is told to, side by side. The
 * server decides when: see server/services/node_monitor.h.
 */
#pragma once

#include "job/task.h"

/*
 * Each question is a further task, with the `nodes` to look at. Their `devices` are those that jobs
 * have, and its question is {ignored}, as in a Scan. Each node is answered with a line of its JSON,
 * which has its inventory and address, or its trouble. Returns when the server hangs up.
 */
void ssh_monitor_serve(const Task *first, int channel);
