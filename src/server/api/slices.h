/* A submission to a pool that is a TPU slice, whose size the job takes unless it says otherwise. */
#pragma once

#include "server/api/call.h"

/*
 * Settles the spec's hosts and chips, as job/slice.h says, and does nothing on another pool. It
 * may ask Google with the origin's credentials. Returns false without an error if the call is to be
 * made again.
 */
bool slice_admit_job(const Call *call, const PoolConfig *pool, Origin *origin, Spec *spec,
                     Error **err);
