#include "init/forward.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "proto/control.h"
#include "proto/port_relay.h"
#include "rt/fdpass.h"

enum {
    /* Loopback refuses at once. A connection that takes longer waits in a server's backlog. */
    REFUSAL_MS = 20
};

typedef struct {
    const char *control;
    in_port_t port;
} ForwardTarget;

static bool connects(int fd, const void *address, socklen_t size)
{
    int error = 0;

    if (connect(fd, address, size) < 0 && errno != EINPROGRESS)
        return false;
    poll(&(struct pollfd){fd, POLLOUT, 0}, 1, REFUSAL_MS);
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) == 0 && !error;
}

/* A server that listens on "localhost" may have taken either address. */
static int connect_in_job(void *data)
{
    const ForwardTarget *target = data;
    const struct sockaddr_in v4 = {AF_INET, target->port, {htonl(INADDR_LOOPBACK)}, {0}};
    const struct sockaddr_in6 v6 = {AF_INET6, target->port, 0, IN6ADDR_LOOPBACK_INIT, 0};
    AUTO_FD control = socket_connect(target->control);
    FdPacket answer = {0};
    int fd = -1;

    if (control < 0 || !fdpass_send(control, CONTROL_SOCKETS, NULL, 0) ||
        !fdpass_receive(control, &answer))
        return -1;
    if (answer.count > 0 && connects(answer.fds[0], &v4, sizeof v4))
        fd = dup(answer.fds[0]);
    else if (answer.count > 1 && connects(answer.fds[1], &v6, sizeof v6))
        fd = dup(answer.fds[1]);
    fdpass_close(&answer);
    return fd;
}

int forward_run(const char *control, int port)
{
    /* It says nothing, and so is closed only by the supervisor's end. */
    AUTO_FD witness = socket_connect(control);
    ForwardTarget target = {control, htons(port)};

    if (witness < 0) {
        fputs("chipq: the job has ended, or its supervisor cannot be reached\n", stderr);
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    port_relay_run(
        &(PortRelayEnd){STDIN_FILENO, STDOUT_FILENO, -1, witness, connect_in_job, .data = &target});
    return EXIT_SUCCESS;
}
