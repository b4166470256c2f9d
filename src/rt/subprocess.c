/* Not posix_spawn(), which cannot choose a cgroup. */
#include "rt/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rt/buffer.h"

#define INTO_CGROUP 0x200000000
#define MAX_INIT_FDS 64

/*
 * Moving a process to a cgroup afterwards waits for the whole kernel to pass a quiet point, which
 * takes 10 to 20 ms. It is the only way before Linux 5.7, and where a container forbids clone3().
 */
static pid_t fork_into(int cgroup_fd)
{
    /* This is struct clone_args of linux/sched.h, which musl does not have. */
    struct {
        uint64_t flags, ids[3], exit_signal, unused[5], cgroup;
    } into = {.flags = INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)cgroup_fd};
    pid_t pid = (pid_t)syscall(SYS_clone3, &into, sizeof into);

    if (pid >= 0)
        return pid;
    pid = fork();
    if (pid == 0)
        write_fully(openat(cgroup_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC), "0", 1);
    return pid;
}

/* By way of numbers above them all, so that placing one descriptor cannot overwrite another. */
bool fds_arrange(int *fds, int count)
{
    for (int i = 0; i < count; i++) {
        if (fds[i] == SPAWN_CLOSED)
            continue;

        int fd = fds[i] >= 0 ? fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);

        fds[i] = fcntl(fd, F_DUPFD_CLOEXEC, count + 1);
        if (fds[i] < 0) {
            errno = EMFILE;
            return false;
        }
    }
    for (int i = 0; i < count; i++)
        if (fds[i] == SPAWN_CLOSED)
            close(i);
        else if (dup2(fds[i], i) < 0)
            return false;
    return true;
}

sigset_t sigset_of(const int *signals)
{
    sigset_t set;

    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    return set;
}

/* Handlers do not survive the exec, but an ignored signal would stay ignored. */
static void arrange_signals(const Spawn *what)
{
    static const uint64_t default_action[8];
    sigset_t held = what->hold_signals ? SIGSET(SIGTERM, SIGUSR1, SIGUSR2) : SIGSET(0);

    /* Not sigaction(), which refuses the signals that libc keeps for itself. */
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
    if (what->dies_with_caller)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &held, NULL);
}

static void arrange_limits(const Spawn *what)
{
    for (size_t i = 0; i < what->limit_count; i++) {
        rlim_t wanted = (rlim_t)what->limits[i].value;
        struct rlimit limit = {0};

        getrlimit(what->limits[i].resource, &limit);
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        setrlimit(what->limits[i].resource, &limit);
    }
}

/* The init uses musl, which lacks closefrom(). It has few descriptors that an exec leaves open. */
static void close_from(int first)
{
#ifdef __GLIBC__
    closefrom(first);
#else
    if (syscall(SYS_close_range, first, ~0U, 0) < 0)
        for (int fd = first; fd < MAX_INIT_FDS; fd++)
            close(fd);
#endif
}

/* Runs in the child, which may share our memory and our locks: it must not allocate. */
static _Noreturn void become(const Spawn *what, int *fds, int report_fd)
{
    report_fd = fcntl(report_fd, F_DUPFD_CLOEXEC, what->fd_count + 1);
    if (!what->keep_session)
        setsid();
    if (what->terminal)
        fds[0] = fds[1] = fds[2] = open(what->terminal, O_RDWR | O_CLOEXEC);
    if ((!what->terminal || fds[0] >= 0) && fds_arrange(fds, what->fd_count) &&
        (!what->directory || chdir(what->directory) == 0)) {
        report_fd = dup3(report_fd, what->fd_count, O_CLOEXEC);
        close_from(what->fd_count + 1);
        arrange_signals(what);
        arrange_limits(what);
        execvpe(what->program ? what->program : what->argv[0], (char **)what->argv,
                what->env ? (char **)what->env : environ);
    }
    write_fully(report_fd, &errno, sizeof errno);
    _exit(EXIT_FAILURE);
}

pid_t spawn_process(const Spawn *what)
{
    sigset_t all;
    sigset_t usual;
    int report[2];

    if (pipe2(report, O_CLOEXEC) < 0)
        return -1;

    int *fds = array_resize(NULL, 0, what->fd_count + 1, sizeof *fds);
    int cgroup_fd = what->cgroup ? open(what->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    for (int i = 0; i < what->fd_count; i++)
        fds[i] = what->fds[i];
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual);

    /* After a fork(), the daemon would take a page fault at every page that it next wrote to. */
    /* NOLINTBEGIN(*vfork,*Vfork,*unsafe-functions,cert-msc*) */
    pid_t pid = cgroup_fd < 0 ? vfork() : fork_into(cgroup_fd);

    if (pid == 0)
        become(what, fds, report[1]);
    /* NOLINTEND(*vfork,*Vfork,*unsafe-functions,cert-msc*) */

    int error = errno;

    close(report[1]);
    if (read(report[0], &error, sizeof error) > 0) {
        waitpid(pid, NULL, 0);
        pid = -1;
    }
    close(report[0]);
    close_fd(&cgroup_fd);
    free(fds);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    errno = error;
    return pid;
}

int pid_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void pid_signal(int pidfd, int signal)
{
    syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

bool subprocess_start(Subprocess *child, Spawn what)
{
    const int *given = what.fds ? what.fds : (const int[]){-1, -1, -1};

    child->output = buffer_to_file(&(Buffer){0});
    child->errors = buffer_to_file(&(Buffer){0});
    what.fds = (const int[]){given[0], given[1] < 0 ? child->output : given[1],
                             given[2] < 0 ? child->errors : given[2]};
    what.fd_count = 3;
    child->pid = child->output < 0 || child->errors < 0 ? -1 : spawn_process(&what);
    return child->pid > 0;
}

bool subprocess_has_ended(Subprocess *child, bool waits)
{
    if (child->pid > 0 && waitpid(child->pid, &child->status, waits ? 0 : WNOHANG) != 0)
        child->pid = 0;
    return child->pid <= 0;
}

void subprocess_close(Subprocess *child)
{
    close_fd(&child->output);
    close_fd(&child->errors);
}

void subprocess_kill(Subprocess *child)
{
    if (child->pid > 0)
        kill(-child->pid, SIGKILL);
    subprocess_has_ended(child, true);
    subprocess_close(child);
}
