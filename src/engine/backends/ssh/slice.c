#include "engine/backends/ssh/slice.h"

#include <string.h>

#include "base/text.h"
#include "base/tool.h"
#include "engine/backends/ssh/call.h"
#include "engine/backends/ssh/slice_keys.h"
#include "job/places.h"
#include "rt/backoff.h"

enum {
    /* gcloud gives a new key ten tries, five seconds apart. */
    ADMISSION_S = 50,
    FIRST_PAUSE_MS = 250,
    MAX_PAUSE_MS = 5000,
    LOGIN_TIMEOUT_MS = 20 * 1000,
};

typedef struct {
    const Task *task;
    char *identity; /* the user's private key */
    char *known_hosts;
    json_t *tpu; /* from CLOUD_ADMIT */
} SliceAccess;

static void access_clear(SliceAccess *access)
{
    g_free(access->identity);
    g_free(access->known_hosts);
    json_decref(access->tpu);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SliceAccess, access_clear)

CloudQuery slice_query(const Task *task, const char *cache_dir)
{
    const char *directory = task->origin ? task->origin->directory : NULL;

    return (CloudQuery){.name = task->pool.cluster.tpu_name,
                        .project = task->pool.cloud.project,
                        .zone = task->pool.cloud.zone,
                        .env = task_environment(task),
                        .cache_dir = cache_dir,
                        .directory = directory && access(directory, X_OK) == 0 ? directory : NULL};
}

/* As gcloud finds it, so that both log in to one account. */
static char *local_user(char **env)
{
    static const char *const variables[] = {"LOGNAME", "USER", "LNAME", "USERNAME"};
    const char *name = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(variables) && !(name && *name); i++)
        name = g_environ_getenv(env, variables[i]);
    return g_strcanon(g_strdup(name && *name ? name : g_get_user_name()),
                      G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '_');
}

static bool check_ready(const json_t *tpu, Error **err)
{
    if (json_has(tpu, "workers"))
        return true;
    fail(err, ERROR_BUSY, "the TPU %s %s", json_get_string(tpu, "name"),
         json_get_string(tpu, "reason"));
    return error_remedy(err, "its hosts can be used once `chipq tpu ls` shows that it is ready");
}

static bool ask_google(SliceAccess *access, const char *public_key, Error **err)
{
    g_autofree char *cache = g_build_filename(access->task->state_dir, PLACE_CACHE, NULL);
    CloudQuery query = slice_query(access->task, cache);
    g_autofree char *user = local_user(query.env);

    query.user = user;
    query.key = public_key;
    access->tpu = cloud_ask(CLOUD_ADMIT, &query, err);
    return access->tpu && check_ready(access->tpu, err);
}

static const json_t *worker_at(const SliceAccess *access, size_t number)
{
    return json_array_get(json_object_get(access->tpu, "workers"), number);
}

/* Off Google Cloud, an internal address is reached only through a VPN. */
static const char *choose_way(const SliceAccess *access, const json_t *worker)
{
    if (access->task->pool.cluster.connect)
        return access->task->pool.cluster.connect;
    if (json_has(worker, "external"))
        return "external";

    g_autofree char *gcloud = tool_find(task_environment(access->task), "gcloud");

    return gcloud && !json_get_bool(access->tpu, "is_near") ? "iap" : "internal";
}

/* ssh splits such a value at spaces, and expands a % in it. */
static void add_path_option(GStrvBuilder *args, const char *name, const char *path)
{
    g_autoptr(GString) value = g_string_new(path);

    g_string_replace(value, "\\", "\\\\", 0);
    g_string_replace(value, "\"", "\\\"", 0);
    g_string_replace(value, "%", "%%", 0);
    strv_builder_printf(args, strpbrk(path, " \t\"'\\#=") ? "-o%s=\"%s\"" : "-o%s=%s", name,
                        value->str);
}

/* Why Google has given no key or instance for a host. Returns false. */
static bool explain_attributes(const SliceAccess *access, const char *what, Error **err)
{
    if (json_check_reply(json_object_get(access->tpu, "keyless"), err))
        fail(err, ERROR_BUSY, "it has not published that yet");
    return error_context(err, "cannot read %s from the guest attributes of the TPU %s", what,
                         json_get_string(access->tpu, "name"));
}

static bool add_tunnel(const SliceAccess *access, const json_t *worker, GStrvBuilder *args,
                       Error **err)
{
    if (!json_has(worker, "instance")) {
        explain_attributes(access, "a host's name for IAP", err);
        return error_remedy(err,
                            "lift the organisation policy compute.disableGuestAttributesAccess; "
                            "or reach its network another way, and give the pool `connect: "
                            "internal`");
    }

    g_autofree char *zone = text_quote(json_get_string(access->tpu, "zone"));

    strv_builder_printf(args,
                        "-oProxyCommand=gcloud compute start-iap-tunnel %s %%p --listen-on-stdin "
                        "--project=%s --zone=%s --verbosity=warning",
                        json_get_string(worker, "instance"),
                        json_get_string(access->tpu, "project"), zone);
    g_strv_builder_add(args, "-oProxyUseFdpass=no");
    return true;
}

static bool add_route(const SliceAccess *access, const json_t *worker, GStrvBuilder *args,
                      Error **err)
{
    const char *way = choose_way(access, worker);
    const char *address =
        json_get_string(worker, g_str_equal(way, "external") ? "external" : "address");

    if (!address) {
        fail(err, ERROR_BAD_CONFIG, "the TPU %s has no external addresses",
             json_get_string(access->tpu, "name"));
        return error_remedy(err, "set the pool's `connect` to internal or iap, or leave it out");
    }
    if (g_str_equal(way, "iap") && !add_tunnel(access, worker, args, err))
        return false;
    strv_builder_printf(args, "-oUser=%s", json_get_string(access->tpu, "user"));
    g_strv_builder_add(args, address);
    return true;
}

/* Nothing in these changes for as long as the TPU is the same, not even with a host's key. */
static GStrv ssh_arguments(const SliceAccess *access, size_t number, Error **err)
{
    g_autoptr(GStrvBuilder) args = g_strv_builder_new();
    g_autofree char *alias = slice_host_alias(access->tpu, number);

    add_path_option(args, "IdentityFile", access->identity);
    add_path_option(args, "UserKnownHostsFile", access->known_hosts);
    strv_builder_printf(args, "-oHostKeyAlias=%s", alias);
    g_strv_builder_add_many(args, "-oIdentitiesOnly=yes", "-oCheckHostIP=no", "-oHashKnownHosts=no",
                            "-oUpdateHostKeys=no", NULL);
    return add_route(access, worker_at(access, number), args, err) ? g_strv_builder_end(args)
                                                                   : NULL;
}

static json_t *describe_host(const json_t *tpu, size_t number)
{
    static const char *const members[] = {"name", "project", "zone", "id", "digest", "type"};
    json_t *host = json_pack("{s:I, s:I}", "worker", (json_int_t)number, "hosts",
                             (json_int_t)json_array_size(json_object_get(tpu, "workers")));

    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        json_object_set(host, members[i], json_object_get(tpu, members[i]));
    return host;
}

static GPtrArray *make_nodes(const SliceAccess *access, Error **err)
{
    g_autoptr(GPtrArray) nodes = nodes_new();

    for (size_t i = 0; worker_at(access, i); i++) {
        g_autofree char *name = g_strdup_printf("%s-w%zu", json_get_string(access->tpu, "name"), i);
        g_auto(GStrv) ssh = ssh_arguments(access, i, err);

        if (!ssh)
            return NULL;

        Node *node = node_new(name, ssh);

        node->address = g_strdup(json_get_string(worker_at(access, i), "address"));
        node->tpu_vm = describe_host(access->tpu, i);
        g_ptr_array_add(nodes, node);
    }
    return g_steal_pointer(&nodes);
}

/* Any other failure is left for the host's survey to report. */
static bool is_refused(const Task *task, const Node *node)
{
    AUTO_BUFFER output = {0};
    g_autoptr(Error) error = NULL;

    return !ssh_call_run(task, node, (const char *const[]){"environment", NULL}, NULL,
                         LOGIN_TIMEOUT_MS, &output, &error) &&
           error->code == ERROR_UNAUTHENTICATED;
}

/* A host learns of a key some time after Google has, and until then seems to refuse it. */
static void await_admission(const Task *task, const GPtrArray *nodes)
{
    int64_t deadline_us = g_get_monotonic_time() + ADMISSION_S * G_TIME_SPAN_SECOND;

    for (int tries = 1; g_get_monotonic_time() < deadline_us; tries++) {
        if (!is_refused(task, nodes->pdata[0]) && !is_refused(task, nodes->pdata[nodes->len - 1]))
            return;
        g_usleep(backoff_ms((Backoff){FIRST_PAUSE_MS, .max_ms = MAX_PAUSE_MS}, tries) * 1000);
    }
}

/* The user's own configuration may accept a key that Google has not given. */
static bool check_unpinned(const SliceAccess *access, const Node *node, Error **err)
{
    if (!is_refused(access->task, node))
        return true;

    g_autofree char *what = g_strconcat("the host key of ", node->name, NULL);
    g_autofree char *words = text_quote_all((const char *const *)node->ssh);

    explain_attributes(access, what, err);
    return error_remedy(err, "%s, or check and accept that key yourself: ssh %s true",
                        (*err)->code == ERROR_BUSY
                            ? "wait a minute"
                            : "lift the organisation policy compute.disableGuestAttributesAccess",
                        words);
}

GPtrArray *slice_list(const Task *task, Error **err)
{
    g_auto(SliceAccess) access = {task, .identity = slice_identity_path(task_environment(task))};
    g_autofree char *public_key =
        slice_identity_ensure(access.identity, task_environment(task), err);

    if (!public_key || !ask_google(&access, public_key, err))
        return NULL;
    access.known_hosts = slice_known_hosts_path(task->state_dir, access.tpu);

    g_autoptr(GPtrArray) nodes = make_nodes(&access, err);
    int unknown;

    if (!nodes || !slice_pin_keys(access.known_hosts, access.tpu, &unknown, err) ||
        (unknown >= 0 && !check_unpinned(&access, nodes->pdata[unknown], err)))
        return NULL;
    if (json_get_bool(access.tpu, "is_new_key"))
        await_admission(task, nodes);
    return g_steal_pointer(&nodes);
}
