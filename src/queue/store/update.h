/* Rewriting what a job was submitted as. */
#pragma once

#include "queue/store/store.h"

/* Of the job, or of one of its members. */
bool store_has_ended_attempt(Store *store, const Job *job);

/*
 * Stores the job's spec, with its env, and its need and origin; for a sweep, also in its members.
 * The need may differ only if none of them is in line or under way. The hours that its attempts
 * have used stay as they were.
 */
bool store_rewrite(Store *store, const Job *job, const Origin *origin, Error **err);
