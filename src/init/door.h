/*
 * The init's side of the door (wire/door.h): its visitors, and the guests that it starts for them.
 */
#pragma once

#include "wire/door.h"
#include "wire/outcome.h"
#include "wire/parcel.h"
#include "wire/plan.h"

typedef struct {
    int fd;      /* -1 once it has left */
    pid_t guest; /* 0 unless its command is running */
    bool awaits_go;
    Parcel *request; /* to enter, while that waits for the set-up; or NULL */
} Visitor;

typedef struct {
    int fd; /* call door_step() when this is readable; -1 if there is nothing to wait for */

    /* For the caller to read. */
    bool stop_wanted;
    Context set_up; /* what the job's shell has reported; until then it has no directory */

    const Plan *plan;
    int listen_fd;
    bool admits_guests;
    bool is_set_up;
    Visitor *visitors;
    size_t count;
} Door;

/* That of a container is open already, since its engine may have no other way to stop it. */
Door door_new(const Plan *plan);
/* Safe to repeat. Making the socket takes long enough to delay a start. */
void door_open(Door *door);
void door_close(Door *door);
void door_step(Door *door, bool admits_guests);

/* Returns a connection for the job's shell to inherit, or -1. */
int door_connect(Door *door);
/* Lets the shell go on, with what set_up has now. Returns false if it was not waiting. */
bool door_let_go(Door *door);

/* The set-up is over, and guests now get what it has left. Starts those that have waited. */
void door_admit_waiting(Door *door);
/* The set-up will never be over. Tells those that wait for it why. */
void door_refuse_waiting(Door *door, const Outcome *failure);

/* Tells the visitor, if that was a guest. */
void door_reaped(Door *door, pid_t pid, int status);
/* Each guest leads a session. */
bool door_has_guest(const Door *door, pid_t session);
/* For the job's end: an interactive shell ignores SIGTERM. */
void door_hang_up(const Door *door);
