#include "engine/backends/kubernetes/obstacle.h"

#include <string.h>

#include "engine/backends/kubernetes/gpu_nodes.h"
#include "engine/backends/kubernetes/image.h"
#include "engine/backends/kubernetes/object.h"
#include "engine/backends/kubernetes/pod.h"
#include "engine/backends/kubernetes/status.h"

#define WAIT_REMEDY "it starts by itself when there is room; if no node is large enough, stop it"

/* The pattern is a literal, and is compiled once: this is asked for each event of each pod. */
static bool says(const char *message, const char *pattern)
{
    static GHashTable *compiled;

    if (!compiled)
        compiled = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(compiled, pattern))
        g_hash_table_insert(compiled, (char *)pattern,
                            g_regex_new(pattern, G_REGEX_CASELESS, 0, NULL));
    return g_regex_match(g_hash_table_lookup(compiled, pattern), message, 0, NULL);
}

static json_t *events_of(const json_t *events, const json_t *object)
{
    return json_object_get(events, text_at(object, "metadata.name"));
}

/* The message of the object's last event with such a reason, or NULL. */
static const char *last_event(const json_t *events, const json_t *object, const char *reasons)
{
    json_t *own = events_of(events, object);
    const json_t *last = NULL;

    json_for_member(name, event, own)
        if (says(text_at(event, "reason"), reasons) &&
            strcmp(text_at(event, "lastTimestamp"), text_at(last, "lastTimestamp")) >= 0)
            last = event;
    return last ? text_at(last, "message") : NULL;
}

static Obstacle explain_no_pod(const json_t *job, const json_t *events)
{
    const char *queue = json_get_string(value_at(job, "metadata.labels"), KUEUE_LABEL);
    const char *message = last_event(events, job, "^FailedCreate$");

    if (job_is_queued(job) && json_is_true(value_at(job, "spec.suspend")))
        return obstacle_new(OBSTACLE_BEHIND,
                            "it starts by itself; `kubectl describe workloads` has Kueue's reasons",
                            NULL, "waiting for Kueue to admit it%s%s",
                            queue ? " from the queue " : "", queue ? queue : "");
    if (!message)
        return obstacle_new(OBSTACLE_PASSING, NULL, NULL,
                            "waiting for the cluster to create its pods");
    if (says(message, "exceeded quota|status unknown for quota"))
        return obstacle_new(OBSTACLE_FULL,
                            "it starts by itself when there is room; see `kubectl describe quota`",
                            message, "waiting for the namespace's quota");
    if (says(message, "violates PodSecurity"))
        return obstacle_new(
            OBSTACLE_LASTING,
            "give --user a uid other than 0, as a number, and leave out capabilities and "
            "the host's network or IPC; for a job that uses /root, also set "
            "spec.securityContext.runAsNonRoot in the pool's pod_patch",
            strstr(message, "violates"), "the namespace's Pod Security level has refused its pod");
    if (says(message, "failed quota|must be less than or equal to \\w+ limit"))
        return obstacle_new(OBSTACLE_LASTING,
                            "set limits in the pool's pod_patch, or ask for the right to list "
                            "limitranges and resourcequotas, by which chipq chooses them",
                            message, "the namespace's quota or LimitRange has refused its pod");
    if (says(message, "usage per (Container|Pod) is"))
        return obstacle_new(OBSTACLE_LASTING,
                            "give --cpus and --memory that `kubectl describe limitrange` allows",
                            message, "the namespace's LimitRange has refused its pod");
    return obstacle_new(
        says(message, "forbidden|denied|invalid") ? OBSTACLE_LASTING : OBSTACLE_PASSING,
        "mend the options or the pool's pod_patch, or ask the cluster's administrator", message,
        "the cluster has refused its pod");
}

static Obstacle explain_shortage(const json_t *pod, const char *message)
{
    static const char *const words[][2] = {{TPU_RESOURCE, "TPU chips"}, {GPU_RESOURCE, "GPUs"}};
    const json_t *main = item_at(pod, "spec.containers", "name", POD_CONTAINER);
    const char *start = strstr(message, "Insufficient ") + strlen("Insufficient ");
    g_autofree char *name = g_strndup(start, strcspn(start, ", "));
    const char *what = name;

    if (g_str_has_suffix(name, "."))
        name[strlen(name) - 1] = '\0';
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_str_equal(name, words[i][0]))
            what = words[i][1];

    const char *amount = json_get_string(value_at(main, "resources.requests"), name);

    return obstacle_new(OBSTACLE_FULL, WAIT_REMEDY, message,
                        "waiting for a node with enough free %s: each host needs %s", what,
                        amount ? amount : "some");
}

static Obstacle explain_no_match(const json_t *pod, const char *message)
{
    json_t *selector = value_at(pod, "spec.nodeSelector");
    const char *model =
        json_get_string(value_at(pod, "metadata.annotations"), GPU_MODEL_ANNOTATION);
    g_autoptr(GString) labels = g_string_new(NULL);

    json_for_member(key, value, selector)
        g_string_append_printf(labels, "%s%s=%s", labels->len ? ", " : "", key, text_at(value, ""));
    if (model)
        g_string_append_printf(labels, " and has a label for the GPU %s", model);
    return obstacle_new(
        OBSTACLE_PASSING,
        "it starts once there is one; compare `kubectl get nodes --show-labels`, and "
        "stop it if there never will be",
        message, "no node matches %s", labels->str);
}

static Obstacle explain_unplaced(const json_t *pod, const json_t *events)
{
    const char *message =
        text_at(item_at(pod, "status.conditions", "type", "PodScheduled"), "message");
    /* In the words of the Cluster Autoscaler, and of Karpenter. */
    const char *growth = last_event(events, pod, "^(TriggeredScaleUp|Nominated)$");
    const char *last = last_event(events, pod, "ScaleUp$|^Nominated$");

    if (!*message)
        return obstacle_new(OBSTACLE_PASSING, NULL, NULL, "waiting for the cluster's scheduler");
    if (says(message, "persistentvolumeclaim"))
        return obstacle_new(OBSTACLE_PASSING,
                            "it starts once the claim is bound; see `kubectl get pvc`", message,
                            "waiting for a volume claim");
    if (growth && growth == last)
        return obstacle_new(OBSTACLE_PREPARING, "it starts by itself once they are ready", growth,
                            "waiting for nodes that the cluster is adding");
    if (strstr(message, "Insufficient "))
        return explain_shortage(pod, message);
    if (says(message, "didn't match Pod's node affinity"))
        return explain_no_match(pod, message);
    if (says(message, "taint"))
        return obstacle_new(OBSTACLE_PASSING,
                            "if that is to stay, add a toleration in the pool's pod_patch", message,
                            "its nodes are not ready, or have a taint that keeps it off");
    return obstacle_new(OBSTACLE_PASSING, WAIT_REMEDY, message, "no node can take it");
}

static Obstacle explain_pull(const json_t *pod, const json_t *waiting, const json_t *events)
{
    const char *image = text_at(item_at(pod, "spec.containers", "name", POD_CONTAINER), "image");
    const char *message = text_at(waiting, "message");
    json_t *own = events_of(events, pod);
    bool is_lasting = says(text_at(waiting, "reason"), "Invalid|NeverPull");

    /* In the pauses between tries, an older kubelet says only that it is pausing. */
    json_for_member(name, event, own)
        if (g_str_has_prefix(text_at(event, "message"), "Failed to pull") &&
            !says(message, "failed to"))
            message = text_at(event, "message");
    is_lasting |= says(
        message, "not found|manifest unknown|denied|unauthorized|forbidden|no match for platform");
    return obstacle_new(
        is_lasting ? OBSTACLE_LASTING : OBSTACLE_HOLDING,
        "check its name, that it has been pushed, and that the cluster may read its "
        "registry; the pool's pod_patch can add imagePullSecrets",
        message, "the node cannot pull %s", image);
}

/* The kubelet tries again, unless the pod has ended. */
static Obstacle explain_failed_start(const json_t *pod, const json_t *state)
{
    const char *message = text_at(state, "message");

    if (says(message, "exec format error"))
        return obstacle_new(OBSTACLE_LASTING, "submit from a machine of the nodes' architecture",
                            message, "its node cannot run programs for %s", own_architecture());
    return obstacle_new(
        pod_has_ended(pod) || says(message, "runAsNonRoot") ? OBSTACLE_LASTING : OBSTACLE_HOLDING,
        "mend the options or the pool's pod_patch; --dry-run shows the pod",
        *message ? message : text_at(state, "reason"), "its container cannot be started");
}

static Obstacle explain_unstarted(const json_t *pod, const json_t *events)
{
    const json_t *waiting = pod_container_state(pod, "waiting");
    const json_t *ended = pod_container_state(pod, "terminated");
    const char *reason = text_at(waiting, "reason");
    const char *last = last_event(
        events, pod, "^(FailedMount|FailedAttachVolume|FailedCreatePodSandBox|Pull|Started)");
    const char *mount = last_event(events, pod, "^(FailedMount|FailedAttachVolume)$");

    if (says(reason, "Image"))
        return explain_pull(pod, waiting, events);
    if (ended || says(reason, "Error$|CrashLoop"))
        return explain_failed_start(pod, ended ? ended : waiting);
    if (last && last == mount && strstr(mount, GCS_DRIVER " not found"))
        return obstacle_new(OBSTACLE_HOLDING, "on GKE, turn on the add-on GcsFuseCsiDriver", mount,
                            "its node has no Cloud Storage FUSE driver");
    if (last && last == mount)
        return obstacle_new(
            OBSTACLE_HOLDING,
            "check the claim, or that the pool's service_account may use the bucket", mount,
            "its node cannot mount a volume");
    if (last && says(last, "^Failed"))
        return obstacle_new(OBSTACLE_HOLDING, "ask the cluster's administrator", last,
                            "its node cannot make the pod");
    if (last && says(last, "^Pulling"))
        return obstacle_new(OBSTACLE_PREPARING, NULL, NULL, "pulling its image");
    /* Without events, this may be a long pull too. */
    return obstacle_new(last ? OBSTACLE_HOLDING : OBSTACLE_PASSING, NULL, NULL,
                        "starting its pods");
}

Obstacle obstacle_of(const json_t *job, const json_t *pod, const json_t *events)
{
    if (!pod)
        return explain_no_pod(job, events);
    return pod_is_placed(pod) ? explain_unstarted(pod, events) : explain_unplaced(pod, events);
}
