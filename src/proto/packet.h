/*
 * How any number of calls of chipq-init share one ssh connection. OpenSSH's own sharing would cost
 * a process and a login shell for each, and sshd allows only ten at once.
 *
 *     callers ── socket ── chipq-init link ── ssh ···· sshd ── chipq-init host ── chipq-init VERB
 *
 * A caller connects once for each call. The link numbers the calls, and passes their packets on. No
 * end sends more than PACKET_WINDOW bytes of a call that the other has not taken, so a slow reader
 * holds up no other call, and the link need never wait.
 */
#pragma once

#include <stdint.h>

#include "rt/buffer.h"

/* The name of a link's socket starts so. */
#define LINK_PREFIX "ssh-"

enum {
    PACKET_MAX_DATA = 256 * 1024,
    PACKET_READ_SIZE = 128 * 1024,
    PACKET_WINDOW = 2 * 1024 * 1024,
};

typedef enum {
    /* From a caller. */
    PACKET_OPEN,   /* a program, or "" for the host's init; then its arguments. Each has a NUL */
    PACKET_INPUT,  /* an empty one ends it */
    PACKET_RESIZE, /* a struct winsize. One before PACKET_OPEN asks for a terminal */

    PACKET_RETIRE, /* for the link, which is to end as soon as it has no call */

    /* From the host. */
    PACKET_OUTPUT,
    PACKET_ERRORS,
    PACKET_EXIT, /* a number: the exit code */

    PACKET_TAKEN, /* from either; a number: the bytes that it has passed on since the last one */

    /* From the link to the host. */
    PACKET_HANGUP,
    PACKET_PING, /* it is sent back */

    /* From the link to a caller. */
    PACKET_SENT, /* until this has come, the host has had nothing of the call */
    PACKET_LOST, /* what ssh has written to its standard error; its `call` is a LoginStage */
} PacketKind;

typedef enum {
    LOGIN_CONNECTING,
    LOGIN_CHOOSING_INIT,
    LOGIN_ADMITTED,
    LOGIN_SERVING,
} LoginStage;

typedef struct {
    PacketKind kind;
    uint32_t call;
    const void *data;
    size_t size;
} Packet;

/* Bytes that wait for a descriptor which does not block. Zero-initialise it. */
typedef struct {
    Buffer bytes;
    size_t sent;
} Outbox;

static inline size_t outbox_size(const Outbox *outbox)
{
    return outbox->bytes.len - outbox->sent;
}

/* Writes what it can. Returns false if the descriptor will never take the rest, which is dropped.
 */
bool outbox_flush(Outbox *outbox, int fd);
void outbox_clear(Outbox *outbox);

void packet_add(Outbox *outbox, const Packet *packet);
void packet_add_number(Outbox *outbox, PacketKind kind, uint32_t call, uint32_t number);
/* 0 if it has none. */
uint32_t packet_number(const Packet *packet);

typedef void PacketHandler(const Packet *packet, void *data);
/* Hands over and removes each whole packet. Returns false for bytes that cannot be one. */
bool packets_take(Buffer *in, PacketHandler *handler, void *data);
