/* What `chipq cp` must not do in silence: pass a file off as the job's, or overwrite one. */
#pragma once

#include "base/json.h"

/*
 * Refuses if a file in the source was written after the job's end, and warns of one that is older
 * than the job. `is_shared` says that the source is in the submitter's own directory.
 */
bool cp_check_times(const json_t *job, char *source, bool is_shared, Error **err);
/* The first file that copying the source to the target would overwrite; or NULL. */
char *cp_find_clash(char *source, const char *target);
/* Asks on a terminal, and otherwise refuses. The question is about that file and any others. */
bool cp_may_overwrite(const char *clash, Error **err);
