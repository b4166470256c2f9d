/*
 * `chipq forward` carries all of its TCP connections through one way into the job, since each of
 * those may take an ssh session or a step of Slurm's.
 *
 *     browser ── chipq forward ── way in ···· chipq-init forward ── the job's server
 *
 * Both ends run this relay, which speaks the packets of proto/packet.h with a call for each
 * connection. PACKET_OPEN begins one, PACKET_INPUT and PACKET_TAKEN go both ways, and PACKET_HANGUP
 * ends one early. PACKET_LOST says that the server was not reached, with the number 1 if the port
 * is another user's. PACKET_PING means nothing; the far end begins with one, to show that it is
 * there.
 * docs/interactive.md promises this, with the kinds' numbers, to clients of the API.
 */
#pragma once

#include <stdbool.h>

enum {
    RELAY_MAX_CONNECTIONS = 256 /* at once; more wait to be accepted */
};

typedef struct {
    int from_peer;
    int to_peer;
    int listen_fd; /* at the near end; otherwise -1 */
    int end_fd;    /* ends the relay by becoming readable; or -1 */

    /*
     * Returns a connection or -1: one that it has accepted, or at the far end one to the server.
     * There EACCES says that the port is another user's.
     */
    int (*open)(void *data);
    void (*on_refused)(void *data, bool is_anothers); /* at the near end */
    void *data;
} PortRelayEnd;

/* Runs until the peer has gone or talks nonsense, or until end_fd. SIGPIPE must be ignored. */
void port_relay_run(const PortRelayEnd *end);
