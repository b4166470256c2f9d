/* Preloaded, it refuses to open a file in dev/vfio that holds the word "busy", as vfio would. */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_busy(int fd)
{
    char text[4];

    return pread(fd, text, sizeof text, 0) == sizeof text && memcmp(text, "busy", sizeof text) == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    va_list args;

    va_start(args, flags);

    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, has_mode ? va_arg(args, int) : 0);

    va_end(args);
    if (fd < 0 || !strstr(path, "/dev/vfio/") || !is_busy(fd))
        return fd;
    close(fd);
    errno = EBUSY;
    return -1;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
