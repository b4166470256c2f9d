/* What a snapshot leaves out: by .chipqignore files, and by git. */
#pragma once

#include "base/home.h"

typedef enum {
    IGNORE_UNDECIDED,
    IGNORE_EXCLUDE,
    IGNORE_INCLUDE,
} IgnoreDecision;

/* The lines of .chipqignore files, which have the syntax of .gitignore. */
GArray *ignore_rules_new(void);
/* Adds those of a directory's file, if it has one, for the paths that start with the prefix. */
bool ignore_rules_load(GArray *rules, const char *directory, const char *prefix, Error **err);
/* By the last line that matches the path itself. */
IgnoreDecision ignore_rules_match(const GArray *rules, const char *path, bool is_directory);
/* Whether the .chipqignore files from the root down leave that file out, or cannot be read. */
bool ignore_excludes(const char *root, const char *path);

/*
 * Adds to a set of strings what git ignores in the directory, each after the prefix. Neither what
 * is inside an ignored directory, nor what is inside another repository, is among it.
 */
bool git_list_ignored(const Home *home, const char *directory, const char *prefix,
                      GHashTable *ignored, Error **err);
