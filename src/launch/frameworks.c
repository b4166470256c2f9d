#include "launch/frameworks.h"

#include "base/text.h"
#include "job/roles.h"
#include "launch/launcher_flags.h"

enum {
    /* How long torchrun waits for its ranks, by default, after a signal of its own. */
    TORCHRUN_GRACE_S = 30
};

typedef struct {
    const Spec *spec;
    int gpus;          /* of this rank */
    bool wants_tpu;    /* discovered or merely counted */
    bool has_chips;    /* discovered */
    bool shares_chips; /* they have been made a slice of their own */
    bool spans_slice;  /* it has a slice's hosts and names no framework, so it may well be JAX */
} Needs;

typedef enum {
    CLUSTER_NONE,
    CLUSTER_TENSORFLOW,
    CLUSTER_AI_PLATFORM,
    CLUSTER_VERTEX,
} ClusterStyle;

/* Left over from a launcher around the submitter, these would describe the wrong world. */
static const char *const stale_variables[] = {
    "RANK",      "WORLD_SIZE", "LOCAL_RANK",          "LOCAL_WORLD_SIZE",
    "NODE_RANK", "GROUP_RANK", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE",
};

bool is_allocation_variable(const char *entry)
{
    static const char *const starts[] = {"SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_", NULL};
    /* How Slurm's commands reach the cluster, and where the node has room. */
    static const char *const others[] = {
        "SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_JWT=", "SLURM_TMPDIR=", NULL};

    return text_starts_with_any(entry, starts) && !text_starts_with_any(entry, others);
}

static void expose_torch_world(const Needs *needs, LaunchSpec *launch)
{
    launch_fillenv(launch, "RANK", "<rank>");
    launch_setenv(launch, "WORLD_SIZE", "%d", launch->hosts - launch->helpers);
    launch_fillenv(launch, "NODE_RANK", "<rank>");
    /* Lightning starts a process for each GPU only if LOCAL_RANK is absent. */
    if (needs->gpus <= 1) {
        launch_setenv(launch, "LOCAL_RANK", "0");
        launch_setenv(launch, "LOCAL_WORLD_SIZE", "1");
    }
    /* Gloo would advertise whatever the host's name resolves to. A site's own choice stands. */
    launch_change_env(launch, ENV_FILL_IF_UNSET, "GLOO_SOCKET_IFNAME", "<interface>");
    launch_change_env(launch, ENV_FILL_IF_UNSET, "NCCL_SOCKET_IFNAME", "<interface>");
}

/* chipq spares torchrun, but Slurm, a shutdown and --signal-all do not. */
static void extend_torchrun_grace(const Needs *needs, LaunchSpec *launch)
{
    int64_t grace_s = (needs->spec->grace_ms + 999) / 1000;
    g_autofree char *text = g_strdup_printf("%" G_GINT64_FORMAT, grace_s);

    if (grace_s > TORCHRUN_GRACE_S)
        launch_change_env(launch, ENV_FILL_IF_UNSET, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT", text);
}

/* torchrun ignores the variables of env://, and takes the defaults of its options from PET_*. */
static void expose_torch(const Needs *needs, LaunchSpec *launch)
{
    int port = launch_add_port(launch);

    launch_fillenv(launch, "MASTER_ADDR", "<host0>");
    launch_fillenv(launch, "MASTER_PORT", "<port0:%d>", port);
    launch_fillenv(launch, "PET_MASTER_ADDR", "<host0>");
    launch_fillenv(launch, "PET_MASTER_PORT", "<port0:%d>", port);
    launch_setenv(launch, "PET_NNODES", "%d", launch->hosts - launch->helpers);
    launch_fillenv(launch, "PET_NODE_RANK", "<rank>");
    launch_setenv(launch, "PET_NPROC_PER_NODE", "%d", MAX(needs->gpus, 1));
    extend_torchrun_grace(needs, launch);
    if (launch->hosts > 1)
        expose_torch_world(needs, launch);
}

/* The TPU runtime picks its own process 0, so a MASTER_ADDR could name the wrong host. */
static void expose_torch_xla(const Needs *needs, LaunchSpec *launch)
{
    launch_unsetenv(launch, "MASTER_ADDR");
    if (needs->wants_tpu)
        launch_setenv(launch, "PJRT_DEVICE", "TPU");
    /* Jobs that share a host would all have its store on port 12355. */
    if (needs->shares_chips)
        launch_fillenv(launch, "MASTER_PORT", "<port0:%d>", launch_add_port(launch));
}

/* JAX has no variables of its own for the count and the rank, so this poses as Open MPI. */
static void expose_jax(const Needs *needs, LaunchSpec *launch)
{
    g_autoptr(GString) positions = g_string_new("0");

    /* Its TPU detector knows better: this host may be one of a larger slice. */
    if (needs->has_chips && !needs->shares_chips && launch->hosts == 1)
        return;

    int port = launch_add_port(launch);

    launch_fillenv(launch, "JAX_COORDINATOR_ADDRESS", "<host0>:<port0:%d>", port);
    launch_fillenv(launch, "JAX_COORDINATOR_BIND_ADDRESS", "<host0>:<port0:%d>", port);
    launch_setenv(launch, "OMPI_MCA_orte_hnp_uri", "chipq");
    launch_setenv(launch, "OMPI_COMM_WORLD_SIZE", "%d", launch->hosts);
    launch_fillenv(launch, "OMPI_COMM_WORLD_RANK", "<rank>");
    launch_setenv(launch, "OMPI_COMM_WORLD_LOCAL_RANK", "0");
    /* Under Open MPI it would keep to one GPU. */
    for (int i = 1; i < needs->gpus; i++)
        g_string_append_printf(positions, ",%d", i);
    if (needs->gpus > 0)
        launch_setenv(launch, "JAX_LOCAL_DEVICE_IDS", "%s", positions->str);
}

/* Without roles, every rank is a worker; but on Google's services the first one leads. */
static Roles roles_of(const Spec *spec, ClusterStyle style)
{
    const char *first_role = style == CLUSTER_VERTEX ? "chief" : "master";
    g_autofree char *usual =
        style == CLUSTER_TENSORFLOW
            ? g_strdup_printf("worker=%d", (int)spec->hosts)
            : g_strdup_printf("%s=1,worker=%d", first_role, (int)spec->hosts - 1);
    Roles roles;

    roles_parse(&roles, spec->roles ? spec->roles : usual, NULL);
    return roles;
}

static Roles rename_for_cluster_spec(Roles roles, ClusterStyle style)
{
    static const char *const pools[] = {"workerpool0", "workerpool1", "workerpool2", "workerpool3"};

    for (JobRole *role = roles.items; role < roles.items + roles.count; role++) {
        if (style == CLUSTER_VERTEX)
            role->name = pools[role->duty];
        else if (role->duty == DUTY_LEAD)
            role->name = "master";
    }
    return roles;
}

/* The members that the services add. No placeholder can be made of the user's text. */
static char *describe_service(const Spec *spec, const Strings *argv)
{
    g_autoptr(json_t) job = json_pack("{s:o}", "job_name", json_text(spec->name));

    for (size_t i = 1; i < argv->count; i++)
        if (g_str_equal(argv->items[i - 1], "--job-dir"))
            json_object_set_new(job, "job_dir", json_text(argv->items[i]));

    g_autofree char *text = json_format(job);
    GString *members = g_string_new(NULL);

    g_string_printf(members, ",\"environment\":\"cloud\",\"job\":%s", text);
    g_string_replace(members, "<", "\\u003c", 0);
    return g_string_free(members, false);
}

static void set_cluster(LaunchSpec *launch, const char *name, Roles roles, int port,
                        const char *more)
{
    g_autoptr(GString) members = g_string_new(NULL);
    g_autoptr(GString) counts = g_string_new(NULL);

    for (const JobRole *role = roles.items; role < roles.items + roles.count; role++) {
        const char *comma = role->first > 0 ? "," : "";

        g_string_append_printf(counts, "%s%s=%d", comma, role->name, role->count);
        /* To TensorFlow, an evaluator is no member of the cluster that it watches. */
        if (!g_str_equal(role->name, "evaluator"))
            g_string_append_printf(members, "%s\"%s\":[<quoted-peers:%d:%d:%d>]", comma, role->name,
                                   port, role->first, role->count);
    }
    launch_fillenv(launch, name,
                   "{\"cluster\":{%s},\"task\":{\"type\":\"<role:%s>\",\"index\":<index:%s>}%s}",
                   members->str, counts->str, counts->str, more);
}

/* TF_CONFIG and CLUSTER_SPEC: every rank's address by its role, and this rank's own place. */
static void expose_cluster(const Spec *spec, ClusterStyle style, LaunchSpec *launch)
{
    Roles roles = roles_of(spec, style);
    int port = launch_add_port(launch);

    if (style == CLUSTER_TENSORFLOW) {
        /* Without it, TensorFlow 1 does not take a master for the chief. */
        set_cluster(launch, "TF_CONFIG", roles, port,
                    spec->roles ? ",\"environment\":\"cloud\"" : "");
        return;
    }

    g_autofree char *more = describe_service(spec, &launch->argv);

    set_cluster(launch, "TF_CONFIG", roles, port, more);
    set_cluster(launch, "CLUSTER_SPEC", rename_for_cluster_spec(roles, style), port, more);
}

/* Google's services do not ask which framework a program uses. */
static void expose_either_torch(const Needs *needs, LaunchSpec *launch)
{
    (needs->wants_tpu ? expose_torch_xla : expose_torch)(needs, launch);
}

static const struct {
    const char *name;
    void (*expose)(const Needs *needs, LaunchSpec *launch); /* or NULL */
    ClusterStyle cluster;
} frameworks[] = {
    {"torch", expose_torch, CLUSTER_NONE},
    {"torch-xla", expose_torch_xla, CLUSTER_NONE},
    {"jax", expose_jax, CLUSTER_NONE},
    {"tensorflow", NULL, CLUSTER_TENSORFLOW},
    {"ai-platform", expose_either_torch, CLUSTER_AI_PLATFORM},
    {"vertex", expose_either_torch, CLUSTER_VERTEX},
};

static void expose_roles(const char *text, LaunchSpec *launch)
{
    g_autoptr(GString) counts = g_string_new(NULL);
    Roles roles;

    roles_parse(&roles, text, NULL);
    for (int i = 0; i < roles.count; i++)
        g_string_append_printf(counts, "%s%s=%d", i ? "," : "", roles.items[i].name,
                               roles.items[i].count);
    launch->helpers = roles.helpers;
    launch_fillenv(launch, "CHIPQ_ROLE", "<role:%s>", counts->str);
}

/* By default every job on a host would answer for its NCCL's status on the same port. */
static void expose_nccl(LaunchSpec *launch)
{
    g_autofree char *address = g_strdup_printf("localhost:<port:%d>", launch_add_port(launch));

    launch_change_env(launch, ENV_FILL_IF_UNSET, "NCCL_RAS_ADDR", address);
}

static void expose_to_launchers(const Task *task, const Needs *needs, LaunchSpec *launch)
{
    RankLayout layout = {
        /* Where torchrun has been told of a world, so are the others. */
        .has_world = launch_sets(launch, "PET_NNODES"),
        .hosts = launch->hosts - launch->helpers,
        .processes = MAX(needs->gpus, 1),
        .has_assigned_gpus = task->engine->is_remote || inventory_count(task->inventory, "gpu") > 0,
    };

    /* A script is the last of `bash -ec SCRIPT`. */
    launcher_flags_add(&layout, launch->shell ? 3 : g_strv_length(task->spec->command), launch);
}

void framework_expose(const Task *task, const Grant *grant, LaunchSpec *launch)
{
    const Spec *spec = task->spec;
    const char *framework = spec_framework(spec);
    g_autoptr(GPtrArray) chips = grant_devices(grant, "tpu");
    Needs needs = {
        .spec = spec,
        .gpus = (int)MIN(resources_get(spec->resources, "gpu") / AMOUNT_ONE, 1024),
        .wants_tpu = resources_get(spec->resources, "tpu") > 0,
        .has_chips = chips->len > 0,
        .shares_chips = launch_sets(launch, "TPU_PROCESS_BOUNDS"),
        .spans_slice = json_has(task->tpu_vm, "hosts") && spec->hosts > 1 && !spec->framework &&
                       g_str_equal(framework, "torch-xla"),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(stale_variables); i++)
        launch_unsetenv(launch, stale_variables[i]);
    if (spec->roles)
        expose_roles(spec->roles, launch);
    for (size_t i = 0; i < G_N_ELEMENTS(frameworks); i++) {
        if (!g_str_equal(frameworks[i].name, framework))
            continue;
        if (frameworks[i].cluster != CLUSTER_NONE)
            expose_cluster(spec, frameworks[i].cluster, launch);
        if (frameworks[i].expose)
            frameworks[i].expose(&needs, launch);
    }
    /* Left to its TPU detector, JAX would take the whole host's layout and port in every share. */
    if ((needs.shares_chips || needs.spans_slice) && !g_str_equal(framework, "jax"))
        expose_jax(&needs, launch);
    if (resources_get(spec->resources, "gpu") > 0 && !g_str_equal(framework, "none"))
        expose_nccl(launch);
    if (!spec->batch_script)
        expose_to_launchers(task, &needs, launch);
}
