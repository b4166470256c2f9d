/* Drains a host on which jobs keep failing while they run elsewhere: queue/sched/faulty_host.h. */
#pragma once

#include "server/core/server.h"

/* It counts only the attempts that have ended since. */
void auto_drain_start(Server *server);
