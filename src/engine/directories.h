/* Staging a job's directories, for the engines whose ranks have this machine's files. */
#pragma once

#include "engine/errand.h"

/* As errand_take_turn(), since a worker that has been cancelled may still be at it. */
int directories_take_turn(const Errand *errand, Error **err);

/* Whether chipq has named its --job-dir and it has not used that yet, so that it must be new. */
bool directories_needs_new(const Order *order);
/* Such a directory's name, from 0 on: first the one that was asked for, and then with a suffix. */
char *directories_name(const Order *order, int choice);
/* The --job-dir, if that is a path. If the job gets another, that is added to `staged`. */
bool directories_make_job_dir(const Order *order, json_t *staged, Error **err);
/* The copy of --working-dir, if it has one. */
bool directories_unpack(const Errand *errand, Error **err);
