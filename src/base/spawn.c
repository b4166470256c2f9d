#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static void arrange_fds(posix_spawn_file_actions_t *actions, const Spawn *what)
{
    int spare = what->fd_count;

    for (int i = 0; i < what->fd_count; i++)
        spare = MAX(spare, what->fds[i] + 1);
    /* By way of unused numbers, so that placing one descriptor cannot overwrite another. */
    for (int i = 0; i < what->fd_count; i++)
        if (what->fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, what->fds[i], spare + i);
    for (int i = 0; i < what->fd_count; i++) {
        if (what->fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, spare + i, i);
        else
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, what->fd_count);
}

static void arrange_signals(posix_spawnattr_t *attributes, const Spawn *what)
{
    sigset_t signals;

    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    sigemptyset(&signals);
    if (what->hold_sigterm)
        sigaddset(&signals, SIGTERM);
    posix_spawnattr_setsigmask(attributes, &signals);
    posix_spawnattr_setflags(attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
}

pid_t spawn(const Spawn *what, Error **err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    arrange_fds(&actions, what);
    arrange_signals(&attributes, what);
    if (what->directory)
        posix_spawn_file_actions_addchdir_np(&actions, what->directory);

    int error = posix_spawnp(&pid, what->argv[0], &actions, &attributes, (char **)what->argv,
                             what->env ? (char **)what->env : environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (error == 0)
        return pid;
    errno = error;
    fail_errno(err, "cannot start %s", what->argv[0]);
    return -1;
}

int pid_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void pid_signal(int pidfd, int signal)
{
    syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

int memory_file(const void *bytes, size_t len, Error **err)
{
    AUTO_FD fd = memfd_create("chipq", MFD_CLOEXEC);

    if (fd < 0 || pwrite(fd, bytes, len, 0) != (ssize_t)len) {
        fail_errno(err, "cannot make a file in memory");
        return -1;
    }
    return g_steal_fd(&fd);
}
