/* A request that changes a stored job: into a new one, for a rerun, or in place, for an update. */
#pragma once

#include "server/api/submission.h"

/* Only its owner gets it, since the changed job runs with the owner's variables and secrets. */
Job *changes_find_job(const Call *call, const char *reference, const char *action, Error **err);

/*
 * Gives the submission that job's spec, with the request's `spec` as a patch (job/patch.h), and its
 * origin, with the secrets that the patch names from the request's. The job gets its env and axes.
 */
bool changes_apply(const Call *call, Job *job, JobSubmission *submission, Error **err);

/*
 * The same for a request with a `rerun`, which the submission then describes. Returns false
 * without an error if the call is to be made again.
 */
bool changes_read_rerun(const Call *call, JobSubmission *submission, Error **err);
