#include "engine/backends/ssh/plan.h"

#include <inttypes.h>

#include "job/places.h"
#include "launch/node.h"

Workspace workspace_new(const Task *task, const char *spool)
{
    g_autofree char *root = g_path_get_dirname(spool);
    char *path = g_strdup_printf("%s/%" PRId64, root, task->job_id);

    return (Workspace){path, is_bucket(task->job_dir) ? NULL : node_job_dir(task, path),
                       task->spec->working_dir ? place_of_job(path, PLACE_COPIES, task->job_id)
                                               : NULL};
}

void workspace_clear(Workspace *workspace)
{
    g_free(workspace->path);
    g_free(workspace->job_dir);
    g_free(workspace->copy);
}

/* A job has the variables of a login to its host, but for those that would not outlast that. */
static NodeTask *make_node_task(const Task *task, const Workspace *workspace)
{
    static const char *const dropped[] = {
        "SSH_", "XDG_SESSION_", "PWD=", "OLDPWD=", "SHLVL=", "PS1=", "_=", NULL};

    return node_task_new(task, (NodeSite){workspace->path, .dropped = dropped});
}

json_t *plan_describe(const Task *task, const char *spool)
{
    g_auto(Workspace) workspace = workspace_new(task, spool);
    g_autoptr(NodeTask) node = make_node_task(task, &workspace);

    return json_pack("{s:s, s:o}", "inherits", "the host's", "ranks", node_task_describe(node));
}

void plan_start(ClusterRun *cluster)
{
    const Task *task = cluster->run->task;
    const Node *first = task->nodes->pdata[0];
    SshJob *job = cluster->data;
    g_auto(Workspace) workspace = workspace_new(task, cluster->directory);
    g_autoptr(NodeTask) node = make_node_task(task, &workspace);

    for (SshRank *rank = job->ranks; rank < job->ranks + job->nodes->len; rank++) {
        AUTO_BUFFER launch = node_task_encode(node, rank->rank);
        AUTO_BUFFER line = {0};

        line_printf(&line,
                    "start size=%" PRId64
                    " workspace=%s job_dir=%s copy=%s snapshot=%s rank0=%s host=%s",
                    (int64_t)launch.len, workspace.path, workspace.job_dir, workspace.copy,
                    workspace.copy ? task->origin->snapshot : NULL,
                    first->address ? first->address : first->name, rank->node->name);
        rank_start(rank, line.data, &launch);
    }
}
