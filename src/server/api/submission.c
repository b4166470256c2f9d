#include "server/api/submission.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#include "base/tree.h"
#include "job/fields.h"
#include "job/gpu_choice.h"
#include "job/grid.h"
#include "job/job_dir.h"
#include "job/mount.h"
#include "job/places.h"
#include "job/shell.h"
#include "job/tpu.h"
#include "job/validate.h"
#include "job/visibility.h"
#include "queue/queue.h"
#include "queue/store/results.h"
#include "server/api/host_wait.h"
#include "server/api/slices.h"
#include "server/core/schedule.h"
#include "server/core/users.h"
#include "server/services/device_monitor.h"

enum {
    /* Whatever the limit on the stack. */
    MAX_EXEC_SIZE = 6 * 1024 * 1024
};

void submission_clear(JobSubmission *submission)
{
    g_clear_pointer(&submission->spec, spec_free);
    g_clear_pointer(&submission->origin, origin_free);
    g_clear_pointer(&submission->need, resources_free);
    g_clear_pointer(&submission->idle, allocator_free);
    g_strfreev(submission->values);
    assignment_clear(&submission->given);
    g_free(submission->taken_job_dir);
}

static bool check_no_env_file(const Spec *spec, Error **err)
{
    if (!spec->env_files)
        return true;
    fail(err, ERROR_INVALID, "env_file is read by the chipq command, and not by the server");
    return error_remedy(err, "send the variables in origin.env, and their names in secret");
}

/* The daemon opens a log for each rank. */
static bool check_gang_size(const Spec *spec, Error **err)
{
    unsigned most = server_file_limit() / 4;

    if (spec->hosts <= most)
        return true;
    fail(err, ERROR_TOO_LARGE, "the server's limit on open files allows %u hosts at most", most);
    return error_remedy(err, "raise `ulimit -Hn`, then run `chipq server stop` and submit again");
}

static size_t total_size(char **strings)
{
    size_t size = 0;

    for (; strings && *strings; strings++)
        size += strlen(*strings) + 1;
    return size;
}

static bool check_exec_size(const Spec *spec, Error **err)
{
    size_t size = total_size(spec->command) + total_size(spec->env);

    if (size <= MAX_EXEC_SIZE)
        return true;
    fail(err, ERROR_TOO_LARGE,
         "the command and its variables take %zu bytes, and Linux never allows more than %d MiB",
         size, MAX_EXEC_SIZE >> 20);
    return error_remedy(err, "put the text in a file");
}

static bool check_queue_length(const Server *server, const Spec *spec, Error **err)
{
    g_autoptr(SweepGrid) grid = spec->sweep ? grid_parse(spec->sweep, NULL) : NULL;
    int64_t length = job_count_unfinished(server->store) + (grid ? grid->size : 1);

    if (length <= server->config->queue_limit)
        return true;
    fail(err, ERROR_TOO_LARGE,
         "the queue would have %" PRId64 " unfinished jobs, and its queue_limit is %" PRId64,
         length, server->config->queue_limit);
    return error_remedy(err, "let some end or stop them, or raise queue_limit in %s",
                        server->home->config_file);
}

/* What is known of a TPU is kept once for all jobs, so one user's word would reach another's. */
static bool check_unshared_tpu(const Server *server, const JobSubmission *submission, Error **err)
{
    if (!server->home->shared_dir ||
        (!submission->spec->tpu_name && !submission->pool->settings.cluster.tpu_name))
        return true;
    fail(err, ERROR_INVALID, "a shared queue does not look after a named TPU");
    return error_remedy(err, "set CHIPQ_HOME for a queue of your own");
}

/* Chips that are merely counted are the job's own to share out. */
static bool check_tpu_ranks(const JobSubmission *submission, Error **err)
{
    const Capacity *chips = allocator_capacity(submission->idle, "tpu");

    return submission->pool->engine->is_remote || !chips || chips->configured ||
           tpu_check_local_ranks(submission->spec, err);
}

/* A path that has been made absolute must still be valid, or the job could never be read back. */
static bool anchor(Spec *spec, const Origin *origin, uid_t owner, Error **err)
{
    if (!spec_needs_staging(spec) && !spec->conda_env)
        return true;

    const char *home = g_environ_getenv(origin->env, "HOME");
    const struct passwd *account = home && *home == '/' ? NULL : getpwuid(owner);

    spec_expand_home(spec, account ? account->pw_dir : home ? home : origin->directory);
    spec_anchor(spec, origin->directory);

    g_autoptr(json_t) stored = spec_to_brief_json(spec);
    g_autoptr(Spec) read_back = spec_from_json(stored, err);

    return read_back != NULL;
}

/*
 * An ssh pool's hosts need share no disk with this machine, so a path beside the user's code or in
 * their home means one here. The code's own directory would take its keys and its history along.
 */
static void keep_job_dir_here(const JobSubmission *submission)
{
    Spec *spec = submission->spec;
    const char *const roots[] = {submission->origin->directory,
                                 g_environ_getenv(submission->origin->env, "HOME")};

    if (!submission->pool->engine->has_nodes || !spec->job_dir || is_url(spec->job_dir) ||
        path_within(spec->job_dir, roots[0]))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++)
        spec->fetch_job_dir |=
            roots[i] && !g_str_equal(roots[i], "/") && path_within(roots[i], spec->job_dir);
}

static bool check_links_lead_somewhere(const JobSubmission *submission, Error **err)
{
    if (!submission->origin->copy.has_links ||
        (has_submitters_files(submission->pool) && !submission->spec->container.image))
        return true;
    fail(err, ERROR_CONFLICT, "its copy of the code has links to this machine's files, which %s",
         submission->spec->container.image ? "a container lacks" : "that pool lacks");
    return error_remedy(err, "take a new copy, with `chipq rerun` and --code current");
}

/* Members go by their index, which the members of another sweep have too. */
static void part_from_earlier_sweep(Server *server, JobSubmission *submission)
{
    Spec *spec = submission->spec;

    if (!spec->sweep || !spec->job_dir || strstr(spec->job_dir, JOB_ID_PLACEHOLDER) ||
        !results_has_sweep_dir(server->store, spec->job_dir))
        return;

    bool has_parameters = job_dir_has_parameters(spec->job_dir);
    g_autofree char *stamp = place_stamp(wall_clock_ms());

    /* Where chipq makes the directories, it sees for itself which are taken. */
    if (has_parameters && !(submission->pool->engine->is_remote && spec_has_hosts_job_dir(spec)))
        return;
    submission->taken_job_dir = spec->job_dir;
    spec->job_dir = has_parameters ? g_strconcat(spec->job_dir, "-" JOB_ID_PLACEHOLDER, stamp, NULL)
                                   : place_for_each_job(spec->job_dir);
}

bool submission_check_input(const JobSubmission *submission, Error **err)
{
    const Spec *spec = submission->spec;
    const char *input = submission->origin->input;
    g_autofree char *script = spec->shell ? spec_command_line(spec) : NULL;
    g_auto(GStrv) words = script ? shell_literal_words(script) : NULL;

    if (input && strlen(input) / 4 * 3 > ORIGIN_MAX_INPUT + 2)
        return fail(err, ERROR_TOO_LARGE, "origin: the input is larger than %d MiB",
                    ORIGIN_MAX_INPUT >> 20);
    return (input && *input) || spec->tty || (script && !words) ||
           command_check_not_bare(words ? words : spec->command, err);
}

bool submission_check_snapshot(const Server *server, const JobSubmission *submission, Error **err)
{
    const char *key = submission->origin->snapshot;
    g_autofree char *path = home_path(server->home, PLACE_SNAPSHOTS "/%s", key ? key : "");

    if (!key != !submission->spec->working_dir || (key && !snapshot_is_key(key)))
        return fail(err, ERROR_INVALID,
                    "working_dir and the origin's snapshot, from PUT /v1/snapshots, go together");
    /* On a shared queue each upload has a key of its own, so no other job's removal can take it. */
    if (!key || server->home->shared_dir || access(path, F_OK) == 0)
        return true;
    fail(err, ERROR_BUSY, "its snapshot is no longer stored");
    return error_remedy(err, "upload it again");
}

/* Checks that its engine can run the job, and fills in the spec's pool and job directory. */
static const PoolConfig *choose_pool(const Config *config, Spec *spec, Error **err)
{
    const PoolConfig *pool =
        spec->pool ? config_find_pool(config, spec->pool, err) : config->default_pool;

    if (!pool)
        return NULL;
    if (!spec->job_dir && pool->job_dir)
        spec->job_dir = place_for_each_job(pool->job_dir);
    if (!spec->pool && pool->engine->is_remote)
        spec->pool = g_strdup(pool->name);
    return engine_kind_accepts(pool->engine, spec, pool->settings.container_runtime, err) ? pool
                                                                                          : NULL;
}

static Resources *need_in_pool(const PoolConfig *pool, const Spec *spec)
{
    Resources *need = pool->engine->is_remote ? pool_slot_new(pool->name) : spec_need(spec);

    if (spec->tpu_name)
        need_add_tpu(need, spec);
    if (pool->engine->has_nodes) {
        g_autoptr(Resources) each = spec_need_of_host(spec);

        resources_set_hosts(need, &(HostNeed){spec->hosts, each, .pinned = spec->nodes});
    }
    return need;
}

static void place_tpu(Spec *spec, const CloudSettings *pool, const json_t *location)
{
    if (spec->tpu_name && !spec->project)
        spec->project =
            g_strdup(pool->project ? pool->project : json_get_string(location, "project"));
    if (spec->tpu_name && !spec->zone)
        spec->zone = g_strdup(pool->zone ? pool->zone : json_get_string(location, "zone"));
}

static bool refuse_list(const Visibility *visibility, const char *fault, Error **err)
{
    fail(err, ERROR_INVALID, "your environment has %s, which names %s", visibility->assignment,
         fault);
    return error_remedy(err, "to let chipq choose, run `unset %s` and submit again",
                        visibility->name);
}

/* Leaves it 0 if they may have any. */
static bool find_cards(const Capacity *capacity, const Visibility *visibility, uint64_t *cards,
                       Error **err)
{
    uint64_t listed = 0;
    uint64_t unlisted = 0;

    for (guint i = 0; i < capacity->devices->len; i++) {
        const Device *gpu = capacity->devices->pdata[i];

        *(visibility_includes(visibility, gpu) ? &listed : &unlisted) |=
            device_bit(gpu->index % MAX_DEVICES);
    }
    if (!listed)
        return refuse_list(visibility, "none of the queue's GPUs", err);
    if (listed & unlisted)
        return refuse_list(visibility, "only some of a card's MIG slices", err);
    *cards = unlisted ? listed : 0;
    return true;
}

/* If there are too few for one on each host, asking for that gets the refusal that says so. */
static void count_all(Spec *spec, Resources *need, const Capacity *capacity)
{
    DeviceSet suitable = capacity_suitable(capacity, resources_find(need, "gpu"));
    int64_t count = capacity->configured ? capacity->total / AMOUNT_ONE : device_count(suitable);
    int64_t each = MAX(count / spec->hosts, 1) * AMOUNT_ONE;

    spec->all_gpus = false;
    resources_set(spec->resources, "gpu", each);
    resources_set(need, "gpu", each * spec->hosts);
}

static bool refuse_model(const Spec *spec, const char *cure, Error **err)
{
    fail(err, ERROR_INVALID, "the GPUs here are only counted, so chipq cannot tell which is a %s",
         spec->gpu_model);
    return error_remedy(err, "leave the model out, or have them found: %s", cure);
}

/*
 * For the local pool. It counts `--gpus all` into the spec and the need, and keeps the need to the
 * model, and to the cards that the submitter's CUDA_VISIBLE_DEVICES has.
 */
static bool settle_gpus(const Monitor *monitor, const Allocator *idle, char **env, Spec *spec,
                        Resources *need, Error **err)
{
    const Capacity *capacity = allocator_capacity(idle, "gpu");
    const char *kind = json_get_string(idle->inventory->kinds, "gpu");
    g_auto(Visibility) visibility = visibility_read(kind, env);
    uint64_t cards = 0;

    if (!resources_find(need, "gpu"))
        return true;
    if (capacity && capacity->configured && spec->gpu_model)
        return refuse_model(spec, "chipq server start --resource gpu=auto", err);
    /* These cannot be left until the driver has answered. */
    if (!capacity &&
        (spec->all_gpus || visibility.entries ||
         (spec->hosts > 1 && resources_get(spec->resources, "gpu") % AMOUNT_ONE)) &&
        !monitor_check(monitor, "gpu", err))
        return false;
    if (capacity && !capacity->configured && !find_cards(capacity, &visibility, &cards, err))
        return false;
    /* A process can use only one slice of a split card. */
    resources_restrict(need, "gpu", spec->gpu_model, cards,
                       spec->all_gpus || resources_get(spec->resources, "gpu") > AMOUNT_ONE);
    if (capacity && spec->all_gpus)
        count_all(spec, need, capacity);
    return true;
}

static int compare_falling(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

/* The most that it could have on each of its hosts; or -1 if too few have told what they have. */
static int count_most_gpus(const GPtrArray *hosts, const HostNeed *need, bool counts_those_down)
{
    g_autoptr(GArray) counts = g_array_new(false, false, sizeof(int));

    for (guint i = 0; i < hosts->len; i++) {
        const PoolHost *host = hosts->pdata[i];
        const Capacity *gpus = allocator_capacity(host->allocator, "gpu");
        int count =
            gpus ? device_count(capacity_suitable(gpus, resources_find(need->each, "gpu"))) : 0;

        if (!host->node->inventory && !host->trouble)
            return -1;
        if (host->node->inventory && (!host->trouble || counts_those_down))
            g_array_append_val(counts, count);
    }
    g_array_sort(counts, compare_falling);
    return counts->len < need->count ? -1 : g_array_index(counts, int, need->count - 1);
}

/* Hosts that are down count only if the job could not do without them. */
static bool count_all_on_hosts(const HostPool *pool, const HostNeed *need, int *each, Error **err)
{
    g_autoptr(GPtrArray) hosts = pool ? host_pool_list(pool, need) : NULL;

    /* The check of its fit tells of that. */
    if (hosts && hosts->len < need->count)
        return true;
    *each = hosts ? count_most_gpus(hosts, need, false) : -1;
    if (hosts && *each < 1)
        *each = count_most_gpus(hosts, need, true);
    if (*each >= 0)
        return true;
    fail(err, ERROR_INVALID, "--gpus all cannot be counted until the pool's hosts have answered");
    return error_remedy(err, "see `chipq status`, and submit again; or give a number");
}

/* As settle_gpus(), for a pool with hosts. The submitter's variables say nothing of their cards. */
static bool settle_gpus_of_hosts(JobSubmission *submission, Error **err)
{
    Spec *spec = submission->spec;
    const HostNeed *need = submission->need->hosts;
    const Resource *counted = resources_find(submission->pool->counts, "gpu");
    int all = counted ? (int)(counted->amount / AMOUNT_ONE) : 0;

    if (!resources_find(need->each, "gpu"))
        return true;
    if (counted && spec->gpu_model)
        return refuse_model(spec, "take gpu out of the pool's resources in config.yaml", err);
    resources_restrict(need->each, "gpu", spec->gpu_model, 0,
                       spec->all_gpus || resources_get(need->each, "gpu") > AMOUNT_ONE);
    if (!spec->all_gpus)
        return true;
    if (!counted && !count_all_on_hosts(allocator_hosts(submission->idle, submission->pool->name),
                                        need, &all, err))
        return false;
    spec->all_gpus = false;
    resources_set(spec->resources, "gpu", MAX(all, 1) * AMOUNT_ONE);
    resources_set(need->each, "gpu", MAX(all, 1) * AMOUNT_ONE);
    return true;
}

/* On a login node, having the devices merely counted would lead to training there. Returns false.
 */
static bool suggest_cluster(const Config *config, const JobSubmission *submission, Error **err)
{
    static const char *const devices[] = {"gpu", "tpu", "ipu"};
    const PoolConfig *cluster = NULL;

    for (guint i = 0; i < config->pools->len && !cluster; i++)
        if (((PoolConfig *)config->pools->pdata[i])->engine->is_remote)
            cluster = config->pools->pdata[i];
    for (size_t i = 0; cluster && !submission->spec->pool && i < G_N_ELEMENTS(devices); i++) {
        const char *problem = inventory_why_fewer(submission->idle->inventory, devices[i]);

        if (resources_find(submission->need, devices[i]) &&
            !allocator_capacity(submission->idle, devices[i]))
            error_remedy(err,
                         "to run it on the %s %s, add --pool %s, or put `default_pool: %s` "
                         "in config.yaml%s%s",
                         cluster->engine->name, cluster->engine->has_nodes ? "hosts" : "cluster",
                         cluster->name, cluster->name, problem ? "; as for this machine: " : "",
                         problem ? problem : "");
    }
    return false;
}

/* While a driver has never answered, nobody knows that the job cannot fit, so it may wait. */
static bool check_fit(const Call *call, JobSubmission *submission, Error **err)
{
    if (submission->need->hosts)
        return settle_gpus_of_hosts(submission, err) &&
               allocator_could_fit(submission->idle, submission->need, 1, err);
    if (!settle_gpus(call->api->services.monitor, submission->idle, submission->origin->env,
                     submission->spec, submission->need, err))
        return false;

    g_autoptr(Allocator) hopeful = call->scanned ? allocator_copy(submission->idle) : NULL;

    if (hopeful)
        monitor_mark(call->api->services.monitor, hopeful);
    return allocator_could_fit(hopeful ? hopeful : submission->idle, submission->need,
                               submission->spec->hosts, err) ||
           suggest_cluster(call->server->config, submission, err);
}

/* Then any number names one of its own. A server in an allocation has left some out. */
static bool has_all_gpus(const JobSubmission *submission, const Capacity *gpus)
{
    return resources_get(submission->spec->resources, "gpu") >= gpus->total &&
           !json_has(submission->idle->inventory->notes, "gpu");
}

/* A container has only the job's GPUs, numbered from 0, unless it is given the host's /dev. */
static bool could_reach_others_gpus(const JobSubmission *submission)
{
    const Spec *spec = submission->spec;
    const Capacity *gpus = allocator_capacity(submission->idle, "gpu");

    if (spec->container.image && !container_is_privileged(&spec->container) &&
        !runtime_is_apptainer(submission->pool->settings.container_runtime))
        return false;
    if (submission->pool->engine->is_remote)
        return true;
    return gpus ? gpus->devices->len > 0 && !has_all_gpus(submission, gpus)
                : json_has(submission->idle->inventory->kinds, "gpu");
}

bool submission_admit(const Call *call, JobSubmission *submission, Error **err)
{
    Server *server = call->server;
    const json_t *body = call->request->body;
    Spec *spec = submission->spec;
    bool names_job_dir = spec->job_dir != NULL;

    submission->owner = call_user(call);
    if (!check_may_run(server, submission->owner, err) || !spec_complete(spec, err) ||
        !check_no_env_file(spec, err) || !check_exec_size(spec, err) ||
        !server_reload_config(server, err) ||
        (!submission->is_update && !check_queue_length(server, spec, err)) ||
        !(submission->pool = choose_pool(server->config, spec, err)) ||
        !nodes_check_served(server, submission->pool, err) ||
        !check_unshared_tpu(server, submission, err) ||
        (spec->priority > 0 && !call_may_raise_priority(call, err)) ||
        !queue_resolve_after(server->store, spec, submission->owner, err) ||
        (!submission->origin &&
         !(submission->origin = origin_from_json(json_object_get(body, "origin"), err))) ||
        !spec_find_secrets(spec, submission->origin->env, err) ||
        !anchor(spec, submission->origin, submission->owner, err) ||
        !slice_admit_job(call, submission->pool, submission->origin, spec, err) ||
        !check_gang_size(spec, err) || !check_links_lead_somewhere(submission, err))
        return false;
    if (names_job_dir)
        keep_job_dir_here(submission);
    if (!submission->is_update)
        part_from_earlier_sweep(server, submission);
    place_tpu(spec, &submission->pool->settings.cloud, call->location);
    submission->need = need_in_pool(submission->pool, spec);
    submission->idle = schedule_idle_allocator(server);
    schedule_add_idle_hosts(server, submission->idle, submission->pool->name);
    if (spec->tpu_name)
        allocator_add_tpu(submission->idle, tpu_of_need(submission->need));
    if (check_fit(call, submission, call->scanned ? err : NULL))
        return check_tpu_ranks(submission, err) &&
               (!could_reach_others_gpus(submission) || spec_check_no_gpu_choice(spec, err)) &&
               hosts_are_known(call, submission->pool, submission->need, submission->origin);
    /* A driver may have been loaded since the last look. */
    if (!call->scanned && submission->pool->engine->has_nodes)
        call_again_after_node_scan(call, submission->pool, true);
    else if (!call->scanned)
        call_again_after_host_scan(call);
    return false;
}

bool submission_read(const Call *call, JobSubmission *submission, Error **err)
{
    submission->spec = spec_from_json(json_object_get(call->request->body, "spec"), err);
    return submission->spec && submission_admit(call, submission, err);
}

bool submission_wants_copy(const Call *call, const JobSubmission *submission)
{
    return submission->pool->engine->needs_copy && !submission->spec->container.image &&
           !submission->spec->working_dir && call_wants(call, "offers_copy");
}

static Job as_job(JobSubmission *submission, int64_t id)
{
    g_auto(GStrv) axes = g_steal_pointer(&submission->spec->sweep);
    g_autoptr(SweepGrid) grid = axes ? grid_parse(axes, NULL) : NULL;
    Job job = {id, submission->owner, .spec = submission->spec, .need = submission->need};

    if (!grid)
        return job;
    job.sweep = job.id++;
    job.values = submission->values = grid_member(grid, 0);
    job_become_member(&job);
    return job;
}

static void forget_outsiders(const Allocator *allocator)
{
    for (guint i = 0; i < allocator->capacities->len; i++)
        ((Capacity *)allocator->capacities->pdata[i])->outside = 0;
}

JobTask submission_task(const Server *server, JobSubmission *submission, TaskKind kind, int64_t id)
{
    const Job job = as_job(submission, id);
    JobTask task = job_task_new(server, kind, &job, 1);
    const HostPool *pool = allocator_hosts(submission->idle, submission->pool->name);

    forget_outsiders(submission->idle);
    for (guint i = 0; pool && i < pool->count; i++)
        forget_outsiders(pool->hosts[i].allocator);
    scheduler_has_room(submission->idle, &(PendingJob){.need = submission->need},
                       &submission->given);
    job_task_add_devices(&task, submission->idle, submission->need, &submission->given);
    task.origin = g_steal_pointer(&submission->origin);
    return task;
}
