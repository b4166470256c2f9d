/* The jobs that still save in a job directory, where a second would replace their checkpoints. */
#pragma once

#include "queue/store/store.h"

/* The newest of that user's jobs that have this --job-dir and have not ended; or 0. */
int64_t writers_find_newest(Store *store, const char *job_dir, uid_t owner);

/*
 * A job that goes on in the directory which a retry of this job or sweep would use, has not ended,
 * and would not wait for that retry; or 0.
 */
int64_t writers_find_resumed(Store *store, const Job *job);
