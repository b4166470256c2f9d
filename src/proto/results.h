/*
 * How a rank's results get home from a host that shares no files with the worker, and how the next
 * attempt gets them back. The rank's agent says in its journal how far they are, and sends
 * FRAME_CHANGED when there is something to fetch. The worker then connects chipq-archive to one of
 *
 *     chipq-init send-results SPOOL RANK
 *     chipq-init take-results SPOOL RANK
 *
 * in the rank. That goes beside the frames, so that a checkpoint travels as plain bytes, and delays
 * no log. The second reads a bundle (proto/bundle.h) for each root, and for a follower one with
 * its prerequisites' job directories. The first is asked in lines:
 *
 *     have FILE           what it has sent or been sent before
 *     part id= size=      how much has come of a file whose transfer was cut short
 *     fetch limit=        the most bytes that its results may have
 *
 * It answers, and is then told "stored" once all of that is on the disk at home:
 *
 *     stale id=           that part is of no file that it still has
 *     file FILE target= offset= grown= aside=
 *         Its bytes follow, from the offset on. Those before it are of the part, or if it has
 * grown, of the version at home. One that is to be put aside replaces nothing. Then either: whole
 *     torn siblings=      it has changed meanwhile, and may take those of its directory with it
 *     gone path=
 *     end size= count= refused= held= trouble=
 *         They have passed a limit; some are worth asking for again soon; or some cannot be read.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "proto/line.h"

/* A result's path starts with one of these, for the job directory and the copy. */
#define RESULTS_JOB "job"
#define RESULTS_COPY "copy"

/* At home, these end the names of what could not take its own: see docs/results.md. */
#define RESULTS_RANK_SUFFIX ".chipq-rank"
#define RESULTS_ASIDE_SUFFIX ".chipq-partial"

enum {
    RESULTS_MAX_FILES = 200 * 1000,
    /* Nothing tells one end that the other's machine has gone to sleep. */
    RESULTS_MAX_IDLE_S = 120,
    RESULTS_AT_ONCE = 8, /* the transfers of one attempt */
    RESULTS_BLOCK_SIZE = 256 * 1024,
};

/* One version of a file, a symbolic link or an empty directory. */
typedef struct {
    char *path;
    mode_t mode;
    int64_t size;
    int64_t time_ns;
    int64_t hash; /* of its content, by which only its growth need be sent later; or 0 */
} ResultFile;

/* Adds its fields to a line that has been begun. */
void result_encode(const ResultFile *file, Buffer *out);
/* The path points into the line. Returns false for one that is not below a root. */
bool result_decode(const Line *line, ResultFile *file);
bool result_path_is_valid(const char *path);

/* Tells this version of it from any other. It is never negative. */
int64_t result_id(const ResultFile *file);

/* Quick, and of no use against an adversary. Start with 0, and split the bytes alike each time. */
int64_t hash_add(int64_t hash, const void *bytes, size_t len);

/* What a job makes in its copy for its tools' sake is no result. The directory is open as `dir`. */
bool directory_is_cache(int dir, const char *name);
bool directory_is_venv(int dir);
/* Anything else in a virtual environment's directory was put there by the job. */
bool name_is_part_of_venv(const char *name);
