/* Taking a job back from a cluster in whose queue it waits, so that it can be changed. */
#pragma once

#include "server/api/call.h"

/* Both take the ids from update_list_under_way(), of which there is at least one. */

/* Whether none of their attempts has been placed. */
bool withdrawal_is_possible(const Server *server, const GArray *ids);

/*
 * Goes on with `then` once none of them waits in the cluster any more. It may have been placed or
 * stopped instead. Until then the job keeps its place in line, and is not handed over again.
 */
void withdrawal_start(const Call *call, const Job *job, GArray *ids, Continuation *then);
