/* Who is at the other end of a connection. */
#pragma once

#include "rt/tcp_socket.h"

/* Of a Unix socket's peer. If that cannot be told, the pid is 0 and the ids are -1. */
struct ucred peer_credentials(int fd);
/* The user whose process holds the other end of a TCP connection within this machine, or -1. */
uid_t peer_user(int fd);
