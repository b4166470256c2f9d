#include "engine/cluster/ingest.h"

#include <errno.h>
#include <inttypes.h>

#include "proto/log.h"

enum {
    /* A rank that stays ahead of its fetcher leaves one gap after another. */
    MAX_GAP_NOTES = 4
};

static int64_t log_size(const Run *run, int rank)
{
    return lseek(run->log_fds[rank], 0, SEEK_END);
}

static int64_t log_offset(const Run *run, int rank)
{
    return log_size(run, rank) + run->journal.ranks[rank].skipped;
}

static bool take_log(Run *run, int rank, const Frame *frame, const char *why_lost)
{
    int64_t gap = frame->offset - log_offset(run, rank);
    size_t known = (size_t)CLAMP(-gap, 0, (int64_t)frame->size);

    if (gap > 0) {
        if (run->journal.ranks[rank].gaps < MAX_GAP_NOTES)
            journal_note(run->journal_fd,
                         "%" PRId64 " bytes of rank %d's log were lost at byte %" PRId64 ": %s",
                         gap, rank, log_size(run, rank), why_lost);
        if (!journal_skipped(run->journal_fd, rank, run->journal.ranks[rank].skipped + gap))
            return false;
        run_read_journal(run);
    }
    if (write_fully(run->log_fds[rank], frame->data + known, frame->size - known) <
        frame->size - known)
        return false;
    if (log_trim(run->log_fds[rank], run->task->pool.log_limit))
        journal_trimmed(run->journal_fd, rank);
    return true;
}

static bool take_journal(Run *run, int rank, const Frame *frame)
{
    int64_t known = run->journal.ranks[rank].relayed - frame->offset;
    size_t skip = (size_t)CLAMP(known, 0, (int64_t)frame->size);

    return skip == frame->size ||
           journal_relay(run->journal_fd, rank, frame->data + skip, frame->size - skip,
                         frame->offset + (int64_t)frame->size);
}

/* Nothing more of the rank will come, and all of it is on the disk. */
static bool close_rank(Run *run, int rank)
{
    const RankJournal *own = &run_read_journal(run)->ranks[rank];

    if (own->gaps > MAX_GAP_NOTES)
        journal_note(run->journal_fd,
                     "in all, %" PRId64
                     " bytes of rank %d's log were lost on their way, in %d stretches",
                     own->skipped, rank, own->gaps);
    return fdatasync(run->log_fds[rank]) == 0 && journal_closed(run->journal_fd, rank) &&
           fdatasync(run->journal_fd) == 0;
}

static bool note_result(ClusterRun *cluster, bool is_stored)
{
    cluster->jam = is_stored ? 0 : errno;
    run_read_journal(cluster->run);
    return is_stored;
}

void ingest_offsets(ClusterRun *cluster, int rank, int64_t offsets[STREAM_COUNT])
{
    offsets[STREAM_JOURNAL] = cluster->run->journal.ranks[rank].relayed;
    offsets[STREAM_LOG] = log_offset(cluster->run, rank);
}

bool ingest_frame(ClusterRun *cluster, const Frame *frame, const char *why_lost)
{
    Run *run = cluster->run;
    int rank = frame->rank;

    if (frame->kind == FRAME_BEAT || rank >= run->journal.hosts || run->journal.ranks[rank].closed)
        return true;
    if (frame->kind == FRAME_CHANGED)
        return cluster->view.ranks[rank].has_changed = true;
    return note_result(cluster, frame->kind == STREAM_JOURNAL
                                    ? take_journal(run, rank, frame)
                                    : take_log(run, rank, frame, why_lost) &&
                                          (frame->kind != FRAME_END || close_rank(run, rank)));
}

bool ingest_sync(ClusterRun *cluster)
{
    const Run *run = cluster->run;

    for (int rank = 0; rank < run->journal.hosts; rank++)
        if (fdatasync(run->log_fds[rank]) < 0)
            return false;
    return fdatasync(run->journal_fd) == 0;
}

bool ingest_give_up(ClusterRun *cluster, int rank, const char *why)
{
    Run *run = cluster->run;

    if (why)
        journal_note(run->journal_fd, "rank %d's log may lack its end, after byte %" PRId64 ": %s",
                     rank, log_size(run, rank), why);
    return note_result(cluster, close_rank(run, rank));
}
