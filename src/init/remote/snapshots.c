#include "init/remote/snapshots.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "init/agent/workspace.h"
#include "proto/bundle.h"
#include "proto/host.h"
#include "proto/packet.h"
#include "rt/clock.h"
#include "rt/directory.h"

enum {
    MAX_KEPT = 16,
    MAX_KEPT_GIB = 10,
};

static Buffer path_of(const char *spool, const char *name, const char *suffix)
{
    Buffer path = root_of(spool);

    buffer_printf(&path, "/" HOST_SNAPSHOTS "/%s%s", name, suffix);
    return path;
}

bool snapshot_link(const char *spool, const char *key)
{
    AUTO_BUFFER kept = path_of(spool, key, "");
    AUTO_BUFFER own = {0};

    buffer_printf(&own, "%s/" SPOOL_BUNDLE, spool);
    utimensat(AT_FDCWD, kept.data, NULL, 0);
    return link(kept.data, own.data) == 0 || errno == EEXIST;
}

/* A connection that breaks looks like the end of the input. */
static bool is_whole(const char *path)
{
    FILE *file = fopen(path, "re");
    AUTO_BUFFER storage = {0};
    BundleEntry entry = {.mode = S_IFDIR};

    while (file && entry.mode && bundle_read(file, &storage, &entry) &&
           (!S_ISREG(entry.mode) || fseeko(file, entry.size, SEEK_CUR) == 0))
        continue;
    if (file)
        fclose(file);
    errno = EPIPE;
    return entry.mode == 0;
}

static bool receive(int fd)
{
    static char chunk[PACKET_READ_SIZE];
    ssize_t got = -1;

    if (ftruncate(fd, 0) < 0 || write_fully(STDOUT_FILENO, "send\n", strlen("send\n")) == 0)
        return false;
    while ((got = read(STDIN_FILENO, chunk, sizeof chunk)) > 0)
        if (write_fully(fd, chunk, got) < (size_t)got)
            return false;
    return got == 0 && fdatasync(fd) == 0;
}

/* Deletes those that were used longest ago. A spool that needs one has a link of its own. */
static void trim(const char *directory)
{
    while (chdir(directory) == 0) {
        AUTO_STRINGS names = strings_glob("*[0-9a-f]");
        const char *oldest = NULL;
        int64_t oldest_ns = NEVER;
        int64_t total = 0;
        struct stat status;

        for (size_t i = 0; i < names.count && stat(names.items[i], &status) == 0; i++) {
            total += status.st_size;
            if (timespec_ns(status.st_mtim) < oldest_ns) {
                oldest = names.items[i];
                oldest_ns = timespec_ns(status.st_mtim);
            }
        }
        if (names.count < 2 || (names.count <= MAX_KEPT && total >> 30 < MAX_KEPT_GIB) || !oldest ||
            unlink(oldest) < 0)
            return;
    }
}

/* Whoever had the lock before may have renamed the file, or deleted it. */
static int lock_part(const char *path)
{
    for (;;) {
        int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        struct stat held;
        struct stat named;

        if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &held) < 0 ||
            (stat(path, &named) == 0 && held.st_ino == named.st_ino))
            return fd;
        close(fd);
    }
}

int snapshot_take(const char *spool, const char *key)
{
    AUTO_BUFFER directory = path_of(spool, "", "");
    AUTO_BUFFER kept = path_of(spool, key, "");
    AUTO_BUFFER part = path_of(spool, key, ".part");

    /* The end of the input tells it, and it has a file to delete. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);

    AUTO_FD fd = directory_make(directory.data, 0700) ? lock_part(part.data) : -1;
    bool had_it = snapshot_link(spool, key);
    bool is_stored = !had_it && fd >= 0 && receive(fd) && is_whole(part.data) &&
                     rename(part.data, kept.data) == 0;
    bool has_it = had_it || (is_stored && snapshot_link(spool, key));

    if (!has_it)
        fprintf(stderr, "cannot store its snapshot in %s: %s\n", directory.data, strerror(errno));
    if (is_stored)
        trim(directory.data);
    else
        unlink(part.data);
    return has_it ? EXIT_SUCCESS : EXIT_FAILURE;
}
