#include "base/peer.h"

#include "base/cleanup.h"

struct ucred peer_credentials(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

uid_t peer_user(int fd)
{
    Address ours = {0};
    Address theirs = {0};
    AUTO_FD table = tcp_socket_open_table();
    TcpSocket peer;

    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) < 0 ||
        !tcp_socket_find(table, &theirs, &ours, &peer) || peer.is_listening)
        return (uid_t)-1;
    return peer.user;
}
