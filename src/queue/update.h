/* Changing the options of a job that has not ended. It keeps its id, its place and its followers.
 */
#pragma once

#include "queue/store/store.h"

/* Its own id if it has an attempt under way, or those of its members that have. */
GArray *update_list_under_way(Store *store, const Job *job);

/* Whether the changes, by the names of fields, include any that an attempt is started with. */
bool update_concerns_attempt(const json_t *changes);

/*
 * Refuses a spec that differs in what can no longer change. Without `is_under_way`, an attempt that
 * has not ended is taken never to have begun. Both specs have their env and their axes.
 */
bool update_check(Store *store, const Job *job, const Spec *spec, bool is_under_way, Error **err);

/* Takes the spec over, and the need, which is NULL if it stays. */
bool update_apply(Store *store, Job *job, Spec *spec, Resources *need, const Origin *origin,
                  const char *state_dir, Error **err);
