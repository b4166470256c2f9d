#include "rt/tcp_socket.h"

#include <netinet/tcp.h>
#include <stdint.h>
#include <string.h>

/* The messages of sock_diag(7). musl comes without the kernel's headers. */
enum {
    PROTOCOL_SOCK_DIAG = 4,
    TYPE_BY_FAMILY = 20,
    FLAG_REQUEST = 1,
};

typedef struct {
    uint32_t size;
    uint16_t type;
    uint16_t flags;
    uint32_t sequence;
    uint32_t sender;
} DiagHeader;

typedef struct {
    in_port_t local_port;
    in_port_t remote_port;
    uint32_t local_host[4];
    uint32_t remote_host[4];
    uint32_t interface;
    uint32_t cookie[2]; /* all ones for any */
} DiagSocketId;

typedef struct {
    DiagHeader header;
    uint8_t family;
    uint8_t protocol;
    uint8_t unused[6];
    DiagSocketId id;
} DiagQuestion;

typedef struct {
    DiagHeader header;
    uint8_t family;
    uint8_t state;
    uint8_t timers[2];
    DiagSocketId id;
    uint32_t timer_and_queues[3];
    uint32_t user;
    uint32_t inode;
} DiagAnswer;

int tcp_socket_open_table(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, PROTOCOL_SOCK_DIAG);
}

static void copy_host(void *to, const Address *address)
{
    if (address->any.sa_family == AF_INET6)
        memcpy(to, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    else
        memcpy(to, &address->v4.sin_addr, sizeof address->v4.sin_addr);
}

bool tcp_socket_find(int table, const Address *local, const Address *remote, TcpSocket *found)
{
    DiagQuestion question = {
        .header = {.size = sizeof question, .type = TYPE_BY_FAMILY, .flags = FLAG_REQUEST},
        .family = local->any.sa_family,
        .protocol = IPPROTO_TCP,
        .id = {local->v4.sin_port, remote->v4.sin_port, .cookie = {UINT32_MAX, UINT32_MAX}}};
    DiagAnswer answer = {0};

    copy_host(question.id.local_host, local);
    copy_host(question.id.remote_host, remote);
    /* One that has been closed has no inode, and reads as root's. */
    if (send(table, &question, sizeof question, 0) < 0 ||
        recv(table, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
        answer.header.type != TYPE_BY_FAMILY || answer.inode == 0)
        return false;
    *found = (TcpSocket){answer.user, answer.state == TCP_LISTEN};
    return true;
}
