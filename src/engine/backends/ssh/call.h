/*
 * Runs chipq-init on a host. All calls of one user share one ssh connection to it, which the first
 * of them makes, and which outlasts them for a while. The init is sent there if it is missing.
 */
#pragma once

#include <sys/ioctl.h>

#include "job/task.h"

typedef struct SshCall SshCall;

typedef struct {
    bool was_sent; /* otherwise the host has had nothing of the call */
    int code;      /* that it has exited with, or NO_CODE */
} SshEnding;

typedef struct {
    const Node *node;         /* only its name and its ssh arguments are read */
    const char *const *words; /* the init's arguments */
    /* Gets all of its standard output that has not been dropped from the buffer. May be NULL. */
    void (*on_output)(Buffer *output, void *data);
    /*
     * The error is NULL if it has exited with 0. It is ERROR_BUSY if the host cannot be reached or
     * the connection is lost; ERROR_UNAUTHENTICATED if the login or the host's key is refused,
     * which should not be tried again soon; and otherwise ERROR_SYSTEM. Each names the host, and
     * has a remedy.
     */
    void (*on_end)(const Error *error, void *data);
    void *data;

    /* These are all optional. */
    const char *program; /* another than the init, such as that of a running rank */
    SshEnding *ending;   /* is filled in before on_end() */
    bool shares_only;    /* it does not log in, and is ERROR_NOT_FOUND without a connection */
    bool passes_errors;  /* its standard error goes to ours, and not into the error */
    const struct winsize *terminal; /* it gets one, of that size */
} SshRequest;

/*
 * It does not block, and the callbacks come from the main loop. *slot has the call until it ends,
 * and is NULL again by on_end(). ssh gets the environment of the task's origin, if there is one.
 */
void ssh_call_start(const Task *task, SshCall **slot, const SshRequest *request);
/* To its standard input, which stays open until the next function is called. */
void ssh_call_write(SshCall *call, const Buffer *bytes);
void ssh_call_end_input(SshCall *call);
/* In place of those two: all that can be read from there, as fast as the host takes it. */
void ssh_call_feed(SshCall *call, int fd);
void ssh_call_resize(SshCall *call, const struct winsize *size);
/* No callback follows, and the program gets the end of its input. The slot may be empty. */
void ssh_call_cancel(SshCall **slot);

/* A whole call, which blocks. The input may be NULL. */
bool ssh_call_run(const Task *task, const Node *node, const char *const *words, const Buffer *input,
                  int timeout_ms, Buffer *output, Error **err);
