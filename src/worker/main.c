/*
 * A worker does one thing for the daemon that may block or needs the owner's rights, and exits.
 * After a plain attempt it offers to do another.
 * It is started before it is needed, and waits for its task. With arguments, it is the way into
 * a remote rank, which `chipq exec` and `chipq cp` run.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/channel.h"
#include "doctor/doctor.h"
#include "engine/engine.h"
#include "job/places.h"
#include "worker/attempt.h"
#include "worker/extend.h"
#include "worker/measure.h"
#include "worker/read_code.h"
#include "worker/scripts.h"
#include "worker/tasks.h"
#include "worker/version_check.h"

/* What a daemon does for its own user. Whatever needs a place that is missing will say so. */
static void make_places(const Task *task)
{
    places_create(task->state_dir, NULL);
    if (task->kind == TASK_RUN && !task->spec->job_dir)
        mkdir(task->job_dir, 0700);
}

static json_t *list_nodes(const Task *task, Error **err)
{
    g_autoptr(GPtrArray) nodes = engine.list_nodes(task, err);

    return nodes ? json_pack("{s:o}", "nodes", nodes_to_json(nodes)) : NULL;
}

static json_t *carry_out(const Task *task, const GArray *fds, bool *is_fit, Error **err)
{
    if (task->is_shared)
        make_places(task);
    switch (task->kind) {
    case TASK_RUN:
    case TASK_ADOPT:
        *is_fit = attempt_supervise(task, fds, err);
        return NULL;
    case TASK_SCAN_HOST:
        return engine.scan_host(task);
    case TASK_MONITOR:
        engine.monitor(task, WORKER_FD_CHANNEL);
        return NULL;
    case TASK_LIST_NODES:
        return list_nodes(task, err);
    case TASK_DESCRIBE:
        return engine.describe(task, err);
    case TASK_NOTIFY:
        return script_notify(task, g_array_index(fds, int, 0), err) ? json_object() : NULL;
    case TASK_STAGE:
    case TASK_PREFETCH:
        return task_stage(task, g_array_index(fds, int, 0), err);
    case TASK_STORE:
        return task_store(task, g_array_index(fds, int, 0), err);
    case TASK_UNZIP:
        return task_convert(task, g_array_index(fds, int, 0), err);
    case TASK_MERGE:
        return task_convert(task, 0, err);
    case TASK_VALIDATE:
        return engine.validate(task, err) ? json_object() : NULL;
    case TASK_DOCTOR:
        return doctor_run(task, err);
    case TASK_EXTEND:
        return extend_ranks(task, err) ? json_object() : NULL;
    case TASK_READ_CODE:
        return task_read_code(task, err);
    case TASK_TIDY:
        return task_tidy(task);
    case TASK_MEASURE:
        return task_measure(task);
    case TASK_CLOUD:
        return task_look_up(task, err);
    case TASK_RECOVER:
        return script_recover(task, g_array_index(fds, int, 0), err) ? json_object() : NULL;
    }
    g_assert_not_reached();
}

static int remote_exec(char **words)
{
    g_autoptr(Error) error = NULL;
    int code = engine.remote_exec(words, &error);

    if (!error)
        return code;
    g_printerr("chipq: %s\n  hint: %s\n", error->message,
               error->remedy ? error->remedy : "see `chipq why`");
    return EXIT_REFUSED;
}

/* The reply ends with the shutdown, not the exit, which may take longer. */
static void reply(const json_t *answer)
{
    g_autofree char *text = json_format(answer);

    write_fully(WORKER_FD_CHANNEL, text, strlen(text));
    shutdown(WORKER_FD_CHANNEL, SHUT_WR);
}

/* Returns false if the task has failed. Its files are closed by then, and its journal's lock. */
static bool serve(bool *is_fit)
{
    g_autoptr(Error) error = NULL;
    g_autoptr(GArray) fds = fd_list_new();
    g_autoptr(json_t) message = channel_receive(WORKER_FD_CHANNEL, fds, &error);
    g_autoptr(Task) task =
        message && version_check(message, fds, &error) ? task_from_json(message, &error) : NULL;

    g_clear_pointer(&message, json_decref);

    g_autoptr(json_t) answer = task ? carry_out(task, fds, is_fit, &error) : NULL;

    if (error) {
        bool is_unreadable = !task && error->code != ERROR_VERSION_MISMATCH;

        if (is_unreadable)
            error->code = ERROR_WORKER_FAILED;
        /* Nobody may be reading a reply. */
        if (is_unreadable || (task && (task->kind == TASK_RUN || task->kind == TASK_ADOPT)))
            g_printerr("chipq-worker-%s: %s\n", engine.name, error->message);
        answer = json_from_error(error);
    }
    if (answer)
        reply(answer);
    return !error;
}

int main(int argc, char **argv)
{
    if (argc > 1 && engine.remote_exec)
        return remote_exec(argv + 1);
    signal(SIGPIPE, SIG_IGN);
    /* The end of a login session brings it along with SIGTERM, and there is work to do then. */
    signal(SIGHUP, SIG_IGN);
    /* What these libraries would do on first use is done now, while nobody is waiting. */
    json_object_seed(0);
    g_main_context_default();

    for (;;) {
        bool is_fit = false;

        if (!serve(&is_fit))
            return EXIT_FAILURE;
        if (!is_fit || write(WORKER_FD_CHANNEL, &(char){WORKER_FREE}, 1) != 1)
            return EXIT_SUCCESS;
    }
}
