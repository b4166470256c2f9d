#include "server/core/workers.h"

#include <errno.h>
#include <glib-unix.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/channel.h"
#include "base/home.h"
#include "base/spawn.h"
#include "proto/spawner.h"
#include "rt/buffer.h"
#include "server/core/confinement.h"
#include "server/core/server.h"

enum {
    FREE_FOR_MS = 100,
    /* How often a worker that owes something is looked at. */
    LOOK_S = 2,
    MINUTE = 60,
    HOUR = 60 * MINUTE,
};

/* Well beyond the limits that each task keeps to by itself. */
static int deadline_s(TaskKind kind)
{
    switch (kind) {
    case TASK_DESCRIBE:
        return MINUTE;
    case TASK_RUN:
    case TASK_ADOPT:
    case TASK_READ_CODE:
    case TASK_SCAN_HOST:
    case TASK_VALIDATE:
        return 2 * MINUTE;
    case TASK_CLOUD:
    case TASK_EXTEND:
    case TASK_LIST_NODES:
    case TASK_NOTIFY:
        return 10 * MINUTE;
    default:
        return 6 * HOUR;
    }
}

struct Workers {
    char *program; /* the local one */
    GHashTable *all;
    Worker *spare;
    GQueue free; /* released, and kept for FREE_FOR_MS */
};

/* Lasts until it has been released and its process has ended, whichever is later. */
struct Worker {
    Workers *workers;
    ProcessId id;
    uid_t user;
    int channel; /* -1 for an earlier daemon's */
    int pidfd;   /* -1 once it has ended */
    guint exit_source;
    bool released;
    bool told_to_go;
    bool was_signalled; /* which might reach it only in its next attempt */
    bool is_free;
    guint free_timer;
    guint deadline_timer; /* while it owes something */
    int seconds_left;

    void (*on_exit)(void *data);
    WorkerReply *on_reply;
    void *data;
    guint reply_source;
    Buffer reply;
};

static void worker_destroy(void *data)
{
    Worker *worker = data;

    g_clear_handle_id(&worker->exit_source, g_source_remove);
    g_clear_handle_id(&worker->reply_source, g_source_remove);
    g_clear_handle_id(&worker->free_timer, g_source_remove);
    g_clear_handle_id(&worker->deadline_timer, g_source_remove);
    g_queue_remove(&worker->workers->free, worker);
    close_fd(&worker->channel);
    close_fd(&worker->pidfd);
    buffer_free(&worker->reply);
    g_free(worker);
}

Workers *workers_new(Error **err)
{
    char *program = program_find("chipq-worker-local", err);
    Workers *workers = program ? g_new(Workers, 1) : NULL;

    if (workers)
        *workers =
            (Workers){program, .all = g_hash_table_new_full(NULL, NULL, worker_destroy, NULL)};
    return workers;
}

static gboolean on_ended(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Worker *worker = data;

    if (worker->channel >= 0 && worker->user == geteuid())
        waitpid(worker->id.pid, NULL, WNOHANG);
    worker->exit_source = 0;
    close_fd(&worker->pidfd);
    if (worker == worker->workers->spare)
        worker_release(g_steal_pointer(&worker->workers->spare));
    else if (worker->released)
        g_hash_table_remove(worker->workers->all, worker);
    else if (worker->on_exit)
        worker->on_exit(worker->data);
    return G_SOURCE_REMOVE;
}

static Worker *worker_new(Workers *workers, ProcessId id, uid_t user, int pidfd, int channel)
{
    Worker *worker = g_new(Worker, 1);

    *worker =
        (Worker){.workers = workers, .id = id, .user = user, .channel = channel, .pidfd = pidfd};
    worker->exit_source = g_unix_fd_add(pidfd, G_IO_IN, on_ended, worker);
    g_hash_table_add(workers->all, worker);
    return worker;
}

static bool open_channel(int *ends, Error **err)
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ||
           fail_errno(err, "cannot start a worker");
}

/* Returns the pidfd that the spawner answers with, or -1 with errno set. */
static int ask_spawner(SpawnRequest *request, int fd)
{
    int pidfd = -1;

    if (spawn_request_send(SHARED_FD_SPAWNER, request, fd) &&
        spawn_request_receive(SHARED_FD_SPAWNER, request, &pidfd))
        errno = request->error;
    return pidfd;
}

static Worker *worker_spawn_as_owner(Workers *workers, const Task *task, Error **err)
{
    SpawnRequest request = {.user = task->user};
    int ends[2];

    if (!open_channel(ends, err))
        return NULL;
    g_strlcpy(request.engine, task->engine->name, sizeof request.engine);
    confinement_for(task, &request.confinement);

    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    int pidfd = ask_spawner(&request, theirs);

    if (pidfd < 0) {
        fail_errno(err, "the spawner cannot start a worker");
        return NULL;
    }
    return worker_new(workers, process_identify(request.pid), task->user, pidfd, g_steal_fd(&ours));
}

static Worker *worker_spawn(Workers *workers, const char *program, Error **err)
{
    int ends[2];

    if (!open_channel(ends, err))
        return NULL;

    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    const int fds[] = {-1, -1, STDERR_FILENO, [WORKER_FD_CHANNEL] = theirs};
    pid_t pid = spawn(&(Spawn){.argv = (const char *[]){program, NULL},
                               .fds = fds,
                               .fd_count = G_N_ELEMENTS(fds),
                               .hold_signals = true},
                      err);

    if (pid < 0)
        return NULL;
    close_fd(&theirs); /* which makes room for the next one */

    int pidfd = pid_open(pid);

    if (pidfd < 0) {
        bool too_old = errno == ENOSYS;

        fail_errno(err, "cannot watch a worker");
        if (too_old)
            error_remedy(err, "chipq needs Linux 5.3 or later");
        return NULL;
    }
    return worker_new(workers, process_identify(pid), geteuid(), pidfd, g_steal_fd(&ours));
}

void workers_replenish(Workers *workers)
{
    if (!workers->spare)
        workers->spare = worker_spawn(workers, workers->program, NULL);
}

static Worker *reclaim(Worker *worker)
{
    g_queue_remove(&worker->workers->free, worker);
    g_clear_handle_id(&worker->free_timer, g_source_remove);
    worker->released = worker->told_to_go = worker->is_free = false;
    worker_on_exit(worker, NULL, NULL);
    return worker;
}

Worker *workers_take(Workers *workers, const Task *task, Error **err)
{
    bool is_local = task->engine == &engine_local;

    if (task->is_shared)
        return worker_spawn_as_owner(workers, task, err);
    if (is_local && workers->free.tail)
        return reclaim(workers->free.tail->data);
    if (is_local && workers->spare)
        return g_steal_pointer(&workers->spare);
    if (is_local)
        return worker_spawn(workers, workers->program, err);

    g_autofree char *name = g_strconcat("chipq-worker-", task->engine->name, NULL);
    g_autofree char *program = program_find(name, err);

    return program ? worker_spawn(workers, program, err) : NULL;
}

Worker *workers_find(Workers *workers, ProcessId id, uid_t user)
{
    AUTO_FD pidfd = id.pid > 0 ? pid_open(id.pid) : -1;

    /* In this order, the descriptor is known to be for the same process. */
    if (pidfd < 0 || !process_exists(id))
        return NULL;
    return worker_new(workers, id, user, g_steal_fd(&pidfd), -1);
}

ProcessId worker_id(const Worker *worker)
{
    return worker->id;
}

int worker_channel(const Worker *worker)
{
    return worker->channel;
}

bool worker_send(Worker *worker, const Task *task, const GArray *fds, Error **err)
{
    g_autoptr(json_t) document = task_to_json(task);

    return channel_send(worker->channel, document, fds, err);
}

/* It starts a job sooner than a new one, whose pages are yet to be faulted in. */
static gboolean replace_spare(void *data)
{
    Worker *worker = data;
    Workers *workers = worker->workers;

    worker->free_timer = 0;
    g_clear_pointer(&workers->spare, worker_release);
    workers->spare = reclaim(worker);
    return G_SOURCE_REMOVE;
}

static void keep_for_a_while(Worker *worker)
{
    g_queue_push_tail(&worker->workers->free, worker);
    worker->free_timer = g_timeout_add(FREE_FOR_MS, replace_spare, worker);
}

static gboolean on_word(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Worker *worker = data;
    char word = 0;

    worker->reply_source = 0;
    worker->is_free = recv(fd, &word, 1, MSG_DONTWAIT) == 1 && word == WORKER_FREE;
    if (worker->is_free && worker->released)
        worker_release(worker);
    else if (worker->is_free && worker->on_exit)
        worker->on_exit(worker->data);
    return G_SOURCE_REMOVE;
}

/* If the worker has died, its exit will tell. */
static void say(const Worker *worker, const char *words)
{
    send(worker->channel, words, strlen(words), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void worker_assign(Worker *worker, char **devices)
{
    g_autofree char *ids = g_strjoinv(",", devices);
    g_autofree char *line = g_strdup_printf("%c%s\n", WORKER_DEVICES, ids);

    say(worker, line);
}

void worker_go(Worker *worker)
{
    worker->told_to_go = true;
    say(worker, (char[]){WORKER_GO, '\0'});
    worker->reply_source = g_unix_fd_add(worker->channel, G_IO_IN | G_IO_HUP, on_word, worker);
}

void worker_signal(Worker *worker, int signal)
{
    if (worker->pidfd < 0)
        return;
    worker->was_signalled = true;
    if (worker->user == geteuid()) {
        pid_signal(worker->pidfd, signal);
        return;
    }

    int messenger =
        ask_spawner(&(SpawnRequest){.user = worker->user, .signal = signal}, worker->pidfd);

    close_fd(&messenger);
}

void worker_on_exit(Worker *worker, void (*callback)(void *data), void *data)
{
    worker->on_exit = callback;
    worker->data = data;
}

void worker_release(Worker *worker)
{
    worker->released = true;
    g_clear_handle_id(&worker->deadline_timer, g_source_remove);
    if (worker->pidfd < 0)
        g_hash_table_remove(worker->workers->all, worker);
    else if (worker->is_free && !worker->was_signalled)
        keep_for_a_while(worker);
    else if (worker->channel >= 0 && (worker->is_free || !worker->told_to_go))
        shutdown(worker->channel, SHUT_WR);
}

static json_t *parse_reply(const Buffer *text, Error **err)
{
    g_autoptr(json_t) reply = text->len ? json_parse(text->data, text->len, NULL) : NULL;

    if (!reply) {
        fail(err, ERROR_WORKER_FAILED, "a worker ended without answering");
        error_remedy(err, "see the log that `chipq server status` names");
    }
    return reply && json_check_reply(reply, err) ? g_steal_pointer(&reply) : NULL;
}

static void conclude(Worker *worker, json_t *reply, const Error *error)
{
    g_clear_handle_id(&worker->reply_source, g_source_remove);
    worker->on_reply(reply, error, worker->data);
    workers_replenish(worker->workers);
    worker_release(worker);
}

static gboolean on_reply_data(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Worker *worker = data;

    if (buffer_read(&worker->reply, fd) > 0)
        return G_SOURCE_CONTINUE;

    g_autoptr(Error) error = NULL;
    g_autoptr(json_t) reply = parse_reply(&worker->reply, &error);

    conclude(worker, reply, error);
    return G_SOURCE_REMOVE;
}

/* Whoever asked is not kept waiting for its death, which a driver or a file server can put off. */
static void give_up(Worker *worker)
{
    g_autoptr(Error) error = NULL;

    fail(&error, ERROR_WORKER_FAILED, "a worker, pid %d, did not answer in time, and was killed",
         (int)worker->id.pid);
    error_remedy(&error, "try again; if it happens again, look for a disk or a driver that hangs");
    server_log("%s", error->message);
    worker_signal(worker, SIGKILL);
    if (worker->on_reply)
        conclude(worker, NULL, error);
}

/* Time is counted in looks, so that a daemon which was itself stopped blames nobody. */
static gboolean on_look(void *data)
{
    Worker *worker = data;
    Process process;

    if (!process_read(worker->id.pid, &process) || process.state == 'T')
        worker_signal(worker, SIGCONT);
    if ((worker->seconds_left -= LOOK_S) > 0)
        return G_SOURCE_CONTINUE;
    worker->deadline_timer = 0;
    give_up(worker);
    return G_SOURCE_REMOVE;
}

static void set_deadline(Worker *worker, TaskKind kind)
{
    worker->seconds_left = deadline_s(kind);
    worker->deadline_timer = g_timeout_add(LOOK_S * 1000, on_look, worker);
}

void worker_expect(Worker *worker, bool owes_line)
{
    if (!owes_line)
        g_clear_handle_id(&worker->deadline_timer, g_source_remove);
    else if (!worker->deadline_timer)
        set_deadline(worker, TASK_RUN);
}

bool workers_ask(Workers *workers, const Task *task, const GArray *fds, WorkerReply *callback,
                 void *data, Error **err)
{
    Worker *worker = workers_take(workers, task, err);

    if (!worker || !worker_send(worker, task, fds, err)) {
        g_clear_pointer(&worker, worker_release);
        return false;
    }
    worker->on_reply = callback;
    worker->data = data;
    set_deadline(worker, task->kind);
    worker->reply_source =
        g_unix_fd_add(worker->channel, G_IO_IN | G_IO_HUP, on_reply_data, worker);
    return true;
}
