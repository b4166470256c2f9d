/*
 * What a host of an ssh pool has of chipq. All of it is in one directory of the user's, the root:
 *
 *     init-DIGEST     the static init, once for each version
 *     link-NAME       which connection is the latest
 *     snapshots/KEY   bundles (proto/bundle.h)
 *     NAME/           the spool of an attempt (proto/agent.h)
 *     ID/             the workspace of a job that runs: its job directory and its copy. Their paths
 *                     are the same on every host and in every attempt
 *
 * Beside `survey` and those of proto/results.h, a worker makes these calls (proto/packet.h):
 *
 *     chipq-init start SPOOL RANK "start size= workspace= job_dir= copy= snapshot= rank0= host="
 *     chipq-init follow SPOOL RANK
 *     chipq-init take-snapshot SPOOL KEY
 *
 * `start` reads a launch spec of that size, starts a detached agent, and goes on as `follow`. That
 * writes the line "found state= uptime_ms= lacks_snapshot=", and then lends the agent its standard
 * input and output. If the agent has ended, another takes its place to send what is left.
 * `take-snapshot` writes a line and reads the bundle, unless another call has brought it meanwhile.
 *
 * A command starts at most once, however connections break. A worker sends `start` only once, and
 * `follow` bars a rank that it does not find. A connection ends when a later one is made, so what
 * was held up on its way is never acted on after that.
 */
#pragma once

#define HOST_SNAPSHOTS "snapshots"
#define HOST_LOCK "lock"

/* In a spool. */
#define SPOOL_BUNDLE "bundle"
#define SPOOL_WORKSPACE "files" /* the workspace, once the attempt is over */
#define RANK_START "start"      /* the line that `start` was given, with "boot=" added */
#define RANK_ATTACH "attach"    /* where its agent listens */

/* The states that are found. */
#define FOUND_PRESENT "present"
#define FOUND_REBOOTED "rebooted" /* before the rank had ended */
#define FOUND_ABSENT "absent"
