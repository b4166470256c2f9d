#include "worker/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/home.h"
#include "base/spawn.h"
#include "base/tool.h"
#include "base/tree.h"
#include "cloud/cloud.h"
#include "engine/directories.h"
#include "engine/engine.h"
#include "job/discard.h"
#include "job/places.h"
#include "proto/auth.h"

static bool stage(const Task *task, int progress_fd, Staged *staged, Error **err)
{
    bool comes_home = task->engine->results_limit && !spec_has_hosts_job_dir(task->spec);

    return engine.stage(task, progress_fd, staged, err) &&
           (!comes_home || directories_make_job_dir(task, staged, err)) &&
           directories_resume_at_home(task, progress_fd, err);
}

json_t *task_stage(const Task *task, int progress_fd, Error **err)
{
    g_auto(Staged) staged = {0};
    sigset_t pending;

    /* A cluster's nodes pull their own images. */
    if ((task->kind == TASK_PREFETCH && engine.backend) || stage(task, progress_fd, &staged, err))
        return message_to_json(staged_members, &staged);
    /* At a shutdown the runtime gets SIGTERM as we do, and its failure is not the job's. */
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGTERM)) {
        g_clear_pointer(err, error_free);
        fail(err, ERROR_WORKER_FAILED, "its preparation was interrupted by SIGTERM");
    } else if (strcasestr((*err)->message, g_strerror(ENOSPC)) ||
               strcasestr((*err)->message, g_strerror(EDQUOT))) {
        /* Another program passes on only libc's text for its errno. */
        (*err)->code = ERROR_NO_SPACE;
    }
    return NULL;
}

/* Runs one of the verbs of chipq-archive that add to the snapshots, and returns its reply. */
static json_t *add_snapshot(const Task *task, const char *verb, const char *into, int input_fd,
                            Error **err)
{
    g_autofree char *program = program_find("chipq-archive", err);
    g_autofree char *limit = g_strdup_printf("%" PRId64, task->pool.snapshot_limit);
    g_autofree char *dir = g_build_filename(task->state_dir, PLACE_SNAPSHOTS, into, NULL);
    AUTO_STRINGS argv = {0};

    if (!program)
        return NULL;
    strings_add_all(&argv, (const char *[]){program, verb, limit, dir, NULL});
    if (task->sources) {
        strings_add(&argv, PLACE_MODULES);
        strings_add_all(&argv, (const char *const *)task->sources);
    }

    g_autoptr(GString) reply =
        tool_run(&(Tool){.argv = (const char *const *)argv.items, .input_fd = input_fd}, err);

    return reply ? json_parse_reply(reply->str, reply->len, err) : NULL;
}

/*
 * A shared daemon cannot see whether a snapshot is still there when a job comes for it. So no two
 * uploads share one, and the removal of a job takes none that another is about to use.
 */
static json_t *store_apart(const Task *task, int tar_fd, Error **err)
{
    g_autoptr(GString) key = g_string_new(token_random().hex);
    g_autofree char *name =
        g_strconcat(g_string_append(key, token_random().hex)->str, ".new", NULL);
    g_autofree char *snapshots = g_build_filename(task->state_dir, PLACE_SNAPSHOTS, NULL);
    g_autofree char *dir = g_build_filename(snapshots, name, NULL);
    AUTO_FD place = open(snapshots, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    mkdir(dir, 0700);

    g_autoptr(json_t) reply = add_snapshot(task, "store", name, tar_fd, err);
    g_autofree char *file =
        reply ? g_build_filename(dir, json_get_string(reply, "snapshot"), NULL) : NULL;
    bool is_stored =
        file && ((renameat(AT_FDCWD, file, place, key->str) == 0 && fsync(place) == 0) ||
                 fail_errno(err, "cannot store the snapshot in %s", snapshots));

    tree_remove(dir, NULL);
    return is_stored ? json_pack("{s:s}", "snapshot", key->str) : NULL;
}

json_t *task_store(const Task *task, int tar_fd, Error **err)
{
    json_t *reply = task->is_shared ? store_apart(task, tar_fd, err)
                                    : add_snapshot(task, "store", NULL, tar_fd, err);

    if (!reply && (!(*err)->remedy || (*err)->code == ERROR_NO_SPACE))
        error_remedy(err, "free some space, or leave more out with a .chipqignore");
    return reply;
}

json_t *task_convert(const Task *task, int zip_fd, Error **err)
{
    return add_snapshot(task, zip_fd ? "unzip" : "merge", NULL, zip_fd, err);
}

static bool prune(const char *snapshot, char **copies, Error **err)
{
    g_autofree char *program = program_find("chipq-archive", err);
    g_autoptr(GString) list = g_string_new(NULL);

    for (; *copies; copies++)
        if (access(*copies, F_OK) == 0)
            g_string_append_len(list, *copies, (gssize)strlen(*copies) + 1);

    AUTO_FD input = program ? memory_file(list->str, list->len, err) : -1;

    return input >= 0 &&
           (list->len == 0 ||
            tool_succeeds(&(Tool){.argv = (const char *[]){program, "prune", snapshot, NULL},
                                  .input_fd = input},
                          err));
}

static bool empty_trash(const char *state_dir, Error **err)
{
    g_auto(GStrv) paths = discard_list_trash(state_dir);
    bool emptied = true;

    for (char **path = paths; *path; path++) {
        g_auto(GStrv) copies = discard_list_prunable(state_dir, *path);

        if (copies)
            emptied &= prune(*path, copies, emptied ? err : NULL);
        emptied &= tree_remove(*path, emptied ? err : NULL);
    }
    return emptied ||
           error_remedy(
               err, "if that is a mount, unmount it; if it is another user's, delete it with sudo");
}

json_t *task_tidy(const Task *task)
{
    g_autofree char *trash = g_build_filename(task->state_dir, PLACE_TRASH, NULL);
    AUTO_FD lock = open(trash, O_RDONLY | O_CLOEXEC);
    json_t *reply = json_pack("{s:[], s:[]}", "deleted", "kept");
    g_autoptr(Error) trouble = NULL;

    flock(lock, LOCK_EX);
    json_for_item(what, task->question)
        discard(task->state_dir, what, json_object_get(reply, "deleted"));
    if (!empty_trash(task->state_dir, &trouble))
        json_object_set_new(reply, "trouble", json_from_error(trouble));
    json_for_item(what, task->question)
        discard_list_kept(task->state_dir, what, json_object_get(reply, "kept"));
    return reply;
}

static const char *either(const Task *task, const char *key, const char *pools)
{
    const char *asked = json_get_string(task->question, key);

    return asked ? asked : pools;
}

json_t *task_look_up(const Task *task, Error **err)
{
    const char *verb = json_get_string(task->question, "verb");
    g_autofree char *cache = g_build_filename(task->state_dir, PLACE_CACHE, NULL);
    CloudQuery query = {.name = json_get_string(task->question, "name"),
                        .project = either(task, "project", task->pool.cloud.project),
                        .zone = either(task, "zone", task->pool.cloud.zone),
                        .env = task->origin->env,
                        /* A person who asks may just have logged in as somebody else. */
                        .cache_dir = task->job_id ? cache : NULL};

    /* A variable may name a file of credentials by a relative path. */
    g_chdir(task->origin->directory);
    return cloud_ask(g_str_equal(verb, "locate") ? CLOUD_LOCATE
                     : g_str_equal(verb, "list") ? CLOUD_LIST
                                                 : CLOUD_RESOLVE,
                     &query, err);
}
