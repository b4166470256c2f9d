/* Follows a job through the daemon's stream, missing and repeating nothing if that is cut. */
#pragma once

#include <signal.h>
#include <stdio.h>

#include "base/json.h"

enum {
    EXIT_DETACHED = 128 + SIGINT
};

typedef struct {
    const char *job;
    json_t *options; /* what to ask the watch route for; it is changed along the way */
    FILE *log;
    bool leaves_with_reader; /* of standard output, without waiting for more to write */
    bool mixes_members;      /* of a sweep: all logs as they grow, and not one after another */
    /* For a member of a sweep: what stands before its lines, and what an interrupt is for. */
    const char *prefix;
    const json_t *sweep;

    /* Both or neither. The callback reads the descriptor, and says whether to go on. */
    int interrupt_fd;
    bool (*on_interrupt)(const json_t *job);
} FollowRequest;

/*
 * Returns the job if it has ended, and JSON's null if the stream or the callback left off sooner.
 * On standard error it says what the job is waiting for, and why attempts were repeated.
 */
json_t *follow(const FollowRequest *request, Error **err);

/*
 * For a job that the caller has just queued: shows its log and how it ended, and returns the exit
 * code. Of the request, only the job and what is for interrupts are given.
 */
int follow_to_exit(FollowRequest request, bool as_json, Error **err);

/*
 * Follows each of a list of jobs to its end, without logs, and returns the list as it is then. Once
 * the timer, which may be -1, can be read, the rest are returned as they were given.
 */
json_t *follow_all(const json_t *jobs, int timer, Error **err);
