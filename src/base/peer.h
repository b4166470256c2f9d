/* Who is at the other end of a connection. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/types.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

/* Of a Unix socket's peer. If that cannot be told, the pid is 0 and the ids are -1. */
struct ucred peer_credentials(int fd);
/* The user whose process holds the other end of a TCP connection within this machine, or -1. */
uid_t peer_user(int fd);
