/* Which code a job runs: the state of a git work tree at one moment. */
#pragma once

#include "base/json.h"
#include "job/git.h"

enum {
    CODE_MAX_PATCH = 256 * 1024,
    CODE_MAX_CHANGES = 200,
};

/* The root is NULL where there was no work tree. */
typedef struct {
    char *root;    /* the top of the work tree */
    char *commit;  /* NULL before the first */
    char *branch;  /* NULL if HEAD is detached */
    GStrv changes; /* paths that differ from the commit, up to the limit; NULL if it is clean */
    /*
     * Differs once the commit, a tracked file or one of `new_sources` does. Other untracked files
     * do not count, since jobs that run in place write those.
     */
    char *digest;
    GStrv new_sources;
    char *patch;     /* for `git apply` on the commit. It has no ignored file, and no key file */
    bool is_partial; /* the patch lacks some of the changes */
    /* The real paths of the job's --env-file, which count as key files. Also without a work tree.
     */
    GStrv env_files;
    /* Tells code_read() which other paths to keep out of the patch; or NULL. It is not stored. */
    bool (*withholds)(const char *root, const char *path);
} Code;

void code_clear(Code *code);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Code, code_clear)

/*
 * Reads the work tree whose top is git's directory into a record that has at most its env_files
 * and withholds. The state directory is no change. With an earlier record, the new one has to be
 * empty, and stays so if the work tree still has that code.
 */
bool code_read(Code *code, const Git *git, const Code *earlier, const char *state_dir, Error **err);

/* What `git status --porcelain=v2 --branch --no-renames -z` has said. */
typedef struct {
    char *commit;
    char *branch;
    GPtrArray *changed; /* tracked paths */
} GitStatus;

GitStatus git_status_parse(const GString *output);
void git_status_clear(GitStatus *status);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitStatus, git_status_clear)

/* As the API shows it, or null. Unless it is `in_full`, that is only {commit, branch, dirty}. */
json_t *code_to_json(const Code *code, bool in_full);
/* From that, without env_files. */
Code code_from_json(const json_t *object);

/* "commit 1a2b3c4d5e6f on main, with uncommitted changes to a.py and 2 more" */
char *code_describe(const Code *code);
