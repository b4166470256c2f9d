#include "init/forward.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/control.h"
#include "proto/port_relay.h"
#include "rt/fdpass.h"
#include "rt/tcp_socket.h"

enum {
    /* Loopback refuses at once. A connection that takes longer waits in a server's backlog. */
    REFUSAL_MS = 20
};

typedef struct {
    const char *control;
    in_port_t port;
} ForwardTarget;

static bool fetch_sockets(const char *control_path, FdPacket *sockets)
{
    AUTO_FD control = socket_connect(control_path);

    return control >= 0 && fdpass_send(control, CONTROL_SOCKETS, NULL, 0) &&
           fdpass_receive(control, sockets);
}

static int find_family(const FdPacket *sockets, int wanted)
{
    for (size_t i = 0; i < sockets->count; i++) {
        int family = AF_UNSPEC;

        getsockopt(sockets->fds[i], SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
        if (family == wanted)
            return sockets->fds[i];
    }
    return -1;
}

static bool connects(int fd, const Address *server)
{
    int error = 0;

    if (connect(fd, &server->any, sizeof *server) < 0 && errno != EINPROGRESS)
        return false;
    poll(&(struct pollfd){fd, POLLOUT, 0}, 1, REFUSAL_MS);
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) == 0 && !error;
}

/*
 * On a host that people share, the port may be somebody else's, who would get the user's token.
 * Root is nobody else: a job may use sudo, and an image may start as root and serve as a user.
 */
static bool is_another_users(int table, int fd, const Address *server)
{
    Address ours = {0};
    TcpSocket own;
    TcpSocket listener;

    return getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) == 0 &&
           tcp_socket_find(table, &ours, server, &own) &&
           tcp_socket_find(table, server, &(Address){0}, &listener) && own.user != 0 &&
           listener.user != 0 && listener.user != own.user;
}

/* A server that listens on "localhost" may have taken either address. */
static int connect_in_job(void *data)
{
    const ForwardTarget *target = data;
    const Address servers[] = {{.v4 = {AF_INET, target->port, {htonl(INADDR_LOOPBACK)}, {0}}},
                               {.v6 = {AF_INET6, target->port, 0, IN6ADDR_LOOPBACK_INIT, 0}}};
    FdPacket sockets = {0};
    int error = ECONNREFUSED;
    int connected = -1;

    fetch_sockets(target->control, &sockets);
    for (size_t i = 0; i < sizeof servers / sizeof *servers && connected < 0; i++) {
        int fd = find_family(&sockets, servers[i].any.sa_family);

        if (!connects(fd, &servers[i]))
            continue;
        if (is_another_users(find_family(&sockets, AF_NETLINK), fd, &servers[i]))
            error = EACCES;
        else
            connected = dup(fd);
    }
    fdpass_close(&sockets);
    errno = error;
    return connected;
}

int forward_run(const char *control, int port)
{
    /* It says nothing, and so is closed only by the supervisor's end. */
    AUTO_FD witness = socket_connect(control);
    ForwardTarget target = {control, htons(port)};
    FdPacket sockets = {0};

    if (witness < 0 || !fetch_sockets(control, &sockets)) {
        fputs("it is ending, or was started by an older chipq\n", stderr);
        return EXIT_FAILURE;
    }
    fdpass_close(&sockets);
    signal(SIGPIPE, SIG_IGN);
    port_relay_run(
        &(PortRelayEnd){STDIN_FILENO, STDOUT_FILENO, -1, witness, connect_in_job, .data = &target});
    return EXIT_SUCCESS;
}
