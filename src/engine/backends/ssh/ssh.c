/* The ssh engine: chipq has chosen the hosts, and starts an agent on each. */
#include "base/tree.h"
#include "engine/backends/ssh/doctor.h"
#include "engine/backends/ssh/link.h"
#include "engine/backends/ssh/monitor.h"
#include "engine/backends/ssh/plan.h"
#include "engine/backends/ssh/remote_exec.h"
#include "engine/backends/ssh/roster.h"
#include "engine/cluster/remote.h"

static json_t *make_handle(const Task *task)
{
    json_t *handle = remote_new_handle(task, json_object());
    g_autofree char *root = link_root(task);
    g_autofree char *spool = g_build_filename(root, remote_handle_get(handle, "job"), NULL);

    json_object_set_new(handle, "directory", json_text(spool));
    return handle;
}

static json_t *describe(const Task *task, Error **err G_GNUC_UNUSED)
{
    g_autoptr(json_t) handle = make_handle(task);

    return plan_describe(task, json_get_string(handle, "directory"));
}

static bool stage(const Task *task, int progress_fd G_GNUC_UNUSED, Staged *staged, Error **err)
{
    staged->handle = make_handle(task);
    return engine_kind_accepts(&engine_ssh, task->spec, task->pool.container_runtime, err);
}

static bool open_job(ClusterRun *cluster, const json_t *handle, Error **err)
{
    const Task *task = cluster->run->task;
    SshJob *job = cluster->data = g_new(SshJob, 1);
    g_autofree char *root = link_root(task);

    *job = (SshJob){.nodes = handle_get_nodes(handle),
                    .slice = slice_watch_new(task, handle, cluster_wake, cluster)};
    job->ranks = g_new(SshRank, job->nodes->len);
    for (guint i = 0; i < job->nodes->len; i++)
        job->ranks[i] = (SshRank){cluster, (int)i, .node = job->nodes->pdata[i]};
    cluster->directory = json_get_string(handle, "directory");
    return (job->nodes->len == task->spec->hosts && path_within(root, cluster->directory)) ||
           fail(err, ERROR_CONFLICT, "its pool was changed while it waited");
}

static void close_job(ClusterRun *cluster)
{
    g_autofree SshJob *job = cluster->data;

    for (guint i = 0; i < job->nodes->len; i++) {
        rank_clear(&job->ranks[i]);
        g_clear_pointer(&job->ranks[i].trouble, error_free);
    }
    slice_watch_free(job->slice);
    g_free(job->ranks);
    g_ptr_array_unref(job->nodes);
}

/* It is never repeated: to a worker that adopts the attempt, it is live until each host has spoken.
 */
static bool submit(ClusterRun *cluster, Error **err G_GNUC_UNUSED)
{
    cluster->view.may_exist = true;
    plan_start(cluster);
    return true;
}

static bool stop(ClusterRun *cluster, Error **err G_GNUC_UNUSED)
{
    return ((SshJob *)cluster->data)->wants_stop = true;
}

/* An agent deletes its own files once it has been told that all has come. */
static const Backend backend = {
    .open = open_job,
    .close = close_job,
    .exec_prefix = ssh_exec_prefix,
    .observe = ssh_observe,
    .submit = submit,
    .stop = stop,
};

const Engine engine = {
    .name = "ssh",
    .monitor = ssh_monitor_serve,
    .list_nodes = roster_list,
    .describe = describe,
    .doctor = ssh_doctor,
    .stage = stage,
    .backend = &backend,
    CLUSTER_ENGINE_CALLS,
    .remote_exec = ssh_exec_run,
};
