#include "init/remote/link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "init/remote/login.h"
#include "rt/clock.h"
#include "rt/complaint.h"

enum {
    WORD_SOCKET,
    WORD_INIT,
    WORD_ROOT,
    WORD_SILENCE_MS,
    WORD_KEEP_MS,
    WORD_SSH,
};

enum {
    LISTENER = 3,
    IDLE_MS = 10 * 60 * 1000,
    PINGS_PER_SILENCE = 3,
    /* For ssh's last words, which may follow the end of its output. */
    EXIT_TIMEOUT_MS = 1000,
    EXIT_NAP_MS = 5,
};

typedef struct SharedLink SharedLink;

typedef struct {
    SharedLink *link;
    uint32_t call;
    int fd;
    Buffer heard;
    Outbox outbox;
} LinkCaller;

struct SharedLink {
    Login login;
    Outbox outbox;
    LinkCaller *callers;
    size_t count;
    uint32_t last_call;
    int64_t heard_ms;
    int64_t pinged_ms;
    int64_t used_ms;
    bool is_retired;
};

static void accept_callers(SharedLink *link)
{
    for (int fd; (fd = accept4(LISTENER, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
        link->callers =
            array_resize(link->callers, link->count, link->count + 1, sizeof(LinkCaller));
        link->callers[link->count++] = (LinkCaller){link, ++link->last_call, .fd = fd};
    }
}

static void pass_to_host(const Packet *packet, void *data)
{
    LinkCaller *caller = data;

    caller->link->is_retired |= packet->kind == PACKET_RETIRE;
    if (packet->kind == PACKET_OPEN) {
        packet_add(&caller->outbox, &(Packet){.kind = PACKET_SENT});
        outbox_flush(&caller->outbox, caller->fd);
    }
    packet_add(&caller->link->outbox,
               &(Packet){packet->kind, caller->call, packet->data, packet->size});
}

static void pass_to_caller(const Packet *packet, void *data)
{
    SharedLink *link = data;

    for (size_t i = 0; i < link->count; i++)
        if (link->callers[i].call == packet->call)
            packet_add(&link->callers[i].outbox, packet);
}

/* Returns false if the other end has hung up. */
static bool hear(int fd, Buffer *heard, PacketHandler *handler, void *data)
{
    ssize_t got = buffer_read_up_to(heard, fd, PACKET_READ_SIZE);

    return (got > 0 || (got < 0 && errno == EAGAIN)) && packets_take(heard, handler, data);
}

static void drop_caller(SharedLink *link, LinkCaller *caller)
{
    packet_add(&link->outbox, &(Packet){PACKET_HANGUP, .call = caller->call});
    close(caller->fd);
    buffer_free(&caller->heard);
    outbox_clear(&caller->outbox);
    *caller = link->callers[--link->count];
}

static short events_of(const Outbox *outbox)
{
    return outbox_size(outbox) > 0 ? POLLIN | POLLOUT : POLLIN;
}

/* Waits, and passes on what has come. Returns false if the connection has ended. */
static bool relay(SharedLink *link, int timeout_ms)
{
    size_t count = link->count;
    struct pollfd *fds = array_resize(NULL, 0, count + 2, sizeof *fds);
    bool is_open = true;

    for (size_t i = 0; i < count; i++)
        fds[i] = (struct pollfd){link->callers[i].fd, events_of(&link->callers[i].outbox), 0};
    fds[count] = (struct pollfd){link->login.fd, events_of(&link->outbox), 0};
    fds[count + 1] = (struct pollfd){LISTENER, POLLIN, 0};
    poll(fds, count + 2, timeout_ms);
    if (fds[count].revents & ~POLLOUT) {
        is_open = hear(link->login.fd, &link->login.heard, pass_to_caller, link);
        link->heard_ms = now_ms();
    }
    for (size_t i = count; is_open && i-- > 0;) {
        LinkCaller *caller = &link->callers[i];

        outbox_flush(&caller->outbox, caller->fd);
        if (fds[i].revents & ~POLLOUT && !hear(caller->fd, &caller->heard, pass_to_host, caller))
            drop_caller(link, caller);
    }
    if (fds[count + 1].revents)
        accept_callers(link);
    free(fds);
    return is_open && outbox_flush(&link->outbox, link->login.fd);
}

/* ssh's own keep-alives would not do, since it may be the client of a master of the user's. */
static void serve_callers(SharedLink *link, const char *socket, int64_t silence_ms)
{
    int64_t ping_ms = silence_ms / PINGS_PER_SILENCE;

    link->heard_ms = link->pinged_ms = link->used_ms = now_ms();
    for (int unanswered = 0; relay(link, ms_until(link->pinged_ms + ping_ms));) {
        if (link->count > 0)
            link->used_ms = now_ms();
        else if (link->is_retired)
            return;
        if (now_ms() < link->pinged_ms + ping_ms)
            continue;
        /* Counted, and not timed, so that a pause of this machine's is not held against the host.
         */
        unanswered = link->heard_ms >= link->pinged_ms ? 0 : unanswered + 1;
        if (unanswered == PINGS_PER_SILENCE) {
            dprintf(link->login.ssh.errors, "\nit has stopped answering\n");
            kill(link->login.ssh.pid, SIGKILL);
            return;
        }
        if (link->count == 0 && (now_ms() > link->used_ms + IDLE_MS || access(socket, F_OK) < 0))
            return;
        packet_add(&link->outbox, &(Packet){.kind = PACKET_PING});
        link->pinged_ms = now_ms();
    }
}

static void say_goodbye(SharedLink *link)
{
    Subprocess *ssh = &link->login.ssh;
    AUTO_BUFFER said = {0};

    shutdown(link->login.fd, SHUT_WR);
    for (int64_t end_ms = now_ms() + EXIT_TIMEOUT_MS;
         !subprocess_has_ended(ssh, false) && now_ms() < end_ms;)
        poll(NULL, 0, EXIT_NAP_MS);

    off_t size = lseek(ssh->errors, 0, SEEK_END);

    buffer_read_file(&said, ssh->errors, size - earlier(size, COMPLAINT_WINDOW));
    accept_callers(link);
    while (link->count > 0) {
        LinkCaller *caller = &link->callers[0];

        packet_add(&caller->outbox, &(Packet){PACKET_LOST, link->login.stage, said.data, said.len});
        outbox_flush(&caller->outbox, caller->fd);
        drop_caller(link, caller);
    }
}

int link_run(char **words)
{
    const char *socket = words[WORD_SOCKET];
    const char *const arguments[] = {strrchr(socket, '/') + 1, words[WORD_KEEP_MS], NULL};
    SharedLink link = {0};
    pid_t child = fork();

    if (child != 0)
        _exit(child < 0);
    signal(SIGPIPE, SIG_IGN);
    fcntl(LISTENER, F_SETFL, O_NONBLOCK);
    if (login_open(&link.login, &(LoginRequest){(const char **)words + WORD_SSH, words[WORD_INIT],
                                                words[WORD_ROOT], arguments}))
        serve_callers(&link, socket, strtoll(words[WORD_SILENCE_MS], NULL, 10));
    /* While it still listens, so that this is never the socket of the next link. */
    unlink(socket);
    say_goodbye(&link);
    login_close(&link.login);
    outbox_clear(&link.outbox);
    free(link.callers);
    return EXIT_SUCCESS;
}
