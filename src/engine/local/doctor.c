#include "engine/local/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/home.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/tool.h"
#include "base/tree.h"
#include "bucket/fuse.h"
#include "engine/buckets/buckets.h"
#include "engine/local/local_gang.h"
#include "engine/local/preflight.h"
#include "engine/local/runtime.h"
#include "job/checks.h"
#include "job/mount.h"
#include "job/places.h"
#include "launch/container.h"
#include "launch/directories.h"
#include "launch/launch.h"
#include "proto/probe.h"

#define FUSE_DEVICE "/dev/fuse"

enum {
    PROBE_TIMEOUT_MS = 30 * 1000,
    INIT_TIMEOUT_MS = PROBE_TIMEOUT_MS + 5000,
};

/* Returns false if it is not installed, and nobody has asked for it. */
static bool check_runtime(const ToolContext *tools, char **candidate, json_t *checks)
{
    bool is_named = tools->task->pool.container_runtime != NULL;
    g_autoptr(Error) error = NULL;
    AUTO_CONTAINER_FACTS facts = {0};

    if (runtime_detect(tools, candidate, &facts.runtime, &error)) {
        checks_add(checks, "runtime", STATUS_OK, "%s%s answers", runtime_name(&facts.runtime),
                   facts.runtime.is_rootless ? ", rootless," : "");
        return true;
    }
    if (error->code == ERROR_NOT_FOUND && !is_named)
        return false;

    json_t *check = checks_add(checks, "runtime", is_named ? STATUS_FAILED : STATUS_WARNING,
                               "%s could not run a job's --image", candidate[0]);

    check_set_evidence(check, "%s", error->message);
    check_set_remedy(check, "%s",
                     runtime_remedy(error->message, "see whether its `info` works by hand, or name "
                                                    "another container_runtime in config.yaml"));
    return true;
}

static void check_runtimes(const ToolContext *tools, json_t *checks)
{
    g_autoptr(GPtrArray) candidates = runtime_candidates(tools->task);
    bool has_any = false;

    for (guint i = 0; i < candidates->len; i++)
        has_any |= check_runtime(tools, candidates->pdata[i], checks);
    if (!has_any)
        checks_add(checks, "runtime", STATUS_OK,
                   "neither podman nor docker is on the PATH; only --image needs one");
}

static void check_fuse(const ToolContext *tools, json_t *checks)
{
    const Strings env = {tools->env, g_strv_length(tools->env)};
    AUTO_STRINGS program = {0};
    g_autofree char *helper = tool_find(tools->env, "fusermount3");
    g_autofree char *old_helper = tool_find(tools->env, "fusermount");
    const FuseTool *tool = fuse_choose("gs://", &env, &program, &(Outcome){0});
    int error = access(FUSE_DEVICE, R_OK | W_OK) < 0 ? errno : 0;

    if (!tool) {
        checks_add(checks, "fuse", STATUS_OK,
                   "neither gcsfuse nor rclone is on the PATH; only buckets need one");
    } else if (!error && (helper || old_helper)) {
        checks_add(checks, "fuse", STATUS_OK, "%s has what it needs to mount buckets", tool->name);
    } else {
        json_t *check =
            checks_add(checks, "fuse", STATUS_WARNING, "%s could not mount a bucket", tool->name);

        check_set_evidence(check, "%s: %s", error ? FUSE_DEVICE : "fusermount3",
                           error ? g_strerror(error) : "it is not on the PATH");
        check_set_remedy(check, "%s",
                         !error ? "sudo apt install fuse3"
                         : error == ENOENT
                             ? "sudo modprobe fuse; a container needs --device " FUSE_DEVICE
                             : "sudo chmod a+rw " FUSE_DEVICE);
    }
}

/* For where something has kept the probe from being started. */
static void skip_probe(json_t *checks, const char *why)
{
    checks_add(checks, "inside", STATUS_UNCHECKED,
               "its program, directories and limits are not known, since %s", why);
}

static int find_traits(const Task *task)
{
    const Spec *spec = task->spec;
    Grant grant = launch_grant(task, 0);
    guint chips = inventory_count(task->inventory, "tpu") + inventory_count(task->counted, "tpu");
    AUTO_PASSTHROUGH devices =
        devices_passthrough(&task->staged.container.runtime, task->origin->env);

    devices_pass(&grant, task->counted, spec->resources, &devices, NULL);
    return (spec->container.image ? PROBE_IN_IMAGE : 0) |
           (resources_get(spec->resources, "tpu") > 0 && chips > 0 ? PROBE_HAS_TPU : 0) |
           (devices.pins_memory ? PROBE_PINS_MEMORY : 0) |
           (spec->setup || spec->after ? PROBE_IS_EARLY : 0) | (spec->shell ? PROBE_IS_SCRIPT : 0);
}

static Strings probe_command(const Task *task, const char *init_path)
{
    const Spec *spec = task->spec;
    Strings words = {0};
    AUTO_STRINGS first = container_command(spec, &task->staged.container.image);
    g_autofree char *tmp = spec->container.image ? g_strdup("/tmp") : machine_path(NULL, "/tmp");

    strings_add(&words, spec->container.image ? CONTAINER_INIT : init_path);
    strings_add(&words, "probe");
    strings_printf(&words, "%d", find_traits(task));
    strings_add(&words, tmp);
    strings_extend(&words, &first);
    if (spec->shell || spec->batch_script)
        strings_add(&words, "/bin/sh");
    else if (!json_get_bool(task->question, "lacks_command"))
        strings_add_all(&words, (const char *const *)spec->command);
    return words;
}

/* Not by its runner, which would clear the way on the machine and make cgroups. */
static bool run_as_child(Run *run, const char *init_path, Error **err)
{
    LocalGang gang;
    AUTO_LAUNCH launch = {0};

    launch_build(run->task, 0, &launch);

    g_autoptr(GArray) fds =
        local_gang_open(&gang, run, err) ? local_gang_open_files(&gang, 0, &launch, err) : NULL;
    pid_t pid = !fds ? -1
                     : spawn(&(Spawn){.argv = (const char *[]){init_path, NULL},
                                      .fds = &g_array_index(fds, int, 0),
                                      .fd_count = (int)fds->len,
                                      .hold_signals = true},
                             err);

    if (pid < 0) {
        local_gang_close(&gang);
        return false;
    }

    AUTO_FD ending = pid_open(pid);

    local_gang_release(&gang);
    if (await_readable(ending, INIT_TIMEOUT_MS))
        waitpid(pid, NULL, 0);
    else
        kill(pid, SIGKILL);
    return true;
}

static void on_finished(Run *run)
{
    run->finished = NULL;
}

static bool run_in_container(const Engine *local, Run *run, Error **err)
{
    Outcome outcome = outcome_new(CAUSE_NONE, NO_RANK);

    if (!local->prepare(run, err))
        return false;
    run->finished = on_finished;
    journal_begun(run->journal_fd);
    local->start(run);
    while (run->finished)
        g_main_context_iteration(NULL, true);
    run_read_journal(run);
    local->settle(run, &outcome);
    local->release(run);
    return true;
}

/* Returns whether the probe has got to its end. */
static bool take_findings(int log_fd, json_t *checks)
{
    AUTO_BUFFER log = {0};
    size_t offset = 0;
    Line line;

    buffer_read_file(&log, log_fd, 0);
    while (line_next(&log, &offset, &line)) {
        if (line_is(&line, "probed"))
            return true;
        checks_add_line(checks, &line);
    }
    return false;
}

static void explain_failure(const Run *run, json_t *checks)
{
    const Outcome *failure = &run->journal.failure;
    json_t *check = checks_add(checks, "start", STATUS_FAILED, "its command would not be started");
    g_autofree char *complaint = complaint_read(run->log_fds[0]);

    if (!run->journal.failed || failure->cause == CAUSE_TIMEOUT) {
        check_set_evidence(check, "a probe in its place did not finish in %ds",
                           PROBE_TIMEOUT_MS / 1000);
        check_set_remedy(check, "look for a network mount that hangs, with `df`");
    } else if (*failure->noticed_at) {
        check_set_evidence(check,
                           "the metadata server says that this machine is about to be taken away");
        check_set_remedy(check, "submit it all the same: it waits until the notice is gone");
    } else if (*failure->detail) {
        check_set_evidence(check, "%s", failure->detail);
        check_set_remedy(check, "%s", failure->remedy);
    } else {
        check_set_evidence(check, "a probe in its place ended with code %d: %s", failure->code,
                           complaint ? complaint : "it gives no reason");
        check_set_remedy(check, "look for a limit that is too low, such as --memory or --ulimit");
    }
    skip_probe(checks, "it would not be started");
}

static void report(Run *run, json_t *checks)
{
    const Journal *journal = run_read_journal(run);

    /* What the init has put right by itself, such as a HOME that is closed. */
    for (size_t i = 0; i < journal->notes.count; i++)
        checks_add(checks, "note", STATUS_OK, "%s", journal->notes.items[i]);
    if (!take_findings(run->log_fds[0], checks))
        explain_failure(run, checks);
}

static int appendable_file(Error **err)
{
    int fd = memory_file("", 0, err);

    fcntl(fd, F_SETFL, O_APPEND);
    return fd;
}

static bool run_task(const Engine *local, const Task *task, const char *init_path, json_t *checks,
                     Error **err)
{
    AUTO_FD journal_fd = appendable_file(err);
    AUTO_FD log_fd = journal_fd < 0 ? -1 : appendable_file(err);
    Run run = {.task = task, .journal_fd = journal_fd, .log_fds = &log_fd};

    journal_init(&run.journal, 1);

    bool has_run =
        log_fd >= 0 && (task->spec->container.image ? run_in_container(local, &run, err)
                                                    : run_as_child(&run, init_path, err));

    if (has_run)
        report(&run, checks);
    journal_clear(&run.journal);
    return has_run;
}

/*
 * Starts `chipq-init probe` in place of the job's command: by the same launch spec, in the same
 * container, as the same user and with the same environment. The task must have been staged, and
 * its directories may be written to.
 */
static void run_probe(const Engine *local, const Task *given, json_t *checks)
{
    g_autoptr(Error) error = NULL;
    g_autofree char *init_path = program_find("chipq-init", &error);
    AUTO_STRINGS command = init_path ? probe_command(given, init_path) : (Strings){0};
    Spec spec = *given->spec;
    Task task = *given;

    task.spec = &spec;
    spec.command = command.items;
    spec.shell = false;
    spec.batch_script = NULL;
    spec.container.entrypoint = spec.container.image ? "" : NULL;
    /* The shell that would run it must be there all the same. */
    spec.setup = spec.setup ? ":" : NULL;
    spec.hosts = 1;
    spec.timeout_ms = PROBE_TIMEOUT_MS;
    spec.stall_ms = spec.grace_ms = 0;
    if (!init_path || !run_task(local, &task, init_path, checks, &error)) {
        checks_add_error(checks, "start", "its command would not be started", error);
        skip_probe(checks, "it would not be started");
    }
}

/* A state directory of its own, in the cache, which a server empties if we should be killed. */
static char *make_scratch(const Task *task, Error **err)
{
    static const char *const places[] = {PLACE_CACHE, PLACE_COPIES, PLACE_JOBS, PLACE_SOCKETS};
    g_autofree char *scratch =
        g_build_filename(task->state_dir, PLACE_CACHE, "doctor.XXXXXX", NULL);
    bool is_made = g_mkdtemp(scratch) != NULL;
    g_autofree char *snapshots = g_build_filename(scratch, PLACE_SNAPSHOTS, NULL);

    for (size_t i = 0; is_made && i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(scratch, places[i], NULL);

        is_made = mkdir(path, 0700) == 0;
    }
    if (is_made && symlink("../../" PLACE_SNAPSHOTS, snapshots) == 0)
        return g_steal_pointer(&scratch);
    fail_errno(err, "cannot make %s", scratch);
    tree_remove(scratch, NULL);
    return NULL;
}

/* It pulls nothing, and so may leave a caveat. */
static bool check_container(const ToolContext *tools, Staged *staged, json_t *checks)
{
    const char *image = tools->task->spec->container.image;
    const ContainerFacts *facts = &staged->container;
    g_autoptr(Error) error = NULL;

    if (!preflight_container(tools, false, staged, &error)) {
        checks_add_error(checks, "runtime", "its container cannot be made", error);
    } else if (staged->caveat) {
        AUTO_STRINGS pull = runtime_argv(&facts->runtime, (const char *[]){"pull", image, NULL});
        g_autofree char *command = text_quote_all((const char *const *)pull.items);

        checks_add(checks, "runtime", STATUS_OK, "%s answers", runtime_name(&facts->runtime));
        check_set_remedy(checks_add(checks, "image", STATUS_UNCHECKED,
                                    "%s is not on this machine, and the job would pull it", image),
                         "%s", command);
    } else {
        checks_add(checks, "runtime", STATUS_OK, "%s runs %s, as the user %s (uid %u)",
                   runtime_name(&facts->runtime), image, facts->user.name, facts->user.uid);
    }
    return !error;
}

/* Returns whether the job's buckets, if it has any, can be mounted. */
static bool check_buckets(const ToolContext *tools, Staged *staged, json_t *checks)
{
    g_autoptr(GArray) buckets = launch_buckets(tools->task);
    g_autoptr(Error) error = NULL;

    if (!buckets_check(tools, staged, &error)) {
        checks_add_error(checks, "buckets", "a bucket cannot be used", error);
        return false;
    }
    for (guint i = 0; i < buckets->len; i++) {
        const Bucket *bucket = &g_array_index(buckets, Bucket, i);

        checks_add(checks, "buckets", STATUS_OK, "%s can be mounted and %s", bucket->url,
                   bucket->read_only ? "read" : "written to");
    }
    return true;
}

static GStrv mounts_without_buckets(const Spec *spec)
{
    GStrv kept = NULL;

    for (char **text = spec->container.mounts; text && *text; text++)
        if (!is_bucket(*text))
            strv_append(&kept, *text);
    return kept;
}

/* An empty one would be given to the container's user, which a check must not do. */
static bool may_use_job_dir(const Task *task)
{
    struct stat status;

    if (!task->spec->job_dir || is_bucket(task->job_dir) || stat(task->job_dir, &status) < 0 ||
        !S_ISDIR(status.st_mode))
        return false;

    g_auto(GStrv) names = directory_names(task->job_dir);

    return task->spec->container.user && (names[0] || status.st_uid != geteuid());
}

/* What remains of staging: the sources of mounts, the devices that it names, and its copy. */
static bool stage_rest(const Engine *local, const Task *given, Staged *staged, json_t *checks)
{
    g_auto(GStrv) mounts = mounts_without_buckets(given->spec);
    g_autoptr(Error) error = NULL;
    Spec spec = *given->spec;
    Task task = *given;

    spec.container.mounts = mounts;
    task.spec = &spec;
    task.kind = TASK_STAGE;
    if (local->stage(&task, 0, staged, &error))
        return true;

    json_t *check =
        checks_add_error(checks, "files", "something that it names cannot be used", error);

    /* Submission does not ask for it yet, since a job that it follows may make it. */
    if ((spec.after || spec.hold) && !mounts_check_sources(mounts, NULL))
        check_set_status(check, STATUS_WARNING);
    skip_probe(checks, "it could not be started now");
    return false;
}

static void probe_inside(const Engine *local, const Task *given, bool has_buckets, json_t *checks)
{
    g_auto(GStrv) mounts = mounts_without_buckets(given->spec);
    g_autofree char *own_dir = place_of_job(given->state_dir, PLACE_JOBS, given->job_id);
    Spec spec = *given->spec;
    Task task = *given;

    task.spec = &spec;
    if (!has_buckets)
        spec.container.mounts = mounts;
    if (!may_use_job_dir(given)) {
        spec.job_dir = NULL;
        task.job_dir = own_dir;
        mkdir(own_dir, 0700);
    }

    g_auto(Staged) staged = {0};
    bool is_staged = stage_rest(local, &task, &staged, checks);
    g_autofree char *tpu_logs = g_build_filename(task.job_dir, "tpu_logs", NULL);
    bool had_logs = access(tpu_logs, F_OK) == 0;

    task.staged = staged;
    if (is_staged)
        run_probe(local, &task, checks);
    if (!had_logs)
        rmdir(tpu_logs);
}

static void check_job(const Engine *local, const Task *task, json_t *checks)
{
    g_auto(ToolContext) tools = tool_context_new(task, 0, 0);
    g_auto(Staged) staged = {0};
    bool can_start = !task->spec->container.image || check_container(&tools, &staged, checks);
    bool has_buckets = check_buckets(&tools, &staged, checks);

    /* What this machine has for jobs with an image or a bucket. No job needs either. */
    if (json_get_bool(task->question, "machine")) {
        check_runtimes(&tools, checks);
        check_fuse(&tools, checks);
    }
    if (!can_start)
        skip_probe(checks, "its container cannot be made");
    else if (staged.caveat)
        skip_probe(checks, "its image is not here");
    else
        probe_inside(local, task, has_buckets, checks);
}

void local_doctor(const Engine *local, const Task *given, json_t *checks)
{
    g_autoptr(Error) error = NULL;
    g_autofree char *scratch = make_scratch(given, &error);
    Task task = *given;

    if (!scratch) {
        checks_add_error(checks, "start", "the state directory cannot be written to", error);
        skip_probe(checks, "it would not be started");
        return;
    }
    task.state_dir = scratch;
    check_job(local, &task, checks);
    tree_remove(scratch, NULL);
}
