/* A killed job leaves its lock file, and libtpu tells the next user that the TPU is in use. */
#pragma once

#include "proto/launch_spec.h"

#define LIBTPU_LOCK "/tmp/libtpu_lockfile"

typedef struct {
    char *path;
    bool is_stale; /* it is another user's, and no process has locked it */
    bool is_removable;
    uid_t owner;
} LibtpuLock;

#define AUTO_LIBTPU_LOCK __attribute__((cleanup(libtpu_lock_clear))) LibtpuLock

LibtpuLock libtpu_lock_read(void);
void libtpu_lock_clear(LibtpuLock *lock);

/*
 * Removes a stale one, or else has the job skip it. Returns something that the user should hear,
 * for the caller to free; or NULL.
 */
char *libtpu_lock_prepare(LaunchSpec *launch);
