/*
 * The small questions from which a machine's devices are worked out. A worker answers them for its
 * own machine, and `chipq-init survey` for a host that ssh reaches. That reads lines
 *
 *     ask kind=NUMBER subject=...
 *
 * up to a line "answer", and then prints a line for each, in their order:
 *
 *     fact text=... failed=1 late=1
 *
 * A question that has no answer has no text. It goes on so until its input ends.
 */
#pragma once

#include "rt/buffer.h"

/* With their subjects. A list has a newline after each item. */
typedef enum {
    FACT_ROOT,     /* CHIPQ_SYSROOT, resolved to compare equal with the links in /proc; or "" */
    FACT_VARIABLE, /* a name: its value */
    FACT_FILE,     /* a path: its content, with newlines for NULs */
    FACT_NAMES,    /* a directory: the list of them */
    FACT_LINK,     /* a path: where it leads */
    FACT_EXISTS,   /* a path: "" */
    FACT_OPENS,    /* a device's file: FACT_IS_FREE or FACT_IS_BUSY, from opening it for a moment */
    FACT_OPENERS,  /* a list of paths: a list of "PID PATH". Only root sees other users' files. */
    FACT_LOCKER,   /* a path: the pid that has a lock on it, whoever's that is */
    FACT_OWNER,    /* a pid: "user NAME" or "uid NUMBER" */
    FACT_CLAIM,    /* a device's id, and perhaps a newline and a group: "PID JOB" of a RivalClaim */
    FACT_CPUS,     /* these two as in facts/capacity.h */
    FACT_MEMORY,

    /* Only the init answers these. */
    FACT_ADDRESS, /* at which other hosts reach this one */
    /*
     * Arguments, with spaces between: a line with the exit code, and then all that it printed. It
     * has `failed` unless that is 0, and is `late`, with FACT_CODE_LATE, if it had to be killed.
     */
    FACT_NVIDIA_SMI,
} FactKind;

#define FACT_IS_FREE "free"
#define FACT_IS_BUSY "busy"

enum {
    FACT_CODE_LATE = -1
};

/* The caller frees it. NULL if there is no answer. Any thread may call this. */
char *fact_find(FactKind kind, const char *subject);
