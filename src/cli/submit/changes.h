/* The options of a command line, as changes to a job that exists. */
#pragma once

#include "cli/args/args.h"

typedef struct {
    json_t *job;  /* as the server shows it */
    json_t *base; /* its spec, but for the variables and secrets, which stay with the server */
    Spec *spec;   /* that, with the changes, and with paths from the current directory */
    const Args *args;
} JobChanges;

bool job_changes_read(JobChanges *changes, const Args *args, Error **err);
void job_changes_clear(JobChanges *changes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JobChanges, job_changes_clear)

/* Turns the `spec` of a submission's request into the patch of job/patch.h. */
void job_changes_amend(const JobChanges *changes, json_t *body);
/* Such a request, for changes that leave the job's code as it is. */
json_t *job_changes_request(const JobChanges *changes, Error **err);
