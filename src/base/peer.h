/* Who is at the other end of a TCP connection. */
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

/* The user whose process holds the other end of a connection within this machine, or -1. */
uid_t peer_user(int fd);
