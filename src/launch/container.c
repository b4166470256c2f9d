#include "launch/container.h"

#include <string.h>

#include "base/text.h"
#include "base/tree.h"
#include "device/device.h"
#include "job/mount.h"
#include "job/places.h"
#include "launch/directories.h"
#include "launch/prerequisites.h"

/* What the init needs in order to change user and to supervise another's processes. */
static const char *const init_capabilities[] = {"CHOWN",  "DAC_OVERRIDE", "FOWNER", "KILL",
                                                "SETGID", "SETUID",       "SETPCAP"};

static GStrv parse_entrypoint(const char *text)
{
    g_autoptr(json_t) list = json_parse(text, strlen(text), NULL);
    g_autofree char *line = g_strstrip(g_strdup(text));
    g_autofree char *quoted = text_quote(line);
    g_autofree char *script = g_strconcat(line, " \"$@\"", NULL);
    GStrv words = json_dup_bytes_list(list);

    if (words)
        return words;
    if (!*line || g_str_equal(line, quoted))
        return g_strdupv((char *[]){*line ? line : NULL, NULL});
    return g_strdupv((char *[]){"/bin/sh", "-ec", script, "sh", NULL});
}

Strings container_command(const Spec *spec, const Image *image)
{
    const char *own = spec->container.entrypoint;
    g_auto(GStrv) replacement = own ? parse_entrypoint(own) : NULL;
    Strings words = {0};

    strings_add_all(&words, (const char *const *)replacement);
    if (!own)
        image_add_command(image, spec->command[0] != NULL, &words);
    return words;
}

bool container_check_has_command(const Spec *spec, const Image *image, Error **err)
{
    AUTO_STRINGS first = container_command(spec, image);

    if (first.count > 0 || spec->command[0])
        return true;
    fail(err, ERROR_INVALID, NO_COMMAND_DETAIL);
    return error_remedy(err, NO_COMMAND_REMEDY);
}

/* Those that the user may only read, and CDI names, are left to the runtime. */
static void expect_device(const char *text, LaunchSpec *launch)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 0);
    const char *last = parts[g_strv_length(parts) - 1];
    const char *target = parts[1] && *parts[1] == '/' ? parts[1] : parts[0];
    g_auto(GStrv) names = directory_names(parts[0]);

    if (*text != '/' || (*last != '/' && !(strchr(last, 'r') && strchr(last, 'w'))))
        return;
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(parts[0], *name, NULL);

        if (!g_file_test(path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_SYMLINK))
            strings_printf(&launch->container.devices, "%s/%s", target, *name);
    }
    if (!g_file_test(parts[0], G_FILE_TEST_IS_DIR))
        strings_add(&launch->container.devices, target);
}

void container_expect_devices(const ContainerSpec *container, LaunchSpec *launch)
{
    for (char **device = container->devices; device && *device; device++)
        expect_device(*device, launch);
}

static void add_capabilities(const ContainerSpec *container, LaunchSpec *launch)
{
    LaunchContainer *inside = &launch->container;

    inside->granted = container_granted(container);
    strings_add_all(&launch->options.capabilities, (const char *const *)container->capabilities);
    if (!container_has_flag(container, "--cap-drop", "ALL"))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(init_capabilities); i++) {
        strings_add(&launch->options.capabilities, init_capabilities[i]);
        inside->withheld |= capability_bits(init_capabilities[i]) & ~inside->granted;
    }
}

static void add_own_directories(const Task *task, LaunchSpec *launch)
{
    g_autofree char *copy = launch_copy(task);

    if (!is_bucket(task->job_dir))
        launch->options.job_dir = string_copy(task->job_dir);
    if (!task->spec->job_dir ||
        (task->engine->results_limit && !spec_has_hosts_job_dir(task->spec)) ||
        (place_is_named_by_chipq(task->spec, task->sweep) && !is_bucket(task->job_dir)))
        strings_add(&launch->container.owned_dirs, CONTAINER_JOB_DIR);
    if (copy) {
        launch->options.copy = string_copy(copy);
        strings_add(&launch->container.owned_dirs, CONTAINER_COPY);
    }
}

static void add_mounts(const Task *task, LaunchSpec *launch)
{
    g_autoptr(GArray) mounts = mount_list(task->spec->container.mounts);
    g_autoptr(GArray) buckets = launch_buckets(task);
    Strings *arguments = &launch->options.mounts;

    for (guint i = 0; i < mounts->len; i++) {
        const Mount *mount = &g_array_index(mounts, Mount, i);

        if (!is_bucket(mount->source))
            container_add_bind(arguments, mount->source, mount->target, mount->read_only);
    }
    for (guint i = 0; i < buckets->len; i++) {
        const Bucket *bucket = &g_array_index(buckets, Bucket, i);

        container_add_bind(arguments, bucket->point, bucket->target, bucket->read_only);
        strings_add(&launch->container.buckets, bucket->target);
    }
}

static void add_flags(const ContainerSpec *container, ContainerOptions *options)
{
    g_autofree char *network = container_network(container);
    g_autofree char *ipc = container_ipc(container);
    g_auto(GStrv) docker_args = container_docker_args(container);
    bool has_size = container->shm_size || container_has_flag(container, "--shm-size", NULL);
    bool takes_default = !network && !container_publishes_ports(container);

    options->network = string_copy(takes_default ? "host" : container->network);
    options->ipc = string_copy(container->ipc);
    options->shm_size = container->shm_size;
    strings_add_all(&options->devices, (const char *const *)container->devices);
    strings_add_all(&options->ulimits, (const char *const *)container->ulimits);
    options->adds_privileged = container->privileged;
    strings_add_all(&options->docker_args, (const char *const *)docker_args);
    options->is_privileged = container_is_privileged(container);
    options->names_groups = container_has_flag(container, "--group-add", NULL);
    options->leaves_shm_open = !has_size && container_has_own_shm(container);
    options->leaves_ipc_open = !has_size && !ipc;
}

void container_fill_launch(const Task *task, LaunchSpec *launch)
{
    const Spec *spec = task->spec;

    launch->options.job_id = task->job_id;
    launch->options.memory = resources_get(spec->resources, "memory") / AMOUNT_ONE;
    add_flags(&spec->container, &launch->options);
    add_capabilities(&spec->container, launch);
    add_own_directories(task, launch);
    prerequisites_bind(task, &launch->options);
    add_mounts(task, launch);
    /* As inherited ones, so that --env overrides them. */
    for (char **entry = task->origin->env; *entry; entry++)
        if (devices_need_variable(spec->resources, *entry))
            strings_add(&launch->inherited, *entry);
}
