/*
 * The streams of a sweep and of all its members that have started, as one. A `member` event says
 * whose the following events are. The sweep's own `end` comes after all of theirs.
 */
#pragma once

#include "server/api/call.h"

/* As job_stream_open(). */
bool sweep_stream_open(const Call *call, const Job *sweep, const json_t *options, Stream *opened,
                       Error **err);
