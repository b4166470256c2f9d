/*
 * The marks on what a sweep's copy gets beside its snapshot, by which that is later told from the
 * job's results. Paths are from the copy, and start with a slash.
 */
#pragma once

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "proto/results.h"

/* A link's target is the directory that the copy stands for, then this, and then its own path. */
#define LINK_MARK "/."

static inline long given_nanoseconds(const char *path, int64_t size)
{
    return 1 + (long)((uint64_t)hash_add(size, path, strlen(path)) % 999999999);
}

/*
 * The time for a file that is copied from one with that status. It lies in the past, and its
 * nanoseconds follow from the path and the size, so writing to it or renaming it ends the mark. On
 * a file system with coarser times, the file counts as a result.
 */
static inline struct timespec given_time(const char *path, const struct stat *original)
{
    time_t latest = time(NULL) - 2;

    return (struct timespec){original->st_mtime < latest ? original->st_mtime : latest,
                             given_nanoseconds(path, original->st_size)};
}

static inline bool has_given_time(const char *path, const struct stat *status)
{
    return status->st_mtime < status->st_ctime &&
           status->st_mtim.tv_nsec == given_nanoseconds(path, status->st_size);
}
