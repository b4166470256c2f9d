/* The user's side of a job that has --tty. */
#pragma once

#include "cli/args/args.h"

/* Before it is submitted. Takes out of the arguments what is meant for other jobs. */
bool interactive_prepare(const Args *args, Error **err);

/*
 * Just before it is submitted. Until the server can tell that we have gone, a Ctrl-C would leave
 * the job in the queue.
 */
void interactive_defer_leaving(void);

/*
 * For one that the caller has just queued: waits, gives it the terminal, and returns its exit code.
 * However this process ends, the job ends too.
 */
int interactive_attend(const json_t *job, bool as_json, Error **err);

/* The part of that which runs on the server's machine. Returns 0 if it saw the command's end. */
int interactive_attach(const char *job, Error **err);
