#include "init/supervisor/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/env/command.h"
#include "init/env/setup.h"
#include "init/terminal.h"
#include "init/user/user.h"
#include "rt/clock.h"
#include "rt/tcp_socket.h"

enum {
    EVENTS_PER_STEP = 16,
    /* Stands for the listening socket where others have a client's index. */
    NEWCOMER = -1,
    BATCH_NEWCOMER = -2,
};

static void watch(ControlSocket *control, int fd, int index)
{
    if (control->fd < 0)
        control->fd = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(control->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = index}});
}

static void listen_at(ControlSocket *control, int fd)
{
    control->listen_fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    watch(control, fd, NEWCOMER);
}

ControlSocket control_new(const LaunchSpec *launch, JobTerminal *terminal)
{
    ControlSocket control = {.fd = -1,
                             .listen_fd = -1,
                             .batch_fd = -1,
                             .timeout_ms = launch->timeout_ms,
                             .launch = launch,
                             .terminal = terminal,
                             .is_set_up = !setup_is_wanted(launch)};

    if (launch->container.user.name)
        listen_at(&control, INIT_FD_CONTROL);
    return control;
}

void control_open(ControlSocket *control)
{
    if (!control->launch->control || control->listen_fd >= 0)
        return;

    mode_t jobs_own = umask(077);

    listen_at(control, socket_listen(control->launch->control));
    umask(jobs_own);
}

void control_open_for_batch(ControlSocket *control, const char *path)
{
    user_assume(control->launch);
    control->batch_fd = socket_listen(path);
    user_resume(control->launch);
    fcntl(control->batch_fd, F_SETFL, O_NONBLOCK);
    watch(control, control->batch_fd, BATCH_NEWCOMER);
}

static void drop_request(ControlClient *client)
{
    if (client->request)
        fdpass_close(client->request);
    free(client->request);
    client->request = NULL;
}

void control_close(ControlSocket *control)
{
    for (size_t i = 0; i < control->count; i++)
        drop_request(&control->clients[i]);
    exec_request_clear(&control->set_up);
    free(control->clients);
}

static void receive(ControlSocket *control, int fd)
{
    size_t i = 0;

    if (fd < 0)
        return;
    while (i < control->count && (control->clients[i].fd >= 0 || control->clients[i].exec))
        i++;
    if (i == control->count)
        control->clients =
            array_resize(control->clients, i, ++control->count, sizeof(ControlClient));
    control->clients[i] = (ControlClient){.fd = fd};
    fcntl(fd, F_SETFL, O_NONBLOCK);
    watch(control, fd, (int)i);
}

int control_connect(ControlSocket *control)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    receive(control, ends[0]);
    return ends[1];
}

static void dismiss(ControlClient *client)
{
    drop_request(client);
    close_fd(&client->fd);
}

static void tell_end(ControlClient *client, const Outcome *outcome)
{
    AUTO_BUFFER line = {0};

    line_printf(&line, "ended");
    outcome_encode(outcome, &line);
    line_end(&line);
    if (fdpass_send(client->fd, CONTROL_ENDED, NULL, 0))
        write_fully(client->fd, line.data, line.len);
    dismiss(client);
}

static void admit(const ControlSocket *control, ControlClient *client, const ExecRequest *request,
                  const FdPacket *packet)
{
    Outcome failure = outcome_new(CAUSE_SETUP, control->launch->rank);
    bool has_files = packet->count == 4;
    CommandFiles files = {.set_up = -1, .variables = &request->env};
    AUTO_FD master = has_files ? -1 : terminal_open_master(control->launch);
    char program[PATH_MAX];

    files.terminal = master < 0 ? NULL : ptsname(master);
    if (has_files)
        memcpy(files.standard, packet->fds + 1, sizeof files.standard);
    else if (packet->count == 2)
        terminal_copy_size(packet->fds[1], master);
    if (!control->admits_execs)
        outcome_explain(&failure, "see `chipq why`", "the job's command is not running");
    else if (!has_files && !files.terminal)
        outcome_explain(&failure, "add --no-tty", "cannot make a terminal: %s", strerror(errno));
    else if (command_find(control->launch, request->argv.items[0], program, &failure))
        client->exec =
            command_start(control->launch, program, request->argv.items, &files, &failure);
    if (!client->exec)
        tell_end(client, &failure);
    else if (!has_files)
        fdpass_send(client->fd, CONTROL_TERMINAL, &master, 1);
}

/* Takes the packet's files. */
static void keep_waiting(ControlClient *client, FdPacket *packet)
{
    client->request = array_resize(NULL, 0, 1, sizeof *packet);
    *client->request = *packet;
    packet->count = 0;
    fdpass_send(client->fd, CONTROL_WAIT, NULL, 0);
}

static void take_limit(ControlSocket *control, ControlClient *client, const char *word)
{
    Outcome answer = outcome_from_wait_status(control->launch->rank, 0);
    int64_t timeout_ms = strtoll(word, NULL, 10);

    if (control->admits_execs && timeout_ms >= 0 && timeout_ms < NEVER / 2) {
        control->timeout_ms = timeout_ms;
    } else {
        answer = outcome_new(CAUSE_SETUP, control->launch->rank);
        outcome_explain(&answer, "see `chipq why`", "the job's command is not running");
    }
    tell_end(client, &answer);
}

static void hand_to_terminal(ControlSocket *control, ControlClient *client,
                             const ExecRequest *request, int their_terminal)
{
    epoll_ctl(control->fd, EPOLL_CTL_DEL, client->fd, NULL);
    job_terminal_attach(control->terminal, control->launch, client->fd, their_terminal,
                        &request->env);
    client->fd = -1;
}

/* A socket stays in the network in which it was made, which may be a container's own. */
static void send_sockets(const LaunchSpec *launch, ControlClient *client)
{
    FdPacket made = {0};

    user_assume(launch);

    const int fds[] = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                       socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                       tcp_socket_open_table()};

    user_resume(launch);
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            made.fds[made.count++] = fds[i];
    fdpass_send(client->fd, CONTROL_SOCKETS, made.fds, made.count);
    fdpass_close(&made);
    dismiss(client);
}

static void hear(ControlSocket *control, ControlClient *client)
{
    AUTO_EXEC_REQUEST context = {0};
    FdPacket packet;
    bool heard = fdpass_receive(client->fd, &packet) && !client->exec && !client->request;

    if (heard && packet.count > 0)
        exec_request_from_file(&context, packet.fds[0]);
    if (context.argv.count > 0 && packet.kind == CONTROL_ENTER) {
        if (control->is_set_up || context.is_urgent || !control->admits_execs)
            admit(control, client, &context, &packet);
        else
            keep_waiting(client, &packet);
    } else if (context.argv.count > 0 && packet.kind == CONTROL_LIMIT) {
        take_limit(control, client, context.argv.items[0]);
    } else if (heard && packet.kind == CONTROL_ATTACH && packet.count == 2 &&
               control->terminal->state == TERMINAL_AWAITED) {
        hand_to_terminal(control, client, &context, packet.fds[1]);
    } else if (heard && packet.kind == CONTROL_SOCKETS) {
        send_sockets(control->launch, client);
    } else if (context.directory && packet.kind == CONTROL_SET_UP && !control->set_up.directory) {
        control->set_up = context;
        context = (ExecRequest){0};
        client->awaits_go = true;
    } else {
        control->stop_wanted |= heard && packet.kind == CONTROL_STOP;
        control->requeue_wanted |= heard && packet.kind == CONTROL_REQUEUE;
        control->cancel_wanted |= heard && packet.kind == CONTROL_CANCEL;
        if (client->exec)
            kill(-client->exec, SIGHUP);
        dismiss(client);
    }
    fdpass_close(&packet);
}

void control_step(ControlSocket *control, bool admits_execs)
{
    struct epoll_event events[EVENTS_PER_STEP];
    int count = epoll_wait(control->fd, events, EVENTS_PER_STEP, 0);

    control->admits_execs = admits_execs;
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == NEWCOMER)
            receive(control, accept4(control->listen_fd, NULL, NULL, SOCK_CLOEXEC));
        else if (events[i].data.fd == BATCH_NEWCOMER)
            receive(control, accept4(control->batch_fd, NULL, NULL, SOCK_CLOEXEC));
        else
            hear(control, &control->clients[events[i].data.fd]);
    }
}

bool control_resume_shell(ControlSocket *control)
{
    for (size_t i = 0; i < control->count; i++) {
        ControlClient *client = &control->clients[i];

        if (client->awaits_go && client->fd >= 0) {
            int file = exec_request_to_file(&control->set_up);

            fdpass_send(client->fd, CONTROL_GO, &file, 1);
            close(file);
            dismiss(client);
            return true;
        }
    }
    return false;
}

void control_admit_waiting(ControlSocket *control)
{
    control->is_set_up = true;
    for (size_t i = 0; i < control->count; i++) {
        ControlClient *client = &control->clients[i];
        AUTO_EXEC_REQUEST context = {0};

        if (!client->request)
            continue;
        if (exec_request_from_file(&context, client->request->fds[0]) && context.argv.count > 0)
            admit(control, client, &context, client->request);
        else
            dismiss(client);
        drop_request(client);
    }
}

void control_refuse_waiting(ControlSocket *control, const Outcome *failure)
{
    Outcome refusal = outcome_new(CAUSE_SETUP, control->launch->rank);

    if (failure->cause == CAUSE_SETUP && *failure->detail)
        outcome_explain(&refusal, "see `chipq why`", "%s", failure->detail);
    else
        outcome_explain(&refusal, "see `chipq why`", "the job has ended during its set-up");
    for (size_t i = 0; i < control->count; i++)
        if (control->clients[i].request)
            tell_end(&control->clients[i], &refusal);
}

void control_reaped(ControlSocket *control, pid_t pid, int status)
{
    Outcome outcome = outcome_from_wait_status(control->launch->rank, status);

    for (size_t i = 0; i < control->count; i++) {
        if (control->clients[i].exec != pid)
            continue;
        control->clients[i].exec = 0;
        if (control->clients[i].fd >= 0)
            tell_end(&control->clients[i], &outcome);
    }
}

bool control_has_exec(const ControlSocket *control, pid_t session)
{
    for (size_t i = 0; i < control->count; i++)
        if (control->clients[i].exec && control->clients[i].exec == session)
            return true;
    return false;
}

void control_hang_up(const ControlSocket *control)
{
    for (size_t i = 0; i < control->count; i++)
        if (control->clients[i].exec)
            kill(-control->clients[i].exec, SIGHUP);
}
