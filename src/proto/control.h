/* The control socket is a Unix socket of a rank's init. A client connects and sends one packet. */
#pragma once

#include "proto/line.h"

enum {
    /* No files. Does what SIGTERM does, for an engine that may not signal the init. */
    CONTROL_STOP = 'S',
    /*
     * Starts an ExecRequest as one of the job's own processes. After the request come its
     * standard input, output and error; or else one terminal, and it gets a new one of that size.
     * The request's variables go over the job's. It waits for the end of the rank's set-up, unless
     * the request is urgent.
     */
    CONTROL_ENTER = 'E',
    /* From the job's shell, after its set-up: a request with its variables and directory. */
    CONTROL_SET_UP = 'U',
    /* No files. From a batch script's scontrol and scancel; the attempt ends. */
    CONTROL_REQUEUE = 'Q',
    CONTROL_CANCEL = 'C',
    /*
     * With a request whose one word is the new --timeout: in milliseconds from the command's start,
     * or 0 for none. CONTROL_ENDED answers.
     */
    CONTROL_LIMIT = 'L',
    /*
     * Takes the terminal of an interactive job, with a request that has only variables, and the
     * user's terminal. CONTROL_TERMINAL answers, with the master to type into and a pipe that has
     * the output. CONTROL_ENDED then has no line, but a file with the output that the pipe lacks.
     * To hang up before that is to stop the job.
     */
    CONTROL_ATTACH = 'A',
    /*
     * No files. It comes back with new sockets of the job's network, as far as that has them: of
     * TCP over IPv4 and over IPv6, and a table of rt/tcp_socket.h.
     */
    CONTROL_SOCKETS = 'N',

    /* Answers. */
    CONTROL_WAIT = 'W',     /* the set-up still runs; another answer follows */
    CONTROL_TERMINAL = 'T', /* with the terminal's master */
    CONTROL_GO = 'G',    /* every rank is set up; with the variables and directory to go on with */
    CONTROL_ENDED = 'X', /* followed by a line that holds an outcome */
};

/* Ends the word of `chipq-init enter` that says "terminal" or "files", to skip that wait. */
#define ENTER_AT_ONCE ",no-wait"

/* In place of that word: send CONTROL_LIMIT. */
#define ENTER_LIMIT "limit"

/* Any part of what a command is started with. It travels as a file. Zero-initialise before use. */
typedef struct {
    Strings argv;
    Strings env;     /* NAME=VALUE */
    char *directory; /* or NULL */
    bool is_urgent;
} ExecRequest;

#define AUTO_EXEC_REQUEST __attribute__((cleanup(exec_request_clear))) ExecRequest

void exec_request_clear(ExecRequest *request);
/* Returns -1 on failure. */
int exec_request_to_file(const ExecRequest *request);
bool exec_request_from_file(ExecRequest *request, int fd);
