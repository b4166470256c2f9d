/* Starts an attempt's inits as processes of this machine. */
#pragma once

#include "engine/local/gathering.h"

typedef struct {
    pid_t init;     /* while it is our child; otherwise 0 */
    char *oom_file; /* of its fence, or NULL */
    int plan_fd;    /* kept only if the order guesses its devices; otherwise -1 */
} LocalRank;

LocalRank *ranks_new(int count);
void ranks_free(LocalRank *ranks, int count);

/*
 * Starts an init for each rank, inside its fence. Each waits at the gate. After a failure, those
 * that were started are still there.
 */
bool ranks_spawn(Gathering *gathering, LocalRank *ranks, Error **err);
/* Writes their plans anew, with the devices that the order has by now. */
bool ranks_replan(Gathering *gathering, const LocalRank *ranks, Error **err);
