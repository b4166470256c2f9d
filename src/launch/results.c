#include "launch/results.h"

#include "base/tree.h"
#include "job/places.h"
#include "proto/results.h"

enum {
    /* The slowest link for which the ranks of a gang wait until all have their earlier results. */
    MIN_BYTES_PER_MS = 100
};

static bool has_directory(const Task *task)
{
    return engine_kind_gives_directory(task->engine, task->spec);
}

bool launch_has_remote_results(const Task *task)
{
    return task->engine->results_limit &&
           (!spec_has_hosts_job_dir(task->spec) || has_directory(task));
}

char *launch_results_job_dir(const Task *task)
{
    return g_strdup(spec_has_hosts_job_dir(task->spec) ? "" : task->job_dir);
}

char *launch_results_copy(const Task *task)
{
    return has_directory(task) ? place_of_job(task->state_dir, PLACE_COPIES, task->job_id)
                               : g_strdup("");
}

static int64_t measure(const char *root)
{
    g_autoptr(FTS) walk = *root ? tree_walk(root, FTS_COMFOLLOW) : NULL;
    int64_t size = 0;

    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_level > 0)
            size += 1 + (entry->fts_info == FTS_F ? entry->fts_statp->st_size : 0);
    return size;
}

int64_t launch_measure_results(const Task *task)
{
    if ((task->attempt <= 1 && !task->spec->fetch_job_dir) || !launch_has_remote_results(task))
        return 0;

    g_autofree char *job_dir = launch_results_job_dir(task);
    g_autofree char *copy = launch_results_copy(task);

    return measure(job_dir) + measure(copy);
}

void launch_plan_results(const Task *task, ResultRoots roots, int64_t earlier_size,
                         LaunchSpec *launch)
{
    if (!launch_has_remote_results(task))
        return;

    int64_t transfer_ms = earlier_size / MIN_BYTES_PER_MS;
    int64_t queued_ms = transfer_ms * ((launch->hosts - 1) / RESULTS_AT_ONCE) * RESULTS_AT_ONCE;

    launch->results =
        (LaunchResults){{string_copy(spec_has_hosts_job_dir(task->spec) ? NULL : roots.job_dir),
                         string_copy(has_directory(task) ? roots.copy : NULL)},
                        .restore_ms = earlier_size ? task->pool.gather_ms + queued_ms : 0,
                        .keep_ms = task->pool.cluster.keep_results_ms};
    launch->gather_ms += transfer_ms * launch->hosts;
}
