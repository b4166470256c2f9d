#include "engine/directories.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/home.h"
#include "base/tree.h"
#include "engine/links.h"
#include "job/claim.h"
#include "job/mount.h"
#include "job/places.h"
#include "launch/directories.h"

int directories_lock(const ToolContext *tools, Error **err)
{
    g_autofree char *earlier =
        g_strdup_printf("an earlier preparation of job %" PRId64, tools->task->job_id);

    return tool_lock(tools, earlier, err);
}

bool directories_needs_new(const Task *task)
{
    return task->attempt == 1 && place_is_named_by_chipq(task->spec, task->sweep);
}

char *directories_name(const Task *task, int choice)
{
    if (choice == 0)
        return g_strdup(task->job_dir);

    g_autofree char *stamp = place_stamp(task->submitted_ms);
    g_autofree char *suffix =
        choice == 1 ? g_strdup(stamp) : g_strdup_printf("%s-%d", stamp, choice);
    g_autofree char *id = g_strdup_printf("%" PRId64 "%s", task->job_id, suffix);
    GString *name = g_string_new(task->spec->job_dir);

    if (g_string_replace(name, JOB_ID_PLACEHOLDER, id, 0) == 0)
        g_string_append(name, suffix);
    return g_string_free(name, false);
}

/* mkdir() lets one job win, whichever queue or machine the others are on. Sets errno on failure. */
static bool claim(const Task *task, const char *path)
{
    g_autofree char *self =
        g_strdup_printf("%" PRId64 ".%" PRId64, task->job_id, task->submitted_ms);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *holder = claim_holder(task->state_dir, path);

    if (g_strcmp0(holder, self) == 0)
        return true;
    if (g_mkdir_with_parents(parent, 0777) < 0 || mkdir(path, 0777) < 0)
        return false;
    if (claim_add(task->state_dir, path, self))
        return true;

    int error = errno;

    rmdir(path);
    errno = error;
    return false;
}

/* Returns the path; or NULL, with errno set. */
static char *make_job_dir(const Task *task)
{
    for (int choice = 0;; choice++) {
        g_autofree char *path = directories_name(task, choice);

        if (claim(task, path))
            return g_steal_pointer(&path);
        if (errno != EEXIST)
            return NULL;
        if (!directories_needs_new(task))
            return g_mkdir_with_parents(path, 0777) == 0 ? g_steal_pointer(&path) : NULL;
    }
}

bool directories_make_job_dir(const Task *task, Staged *staged, Error **err)
{
    if (!task->spec->job_dir || is_bucket(task->job_dir))
        return true;

    mode_t usual = umask(task->origin->umask);
    g_autofree char *made = make_job_dir(task);

    umask(usual);
    if (!made || (!task->spec->container.user && access(made, W_OK) < 0)) {
        fail_errno(err, "cannot use %s as the --job-dir", task->job_dir);
        return error_remedy(err, "name a directory that you may write to");
    }
    if (!g_str_equal(made, task->job_dir))
        staged->job_dir = g_steal_pointer(&made);
    return true;
}

static bool carry_results(const ToolContext *tools, const char *copy, Error **err)
{
    const Task *task = tools->task;
    const ResumedJob *old = &task->origin->resumes;
    g_autofree char *old_copy = place_of_job(task->state_dir, PLACE_COPIES, old->job_id);

    if (!old->job_id || access(old_copy, F_OK) < 0)
        return true;

    g_autofree char *program = program_find("chipq-archive", err);
    g_autofree char *snapshot =
        old->snapshot ? place_of_snapshot(task->state_dir, old->snapshot) : g_strdup("");
    const char *start = task->origin->copy.start;

    tool_progress(tools, "copying what job %" PRId64 " has written", old->job_id);
    return (program &&
            tool_succeeds(&(Tool){.argv = (const char *[]){program, "carry", snapshot, old_copy,
                                                           old->start ? old->start : "", copy,
                                                           start ? start : "", NULL},
                                  .cancel_fd = tools->cancel_fd},
                          err)) ||
           error_context(err, "cannot take over the results of job %" PRId64, old->job_id);
}

bool directories_resume_at_home(const Task *task, int progress_fd, Error **err)
{
    if (!task->origin->resumes.job_id || task->attempt > 1 || !task->engine->results_limit ||
        !engine_kind_gives_directory(task->engine, task->spec))
        return true;

    g_auto(ToolContext) tools = tool_context_new(task, progress_fd, progress_fd);
    g_autofree char *copy = place_of_job(task->state_dir, PLACE_COPIES, task->job_id);
    AUTO_FD lock = directories_lock(&tools, err);

    return (lock >= 0 && tree_remove(copy, err) && carry_results(&tools, copy, err)) ||
           error_remedy(err, "mend that and retry");
}

/* One that no attempt has used is made anew, since it may be from before a power cut. */
bool directories_unpack(const ToolContext *tools, Error **err)
{
    const Task *task = tools->task;
    g_autofree char *copy = launch_copy(task);

    if (!copy || (task->attempt > 1 && access(copy, F_OK) == 0))
        return true;

    g_autofree char *program = program_find("chipq-archive", err);
    g_autofree char *draft = place_of_unfinished_copy(task->state_dir, task->job_id);
    g_autofree char *limit = g_strdup_printf("%" PRId64, task->pool.snapshot_limit);
    g_autofree char *snapshot = place_of_snapshot(task->state_dir, task->origin->snapshot);

    tool_progress(tools, "unpacking its copy of %s", task->spec->working_dir);
    if (program && tree_remove(copy, err) && tree_remove(draft, err) &&
        tool_succeeds(
            &(Tool){.argv = (const char *[]){program, "unpack", limit, snapshot, draft, NULL},
                    .cancel_fd = tools->cancel_fd},
            err) &&
        carry_results(tools, draft, err) && links_add(tools, draft, err) &&
        (rename(draft, copy) == 0 || fail_errno(err, "cannot rename %s", draft)))
        return true;
    tree_remove(draft, NULL);
    error_remedy(err, "mend that and retry, or submit it again");
    return error_context(err, "cannot unpack its --working-dir");
}
