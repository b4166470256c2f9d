/* Deadlines, on a clock that does not jump. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX

static inline int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}
