#include "launch/results.h"

#include "base/tree.h"
#include "base/units.h"
#include "job/places.h"
#include "launch/prerequisites.h"
#include "proto/results.h"

enum {
    /* The slowest link for which the ranks of a gang wait until all have their earlier results. */
    MIN_BYTES_PER_MS = 100,
    /* Devices wait while it is sent, and a job may follow another only to start after it. */
    MAX_FOLLOWED_UNASKED = 1024 * 1024 * 1024,
};

static bool has_directory(const Task *task)
{
    return engine_kind_gives_directory(task->engine, task->spec);
}

bool launch_has_remote_results(const Task *task)
{
    return task->engine->results_limit && (!spec_has_hosts_job_dir(task->spec) ||
                                           has_directory(task) || prerequisites_travel(task));
}

int64_t launch_results_limit(const Task *task)
{
    return task->pool.cluster.results_limit ? task->pool.cluster.results_limit
                                            : task->engine->results_limit;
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
    bool has_earlier =
        task->attempt > 1 || task->spec->fetch_job_dir || task->origin->resumes.job_id;

    if (!has_earlier || !launch_has_remote_results(task))
        return 0;

    g_autofree char *job_dir = launch_results_job_dir(task);
    g_autofree char *copy = launch_results_copy(task);

    return measure(job_dir) + measure(copy);
}

static int64_t measure_followed(char **words)
{
    int64_t size = 0;

    for (; *words; words += 2)
        size += 1 + measure(words[1]);
    return size;
}

GStrv launch_list_followed(const Task *task, char **note)
{
    GStrv words = prerequisites_list_travelling(task);
    int64_t size = measure_followed(words);
    int64_t limit = launch_results_limit(task);

    if (size <=
        (spec_mentions(task->spec, "CHIPQ_AFTER_DIR") ? limit : MIN(limit, MAX_FOLLOWED_UNASKED)))
        return words;

    g_autofree char *much = format_size(size);

    for (char **word = words; *word; word += 2)
        *word[1] = '\0';
    *note = g_strdup_printf(
        "the directories of the jobs that it follows have %s, so $CHIPQ_AFTER_DIRS are empty; %s",
        much,
        size > limit ? "raise the pool's results_limit, or give those jobs a --job-dir on its hosts"
                     : "they are sent to a job whose command or --env names CHIPQ_AFTER_DIR");
    return words;
}

int64_t launch_measure_arrivals(const Task *task)
{
    g_autofree char *note = NULL;
    g_auto(GStrv) followed = launch_list_followed(task, &note);

    return launch_measure_results(task) + measure_followed(followed);
}

void launch_plan_results(const Task *task, ResultRoots roots, const char *followed,
                         int64_t earlier_size, LaunchSpec *launch)
{
    if (!launch_has_remote_results(task))
        return;

    int64_t transfer_ms = earlier_size / MIN_BYTES_PER_MS;
    int64_t queued_ms = transfer_ms * ((launch->hosts - 1) / RESULTS_AT_ONCE) * RESULTS_AT_ONCE;

    launch->results =
        (LaunchResults){{string_copy(spec_has_hosts_job_dir(task->spec) ? NULL : roots.job_dir),
                         string_copy(has_directory(task) ? roots.copy : NULL)},
                        .restore_ms = earlier_size ? task->pool.gather_ms + queued_ms : 0,
                        .keep_ms = task->pool.cluster.keep_results_ms,
                        .followed = string_copy(prerequisites_travel(task) ? followed : NULL)};
    launch->gather_ms += transfer_ms * launch->hosts;
}
