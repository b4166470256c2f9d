/* The places in the state directory that both the daemon and its workers know. */
#pragma once

#include "job/mount.h"
#include "job/spec.h"

#define PLACE_CACHE "cache"         /* what workers have learnt of runtimes and images */
#define PLACE_CLAIMS "claims"       /* see job/claim.h */
#define PLACE_COPIES "work"         /* by job: its copy of --working-dir */
#define PLACE_ENV "env"             /* the daemon's: jobs' environments and input */
#define PLACE_JOBS "jobs"           /* by job: its job directory, unless it names another */
#define PLACE_KEYS "known_hosts"    /* by TPU: its hosts' keys */
#define PLACE_LOGS "logs"           /* the daemon's, like the journals */
#define PLACE_MOUNTS "mounts"       /* by job: where its buckets are mounted, and their caches */
#define PLACE_PACKAGES "packages"   /* what Ray's client has uploaded */
#define PLACE_PATCHES "patches"     /* by job: the uncommitted changes that its attempts found */
#define PLACE_JOURNALS "records"    /* of running attempts */
#define PLACE_RECOVERY "recovery"   /* by TPU: the log of its pool's `recover` */
#define PLACE_SNAPSHOTS "snapshots" /* tar files, named by their SHA-256 */
#define PLACE_SOCKETS "sockets"     /* of running inits */
#define PLACE_SPOOLS "spools"       /* by job: what its attempts share with Slurm's nodes */
#define PLACE_TRASH "trash"         /* what a worker is to delete */

/* In a copy, for the py_modules of Ray's client: a directory for each, numbered from 1. */
#define PLACE_MODULES ".py_modules"

/* Those that are by job and may have its results. Ends with NULL. */
extern const char *const result_places[];

bool places_create(const char *state_dir, Error **err);

/* An entry of one of the directories that are by job. */
char *place_of_job(const char *state_dir, const char *place, int64_t job_id);
/* That of the first id if it is also the last; otherwise the entries of all of those jobs. */
GStrv places_of_jobs(const char *state_dir, const char *place, int64_t first, int64_t last);
/* Where a copy is unpacked before it gets its name. */
char *place_of_unfinished_copy(const char *state_dir, int64_t job_id);

/* The job directory, for people: chipq's own, or the path or the URL that --job-dir gave. */
char *place_of_results(const char *state_dir, const Spec *spec, int64_t job_id);
/* Whether chipq completes the name of its --job-dir, which is then to be no other job's. */
bool place_is_named_by_chipq(const Spec *spec, bool is_member);

/* "-20240131-235959", in UTC: what follows an id in a name that no other job may have. */
char *place_stamp(int64_t time_ms);
/* A --job-dir that gives each job a folder of its own in that directory, unless it does already. */
char *place_for_each_job(const char *directory);
char *place_of_journal(const char *state_dir, int64_t job_id, int attempt);
char *place_of_log(const char *state_dir, int64_t job_id, int attempt, int rank);
char *place_of_snapshot(const char *state_dir, const char *key);
/*
 * Reads the name of a job's file or directory: its id, and for a journal or a log its attempt,
 * which is otherwise 0. Returns false for any other name, since the directory may have a user's
 * files.
 */
bool place_parse_name(const char *name, int64_t *job_id, int *attempt);
/* For a path from the state directory, with its slash: the job whose results it is among, or 0. */
int64_t place_owner(const char *path);
/* True for the name of a snapshot. */
bool snapshot_is_key(const char *text);
