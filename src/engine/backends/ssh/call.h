/*
 * Runs chipq-init on a host. All calls of one user share one ssh connection to it, which the first
 * of them makes, and which outlasts them for a while. The init is sent there if it is missing.
 */
#pragma once

#include "job/task.h"

typedef struct SshCall SshCall;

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
} SshRequest;

/*
 * It does not block, and the callbacks come from the main loop. *slot has the call until it ends,
 * and is NULL again by on_end(). ssh gets the environment of the task's origin, if there is one.
 */
void ssh_call_start(const Task *task, SshCall **slot, const SshRequest *request);
/* To its standard input, which stays open until the next function is called. */
void ssh_call_write(SshCall *call, const Buffer *bytes);
void ssh_call_end_input(SshCall *call);
/* No callback follows, and the program gets the end of its input. The slot may be empty. */
void ssh_call_cancel(SshCall **slot);

/* A whole call, which blocks. The input may be NULL. */
bool ssh_call_run(const Task *task, const Node *node, const char *const *words, const Buffer *input,
                  int timeout_ms, Buffer *output, Error **err);
