/* Tells what a job was given in its copy from what it has written there. */
#pragma once

#include <sys/stat.h>

#include "archive/archive.h"

/* A snapshot's entries by their paths. What cannot be read is left out, and so counts as a result.
 */
GHashTable *originals_read(Archive *in);
/*
 * Whether the file or link with that name in the directory is as the job was given it. The path is
 * from the copy, and starts with a slash.
 */
bool originals_match(GHashTable *originals, int dir, const char *name, const struct stat *status,
                     const char *path);
