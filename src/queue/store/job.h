/* A job and its attempts as they are stored, and the table of its states. */
#pragma once

#include "job/spec.h"
#include "proto/outcome.h"

typedef enum {
    STATE_INVALID,
    STATE_QUEUED,
    STATE_STARTING,
    STATE_RUNNING,
    STATE_SUCCEEDED,
    STATE_FAILED,
    STATE_STOPPED,
    STATE_COUNT,
} JobState;

typedef enum {
    EVENT_LAUNCH,
    EVENT_COMMANDS_STARTED,
    EVENT_REQUEUE,
    EVENT_SUCCEED,
    EVENT_FAIL,
    EVENT_STOP,
    EVENT_RETRY,
    EVENT_COUNT,
} JobEvent;

/* Whether a job has failed only because one that it was to follow did. These values are stored. */
typedef enum {
    NOT_SKIPPED,
    SKIPPED,
    SKIPPED_WHILE_HELD,
} JobSkip;

enum {
    DISPLACED_BY_HAND = -1
};

typedef struct {
    int64_t id;
    uid_t owner;
    Spec *spec;      /* as submitted, but without env: see store_load_env() */
    Resources *need; /* from the allocator, which for a remote pool has none of its resources */
    char *snapshot;  /* the key of its --working-dir, or NULL */
    /* That of the job that it resumes, which tells that one's results from its code; or NULL. */
    char *resumed_snapshot;
    char *submission_id; /* unique, and chosen by whoever submitted it; or NULL */
    char *job_dir; /* the one that it has got because the one named for it was taken; or NULL */
    int64_t submitted_ms;
    bool is_removed; /* only its id, its name, its owner and its number of members are known */
    int64_t lacks;   /* a job that it was to follow, and that was removed without success; or 0 */
    int64_t members; /* of a sweep: how many it has */
    int64_t sweep;   /* of a member: the sweep's id */
    GStrv values;    /* of a member: NAME=VALUE */

    JobState state;
    int64_t priority;
    int64_t sequence; /* orders jobs of equal priority; the column `turn` */
    bool held;
    bool blocked;      /* by a job that it is to follow */
    bool throttled;    /* a member that its sweep has not let into the line; the column `gated` */
    int64_t resume_ms; /* when the pause before its rerun is over; 0 if it is not paused */
    int attempts;
    int retries_used;
    int preemptions;
    bool stop_requested;
    /* Its attempt is to end, and it is to go back in line: for that job, or by hand. Otherwise 0.
     */
    int64_t displaced_by;
    JobSkip skipped; /* of a sweep: whether any member is, and whether the sweep was held */

    int64_t ended_ms; /* 0 until it has ended, and only then is there an outcome */
    Outcome outcome;
    bool notify_due;
    char *notify_error;
} Job;

typedef struct {
    int64_t job_id;
    int number;
    char *boot_id;
    GStrv devices;
    char *memory_limit; /* what enforces --memory, or NULL */
    char *runtime;      /* "podman", "docker", the name of a remote engine, or NULL */
    char *handle;       /* JSON by which a remote engine finds it again; NULL for a local one */
    char *image;        /* the id of the one that it ran in, or NULL */
    int64_t started_ms;
    int64_t ended_ms; /* as for a job */
    Outcome outcome;
    GStrv notes;
    char *code; /* as in its journal, once it has ended; or NULL */

    /* Of a remote one. A pointer is NULL while that is not known. */
    char *cluster_id;
    GStrv hosts; /* by rank; those that chipq has chosen are here from the start */
    /* Its pool's slot and what it asks for, as from resources_encode(); and when it had that. */
    char *used;
    int64_t used_from_ms;
    int64_t used_to_ms; /* 0: until it ends */
} StoredAttempt;

void job_free(Job *job);
void stored_attempt_free(StoredAttempt *attempt);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoredAttempt, stored_attempt_free)

/* "job 7 (train.py)" */
char *job_label(const Job *job);

/* "train.py[3]" */
char *job_member_name(const Spec *sweep, int64_t index);
int64_t job_member_index(const Job *member);
/* Turns a job that has its sweep's spec, and its own id, into the member. */
void job_become_member(Job *job);

/* As place_of_results(). */
char *job_results(const Job *job, const char *state_dir);
/* Why it takes force to retry it, in words that follow its label; or NULL. */
char *job_retry_warning(const Job *job);
/* The longest that an attempt may last: its timeout and its grace; or 0 without a timeout. */
int64_t job_span_ms(const Job *job);

/* Queued, and not held, blocked, throttled, paused or a sweep. */
bool job_is_in_line(const Job *job);
bool job_check_rank(const Job *job, int64_t rank, Error **err);

const char *state_name(JobState state);
JobState state_from_name(const char *name);
bool state_is_final(JobState state);
/* STATE_INVALID if the event cannot happen in that state. */
JobState state_after(JobState state, JobEvent event);

/* As spec_needs_staging(). A remote job always does, since that is where it gets its handle. */
bool job_needs_staging(const Job *job);
