#include "server/core/prerequisites.h"

#include <string.h>

#include "job/mount.h"
#include "queue/sched/capacity.h"
#include "queue/store/results.h"

enum {
    MAX_PREREQUISITES = 1024,
    /* Linux allows a variable 128 KiB. */
    MAX_DIRS_SIZE = 100 * 1024,
};

typedef struct {
    Store *store;
    const Job *follower;
    const Task *task;
    json_t *list;
    GHashTable *seen;
    size_t dirs_size;
} PrerequisiteList;

static char *find_dir(const PrerequisiteList *all, const Job *job, int64_t id)
{
    if (!job || job->owner != all->follower->owner)
        return g_strdup("");
    return job->is_removed ? results_removed_dir(all->store, job, id, all->task->state_dir)
                           : job_results(job, all->task->state_dir);
}

static bool travels(const PrerequisiteList *all, const Job *job, const char *dir)
{
    if (!all->task->engine->results_limit || !job || !*dir || is_url(dir))
        return false;
    return job->is_removed
               ? g_str_has_prefix(dir, all->task->state_dir)
               : !spec_has_hosts_job_dir(job->spec) ||
                     g_strcmp0(pool_of_need(job->need), pool_of_need(all->follower->need)) != 0;
}

static Job *load_even_if_removed(Store *store, int64_t id)
{
    Job *job = store_load(store, id);

    return job ? job : results_load_removed(store, id);
}

/* These return false once there are too many. */
static bool add_job(PrerequisiteList *all, const Job *job, int64_t id)
{
    if (!g_hash_table_add(all->seen, g_memdup2(&id, sizeof id)))
        return true;

    g_autofree char *dir = find_dir(all, job, id);
    const char *state = job && !job->is_removed ? state_name(job->state) : "removed";

    all->dirs_size += strlen(dir) + 1;
    json_array_append_new(all->list,
                          json_pack("{s:I, s:s, s:o, s:b}", "id", (json_int_t)id, "state", state,
                                    "dir", json_bytes(dir), "travels", travels(all, job, dir)));
    return json_array_size(all->list) <= MAX_PREREQUISITES && all->dirs_size <= MAX_DIRS_SIZE;
}

static bool add_members(PrerequisiteList *all, const Job *sweep)
{
    bool has_room = sweep->members <= MAX_PREREQUISITES;

    for (int64_t id = sweep->id + 1; has_room && id <= sweep->id + sweep->members; id++) {
        g_autoptr(Job) member = load_even_if_removed(all->store, id);

        has_room = add_job(all, member, id);
    }
    return has_room;
}

static bool add_each(PrerequisiteList *all, char **ids)
{
    for (; ids && *ids; ids++) {
        int64_t id = g_ascii_strtoll(*ids, NULL, 10);
        g_autoptr(Job) job = load_even_if_removed(all->store, id);

        if (!(job && job->id == id && job->members ? add_members(all, job) : add_job(all, job, id)))
            return false;
    }
    return true;
}

bool prerequisites_add(Task *task, Store *store, const Job *job, Error **err)
{
    g_autoptr(Job) sweep = job->sweep ? store_load(store, job->sweep) : NULL;
    const Spec *spec = sweep ? sweep->spec : job->spec;

    if (!spec->after && !spec->after_any)
        return true;

    g_autoptr(json_t) list = json_array();
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    PrerequisiteList all = {store, job, task, list, .seen = seen};

    if (add_each(&all, spec->after) && add_each(&all, spec->after_any))
        task->prerequisites = g_steal_pointer(&list);
    /* A shell would take a missing variable for an empty list, and succeed. */
    if (task->prerequisites || !spec_mentions(job->spec, "CHIPQ_AFTER_"))
        return true;
    fail(err, ERROR_TOO_LARGE,
         "it follows too many jobs for the variables CHIPQ_AFTER_*, which hold %d, and %d KiB of "
         "paths",
         MAX_PREREQUISITES, MAX_DIRS_SIZE / 1024);
    return error_remedy(
        err, "give those jobs one --job-dir, and have this one read the folders in that");
}
