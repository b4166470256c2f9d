/*
 * Displacement where a cluster places the jobs. The urgent job is handed over as usual. Once the
 * cluster says that other jobs keep it waiting, its owner's preemptible ones in that pool give way:
 * those that wait there are handed over anew behind it, and enough of those that run are displaced.
 *
 * The cluster may give that room to somebody else. So an attempt displaces others only once.
 */
#pragma once

#include "server/core/server.h"

/* Within a dispatch. Returns when it may have more to do although nothing has happened, or 0. */
int64_t cluster_room_decide(Server *server);
/* Marks the heads that would take back the room that has just been made. */
void cluster_room_keep(const Server *server, GArray *heads);
