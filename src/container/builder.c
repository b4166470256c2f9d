#include "container/builder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* These stand in a linux/ header, which musl does not have. */
    CAPABILITY_IPC_LOCK = 14,
    CAPABILITY_SYS_ADMIN = 21,
};

void container_facts_clear(ContainerFacts *facts)
{
    strings_clear(&facts->runtime.command);
    strings_clear(&facts->runtime.defaults);
    free(facts->runtime.oom_file);
    free(facts->runtime.image_index);
    facts->runtime = (Runtime){0};
    image_clear(&facts->image);
    container_user_clear(&facts->user);
}

void container_complete_launch(const ContainerFacts *facts, const Passthrough *devices,
                               LaunchSpec *launch)
{
    const ContainerUser *user = &facts->user;
    LaunchContainer *inside = &launch->container;
    struct stat dev = {0};

    inside->user = (ContainerUser){string_copy(user->name), user->uid, user->gid, .groups = {0}};
    strings_extend(&inside->user.groups, &user->groups);
    if (runtime_maps_owner(&facts->runtime)) {
        inside->owner_uid = user->uid;
        inside->owner_gid = user->gid;
    } else if (!facts->runtime.is_rootless) {
        inside->owner_uid = geteuid();
        inside->owner_gid = getegid();
    }
    if (launch->options.memory > 0)
        launch->oom_file = string_copy(facts->runtime.oom_file);
    if (devices->pins_memory)
        inside->granted |= 1 << CAPABILITY_IPC_LOCK;
    strings_extend(&inside->devices, &devices->expected);
    stat("/dev", &dev);
    inside->host_dev = (int64_t)dev.st_dev;
}

/* The value is a line of CSV, in which a path may have any character once it is quoted. */
static void add_csv_field(Buffer *line, const char *key, const char *path)
{
    const char *quote = strpbrk(path, ",\"\r\n") ? "\"" : "";

    buffer_printf(line, ",%s%s=", quote, key);
    for (; *path; path++)
        buffer_append(line, *path == '"' ? "\"\"" : path, *path == '"' ? 2 : 1);
    buffer_printf(line, "%s", quote);
}

/* Not --volume, for which Docker creates a missing source, as root. */
void container_add_bind(Strings *argv, const char *source, const char *target, bool read_only)
{
    AUTO_BUFFER fields = {0};

    add_csv_field(&fields, "source", source);
    add_csv_field(&fields, "target", target);
    strings_printf(argv, "--mount=type=bind%s%s", fields.data, read_only ? ",readonly" : "");
}

static void add_each(Strings *argv, const char *flag, const Strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        strings_printf(argv, "%s=%s", flag, values->items[i]);
}

/* The defaults come first, so that the job's own options override them. */
static Strings begin(const ContainerBuilder *builder, const char *verb)
{
    static const char entrypoint[] = "--entrypoint=" CONTAINER_INIT;
    const Runtime *runtime = &builder->facts->runtime;
    /* Without label=disable, SELinux would close every mount and the socket. */
    Strings argv = runtime_argv(
        runtime, (const char *[]){verb, "--rm", "--user=0:0", entrypoint, "--stop-signal=SIGTERM",
                                  "--no-healthcheck", "--security-opt=label=disable", NULL});

    strings_extend(&argv, &runtime->defaults);
    container_add_bind(&argv, builder->init_path, CONTAINER_INIT, true);
    return argv;
}

static void add_image(Strings *argv, const ContainerBuilder *builder, const char *init_verb)
{
    strings_add(argv, builder->facts->image.id);
    strings_add(argv, init_verb);
}

static void add_id_mapping(Strings *argv, const ContainerFacts *facts)
{
    const ContainerUser *user = &facts->user;

    /* Podman would invent an account whose home is the working directory. */
    if (facts->runtime.has_passwd_flag)
        strings_add(argv, "--passwd=false");
    if (!runtime_maps_owner(&facts->runtime) || user->uid == 0)
        return;
    /* The second form is newer than the podman of Ubuntu 22.04. */
    if (user->uid == geteuid() && user->gid == getegid())
        strings_add(argv, "--userns=keep-id");
    else
        strings_printf(argv, "--userns=keep-id:uid=%u,gid=%u", user->uid, user->gid);
}

static void add_devices(Strings *argv, const Passthrough *devices, const ContainerOptions *options)
{
    for (size_t i = 0; i < devices->nodes.count; i++) {
        const char *node = devices->nodes.items[i];
        char *real = realpath(node, NULL);

        strings_printf(argv, "--device=%s:%s", real ? real : node, device_path_inside(node));
        free(real);
    }
    strings_extend(argv, &devices->arguments);
    if (devices->ipu_settings)
        container_add_bind(argv, devices->ipu_settings, "/etc/ipuof.conf.d", true);
    if (devices->pins_memory)
        strings_add(argv, "--cap-add=IPC_LOCK");
    if (devices->wants_host_ipc && options->leaves_ipc_open)
        strings_add(argv, "--ipc=host");
    else if (options->leaves_shm_open)
        strings_printf(argv, "--shm-size=%ldm",
                       sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE) >> 20);
}

static void add_memory_limit(Strings *argv, const Runtime *runtime, int64_t bytes)
{
    if (bytes <= 0 || !runtime->oom_file)
        return;
    strings_printf(argv, "--memory=%" PRId64, bytes);
    strings_printf(argv, "--memory-swap=%" PRId64, bytes);
    /* On the host's network it shows the host's cgroups, among which the init must find its own. */
    if (runtime_maps_owner(runtime))
        strings_add(argv, "--cgroupns=host");
}

static void add_privileges(Strings *argv, const Runtime *runtime, const LaunchSpec *launch)
{
    add_each(argv, "--cap-add", &launch->options.capabilities);
    if (launch->options.adds_privileged)
        strings_add(argv, "--privileged");
    /* AppArmor's default profile forbids the mounts that this capability is asked for. */
    if (runtime->has_apparmor && launch->container.granted >> CAPABILITY_SYS_ADMIN & 1)
        strings_add(argv, "--security-opt=apparmor=unconfined");
    /* Only crun can pass on the owner's groups without mapping them. */
    if (runtime->is_rootless && runtime->uses_crun && !launch->options.names_groups)
        strings_add(argv, "--group-add=keep-groups");
}

static void add_options(Strings *argv, const ContainerBuilder *builder)
{
    const ContainerOptions *options = &builder->launch->options;

    if (options->network)
        strings_printf(argv, "--network=%s", options->network);
    if (options->ipc)
        strings_printf(argv, "--ipc=%s", options->ipc);
    if (options->shm_size)
        strings_printf(argv, "--shm-size=%" PRId64, options->shm_size);
    add_memory_limit(argv, &builder->facts->runtime, options->memory);
    /* For a runtime that is shut down: the init kills once the grace is over. */
    strings_printf(argv, "--stop-timeout=%" PRId64, builder->launch->grace_ms / 1000 + 2);
    add_each(argv, "--device", &options->devices);
    add_each(argv, "--ulimit", &options->ulimits);
    add_privileges(argv, &builder->facts->runtime, builder->launch);
    strings_extend(argv, &options->docker_args);
}

static void add_own_mounts(Strings *argv, const ContainerOptions *options)
{
    if (options->job_dir)
        container_add_bind(argv, options->job_dir, CONTAINER_JOB_DIR, false);
    if (options->copy)
        container_add_bind(argv, options->copy, CONTAINER_COPY, false);
}

/* A job that never ran has no directory, and a runtime would refuse to start without it. */
static void add_followed(Strings *argv, const ContainerOptions *options)
{
    for (size_t i = 0; i < options->followed.count; i++) {
        const char *entry = options->followed.items[i];
        const char *path = entry + strcspn(entry, "/");
        AUTO_BUFFER target = {0};

        buffer_printf(&target, CONTAINER_AFTER "/%.*s", (int)(path - entry), entry);
        if (access(path, F_OK) == 0)
            container_add_bind(argv, path, target.data, true);
    }
}

static void add_mounts(Strings *argv, const ContainerOptions *options, const char *socket_path)
{
    container_add_bind(argv, socket_path, CONTAINER_SOCKET, false);
    add_own_mounts(argv, options);
    add_followed(argv, options);
    strings_extend(argv, &options->mounts);
}

/* The init is its first process, so that nothing in the container outlives the init. */
static Strings apptainer_argv(const ContainerBuilder *builder, const Passthrough *devices,
                              const char *socket_path)
{
    Strings argv =
        runtime_argv(&builder->facts->runtime, (const char *[]){"exec", "--cleanenv", "--no-eval",
                                                                "--pid", "--no-init", NULL});

    container_add_bind(&argv, builder->init_path, CONTAINER_INIT, true);
    strings_extend(&argv, &builder->launch->options.docker_args);
    add_mounts(&argv, &builder->launch->options, socket_path);
    strings_extend(&argv, &devices->arguments);
    strings_add_all(&argv,
                    (const char *[]){builder->facts->image.id, CONTAINER_INIT, "join", NULL});
    return argv;
}

Strings container_rank_argv(const ContainerBuilder *builder, const Passthrough *devices,
                            const char *name, const char *socket_path)
{
    if (builder->facts->runtime.is_apptainer)
        return apptainer_argv(builder, devices, socket_path);

    const ContainerOptions *options = &builder->launch->options;
    Strings argv = begin(builder, "run");

    /* Slurm signals every process of a job, and so does systemd at a shutdown, with SIGHUP too. */
    strings_add(&argv, "--sig-proxy=false");
    if (name)
        strings_printf(&argv, "--name=%s", name);
    strings_printf(&argv, "--label=chipq.job=%" PRId64, options->job_id);
    add_mounts(&argv, options, socket_path);
    add_id_mapping(&argv, builder->facts);
    add_devices(&argv, devices, options);
    add_options(&argv, builder);
    add_image(&argv, builder, "join");
    return argv;
}

Strings container_accounts_argv(const ContainerBuilder *builder, const char *const *arguments)
{
    Strings argv = begin(builder, "run");

    add_id_mapping(&argv, builder->facts);
    strings_add_all(&argv, arguments);
    add_image(&argv, builder, "accounts");
    return argv;
}

Strings container_create_argv(const ContainerBuilder *builder)
{
    Strings argv = begin(builder, "create");

    add_options(&argv, builder);
    add_image(&argv, builder, "accounts");
    return argv;
}

Strings container_chown_argv(const ContainerBuilder *builder)
{
    const LaunchContainer *inside = &builder->launch->container;

    if (inside->user.uid == inside->owner_uid || inside->owned_dirs.count == 0)
        return (Strings){0};

    Strings argv = begin(builder, "run");

    strings_add(&argv, "--network=none");
    add_own_mounts(&argv, &builder->launch->options);
    add_image(&argv, builder, "give-back");
    strings_printf(&argv, "%u", inside->user.uid);
    strings_printf(&argv, "%u", inside->owner_uid);
    strings_printf(&argv, "%u", inside->owner_gid);
    strings_extend(&argv, &inside->owned_dirs);
    return argv;
}
