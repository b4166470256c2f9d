#include "init/remote/tidy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "proto/host.h"
#include "rt/buffer.h"
#include "rt/clock.h"
#include "rt/directory.h"

enum {
    /* A connection marks what it uses every hour. */
    MIN_KEEP_OWN_MS = 24 * 60 * 60 * 1000
};

/* An agent holds its directories. */
static void delete_if_unused(const char *path, int64_t keep_ms)
{
    AUTO_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct timespec now;
    struct stat status;

    clock_gettime(CLOCK_REALTIME, &now);
    if (fd >= 0 && fstat(fd, &status) == 0 &&
        timespec_ms(now) - timespec_ms(status.st_mtim) > keep_ms &&
        flock(fd, LOCK_EX | LOCK_NB) == 0)
        directory_delete(path);
}

static void sweep(const char *pattern, int64_t keep_ms)
{
    AUTO_STRINGS paths = strings_glob("%s", pattern);

    for (size_t i = 0; i < paths.count; i++)
        delete_if_unused(paths.items[i], keep_ms);
}

int tidy_root(const char *root, int64_t keep_ms)
{
    int64_t keep_own_ms = keep_ms > MIN_KEEP_OWN_MS ? keep_ms : MIN_KEEP_OWN_MS;

    if (chdir(root) < 0)
        return EXIT_FAILURE;
    sweep("chipq-*", keep_ms);
    sweep("[0-9]*", keep_ms);
    sweep(HOST_SNAPSHOTS "/*", keep_ms);
    sweep("init-*", keep_own_ms);
    sweep("link-*", keep_own_ms);
    return EXIT_SUCCESS;
}
