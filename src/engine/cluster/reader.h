/* The worker's end of the channel of one agent that it has attached to: frames come, and acks go.
 */
#pragma once

#include "engine/cluster/backend.h"
#include "proto/frame.h"

/*
 * Takes each frame out of the buffer, as ingest_frame() does. After one that could not be stored it
 * sets *is_jammed, and stores no more. Returns whether there was any.
 */
bool reader_take_frames(ClusterRun *cluster, int rank, Buffer *text, const char *why_lost,
                        bool *is_jammed);

/* Brings the ack up to date with what has been taken, and adds its line. */
void reader_acknowledge(ClusterRun *cluster, int rank, Ack *ack, Buffer *line);
