/*
 * A tree of files as a stream that a program without libraries can read: a line for each entry,
 * each file's bytes after its line, and a line at the end, so that a cut is noticed.
 */
#pragma once

#include <stdio.h>
#include <time.h>

#include "proto/line.h"

enum {
    /* Of `chipq-init receive`, once it has named a file that it may not overwrite. */
    BUNDLE_EXIT_CLASH = 3
};

typedef struct {
    const char *path; /* from the root, which itself is "" */
    mode_t mode;      /* of a file, a directory or a symbolic link; 0 at the end */
    int64_t size;
    struct timespec time;
    const char *target;
} BundleEntry;

bool bundle_write(FILE *out, const BundleEntry *entry);
/* The entry points into the storage. Returns false if the stream is cut or is no bundle. */
bool bundle_read(FILE *in, Buffer *storage, BundleEntry *entry);
