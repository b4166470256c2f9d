#include "server/services/tpu_recovery.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/channel.h"
#include "base/tail.h"
#include "base/text.h"
#include "job/places.h"
#include "rt/backoff.h"
#include "server/core/dispatch.h"
#include "server/core/files.h"
#include "server/core/tasks.h"

enum {
    MAX_PAUSE_MS = 10 * 60 * 1000,
    LAST_LINES = 5,
};

/* The worker keeps it locked for as long as the script runs. */
static bool is_log_locked(const TpuRecovery *recovery)
{
    AUTO_FD fd = open(recovery->log, O_RDONLY | O_CLOEXEC);

    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

TpuRecovery *recovery_new(Server *server, const char *key)
{
    TpuRecovery *recovery = g_new(TpuRecovery, 1);
    const char *kind = pool_of_capacity(key) ? "pool" : "tpu";

    *recovery = (TpuRecovery){
        server, home_path(server->home, PLACE_RECOVERY "/%s.%s.log", kind, key + 1),
        .last_seen_file = g_strdup_printf(PLACE_RECOVERY "/%s.%s.json", kind, key + 1),
        .is_for_pool = pool_of_capacity(key) != NULL};

    g_autofree char *last_seen = home_path(server->home, "%s", recovery->last_seen_file);

    recovery->last_seen = json_load_file(last_seen, 0, NULL);
    recovery->is_left_running = is_log_locked(recovery);
    return recovery;
}

void recovery_free(TpuRecovery *recovery)
{
    json_decref(recovery->last_seen);
    g_free(recovery->last_seen_file);
    g_free(recovery->result);
    g_free(recovery->log);
    g_free(recovery);
}

/* The first pause lets the API catch up with what the script has done. */
static int64_t due_ms(const TpuRecovery *recovery)
{
    int64_t pause_ms =
        backoff_ms((Backoff){2 * recovery->poll_ms, .max_ms = MAX_PAUSE_MS}, recovery->runs);

    return recovery->runs ? recovery->since_ms + pause_ms : 0;
}

static void note_end(TpuRecovery *recovery, const Error *error)
{
    recovery->is_running = false;
    recovery->since_ms = wall_clock_ms();
    g_free(recovery->result);
    recovery->result = g_strdup(error ? error->message : "it exited with code 0");
}

static void on_reply(json_t *reply G_GNUC_UNUSED, const Error *error, void *data)
{
    TpuRecovery *recovery = data;

    note_end(recovery, error);
    dispatch(recovery->server);
}

void recovery_observe(TpuRecovery *recovery, const json_t *found)
{
    Server *server = recovery->server;

    recovery->is_left_running = !recovery->is_running && is_log_locked(recovery);
    if (!found || json_equal(found, recovery->last_seen))
        return;
    json_decref(recovery->last_seen);
    recovery->last_seen = json_deep_copy(found);

    g_autofree char *text = json_format(found);

    home_save(server->home, recovery->last_seen_file, text, NULL);
}

static GStrv describe(const TpuRecovery *recovery, const Job *job, const char *name,
                      bool is_deleted)
{
    static const char *const keys[] = {"project", "zone", "state", "type", "runtime_version"};
    const CloudSettings *pool = pools_cloud(recovery->server->config, job);
    g_autoptr(GStrvBuilder) variables = g_strv_builder_new();
    g_autoptr(json_t) tpu = json_pack("{s:s*, s:s*}", "project",
                                      recovery->is_for_pool ? pool->project : job->spec->project,
                                      "zone", recovery->is_for_pool ? pool->zone : job->spec->zone);

    json_object_update(tpu, recovery->last_seen);
    if (is_deleted)
        json_object_set_new(tpu, "state", json_string("DELETED"));
    strv_builder_printf(variables, "CHIPQ_TPU_NAME=%s", name);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *suffix = g_ascii_strup(keys[i], -1);
        const char *value = json_get_string(tpu, keys[i]);

        strv_builder_printf(variables, "CHIPQ_TPU_%s=%s", suffix, value ? value : "");
    }
    return g_strv_builder_end(variables);
}

void recovery_pursue(TpuRecovery *recovery, Job *job, const char *name, bool is_deleted)
{
    Server *server = recovery->server;
    const CloudSettings *settings = pools_cloud(server->config, job);

    if (!settings->recover || recovery_is_under_way(recovery) || wall_clock_ms() < due_ms(recovery))
        return;

    g_auto(JobTask) task = job_task_new(server, TASK_RECOVER, job, 0);
    g_auto(GStrv) variables = describe(recovery, job, name, is_deleted);
    g_autoptr(GArray) fds = fd_list_new();
    g_autoptr(Error) error = NULL;

    task.variables = variables;
    recovery->runs++;
    recovery->poll_ms = settings->poll_ms;
    recovery->is_running = true;
    recovery->since_ms = wall_clock_ms();
    if (!job_task_load(&task, server->store, job, &error) ||
        !files_add(fds, recovery->log, &error) ||
        !workers_ask(server->workers, &task, fds, on_reply, recovery, &error))
        note_end(recovery, error);
}

void recovery_forget(TpuRecovery *recovery)
{
    g_autofree char *last_seen = home_path(recovery->server->home, "%s", recovery->last_seen_file);

    if (recovery->last_seen)
        unlink(last_seen);
    g_clear_pointer(&recovery->last_seen, json_decref);
}

bool recovery_is_under_way(const TpuRecovery *recovery)
{
    return recovery->is_running || recovery->is_left_running;
}

void recovery_explain(const TpuRecovery *recovery, Explanation *why)
{
    if (recovery->runs == 0 && !recovery->is_left_running)
        return;

    g_autofree char *age = format_duration(MAX(wall_clock_ms() - recovery->since_ms, 0));
    g_autofree char *wait = format_duration(MAX(due_ms(recovery) - wall_clock_ms(), 0));
    g_auto(GStrv) lines = tail_lines(recovery->log, LAST_LINES);

    if (recovery->is_left_running)
        explanation_add_detail(why, "recover: a try from before the server's restart still runs");
    else if (recovery->is_running)
        explanation_add_detail(why, "recover: try %d has been running for %s", recovery->runs, age);
    else
        explanation_add_detail(why, "recover: try %d ended %s ago, and %s; the next is due in %s",
                               recovery->runs, age, recovery->result, wait);
    for (char **line = lines; *line; line++)
        explanation_add_detail(why, "| %s", *line);
    explanation_add_detail(why, "its log is %s", recovery->log);
}
