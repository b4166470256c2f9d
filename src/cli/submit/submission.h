/* Sending a job to the daemon: to be queued, for a dry run, or for the doctor. */
#pragma once

#include "cli/args/args.h"

extern const CliOption submit_options[];

/* Returns the job once it is on disk. No job exists before the callback, which may be NULL. */
json_t *submit_job(const Args *args, void (*before_queueing)(void), Error **err);

typedef struct {
    void (*amend)(json_t *body, void *data); /* has the last word on each request */
    void *data;
    bool copies_tree;   /* in a git work tree it gets the copy that a sweep would */
    const json_t *code; /* a job's, as the API shows it, which that copy is to have; or NULL */
} Amendment;

/* As submit_job(). With --dry-run it prints the plan, and returns NULL without an error. */
json_t *submit_amended(const Args *args, const Amendment *amendment, Error **err);
/* For --dry-run. Returns the exit code. */
int submit_dry_run(const Args *args, Error **err);
/*
 * For `doctor`: returns the server's checks of the job, with the extras as further members of the
 * request. What is refused without asking the server sets *refusal; any other failure, *err.
 */
json_t *submit_to_doctor(Spec *spec, char **command, json_t *extras, Error **refusal, Error **err);
