/* What a job inherits from the process that submitted it, and never from the daemon. */
#pragma once

#include <sched.h>

#include "base/json.h"
#include "job/code.h"

enum {
    ORIGIN_MAX_INPUT = 4 * 1024 * 1024,
    ORIGIN_LIMIT_COUNT = 9,
    ORIGIN_LIMIT_UNKNOWN = -2,
    ORIGIN_LIMIT_INFINITE = -1,
};

/* What a job has to know of its copy. Paths are from the copy's top. */
typedef struct {
    bool has_links; /* it was made for hosts that have the submitter's files */
    /*
     * Only for the copy that a sweep gets by default, which stands for a directory above the work
     * tree: where in it the work tree is, and where the job starts.
     */
    char *tree;
    char *start;
    GStrv imports;     /* to put first in PYTHONPATH, since Python would find the originals */
    bool shares_venv;  /* uv must not install the copy into the original's environment */
    bool follows_jobs; /* it was submitted to run after others, which may make its input */
    GStrv left_out;    /* the first of what the original has and the copy lacks */
} CopyLayout;

/* The job whose results a new one starts with. */
typedef struct {
    int64_t job_id; /* or 0 */
    char *snapshot; /* its origin's, like the next; or NULL */
    char *start;
} ResumedJob;

typedef struct {
    char *directory;
    int umask;
    int nice;
    char *cpus; /* the numbers of those it may run on, with commas between; NULL for all */
    int64_t limits[ORIGIN_LIMIT_COUNT]; /* soft limits, in the order of origin_limits */
    GStrv env;
    char *snapshot;   /* the key of its --working-dir, or NULL */
    char *input;      /* the job's standard input, in base64; or NULL */
    GStrv passed;     /* the names of its --env whose values were not typed, and are never shown */
    Code code;        /* of the working_dir, or else of the directory */
    CopyLayout copy;  /* goes with the snapshot */
    int64_t rerun_of; /* the job that it was made from, or 0 */
    ResumedJob resumes;
    /* Where the paths that the job names really are, if links lead elsewhere. Not stored. */
    char *real_job_dir;
    GStrv real_paths;
} Origin;

extern const struct OriginLimit {
    const char *name;
    int resource;
} origin_limits[ORIGIN_LIMIT_COUNT];

/* Describes the calling process. */
Origin *origin_capture(Error **err);
void origin_free(Origin *origin);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Origin, origin_free)

/* What of it the caller could not pass on to a child, in words; or NULL. */
char *origin_beyond_reach(const Origin *origin);

/* Replaces the values of the passed variables with null, in an object by name. */
void origin_hide_passed(char **passed, json_t *variables);

json_t *origin_to_json(const Origin *origin);
Origin *origin_from_json(const json_t *object, Error **err);

/* As an origin and a launch spec have their cores: the numbers, with commas between. */
char *cpu_set_format(const cpu_set_t *cpus);
