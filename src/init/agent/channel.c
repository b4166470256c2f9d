#include "init/agent/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/agent.h"
#include "proto/pod.h"
#include "rt/clock.h"
#include "rt/fdpass.h"

enum {
    /* At the sizes of our own files on a shared spool, which costs its server nothing. */
    LOOK_MS = 200,
    /* At SPOOL_STOP. The others hear of a stop from rank 0, and look once a pulse. */
    RANK0_ASK_MS = 1000,

    /* The spool is looked at in turns, since inotify is often used up on a node. */
    MAX_NAP_MS = 100,
    MAX_UNSENT = 64 * 1024,
    FIRST_SPARE_FD = 32,
    ATTACH_TRIES = 100,
    ATTACH_PAUSE_MS = 20,
};

int channel_lift_fd(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
}

static void replace_fd(int *slot, int fd)
{
    if (*slot >= 0)
        close(*slot);
    *slot = channel_lift_fd(fd);
}

/* With -1 for each, it has none. */
static void connect_to(Channel *channel, int link, int in, int out)
{
    replace_fd(&channel->link, link);
    replace_fd(&channel->in, in);
    replace_fd(&channel->out, out);
    /* Not the input, which whoever has started us may go on to read. */
    fcntl(channel->out, F_SETFL, O_NONBLOCK);
    buffer_free(&channel->heard);
    buffer_free(&channel->unsent);
    channel->is_resumed = channel->has_ended = false;
    channel->beat_ms = 0;
}

bool channel_open(Channel *channel)
{
    channel->listener = channel->link = channel->in = channel->out = -1;
    channel->heard_ms = now_ms();
    if (channel->kind == CHANNEL_PIPE)
        connect_to(channel, -1, STDIN_FILENO, STDOUT_FILENO);
    if (!channel_is_attachable(channel))
        return true;

    int listener = channel->kind == CHANNEL_POD ? socket_listen(POD_ATTACH) : AGENT_FD_LISTENER;

    if (listener < 0)
        return false;
    replace_fd(&channel->listener, listener);
    fcntl(channel->listener, F_SETFL, O_NONBLOCK);
    return close(listener) == 0;
}

void channel_close(Channel *channel)
{
    connect_to(channel, -1, -1, -1);
    replace_fd(&channel->listener, -1);
}

void channel_list_fds(const Channel *channel, struct pollfd fds[CHANNEL_POLL_FDS])
{
    fds[0] = (struct pollfd){channel->listener, POLLIN, 0};
    fds[1] = (struct pollfd){channel->in, POLLIN, 0};
    fds[2] = (struct pollfd){channel->unsent.len > 0 ? channel->out : -1, POLLOUT, 0};
}

bool channel_lend(int link)
{
    return link >= 0 && fdpass_send(link, 0, (int[]){STDIN_FILENO, STDOUT_FILENO}, 2) &&
           read(link, &(char){0}, 1) == 0;
}

int channel_attach(void)
{
    int link = -1;

    for (int tries = 0; (link = socket_connect(POD_ATTACH)) < 0 && tries < ATTACH_TRIES; tries++)
        poll(NULL, 0, ATTACH_PAUSE_MS);
    if (channel_lend(link))
        return EXIT_SUCCESS;
    perror("chipq-init: cannot reach the pod's agent");
    return EXIT_FAILURE;
}

/* Nothing tells it that the last reader's laptop has gone to sleep, so the latest one wins. */
static void accept_reader(Channel *channel)
{
    int link = channel->listener < 0 ? -1 : accept4(channel->listener, NULL, NULL, SOCK_CLOEXEC);
    FdPacket packet;

    if (link < 0)
        return;
    if (fdpass_receive(link, &packet)) {
        if (packet.count == 2)
            connect_to(channel, link, packet.fds[0], packet.fds[1]);
        fdpass_close(&packet);
    }
    close(link);
}

/* Returns false if the other end has hung up. */
static bool take_acks(Channel *channel)
{
    bool is_open = poll(&(struct pollfd){channel->in, POLLIN, 0}, 1, 0) <= 0 ||
                   buffer_read(&channel->heard, channel->in) > 0;
    int64_t stored = channel->ack.stored;
    size_t parsed = 0;

    for (Line line; line_next(&channel->heard, &parsed, &line);) {
        if (!ack_decode(&line, &channel->ack))
            continue;
        if (!channel->is_resumed)
            memcpy(channel->spool.offsets, channel->ack.offsets, sizeof channel->ack.offsets);
        channel->is_resumed = true;
        channel->heard_ms = now_ms();
    }
    buffer_drop(&channel->heard, parsed);
    /* A pod that outgrows its share of the node's disk is evicted. */
    if (channel->ack.stored > stored)
        spool_release(&channel->spool, channel->ack.stored);
    return is_open;
}

/* Likewise. */
static bool send_frames(Channel *channel)
{
    static char chunk[FRAME_MAX_DATA];
    Frame frame;

    while (channel->is_resumed && !channel->has_ended && channel->unsent.len < MAX_UNSENT &&
           spool_read(&channel->spool, INT64_MAX, chunk, sizeof chunk, &frame) > 0) {
        frame_encode(&frame, &channel->unsent);
        channel->has_ended = frame.kind == FRAME_END;
        channel->nap_ms = 0;
    }
    if (channel->is_resumed && channel->has_changed) {
        frame_encode(&(Frame){.kind = FRAME_CHANGED, channel->spool.rank}, &channel->unsent);
        channel->has_changed = false;
    }
    if (channel_is_attachable(channel) && channel->unsent.len == 0 &&
        now_ms() >= channel->beat_ms) {
        frame_encode(&(Frame){.kind = FRAME_BEAT, channel->spool.rank}, &channel->unsent);
        channel->beat_ms = now_ms() + FRAME_BEAT_MS;
    }
    buffer_drop(&channel->unsent,
                write_fully(channel->out, channel->unsent.data, channel->unsent.len));
    return channel->unsent.len == 0 || errno == EAGAIN;
}

static void step_stream(Channel *channel)
{
    accept_reader(channel);
    if (channel->in >= 0 && (!take_acks(channel) || !send_frames(channel))) {
        connect_to(channel, -1, -1, -1);
        if (!channel_is_attachable(channel))
            channel->is_done = channel->ack.wants_stop = true;
    }
    channel->is_done = channel_is_attachable(channel)
                           ? channel->ack.is_collected
                           : channel->is_done || (channel->has_ended && channel->unsent.len == 0);
    channel->due_ms = now_ms() + channel->nap_ms;
    channel->nap_ms = (int)earlier(channel->nap_ms * 5 / 4 + 1, MAX_NAP_MS);
}

static bool read_shared(const Channel *channel, const char *name, Buffer *text)
{
    AUTO_BUFFER path = {0};

    buffer_printf(&path, "%s/%s", channel->spool.directory, name);
    return buffer_read_path(text, path.data);
}

/* Unsynced, NFS would keep it from other hosts for half a minute, or show them NULs instead. */
static void publish(Channel *channel, int64_t lease_ms)
{
    off_t journal = lseek(INIT_FD_JOURNAL, 0, SEEK_END);
    off_t log = lseek(STDOUT_FILENO, 0, SEEK_END);
    AUTO_BUFFER pulse = {0};

    if (journal == channel->synced_journal && now_ms() < channel->beat_ms &&
        (log == channel->synced_log || !channel->is_followed))
        return;
    if (log != channel->synced_log)
        fdatasync(STDOUT_FILENO);
    if (journal != channel->synced_journal)
        fdatasync(INIT_FD_JOURNAL);
    buffer_printf(&pulse, "%020lld %020lld %020lld %020lld\n", (long long)log, (long long)now_ms(),
                  (long long)journal, (long long)lease_ms);
    /* In place, so that it takes no room on a full disk. */
    buffer_write_path(&pulse, spool_path(&channel->spool, RANK_PULSE), 0, 0);
    channel->synced_log = log;
    channel->synced_journal = journal;
    channel->beat_ms = now_ms() + spool_pulse_ms(lease_ms);
}

static void ask_if_wanted(Channel *channel)
{
    AUTO_BUFFER path = {0};
    struct stat mark;

    buffer_printf(&path, "%s/" SPOOL_STOP, channel->spool.directory);

    AUTO_FD fd = open(path.data, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || fstat(fd, &mark) < 0) {
        channel->ack.wants_stop = errno == ENOENT || errno == ESTALE;
        return;
    }
    channel->ack.wants_stop = mark.st_size > 0;
    channel->is_followed = mark.st_mode & SPOOL_FOLLOWED;
    channel->heard_ms = now_ms();
}

/* In this order: whoever asks for a stop, and then finds no "host", knows that nothing will run. */
static void step_shared(Channel *channel, const LaunchSpec *launch)
{
    int64_t pulse_ms = spool_pulse_ms(launch->lease_ms);

    publish(channel, launch->lease_ms);
    if (now_ms() >= channel->ask_ms) {
        ask_if_wanted(channel);
        channel->ask_ms = now_ms() + (launch->rank ? pulse_ms : earlier(RANK0_ASK_MS, pulse_ms));
        if (channel->is_followed && launch->rank == 0)
            channel->ask_ms = 0;
    }
    channel->is_done = true;
    channel->due_ms = now_ms() + earlier(LOOK_MS, pulse_ms);
}

void channel_step(Channel *channel, const LaunchSpec *launch)
{
    if (channel->kind != CHANNEL_SHARED)
        step_stream(channel);
    else if (now_ms() >= channel->due_ms)
        step_shared(channel, launch);
}

void channel_announce_rank0(const Channel *channel, const Buffer *addresses)
{
    AUTO_BUFFER path = {0};

    buffer_printf(&path, "%s/" SPOOL_RANK0, channel->spool.directory);
    if (channel->kind == CHANNEL_SHARED)
        buffer_write_path(addresses, path.data, 0, 0);
}

Strings channel_find_rank0(const Channel *channel)
{
    AUTO_BUFFER text = {0};
    Strings addresses = {0};

    if (channel->kind == CHANNEL_SHARED)
        read_shared(channel, SPOOL_RANK0, &text);
    buffer_printf(&text, "\n%s", channel->ack.rank0);
    for (char *rest = text.data, *address; (address = strsep(&rest, "\n"));)
        if (*address)
            strings_add(&addresses, address);
    return addresses;
}
