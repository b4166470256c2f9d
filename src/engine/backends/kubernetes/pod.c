#include "engine/backends/kubernetes/pod.h"

#include <string.h>

#include "engine/backends/kubernetes/gpu_nodes.h"
#include "engine/backends/kubernetes/image.h"
#include "engine/backends/kubernetes/object.h"
#include "job/mount.h"
#include "job/tpu.h"
#include "launch/results.h"

#define NODE_POOL_LABEL "cloud.google.com/gke-nodepool"
#define POLICY_LABEL "cloud.google.com/placement-policy-name"
#define CLAIMS "/chipq-claims"
#define VOLUME_OWN "chipq"
#define VOLUME_PAYLOAD "chipq-kit"

enum {
    /* For the init to kill what is left, beyond the job's grace and its linger. */
    TERMINATION_MARGIN_MS = 5000,
    /* For what the job saves when it is warned. A pod ends as soon as that is at home. */
    TERMINATION_FETCH_MS = 30 * 60 * 1000,
    SLICE_BUILDER_PORT = 8471,
    MULTISLICE_PORT = 8080,
};

static const char *resource_name(const char *name)
{
    static const char *const translated[][2] = {
        {"tpu", TPU_RESOURCE}, {"gpu", GPU_RESOURCE}, {"ipu", "graphcore.ai/ipu"}};

    for (size_t i = 0; i < G_N_ELEMENTS(translated); i++)
        if (g_str_equal(name, translated[i][0]))
            return translated[i][1];
    return name;
}

/* A limit on the cpu would throttle the job while its node has cores to spare. */
static json_t *resources_of(const Spec *spec, bool with_devices)
{
    g_autoptr(Resources) need = spec_need(spec);
    json_t *requests = json_object();
    json_t *limits = json_object();

    for (size_t i = 0; i < need->count; i++) {
        const char *name = need->items[i].name;
        int64_t amount = resources_get(spec->resources, name);
        g_autofree char *number = format_amount(amount ? amount : AMOUNT_ONE);
        bool is_memory = g_str_equal(name, "memory");
        g_autoptr(json_t) quantity =
            is_memory ? quantity_of_bytes(amount / AMOUNT_ONE) : json_string(number);

        if (g_str_equal(name, "cpu")) {
            json_object_set(requests, name, quantity);
        } else if (is_memory || with_devices) {
            json_object_set(requests, resource_name(name), quantity);
            json_object_set(limits, resource_name(name), quantity);
        }
    }
    return json_pack("{s:o, s:o}", "requests", requests, "limits", limits);
}

/*
 * Only root can become a user that is known by name, and Kubernetes gives no other user a
 * capability that works. The init then changes user, as it does in a local container.
 */
static bool user_needs_root(const LaunchSpec *launch)
{
    return launch->container.user.uid == 0 || launch->container.user.wanted_name ||
           launch->container.user.wanted_group || launch->container.granted;
}

/* Only root can open the way through a /root of mode 0700, as init/user/search_access.h does. */
static bool starts_as_root(const Task *task, const LaunchSpec *launch)
{
    json_t *forbids = value_at(task->pool.cluster.pod_patch, "spec.securityContext.runAsNonRoot");

    return user_needs_root(launch) ||
           (launch->container.user.uid != CONTAINER_NO_ID && !json_is_true(forbids) &&
            image_uses_root_home(task, launch));
}

static json_t *added_capabilities(const ContainerSpec *container)
{
    json_t *list = json_array();

    for (char **given = container->capabilities; *given; given++) {
        g_autofree char *name = g_ascii_strup(*given, -1);

        json_array_append_new(
            list, json_string(name + (g_str_has_prefix(name, "CAP_") ? strlen("CAP_") : 0)));
    }
    return json_pack("{s:o}", "add", list);
}

/* For a user other than root, this is what the `restricted` level of Pod Security asks for. */
static json_t *container_security(const Task *task, const LaunchSpec *launch)
{
    const ContainerSpec *container = &task->spec->container;

    if (!starts_as_root(task, launch))
        return json_pack("{s:b, s:{s:[s]}}", "allowPrivilegeEscalation", false, "capabilities",
                         "drop", "ALL");
    if (!user_needs_root(launch))
        return json_pack("{s:b}", "allowPrivilegeEscalation", false);
    return json_pack("{s:b, s:o*}", "privileged", container->privileged, "capabilities",
                     container->capabilities ? added_capabilities(container) : NULL);
}

static json_t *pod_security(const Task *task, const LaunchSpec *launch)
{
    if (user_needs_root(launch))
        return json_pack("{s:i, s:i}", "runAsUser", 0, "runAsGroup", 0);

    json_t *security = json_pack("{s:{s:s}}", "seccompProfile", "type", "RuntimeDefault");

    if (starts_as_root(task, launch))
        json_object_update_new(security, json_pack("{s:i, s:i}", "runAsUser", 0, "runAsGroup", 0));
    else if (launch->container.user.uid != CONTAINER_NO_ID)
        json_object_update_new(
            security,
            json_pack("{s:I, s:I, s:b}", "runAsUser", (json_int_t)launch->container.user.uid,
                      "runAsGroup", (json_int_t)launch->container.user.gid, "runAsNonRoot", true));
    return security;
}

static json_t *container_new(const Task *task, const LaunchSpec *launch, const char *name,
                             const char *verb, const char *word)
{
    const Spec *spec = task->spec;

    /* clang-format off */
    return json_pack("{s:s, s:s, s:[s, s, s*], s:o, s:o, s:s}",
        "name", name,
        "image", spec->container.image,
        "command", POD_INIT, verb, word,
        "resources", resources_of(spec, g_str_equal(name, POD_CONTAINER)),
        "securityContext", container_security(task, launch),
        "terminationMessagePolicy", "FallbackToLogsOnError");
    /* clang-format on */
}

/* The command and its variables are in the launch spec, where Kubernetes expands no $(NAME). */
static json_t *main_container(const Task *task, const LaunchSpec *launch)
{
    json_t *container = container_new(task, launch, POD_CONTAINER, "agent", "pod");

    json_object_set_new(container, "env",
                        json_pack("[{s:s, s:{s:{s:s}}}]", "name", POD_ADDRESS, "valueFrom",
                                  "fieldRef", "fieldPath", "status.podIP"));
    if (task->spec->tpu && launch->hosts > 1)
        json_object_set_new(container, "ports",
                            json_pack("[{s:i}, {s:i}]", "containerPort", SLICE_BUILDER_PORT,
                                      "containerPort", MULTISLICE_PORT));
    return container;
}

/* Of Mount. */
static GArray *list_mounts(const Task *task)
{
    GArray *mounts = mount_list(task->spec->container.mounts);

    if (spec_has_hosts_job_dir(task->spec))
        g_array_prepend_vals(
            mounts, &(Mount){g_strdup(task->job_dir), g_strdup(CONTAINER_JOB_DIR), false}, 1);
    return mounts;
}

void pod_list_places(const Task *task, LaunchSpec *launch)
{
    g_autoptr(GArray) mounts = list_mounts(task);

    if (!spec_has_hosts_job_dir(task->spec))
        strings_add(&launch->container.owned_dirs, CONTAINER_JOB_DIR);
    if (task->spec->working_dir)
        strings_add(&launch->container.owned_dirs, CONTAINER_COPY);
    for (guint i = 0; i < mounts->len; i++)
        if (is_bucket(g_array_index(mounts, Mount, i).source))
            strings_add(&launch->container.buckets, g_array_index(mounts, Mount, i).target);
}

/* All that a container of chipq's own needs. */
static json_t *own_mounts(void)
{
    return json_pack("[{s:s, s:s}, {s:s, s:s, s:b}]", "name", VOLUME_OWN, "mountPath",
                     CONTAINER_ROOT, "name", VOLUME_PAYLOAD, "mountPath", POD_PAYLOAD, "readOnly",
                     true);
}

static json_t *bucket_source(const Task *task, const LaunchSpec *launch, const Mount *mount)
{
    const char *folder;
    g_autofree char *bucket = url_split(mount->source, &folder);
    g_autoptr(GString) options = g_string_new("implicit-dirs");
    bool on_host = g_strcmp0(task->spec->container.network, "host") == 0;

    /* Only the pod knows the ids of a name. */
    if (launch->container.user.uid == CONTAINER_NO_ID || launch->container.user.wanted_name ||
        launch->container.user.wanted_group)
        g_string_append(options, ",file-mode=666,dir-mode=777");
    else
        g_string_append_printf(options, ",uid=%u,gid=%u,file-mode=664,dir-mode=775",
                               launch->container.user.uid, launch->container.user.gid);
    /*
     * Checkpoints are often written to one folder that is then renamed. And on large machines, the
     * driver's default is never to notice what another rank has changed.
     */
    if (!mount->read_only)
        g_string_append(options, ",rename-dir-limit=200000,metadata-cache:ttl-secs:60");
    if (*folder)
        g_string_append_printf(options, ",only-dir=%s", folder);
    return json_pack("{s:{s:s, s:b, s:{s:s, s:o, s:s*}}}", "csi", "driver", GCS_DRIVER, "readOnly",
                     mount->read_only, "volumeAttributes", "bucketName", bucket, "mountOptions",
                     json_text(options->str), "hostNetworkPodKSA", on_host ? "true" : NULL);
}

/* Takes the source over. */
static void add_volume(json_t *volumes, const char *name, json_t *source)
{
    json_t *volume = json_pack("{s:s}", "name", name);

    json_object_update_new(volume, source);
    json_array_append_new(volumes, volume);
}

/* The kubelet can hang on a claim that is two volumes of one pod, so those share one. */
static void add_mount(json_t *template, json_t *mounts, const Task *task, const LaunchSpec *launch,
                      const Mount *mount)
{
    json_t *volumes = value_at(template, "spec.volumes");
    const char *folder;
    g_autofree char *source = url_split(mount->source, &folder);
    g_autofree char *name = is_claim(mount->source)
                                ? g_strdup_printf("claim-%08x", g_str_hash(source))
                                : g_strdup_printf("bucket-%zu", json_array_size(volumes));

    if (is_bucket(mount->source)) {
        add_volume(volumes, name, bucket_source(task, launch, mount));
        json_object_set_new(value_at(template, "metadata.annotations"), "gke-gcsfuse/volumes",
                            json_string("true"));
    } else if (!item_at(volumes, "", "name", name)) {
        add_volume(volumes, name,
                   json_pack("{s:{s:s}}", "persistentVolumeClaim", "claimName", source));
    }
    json_array_append_new(mounts,
                          json_pack("{s:s, s:o, s:o*, s:b}", "name", name, "mountPath",
                                    json_text(mount->target), "subPath",
                                    is_claim(mount->source) && *folder ? json_text(folder) : NULL,
                                    "readOnly", mount->read_only));
}

static void add_shared_memory(json_t *volumes, json_t *mounts, int64_t size)
{
    add_volume(volumes, "shm",
               json_pack("{s:{s:s, s:o*}}", "emptyDir", "medium", "Memory", "sizeLimit",
                         size ? quantity_of_bytes(size) : NULL));
    json_array_append_new(mounts, json_pack("{s:s, s:s}", "name", "shm", "mountPath", "/dev/shm"));
}

/* chipq's own, /dev/shm, and those of --mount and --job-dir. The first container is the job's. */
static void add_volumes(json_t *template, const Task *task, const LaunchSpec *launch,
                        const char *secret)
{
    g_autoptr(GArray) wanted = list_mounts(task);
    json_t *volumes = json_array();
    json_t *mounts = own_mounts();

    json_object_set_new(value_at(template, "spec"), "volumes", volumes);
    json_object_set_new(json_array_get(value_at(template, "spec.containers"), 0), "volumeMounts",
                        mounts);
    add_volume(volumes, VOLUME_OWN, json_pack("{s:{}}", "emptyDir"));
    add_volume(volumes, VOLUME_PAYLOAD,
               json_pack("{s:{s:s, s:i}}", "secret", "secretName", secret, "defaultMode", 0555));
    for (guint i = 0; i < wanted->len; i++)
        add_mount(template, mounts, task, launch, &g_array_index(wanted, Mount, i));
    if (container_has_own_shm(&task->spec->container) &&
        !item_at(mounts, "", "mountPath", "/dev/shm"))
        add_shared_memory(volumes, mounts, task->spec->container.shm_size);
}

/* The kubelet would make a claim's missing folder as root, so the init container comes first. */
static void add_claim_folders(json_t *container, const json_t *job_mounts)
{
    json_t *mounts = value_at(container, "volumeMounts");

    json_for_item(mount, job_mounts) {
        const char *name = text_at(mount, "name");

        if (!json_has(mount, "subPath") || json_is_true(value_at(mount, "readOnly")))
            continue;
        if (!item_at(mounts, "", "name", name))
            json_array_append_new(
                mounts, json_pack("{s:s, s:s+}", "name", name, "mountPath", CLAIMS "/", name));

        /* Or Kubernetes would expand $(NAME). */
        g_autoptr(GString) folder = g_string_new(text_at(mount, "subPath"));

        g_string_replace(folder, "$", "$$", 0);
        json_array_append_new(value_at(container, "command"),
                              json_sprintf(CLAIMS "/%s/%s", name, folder->str));
    }
}

/* Nobody but root may write the image's own passwd, so a copy is mounted over it. */
static void add_accounts(json_t *spec, const Task *task, const LaunchSpec *launch)
{
    json_t *copier = container_new(task, launch, POD_INIT_CONTAINER, "copy-accounts", NULL);
    json_t *mounts = value_at(json_array_get(value_at(spec, "containers"), 0), "volumeMounts");

    json_object_set_new(copier, "volumeMounts", own_mounts());
    add_claim_folders(copier, mounts);
    json_object_set_new(spec, "initContainers", json_pack("[o]", copier));
    for (const char *const *file = (const char *[]){"passwd", "group", NULL}; *file; file++)
        json_array_append_new(mounts,
                              json_pack("{s:s, s:s+, s:s+}", "name", VOLUME_OWN, "mountPath",
                                        "/etc/", *file, "subPath", POD_ACCOUNTS "/", *file));
}

static json_t *slice_labels(const Spec *spec, const TpuSlice *slice)
{
    const char *chosen = g_environ_getenv(spec->node_selector, TOPOLOGY_LABEL);
    /* Its shape is that of a workload policy. This is what xpk and Cluster Toolkit call theirs. */
    g_autofree char *policy = g_str_has_prefix(slice->name, "tpu7") && slice->hosts > 1
                                  ? g_strdup_printf("%s-%s-placement-policy", slice->name,
                                                    chosen ? chosen : slice->topology)
                                  : NULL;

    return json_pack("{s:s, s:s, s:s*}", "cloud.google.com/gke-tpu-accelerator", slice->gke_label,
                     TOPOLOGY_LABEL, slice->topology, POLICY_LABEL, policy);
}

static json_t *node_selector(const Spec *spec)
{
    json_t *labels = json_pack("{s:s}", ARCHITECTURE_LABEL, own_architecture());
    TpuSlice slice;

    if (spec->tpu && tpu_slice_parse(&slice, spec->tpu, spec->hosts, NULL))
        json_object_update_new(labels, slice_labels(spec, &slice));
    for (char **entry = spec->node_selector; entry && *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);

        json_object_set_new(labels, parts[0], json_string(parts[1]));
    }
    return labels;
}

/* Nodes are tainted with the names of their devices. One that is lost is given up after a lease. */
static json_t *tolerations(const Task *task)
{
    const Resources *resources = task->spec->resources;
    json_t *list = json_array();

    for (size_t i = 0; i < resources->count; i++) {
        const char *name = resource_name(resources->items[i].name);

        if (strchr(name, '/') && resources->items[i].amount > 0)
            json_array_append_new(list, json_pack("{s:s, s:s, s:s}", "key", name, "operator",
                                                  "Exists", "effect", "NoSchedule"));
    }
    for (const char *const *key = (const char *[]){"not-ready", "unreachable", NULL}; *key; key++)
        json_array_append_new(list, json_pack("{s:s+, s:s, s:s, s:I}", "key", "node.kubernetes.io/",
                                              *key, "operator", "Exists", "effect", "NoExecute",
                                              "tolerationSeconds",
                                              (json_int_t)task->pool.lease_ms / 1000));
    return list;
}

/* Hosts of two slices cannot train together. GKE makes a node pool of each slice. */
static json_t *slice_affinity(const char *label, const char *name)
{
    json_t *term = json_pack("{s:{s:{s:s}}, s:s}", "labelSelector", "matchLabels", "job-name", name,
                             "topologyKey", label ? label : NODE_POOL_LABEL);

    return json_pack("{s:{s:[o]}}", "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution",
                     term);
}

static json_t *pod_spec(const Task *task, const LaunchSpec *launch, const char *name)
{
    const Spec *job = task->spec;
    int64_t termination_ms = job->grace_ms + launch->pod.linger_ms + TERMINATION_MARGIN_MS +
                             (launch_has_remote_results(task) ? TERMINATION_FETCH_MS : 0);

    /* clang-format off */
    json_t *spec = json_pack("{s:s, s:s, s:b, s:I, s:s*, s:o, s:o, s:o*, s:o, s:[o]}",
        "restartPolicy", "Never",
        "subdomain", name,
        "enableServiceLinks", false,
        "terminationGracePeriodSeconds", (json_int_t)termination_ms / 1000,
        "serviceAccountName", task->pool.cluster.service_account,
        "nodeSelector", node_selector(job),
        "tolerations", tolerations(task),
        "affinity", job->tpu && job->hosts > 1 ? slice_affinity(task->pool.cluster.slice_label, name) : NULL,
        "securityContext", pod_security(task, launch),
        "containers", main_container(task, launch));
    /* clang-format on */

    if (g_strcmp0(job->container.network, "host") == 0)
        json_object_update_new(spec, json_pack("{s:b, s:s}", "hostNetwork", true, "dnsPolicy",
                                               "ClusterFirstWithHostNet"));
    if (g_strcmp0(job->container.ipc, "host") == 0)
        json_object_set_new(spec, "hostIPC", json_true());
    return spec;
}

/*
 * An autoscaler would evict a training to pack its nodes more tightly. A mesh's sidecar would never
 * end, and so keep the pod's devices.
 */
static json_t *pod_metadata(void)
{
    /* clang-format off */
    return json_pack("{s:{s:s}, s:{s:s, s:s, s:s}}",
        "labels",
            "sidecar.istio.io/inject", "false",
        "annotations",
            "linkerd.io/inject", "disabled",
            "karpenter.sh/do-not-disrupt", "true",
            "cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    /* clang-format on */
}

json_t *pod_template(const Task *task, const LaunchSpec *launch, const char *name)
{
    json_t *template =
        json_pack("{s:o, s:o}", "metadata", pod_metadata(), "spec", pod_spec(task, launch, name));

    add_volumes(template, task, launch, name);
    if (!starts_as_root(task, launch))
        add_accounts(json_object_get(template, "spec"), task, launch);
    object_patch(template, task->pool.cluster.pod_patch);
    if (task->spec->gpu_model)
        gpu_nodes_require(template, task->spec->gpu_model);
    return template;
}
