/* Recording a job's code as it is submitted, and telling of it later. */
#pragma once

#include "job/code.h"

/* Of the work tree that the directory is in. Leaves the record empty if git cannot say. */
void provenance_record(Code *code, const char *directory, Error **err);

/* Whether its work tree still has that code. */
bool provenance_is_current(const Code *recorded);

/* These take a job as the API shows it. */

/* The rows of `show` for a job in full. print_row takes the value over, and skips NULL. */
void provenance_print_rows(const json_t *job, void (*print_row)(const char *name, char *value));
/* Writes the uncommitted changes of a job in full to standard output. */
bool provenance_print_patch(const json_t *job, Error **err);
/*
 * For a job that is retried, also a brief one: says so if its directory no longer has the code that
 * it was submitted with. For many jobs with the same code, it says that once.
 */
void provenance_tell_if_stale(const json_t *job);
