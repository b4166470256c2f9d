/* Preloaded, it sets one process's wall clock off by the seconds in the file ~/offset. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static long offset_s(void)
{
    char path[4096];
    char text[32] = "";

    snprintf(path, sizeof path, "%s/offset", getenv("HOME"));

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    ssize_t len = read(fd, text, sizeof text - 1);

    close(fd);
    return len > 0 ? strtol(text, NULL, 10) : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (result == 0 && clock == CLOCK_REALTIME)
        now->tv_sec += offset_s();
    return result;
}

int gettimeofday(struct timeval *now, void *zone)
{
    int result = (int)syscall(SYS_gettimeofday, now, zone);

    now->tv_sec += offset_s();
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
