#include "facts/libtpu_lock.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "facts/fact.h"

LibtpuLock libtpu_lock_read(void)
{
    char *root = fact_find(FACT_ROOT, "");
    AUTO_BUFFER tmp = {0};
    Buffer path = {0};
    struct stat file;
    struct stat dir;

    buffer_printf(&tmp, "%s/tmp", root);
    buffer_printf(&path, "%s" LIBTPU_LOCK, root);
    free(root);
    if (lstat(path.data, &file) < 0 || stat(tmp.data, &dir) < 0)
        return (LibtpuLock){.path = path.data};

    char *locker = fact_find(FACT_LOCKER, path.data);
    bool is_stale = file.st_uid != geteuid() && !locker;
    bool is_removable = access(tmp.data, W_OK) == 0 &&
                        (!(dir.st_mode & S_ISVTX) || dir.st_uid == geteuid() || geteuid() == 0);

    free(locker);
    return (LibtpuLock){path.data, is_stale, is_removable, file.st_uid};
}

void libtpu_lock_clear(LibtpuLock *lock)
{
    free(lock->path);
}

char *libtpu_lock_prepare(LaunchSpec *launch)
{
    AUTO_LIBTPU_LOCK lock = libtpu_lock_read();
    Buffer note = {0};

    if (lock.is_stale && unlink(lock.path) == 0) {
        buffer_printf(&note, "removed the stale %s, left by uid %u", lock.path, lock.owner);
    } else if (lock.is_stale) {
        launch_setenv(launch, "ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
        buffer_printf(&note,
                      "%s is stale and belongs to uid %u, so this job skips libtpu's lock; "
                      "to be rid of it: sudo rm %s",
                      lock.path, lock.owner, lock.path);
    }
    return note.data;
}
