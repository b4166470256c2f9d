#include "engine/cluster/reader.h"

#include "engine/cluster/ingest.h"

enum {
    SYNC_EVERY = 32 * 1024 * 1024
};

bool reader_take_frames(ClusterRun *cluster, int rank, Buffer *text, const char *why_lost,
                        bool *is_jammed)
{
    size_t parsed = 0;
    bool has_any = false;

    for (Frame frame; frame_next(text, &parsed, &frame); has_any = true) {
        frame.rank = rank;
        *is_jammed = *is_jammed || !ingest_frame(cluster, &frame, why_lost);
        if ((frame.kind != STREAM_LOG && frame.kind != FRAME_BEAT) || *is_jammed)
            cluster_wake(cluster);
    }
    /* A line as long as that is the job's own. */
    buffer_drop(text, text->len - parsed > FRAME_MAX_LINE ? text->len : parsed);
    return has_any;
}

void reader_acknowledge(ClusterRun *cluster, int rank, Ack *ack, Buffer *line)
{
    ingest_offsets(cluster, rank, ack->offsets);
    if (ack->offsets[STREAM_LOG] - ack->stored > SYNC_EVERY &&
        fdatasync(cluster->run->log_fds[rank]) == 0)
        ack->stored = ack->offsets[STREAM_LOG];
    ack->is_collected = cluster->run->journal.ranks[rank].closed;
    ack_encode(ack, line);
}
