/* Lists of jobs, as the API gives them, as tables. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/*
 * Columns are added to tell the rows apart: the pool if there are several, and if a name repeats,
 * the time of submission and the arguments that differ.
 */
void print_job_table(FILE *out, const json_t *jobs);
/* For members of one sweep, with a column for each parameter. */
void print_member_table(const json_t *members);
