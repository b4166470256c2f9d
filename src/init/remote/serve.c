#include "init/remote/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "init/remote/shell_env.h"
#include "proto/auth.h"
#include "proto/outcome.h"
#include "proto/packet.h"
#include "rt/clock.h"
#include "rt/subprocess.h"

enum {
    /* At whether a later connection has been made. */
    LOOK_MS = 2000,
    /* By then, the workers of all attempts that are still wanted have come back to them. */
    FIRST_TIDY_MS = 60 * 1000,
    TIDY_MS = 60 * 60 * 1000,
    /* A link pings much more often, and sshd may take hours to notice that it has gone. */
    MAX_SILENCE_MS = 60 * 60 * 1000,
    STANDARD_FILES = 3,
};

typedef struct {
    uint32_t call;
    pid_t pid; /* 0 before it has started, and once it has ended */
    int code;  /* NO_CODE until then */
    int fds[STANDARD_FILES];
    bool has_terminal;
    struct winsize size;
    Outbox input;
    bool has_all_input;
    size_t untold;  /* of its input that has been taken */
    size_t untaken; /* of its output */
} HostCall;

typedef struct {
    const char *self;
    HostCall *calls;
    size_t count;
    Buffer heard;
    Outbox outbox;
    int signals;
    SoftLimit files; /* as the login had it */
    int link_file;
    Token token; /* which that has, for as long as this is the latest connection */
} HostServer;

static HostCall *find_call(HostServer *server, uint32_t number, bool adds)
{
    for (size_t i = 0; i < server->count; i++)
        if (server->calls[i].call == number)
            return &server->calls[i];
    if (!adds)
        return NULL;
    server->calls = array_resize(server->calls, server->count, server->count + 1, sizeof(HostCall));
    server->calls[server->count] = (HostCall){number, .code = NO_CODE, .fds = {-1, -1, -1}};
    return &server->calls[server->count++];
}

/* Its last input may be an ack that lets an agent tidy up. */
static void drop_call(HostServer *server, HostCall *call)
{
    outbox_flush(&call->input, call->fds[STDIN_FILENO]);
    outbox_clear(&call->input);
    for (int i = 0; i < STANDARD_FILES; i++)
        close_fd(&call->fds[i]);
    if (call->pid > 0)
        kill(call->pid, SIGHUP);
    *call = server->calls[--server->count];
}

/* Gives the call its ends, and the spawn the others. */
static bool open_files(HostCall *call, int theirs[STANDARD_FILES], Spawn *what)
{
    for (int i = 0; !call->has_terminal && i < STANDARD_FILES; i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        call->fds[i] = ends[i == STDIN_FILENO];
        theirs[i] = ends[i != STDIN_FILENO];
        fcntl(call->fds[i], F_SETFL, O_NONBLOCK);
    }
    if (!call->has_terminal)
        return true;

    int master = call->fds[STDIN_FILENO] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);

    call->fds[STDOUT_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    return unlockpt(master) == 0 && ioctl(master, TIOCSWINSZ, &call->size) == 0 &&
           (what->terminal = ptsname(master));
}

static void start_call(HostServer *server, HostCall *call, const Packet *packet)
{
    AUTO_BUFFER text = {0};
    AUTO_STRINGS argv = {0};
    int theirs[STANDARD_FILES] = {-1, -1, -1};

    buffer_append(&text, packet->data, packet->size);
    strings_add(&argv, *text.data ? text.data : server->self);
    for (size_t at = strlen(text.data) + 1; at < text.len; at += strlen(text.data + at) + 1)
        strings_add(&argv, text.data + at);

    Spawn what = {(const char **)argv.items, .fds = theirs, .fd_count = STANDARD_FILES,
                  .limits = &server->files, .limit_count = 1};

    if (!open_files(call, theirs, &what) || (call->pid = spawn_process(&what)) < 0) {
        text.len = 0;
        buffer_printf(&text, "cannot start %.4096s: %s\n", argv.items[0], strerror(errno));
        packet_add(&server->outbox, &(Packet){PACKET_ERRORS, call->call, text.data, text.len});
        call->pid = 0;
        call->code = CODE_CANNOT_RUN;
    }
    for (int i = 0; i < STANDARD_FILES; i++)
        close_fd(&theirs[i]);
}

static void take_packet(const Packet *packet, void *data)
{
    HostServer *server = data;
    HostCall *call = find_call(server, packet->call, packet->kind == PACKET_OPEN);

    if (packet->kind == PACKET_PING) {
        packet_add(&server->outbox, packet);
    } else if (packet->kind == PACKET_RESIZE && packet->size == sizeof call->size) {
        call = find_call(server, packet->call, true);
        call->has_terminal = true;
        memcpy(&call->size, packet->data, sizeof call->size);
        ioctl(call->fds[STDIN_FILENO], TIOCSWINSZ, &call->size);
    } else if (call && packet->kind == PACKET_OPEN) {
        start_call(server, call, packet);
    } else if (call && packet->kind == PACKET_INPUT) {
        buffer_append(&call->input.bytes, packet->data, packet->size);
        call->has_all_input |= packet->size == 0;
    } else if (call && packet->kind == PACKET_TAKEN) {
        call->untaken -= earlier(packet_number(packet), (int64_t)call->untaken);
    } else if (call && packet->kind == PACKET_HANGUP) {
        drop_call(server, call);
    }
}

static void feed(HostServer *server, HostCall *call)
{
    size_t before = outbox_size(&call->input);

    outbox_flush(&call->input, call->fds[STDIN_FILENO]);
    call->untold += before - outbox_size(&call->input);
    if (call->untold >= PACKET_WINDOW / 4) {
        packet_add_number(&server->outbox, PACKET_TAKEN, call->call, call->untold);
        call->untold = 0;
    }
    if (call->has_all_input && outbox_size(&call->input) == 0 && !call->has_terminal)
        close_fd(&call->fds[STDIN_FILENO]);
}

/* Once the program has ended, what is there is all. A process that it has left may have the pipe.
 */
static void drain(HostServer *server, HostCall *call, int number)
{
    static char chunk[PACKET_READ_SIZE];

    while (call->fds[number] >= 0 && call->untaken < PACKET_WINDOW) {
        ssize_t got = read(call->fds[number], chunk, sizeof chunk);

        if (got < 0 && errno == EAGAIN && call->code == NO_CODE)
            return;
        if (got <= 0) {
            close_fd(&call->fds[number]);
            return;
        }
        packet_add(&server->outbox,
                   &(Packet){number == STDOUT_FILENO ? PACKET_OUTPUT : PACKET_ERRORS, call->call,
                             chunk, got});
        call->untaken += got;
    }
}

static void reap(HostServer *server)
{
    struct signalfd_siginfo info;
    int status;

    while (read(server->signals, &info, sizeof info) > 0)
        continue;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (HostCall *call = server->calls; call < server->calls + server->count; call++) {
            if (call->pid != pid)
                continue;
            call->pid = 0;
            call->code = outcome_from_wait_status(0, status).code;
        }
    }
}

static void attend(HostServer *server, HostCall *call)
{
    feed(server, call);
    drain(server, call, STDOUT_FILENO);
    drain(server, call, STDERR_FILENO);
    if (call->code == NO_CODE || call->fds[STDOUT_FILENO] >= 0 || call->fds[STDERR_FILENO] >= 0)
        return;
    packet_add_number(&server->outbox, PACKET_EXIT, call->call, call->code);
    drop_call(server, call);
}

/* Returns whether the link has written. */
static bool await_event(HostServer *server)
{
    size_t count = 0;
    struct pollfd *fds = array_resize(NULL, 0, STANDARD_FILES * (server->count + 1), sizeof *fds);

    fds[count++] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
    fds[count++] = (struct pollfd){server->signals, POLLIN, 0};
    if (outbox_size(&server->outbox) > 0)
        fds[count++] = (struct pollfd){STDOUT_FILENO, POLLOUT, 0};
    for (size_t i = 0; i < server->count; i++) {
        const HostCall *call = &server->calls[i];

        if (outbox_size(&call->input) > 0)
            fds[count++] = (struct pollfd){call->fds[STDIN_FILENO], POLLOUT, 0};
        for (int n = STDOUT_FILENO; call->untaken < PACKET_WINDOW && n < STANDARD_FILES; n++)
            fds[count++] = (struct pollfd){call->fds[n], POLLIN, 0};
    }
    poll(fds, count, LOOK_MS);

    bool has_input = fds[0].revents != 0;

    if (fds[1].revents)
        reap(server);
    free(fds);
    return has_input;
}

/* On a full disk, where it could not be written, there is no telling. */
static bool is_latest(const HostServer *server)
{
    Token found;

    return pread(server->link_file, &found, sizeof found, 0) != sizeof found ||
           memcmp(&found, &server->token, sizeof found) == 0;
}

/* If the root has been deleted, no call can start until a new connection has brought the init. */
static bool is_of_use(const HostServer *server)
{
    return is_latest(server) && (access(server->self, F_OK) == 0 || errno != ENOENT);
}

static void become_latest(HostServer *server, const char *root, const char *link)
{
    AUTO_BUFFER path = {0};

    buffer_printf(&path, "%s/link-%s", root, link);
    server->token = token_random();
    server->link_file = open(path.data, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (pwrite(server->link_file, &server->token, sizeof server->token, 0) != sizeof server->token)
        close_fd(&server->link_file);
}

/* What is in use is marked as such first. */
static void tidy(const HostServer *server, const char *root, const char *keep_ms)
{
    utimensat(AT_FDCWD, server->self, NULL, 0);
    futimens(server->link_file, NULL);
    spawn_process(&(Spawn){(const char *[]){server->self, "tidy", root, keep_ms, NULL},
                           .fds = (int[]){-1, -1, -1}, .fd_count = STANDARD_FILES});
}

/* Each job has a call, and each call three descriptors. */
static void raise_file_limit(HostServer *server)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    server->files = (SoftLimit){RLIMIT_NOFILE, (int64_t)files.rlim_cur};
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static bool hear(HostServer *server)
{
    ssize_t got = buffer_read_up_to(&server->heard, STDIN_FILENO, PACKET_READ_SIZE);

    return (got > 0 || (got < 0 && errno == EAGAIN)) && is_of_use(server) &&
           packets_take(&server->heard, take_packet, server);
}

int serve_run(const char *self, char **words)
{
    int64_t keep_ms = strtoll(words[2], NULL, 10);
    int64_t tidy_ms = now_ms() + earlier(FIRST_TIDY_MS, keep_ms);
    sigset_t children = SIGSET(SIGCHLD);
    HostServer server = {.self = self};

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    utimensat(AT_FDCWD, self, NULL, 0);
    become_latest(&server, words[0], words[1]);
    shell_env_adopt(self);
    raise_file_limit(&server);
    sigprocmask(SIG_BLOCK, &children, NULL);
    server.signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    buffer_printf(&server.outbox.bytes, SERVING "\n");
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
    for (int64_t heard_ms = now_ms(); outbox_flush(&server.outbox, STDOUT_FILENO);) {
        bool has_input = await_event(&server);

        if (has_input ? !hear(&server)
                      : !is_of_use(&server) || now_ms() > heard_ms + MAX_SILENCE_MS)
            break;
        heard_ms = has_input ? now_ms() : heard_ms;
        for (size_t i = server.count; i-- > 0;)
            attend(&server, &server.calls[i]);
        if (now_ms() >= tidy_ms) {
            tidy(&server, words[0], words[2]);
            tidy_ms = now_ms() + earlier(TIDY_MS, keep_ms);
        }
    }
    while (server.count > 0)
        drop_call(&server, server.calls);
    free(server.calls);
    buffer_free(&server.heard);
    outbox_clear(&server.outbox);
    return EXIT_SUCCESS;
}
