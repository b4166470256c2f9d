/* The worker's end of one rank's channel: it starts the agent, and follows it over any connection.
 */
#pragma once

#include "engine/backends/ssh/call.h"
#include "engine/backends/ssh/delivery.h"
#include "engine/cluster/backend.h"
#include "proto/frame.h"

/* Set the first three, and the rest to 0. */
typedef struct {
    ClusterRun *cluster;
    int rank;
    const Node *node;

    /* What has been found. */
    bool is_unstarted; /* its command has never been let go, and never will be */
    bool is_absent;    /* its host has nothing of it, and will start nothing */
    bool is_rebooted;
    Error *trouble; /* why it is not being followed, or NULL */
    int failures;   /* in a row */
    SshDelivery delivery;

    SshCall *call;
    SshEnding ending;
    bool is_starting; /* the call is `start` */
    bool is_found;    /* it has said so */
    bool is_jammed;
    Ack ack;
    int64_t retry_ms;
    int64_t login_ms; /* no login is tried before that */
} SshRank;

/* With the line and the launch spec of proto/host.h. It is for a new attempt, and only once. */
void rank_start(SshRank *rank, const char *line, const Buffer *launch);
/* Connects if that is due, and tells the agent what is new. Returns the ms until it is next due. */
int64_t rank_follow(SshRank *rank, bool is_holding, bool wants_stop);
void rank_clear(SshRank *rank);
