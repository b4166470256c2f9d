/*
 * The agent is the chipq-init that a cluster starts for each rank. It does there what a worker does
 * for a local rank, and keeps the rank's streams in a directory, the spool (proto/spool.h):
 *
 *     chipq-init agent shared SPOOL RANK ADDRESS_OF_RANK_0 NAME_OF_THIS_HOST
 *     chipq-init agent pipe SPOOL RANK ADDRESS_OF_RANK_0 NAME_OF_THIS_HOST
 *     chipq-init agent detached SPOOL RANK ADDRESS_OF_RANK_0 NAME_OF_THIS_HOST
 *     chipq-init agent pod
 *
 * The second word is its channel to the worker:
 *
 *     shared    The worker has the spool too, and reads the frames from it.
 *     pipe      Frames go to standard output, and acks come from standard input (proto/frame.h).
 *     detached  The same, with the files of the latest `chipq-init follow` (proto/host.h), for
 * which it listens on descriptor 3. In a spool that has had an agent, it runs nothing. pod The
 * same, with those of the latest `chipq-init attach` (proto/pod.h).
 *
 * On the first two, an agent that has not heard for a lease that the attempt is wanted stops its
 * rank. So a worker that has lost a rank knows when it is gone, without reaching it. The others go
 * on.
 */
#pragma once

enum {
    /* Of all this. An attempt whose agents have another is cancelled when it is adopted. */
    AGENT_PROTOCOL = 1,
    AGENT_FD_LISTENER = 3,
};

#define AGENT_INIT "init"

/* These follow the rank's number and a dot. */
#define RANK_LAUNCH "plan"
#define RANK_LOG "log"
/* It has "host" before anything can start, and ends with "closed" once the log is complete. */
#define RANK_JOURNAL "record"
#define RANK_CONTROL "door"
#define RANK_SOCKET "socket" /* for proto/container.h */
/* It is there for as long as the rank may have results that are not at home. */
#define RANK_RESULTS "results"

/*
 * A shared spool has these as well. On NFS only opening a file is sure to show what another host
 * has written, and a missing name is remembered for a while. So the files that are watched exist
 * from the start, and are opened anew for each look.
 */

/*
 * Four numbers: how much of the log may be read, one that changes while the agent lives, the size
 * of the journal, and the agent's lease. It is written when the journal grows, and otherwise every
 * spool_pulse_ms().
 */
#define RANK_PULSE "pulse"
/* Empty for as long as the attempt is wanted. Once it is not, or is gone, every rank stops. */
#define SPOOL_STOP "stop"
/*
 * That file has this in its mode while somebody reads the log, and the pulse then also follows the
 * log's growth. A file of its own would be one more to open.
 */
#define SPOOL_FOLLOWED S_IXUSR
/* Rank 0's addresses, a line each, in case it is not at the one that the ranks were given. */
#define SPOOL_RANK0 "lead"
