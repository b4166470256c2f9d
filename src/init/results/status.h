/*
 * The files in a rank's spool by which its agent and the transfers of its results keep in touch.
 * They are made at the start and then written in place, since the job may fill the disk.
 */
#pragma once

#include "proto/launch_spec.h"
#include "proto/spool.h"

/* What a transfer needs to know, from the agent. */
typedef struct {
    ResultRoots roots;
    Buffer snapshot;      /* see init/results/scan.h */
    const char *followed; /* as in LaunchResults */
} ResultsBrief;

/* Makes the files, with no ending and the receipt of no results. */
bool brief_write(const Spool *spool, const ResultsBrief *brief);
/* Its roots point into the storage, and its snapshot is for the caller to free. */
bool brief_read(const Spool *spool, Buffer *storage, ResultsBrief *brief);

typedef enum {
    ENDING_NONE, /* the command may still write */
    ENDING_CLEAN,
    ENDING_ABRUPT, /* it may have been in the middle of a file */
} Ending;

Ending ending_read(const Spool *spool);
bool ending_write(const Spool *spool, Ending ending);

/* A receipt is the digest of what is known to be at home (init/results/scan.h), or one of these. */
enum {
    RECEIPT_UNKNOWN = -1,
    RECEIPT_AWAITED = -2, /* those of earlier attempts */
    RECEIPT_RESTORED = -3,
    /* Of a transfer that has begun after the ending. */
    RECEIPT_COMPLETE = -4,
    RECEIPT_REFUSED = -5,
};

int64_t receipt_read(const Spool *spool);
bool receipt_write(const Spool *spool, int64_t receipt);

/* Makes or deletes RANK_RESULTS. */
void results_mark_pending(const Spool *spool, bool is_pending);

/* For a transfer: waits for any other to end, and returns a descriptor to hold; or -1. */
int transfer_lock(const Spool *spool);
bool transfer_is_running(const Spool *spool);
