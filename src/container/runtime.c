#include "container/runtime.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rt/json_scan.h"

enum {
    CAPABILITY_SYS_RESOURCE = 24 /* it stands in a linux/ header, which musl does not have */
};

static const char *const remedies[][2] = {
    {"permission denied while trying to connect",
     "join the docker group and log in again, then run `chipq server stop`; or use podman"},
    {"Cannot connect to the Docker daemon", "start Docker, or check DOCKER_HOST"},
    {"could not select device driver", "install NVIDIA's container toolkit, and restart Docker"},
    {"unresolvable CDI devices",
     "generate the CDI spec again; podman 4.3 reads only those of cdiVersion 0.5.0"},
    {"exec format error", "use an image for this machine's architecture"},
    {"short-name", "put the registry before the image's name, which podman needs"},
    {"subuid", "add ranges for your user to /etc/subuid and /etc/subgid"},
    {"slirp4netns", "install slirp4netns, or leave out --network and published ports"},
    {"rlimit", "ask for no more in --ulimit than `ulimit -H -a` shows"},
    {"invalid mount config for type \"bind\": stat",
     "Docker is root, whom NFS may keep out: use podman, or for CHIPQ_HOME and each --mount a "
     "path that others may enter or that is on a local disk"},
    {"no space left", "free some space where the runtime keeps its images"},
    {"cannot reach chipq",
     "use a runtime on this machine that shares its kernel, as runc and crun do"},
};

const char *runtime_remedy(const char *complaint, const char *fallback)
{
    for (size_t i = 0; i < sizeof remedies / sizeof *remedies; i++)
        if (strcasestr(complaint, remedies[i][0]))
            return remedies[i][1];
    return fallback;
}

/* Whoever has been let in to a Docker has their images, volumes and logins there. */
const char *const *runtime_usual_names(const char *docker_host)
{
    static const char *const docker_first[] = {"docker", "podman", NULL};
    static const char *const podman_first[] = {"podman", "docker", NULL};
    const size_t scheme = strlen("unix://");
    bool is_socket = docker_host && strncmp(docker_host, "unix://", scheme) == 0;

    return access(is_socket ? docker_host + scheme : "/var/run/docker.sock", W_OK) == 0
               ? docker_first
               : podman_first;
}

bool runtime_use_runc(Runtime *runtime)
{
    if (!runtime->uses_crun)
        return false;
    strings_add(&runtime->command, "--runtime=runc");
    runtime->uses_crun = false;
    return true;
}

const char *runtime_name(const Runtime *runtime)
{
    return runtime->is_podman ? "podman" : "docker";
}

bool runtime_maps_owner(const Runtime *runtime)
{
    return runtime->is_podman && runtime->is_rootless;
}

Strings runtime_argv(const Runtime *runtime, const char *const *words)
{
    Strings argv = {0};

    strings_extend(&argv, &runtime->command);
    strings_add_all(&argv, words);
    return argv;
}

static bool is_true(const char *object, const char *name)
{
    const char *value = json_scan_member(object, name);

    return value && *value == 't';
}

static bool member_is(const char *object, const char *name, const char *text)
{
    return json_scan_is(json_scan_member(object, name), text);
}

static bool list_mentions(const char *object, const char *name, const char *text)
{
    AUTO_STRINGS list = json_scan_strings(json_scan_member(object, name));

    for (size_t i = 0; i < list.count; i++)
        if (strstr(list.items[i], text))
            return true;
    return false;
}

/* Not even root may inside a container or a user namespace of its own. */
static bool can_raise_limits(const Runtime *runtime)
{
    AUTO_BUFFER map = {0};

    return !runtime->is_rootless && prctl(PR_CAPBSET_READ, CAPABILITY_SYS_RESOURCE) == 1 &&
           (!buffer_read_path(&map, "/proc/self/uid_map") || strstr(map.data, " 4294967295\n"));
}

static void add_limit(Runtime *runtime, const char *name, int resource, rlim_t ceiling)
{
    struct rlimit limit;

    getrlimit(resource, &limit);
    strings_printf(&runtime->defaults, "--ulimit=%s=%lld", name,
                   (long long)(limit.rlim_max < ceiling ? limit.rlim_max : ceiling));
}

/* A limit beyond the hard one fails the start, and podman's own defaults for root are such. */
static void add_limits(Runtime *runtime)
{
    AUTO_BUFFER pid_max = {0};

    if (can_raise_limits(runtime)) {
        strings_add(&runtime->defaults, "--ulimit=memlock=-1");
        return;
    }
    add_limit(runtime, "memlock", RLIMIT_MEMLOCK, RLIM_INFINITY);
    if (runtime->is_podman && !runtime->is_rootless &&
        buffer_read_path(&pid_max, "/proc/sys/kernel/pid_max")) {
        add_limit(runtime, "nofile", RLIMIT_NOFILE, RLIM_INFINITY);
        add_limit(runtime, "nproc", RLIMIT_NPROC, strtoull(pid_max.data, NULL, 10));
    }
}

/* A rootless runtime gets a cgroup only from systemd, and only on v2. */
static void read_memory_limit(Runtime *runtime, bool has_controller, bool is_v2, bool has_systemd)
{
    if (has_controller && (!runtime->is_rootless || (is_v2 && has_systemd)))
        runtime->oom_file =
            string_copy(is_v2 ? "memory.events" : "/sys/fs/cgroup/memory/memory.oom_control");
}

static char *find_image_index(const char *store)
{
    AUTO_BUFFER driver = {0};
    Buffer path = {0};

    json_scan_text(json_scan_member(store, "graphRoot"), &path);
    if (json_scan_text(json_scan_member(store, "graphDriverName"), &driver))
        buffer_printf(&path, "/%s-images/images.json", driver.data);
    return path.data;
}

static void read_podman(Runtime *runtime, const char *info)
{
    const char *host = json_scan_member(info, "host");
    const char *security = json_scan_member(host, "security");
    const char *version = json_scan_member(json_scan_member(info, "version"), "Version");

    runtime->is_podman = runtime->takes_cdi = true;
    runtime->is_rootless = is_true(security, "rootless");
    runtime->has_apparmor = is_true(security, "apparmorEnabled");
    runtime->uses_crun = member_is(json_scan_member(host, "ociRuntime"), "name", "crun");
    runtime->has_passwd_flag = version && strtol(version + 1, NULL, 10) >= 4;
    runtime->image_index = find_image_index(json_scan_member(info, "store"));
    read_memory_limit(runtime, list_mentions(host, "cgroupControllers", "memory"),
                      member_is(host, "cgroupVersion", "v2"),
                      member_is(host, "cgroupManager", "systemd"));
    /* It would allow 2048 threads, which a few data loaders use up. */
    if (runtime->oom_file)
        strings_add(&runtime->defaults, "--pids-limit=0");
    /* For --ipc host it would bind the host's, even where there is none. */
    if (runtime->is_rootless && access("/dev/mqueue", F_OK) < 0)
        strings_add(&runtime->defaults, "--tmpfs=/dev/mqueue");
}

static void read_docker(Runtime *runtime, const char *info)
{
    runtime->is_rootless = list_mentions(info, "SecurityOptions", "name=rootless");
    runtime->has_apparmor = list_mentions(info, "SecurityOptions", "name=apparmor");
    runtime->takes_cdi = json_scan_first(json_scan_member(info, "CDISpecDirs")) != NULL;
    read_memory_limit(runtime, is_true(info, "MemoryLimit"), member_is(info, "CgroupVersion", "2"),
                      member_is(info, "CgroupDriver", "systemd"));
    /* Remapped ids would own none of the owner's files. */
    if (list_mentions(info, "SecurityOptions", "name=userns"))
        strings_add(&runtime->defaults, "--userns=host");
}

char *runtime_read(Runtime *runtime, const char *info)
{
    AUTO_STRINGS troubles = json_scan_strings(json_scan_member(info, "ServerErrors"));

    if (troubles.count > 0)
        return string_copy(troubles.items[0]);
    if (*info != '{')
        return string_copy("its `info` is neither podman's nor Docker's");
    if (json_scan_member(info, "host"))
        read_podman(runtime, info);
    else
        read_docker(runtime, info);
    add_limits(runtime);
    return NULL;
}
