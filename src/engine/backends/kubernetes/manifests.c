#include "engine/backends/kubernetes/manifests.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/tool.h"
#include "engine/backends/kubernetes/image.h"
#include "engine/backends/kubernetes/object.h"
#include "engine/backends/kubernetes/pod.h"
#include "engine/backends/kubernetes/status.h"
#include "engine/cluster/remote.h"
#include "job/places.h"
#include "job/tpu.h"
#include "launch/launch.h"
#include "launch/results.h"

enum {
    MAX_SECRET_SIZE = 1024 * 1024,
    /* A Job that chipq never comes back for is removed by the cluster. */
    KEEP_FINISHED_S = 7 * 24 * 60 * 60,
};

void manifests_clear(Manifests *manifests)
{
    json_decref(manifests->job);
    json_decref(manifests->secret);
    json_decref(manifests->service);
    *manifests = (Manifests){0};
}

/* What GKE injects stands. Elsewhere, and for what it leaves out, these describe the slice. */
static void add_slice(const Spec *spec, LaunchSpec *launch)
{
    const char *chosen = g_environ_getenv(spec->node_selector, TOPOLOGY_LABEL);
    TpuSlice slice;

    if (!spec->tpu || !tpu_slice_parse(&slice, spec->tpu, spec->hosts, NULL))
        return;

    const char *const defaults[][2] = {{"TPU_WORKER_ID", "<rank>"},
                                       {"TPU_WORKER_HOSTNAMES", "<hosts>"},
                                       {"TPU_ACCELERATOR_TYPE", slice.name},
                                       {"TPU_TOPOLOGY", chosen ? chosen : slice.topology}};

    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        if (!launch_sets(launch, defaults[i][0]))
            launch_change_env(launch, ENV_FILL_IF_UNSET, defaults[i][0], defaults[i][1]);
}

/* One for all ranks. */
static void make_launch(const Task *task, const char *name, LaunchSpec *launch)
{
    g_autofree char *rank0 = g_strdup_printf("%s-0.%s", name, name);
    g_autofree char *copy =
        g_strdup_printf(CONTAINER_JOB_DIR "/" POD_LOG_COPY, task->job_id, task->attempt);
    Rendezvous rendezvous = launch_rendezvous();

    launch_build(task, 0, launch);
    add_slice(task->spec, launch);
    image_set_user(task, launch);
    pod_list_places(task, launch);
    launch_build_for_cluster(launch, &rendezvous);
    launch->rank0_address = string_copy(rank0);
    launch->pod.has_snapshot = task->spec->working_dir != NULL;
    launch->pod.log_copy = spec_has_hosts_job_dir(task->spec) ? string_copy(copy) : NULL;
    launch_plan_results(task, (ResultRoots){CONTAINER_JOB_DIR, CONTAINER_COPY}, CONTAINER_AFTER,
                        launch_measure_arrivals(task), launch);
    launch->pod.linger_ms = task->pool.cluster.linger_ms;
}

static json_t *object_new(const Task *task, const char *version, const char *kind, const char *name)
{
    /* clang-format off */
    return json_pack("{s:s, s:s, s:{s:s, s:s*, s:{s:s, s:o}}}",
        "apiVersion", version,
        "kind", kind,
        "metadata",
            "name", name,
            "namespace", task->pool.cluster.namespace,
            "labels",
                "app.kubernetes.io/managed-by", "chipq",
                "chipq/job-id", json_sprintf("%" PRId64, task->job_id));
    /* clang-format on */
}

/* Either fails the Job, as any failure would. But then its status tells which, and the code. */
static json_t *failure_policy(void)
{
    /* clang-format off */
    return json_pack("{s:[{s:s, s:[{s:s, s:s}]}, {s:s, s:{s:s, s:s, s:[i]}}]}", "rules",
        "action", "FailJob", "onPodConditions", "type", "DisruptionTarget", "status", "True",
        "action", "FailJob", "onExitCodes", "containerName", POD_CONTAINER, "operator", "NotIn", "values", 0);
    /* clang-format on */
}

static json_t *make_job(const Task *task, const LaunchSpec *launch, const char *name,
                        bool is_suspended)
{
    const char *queue = task->pool.cluster.kueue_queue;
    json_t *job = object_new(task, "batch/v1", "Job", name);
    g_autofree char *submitter = g_strconcat(g_get_user_name(), "@", g_get_host_name(), NULL);

    if (queue)
        json_object_set_new(value_at(job, "metadata.labels"), KUEUE_LABEL, json_string(queue));
    json_object_set_new(value_at(job, "metadata"), "annotations",
                        json_pack("{s:s, s:o}", "chipq/job-name", task->spec->name,
                                  "chipq/submitter", json_text(submitter)));
    /* clang-format off */
    json_object_set_new(job, "spec", json_pack("{s:s, s:i, s:i, s:i, s:b, s:i, s:o, s:o}",
        "completionMode", "Indexed",
        "completions", launch->hosts,
        "parallelism", launch->hosts,
        "backoffLimit", 0,
        "suspend", is_suspended || queue,
        "ttlSecondsAfterFinished", KEEP_FINISHED_S,
        "podFailurePolicy", failure_policy(),
        "template", pod_template(task, launch, name)));
    /* clang-format on */
    return job;
}

static json_t *make_service(const Task *task, const char *name)
{
    json_t *service = object_new(task, "v1", "Service", name);

    json_object_set_new(service, "spec",
                        json_pack("{s:s, s:b, s:{s:s}}", "clusterIP", "None",
                                  "publishNotReadyAddresses", true, "selector", "job-name", name));
    return service;
}

static json_t *make_secret(const Task *task, const char *name)
{
    json_t *secret = object_new(task, "v1", "Secret", name);

    json_object_update_new(secret, json_pack("{s:b, s:{}}", "immutable", true, "data"));
    return secret;
}

static void add_file(json_t *secret, const char *key, const char *bytes, size_t len)
{
    json_object_set_new(json_object_get(secret, "data"), key, json_base64(bytes, len));
}

/* So that a job with little code can start while this machine sleeps. */
static bool add_snapshot(Manifests *manifests, const Task *task, size_t room, Error **err)
{
    g_autofree char *path = place_of_snapshot(task->state_dir, task->origin->snapshot);
    struct stat status;

    if (stat(path, &status) == 0 && status.st_size > (off_t)2 * MAX_SECRET_SIZE)
        return true;

    g_auto(GStrv) argv = remote_bundle_command(task, err);
    g_autoptr(GString) bundle = argv ? tool_run(&(Tool){.argv = (const char **)argv}, err) : NULL;

    manifests->has_snapshot = bundle && bundle->len <= room;
    if (manifests->has_snapshot)
        add_file(manifests->secret, PAYLOAD_BUNDLE, bundle->str, bundle->len);
    return bundle || error_context(err, "cannot read its --working-dir");
}

static bool fill_secret(Manifests *manifests, const Task *task, const LaunchSpec *launch,
                        Error **err)
{
    AUTO_BUFFER init = {0};
    AUTO_BUFFER text = {0};

    if (!remote_read_init(&init, err))
        return false;
    launch_encode(launch, &text);
    if (init.len + text.len > MAX_SECRET_SIZE) {
        fail(err, ERROR_TOO_LARGE,
             "the command and its variables take %zu bytes, and a Secret has room for %zu",
             text.len, MAX_SECRET_SIZE - init.len);
        return error_remedy(err, "put the text in a file of the --working-dir");
    }
    add_file(manifests->secret, PAYLOAD_INIT, init.data, init.len);
    add_file(manifests->secret, PAYLOAD_LAUNCH, text.data, text.len);
    return !task->spec->working_dir ||
           add_snapshot(manifests, task, MAX_SECRET_SIZE - init.len - text.len, err);
}

bool manifests_make(Manifests *manifests, const Task *task, const char *name, Error **err)
{
    AUTO_LAUNCH launch = {0};

    make_launch(task, name, &launch);
    *manifests = (Manifests){make_job(task, &launch, name, true), make_secret(task, name),
                             make_service(task, name), false};
    return fill_secret(manifests, task, &launch, err);
}

static json_t *describe_secret(const Task *task, LaunchSpec *launch, const char *name)
{
    json_t *secret = make_secret(task, name);
    AUTO_BUFFER text = {0};

    strings_clear(&launch->inherited);
    launch_encode(launch, &text);
    json_object_del(secret, "data");
    json_object_set_new(secret, "stringData",
                        json_pack("{s:o}", PAYLOAD_LAUNCH, json_text(text.data)));
    return secret;
}

json_t *manifests_describe(const Task *given, Error **err)
{
    g_auto(Staged) staged = {0};
    g_autofree char *name = remote_new_name(given);
    AUTO_LAUNCH launch = {0};
    Task task = *given;

    if (!image_stage(given, 0, &staged, err))
        return NULL;
    task.staged = staged;
    make_launch(&task, name, &launch);

    json_t *ranks = json_array();

    for (; launch.rank < launch.hosts; launch.rank++)
        json_array_append_new(ranks, launch_to_json(&launch));
    launch.rank = 0;
    return json_pack("{s:[o, o, o], s:o, s:o*}", "manifests", make_job(&task, &launch, name, false),
                     make_service(&task, name), describe_secret(&task, &launch, name), "ranks",
                     ranks, "caveat", staged.caveat ? json_text(staged.caveat) : NULL);
}
