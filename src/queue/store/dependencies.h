/* Which jobs follow which, by --after or --after-any. The lists are of ids. */
#pragma once

#include "queue/store/store.h"

/* Replaces the job's with those of its spec, which must be ids. If both name a job, --after holds.
 */
void dependencies_save(Store *store, const Job *job);

/* The jobs that this one still waits for, or that it needs and that have ended without success. */
GArray *dependencies_unmet(Store *store, int64_t id);
/* The first that it needs and that has failed or was stopped; or 0. */
int64_t dependencies_find_failed(Store *store, int64_t id);
/* All of those, however far back. Oldest first. */
GArray *dependencies_failed_before(Store *store, int64_t id, int64_t limit);
/* The jobs that follow this one, and that are queued or skipped. */
GArray *dependencies_followers(Store *store, int64_t id);
/* One of its owner's jobs that follows it or a member of it, and has not ended; or 0. */
int64_t dependencies_find_unended(Store *store, const Job *job);
/* The oldest of those that follow it, whatever has become of them. */
GArray *dependencies_all_followers(Store *store, int64_t id, int64_t limit);
/* False if any ending of the earlier one will do. */
bool dependencies_needs_success(Store *store, int64_t id, int64_t earlier);
