#include "init/door.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/command.h"
#include "init/setup.h"
#include "init/terminal.h"
#include "init/user.h"

enum {
    EVENTS_PER_STEP = 16,
    /* Stands for the listening socket where others have a visitor's index. */
    NEWCOMER = -1,
};

static void watch(Door *door, int fd, int index)
{
    if (door->fd < 0)
        door->fd = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(door->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = index}});
}

static void listen_at(Door *door, int fd)
{
    door->listen_fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    watch(door, fd, NEWCOMER);
}

Door door_new(const Plan *plan)
{
    Door door = {.fd = -1, .listen_fd = -1, .plan = plan, .is_set_up = !setup_is_wanted(plan)};

    if (plan->container.user)
        listen_at(&door, INIT_FD_DOOR);
    return door;
}

void door_open(Door *door)
{
    if (!door->plan->door || door->listen_fd >= 0)
        return;

    mode_t jobs_own = umask(077);

    listen_at(door, socket_listen(door->plan->door));
    umask(jobs_own);
}

static void drop_request(Visitor *visitor)
{
    if (visitor->request)
        parcel_close(visitor->request);
    free(visitor->request);
    visitor->request = NULL;
}

void door_close(Door *door)
{
    for (size_t i = 0; i < door->count; i++)
        drop_request(&door->visitors[i]);
    context_clear(&door->set_up);
    free(door->visitors);
}

static void receive(Door *door, int fd)
{
    size_t i = 0;

    if (fd < 0)
        return;
    while (i < door->count && (door->visitors[i].fd >= 0 || door->visitors[i].guest))
        i++;
    if (i == door->count)
        door->visitors = array_resize(door->visitors, i, ++door->count, sizeof(Visitor));
    door->visitors[i] = (Visitor){.fd = fd};
    fcntl(fd, F_SETFL, O_NONBLOCK);
    watch(door, fd, (int)i);
}

int door_connect(Door *door)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    receive(door, ends[0]);
    return ends[1];
}

static void dismiss(Visitor *visitor)
{
    drop_request(visitor);
    close(visitor->fd);
    visitor->fd = -1;
}

static void tell_end(Visitor *visitor, const Outcome *outcome)
{
    AUTO_BUFFER line = {0};

    line_begin(&line, "ended");
    outcome_encode(outcome, &line);
    line_end(&line);
    if (parcel_send(visitor->fd, DOOR_ENDED, NULL, 0))
        write_fully(visitor->fd, line.data, line.len);
    dismiss(visitor);
}

/* Made here, so that it has a name in the container and belongs to the job's user. */
static int open_terminal(const Plan *plan, Files *files)
{
    user_assume(plan);

    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

    user_resume(plan);
    if (master >= 0 && unlockpt(master) == 0)
        files->terminal = ptsname(master);
    return master;
}

static void admit(const Door *door, Visitor *visitor, const Context *request, const Parcel *parcel)
{
    Outcome failure = outcome_new(CAUSE_SETUP, door->plan->rank);
    bool has_files = parcel->count == 4;
    Files files = {.set_up = -1, .variables = &request->env};
    int master = has_files ? -1 : open_terminal(door->plan, &files);
    char program[PATH_MAX];

    if (has_files)
        memcpy(files.standard, parcel->fds + 1, sizeof files.standard);
    else if (parcel->count == 2)
        terminal_copy_size(parcel->fds[1], master);
    if (!door->admits_guests)
        outcome_explain(&failure, "see `chipq why`", "the job's command is not running");
    else if (!has_files && !files.terminal)
        outcome_explain(&failure, "add --no-tty", "cannot make a terminal: %s", strerror(errno));
    else if (command_find(door->plan, request->argv.items[0], program, &failure))
        visitor->guest = command_start(door->plan, program, request->argv.items, &files, &failure);
    if (!visitor->guest)
        tell_end(visitor, &failure);
    else if (!has_files)
        parcel_send(visitor->fd, DOOR_TERMINAL, &master, 1);
    if (master >= 0)
        close(master);
}

/* Takes the parcel's files. */
static void keep_waiting(Visitor *visitor, Parcel *parcel)
{
    visitor->request = array_resize(NULL, 0, 1, sizeof *parcel);
    *visitor->request = *parcel;
    parcel->count = 0;
    parcel_send(visitor->fd, DOOR_WAIT, NULL, 0);
}

static void hear(Door *door, Visitor *visitor)
{
    AUTO_CONTEXT context = {0};
    Parcel parcel;
    bool heard = parcel_receive(visitor->fd, &parcel) && !visitor->guest && !visitor->request;

    if (heard && parcel.count > 0)
        context_from_file(&context, parcel.fds[0]);
    if (context.argv.count > 0 && parcel.kind == DOOR_ENTER) {
        if (door->is_set_up || context.is_urgent || !door->admits_guests)
            admit(door, visitor, &context, &parcel);
        else
            keep_waiting(visitor, &parcel);
    } else if (context.directory && parcel.kind == DOOR_SET_UP && !door->set_up.directory) {
        door->set_up = context;
        context = (Context){0};
        visitor->awaits_go = true;
    } else {
        door->stop_wanted |= heard && parcel.kind == DOOR_STOP;
        if (visitor->guest)
            kill(-visitor->guest, SIGHUP);
        dismiss(visitor);
    }
    parcel_close(&parcel);
}

void door_step(Door *door, bool admits_guests)
{
    struct epoll_event events[EVENTS_PER_STEP];
    int count = epoll_wait(door->fd, events, EVENTS_PER_STEP, 0);

    door->admits_guests = admits_guests;
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == NEWCOMER)
            receive(door, accept4(door->listen_fd, NULL, NULL, SOCK_CLOEXEC));
        else
            hear(door, &door->visitors[events[i].data.fd]);
    }
}

bool door_let_go(Door *door)
{
    for (size_t i = 0; i < door->count; i++) {
        Visitor *visitor = &door->visitors[i];

        if (visitor->awaits_go && visitor->fd >= 0) {
            int file = context_to_file(&door->set_up);

            parcel_send(visitor->fd, DOOR_GO, &file, 1);
            close(file);
            dismiss(visitor);
            return true;
        }
    }
    return false;
}

void door_admit_waiting(Door *door)
{
    door->is_set_up = true;
    for (size_t i = 0; i < door->count; i++) {
        Visitor *visitor = &door->visitors[i];
        AUTO_CONTEXT context = {0};

        if (!visitor->request)
            continue;
        if (context_from_file(&context, visitor->request->fds[0]) && context.argv.count > 0)
            admit(door, visitor, &context, visitor->request);
        else
            dismiss(visitor);
        drop_request(visitor);
    }
}

void door_refuse_waiting(Door *door, const Outcome *failure)
{
    Outcome refusal = outcome_new(CAUSE_SETUP, door->plan->rank);

    if (failure->cause == CAUSE_SETUP && *failure->detail)
        outcome_explain(&refusal, "see `chipq why`", "%s", failure->detail);
    else
        outcome_explain(&refusal, "see `chipq why`", "the job has ended during its set-up");
    for (size_t i = 0; i < door->count; i++)
        if (door->visitors[i].request)
            tell_end(&door->visitors[i], &refusal);
}

void door_reaped(Door *door, pid_t pid, int status)
{
    Outcome outcome = outcome_from_wait_status(door->plan->rank, status);

    for (size_t i = 0; i < door->count; i++) {
        if (door->visitors[i].guest != pid)
            continue;
        door->visitors[i].guest = 0;
        if (door->visitors[i].fd >= 0)
            tell_end(&door->visitors[i], &outcome);
    }
}

bool door_has_guest(const Door *door, pid_t session)
{
    for (size_t i = 0; i < door->count; i++)
        if (door->visitors[i].guest && door->visitors[i].guest == session)
            return true;
    return false;
}

void door_hang_up(const Door *door)
{
    for (size_t i = 0; i < door->count; i++)
        if (door->visitors[i].guest)
            kill(-door->visitors[i].guest, SIGHUP);
}
