/* Starting and watching other programs. rt/complaint.h reads why one has failed. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SPAWN_CLOSED (-2) /* in place of a descriptor that is to be closed */

/* It is capped at the hard limit. */
typedef struct {
    int resource;  /* RLIMIT_* */
    int64_t value; /* negative: unlimited */
} SoftLimit;

typedef struct {
    const char *const *argv; /* argv[0] is looked up on the caller's PATH */
    const char *const *env;  /* NULL: the caller's */
    const char *directory;   /* NULL: the caller's */
    const int *fds;          /* the child's descriptors from 0 up; -1 gives /dev/null */
    int fd_count;            /* it gets no others */
    const char *cgroup;      /* a v2 cgroup to start it in if that is possible, or NULL */
    bool keep_session;       /* otherwise it leads a new one */
    bool hold_signals;       /* start it with TERM, USR1 and USR2 blocked, until it can take them */
    bool dies_with_caller;
    const char *program; /* a path to run in place of argv[0], or NULL */
    const char
        *terminal; /* if not NULL, its controlling terminal, and its first three descriptors */
    const SoftLimit *limits;
    size_t limit_count;
} Spawn;

/*
 * Starts a child with signals at their defaults. Returns its pid once it has become the program,
 * or else -1 with errno set.
 */
pid_t spawn_process(const Spawn *what);

/*
 * For a process that is about to exec: makes these its descriptors from 0 up, with /dev/null for
 * -1. The list is used up. It allocates nothing, and sets errno on failure.
 */
bool fds_arrange(int *fds, int count);

/* The set of the signals in a list that ends with 0. */
sigset_t sigset_of(const int *signals);
#define SIGSET(...) sigset_of((const int[]){__VA_ARGS__, 0})

/* A descriptor that becomes readable when the process, which need not be a child, has ended. */
int pid_open(pid_t pid);
/* Signals that very process, even if its pid has been used again. */
void pid_signal(int pidfd, int signal);

/* A child whose output goes to files in memory, which never fill up and need no end to be read. */
typedef struct {
    pid_t pid;  /* 0 once it has been reaped */
    int status; /* then, as from waitpid() */
    int output;
    int errors;
} Subprocess;

#define SUBPROCESS_NONE ((Subprocess){.output = -1, .errors = -1})
#define AUTO_SUBPROCESS __attribute__((cleanup(subprocess_close))) Subprocess

/*
 * what.fds is NULL or has three descriptors. For 1 and 2, -1 stands for the child's own file.
 * Returns false with errno set. The child is to be closed in either case.
 */
bool subprocess_start(Subprocess *child, Spawn what);
/* Reaps it if so. */
bool subprocess_has_ended(Subprocess *child, bool waits);
/* Kills the process group of one that leads its own, reaps it, and closes it. */
void subprocess_kill(Subprocess *child);
/* Closes its files, and leaves the process alone. */
void subprocess_close(Subprocess *child);
