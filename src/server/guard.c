#include "server/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/inotify.h>

#include "base/cleanup.h"
#include "base/tree.h"
#include "server/files.h"
#include "server/watch.h"

enum {
    /* A daemon that was told to stop, or was killed, takes a moment to let go. */
    LOCK_PATIENCE_S = 10,
};

typedef struct {
    char *path;
    struct stat status;
} KeptFile;

struct Guard {
    Server *server;
    int lock_fd;      /* the only kind of lock that reaches another host on NFS */
    int directory_fd; /* a lock that cannot be deleted */
    int changes_fd;
    guint source;
    GArray *kept; /* of KeptFile; the first is the database */
    bool lacks_directory;
};

static void on_alarm(int signal G_GNUC_UNUSED)
{
}

static bool take_locks(Guard *guard, Error **err)
{
    const Home *home = guard->server->home;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm(LOCK_PATIENCE_S);
    guard->directory_fd = open(home->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(guard->directory_fd, LOCK_EX) == 0 || errno != EINTR)
        guard->lock_fd = home_lock(home, GUARD_LOCK, err);

    bool in_time = alarm(0) > 0;

    if (guard->lock_fd >= 0 || (in_time && *err))
        return guard->lock_fd >= 0;
    g_clear_pointer(err, error_free);
    fail(err, ERROR_CONFLICT, "another server is using %s", home->state_dir);
    return error_remedy(err, "end that chipqd; or if the directory is shared between machines, "
                             "give each its own CHIPQ_HOME");
}

static bool is_gone(const KeptFile *file)
{
    struct stat status;

    return stat(file->path, &status) == 0 ? !is_same_file(&status, &file->status)
                                          : errno == ENOENT || errno == ENOTDIR;
}

/*
 * Not in order, since every file that it would tidy away may by now be another daemon's. A database
 * that has lost only its log is closed, which saves what was in that.
 */
G_NORETURN static void leave(Guard *guard, const KeptFile *file)
{
    server_log("chipqd stopped, since %s has been deleted or replaced", file->path);
    if (g_str_has_suffix(file->path, "-wal"))
        store_close(guard->server->store);
    _exit(EXIT_SUCCESS);
}

static void check_files(Guard *guard, guint count)
{
    for (guint i = 0; i < MIN(count, guard->kept->len); i++)
        if (is_gone(&g_array_index(guard->kept, KeptFile, i)))
            leave(guard, &g_array_index(guard->kept, KeptFile, i));
}

/* Nothing is made again from here, or `rm -r` could not empty the directory. */
static gboolean on_change(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Guard *guard = data;
    _Alignas(struct inotify_event) char buffer[4096];
    ssize_t len = read(fd, buffer, sizeof buffer);

    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const void *)(buffer + at);

        if (!event->len || !g_str_has_prefix(event->name, FILES_BLANK)) {
            guard->lacks_directory = true;
            check_files(guard, G_MAXUINT);
        }
        at += (ssize_t)(sizeof *event + event->len);
    }
    return G_SOURCE_CONTINUE;
}

static bool watch_directory(Guard *guard, Error **err)
{
    const char *dir = guard->server->home->state_dir;

    guard->changes_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (guard->changes_fd < 0 ||
        inotify_add_watch(guard->changes_fd, dir, IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF) < 0)
        return file_watch_refuse(dir, err);
    /* Ahead of the request that follows a deletion. */
    guard->source =
        g_unix_fd_add_full(G_PRIORITY_HIGH, guard->changes_fd, G_IO_IN, on_change, guard, NULL);
    return true;
}

static void kept_file_clear(void *file)
{
    g_free(((KeptFile *)file)->path);
}

Guard *guard_new(Server *server, Error **err)
{
    Guard *guard = g_new(Guard, 1);

    *guard = (Guard){server, -1, -1, -1, .kept = g_array_new(false, false, sizeof(KeptFile))};
    g_array_set_clear_func(guard->kept, kept_file_clear);
    if (take_locks(guard, err) && watch_directory(guard, err))
        return guard;
    guard_free(guard);
    return NULL;
}

void guard_free(Guard *guard)
{
    g_clear_handle_id(&guard->source, g_source_remove);
    g_array_unref(guard->kept);
    close_fd(&guard->changes_fd);
    close_fd(&guard->lock_fd);
    close_fd(&guard->directory_fd);
    g_free(guard);
}

void guard_keep(Guard *guard, const char *name)
{
    KeptFile file = {.path = home_path(guard->server->home, "%s", name)};

    if (stat(file.path, &file.status) == 0)
        g_array_append_val(guard->kept, file);
    else
        kept_file_clear(&file);
}

void guard_check(Guard *guard)
{
    /* No event comes when a directory further up is moved. */
    check_files(guard, 1);
    if (guard->lacks_directory && files_create_directories(guard->server->home, NULL)) {
        guard->lacks_directory = false;
        watches_renew(guard->server->watches);
    }
}
