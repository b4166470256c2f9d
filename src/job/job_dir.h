/* The placeholders of --job-dir, beside {{job_id}}: {{name}}, and those of parameters. */
#pragma once

#include "job/spec.h"

/* For the field table: as job_dir_check(), but any {{NAME}} may turn out to have a value. */
bool check_job_dir_template(const char *location, Error **err);

/*
 * For a job that has its name, and whose sweep has been checked. Fills in all but {{job_id}} and
 * the sweep's parameters. Refuses any other placeholder, and members that would share a directory.
 */
bool job_dir_settle(Spec *spec, Error **err);

/* Whether a settled one has a parameter of its sweep in it. */
bool job_dir_has_parameters(const char *job_dir);

/* That of the member with these NAME=VALUE. Unless a placeholder sets it apart, its index does. */
char *job_dir_of_member(const char *job_dir, char **values, int64_t index);
