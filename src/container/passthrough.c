#include "container/passthrough.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RDMA_NODES "/dev/infiniband/*"

void passthrough_clear(Passthrough *pass)
{
    strings_clear(&pass->nodes);
    strings_clear(&pass->arguments);
    strings_clear(&pass->expected);
    free(pass->ipu_settings);
}

const char *device_path_inside(const char *node)
{
    const char *last = node;

    for (const char *at = node; (at = strstr(at, "/dev/")); at++)
        last = at;
    return last;
}

void passthrough_add_nodes(Passthrough *pass, char *const *nodes)
{
    for (; nodes && *nodes; nodes++) {
        strings_add(&pass->nodes, *nodes);
        strings_add(&pass->expected, device_path_inside(*nodes));
    }
}

/* Only character devices. /dev/infiniband also has directories, which a runtime would refuse. */
static Strings find_nodes(const Passthrough *pass, const char *pattern)
{
    AUTO_STRINGS found = strings_glob("%s%s", pass->root, pattern);
    Strings nodes = {0};
    struct stat status;

    for (size_t i = 0; i < found.count; i++)
        if (stat(found.items[i], &status) == 0 && S_ISCHR(status.st_mode))
            strings_add(&nodes, found.items[i]);
    return nodes;
}

static bool has_node(const Passthrough *pass, const char *path)
{
    AUTO_STRINGS nodes = find_nodes(pass, path);

    return nodes.count > 0;
}

/* Returns whether any is there. */
static bool add_required(Passthrough *pass, const char *pattern)
{
    AUTO_STRINGS nodes = find_nodes(pass, pattern);

    passthrough_add_nodes(pass, nodes.items);
    return nodes.count > 0;
}

/* This also asks the device cgroup, and unlike open() it cannot disturb the device. */
static bool may_open(const char *node)
{
    return access(node, R_OK | W_OK) == 0;
}

/* Those that are for root or for another job are not expected. Returns whether any is there. */
static bool add_matching(Passthrough *pass, const char *pattern)
{
    AUTO_STRINGS nodes = find_nodes(pass, pattern);

    strings_extend(&pass->nodes, &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        if (may_open(nodes.items[i]))
            strings_add(&pass->expected, device_path_inside(nodes.items[i]));
    return nodes.count > 0;
}

void passthrough_add_amd(Passthrough *pass)
{
    add_required(pass, "/dev/kfd");
}

void passthrough_add_vfio(Passthrough *pass)
{
    pass->pins_memory |= add_required(pass, "/dev/vfio/vfio");
}

/* As the vendor's gc-docker does. The IPUs of a pod have no files, and are reached by RDMA. */
void passthrough_add_ipu(Passthrough *pass, bool has_cards)
{
    AUTO_BUFFER settings = {0};
    struct stat status;

    /* Only under a rootless runtime can the init not open up a file that is closed. */
    if (!has_cards && (pass->runtime->is_rootless ? add_matching(pass, RDMA_NODES)
                                                  : add_required(pass, RDMA_NODES)))
        pass->pins_memory = pass->wants_host_ipc = true;
    buffer_printf(&settings, "%s/.ipuof.conf.d", pass->home ? pass->home : "");
    if (stat(settings.data, &status) == 0 && S_ISDIR(status.st_mode))
        pass->ipu_settings = string_copy(settings.data);
}

/* CUDA images ask for all GPUs, and get them where NVIDIA's runtime is the default. */
void passthrough_hide_nvidia(Passthrough *pass)
{
    strings_add(&pass->arguments, "--env=NVIDIA_VISIBLE_DEVICES=void");
}

void passthrough_add_nvidia(Passthrough *pass, const char *names, bool by_cdi)
{
    /* The value is read as CSV, so the quotes are part of it. */
    if (!by_cdi) {
        strings_printf(&pass->arguments, "--gpus=\"device=%s\"", names);
        return;
    }

    AUTO_STRINGS each = strings_split(names, ",");

    for (size_t i = 0; i < each.count; i++)
        strings_printf(&pass->arguments, "--device=" NVIDIA_CDI_KIND "=%s", each.items[i]);
    passthrough_hide_nvidia(pass);
}

/*
 * A GPU's variable counts only those that the job's cgroup lets it open. Slurm also gives the
 * node's own numbers, which Ray's are anyway. Ids hold everywhere, and MIG slices have nothing
 * else.
 */
static const char *gpus_on_node(const char *variable)
{
    const char *visible = getenv(variable);
    const char *numbers = getenv("SLURM_STEP_GPUS");

    return numbers && !(visible && strchr(visible, '-')) ? numbers : visible;
}

/* A privileged container has every GPU. Docker's is also outside the job's cgroup. */
static void keep_privileged_to_own(const Passthrough *pass, const char *variable,
                                   LaunchSpec *launch)
{
    const char *gpus = gpus_on_node(variable);

    if (launch->options.is_privileged && !pass->runtime->is_podman && gpus &&
        !launch_sets(launch, variable))
        launch_setenv(launch, variable, "%s", gpus);
}

static void find_nvidia(Passthrough *pass, LaunchSpec *launch)
{
    static const char variable[] = "CUDA_VISIBLE_DEVICES";
    const char *gpus = gpus_on_node(variable);

    passthrough_add_nvidia(pass, gpus ? gpus : "all", pass->runtime->is_podman);
    keep_privileged_to_own(pass, variable, launch);
    /* Any other has only its own, and numbers them anew. */
    if (!launch->options.is_privileged && gpus && !strchr(gpus, '-') &&
        !launch_sets(launch, variable))
        launch_unsetenv(launch, variable);
}

/* ROCm counts the GPUs that it can open. With only those, it counts inside as it would outside. */
static void find_amd(Passthrough *pass, LaunchSpec *launch)
{
    AUTO_STRINGS nodes = find_nodes(pass, "/dev/dri/renderD*");

    for (size_t i = 0; i < nodes.count; i++)
        if (may_open(nodes.items[i]))
            passthrough_add_nodes(pass, (char *[]){nodes.items[i], NULL});
    passthrough_add_amd(pass);
    keep_privileged_to_own(pass, "ROCR_VISIBLE_DEVICES", launch);
}

/* Which of a GPU's names a spec has depends on how it was generated. */
static bool cdi_mentions(const Passthrough *pass, const char *ids)
{
    AUTO_STRINGS each = strings_split(ids, ",");
    AUTO_STRINGS specs = strings_glob("%s/etc/cdi/*", pass->root);
    AUTO_STRINGS transient = strings_glob("%s/var/run/cdi/*", pass->root);
    AUTO_BUFFER text = {0};

    strings_extend(&specs, &transient);
    for (size_t i = 0; i < specs.count; i++)
        buffer_read_path(&text, specs.items[i]);
    return text.len > 0 && strstr(text.data, each.items[0]);
}

static void add_known_nvidia(Passthrough *pass, const LaunchDevices *devices)
{
    bool by_cdi = pass->runtime->is_podman;
    bool has_ids = !by_cdi || cdi_mentions(pass, devices->nvidia_ids);

    for (size_t i = 0; i < devices->nvidia_files.count; i++)
        strings_add(&pass->expected, device_path_inside(devices->nvidia_files.items[i]));
    passthrough_add_nvidia(pass, has_ids ? devices->nvidia_ids : devices->nvidia_numbers, by_cdi);
}

static bool has_file(const LaunchDevices *devices, const char *start)
{
    for (size_t i = 0; i < devices->files.count; i++)
        if (strncmp(device_path_inside(devices->files.items[i]), start, strlen(start)) == 0)
            return true;
    return false;
}

static void add_known(Passthrough *pass, const LaunchDevices *devices,
                      const ContainerOptions *options)
{
    passthrough_add_nodes(pass, devices->files.items);
    if (devices->nvidia_ids && *devices->nvidia_ids)
        add_known_nvidia(pass, devices);
    else if (devices->nvidia_ids)
        passthrough_hide_nvidia(pass);
    if (has_file(devices, "/dev/dri/"))
        passthrough_add_amd(pass);
    if (has_file(devices, "/dev/vfio/"))
        passthrough_add_vfio(pass);
    if (options->wants_ipu)
        passthrough_add_ipu(pass, has_file(devices, "/dev/ipu"));
    else if (options->wants_gpu)
        add_matching(pass, RDMA_NODES);
}

void passthrough_find_on_node(Passthrough *pass, LaunchSpec *launch)
{
    const ContainerOptions *options = &launch->options;
    bool has_nvidia = has_node(pass, "/dev/nvidiactl");
    bool has_amd = has_node(pass, "/dev/kfd");

    /* It has all of /dev and stays in the job's cgroup, but needs the driver's libraries. */
    if (pass->runtime->is_apptainer) {
        if (options->wants_gpu && (has_nvidia || has_amd))
            strings_add(&pass->arguments, has_nvidia ? "--nv" : "--rocm");
        return;
    }
    if (launch->devices.are_known) {
        add_known(pass, &launch->devices, options);
        return;
    }
    /* Beside NVIDIA cards, an AMD GPU is nearly always the display's. */
    if (options->wants_gpu && has_nvidia)
        find_nvidia(pass, launch);
    else if (options->wants_gpu && has_amd)
        find_amd(pass, launch);
    else if (has_nvidia)
        passthrough_hide_nvidia(pass);
    /* libtpu also counts the chips that it cannot open, so all are passed. */
    if (options->wants_tpu) {
        add_matching(pass, "/dev/accel[0-9]*");
        add_matching(pass, "/dev/vfio/[0-9]*");
        passthrough_add_vfio(pass);
    }
    if (options->wants_ipu)
        passthrough_add_ipu(pass, add_matching(pass, "/dev/ipu*"));
    else if (options->wants_gpu)
        add_matching(pass, RDMA_NODES);
}
