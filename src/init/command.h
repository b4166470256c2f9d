/*
 * Finding and starting the user's command, or a guest's, as the plan's user and in its directory.
 * On failure these describe it in *failure.
 */
#pragma once

#include <limits.h>

#include "wire/outcome.h"
#include "wire/plan.h"

/* What a new process gets to have open, and what it has over the current environment. */
typedef struct {
    int standard[3];          /* input, output and error; for input, -1 gives /dev/null */
    const char *terminal;     /* if not NULL, this is all three, and its controlling terminal */
    int set_up;               /* becomes SETUP_FD, unless it is -1 */
    const char *hostfile;     /* the text of a file for HOSTFILE_FD, or NULL */
    const Strings *variables; /* or NULL */
} Files;

/* Enters the plan's directory. */
bool command_enter(const Plan *plan, Outcome *failure);
/* Does that too, and finds the program on the PATH of the current environment. */
bool command_find(const Plan *plan, const char *name, char program[PATH_MAX], Outcome *failure);

/* Starts it as the leader of a new session. Returns its pid, or 0. */
pid_t command_start(const Plan *plan, const char *program, char **argv, const Files *files,
                    Outcome *failure);

/* Replaces the caller with the command. Returns only on failure, with errno set. */
void command_become(char **argv);

/* How the command ended, given its wait status. */
Outcome command_outcome(const Plan *plan, int status);
