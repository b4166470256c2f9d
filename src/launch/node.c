#include "launch/node.h"

#include <string.h>
#include <sys/resource.h>

#include "base/text.h"
#include "job/mount.h"
#include "job/places.h"
#include "job/visibility.h"
#include "launch/container.h"
#include "launch/directories.h"
#include "launch/prerequisites.h"
#include "launch/results.h"
#include "notice/metadata.h"
#include "proto/auth.h"

/* It has an OCI image's ENTRYPOINT and CMD, and applies them as docker does. */
#define APPTAINER_RUNSCRIPT "/.singularity.d/runscript"

/* Which devices are a process's is the node's to say. */
static bool is_device_variable(const char *entry)
{
    AUTO_STRINGS prefixes = {0};

    visibility_add_prefixes(&prefixes);
    return text_starts_with_any(entry, (const char *const *)prefixes.items);
}

char *node_job_dir(const Task *task, const char *directory)
{
    return spec_has_hosts_job_dir(task->spec) ? g_strdup(task->job_dir)
                                              : g_build_filename(directory, "job", NULL);
}

NodeTask *node_task_new(const Task *task, NodeSite site)
{
    const Origin *given = task->origin;
    NodeTask *node = g_new(NodeTask, 1);
    GStrv env = g_new0(char *, 1);

    *node = (NodeTask){
        *task,
        *given,
        site,
        launch_rendezvous(),
        g_strdup_printf("%s/chipq-%" PRId64 "-%.16s",
                        task->pool.cluster.scratch_dir ? task->pool.cluster.scratch_dir : "/tmp",
                        task->job_id, token_random().hex),
        .earlier_results = launch_measure_arrivals(task)};
    if (site.directory) {
        node->origin = (Origin){g_build_filename(site.directory, "empty", NULL), given->umask,
                                .input = given->input, .code = given->code, .copy = given->copy};
        node->task.state_dir = (char *)site.directory;
        node->task.job_dir = node_job_dir(task, site.directory);
        node->followed = g_build_filename(site.directory, "after", NULL);
        node->task.prerequisites = prerequisites_on_host(task, node->followed);
    }
    node->task.origin = &node->origin;
    /* They are the cluster's to set. */
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++)
        node->origin.limits[i] = ORIGIN_LIMIT_UNKNOWN;
    for (char **entry = given->env; site.inherits && *entry; entry++)
        if (site.inherits(*entry) && !is_device_variable(*entry))
            strv_append(&env, *entry);
    node->origin.env = spec_copy_secrets(task->spec, given->env, env);
    return node;
}

void node_task_free(NodeTask *node)
{
    if (node->site.directory) {
        g_free(node->origin.directory);
        g_free(node->task.job_dir);
        g_free(node->followed);
        json_decref(node->task.prerequisites);
    }
    g_strfreev(node->origin.env);
    g_free(node->scratch);
    g_free(node);
}

static char *apptainer_image(const Task *task)
{
    const char *image = task->spec->container.image;

    if (strstr(image, "://"))
        return g_strdup(image);
    return g_str_has_suffix(image, ".sif") ? g_canonicalize_filename(image, task->origin->directory)
                                           : g_strconcat("docker://", image, NULL);
}

static void add_container(const Task *task, LaunchSpec *launch)
{
    const Spec *spec = task->spec;
    ContainerOptions *options = &launch->options;
    g_auto(GStrv) env = spec_without_secrets(spec, task->origin->env);

    container_fill_launch(task, launch);
    strings_add_all(&options->runtime, (const char *const *)task->pool.container_runtime);
    strings_add_all(&options->runtime_env, (const char *const *)env);
    options->runtime_directory = string_copy(task->origin->directory);
    options->finds_runtime = !task->pool.container_runtime;
    options->is_apptainer = runtime_is_apptainer(task->pool.container_runtime);
    options->image =
        options->is_apptainer ? apptainer_image(task) : g_strdup(spec->container.image);
    options->user = string_copy(spec->container.user);
    options->takes_entrypoint = !spec->container.entrypoint && !options->is_apptainer;
    options->wants_gpu = resources_get(spec->resources, "gpu") > 0;
    options->wants_tpu = resources_get(spec->resources, "tpu") > 0;
    options->wants_ipu = resources_get(spec->resources, "ipu") > 0;
}

static void add_buckets(const Task *task, LaunchBuckets *buckets)
{
    g_autoptr(GArray) all = launch_buckets(task);

    for (guint i = 0; i < all->len; i++) {
        const Bucket *bucket = &g_array_index(all, Bucket, i);

        strings_add(&buckets->urls, bucket->url);
        strings_add(&buckets->homes, bucket->home);
        if (bucket->read_only)
            strings_add(&buckets->read_only, bucket->home);
    }
    if (all->len > 0)
        buckets->env = launch_bucket_environment(task->spec, task->origin->env);
    buckets->must_be_new = is_bucket(task->job_dir) && task->attempt == 1 &&
                           place_is_named_by_chipq(task->spec, task->sweep);
}

/* The task becomes what it would be on the local pool of the rank's host. */
static void move_to_host(Task *task, const Node *host)
{
    task->tpu_vm = host->tpu_vm;
    task->abilities = NULL;
    if (!host->inventory)
        return;
    task->inventory = host->inventory;
    task->counted = host->counted ? host->counted : task->counted;
    task->devices = host->devices;
}

/* Parts of a card go together if they are of one queue, whichever machine that is on. */
static char *name_claim_group(const Task *task)
{
    if (resources_get(task->spec->resources, "gpu") % AMOUNT_ONE == 0)
        return NULL;

    g_autofree char *machine = text_read("/etc", "machine-id");

    return g_strjoin(" ", machine ? machine : "", g_get_host_name(), task->queue, NULL);
}

static void add_devices(const Task *task, int rank, LaunchSpec *launch)
{
    Grant grant = launch_grant(task, rank);

    devices_describe(&grant, task->counted, task->spec->resources, &launch->devices);
    launch->devices.claim_group = name_claim_group(task);
    launch->options.job_id = task->job_id;
}

static void build_launch(const NodeTask *node, int rank, LaunchSpec *launch)
{
    char *runscript[] = {APPTAINER_RUNSCRIPT, NULL};
    Task task = node->task;
    const Node *host = task.nodes && (guint)rank < task.nodes->len ? task.nodes->pdata[rank] : NULL;
    g_autofree char *copy = launch_copy(&task);

    /* Nodes may share even that. */
    task.mounts_dir = g_strdup_printf("%s-%d", node->scratch, rank);
    /* The agent finds out the rest. */
    task.staged.container.image = (Image){.sets_home = true};
    if (runtime_is_apptainer(task.pool.container_runtime))
        task.staged.container.image.entrypoint = (Strings){runscript, 1};
    if (host)
        move_to_host(&task, host);
    launch_build(&task, rank, launch);
    if (host && host->inventory)
        add_devices(&task, rank, launch);
    launch_build_for_cluster(launch, &node->rendezvous);
    launch->node.scratch = task.mounts_dir;
    add_buckets(&task, &launch->buckets);
    launch_plan_results(&task, (ResultRoots){task.job_dir, copy ? copy : task.origin->directory},
                        node->followed, node->earlier_results, launch);
    launch->node.is_signalled = node->site.signals_all;
    strings_add(&launch->node.kept, METADATA_VARIABLE "=");
    strings_add(&launch->node.kept, AWS_METADATA_PREFIX);
    /* Without these, a Cray's network refuses the job. */
    strings_add(&launch->node.kept, "SLINGSHOT_");
    visibility_add_prefixes(&launch->node.kept);
    if (resources_get(task.spec->resources, "tpu") > 0)
        launch_add_limit(launch, RLIMIT_MEMLOCK, -1); /* vfio pins memory */
    if (task.spec->container.image) {
        add_container(&task, launch);
        return;
    }
    strings_add_all(&launch->node.kept, node->site.kept);
    strings_add_all(&launch->node.dropped, node->site.dropped);
    strings_add_all(&launch->node.preferred, node->site.preferred);
}

Buffer node_task_encode(const NodeTask *node, int rank)
{
    AUTO_LAUNCH launch = {0};
    Buffer text = {0};

    build_launch(node, rank, &launch);
    launch_encode(&launch, &text);
    return text;
}

static Strings describe_container(const LaunchSpec *launch)
{
    const ContainerOptions *options = &launch->options;
    const Strings found = {(char *[]){"<docker or podman>", NULL}, 1};
    const ContainerFacts facts = {
        {options->finds_runtime ? found : options->runtime, .is_apptainer = options->is_apptainer},
        .image.id = options->image};
    const Passthrough devices = {.arguments = {(char *[]){"<what the host adds>", NULL}, 1}};

    return container_rank_argv(&(ContainerBuilder){&facts, launch, "<init>"}, &devices, NULL,
                               "<socket>");
}

json_t *node_task_describe(const NodeTask *node)
{
    json_t *ranks = json_array();

    for (int rank = 0; rank < node->task.spec->hosts; rank++) {
        AUTO_LAUNCH launch = {0};

        build_launch(node, rank, &launch);
        if (launch.options.image)
            launch.options.run_argv = describe_container(&launch);
        json_array_append_new(ranks, launch_to_json(&launch));
    }
    return ranks;
}
