/* A job that chooses GPUs by the machine's numbers would run on cards that other jobs hold. */
#pragma once

#include "job/spec.h"

/*
 * For a job whose GPUs are assigned, and which can reach others. Refuses a choice in its variables,
 * sweep, set-up or command. What it does in files of its own is not seen.
 */
bool spec_check_no_gpu_choice(const Spec *spec, Error **err);
