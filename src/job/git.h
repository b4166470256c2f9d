/* Asking git about a work tree, without changing it. This blocks, so it is not for the daemon. */
#pragma once

#include "base/error.h"

typedef struct {
    char **env; /* the user's */
    const char *directory;
    int64_t timeout_ms; /* 0: none */
} Git;

/* Variables that tie git to one repository, as in a hook. Ends with NULL. */
extern const char *const git_repository_variables[];

/* The nearest directory at or above this one that has a .git, without links; or NULL. */
char *git_find_top(const char *directory);

/* Returns what it prints. Paths among the arguments are no patterns. The input may be NULL. */
GString *git_run(const Git *git, const char *const *arguments, const GString *input, Error **err);
bool git_succeeds(const Git *git, const char *const *arguments, const GString *input, Error **err);
/* As git_run(), with those paths after the arguments. */
GString *git_run_on(const Git *git, const char *const *arguments, char **paths, Error **err);
#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* NOLINTBEGIN(bugprone-macro-parentheses): a name cannot be declared in parentheses. */
/* Over the entries of what git has printed with -z, which may be NULL. */
#define git_for_entry(entry, output)                          \
    for (const char *entry = (output) ? (output)->str : NULL; \
         entry && entry < (output)->str + (output)->len; entry += strlen(entry) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */
