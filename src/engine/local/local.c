/*
 * The local engine: its answer to each call of engine/engine.h. For an attempt it mounts the
 * buckets, and has one of two runners run the inits.
 */
#include "base/tool.h"
#include "cloud/cloud.h"
#include "device/monitor.h"
#include "engine/buckets/buckets.h"
#include "engine/directories.h"
#include "engine/local/doctor.h"
#include "engine/local/job_cgroup.h"
#include "engine/local/preflight.h"
#include "engine/local/runner.h"
#include "facts/capacity.h"
#include "facts/device_claim.h"
#include "job/mount.h"
#include "launch/container.h"
#include "launch/launch.h"
#include "notice/metadata.h"
#include "notice/notice.h"

/* It is asked for until it has been found. Off Google Cloud, not even a program is started. */
static json_t *describe_vm(const Task *task)
{
    g_autofree char *metadata =
        task->tpu_vm ? NULL
                     : metadata_locate(g_getenv(METADATA_VARIABLE), g_getenv("CHIPQ_SYSROOT"));

    return metadata ? cloud_ask(CLOUD_HOST, &(CloudQuery){.env = environ}, NULL)
                    : json_incref(task->tpu_vm);
}

static const char *look_for_notice(const char *metadata)
{
    NoticeWatch *watch = notice_watch_new(metadata);

    notice_await_answers(watch);

    const char *notice = notice_standing(watch);

    notice_watch_free(watch);
    return notice;
}

static json_t *local_scan_machine(const Task *task)
{
    json_t *abilities = json_incref(task->abilities);

    if (!abilities)
        abilities = task->pool.cgroups ? job_cgroup_probe() : json_object();
    return json_pack(
        "{s:{s:I, s:I}, s:o, s:s?, s:o*, s:s*}", "counts", "cpu", (json_int_t)capacity_cpus(),
        "memory", (json_int_t)capacity_memory() * AMOUNT_ONE, "abilities", abilities,
        "memory_limit", job_cgroup_memory_method(abilities), "tpu_vm", describe_vm(task), "notice",
        look_for_notice(json_get_string(task->question, "notice_at")));
}

/* NULL while its ids are for an image that has not been pulled to say. */
static json_t *describe_user(const ContainerUser *user)
{
    if (user->uid == CONTAINER_NO_ID || user->gid == CONTAINER_NO_ID)
        return NULL;

    json_t *groups = json_array();

    for (size_t i = 0; i < user->groups.count; i++)
        json_array_append_new(groups,
                              json_integer(g_ascii_strtoll(user->groups.items[i], NULL, 10)));
    return json_pack("{s:o, s:I, s:I, s:o}", "name", json_text(user->name), "uid",
                     (json_int_t)user->uid, "gid", (json_int_t)user->gid, "groups", groups);
}

static json_t *describe_rank(const Task *task, int rank, Error **err)
{
    AUTO_LAUNCH launch = {0};
    AUTO_STRINGS unused = {0};

    if (!task->spec->container.image) {
        launch_build(task, rank, &launch);
        return launch_to_json(&launch);
    }
    if (!rank_container_build(task, rank, "<name>", "<socket>", &launch, &unused, err))
        return NULL;

    json_t *described = launch_to_json(&launch);

    json_object_set_new(described, "user", describe_user(&launch.container.user));
    return described;
}

/* It pulls nothing and mounts nothing. */
static json_t *local_dry_run(const Task *given, Error **err)
{
    g_auto(ToolContext) tools = tool_context_new(given, 0, 0);
    g_auto(Staged) staged = {0};
    g_autoptr(json_t) ranks = json_array();
    Task task = *given;

    if (given->spec->container.image && !preflight_container(&tools, false, &staged, err))
        return NULL;
    task.staged = staged;
    for (int rank = 0; rank < task.spec->hosts; rank++)
        if (json_array_append_new(ranks, describe_rank(&task, rank, err)) < 0)
            return NULL;
    return json_pack("{s:O, s:o*}", "ranks", ranks, "caveat",
                     staged.caveat ? json_text(staged.caveat) : NULL);
}

static bool check_devices(const ContainerSpec *container, Error **err)
{
    for (char **text = container->devices; text && *text; text++) {
        g_auto(GStrv) parts = g_strsplit(*text, ":", 2);

        if (**text == '/' && access(parts[0], F_OK) < 0) {
            fail_errno(err, "--device %s", parts[0]);
            return error_remedy(err, "check its name, and that its driver is loaded");
        }
    }
    return true;
}

static bool check_directory(const ToolContext *tools, Error **err)
{
    if (!tools->directory || access(tools->directory, X_OK) == 0)
        return true;
    fail_errno(err, "cannot enter %s, where the paths of --docker-arg start", tools->directory);
    return error_remedy(err, "restore the directory and retry, or submit from another");
}

/* Many images have a bare shell as their CMD. */
static bool check_own_command(const Task *task, const Staged *staged, Error **err)
{
    if (!task->spec->container.image || task->spec->command[0] || task->origin->input ||
        task->spec->tty)
        return true;

    AUTO_STRINGS own = container_command(task->spec, &staged->container.image);

    return command_check_not_bare(own.items, err) || error_context(err, "the image's own command");
}

static bool stage_container(const ToolContext *tools, Staged *staged, Error **err)
{
    return !tools->task->spec->container.image || preflight_container(tools, true, staged, err);
}

static bool stage(const ToolContext *tools, Staged *staged, Error **err)
{
    const Task *task = tools->task;
    const ContainerSpec *container = &task->spec->container;
    AUTO_FD lock = directories_lock(tools, err);

    return lock >= 0 && check_directory(tools, err) &&
           mounts_check_sources(container->mounts, err) && check_devices(container, err) &&
           stage_container(tools, staged, err) && check_own_command(task, staged, err) &&
           directories_make_job_dir(task, staged, err) && buckets_check(tools, staged, err) &&
           directories_unpack(tools, err);
}

/* Runtimes and mounters say what was wrong only in words. */
static bool is_outage(const Error *error)
{
    return g_regex_match_simple(
        "cannot connect to the docker daemon|connection (refused|reset)|time ?out|"
        "no such host|temporary failure|unreachable|"
        "too ?many ?requests|unexpected EOF|\\b50[0234] [A-Z]",
        error->message, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* The slow work that a queued job can have done, and its checks, before it holds anything. */
static bool local_stage(const Task *task, int progress_fd, Staged *staged, Error **err)
{
    g_auto(ToolContext) tools = tool_context_new(task, progress_fd, progress_fd);
    bool is_staged = task->kind == TASK_STAGE ? stage(&tools, staged, err)
                                              : stage_container(&tools, staged, err);

    if (!is_staged && is_outage(*err))
        (*err)->code = ERROR_BUSY;
    return is_staged;
}

static const Engine *runner_of(const Run *run)
{
    return run->task->spec->container.image ? &container_runner : &process_runner;
}

/*
 * A staged job gets its mounts and its runner only at the start: if those fail, that is the job's
 * fault, and must end an attempt that has begun.
 */
static bool local_prepare(Run *run, Error **err)
{
    if (!spec_needs_staging(run->task->spec))
        return process_runner.prepare(run, err);
    return !run->task->spec->container.image || preflight_still_holds(run->task, err);
}

static bool has_runner(const Run *run)
{
    return run->engine_data != NULL;
}

/* A staged job has no launch specs yet. */
static bool local_reassign(Run *run, Error **err)
{
    return !has_runner(run) || process_runner.reassign(run, err);
}

static void local_stop(Run *run)
{
    if (has_runner(run))
        runner_of(run)->stop(run);
    else
        run->finished(run);
}

/* A worker has one attempt at a time, and outlives every process of it. */
static DeviceClaims claims;

/* Among the jobs of one queue it is the scheduler that decides. */
static bool claim_devices(const Task *task, Outcome *failure)
{
    return device_claims_take(&claims, task->devices, (Claimant){task->queue, task->job_id},
                              failure);
}

static void local_start(Run *run)
{
    g_autoptr(Error) error = NULL;
    Outcome failure = outcome_new(CAUSE_UNPLACED, NO_RANK);

    if (!claim_devices(run->task, &failure)) {
        journal_failure(run->journal_fd, &failure);
        local_stop(run);
    } else if (has_runner(run) ||
               (buckets_mount(run, &error) && runner_of(run)->prepare(run, &error))) {
        runner_of(run)->start(run);
    } else if (!await_readable(run->interrupt_fd, 0)) {
        run_record_error(run, error);
        local_stop(run);
    }
}

static void local_adopt(Run *run)
{
    claim_devices(run->task, &(Outcome){0});
    runner_of(run)->adopt(run);
}

static void local_settle(Run *run, Outcome *outcome)
{
    device_claims_release(&claims);
    buckets_flush(run, outcome);
}

static void local_release(Run *run)
{
    device_claims_release(&claims);
    for (int rank = 0; rank < run->journal.hosts; rank++)
        if (run->journal.ranks[rank].control)
            unlink(run->journal.ranks[rank].control);
    if (has_runner(run))
        runner_of(run)->release(run);
}

static void doctor(const Task *task, json_t *checks)
{
    local_doctor(&engine, task, checks);
}

static void monitor(const Task *task, int channel)
{
    device_monitor_serve(channel, task->queue);
}

const Engine engine = {
    .name = "local",
    .scan_host = local_scan_machine,
    .monitor = monitor,
    .describe = local_dry_run,
    .doctor = doctor,
    .stage = local_stage,
    .prepare = local_prepare,
    .reassign = local_reassign,
    .start = local_start,
    .adopt = local_adopt,
    .stop = local_stop,
    .settle = local_settle,
    .release = local_release,
};
