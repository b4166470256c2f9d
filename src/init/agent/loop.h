/*
 * What the agent sees to whatever it waits for: its channel, its signals, its rank's results, and
 * the start pipe, down which it tells the supervisor that the attempt is still wanted, or why it is
 * not.
 */
#pragma once

#include <limits.h>

#include "container/builder.h"
#include "facts/device_claim.h"
#include "init/agent/channel.h"
#include "init/results/watch.h"
#include "proto/outcome.h"

typedef struct {
    LaunchSpec launch;
    Channel channel;
    char init_path[PATH_MAX]; /* of the static init on this host */
    Outcome failure;          /* of a step that returns false, unless a stop has cut it short */
    bool is_stopping;
    char stop_word; /* why, as in init/supervisor/keepalive.h */

    bool is_successor; /* to a detached one that has ended */

    /* On a node of Slurm or Ray. */
    ContainerFacts container;
    bool lacks_runtime; /* the last that was tried is not installed */
    DeviceClaims claims;
    bool has_scratch;
    bool is_relocated; /* this and the next two are init/agent/relocate.h's */
    int keepers[2];
    int keeper_count;

    int start_fd; /* our end, until it is hung up */
    int signals;
    pid_t parent;
    pid_t supervisor; /* while it runs as our child; otherwise 0 */
    int64_t beat_ms;
    ResultsWatch results;
} Agent;

/*
 * For an agent that has its launch spec, and has blocked its signals: opens its channel, and the
 * descriptors of proto/launch_spec.h. Sets errno on failure.
 */
bool agent_open(Agent *agent);
/* Gives the descriptor, which may be -1 with errno set, that number. */
bool agent_place_fd(int fd, int number);

/*
 * Waits for that long at most, or for any event, or until the descriptor, which may be -1, is
 * readable; and returns whether it is.
 */
bool agent_wait(Agent *agent, int fd, int most_ms);

/* Its worker has lately said that the other ranks are on their way. */
bool agent_is_held(const Agent *agent);
/* It is detached, and has had no reader for a while. Once its rank is over, it may then end. */
bool agent_is_deserted(const Agent *agent);

/*
 * Until that file is there, and the other ranks have their snapshots too, so that the time they
 * take is not counted against gather_timeout.
 */
bool agent_await_snapshot(Agent *agent, const char *mark);
bool agent_unpack(Agent *agent, const char *bundle, const char *directory);
