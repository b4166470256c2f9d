/* What a file of a project probably is, by its name or its size. */
#pragma once

#include "base/cleanup.h"

enum {
    /* Something is large once it has this many bytes or files. Counting on could take minutes. */
    LARGE_BYTES = 10 * 1024 * 1024,
    LARGE_FILES = 1000,
    /* Each member of a sweep gets copies of so much of the earlier outputs, and links to the rest.
     */
    MAX_OUTPUT_BYTES = 32 * 1024 * 1024,
    MAX_OUTPUT_ENTRIES = 2000,
};

typedef struct {
    int64_t bytes;
    int files;
} DiskUsage;

/* One that usually holds keys or passwords. */
bool path_holds_secret(const char *path);
/* A program's text or its settings. */
bool path_is_source(const char *path);
/* A name under which programs usually save, or something in a directory of such a name. */
bool path_is_output(const char *path, bool is_directory);
/* Within a cache that Python or its tools keep beside the code. */
bool path_is_code_cache(const char *path);

/* Whether a file or a directory is large. `counted` gets what was counted, and may be NULL. */
bool path_is_large(const char *path, DiskUsage *counted);
