/*
 * The init's side of the control socket (proto/control.h): its clients, and the execs that it
 * starts for them.
 */
#pragma once

#include "init/supervisor/job_terminal.h"
#include "proto/control.h"
#include "proto/launch_spec.h"
#include "proto/outcome.h"
#include "rt/fdpass.h"

typedef struct {
    int fd;     /* -1 once it has left */
    pid_t exec; /* 0 unless its command is running */
    bool awaits_go;
    FdPacket *request; /* to enter, while that waits for the set-up; or NULL */
} ControlClient;

typedef struct {
    int fd; /* call control_step() when this is readable; -1 if there is nothing to wait for */

    /* For the caller to read. */
    bool stop_wanted;
    bool requeue_wanted;
    bool cancel_wanted;
    int64_t timeout_ms; /* the launch spec's, until a client changes it */
    ExecRequest set_up; /* what the job's shell has reported; until then it has no directory */

    const LaunchSpec *launch;
    JobTerminal *terminal;
    int listen_fd;
    int batch_fd; /* listens too, where a batch script can reach it; or -1 */
    bool admits_execs;
    bool is_set_up;
    ControlClient *clients;
    size_t count;
} ControlSocket;

/* That of a container is open already, since its engine may have no other way to stop it. */
ControlSocket control_new(const LaunchSpec *launch, JobTerminal *terminal);
/* Safe to repeat. Making the socket takes long enough to delay a start. */
void control_open(ControlSocket *control);
void control_open_for_batch(ControlSocket *control, const char *path);
void control_close(ControlSocket *control);
void control_step(ControlSocket *control, bool admits_execs);

/* Returns a connection for the job's shell to inherit, or -1. */
int control_connect(ControlSocket *control);
/* Lets the shell go on, with what set_up has now. Returns false if it was not waiting. */
bool control_resume_shell(ControlSocket *control);

/* The set-up is over, and execs now get what it has left. Starts those that have waited. */
void control_admit_waiting(ControlSocket *control);
/* The set-up will never be over. Tells those that wait for it why. */
void control_refuse_waiting(ControlSocket *control, const Outcome *failure);

/* Tells the client, if that was an exec. */
void control_reaped(ControlSocket *control, pid_t pid, int status);
/* Each exec leads a session. */
bool control_has_exec(const ControlSocket *control, pid_t session);
/* For the job's end: an interactive shell ignores SIGTERM. */
void control_hang_up(const ControlSocket *control);
