/* A rank's place on a host of an ssh pool (proto/host.h), from its start to its deletion. */
#pragma once

#include "proto/spool.h"

/* The strings point into the storage. One that was not given is NULL. */
typedef struct {
    Buffer storage;
    const char *workspace;
    const char *job_dir; /* unless it is a bucket */
    const char *copy;
    const char *snapshot; /* its key */
    const char *rank0;
    const char *host;
    const char *boot;
    int64_t size; /* of the launch spec */
} RankStart;

#define AUTO_RANK_START __attribute__((cleanup(rank_start_clear))) RankStart

/* These return false if a part is missing. The second reads RANK_START. */
bool rank_start_parse(const char *line, RankStart *start);
bool rank_start_read(const Spool *spool, RankStart *start);
void rank_start_clear(RankStart *start);

/* The directory that the spool is in. */
Buffer root_of(const char *spool);
/* Waits for its lock, and returns a descriptor to hold; or -1. It is for short steps. */
int root_lock(const char *spool);

/* Under that lock: makes the directories. What an earlier attempt has left there goes to its spool.
 */
bool workspace_enter(const Spool *spool, const RankStart *start);
/* The last rank on its disk deletes the spool and the workspace, unless they have results that are
 * not at home. */
void workspace_leave(const Spool *spool, const RankStart *start);
