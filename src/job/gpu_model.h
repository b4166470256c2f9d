/* Whether a GPU is of the model that a job asks for, in whatever way each of the two is spelt. */
#pragma once

#include <stdbool.h>

/*
 * True if the name has every word of the model, apart from the maker's: A100 is in "a100_80gb" and
 * "NVIDIA A100-SXM4-40GB", and A10 in neither. A MIG slice matches only a model with its profile.
 */
bool gpu_model_matches(const char *model, const char *name);
/* True if they differ only in case, punctuation and the maker's name. */
bool gpu_model_equals(const char *model, const char *name);
/* The MIG profile in it, such as "1g.5gb"; or NULL. */
char *gpu_model_profile(const char *model);
