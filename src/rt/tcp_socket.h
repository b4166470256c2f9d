/* What the kernel knows of one TCP socket. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

typedef struct {
    uid_t user;
    bool is_listening;
} TcpSocket;

/* A descriptor through which to ask about the caller's network, wherever it is passed; or -1. */
int tcp_socket_open_table(void);

/*
 * Finds the socket that has these two ends, or else the one that listens at the first. Returns
 * false if there is none that a process holds.
 */
bool tcp_socket_find(int table, const Address *local, const Address *remote, TcpSocket *found);
