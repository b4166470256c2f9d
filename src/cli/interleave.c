#include "cli/interleave.h"

#include "wire/buffer.h"

enum {
    /* A longer line is broken, so that output without newlines still appears. */
    MAX_LINE = 1024 * 1024
};

struct Interleave {
    int fd;
    int hosts;
    Buffer *pending; /* by rank; NULL if nothing is prefixed */
};

Interleave *interleave_new(int fd, int hosts, bool prefixed)
{
    Interleave *interleave = g_new(Interleave, 1);

    *interleave = (Interleave){fd, hosts, prefixed ? g_new0(Buffer, hosts) : NULL};
    return interleave;
}

void interleave_free(Interleave *interleave)
{
    for (int rank = 0; interleave->pending && rank < interleave->hosts; rank++)
        buffer_free(&interleave->pending[rank]);
    g_free(interleave->pending);
    g_free(interleave);
}

static bool put(const Interleave *interleave, const char *bytes, size_t len, Error **err)
{
    return write_fully(interleave->fd, bytes, len) == len ||
           fail_errno(err, "cannot write the log");
}

/* A carriage return ends a line too, or a progress bar would show only once it was full. */
static bool ends_line(const Buffer *text, size_t at)
{
    return text->data[at] == '\n' ||
           (text->data[at] == '\r' && at + 1 < text->len && text->data[at + 1] != '\n');
}

static bool put_lines(Interleave *interleave, int rank, Error **err)
{
    Buffer *pending = &interleave->pending[rank];
    AUTO_BUFFER out = {0};
    size_t start = 0;

    for (size_t at = 0; at < pending->len; at++) {
        if (ends_line(pending, at)) {
            buffer_printf(&out, "[rank %d] ", rank);
            buffer_append(&out, pending->data + start, at + 1 - start);
            start = at + 1;
        }
    }
    buffer_drop(pending, start);
    return put(interleave, out.data, out.len, err);
}

static bool end_line(Interleave *interleave, int rank, Error **err)
{
    if (interleave->pending[rank].len == 0)
        return true;
    buffer_append(&interleave->pending[rank], "\n", 1);
    return put_lines(interleave, rank, err);
}

bool interleave_write(Interleave *interleave, int rank, const char *bytes, size_t len, Error **err)
{
    if (!interleave->pending)
        return put(interleave, bytes, len, err);
    buffer_append(&interleave->pending[rank], bytes, len);
    return put_lines(interleave, rank, err) &&
           (interleave->pending[rank].len < MAX_LINE || end_line(interleave, rank, err));
}

bool interleave_flush(Interleave *interleave, Error **err)
{
    for (int rank = 0; interleave->pending && rank < interleave->hosts; rank++)
        if (!end_line(interleave, rank, err))
            return false;
    return true;
}
