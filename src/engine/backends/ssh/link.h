/* The one connection to a host, which a `chipq-init link` keeps (proto/packet.h). */
#pragma once

#include "job/task.h"
#include "proto/packet.h"

/* The directory of proto/host.h, which has the same path on all of the pool's hosts. */
char *link_root(const Task *task);

/*
 * A socket for one call, which does not block; or -1. If there is no link, it starts one without
 * waiting for its login, unless it may not log in: then the error is ERROR_NOT_FOUND.
 */
int link_connect(const Task *task, const Node *node, bool may_log_in, Error **err);

/* Why a link has ended, as engine/backends/ssh/call.h has it. Returns false. */
bool link_explain(const Node *node, LoginStage stage, const char *said, Error **err);
