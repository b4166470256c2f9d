#include "wire/plan.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *const action_verbs[] = {
    [ENV_SET] = "set",
    [ENV_UNSET] = "unset",
    [ENV_FILL] = "fill",
    [ENV_FILL_IF_UNSET] = "fill_if_unset",
};

/* Each item of these is a line of its own. */
static const struct {
    const char *verb;
    size_t offset;
} lists[] = {
    {"arg", offsetof(Plan, argv)},
    {"inherit", offsetof(Plan, inherited)},
    {"new_directory", offsetof(Plan, new_directories)},
    {"group", offsetof(Plan, container.groups)},
    {"lent", offsetof(Plan, container.lent)},
    {"bucket", offsetof(Plan, container.buckets)},
    {"device", offsetof(Plan, container.devices)},
    {"kept", offsetof(Plan, node.kept)},
    {"runtime", offsetof(Plan, node.runtime)},
    {"runtime_env", offsetof(Plan, node.runtime_env)},
    {"runtime_option", offsetof(Plan, node.options)},
    {"runtime_pass", offsetof(Plan, node.passes)},
    {"runtime_argument", offsetof(Plan, node.arguments)},
};

enum {
    LIST_COUNT = sizeof lists / sizeof *lists
};

static Strings *list_at(const Plan *plan, size_t index)
{
    return (Strings *)((char *)plan + lists[index].offset);
}

void plan_clear(Plan *plan)
{
    for (size_t i = 0; i < LIST_COUNT; i++)
        strings_clear(list_at(plan, i));
    for (size_t i = 0; i < plan->change_count; i++) {
        free(plan->changes[i].name);
        free(plan->changes[i].value);
    }
    free(plan->changes);
    free(plan->limits);
    buffer_free(&plan->input);
    free(plan->door);
    free(plan->hostfile);
    free(plan->setup);
    free(plan->conda_env);
    free(plan->container.user);
    free(plan->pod.user);
    free(plan->pod.group);
    free(plan->pod.log_copy);
    free(plan->node.image);
    free(plan->node.user);
    free(plan->node.runtime_directory);
    free(plan->directory);
    free(plan->cpus);
    free(plan->oom_file);
    free(plan->metadata);
    free(plan->lead_address);
    free(plan->secret);
    *plan = (Plan){0};
}

static void encode_header(const Plan *plan, Buffer *out)
{
    line_begin(out, "plan");
    line_add_int(out, "version", WIRE_VERSION);
    line_add_int(out, "rank", plan->rank);
    line_add_int(out, "hosts", plan->hosts);
    line_add_int(out, "helpers", plan->helpers);
    line_add_int(out, "ports", plan->ports);
    line_add_int(out, "expanded_count", plan->expanded_count);
    line_add_int(out, "expanded_before", plan->expanded_before);
    line_add(out, "hostfile", plan->hostfile);
    line_add_int(out, "shell", plan->shell);
    line_add(out, "setup", plan->setup);
    line_add(out, "conda_env", plan->conda_env);
    line_add(out, "door", plan->door);
    line_add(out, "directory", plan->directory);
    line_add_int(out, "umask", plan->umask);
    line_add_int(out, "nice", plan->nice);
    line_add(out, "cpus", plan->cpus);
    line_add_int(out, "timeout_ms", plan->timeout_ms);
    line_add_int(out, "grace_ms", plan->grace_ms);
    line_add_int(out, "signal", plan->signal);
    line_add_int(out, "signal_all", plan->signal_all);
    line_add_int(out, "stall_ms", plan->stall_ms);
    line_add_int(out, "log_limit", plan->log_limit);
    line_add_int(out, "is_remote", plan->is_remote);
    line_add(out, "metadata", plan->metadata);
    line_add(out, "oom_file", plan->oom_file);
    line_add(out, "lead_address", plan->lead_address);
    line_add_int(out, "lead_port", plan->lead_port);
    line_add(out, "secret", plan->secret);
    line_add_int(out, "gather_ms", plan->gather_ms);
    line_add_int(out, "lease_ms", plan->lease_ms);
    line_end(out);
}

static void encode_container(const PlanContainer *container, Buffer *out)
{
    line_begin(out, "container");
    line_add(out, "user", container->user);
    line_add_int(out, "uid", container->uid);
    line_add_int(out, "gid", container->gid);
    line_add_int(out, "owner_uid", container->owner_uid);
    line_add_int(out, "owner_gid", container->owner_gid);
    line_add_int(out, "granted", container->granted);
    line_add_int(out, "withheld", container->withheld);
    line_add_int(out, "host_dev", container->host_dev);
    line_end(out);
}

static void encode_pod(const PlanPod *pod, Buffer *out)
{
    line_begin(out, "pod");
    line_add(out, "user", pod->user);
    line_add(out, "group", pod->group);
    line_add_int(out, "keeps_gid", pod->keeps_gid);
    line_add_int(out, "has_snapshot", pod->has_snapshot);
    line_add(out, "log_copy", pod->log_copy);
    line_add_int(out, "linger_ms", pod->linger_ms);
    line_end(out);
}

static void encode_node(const PlanNode *node, Buffer *out)
{
    line_begin(out, "node");
    line_add(out, "image", node->image);
    line_add(out, "user", node->user);
    line_add(out, "runtime_directory", node->runtime_directory);
    line_add_int(out, "is_signalled", node->is_signalled);
    line_add_int(out, "is_podman", node->is_podman);
    line_add_int(out, "sizes_shm", node->sizes_shm);
    line_add_int(out, "is_inspected", node->is_inspected);
    line_add_int(out, "takes_entrypoint", node->takes_entrypoint);
    line_add_int(out, "takes_cmd", node->takes_cmd);
    line_end(out);
}

void plan_encode(const Plan *plan, Buffer *out)
{
    encode_header(plan, out);
    if (plan->container.user)
        encode_container(&plan->container, out);
    if (plan->pod.linger_ms || plan->node.image)
        encode_pod(&plan->pod, out);
    if (plan->node.is_used)
        encode_node(&plan->node, out);
    for (size_t i = 0; i < LIST_COUNT; i++)
        line_add_each(out, lists[i].verb, list_at(plan, i)->items);
    for (size_t i = 0; i < plan->change_count; i++) {
        line_begin(out, plan->changes[i].is_given ? "give" : action_verbs[plan->changes[i].action]);
        line_add(out, "name", plan->changes[i].name);
        line_add(out, "value", plan->changes[i].value);
        line_end(out);
    }
    for (size_t i = 0; i < plan->limit_count; i++) {
        line_begin(out, "limit");
        line_add_int(out, "resource", plan->limits[i].resource);
        line_add_int(out, "value", plan->limits[i].value);
        line_end(out);
    }
    if (plan->input.len > 0) {
        line_begin(out, "input");
        line_add_bytes(out, "value", plan->input.data, plan->input.len);
        line_end(out);
    }
    line_begin(out, "end");
    line_end(out);
}

static bool decode_header(Plan *plan, const Line *line)
{
    plan->rank = (int)line_get_int(line, "rank", -1);
    plan->hosts = (int)line_get_int(line, "hosts", 0);
    plan->helpers = (int)line_get_int(line, "helpers", 0);
    plan->ports = (int)line_get_int(line, "ports", 0);
    plan->expanded_count = (int)line_get_int(line, "expanded_count", 0);
    plan->expanded_before = (int)line_get_int(line, "expanded_before", 0);
    plan->hostfile = string_copy(line_get(line, "hostfile", NULL));
    plan->shell = line_get_int(line, "shell", 0);
    plan->setup = string_copy(line_get(line, "setup", NULL));
    plan->conda_env = string_copy(line_get(line, "conda_env", NULL));
    plan->door = string_copy(line_get(line, "door", NULL));
    plan->directory = string_copy(line_get(line, "directory", "."));
    plan->umask = (int)line_get_int(line, "umask", 022);
    plan->nice = (int)line_get_int(line, "nice", 0);
    plan->cpus = string_copy(line_get(line, "cpus", NULL));
    plan->timeout_ms = line_get_int(line, "timeout_ms", 0);
    plan->grace_ms = line_get_int(line, "grace_ms", 0);
    plan->signal = (int)line_get_int(line, "signal", SIGTERM);
    plan->signal_all = line_get_int(line, "signal_all", 0);
    plan->stall_ms = line_get_int(line, "stall_ms", 0);
    plan->is_remote = line_get_int(line, "is_remote", 0);
    plan->metadata = string_copy(line_get(line, "metadata", NULL));
    plan->oom_file = string_copy(line_get(line, "oom_file", NULL));
    plan->lead_address = string_copy(line_get(line, "lead_address", "127.0.0.1"));
    plan->lead_port = (int)line_get_int(line, "lead_port", 0);
    plan->secret = string_copy(line_get(line, "secret", ""));
    plan->gather_ms = line_get_int(line, "gather_ms", 0);
    plan->log_limit = line_get_int(line, "log_limit", 0);
    plan->lease_ms = line_get_int(line, "lease_ms", 0);
    return line_is(line, "plan") && line_get_int(line, "version", 0) == WIRE_VERSION &&
           plan->rank >= 0 && plan->rank < plan->hosts && plan->hosts <= PLAN_MAX_HOSTS &&
           plan->ports >= 0 && plan->ports <= PLAN_MAX_PORTS && plan->signal >= 0 &&
           plan->signal < NSIG;
}

static void decode_container(PlanContainer *container, const Line *line)
{
    string_replace(&container->user, line_get(line, "user", ""));
    container->uid = (uid_t)line_get_int(line, "uid", 0);
    container->gid = (gid_t)line_get_int(line, "gid", 0);
    container->owner_uid = (uid_t)line_get_int(line, "owner_uid", 0);
    container->owner_gid = (gid_t)line_get_int(line, "owner_gid", 0);
    container->granted = line_get_int(line, "granted", 0);
    container->withheld = line_get_int(line, "withheld", 0);
    container->host_dev = line_get_int(line, "host_dev", 0);
}

static void decode_pod(PlanPod *pod, const Line *line)
{
    free(pod->user);
    free(pod->group);
    free(pod->log_copy);
    *pod = (PlanPod){string_copy(line_get(line, "user", NULL)),
                     string_copy(line_get(line, "group", NULL)),
                     line_get_int(line, "keeps_gid", 0),
                     line_get_int(line, "has_snapshot", 0),
                     string_copy(line_get(line, "log_copy", NULL)),
                     line_get_int(line, "linger_ms", 0)};
}

static void decode_node(PlanNode *node, const Line *line)
{
    node->is_used = true;
    string_replace(&node->image, line_get(line, "image", NULL));
    string_replace(&node->user, line_get(line, "user", NULL));
    string_replace(&node->runtime_directory, line_get(line, "runtime_directory", "/"));
    node->is_signalled = line_get_int(line, "is_signalled", 0);
    node->is_podman = line_get_int(line, "is_podman", 0);
    node->sizes_shm = line_get_int(line, "sizes_shm", 0);
    node->is_inspected = line_get_int(line, "is_inspected", 0);
    node->takes_entrypoint = line_get_int(line, "takes_entrypoint", 0);
    node->takes_cmd = line_get_int(line, "takes_cmd", 0);
}

static void decode_item(Plan *plan, const Line *line)
{
    const char *value = line_get(line, "value", "");

    for (size_t i = 0; i < LIST_COUNT; i++)
        if (line_is(line, lists[i].verb))
            strings_add(list_at(plan, i), value);
    if (line_is(line, "container"))
        decode_container(&plan->container, line);
    else if (line_is(line, "pod"))
        decode_pod(&plan->pod, line);
    else if (line_is(line, "node"))
        decode_node(&plan->node, line);
    else if (line_is(line, "give"))
        plan_give_env(plan, line_get(line, "name", ""), value);
    else if (line_is(line, "input"))
        buffer_append(&plan->input, value, line_get_size(line, "value"));
    else if (line_is(line, "limit"))
        plan_add_limit(plan, (int)line_get_int(line, "resource", -1),
                       line_get_int(line, "value", -1));
    for (EnvAction action = ENV_SET; action <= ENV_FILL_IF_UNSET; action++)
        if (line_is(line, action_verbs[action]))
            plan_change_env(plan, action, line_get(line, "name", ""),
                            action == ENV_UNSET ? NULL : value);
}

bool plan_decode(Plan *plan, Buffer *text)
{
    size_t offset = 0;
    Line line;

    if (!line_next(text, &offset, &line) || !decode_header(plan, &line))
        return false;
    while (line_next(text, &offset, &line) && !line_is(&line, "")) {
        if (line_is(&line, "end"))
            return plan->argv.count > 0 || plan->node.takes_entrypoint;
        decode_item(plan, &line);
    }
    return false;
}

int plan_to_file(const Plan *plan)
{
    AUTO_BUFFER text = {0};

    plan_encode(plan, &text);
    return buffer_to_file(&text);
}

bool plan_from_file(Plan *plan, int fd)
{
    AUTO_BUFFER text = {0};

    return buffer_read_file(&text, fd, 0) && plan_decode(plan, &text);
}
