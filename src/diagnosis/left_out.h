/* Whether a job has failed for want of something that its copy was made without. */
#pragma once

#include "job/origin.h"

/*
 * The path among those left out of which the line says that it is missing; or NULL. An absolute
 * path counts only if it is in the copy of the job with that id.
 */
const char *left_out_find(const CopyLayout *copy, int64_t job_id, const char *line);
