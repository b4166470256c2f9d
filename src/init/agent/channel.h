/* The agent's end of its channel to the worker (proto/agent.h). It never blocks for long. */
#pragma once

#include <poll.h>

#include "proto/launch_spec.h"
#include "proto/spool.h"

typedef enum {
    CHANNEL_SHARED,
    CHANNEL_PIPE,
    CHANNEL_DETACHED,
    CHANNEL_POD,
} ChannelKind;

enum {
    CHANNEL_POLL_FDS = 3
};

/* Set the kind and the spool's place, and the rest to 0. */
typedef struct {
    ChannelKind kind;
    Spool spool;

    bool has_changed; /* for the caller to set: FRAME_CHANGED is to be sent */

    /* For the caller to read. */
    Ack ack;          /* what the worker has last said */
    int64_t heard_ms; /* when it did */
    int64_t due_ms;   /* call channel_step() by then, or when a descriptor is ready */
    bool is_done;     /* all has been passed on that ever can be */

    int listener; /* for readers; these four are -1 while there is none */
    int link;
    int in;
    int out;
    Buffer heard;
    Buffer unsent;
    bool is_resumed; /* an ack has said where to begin */
    bool has_ended;  /* FRAME_END has been queued */
    int nap_ms;
    int64_t beat_ms;

    /* On a shared spool. */
    off_t synced_log;
    off_t synced_journal;
    int64_t ask_ms; /* when SPOOL_STOP is next looked at */
    bool is_followed;
} Channel;

/* Its readers come and go, and its rank goes on without one. */
static inline bool channel_is_attachable(const Channel *channel)
{
    return channel->kind == CHANNEL_DETACHED || channel->kind == CHANNEL_POD;
}

/* Call it before standard input and output are replaced. Sets errno on failure. */
bool channel_open(Channel *channel);
/* Also for a child, which is not to keep the descriptors open. */
void channel_close(Channel *channel);

void channel_list_fds(const Channel *channel, struct pollfd fds[CHANNEL_POLL_FDS]);
void channel_step(Channel *channel, const LaunchSpec *launch);

/* For rank 0 to give its addresses, a line each; and for the others to get any that are known. */
void channel_announce_rank0(const Channel *channel, const Buffer *addresses);
Strings channel_find_rank0(const Channel *channel);

/* A copy of the descriptor, clear of those that the supervisor expects. */
int channel_lift_fd(int fd);

/*
 * Lends standard input and output to the agent at the other end, until that hangs up. It fails with
 * EPIPE or ECONNRESET if the agent has ended without taking them.
 */
bool channel_lend(int link);
/* `chipq-init attach`. Returns the exit code. */
int channel_attach(void);
