#include "init/results/status.h"

#include <fcntl.h>
#include <sys/file.h>

#include "proto/agent.h"
#include "proto/line.h"
#include "rt/fd.h"

#define BRIEF "brief"
#define STATUS "status"

/* The numbers in the status. */
enum {
    SLOT_ENDING,
    SLOT_RECEIPT,
};

static int64_t slot_read(const Spool *spool, int slot, int64_t fallback)
{
    AUTO_FD fd = open(spool_path(spool, STATUS), O_RDONLY | O_CLOEXEC);
    int64_t value;

    return pread(fd, &value, sizeof value, slot * (off_t)sizeof value) == sizeof value ? value
                                                                                       : fallback;
}

static bool slot_write(const Spool *spool, int slot, int64_t value)
{
    AUTO_FD fd = open(spool_path(spool, STATUS), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    return fd >= 0 && pwrite(fd, &value, sizeof value, slot * (off_t)sizeof value) == sizeof value;
}

bool brief_write(const Spool *spool, const ResultsBrief *brief)
{
    AUTO_BUFFER text = {0};

    line_printf(&text, "results job=%s copy=%s followed=%s\n", brief->roots.job_dir,
                brief->roots.copy, brief->followed);
    if (brief->snapshot.len > 0)
        buffer_append(&text, brief->snapshot.data, brief->snapshot.len);
    return buffer_write_path(&text, spool_path(spool, BRIEF), O_CREAT | O_TRUNC, 0600) &&
           ending_write(spool, ENDING_NONE) && receipt_write(spool, 0);
}

bool brief_read(const Spool *spool, Buffer *storage, ResultsBrief *brief)
{
    size_t offset = 0;
    Line line;

    if (!buffer_read_path(storage, spool_path(spool, BRIEF)) || !line_next(storage, &offset, &line))
        return false;
    *brief = (ResultsBrief){
        .roots = {(char *)line_get(&line, "job", NULL), (char *)line_get(&line, "copy", NULL)},
        .followed = line_get(&line, "followed", NULL)};
    buffer_append(&brief->snapshot, storage->data + offset, storage->len - offset);
    return true;
}

Ending ending_read(const Spool *spool)
{
    return (Ending)slot_read(spool, SLOT_ENDING, ENDING_NONE);
}

bool ending_write(const Spool *spool, Ending ending)
{
    return slot_write(spool, SLOT_ENDING, ending);
}

int64_t receipt_read(const Spool *spool)
{
    return slot_read(spool, SLOT_RECEIPT, RECEIPT_UNKNOWN);
}

bool receipt_write(const Spool *spool, int64_t receipt)
{
    return slot_write(spool, SLOT_RECEIPT, receipt);
}

/* A link takes no room on the disk. */
void results_mark_pending(const Spool *spool, bool is_pending)
{
    AUTO_BUFFER status = {0};

    buffer_printf(&status, "%s", spool_path(spool, STATUS));
    if (is_pending)
        (void)!link(status.data, spool_path(spool, RANK_RESULTS));
    else
        unlink(spool_path(spool, RANK_RESULTS));
}

int transfer_lock(const Spool *spool)
{
    int fd = open(spool_path(spool, STATUS), O_RDWR | O_CLOEXEC);

    if (fd >= 0 && flock(fd, LOCK_EX) < 0)
        close_fd(&fd);
    return fd;
}

bool transfer_is_running(const Spool *spool)
{
    AUTO_FD fd = open(spool_path(spool, STATUS), O_RDWR | O_CLOEXEC);

    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}
