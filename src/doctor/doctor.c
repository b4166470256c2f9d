#include "doctor/doctor.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cloud/cloud.h"
#include "device/checks.h"
#include "device/device.h"
#include "engine/engine.h"
#include "facts/libtpu_lock.h"
#include "job/checks.h"
#include "job/mount.h"
#include "job/tpu.h"
#include "notice/metadata.h"
#include "probe/host.h"

/* Adds what a probe has found, and clears that. */
static void checks_take(json_t *checks, Check *finding)
{
    json_array_append_new(checks, check_new(finding->name, check_status_name(finding->status),
                                            finding->summary.data, finding->evidence.data,
                                            finding->remedy.data));
    check_clear(finding);
}

static bool is_machine(const Task *task)
{
    return json_get_bool(task->question, "machine");
}

static bool wants(const Task *task, const char *resource)
{
    return resources_get(task->spec->resources, resource) > 0;
}

/* A plain job has this process's user and groups, which are the server's. */
static void check_permissions(const Task *task, const Inventory *found, json_t *checks)
{
    g_auto(GStrv) nodes = devices_nodes(found, task->spec->resources, task->origin->env);
    Check check = {.name = "permissions"};

    if (!nodes[0])
        return;
    probe_permissions(nodes, &check);
    checks_take(checks, &check);
}

/* One that is held shows among the holders. */
static void check_tpu_lock(json_t *checks)
{
    AUTO_LIBTPU_LOCK lock = libtpu_lock_read();
    Check check = {.name = "tpu-lock"};

    if (!lock.is_stale) {
        check_conclude(&check, CHECK_OK, "no stale lock file of libtpu's is in the way");
    } else if (lock.is_removable) {
        check_conclude(&check, CHECK_OK, "%s is stale, and chipq removes it before a job starts",
                       lock.path);
    } else {
        check_conclude(&check, CHECK_WARNING, "%s is stale, so jobs skip libtpu's lock", lock.path);
        buffer_printf(&check.evidence, "it belongs to uid %u, and no process has locked it",
                      lock.owner);
        check_remedy_path(&check, "sudo rm", lock.path);
    }
    checks_take(checks, &check);
}

/* Of this machine. No device is opened. */
static void check_devices(const Task *task, json_t *checks)
{
    g_autoptr(Inventory) found = inventory_from_json(json_object_get(task->question, "inventory"));

    devices_check(found, is_machine(task) ? NULL : task->spec->resources, task->spec->hosts,
                  checks);
    /* A container's init looks at both from inside. */
    if (task->spec->container.image)
        return;
    check_permissions(task, found, checks);
    if (wants(task, "tpu") && inventory_count(task->inventory, "tpu") > 0)
        check_tpu_lock(checks);
}

static char *nearest_existing(const char *path)
{
    char *found = g_strdup(path);

    while (access(found, F_OK) < 0 && !g_str_equal(found, "/")) {
        g_autofree char *child = found;

        found = g_path_get_dirname(child);
    }
    return found;
}

/* Whether a container's own user may write to one that exists shows only from inside. */
static void check_job_dir(const Task *task, json_t *checks)
{
    g_autofree char *nearest = nearest_existing(task->job_dir);
    bool exists = g_str_equal(nearest, task->job_dir);
    int error = !g_file_test(nearest, G_FILE_TEST_IS_DIR) ? ENOTDIR
                : exists && task->spec->container.user    ? 0
                : access(nearest, W_OK | X_OK) < 0        ? errno
                                                          : 0;
    Check check = {.name = "job-dir"};

    if (error) {
        check_conclude(&check, CHECK_FAILED, "the --job-dir, %s, cannot be %s", task->spec->job_dir,
                       exists ? "written to" : "made");
        check_blame_path(&check, nearest, error);
        buffer_printf(&check.remedy, "name a directory that you may write to");
    } else {
        probe_space(exists ? "the --job-dir" : "the place for the --job-dir", nearest, &check);
    }
    checks_take(checks, &check);
}

/* The state directory, and a --job-dir that is on this machine. */
static void check_disks(const Task *task, json_t *checks)
{
    const EngineKind *kind = task->engine;
    Check state = {.name = "disk"};

    probe_space("the state directory", task->state_dir, &state);
    checks_take(checks, &state);
    if (task->spec->job_dir && !is_url(task->job_dir) &&
        (!kind->is_remote || kind->shares_files || task->spec->fetch_job_dir))
        check_job_dir(task, checks);
}

/* A job with only some of the chips is told that they are all that there is. */
static void check_slice(const Task *task, const json_t *host, json_t *checks)
{
    g_autoptr(Error) hang = NULL;
    int64_t chips = inventory_count(task->inventory, "tpu") * AMOUNT_ONE;

    if (resources_get(task->spec->resources, "tpu") >= chips &&
        !tpu_vm_check_peers(host, task->spec, &hang))
        check_set_status(
            checks_add_error(checks, "slice", "it would hang, waiting for other hosts", hang),
            STATUS_WARNING);
}

static void check_tpu_vm(const Task *task, const CloudQuery *query, json_t *checks)
{
    g_autoptr(Error) error = NULL;
    g_autoptr(json_t) host = cloud_ask(CLOUD_HOST, query, &error);
    size_t hosts = MAX(json_array_size(json_object_get(host, "peers")), 1);

    if (!host)
        check_set_status(checks_add_error(checks, "tpu-vm",
                                          "whether this is a host of a TPU slice is not known",
                                          error),
                         STATUS_UNCHECKED);
    if (!json_has(host, "type"))
        return;

    checks_add(checks, "tpu-vm", STATUS_OK,
               "this is worker %" PRId64 " of %s, a %s with %zu host%s",
               json_get_int(host, "worker"),
               json_has(host, "name") ? json_get_string(host, "name") : "a TPU",
               json_get_string(host, "type"), hosts, plural((int64_t)hosts));
    if (!is_machine(task))
        check_slice(task, host, checks);
}

static void check_tpu_lookup(const CloudQuery *query, json_t *checks)
{
    g_autoptr(Error) error = NULL;
    g_autoptr(json_t) reply = cloud_ask(CLOUD_DOCTOR, query, &error);

    if (reply)
        json_array_extend(checks, json_object_get(reply, "checks"));
    else
        check_set_status(
            checks_add_error(checks, "cloud", "Google Cloud could not be asked", error),
            STATUS_UNCHECKED);
}

/* A VM that cannot ask about TPUs is not at fault until a job names one. */
static void check_vm(const CloudQuery *query, json_t *checks)
{
    g_autofree char *server =
        metadata_locate(g_environ_getenv(query->env, METADATA_VARIABLE), g_getenv("CHIPQ_SYSROOT"));
    size_t first = json_array_size(checks);

    if (server)
        check_tpu_lookup(query, checks);
    for (size_t i = first; i < json_array_size(checks); i++)
        if (g_strcmp0(json_get_string(json_array_get(checks, i), "status"), STATUS_FAILED) == 0)
            check_set_status(json_array_get(checks, i), STATUS_WARNING);
}

/* The TPU VM that this is, and the way to a named TPU. */
static void check_google(const Task *task, json_t *checks)
{
    const Spec *spec = task->spec;
    const CloudSettings *pool = &task->pool.cloud;
    g_auto(GStrv) env = environ_overlay(g_strdupv(task->origin->env), spec->env);
    CloudQuery query = {.env = env};

    if (!task->engine->is_remote && wants(task, "tpu"))
        check_tpu_vm(task, &query, checks);
    query.name = spec->tpu_name;
    query.project = spec->project ? spec->project : pool->project;
    query.zone = spec->zone ? spec->zone : pool->zone;
    if (spec->tpu_name)
        check_tpu_lookup(&query, checks);
    else if (is_machine(task))
        check_vm(&query, checks);
}

/* Returns the ids of those that chipq hands out. */
static GStrv ask_for_all(const Task *task, Resources *resources)
{
    const Inventory *const both[] = {task->inventory, task->counted};
    GStrv ids = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(both); i++) {
        for (guint j = 0; j < both[i]->devices->len; j++) {
            const Device *device = both[i]->devices->pdata[j];

            resources_set(resources, device->resource,
                          inventory_count(both[i], device->resource) * AMOUNT_ONE);
            if (both[i] == task->inventory)
                strv_append(&ids, device->id);
        }
    }
    return ids;
}

json_t *doctor_run(const Task *given, Error **err)
{
    if (!given->spec || !given->origin) {
        fail(err, ERROR_INVALID, "there is no job to check");
        return NULL;
    }

    g_autoptr(Resources) all = resources_new();
    g_auto(GStrv) ids = is_machine(given) ? ask_for_all(given, all) : NULL;
    json_t *checks = json_array();
    Spec spec = *given->spec;
    Task task = *given;

    task.spec = &spec;
    if (is_machine(given)) {
        spec.resources = all;
        task.devices = ids;
    }
    if (!task.engine->is_remote)
        check_devices(&task, checks);
    check_disks(&task, checks);
    engine.doctor(&task, checks);
    if (task.engine->is_remote && !task.engine->has_nodes)
        check_set_remedy(checks_add(checks, "inside", STATUS_UNCHECKED,
                                    "its program, image, devices, directories and limits are on "
                                    "nodes that only a job can look into"),
                         "try `chipq run` with the same options and a short command");
    check_google(&task, checks);
    return json_pack("{s:o}", "checks", checks);
}
