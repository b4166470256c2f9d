/* Changing the options of a job that has not ended. It keeps its id, its place and its followers. */
#pragma once

#include "queue/store/store.h"

/* Whether it, or a member of it, has an attempt under way. */
bool update_is_under_way(Store *store, const Job *job);

/*
 * Refuses a spec that differs in what cannot change in the job's present state. Both specs have
 * their env and their axes.
 */
bool update_check(Store *store, const Job *job, const Spec *spec, Error **err);

/* Takes the spec over, and the need, which is NULL if it stays. */
bool update_apply(Store *store, Job *job, Spec *spec, Resources *need, const Origin *origin,
                  const char *state_dir, Error **err);
