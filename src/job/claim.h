/*
 * Notes of the job directories that chipq has made outside its state directory. They are kept in
 * the state directory, since a trainer may refuse a job directory that is not empty.
 */
#pragma once

#include <stdbool.h>

/* The directory must exist. Sets errno on failure. */
bool claim_add(const char *state_dir, const char *directory, const char *holder);
/* For whom that very directory was made, and not an earlier one of its name; or NULL. */
char *claim_holder(const char *state_dir, const char *directory);
