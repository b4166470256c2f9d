/* This machine's end of the transfers in proto/results.h. */
#pragma once

#include <jansson.h>

#include "archive/holdings.h"

/*
 * Asks a rank for its results, and stores them. Nothing takes its name until all that was sent is
 * on the disk. Also after a failure, the report says how many bytes were {received}. Otherwise it
 * has the members of the rank's "end", and the first path that was put {aside}.
 */
bool results_fetch(Holdings *holdings, int64_t limit, FILE *in, FILE *out, json_t *report,
                   Error **err);

/*
 * Writes the results that are here for a rank of a new attempt. `followed` has the id and the job
 * directory of each prerequisite that goes along. One that is not there arrives empty.
 */
bool results_restore(Holdings *holdings, char **followed, FILE *out, Error **err);
