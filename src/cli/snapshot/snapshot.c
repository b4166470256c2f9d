#include "cli/snapshot/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/spawn.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/term/progress.h"
#include "cli/term/report.h"
#include "rt/complaint.h"

enum {
    MAX_NAMED = 10,
    HEAVY_SNAPSHOT = 100 * 1024 * 1024,
    MAX_UNASKED = 512 * 1024 * 1024,
    PIPE_SIZE = 1024 * 1024,
};

void snapshot_say_paths(const char *why, char **paths)
{
    guint count = g_strv_length(paths);
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < MIN(count, MAX_NAMED); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", paths[i]);
    if (count > MAX_NAMED)
        g_string_append_printf(names, ", and %u more", count - MAX_NAMED);
    say("%s: %s", why, names->str);
}

/* Usually that is data or checkpoints, which every job would then copy. */
static void report_largest(const FileList *files)
{
    const char *top = NULL;
    const char *heaviest = NULL;
    int64_t weight = 0;
    int64_t most = 0;

    for (guint i = 0; i < files->items->len; i++) {
        const FileEntry *item = &g_array_index(files->items, FileEntry, i);

        if (!strchr(item->path, '/')) {
            top = item->path;
            weight = 0;
        }
        if ((weight += item->size) >= most) {
            heaviest = top;
            most = weight;
        }
    }

    g_autofree char *total = format_size(files->size);
    g_autofree char *part = format_size(most);

    say("the snapshot takes %s, of which %s is %s; a .chipqignore can leave things out", total,
        part, heaviest);
}

FileList *snapshot_list_as(const char *directory, const FileListOptions *options, Error **err)
{
    g_autoptr(Home) home = home_open(err);
    FileList *files = home ? file_list_new(home, directory, options, err) : NULL;

    if (!files)
        return NULL;
    for (char **warning = files->warnings; warning && *warning; warning++)
        say("warning: %s", *warning);
    if (files->items->len == 0 && !options->spares_secrets && options->kind != COPY_WHOLE)
        say("warning: the snapshot of %s is empty", directory);
    if (files->large)
        snapshot_say_paths("ignored, and so not in the job's copy", files->large);
    if (files->large && options->kind == COPY_LINKED)
        say("if the job needs one of them, add --link PATH");
    if (files->secrets) {
        snapshot_say_paths("may hold secrets, and so not in the job's copy", files->secrets);
        say("to send one, put its name after a ! in .chipqignore; for a variable, use --secret");
    }
    if (files->size > HEAVY_SNAPSHOT && options->kind != COPY_WHOLE)
        report_largest(files);
    return files;
}

FileList *snapshot_list(const Spec *spec, bool was_asked_for, Error **err)
{
    FileListOptions options = {COPY_SENT, was_asked_for ? G_MAXINT64 : MAX_UNASKED, spec->job_dir,
                               .spares_secrets = !was_asked_for, .env_files = spec->secret_files};
    FileList *files = snapshot_list_as(spec->working_dir, &options, err);

    if (!files && (*err)->code == ERROR_TOO_LARGE)
        error_remedy(err,
                     "leave things out with a .chipqignore, or send it all with --working-dir .");
    return files;
}

static int write_list(const FileList *files, Error **err)
{
    g_autoptr(GString) list = g_string_new(NULL);
    const char *prefix = files->prefix ? files->prefix : "";

    if (*prefix)
        g_string_append_printf(list, "%s%c.%c%c", prefix, 0, 0, 0);
    for (guint i = 0; i < files->items->len; i++) {
        const FileEntry *item = file_at(files, i);

        g_string_append_printf(list, "%s%s%s%c%s%c%s%c", prefix, *prefix ? "/" : "", item->path, 0,
                               item->source ? item->source : item->path, 0,
                               item->target ? item->target : "", 0);
    }
    return memory_file(list->str, list->len, err);
}

/* Returns the pipe to which chipq-archive writes the snapshot. Closing that ends the program. */
static int start_packer(Subprocess *packer, const FileList *files, Error **err)
{
    g_autofree char *program = program_find("chipq-archive", err);
    AUTO_FD list = program ? write_list(files, err) : -1;
    int ends[2];

    if (list < 0 || (pipe2(ends, O_CLOEXEC) < 0 && !fail_errno(err, "cannot make a pipe")))
        return -1;

    AUTO_FD reader = ends[0];
    AUTO_FD writer = ends[1];

    fcntl(writer, F_SETPIPE_SZ, PIPE_SIZE);
    if (subprocess_start(packer, (Spawn){.argv = WORDS(program, "pack"),
                                         .directory = files->root,
                                         .fds = (int[]){list, writer, -1}}))
        return g_steal_fd(&reader);
    fail_errno(err, "cannot start %s", program);
    return -1;
}

static bool await_packer(Subprocess *packer, Error **err)
{
    if (subprocess_has_ended(packer, true) && packer->status == 0)
        return true;

    g_autofree char *complaint = complaint_read(packer->errors);

    fail(err, ERROR_SYSTEM, "cannot take the snapshot: %s",
         complaint ? complaint : "chipq-archive was killed");
    return error_remedy(
        err, "submit again; if the job does not need that file, name it in a .chipqignore");
}

/* Without its last chunk, the daemon takes an upload to be broken off. */
static bool send_archive(int fd, int archive, Subprocess *packer, int64_t size, Error **err)
{
    static char block[256 * 1024];
    g_autofree char *total = format_size(size);
    g_auto(Progress) progress = {0};
    int64_t sent = 0;

    for (ssize_t got; (got = read(archive, block, sizeof block)) > 0;) {
        g_autofree char *done = format_size(sent += got);

        /* The daemon has refused it, and has said why. */
        if (!client_send_chunk(fd, block, got))
            return true;
        progress_set(&progress, "taking the snapshot: %s of %s", done, total);
        progress_tick(&progress);
    }
    if (!await_packer(packer, err))
        return false;
    client_send_chunk(fd, "", 0);
    return true;
}

char *snapshot_upload(const FileList *files, Error **err)
{
    g_autofree char *path = g_strdup_printf("/v1/snapshots?size=%" PRId64, files->size);
    AUTO_SUBPROCESS packer = SUBPROCESS_NONE;
    AUTO_FD archive = start_packer(&packer, files, err);
    g_auto(SshSession) connection = NO_SESSION;

    if (archive < 0 || !connection_open(&connection, NULL, err))
        return NULL;
    client_begin_upload(connection.fd, path);

    g_autoptr(json_t) reply = send_archive(connection.fd, archive, &packer, files->size, err)
                                  ? client_receive(connection.fd, err)
                                  : NULL;

    if (!reply && !*err) {
        fail(err, ERROR_BUSY, "%s while it was taking in the snapshot",
             connection_was_dropped(&connection) ? "the connection to the server was lost"
                                                 : "the server ended");
        error_remedy(err, "submit again");
    }
    return g_strdup(json_get_string(reply, "snapshot"));
}
