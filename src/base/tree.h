/* Directories and all that is in them. */
#pragma once

#include <fts.h>
#include <sys/stat.h>

#include "base/error.h"

/* With numbers in numeric order. */
void names_sort(GStrv names);
/* The names in a directory, sorted so. Empty if it is unreadable. */
GStrv directory_names(const char *path);

/* What follows the root and its slash in an absolute path; NULL if the path is not within. */
const char *path_within(const char *root, const char *path);

/*
 * Deletes all that it can, read-only directories too, and reports the first thing that it cannot.
 * Never follows a link or enters a mount. A path that is missing is no error.
 */
bool tree_remove(const char *path, Error **err);

/* Writes the rest of one file to another. Sets errno on failure. */
bool file_copy_content(int in, int out);

/* For fts_read(), with those FTS_ options too. It follows no link. May return NULL. */
FTS *tree_walk(const char *root, int options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static inline bool path_is_from_home(const char *path)
{
    return path[0] == '~' && (!path[1] || path[1] == '/');
}
