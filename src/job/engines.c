#include "job/engines.h"

#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/gpu_model.h"
#include "job/mount.h"
#include "job/tpu.h"

typedef bool LocationCheck(const char *flag, const char *location, Error **err);

static bool check_locations(const Spec *spec, LocationCheck *check, Error **err)
{
    g_autoptr(GArray) mounts = mount_list(spec->container.mounts);

    for (guint i = 0; i < mounts->len; i++)
        if (!check("--mount", g_array_index(mounts, Mount, i).source, err))
            return false;
    return !spec_has_hosts_job_dir(spec) || check("--job-dir", spec->job_dir, err);
}

static bool check_local_location(const char *flag, const char *location, Error **err)
{
    if (!is_claim(location))
        return true;
    fail(err, ERROR_INVALID, "%s %s names a Kubernetes volume claim", flag, location);
    return error_remedy(err, "choose a Kubernetes pool with --pool, or name a path or a bucket");
}

static bool is_called(char **runtime, const char *name)
{
    const char *slash = runtime ? strrchr(runtime[0], '/') : NULL;

    return runtime && g_str_has_prefix(slash ? slash + 1 : runtime[0], name);
}

#define PYXIS_REMEDY \
    "with pyxis, leave --image out, and run a batch script that has `srun --container-image`"

/* Those of HPC sites, which would be given Docker's flags. */
static bool check_runtime(const Spec *spec, char **runtime, Error **err)
{
    static const char *const foreign[] = {"enroot", "pyxis", "srun", "shifter", "ch-run", "sarus"};

    for (size_t i = 0; spec->container.image && i < G_N_ELEMENTS(foreign); i++)
        if (is_called(runtime, foreign[i])) {
            fail(err, ERROR_INVALID, "--image cannot be run by %s, the pool's container_runtime",
                 foreign[i]);
            return error_remedy(
                err, "set that to podman, docker, or on a cluster apptainer; or " PYXIS_REMEDY);
        }
    return true;
}

static bool check_local(const Spec *spec, char **runtime, Error **err)
{
    return check_runtime(spec, runtime, err) && check_locations(spec, check_local_location, err);
}

const EngineKind engine_local = {
    .name = "local",
    .bit = BY_LOCAL,
    .check = check_local,
};

static bool check_pod_location(const char *flag, const char *location, Error **err)
{
    if (is_claim(location) || (g_str_has_prefix(location, "gs://") && !strchr(location, ',')))
        return true;
    fail(err, ERROR_INVALID, "%s: a pod cannot mount %s", flag, location);
    if (g_str_equal(flag, "--job-dir") && !is_url(location))
        return error_remedy(err, "add --fetch-job-dir if that is on this machine, or name "
                                 "gs://BUCKET or " CLAIM_SCHEME "CLAIM");
    if (g_str_has_prefix(location, "gs://"))
        return error_remedy(err, "the driver takes no folder with a comma; mount the one above it");
    return error_remedy(err, "name gs://BUCKET or " CLAIM_SCHEME "CLAIM; --working-dir copies your "
                             "own files, and the pool's pod_patch adds any other volume");
}

static bool check_mode(const char *who, const char *flag, const char *mode, const char *usual,
                       Error **err)
{
    if (!mode || g_str_equal(mode, "host") || g_strcmp0(mode, usual) == 0)
        return true;
    fail(err, ERROR_INVALID, "%s cannot have %s %s", who, flag, mode);
    return error_remedy(err, "give %s host, or leave it out", flag);
}

static bool check_whole_card(const Spec *spec, Error **err)
{
    g_autofree char *profile = spec->gpu_model ? gpu_model_profile(spec->gpu_model) : NULL;

    if (!profile)
        return true;
    fail(err, ERROR_INVALID, "on Kubernetes, --gpus cannot name a MIG slice such as %s", profile);
    return error_remedy(err,
                        "give --resource nvidia.com/mig-%s=1; or on GKE, --gpus 1 "
                        "--node-selector cloud.google.com/gke-gpu-partition-size=%s",
                        profile, profile);
}

static bool check_kubernetes(const Spec *spec, char **runtime G_GNUC_UNUSED, Error **err)
{
    TpuSlice slice;

    if (spec->tpu &&
        !(tpu_slice_parse(&slice, spec->tpu, spec->hosts, err) && tpu_slice_check_gke(&slice, err)))
        return false;
    if (!spec->container.image) {
        fail(err, ERROR_INVALID, "a job on Kubernetes needs --image");
        return error_remedy(err, "name one that the cluster can pull, or choose another --pool");
    }
    return check_whole_card(spec, err) && check_locations(spec, check_pod_location, err) &&
           check_mode("a pod", "--network", spec->container.network, NULL, err) &&
           check_mode("a pod", "--ipc", spec->container.ipc, "private", err);
}

const EngineKind engine_kubernetes = {
    .name = "kubernetes",
    .bit = BY_KUBERNETES,
    .is_remote = true,
    .results_limit = INT64_C(100) << 30,
    .window = 16,
    .hosts_are = "pods",
    .check = check_kubernetes,
};

bool runtime_is_apptainer(char **runtime)
{
    return is_called(runtime, "apptainer") || is_called(runtime, "singularity");
}

/* Looks at the fields of one group, or at all for NULL. */
static bool check_fields(const char *who, EngineSet engine, const char *group, const Spec *spec,
                         Error **err)
{
    for (const Field *field = job_fields; field->name; field++) {
        if (!(field->engines & engine) && (!group || field->group == group) &&
            field_is_given(field, spec)) {
            g_autofree char *flag = field_flag(field);

            fail(err, ERROR_INVALID, "%s cannot honour %s", who, flag);
            return error_remedy(err, "%s", field_remedy(field, engine));
        }
    }
    return true;
}

static bool check_apptainer(const Spec *spec, Error **err)
{
    return check_fields("Apptainer", BY_APPTAINER, container_group, spec, err) &&
           check_mode("Apptainer", "--network", spec->container.network, NULL, err) &&
           check_mode("Apptainer", "--ipc", spec->container.ipc, NULL, err);
}

static bool check_node_location(const char *flag, const char *location, Error **err)
{
    if (!is_claim(location))
        return true;
    fail(err, ERROR_INVALID, "%s: chipq cannot mount %s on this pool's hosts", flag, location);
    return error_remedy(err, "name a path that the hosts have, or a bucket");
}

/* Without a runtime, the agent looks for one. */
static bool check_host(const Spec *spec, char **runtime, Error **err)
{
    return check_runtime(spec, runtime, err) && check_locations(spec, check_node_location, err) &&
           (!runtime_is_apptainer(runtime) || check_apptainer(spec, err));
}

static bool check_node(const Spec *spec, char **runtime, Error **err)
{
    if (spec->container.image && !runtime) {
        fail(err, ERROR_INVALID, "--image needs a container runtime, and the pool names none");
        return error_remedy(err, "set its container_runtime to what the nodes have: podman, "
                                 "apptainer or docker; or " PYXIS_REMEDY);
    }
    return check_host(spec, runtime, err);
}

/* Slurm counts no fractions. Those of a CPU are rounded up, since a job is no worse for that. */
static bool check_slurm(const Spec *spec, char **runtime, Error **err)
{
    for (size_t i = 0; i < spec->resources->count; i++) {
        const Resource *each = &spec->resources->items[i];

        if (each->amount % AMOUNT_ONE != 0 && !g_str_equal(each->name, "cpu")) {
            fail(err, ERROR_INVALID, "Slurm cannot give out a fraction of a %s", each->name);
            return error_remedy(err, "ask for a whole number, or for --resource shard=N if the "
                                     "cluster shares its GPUs");
        }
    }
    return check_node(spec, runtime, err);
}

const EngineKind engine_slurm = {
    .name = "slurm",
    .bit = BY_SLURM,
    .is_remote = true,
    .shares_files = true,
    .validates = true,
    .window = 128,
    .has_queue = true,
    /* Longer than a file server takes to restart or to fail over. */
    .lease_ms = (int64_t)15 * 60 * 1000,
    .hosts_are = "nodes",
    .check = check_slurm,
};

const EngineKind engine_ray = {
    .name = "ray",
    .bit = BY_RAY,
    .is_remote = true,
    .results_limit = INT64_C(512) << 20, /* they pass through a log on its head */
    .needs_copy = true,
    .window = 4, /* each has a driver on Ray's head */
    .hosts_are = "nodes",
    .check = check_node,
};

const EngineKind engine_ssh = {
    .name = "ssh",
    .bit = BY_SSH,
    .is_remote = true,
    .results_limit = INT64_C(100) << 30,
    .needs_copy = true,
    .has_nodes = true,
    .hosts_are = "hosts",
    .check = check_host,
};

const EngineKind *const engine_kinds[] = {&engine_local, &engine_kubernetes, &engine_slurm,
                                          &engine_ray,   &engine_ssh,        NULL};

const EngineKind *engine_kind_find(const char *name)
{
    const EngineKind *const *kind = engine_kinds;

    while (*kind && g_strcmp0((*kind)->name, name) != 0)
        kind++;
    return *kind;
}

bool engine_kind_gives_directory(const EngineKind *kind, const Spec *spec)
{
    return spec->working_dir || (kind->needs_copy && !spec->container.image);
}

/* A cluster's nodes differ, and a job's ranks are planned before it has any. */
static bool check_counted(const char *who, const Spec *spec, Error **err)
{
    g_autofree char *example = g_strconcat(spec->gpu_model ? spec->gpu_model : "", ":8", NULL);
    g_autofree char *quoted = text_quote(spec->gpu_model ? example : "8");

    if (!spec->all_gpus)
        return true;
    fail(err, ERROR_INVALID, "%s cannot honour --gpus all", who);
    return error_remedy(err, "give the number that each node has, as in --gpus %s", quoted);
}

/* A mount is the cure only where the hosts have this machine's files, so the engine is asked first.
 */
static bool check_links(const Spec *spec, Error **err)
{
    if (!spec->links || !spec->container.image)
        return true;
    fail(err, ERROR_INVALID, "a container cannot follow a --link");
    return error_remedy(err, "use --mount PATH:/TARGET");
}

bool engine_kind_accepts(const EngineKind *kind, const Spec *spec, char **runtime, Error **err)
{
    g_autofree char *who = g_strdup_printf("the %s engine", kind->name);

    return check_fields(who, kind->bit, NULL, spec, err) && check_links(spec, err) &&
           (!kind->is_remote || kind->has_nodes || check_counted(who, spec, err)) &&
           kind->check(spec, runtime, err);
}
