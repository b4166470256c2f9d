/*
 * Takes the frames of a remote rank into the attempt's own log and journal. Each has its offset, so
 * it may come twice. These return false if something could not be stored, and set the jam to why.
 */
#pragma once

#include "engine/cluster/backend.h"
#include "proto/frame.h"

/* How far each of the rank's streams has got. */
void ingest_offsets(ClusterRun *cluster, int rank, int64_t offsets[STREAM_COUNT]);

/* A gap before it is noted, with that as the reason. One of an unknown rank is passed over. */
bool ingest_frame(ClusterRun *cluster, const Frame *frame, const char *why_lost);

/* Puts all that has been taken on the disk, before the cluster is told that it may drop it. */
bool ingest_sync(ClusterRun *cluster);

/* Closes a rank whose end has not come, with a note that says why, unless that is NULL. */
bool ingest_give_up(ClusterRun *cluster, int rank, const char *why);
