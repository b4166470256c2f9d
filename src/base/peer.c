#include "base/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/cleanup.h"

struct ucred peer_credentials(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static void copy_host(void *to, const Address *address)
{
    if (address->any.sa_family == AF_INET6)
        memcpy(to, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    else
        memcpy(to, &address->v4.sin_addr, sizeof address->v4.sin_addr);
}

uid_t peer_user(int fd)
{
    Address ours = {0};
    Address theirs = {0};
    AUTO_FD kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) < 0)
        return (uid_t)-1;

    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 socket;
    } question = {{.nlmsg_len = sizeof question,
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
                  {.sdiag_family = ours.any.sa_family,
                   .sdiag_protocol = IPPROTO_TCP,
                   .id = {.idiag_sport = theirs.v4.sin_port,
                          .idiag_dport = ours.v4.sin_port,
                          .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
    } answer = {0};

    copy_host(question.socket.id.idiag_src, &theirs);
    copy_host(question.socket.id.idiag_dst, &ours);
    /* One that has been closed has no inode, and reads as root's. A listener matches any peer. */
    if (send(kernel, &question, sizeof question, 0) < 0 ||
        recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
        answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || answer.socket.idiag_inode == 0 ||
        answer.socket.idiag_state == TCP_LISTEN)
        return (uid_t)-1;
    return answer.socket.idiag_uid;
}
