#include "launch/launch.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "job/mount.h"
#include "job/quoting.h"
#include "job/slice.h"
#include "job/tpu.h"
#include "job/tpu_name.h"
#include "launch/batch.h"
#include "launch/container.h"
#include "launch/cores.h"
#include "launch/directories.h"
#include "launch/frameworks.h"
#include "launch/prerequisites.h"
#include "proto/spawner.h"

G_STATIC_ASSERT((int)SPEC_MAX_HOSTS <= (int)LAUNCH_MAX_HOSTS);

static char *job_dir_for_command(const Task *task)
{
    return task->spec->container.image ? g_strdup(CONTAINER_JOB_DIR) : launch_job_dir(task);
}

/* The value of the name that is that long, or NULL. */
static char *look_up(const Task *task, const char *text, size_t len)
{
    g_autofree char *name = g_strndup(text, len);

    if (g_str_equal(name, "job_id"))
        return g_strdup_printf("%" PRId64, task->job_id);
    if (g_str_equal(name, "job_dir"))
        return job_dir_for_command(task);

    const char *value = g_environ_getenv(task->values, name);

    return g_strdup(value ? value : g_environ_getenv(task->spec->params, name));
}

/* In one pass, so that a value is never searched for braces. Other braces stay as typed. */
static char *substitute(const char *text, const Task *task, bool for_shell)
{
    GString *result = g_string_new(NULL);
    g_autoptr(Quoting) quoting = for_shell ? quoting_new(text) : NULL;

    while (*text) {
        size_t len = text[0] == '{' && text[1] == '{' ? strcspn(text + 2, "{}=") : 0;
        g_autofree char *value =
            len && strncmp(text + 2 + len, "}}", 2) == 0 ? look_up(task, text + 2, len) : NULL;
        g_autofree char *quoted = value && quoting ? quoting_protect(quoting, text, value) : NULL;

        if (value) {
            g_string_append(result, quoted ? quoted : value);
            text += len + strlen("{{}}");
        } else {
            g_string_append_c(result, *text++);
        }
    }
    return g_string_free(result, false);
}

static void set_command(const Task *task, LaunchSpec *launch)
{
    const Spec *spec = task->spec;
    g_autofree char *setup = spec->setup ? substitute(spec->setup, task, true) : NULL;

    launch->shell = spec->shell;
    launch->setup = string_copy(setup);
    launch->conda_env = string_copy(spec->conda_env);
    if (spec->container.image)
        launch->argv = container_command(spec, &task->staged.container.image);
    if (spec->shell) {
        g_autofree char *typed = spec_command_line(spec);
        g_autofree char *script = substitute(typed, task, true);

        strings_add_all(&launch->argv, (const char *[]){"/bin/bash", "-ec", script, NULL});
        return;
    }
    for (char **word = spec->batch_script ? batch_add_command(task, launch) : spec->command; *word;
         word++) {
        g_autofree char *argument = substitute(*word, task, false);

        strings_add(&launch->argv, argument);
    }
}

static bool is_secret(const Spec *spec, const char *entry)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));

    return spec->secrets && g_strv_contains((const char *const *)spec->secrets, name);
}

static void inherit_from_submitter(const Task *task, LaunchSpec *launch)
{
    const Origin *origin = task->origin;

    for (char **entry = origin->env; *entry; entry++)
        if (!is_allocation_variable(*entry) || is_secret(task->spec, *entry))
            strings_add(&launch->inherited, *entry);
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++)
        if (origin->limits[i] != ORIGIN_LIMIT_UNKNOWN)
            launch_add_limit(launch, origin_limits[i].resource, origin->limits[i]);
}

/* The init adds the image's variables. Secrets go as inherited ones, which are never shown. */
static void inherit_from_image(const Task *task, LaunchSpec *launch)
{
    for (char **name = task->spec->secrets; name && *name; name++)
        strings_printf(&launch->inherited, "%s=%s", *name,
                       g_environ_getenv(task->origin->env, *name));
    /* The runtime makes one up for root, which the command may not be. */
    if (!task->staged.container.image.sets_home)
        launch_unsetenv(launch, "HOME");
}

static void inherit(const Task *task, LaunchSpec *launch)
{
    gsize size = 0;
    g_autofree guchar *input =
        task->origin->input ? g_base64_decode(task->origin->input, &size) : NULL;

    if (size > 0)
        buffer_append(&launch->input, input, size);
    launch->umask = task->origin->umask;
    launch->nice = task->origin->nice;
    if (task->spec->container.image)
        inherit_from_image(task, launch);
    else
        inherit_from_submitter(task, launch);
}

/* NULL if it has none. */
static char *copy_for_command(const Task *task)
{
    return task->spec->container.image && task->spec->working_dir ? g_strdup(CONTAINER_COPY)
                                                                  : launch_copy(task);
}

static void enter_directory(const Task *task, const char *copy, LaunchSpec *launch)
{
    const Origin *origin = task->origin;
    g_autofree char *start = copy ? g_build_filename(copy, origin->copy.start, NULL) : NULL;

    launch->directory = string_copy(start                         ? start
                                    : task->spec->container.image ? "."
                                                                  : origin->directory);
    if (!copy)
        return;
    launch_give_env(launch, "PWD", start);
    if (origin->code.commit)
        launch_setenv(launch, "CHIPQ_GIT_COMMIT", "%s", origin->code.commit);
    /* They would lead git in the copy to the user's repository. */
    for (const char *const *name = git_repository_variables; *name; name++)
        if (g_environ_getenv(origin->env, *name))
            launch_unsetenv(launch, *name);
    if (origin->copy.shares_venv)
        launch_setenv(launch, "UV_NO_SYNC", "1");
}

/* PYTHONPATH comes before an editable install, which leads to the original. */
static void import_from_copy(const Task *task, const char *copy, LaunchSpec *launch)
{
    const char *given = g_environ_getenv(task->spec->env, "PYTHONPATH");
    g_autofree char *rest = given ? substitute(given, task, false)
                                  : g_strdup(g_environ_getenv(task->origin->env, "PYTHONPATH"));
    g_autoptr(GString) path = g_string_new(NULL);

    for (char **inner = task->origin->copy.imports; inner && *inner; inner++)
        g_string_append_printf(path, "%s%s%s%s", path->len ? ":" : "", copy, **inner ? "/" : "",
                               *inner);
    if (path->len == 0)
        return;
    if (rest && *rest)
        g_string_append_printf(path, ":%s", rest);
    launch_give_env(launch, "PYTHONPATH", path->str);
}

static void set_own_variables(const Task *task, const char *job_dir, LaunchSpec *launch)
{
    launch_setenv(launch, "CHIPQ_JOB_ID", "%" PRId64, task->job_id);
    launch_setenv(launch, "CHIPQ_JOB_NAME", "%s", task->spec->name);
    launch_setenv(launch, "CHIPQ_JOB_DIR", "%s", job_dir);
    launch_setenv(launch, "CHIPQ_ATTEMPT", "%d", task->attempt);
    launch_fillenv(launch, "CHIPQ_RANK", "<rank>");
    launch_setenv(launch, "CHIPQ_NUM_HOSTS", "%d", launch->hosts);
    launch_fillenv(launch, "CHIPQ_HOSTS", "<hosts>");
    launch_fillenv(launch, "CHIPQ_PORT", "<port0:%d>", launch_add_port(launch));
    launch_setenv(launch, "PYTHONUNBUFFERED", "1");
}

static void expose_tpu_vm(const Task *task, LaunchSpec *launch)
{
    const json_t *vm = task->tpu_vm;
    const char *type = json_get_string(vm, "type");
    g_auto(GStrv) peers = json_dup_bytes_list(json_object_get(vm, "peers"));
    /* On a pool that is a slice, they are the job's hosts. */
    g_autofree char *hosts = peers ? g_strjoinv(",", peers) : g_strdup("<hosts>");
    g_autofree char *worker = g_strdup_printf("%" PRId64, json_get_int(vm, "worker"));

    launch_change_env(launch, ENV_SET, "CHIPQ_TPU_NAME", json_get_string(vm, "name"));
    launch_change_env(launch, ENV_SET, "CHIPQ_TPU_TYPE", type);
    launch_change_env(launch, ENV_SET, "CHIPQ_TPU_WORKER", worker);
    launch_fillenv(launch, "CHIPQ_TPU_PEERS", "%s", hosts);
    if (!tpu_vm_joins_slice(vm, task->spec) || slice_is_divided(vm, task->spec))
        return;
    /* As GKE sets them. A container may have no way to the metadata server. */
    launch_change_env(launch, ENV_FILL_IF_UNSET, "TPU_ACCELERATOR_TYPE", type);
    launch_change_env(launch, ENV_FILL_IF_UNSET, "TPU_WORKER_ID", worker);
    launch_change_env(launch, ENV_FILL_IF_UNSET, "TPU_WORKER_HOSTNAMES", hosts);
}

/* For addresses TensorFlow makes no request. It would prefer GKE's variable, even an empty one. */
static void expose_named_tpu(const Task *task, LaunchSpec *launch)
{
    const char *type = json_get_string(task->tpu, "type");
    g_autofree char *addresses = task->tpu ? tpu_addresses(task->tpu) : g_strdup("<endpoints>");

    launch_change_env(launch, ENV_SET, "TPU_NAME", addresses);
    launch_unsetenv(launch, "KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS");
    launch_change_env(launch, ENV_SET, "CHIPQ_TPU_NAME", task->spec->tpu_name);
    launch_change_env(launch, type ? ENV_SET : ENV_UNSET, "CHIPQ_TPU_TYPE", type);
    if (resources_get(task->spec->resources, "tpu") == 0)
        launch_setenv(launch, "TPU_LOAD_LIBRARY", "0");
}

/* Tells the rank of the TPU that its job names, and of the TPU VM that it runs on. */
static void expose_cloud_tpu(const Task *task, LaunchSpec *launch)
{
    if (json_has(task->tpu_vm, "name") && json_has(task->tpu_vm, "type") &&
        resources_get(task->spec->resources, "tpu") > 0)
        expose_tpu_vm(task, launch);
    if (task->spec->tpu_name)
        expose_named_tpu(task, launch);
}

static void set_user_variables(const Task *task, LaunchSpec *launch)
{
    if (task->sweep) {
        launch_setenv(launch, "CHIPQ_SWEEP_ID", "%" PRId64, task->sweep);
        launch_setenv(launch, "CHIPQ_SWEEP_INDEX", "%" PRId64, task->job_id - task->sweep - 1);
    }

    g_auto(GStrv) values = environ_overlay(g_strdupv(task->spec->params), task->values);

    for (char **entry = values; entry && *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);

        launch_give_env(launch, parts[0], parts[1]);
    }
    for (char **entry = task->spec->env; entry && *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);
        g_autofree char *value = substitute(parts[1], task, false);

        launch_give_env(launch, parts[0], value);
    }
}

/* The device filter is around the worker, and so also around a container that no daemon starts. */
static Reach find_reach(const Task *task)
{
    const ContainerSpec *container = &task->spec->container;
    bool is_inside = !container->image || task->staged.container.runtime.is_podman;

    if (container->image && !container_is_privileged(container) &&
        !runtime_is_apptainer(task->pool.container_runtime))
        return REACH_OWN;
    return is_inside && json_get_int(task->abilities, CONFINEMENT_ABILITY) & CONFINE_DEVICES
               ? REACH_ATTEMPT
               : REACH_ALL;
}

Grant launch_grant(const Task *task, int rank)
{
    return (Grant){task->inventory,
                   (const char *const *)task->devices,
                   rank,
                   (int)task->spec->hosts,
                   NULL,
                   find_reach(task),
                   task->spec,
                   task->nodes != NULL,
                   task->spec->hosts == 1 && slice_is_divided(task->tpu_vm, task->spec)};
}

void launch_build(const Task *task, int rank, LaunchSpec *launch)
{
    g_autofree char *job_dir = job_dir_for_command(task);
    g_autofree char *copy = copy_for_command(task);
    Grant grant = launch_grant(task, rank);

    grant.job_dir = job_dir;
    launch->rank = rank;
    launch->hosts = (int)task->spec->hosts;
    launch->timeout_ms = task->spec->timeout_ms;
    launch->stall_ms = task->spec->stall_ms;
    launch->grace_ms = task->spec->grace_ms;
    launch->signal = task->spec->signal ? signal_number(task->spec->signal) : SIGTERM;
    launch->signal_all = task->spec->signal_all;
    launch->tty = task->spec->tty && rank == 0;
    launch->gather_ms = task->pool.gather_ms;
    launch->lease_ms = task->pool.lease_ms;
    launch->log_limit = task->pool.log_limit;
    set_command(task, launch);
    /* Each of these overrides those before it. */
    inherit(task, launch);
    enter_directory(task, copy, launch);
    set_own_variables(task, job_dir, launch);
    prerequisites_expose(task, launch);
    cores_expose(task, &grant, launch);
    expose_cloud_tpu(task, launch);
    devices_expose(&grant, launch);
    framework_expose(task, &grant, launch);
    if (task->spec->batch_script)
        batch_expose(task, launch);
    set_user_variables(task, launch);
    if (copy && !task->spec->container.image)
        import_from_copy(task, copy, launch);
    /* Only a retry can be stuck, and a bucket takes too long to list for the sake of a hint. */
    if (task->spec->requeue_on_timeout ||
        (task->spec->retries > 0 && task->attempt > 1 && !is_url(task->job_dir)))
        launch->progress = (ResultRoots){string_copy(job_dir), string_copy(copy)};
}

Rendezvous launch_rendezvous(void)
{
    return (Rendezvous){g_random_int_range(LAUNCH_FIRST_GANG_PORT, LAUNCH_LAST_GANG_PORT),
                        token_random()};
}

void launch_build_for_cluster(LaunchSpec *launch, const Rendezvous *rendezvous)
{
    if (!launch->devices.are_known)
        g_clear_pointer(&launch->cpus, free);
    launch->nice = 0;
    launch->is_remote = true;
    launch->rank0_port = rendezvous->port;
    launch->secret = string_copy(rendezvous->secret.hex);
}

static json_t *value_to_json(const EnvChange *change, int rank)
{
    g_autoptr(GString) value = g_string_new(change->value);
    g_autofree char *number = g_strdup_printf("%d", rank);

    if (change->action != ENV_SET)
        g_string_replace(value, "<rank>", number, 0);
    return json_bytes(value->str);
}

json_t *launch_to_json(const LaunchSpec *launch)
{
    json_t *env = json_object();
    json_t *unset = json_array();
    const char *const *run_argv = (const char *const *)launch->options.run_argv.items;

    for (size_t i = 0; i < launch->change_count; i++) {
        const EnvChange *change = &launch->changes[i];

        if (change->action == ENV_UNSET)
            json_array_append_new(unset, json_string(change->name));
        else
            json_object_set_new(env, change->name, value_to_json(change, launch->rank));
    }
    return json_pack("{s:i, s:s*, s:o, s:o, s:o, s:o, s:o*}", "rank", launch->rank, "cpus",
                     launch->cpus, "argv", json_bytes_list((const char *const *)launch->argv.items),
                     "directory", json_bytes(launch->directory), "env", env, "unset", unset,
                     "container", run_argv ? json_bytes_list(run_argv) : NULL);
}
