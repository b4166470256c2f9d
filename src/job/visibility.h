/* Which GPUs a process has been told to keep to, by CUDA_VISIBLE_DEVICES and its like. */
#pragma once

#include "job/inventory.h"

#define VISIBILITY_VARIABLES "(CUDA|ROCR|HIP)_VISIBLE_DEVICES"

typedef struct {
    GStrv entries;    /* numbers, and the starts of ids; NULL if every GPU is visible */
    char *assignment; /* that says so, as in "CUDA_VISIBLE_DEVICES=2,3" */
    const char *name; /* of that variable */
} Visibility;

/* Reads the environment as the runtime of that kind of GPU does. The kind may be NULL. */
Visibility visibility_read(const char *kind, char **env);
void visibility_clear(Visibility *visibility);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Visibility, visibility_clear)

bool visibility_includes(const Visibility *visibility, const Device *gpu);
