/* What a submission to an ssh pool waits for, and is told of its hosts. */
#pragma once

#include "server/api/call.h"

/*
 * For one that might fit. Returns false if the call is to be made again, since the job does not fit
 * on the hosts that are known to be up, and others may answer or let the user in at any moment.
 */
bool hosts_are_known(const Call *call, const PoolConfig *pool, const Resources *need,
                     const Origin *origin);

/* Adds to the list what keeps the pool, or hosts that the job could use, out of use. */
void hosts_warn(const Call *call, const PoolConfig *pool, const Resources *need, json_t *warnings);
