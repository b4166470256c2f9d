/*
 * Whose the directories in the state directory are, also once their jobs have been removed, and
 * which other jobs count on them.
 */
#pragma once

#include "job/grid.h"
#include "queue/store/store.h"

/* Notes whose directories a new job names. The grid may be NULL. `state_dir` is its owner's. */
void results_note_uses(Store *store, const Job *job, const SweepGrid *grid, const Origin *origin,
                       const char *state_dir);
/* A job is told the directories of its owner's jobs that it follows, and so counts on them. */
void results_note_prerequisites(Store *store, const Job *job);
/*
 * A job that has its own results in a directory of this one or of its members, or that names one
 * and has not ended; or 0.
 */
int64_t results_find_user(Store *store, const Job *job);

/* For a job that is being removed: whether there may still be results to purge. */
void results_keep(Store *store, const Job *job, bool are_kept);
/* Such a job, or the sweep that had this member; or NULL. */
Job *results_load_removed(Store *store, int64_t id);
/* The job directory of that job, or of its member with the id. Empty for a sweep with a --job-dir.
 */
char *results_removed_dir(Store *store, const Job *removed, int64_t id, const char *state_dir);
/* The id of the newest that had the name, or 0. */
int64_t results_find_removed(Store *store, const char *name, uid_t owner);

/* Whether an earlier sweep has had that --job-dir; and noting that one has. */
bool results_has_sweep_dir(Store *store, const char *job_dir);
void results_add_sweep_dir(Store *store, const char *job_dir);
