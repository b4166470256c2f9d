#include "init/supervisor/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "proto/journal.h"
#include "proto/launch_spec.h"
#include "proto/log.h"

enum {
    USUAL_PIPE_SIZE = 64 * 1024,
    /* Larger ones no longer fit the processor's cache, and are slower. */
    CHUNK_SIZE = 256 * 1024,
    COMPLAINT_SPAN = 64 * 1024,
    /* A pipe holds no more than this, however large the command has made it. */
    MAX_FINAL_CHUNKS = 256,
    /* A disk that hovers around full must not fill the journal instead. Later gaps count as one. */
    MAX_GAP_NOTES = 4,
};

int output_open(int *fd)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *fd = ends[0];
    return ends[1];
}

static void note_gap(OutputPipe *output)
{
    journal_note(INIT_FD_JOURNAL,
                 "%" PRId64 " bytes of rank %d's log were lost %s byte %" PRId64 ": %s",
                 output->lost, output->rank, output->gaps < MAX_GAP_NOTES ? "at" : "before",
                 output->stored, strerror(output->error));
    output->gaps++;
    output->lost = 0;
}

/* Only for a command that has filled its pipe, since Linux rations each user's room in pipes. */
static void widen_if_full(int fd, ssize_t held)
{
    if (held == USUAL_PIPE_SIZE && fcntl(fd, F_GETPIPE_SZ) == held)
        fcntl(fd, F_SETPIPE_SZ, CHUNK_SIZE);
}

static void copy_to_file(int *file, const char *chunk, size_t len)
{
    if (*file < 0 || write_fully(*file, chunk, len) == len)
        return;
    journal_note(INIT_FD_JOURNAL, "the script's output file lacks its end, which the log has: %s",
                 strerror(errno));
    close_fd(file);
}

void output_store(OutputPipe *output, const char *chunk, size_t len)
{
    /* A full disk costs log, never the training run. */
    size_t wrote = write_fully(STDOUT_FILENO, chunk, len);

    if (wrote < len)
        output->error = errno;
    if (wrote > 0 && output->lost > 0 && output->gaps < MAX_GAP_NOTES)
        note_gap(output);
    if (output->echo_fd >= 0)
        write_fully(output->echo_fd, chunk, len);
    output->stored += (int64_t)wrote;
    output->lost += (int64_t)(len - wrote);
    if (output->stored > output->limit && log_trim(STDOUT_FILENO, output->limit) &&
        !output->is_spool)
        journal_trimmed(INIT_FD_JOURNAL, output->rank);
}

static bool copy_from(OutputPipe *output, int *fd, int *file)
{
    static char chunk[CHUNK_SIZE];
    ssize_t got = *fd < 0 ? -1 : read(*fd, chunk, sizeof chunk);

    if (got == 0)
        close_fd(fd);
    if (got <= 0)
        return false;
    /* An echo sets the pace itself, and a longer one would hold up the heartbeats. */
    if (output->echo_fd < 0)
        widen_if_full(*fd, got);
    copy_to_file(file, chunk, got);
    output_store(output, chunk, got);
    return true;
}

bool output_copy(OutputPipe *output)
{
    bool has_copied = copy_from(output, &output->fd, &output->files[STDOUT_FILENO]);

    return copy_from(output, &output->errors_fd, &output->files[STDERR_FILENO]) || has_copied;
}

void output_finish(OutputPipe *output)
{
    /* Bounded, since the command may have passed the pipe to a process outside the job. */
    for (int i = 0; i < MAX_FINAL_CHUNKS && output_copy(output); i++)
        continue;
    if (output->lost > 0)
        note_gap(output);
    close_fd(&output->files[STDOUT_FILENO]);
    close_fd(&output->files[STDERR_FILENO]);
}

bool output_complains(const OutputPipe *output)
{
    static const char *const signs[] = {"ermission denied", "not create", "not writ"};
    AUTO_BUFFER end = {0};

    buffer_read_file(&end, STDOUT_FILENO,
                     output->stored > COMPLAINT_SPAN ? output->stored - COMPLAINT_SPAN : 0);
    for (size_t i = 0; end.len > 0 && i < sizeof signs / sizeof *signs; i++)
        if (memmem(end.data, end.len, signs[i], strlen(signs[i])))
            return true;
    return false;
}
