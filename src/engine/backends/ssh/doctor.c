#include "engine/backends/ssh/doctor.h"

#include <string.h>

#include "base/text.h"
#include "container/passthrough.h"
#include "device/checks.h"
#include "engine/backends/ssh/call.h"
#include "engine/backends/ssh/findings.h"
#include "engine/backends/ssh/link.h"
#include "engine/backends/ssh/roster.h"
#include "job/checks.h"
#include "proto/probe.h"

enum {
    /* For each of the two steps, on all hosts at once. */
    STEP_LIMIT_MS = 60 * 1000,
    /* Each host tries the next so many, in a ring. */
    MAX_PEERS = 8,
};

typedef struct ProbedHost ProbedHost;
struct ProbedHost {
    const Node *node;
    const Node *surveyed; /* by the server; or NULL */
    json_t *checks;
    SshCall *call; /* NULL once it has failed */
    bool is_awaited;
    bool is_logged_in;
    int port; /* at which it listens, or 0 */

    const ProbedHost *peers[MAX_PEERS];
    guint peer_count;
    guint peers_tried;
    GString *unreached;
};

static const Inventory *inventory_of(const ProbedHost *host)
{
    return host->surveyed && !host->surveyed->trouble ? host->surveyed->inventory : NULL;
}

static const char *address_of(const ProbedHost *host)
{
    if (host->node->address)
        return host->node->address;
    return host->surveyed ? host->surveyed->address : NULL;
}

/* Nothing was said but which pool. */
static bool is_about_pool(const Task *task)
{
    return json_get_bool(task->question, "lacks_command") &&
           !resources_get(task->spec->resources, "gpu") &&
           !resources_get(task->spec->resources, "tpu") &&
           !resources_get(task->spec->resources, "ipu");
}

static void check_inventory(const Task *task, const ProbedHost *host)
{
    const Inventory *found = inventory_of(host);

    if (!found)
        return;

    g_autofree char *cpus = resource_format("cpu", resources_get(found->counts, "cpu"));
    g_autofree char *memory = resource_format("memory", resources_get(found->counts, "memory"));

    checks_add(host->checks, "size", STATUS_OK, "%s cores, and %s of memory", cpus, memory);
    /* With no ranks, since the job may go elsewhere. */
    devices_check(found, is_about_pool(task) ? NULL : task->spec->resources, 0, host->checks);
}

static void take_reached(ProbedHost *host, const char *error)
{
    const ProbedHost *peer = host->peers[host->peers_tried++];

    if (*error)
        g_string_append_printf(host->unreached, "%s%s at %s, port %d: %s",
                               host->unreached->len ? "; " : "", peer->node->name, address_of(peer),
                               peer->port, error);
    host->is_awaited = host->peers_tried < host->peer_count;
}

static void on_output(Buffer *output, void *data)
{
    ProbedHost *host = data;
    size_t offset = 0;

    if (!host->is_logged_in)
        json_array_insert_new(
            host->checks, 0,
            check_new("login", STATUS_OK, "ssh logs in without a question", NULL, NULL));
    host->is_logged_in = true;
    for (Line line; line_next(output, &offset, &line);) {
        if (line_is(&line, "listening"))
            host->port = (int)line_get_int(&line, "port", 0);
        else if (line_is(&line, "probed"))
            host->is_awaited = false;
        else if (line_is(&line, "reached") && host->peers_tried < host->peer_count)
            take_reached(host, line_get(&line, "error", ""));
        else
            checks_add_line(host->checks, &line);
    }
    buffer_drop(output, offset);
}

static void on_end(const Error *error, void *data)
{
    ProbedHost *host = data;

    host->is_awaited = false;
    if (error && host->is_logged_in)
        checks_add_error(host->checks, "start", "it could not be checked to the end", error);
    else if (error)
        checks_add_error(host->checks, "login",
                         error->code == ERROR_BUSY              ? "it cannot be reached"
                         : error->code == ERROR_UNAUTHENTICATED ? "ssh does not log in"
                                                                : "chipq cannot run there",
                         error);
}

/* NVIDIA's library makes its own files when it needs them. */
static char *list_device_files(const Task *task, const Inventory *found)
{
    g_auto(GStrv) files = NULL;

    for (guint i = 0; found && i < found->devices->len; i++) {
        const Device *device = found->devices->pdata[i];
        bool is_wanted =
            is_about_pool(task) || resources_get(task->spec->resources, device->resource) > 0;

        for (char **file = device->nodes; is_wanted && file && *file; file++)
            if (!g_str_equal(device->kind, "nvidia"))
                strv_append(&files, *file);
    }
    return files ? g_strjoinv("\n", files) : NULL;
}

/* Why the host cannot tell whether the job's program would be found; or NULL. */
static const char *why_program_is_unknown(const Spec *spec)
{
    const char *program = spec->command[0];

    if (spec->container.image)
        return "its image is not looked into";
    if (spec->conda_env)
        return "its --conda-env is not activated here";
    if (!spec->shell && !spec->batch_script && program && *program != '/' && strchr(program, '/'))
        return "it comes with the job's copy of your directory";
    return NULL;
}

static void begin_probe(const Task *task, ProbedHost *host)
{
    static const char *const words[] = {"probe-host", NULL};
    const Spec *spec = task->spec;
    bool is_script = spec->shell || spec->batch_script;
    bool has_program =
        !json_get_bool(task->question, "lacks_command") && !why_program_is_unknown(spec);
    g_autofree char *scratch = link_root(task);
    g_autofree char *files = list_device_files(task, inventory_of(host));
    int traits = (spec->container.image ? PROBE_IN_IMAGE : 0) | (is_script ? PROBE_IS_SCRIPT : 0) |
                 (spec->setup || spec->after ? PROBE_IS_EARLY : 0) |
                 (files && strstr(files, "/dev/vfio/") ? PROBE_PINS_MEMORY : 0);
    AUTO_BUFFER line = {0};

    line_printf(&line,
                "probe traits=%d scratch=%s address=%s program=%s path=%s runtime=%s files=%s\n",
                traits, scratch, address_of(host),
                !has_program ? NULL
                : is_script  ? "sh"
                             : spec->command[0],
                g_environ_getenv(spec->env, "PATH"),
                task->pool.container_runtime ? task->pool.container_runtime[0] : NULL, files);
    host->is_awaited = true;
    ssh_call_start(task, &host->call,
                   &(SshRequest){host->node, words, on_output, on_end, .data = host});
    ssh_call_write(host->call, &line);
}

static void begin_reaching(ProbedHost *hosts, guint count, guint own)
{
    ProbedHost *host = &hosts[own];
    AUTO_BUFFER lines = {0};

    for (guint i = 1; host->call && i < count && host->peer_count < MAX_PEERS; i++) {
        const ProbedHost *peer = &hosts[(own + i) % count];

        if (!peer->call || !peer->port || !address_of(peer))
            continue;
        host->peers[host->peer_count++] = peer;
        line_printf(&lines, "reach address=%s port=%d\n", address_of(peer), peer->port);
    }
    line_printf(&lines, "go\n");
    host->is_awaited = host->peer_count > 0;
    if (host->is_awaited)
        ssh_call_write(host->call, &lines);
}

/* Jobs of one host do not mind. */
static void check_network(const Task *task, const ProbedHost *host)
{
    if (host->peer_count == 0 || host->peers_tried < host->peer_count)
        return;
    if (host->unreached->len == 0) {
        checks_add(host->checks, "network", STATUS_OK,
                   "it reaches the other hosts that it has tried");
        return;
    }

    json_t *check =
        checks_add(host->checks, "network", task->spec->hosts > 1 ? STATUS_FAILED : STATUS_WARNING,
                   "it does not reach every other host, which a job with --hosts needs");

    check_set_evidence(check, "%s", host->unreached->str);
    check_set_remedy(check,
                     "let the hosts connect to each other on every TCP port, as frameworks need");
}

static gboolean on_overdue(void *is_late)
{
    *(bool *)is_late = true;
    return G_SOURCE_CONTINUE;
}

static void await_all(ProbedHost *hosts, guint count)
{
    static const Error silence = {
        ERROR_BUSY, "it has not answered within a minute",
        "log in there, and look for a network mount that hangs, with `df`", NULL};
    bool is_late = false;
    guint timer = g_timeout_add(STEP_LIMIT_MS, on_overdue, &is_late);

    for (ProbedHost *host = hosts; host < hosts + count; host++) {
        while (host->is_awaited && !is_late)
            g_main_context_iteration(NULL, true);
        if (host->is_awaited) {
            ssh_call_cancel(&host->call);
            on_end(&silence, host);
        }
    }
    g_source_remove(timer);
}

static void check_hosts(const Task *task, const GPtrArray *nodes, json_t *by_host)
{
    g_autoptr(GPtrArray) surveyed = nodes_from_json(json_object_get(task->question, "nodes"));
    g_autofree ProbedHost *hosts = g_new(ProbedHost, nodes->len);

    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];

        hosts[i] = (ProbedHost){node, nodes_find(surveyed, node->name), json_array(),
                                .unreached = g_string_new(NULL)};
        check_inventory(task, &hosts[i]);
        begin_probe(task, &hosts[i]);
    }
    await_all(hosts, nodes->len);
    for (guint i = 0; i < nodes->len; i++)
        begin_reaching(hosts, nodes->len, i);
    await_all(hosts, nodes->len);
    for (ProbedHost *host = hosts; host < hosts + nodes->len; host++) {
        check_network(task, host);
        if (host->is_logged_in && !inventory_of(host))
            check_set_remedy(checks_add(host->checks, "devices", STATUS_UNCHECKED,
                                        "the server has not learnt of them yet"),
                             "run doctor again in a moment");
        ssh_call_cancel(&host->call);
        g_string_free(host->unreached, true);
        json_object_set_new(by_host, host->node->name, host->checks);
    }
}

void ssh_doctor(const Task *task, json_t *checks)
{
    g_autoptr(Error) error = NULL;
    g_autoptr(GPtrArray) nodes = roster_list(task, &error);
    g_autoptr(json_t) by_host = json_object();
    const char *why = why_program_is_unknown(task->spec);

    if (!nodes) {
        checks_add_error(checks, "hosts", "the pool's hosts are not known", error);
        return;
    }
    check_hosts(task, nodes, by_host);
    findings_merge(by_host, checks);
    if (why && !json_get_bool(task->question, "lacks_command"))
        check_set_remedy(checks_add(checks, "program", STATUS_UNCHECKED, "%s", why),
                         "try `chipq run` with the same options and a short command");
}
