/*
 * Moving a user's files into the trash of their state directory, which a worker then empties. Only
 * what has a name from here is ever deleted there.
 */
#pragma once

#include "base/json.h"

/* Returns false, with errno set, if it has moved nothing. */
bool discard_path(const char *state_dir, const char *path);
/*
 * `what` is one of these. Returns false if there is sure to be nothing new in the trash.
 *
 *     {snapshot}               the key of one that no job needs
 *     {first, last, pruning}   those jobs' copies are to lose what is still as in that snapshot
 *     {first, last, purge}     those jobs are removed; without a purge only empty directories go
 *
 * The results that a purge has taken are added to `deleted`, as {id, path}. That may be NULL.
 */
bool discard(const char *state_dir, const json_t *what, json_t *deleted);
/* For jobs that have been removed without a purge: adds the results that are still there. */
void discard_list_kept(const char *state_dir, const json_t *what, json_t *kept);

/* The paths that discard() has put in the trash. */
GStrv discard_list_trash(const char *state_dir);
/* If one of those is a snapshot by which copies are to be pruned first, returns them; or NULL. */
GStrv discard_list_prunable(const char *state_dir, const char *path);
