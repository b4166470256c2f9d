#include "worker/code_check.h"

#include "base/units.h"
#include "job/places.h"

enum {
    /* The attempt is not watched meanwhile. */
    GIT_TIMEOUT_MS = 10000,
    JUST_STARTED_MS = 60000,
};

/* Returns the path, or NULL. */
static char *keep_patch(const Task *task, const char *patch)
{
    g_autofree char *directory = place_of_job(task->state_dir, PLACE_PATCHES, task->job_id);
    g_autofree char *path = g_strdup_printf("%s/%d.patch", directory, task->attempt);

    return patch && g_mkdir_with_parents(directory, 0700) == 0 &&
                   g_file_set_contents_full(path, patch, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL)
               ? g_steal_pointer(&path)
               : NULL;
}

static void record(const Run *run, const Code *code, bool has_changed)
{
    g_autoptr(json_t) object = code_to_json(code, false);

    json_object_set_new(object, "changed", json_boolean(has_changed));

    g_autofree char *text = json_dumps(object, JSON_COMPACT);

    journal_code(run->journal_fd, text);
}

static void check(const Run *run)
{
    const Task *task = run->task;
    const Code *submitted = &task->origin->code;
    g_auto(GStrv) env = spec_without_secrets(task->spec, task->origin->env);
    g_auto(Code) now = {0};
    g_autoptr(Error) error = NULL;

    if (!code_read(&now, &(Git){env, submitted->root, GIT_TIMEOUT_MS}, submitted, task->queue,
                   &error)) {
        journal_note(run->journal_fd, "cannot tell whether its code is still as submitted: %s",
                     error->message);
        return;
    }

    bool has_changed = now.root != NULL;

    record(run, has_changed ? &now : submitted, has_changed);
    if (!has_changed)
        return;

    g_autofree char *text = code_describe(&now);
    g_autofree char *patch = keep_patch(task, now.patch);

    journal_note(run->journal_fd,
                 "its code has changed since submission: it runs in place, and has got %s%s%s%s; "
                 "--working-dir . would keep the code as submitted",
                 text, patch ? " (kept in " : "", patch ? patch : "", patch ? ")" : "");
}

/* It looks after the start, so that git delays no command. */
bool code_check_once_started(Run *run, bool is_new)
{
    const Task *task = run->task;
    const Journal *journal = &run->journal;

    if (!task->origin || !task->origin->code.root || journal->code)
        return true;
    if (task->spec->working_dir)
        record(run, &task->origin->code, false);
    if (task->spec->working_dir || (task->engine->is_remote && !task->engine->shares_files))
        return true;
    if (engine.backend ? journal->started == 0 : !journal->begun)
        return false;
    /* What was edited long after the start says nothing of what an adopted attempt runs. */
    if (is_new || (engine.backend && wall_clock_ms() - journal->started_ms < JUST_STARTED_MS))
        check(run);
    return true;
}
