#include "server/core/files.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "job/places.h"
#include "proto/packet.h"
#include "rt/fdpass.h"

#define BLANK_DIR FILES_BLANK "d"

enum {
    BLANKS = 2 /* a journal and a log */
};

struct FileWatch {
    char *dir;
    int fd;
    int watch; /* -1 while off */
    uint32_t mask;
    FileEvent *callback;
    void *data;
};

bool files_create_directories(const Home *home, Error **err)
{
    static const char *const names[] = {PLACE_ENV, PLACE_LOGS, PLACE_JOURNALS, PLACE_RECOVERY};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = home_path(home, "%s", names[i]);

        if (g_mkdir_with_parents(path, 0700) < 0)
            return fail_errno(err, "cannot create %s", path);
    }
    return places_create(home->state_dir, err);
}

char *files_log(const Home *home, int64_t job_id, int attempt, int rank)
{
    return place_of_log(home->state_dir, job_id, attempt, rank);
}

char *files_stall_dump(const Home *home, int64_t job_id, int attempt)
{
    return home_path(home, PLACE_LOGS "/%" PRId64 ".%d.stall.txt", job_id, attempt);
}

char *files_notify_log(const Home *home, int64_t job_id)
{
    return home_path(home, PLACE_LOGS "/%" PRId64 ".notify.log", job_id);
}

int files_open(const char *path, Error **err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd < 0)
        fail_errno(err, "cannot open %s", path);
    return fd;
}

bool files_add(GArray *fds, const char *path, Error **err)
{
    int fd = files_open(path, err);

    if (fd >= 0)
        g_array_append_val(fds, fd);
    return fd >= 0;
}

void files_renew(const Home *home, const char *path)
{
    for (int i = 0; i < BLANKS; i++) {
        g_autofree char *blank = home_path(home, FILES_BLANK "%d", i);

        if (rename(blank, path) == 0)
            return;
    }
    unlink(path);
}

bool files_make_job_dir(const Home *home, const char *path, Error **err)
{
    g_autofree char *blank = home_path(home, BLANK_DIR);

    return renameat2(AT_FDCWD, blank, AT_FDCWD, path, RENAME_NOREPLACE) == 0 ||
           g_mkdir_with_parents(path, 0700) == 0 || fail_errno(err, "cannot create %s", path);
}

void files_replenish(const Home *home)
{
    g_autofree char *dir = home_path(home, BLANK_DIR);

    mkdir(dir, 0700);
    for (int i = 0; i < BLANKS; i++) {
        g_autofree char *blank = home_path(home, FILES_BLANK "%d", i);

        mknod(blank, S_IFREG | 0600, 0);
    }
}

void files_save_stall_dump(const Home *home, int64_t job_id, int attempt, const Journal *journal)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (int rank = 0; rank < journal->hosts; rank++) {
        const Strings *lines = &journal->ranks[rank].evidence;

        if (lines->count > 0 && journal->hosts > 1)
            g_string_append_printf(text, "rank %d:\n", rank);
        for (size_t i = 0; i < lines->count; i++)
            g_string_append_printf(text, "%s%s\n", journal->hosts > 1 ? "  " : "", lines->items[i]);
    }

    g_autofree char *path = text->len ? files_stall_dump(home, job_id, attempt) : NULL;

    if (path)
        g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

void files_remove_logs(const Home *home, const Job *job)
{
    g_autofree char *notify_log = files_notify_log(home, job->id);
    g_auto(GStrv) members_logs =
        job->members ? places_of_jobs(home->state_dir, PLACE_LOGS, job->id, job->id + job->members)
                     : NULL;

    for (char **log = members_logs; log && *log; log++)
        unlink(*log);
    /* One more than were made: an attempt that never began has left its empty logs. */
    for (int attempt = 1; attempt <= job->attempts + 1; attempt++) {
        g_autofree char *dump = files_stall_dump(home, job->id, attempt);

        unlink(dump);
        for (int rank = 0; rank < job->spec->hosts; rank++) {
            g_autofree char *log = files_log(home, job->id, attempt, rank);

            unlink(log);
        }
    }
    unlink(notify_log);
}

static gboolean on_events(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    FileWatch *watch = data;
    _Alignas(struct inotify_event) char buffer[4096];
    ssize_t len = read(fd, buffer, sizeof buffer);

    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const void *)(buffer + at);

        watch->callback(event->len ? event->name : "", watch->data);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return G_SOURCE_CONTINUE;
}

static bool refuse_watch(const char *dir, Error **err)
{
    fail_errno(err, "cannot watch %s", dir);
    return error_remedy(err,
                        "raise fs.inotify.max_user_instances and max_user_watches with sysctl");
}

FileWatch *file_watch_new(const Home *home, const char *place, FileEvent *callback, void *data,
                          Error **err)
{
    g_autofree char *dir = place ? home_path(home, "%s", place) : g_strdup(home->state_dir);
    uint32_t mask = place ? IN_MODIFY : IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF;
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0) {
        refuse_watch(dir, err);
        return NULL;
    }

    FileWatch *watch = g_new(FileWatch, 1);

    *watch = (FileWatch){g_steal_pointer(&dir), fd, -1, mask, callback, data};
    /* A deletion must be seen ahead of the request that follows it. */
    g_unix_fd_add_full(place ? G_PRIORITY_DEFAULT : G_PRIORITY_HIGH, fd, G_IO_IN, on_events, watch,
                       NULL);
    return watch;
}

bool file_watch_switch(FileWatch *watch, bool on, Error **err)
{
    if (on && watch->watch < 0) {
        watch->watch = inotify_add_watch(watch->fd, watch->dir, watch->mask);
        return watch->watch >= 0 || refuse_watch(watch->dir, err);
    }
    if (!on && watch->watch >= 0) {
        inotify_rm_watch(watch->fd, watch->watch);
        watch->watch = -1;
    }
    return true;
}

void files_retire_links(const Home *home)
{
    g_autofree char *directory = home_path(home, PLACE_SOCKETS);
    g_auto(GStrv) names = directory_names(directory);

    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(directory, *name, NULL);
        AUTO_FD link = g_str_has_prefix(*name, LINK_PREFIX) ? socket_connect(path) : -1;
        Outbox outbox = {0};

        packet_add(&outbox, &(Packet){.kind = PACKET_RETIRE});
        outbox_flush(&outbox, link);
        outbox_clear(&outbox);
    }
}
