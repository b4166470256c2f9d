/* Jobs, as the API gives them, in words. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* "7" */
char *id_of(const json_t *job);
/* "job 7 (train.py)" */
char *label_of(const json_t *job);
/* "ws1, ws2", or "w[0-63], w70" for a run of numbers. After `most` such parts, the rest are
 * counted. */
char *format_host_names(const json_t *names, size_t most);
/* Of its last attempt; NULL unless chipq has chosen hosts for that. */
const json_t *hosts_of(const json_t *job);
/* What goes under a reason: details, a failed rank's last lines, a diagnosis, and the remedy. */
void print_details(FILE *out, const json_t *why);
/* The job's state and reason, and then those lines. */
void print_why(FILE *out, const char *prefix, const json_t *job);
/* "gpu=2 memory=16G"; or unless the limits are NULL, "gpu=2 (assigned), memory=16G (counted)". */
char *format_resources(const json_t *resources, const json_t *limits);
/* Of a member of a sweep: "lr=0.1 seed=2". Empty for any other job. */
char *format_values(const json_t *job);
/* How long it has waited, or how long its last attempt has run. */
char *format_job_time(const json_t *job);
/* What `run` and `wait` exit with for a job that has ended. */
int exit_code_of(const json_t *job);
/* Where a job's failed uploads are kept, or NULL. */
char *not_uploaded_of(const json_t *job);
