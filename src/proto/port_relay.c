#include "proto/port_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "proto/packet.h"

enum {
    /* The far end may still be closing some that the near end has done with. */
    MAX_SLOTS = 2 * RELAY_MAX_CONNECTIONS,
};

enum {
    POLL_FROM_PEER,
    POLL_TO_PEER,
    POLL_LISTENER,
    POLL_END,
    POLL_CONNECTIONS,
};

typedef struct {
    uint32_t call;
    int fd;
    Outbox unwritten;
    size_t
        untaken; /* by the peer, of what was read here; so one that is not read holds up no other */
    bool has_read_all;
    bool has_got_all;
    bool has_written_all;
    bool is_broken;
} RelayedConnection;

typedef struct {
    const PortRelayEnd *end;
    Outbox to_peer;
    /* Slurm's connection sends nothing small until the last is acknowledged, which takes 40 ms
     * unless something goes back. */
    bool owes_answer;
    uint32_t last_call;
    size_t count;
    RelayedConnection connections[MAX_SLOTS];
} PortRelay;

static void tell(PortRelay *relay, PacketKind kind, uint32_t call)
{
    packet_add(&relay->to_peer, &(Packet){.kind = kind, .call = call});
}

/* Slurm holds a step's output back until its line has ended. */
static void end_line(PortRelay *relay)
{
    packet_add(&relay->to_peer, &(Packet){PACKET_PING, 0, "\n", 1});
}

static bool open_connection(PortRelay *relay, uint32_t call)
{
    int fd = relay->count < MAX_SLOTS ? relay->end->open(relay->end->data) : -1;

    if (fd < 0)
        return false;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    relay->connections[relay->count++] = (RelayedConnection){.call = call, .fd = fd};
    return true;
}

static void hang_up(PortRelay *relay, RelayedConnection *connection)
{
    tell(relay, PACKET_HANGUP, connection->call);
    connection->is_broken = true;
}

static void take_for(PortRelay *relay, RelayedConnection *connection, const Packet *packet)
{
    bool is_within_window = outbox_size(&connection->unwritten) <= PACKET_WINDOW;

    if (packet->kind == PACKET_INPUT && packet->size == 0) {
        connection->has_got_all = true;
    } else if (packet->kind == PACKET_INPUT && is_within_window) {
        buffer_append(&connection->unwritten.bytes, packet->data, packet->size);
    } else if (packet->kind == PACKET_TAKEN && packet_number(packet) <= connection->untaken) {
        connection->untaken -= packet_number(packet);
    } else if (packet->kind == PACKET_HANGUP || packet->kind == PACKET_LOST) {
        /* What came before it is still delivered: a server may answer, and then reset. */
        connection->has_got_all = connection->has_read_all = true;
        if (packet->kind == PACKET_LOST && relay->end->on_refused)
            relay->end->on_refused(relay->end->data, packet_number(packet) == 1);
    } else {
        hang_up(relay, connection);
    }
}

static void take_packet(const Packet *packet, void *data)
{
    PortRelay *relay = data;

    relay->owes_answer |= packet->kind != PACKET_PING;
    if (packet->kind == PACKET_OPEN) {
        errno = 0;
        if (relay->end->listen_fd >= 0 || !open_connection(relay, packet->call))
            packet_add_number(&relay->to_peer, PACKET_LOST, packet->call, errno == EACCES);
        return;
    }
    for (size_t i = 0; packet->kind != PACKET_PING && i < relay->count; i++)
        if (relay->connections[i].call == packet->call)
            take_for(relay, &relay->connections[i], packet);
}

static bool may_read(const RelayedConnection *connection)
{
    return !connection->has_read_all && connection->untaken < PACKET_WINDOW;
}

static void read_connection(PortRelay *relay, RelayedConnection *connection)
{
    char chunk[PACKET_READ_SIZE];
    ssize_t got = read(connection->fd, chunk, sizeof chunk);

    if (got >= 0) {
        packet_add(&relay->to_peer, &(Packet){PACKET_INPUT, connection->call, chunk, got});
        connection->untaken += got;
        connection->has_read_all = got == 0;
    } else if (errno != EAGAIN) {
        hang_up(relay, connection);
    }
}

/* After a failure the bytes are dropped. It is still read, since its answer may be waiting. */
static void write_connection(PortRelay *relay, RelayedConnection *connection)
{
    size_t before = outbox_size(&connection->unwritten);
    bool is_open = outbox_flush(&connection->unwritten, connection->fd);
    size_t left = outbox_size(&connection->unwritten);

    if (!is_open && connection->has_read_all)
        hang_up(relay, connection);
    else if (left < before)
        packet_add_number(&relay->to_peer, PACKET_TAKEN, connection->call, before - left);
    if (left == 0 && connection->has_got_all && !connection->has_written_all) {
        shutdown(connection->fd, SHUT_WR);
        connection->has_written_all = true;
    }
}

static void drop_connections(PortRelay *relay, bool all)
{
    size_t kept = 0;

    for (size_t i = 0; i < relay->count; i++) {
        RelayedConnection *connection = &relay->connections[i];

        if (all || connection->is_broken ||
            (connection->has_read_all && connection->has_written_all)) {
            close(connection->fd);
            outbox_clear(&connection->unwritten);
        } else {
            relay->connections[kept++] = *connection;
        }
    }
    relay->count = kept;
}

static void await_events(const PortRelay *relay, struct pollfd *fds)
{
    const PortRelayEnd *end = relay->end;
    bool has_room = relay->count < RELAY_MAX_CONNECTIONS;

    fds[POLL_FROM_PEER] = (struct pollfd){end->from_peer, POLLIN, 0};
    fds[POLL_TO_PEER] =
        (struct pollfd){outbox_size(&relay->to_peer) ? end->to_peer : -1, POLLOUT, 0};
    fds[POLL_LISTENER] = (struct pollfd){has_room ? end->listen_fd : -1, POLLIN, 0};
    fds[POLL_END] = (struct pollfd){end->end_fd, POLLIN, 0};
    for (size_t i = 0; i < relay->count; i++) {
        const RelayedConnection *connection = &relay->connections[i];
        int events = (may_read(connection) ? POLLIN : 0) |
                     (outbox_size(&connection->unwritten) ? POLLOUT : 0);

        fds[POLL_CONNECTIONS + i] = (struct pollfd){events ? connection->fd : -1, (short)events, 0};
    }
    poll(fds, POLL_CONNECTIONS + relay->count, -1);
}

static bool hear_peer(PortRelay *relay, Buffer *heard)
{
    ssize_t got = buffer_read_up_to(heard, relay->end->from_peer, PACKET_READ_SIZE);

    return got < 0 ? errno == EAGAIN : got > 0 && packets_take(heard, take_packet, relay);
}

static bool step(PortRelay *relay, Buffer *heard)
{
    struct pollfd fds[POLL_CONNECTIONS + MAX_SLOTS];
    size_t unsent = outbox_size(&relay->to_peer);

    await_events(relay, fds);
    for (size_t i = 0; i < relay->count; i++)
        if (fds[POLL_CONNECTIONS + i].revents & ~POLLOUT && may_read(&relay->connections[i]))
            read_connection(relay, &relay->connections[i]);
    if (fds[POLL_LISTENER].revents && open_connection(relay, ++relay->last_call))
        tell(relay, PACKET_OPEN, relay->last_call);
    if (fds[POLL_FROM_PEER].revents && !hear_peer(relay, heard))
        return false;
    for (size_t i = 0; i < relay->count; i++)
        write_connection(relay, &relay->connections[i]);
    drop_connections(relay, false);
    if (outbox_size(&relay->to_peer) > unsent || relay->owes_answer)
        end_line(relay);
    relay->owes_answer = false;
    return outbox_flush(&relay->to_peer, relay->end->to_peer) && !fds[POLL_END].revents;
}

void port_relay_run(const PortRelayEnd *end)
{
    PortRelay relay = {.end = end};
    AUTO_BUFFER heard = {0};

    fcntl(end->to_peer, F_SETFL, O_NONBLOCK);
    if (end->listen_fd < 0)
        end_line(&relay);
    while (step(&relay, &heard))
        continue;
    drop_connections(&relay, true);
    outbox_clear(&relay.to_peer);
}
