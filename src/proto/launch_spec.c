/*
 * The text has a line for each member that is not zero, or for each item of a list:
 *
 *     launch version=2
 *     hosts value=2
 *     argv value=python
 *     pod.linger_ms value=600000
 *     set name=SEED value=7
 *     end
 */
#include "proto/launch_spec.h"

#include <signal.h>
#include <stdlib.h>

#include "proto/version.h"

static const char *const action_verbs[] = {
    [ENV_SET] = "set",
    [ENV_UNSET] = "unset",
    [ENV_FILL] = "fill",
    [ENV_FILL_IF_UNSET] = "fill_if_unset",
};

typedef enum {
    SLOT_BOOL,
    SLOT_INT32,
    SLOT_INT64,
    SLOT_STRING,
    SLOT_STRINGS,
    SLOT_BUFFER,
} SlotType;

typedef struct {
    const char *name;
    size_t offset;
    SlotType type;
    const char *fallback; /* for a string that the init needs, if the text has none */
} LaunchMember;

/* A member of any other type does not compile. */
/* clang-format off */
#define MEMBER(member)                                                    \
    .name = #member, .offset = offsetof(LaunchSpec, member),              \
    .type = _Generic(((LaunchSpec *)0)->member,                           \
                     bool: SLOT_BOOL, int32_t: SLOT_INT32, uint32_t: SLOT_INT32, \
                     int64_t: SLOT_INT64, char *: SLOT_STRING, Strings: SLOT_STRINGS, \
                     Buffer: SLOT_BUFFER)
/* clang-format on */

/* Encoding, decoding and freeing follow this. Only `changes` and `limits` are done by hand. */
static const LaunchMember members[] = {
    {MEMBER(rank)},
    {MEMBER(hosts)},
    {MEMBER(helpers)},
    {MEMBER(ports)},
    {MEMBER(argv)},
    {MEMBER(expanded_count)},
    {MEMBER(expanded_before)},
    {MEMBER(hostfile)},
    {MEMBER(shell)},
    {MEMBER(setup)},
    {MEMBER(conda_env)},
    {MEMBER(input)},
    {MEMBER(tty)},
    {MEMBER(directory), .fallback = "."},
    {MEMBER(new_directories)},
    {MEMBER(umask)},
    {MEMBER(nice)},
    {MEMBER(cpus)},
    {MEMBER(inherited)},
    {MEMBER(control)},
    {MEMBER(timeout_ms)},
    {MEMBER(stall_ms)},
    {MEMBER(grace_ms)},
    {MEMBER(signal)},
    {MEMBER(signal_all)},
    {MEMBER(log_limit)},
    {MEMBER(is_remote)},
    {MEMBER(metadata)},
    {MEMBER(oom_file)},
    {MEMBER(rank0_address), .fallback = "127.0.0.1"},
    {MEMBER(rank0_port)},
    {MEMBER(secret), .fallback = ""},
    {MEMBER(gather_ms)},
    {MEMBER(lease_ms)},

    {MEMBER(container.user.name)},
    {MEMBER(container.user.uid)},
    {MEMBER(container.user.gid)},
    {MEMBER(container.user.groups)},
    {MEMBER(container.user.wanted_name)},
    {MEMBER(container.user.wanted_group)},
    {MEMBER(container.user.has_group)},
    {MEMBER(container.owner_uid)},
    {MEMBER(container.owner_gid)},
    {MEMBER(container.granted)},
    {MEMBER(container.withheld)},
    {MEMBER(container.owned_dirs)},
    {MEMBER(container.buckets)},
    {MEMBER(container.devices)},
    {MEMBER(container.host_dev)},

    {MEMBER(options.job_id)},
    {MEMBER(options.job_dir)},
    {MEMBER(options.copy)},
    {MEMBER(options.followed)},
    {MEMBER(options.mounts)},
    {MEMBER(options.network)},
    {MEMBER(options.ipc)},
    {MEMBER(options.shm_size)},
    {MEMBER(options.memory)},
    {MEMBER(options.devices)},
    {MEMBER(options.ulimits)},
    {MEMBER(options.capabilities)},
    {MEMBER(options.adds_privileged)},
    {MEMBER(options.docker_args)},
    {MEMBER(options.is_privileged)},
    {MEMBER(options.names_groups)},
    {MEMBER(options.leaves_shm_open)},
    {MEMBER(options.leaves_ipc_open)},
    {MEMBER(options.runtime)},
    {MEMBER(options.finds_runtime)},
    {MEMBER(options.runtime_env)},
    {MEMBER(options.runtime_directory)},
    {MEMBER(options.is_apptainer)},
    {MEMBER(options.image)},
    {MEMBER(options.user)},
    {MEMBER(options.takes_entrypoint)},
    {MEMBER(options.wants_gpu)},
    {MEMBER(options.wants_tpu)},
    {MEMBER(options.wants_ipu)},
    {MEMBER(options.run_argv)},

    {MEMBER(pod.has_snapshot)},
    {MEMBER(pod.log_copy)},
    {MEMBER(pod.linger_ms)},

    {MEMBER(results.roots.job_dir)},
    {MEMBER(results.roots.copy)},
    {MEMBER(results.followed)},
    {MEMBER(results.restore_ms)},
    {MEMBER(results.keep_ms)},
    {MEMBER(progress.job_dir)},
    {MEMBER(progress.copy)},

    {MEMBER(node.is_signalled)},
    {MEMBER(node.kept)},
    {MEMBER(node.dropped)},
    {MEMBER(node.preferred)},
    {MEMBER(node.scratch)},

    {MEMBER(devices.are_known)},
    {MEMBER(devices.ids)},
    {MEMBER(devices.claim_group)},
    {MEMBER(devices.has_chips)},
    {MEMBER(devices.files)},
    {MEMBER(devices.nvidia_files)},
    {MEMBER(devices.nvidia_ids)},
    {MEMBER(devices.nvidia_numbers)},

    {MEMBER(buckets.urls)},
    {MEMBER(buckets.homes)},
    {MEMBER(buckets.read_only)},
    {MEMBER(buckets.env)},
    {MEMBER(buckets.must_be_new)},

    {MEMBER(batch.script)},
    {MEMBER(batch.words_after)},
    {MEMBER(batch.output)},
    {MEMBER(batch.errors)},
    {MEMBER(batch.appends)},
    {MEMBER(batch.has_trap)},
    {MEMBER(batch.has_slurm)},
    {MEMBER(batch.port)},
    {MEMBER(batch.cpus)},
    {MEMBER(batch.gpus)},
};

static const LaunchMember *const members_end = members + sizeof members / sizeof *members;

static void *slot_of(const LaunchSpec *launch, const LaunchMember *member)
{
    return (char *)launch + member->offset;
}

void launch_clear(LaunchSpec *launch)
{
    for (const LaunchMember *member = members; member < members_end; member++) {
        void *slot = slot_of(launch, member);

        if (member->type == SLOT_STRING)
            free(*(char **)slot);
        else if (member->type == SLOT_STRINGS)
            strings_clear(slot);
        else if (member->type == SLOT_BUFFER)
            buffer_free(slot);
    }
    for (size_t i = 0; i < launch->change_count; i++) {
        free(launch->changes[i].name);
        free(launch->changes[i].value);
    }
    free(launch->changes);
    free(launch->limits);
    *launch = (LaunchSpec){0};
}

static void encode_number(const char *name, int64_t value, Buffer *out)
{
    if (value != 0)
        line_printf(out, "%s value=%" PRId64 "\n", name, value);
}

static void encode_buffer(const char *name, const Buffer *value, Buffer *out)
{
    if (value->len == 0)
        return;
    line_printf(out, "%s", name);
    line_add_bytes(out, "value", value->data, value->len);
    line_end(out);
}

static void encode_member(const LaunchMember *member, const void *slot, Buffer *out)
{
    switch (member->type) {
    case SLOT_BOOL:
        encode_number(member->name, *(const bool *)slot, out);
        break;
    case SLOT_INT32:
        encode_number(member->name, *(const int32_t *)slot, out);
        break;
    case SLOT_INT64:
        encode_number(member->name, *(const int64_t *)slot, out);
        break;
    case SLOT_STRING:
        line_add_each(out, member->name, (char *[]){*(char *const *)slot, NULL});
        break;
    case SLOT_STRINGS:
        line_add_each(out, member->name, ((const Strings *)slot)->items);
        break;
    case SLOT_BUFFER:
        encode_buffer(member->name, slot, out);
        break;
    }
}

void launch_encode(const LaunchSpec *launch, Buffer *out)
{
    line_printf(out, "launch version=%d\n", INTERNAL_VERSION);
    for (const LaunchMember *member = members; member < members_end; member++)
        encode_member(member, slot_of(launch, member), out);
    for (size_t i = 0; i < launch->change_count; i++) {
        const EnvChange *change = &launch->changes[i];
        const char *verb = change->is_given ? "give" : action_verbs[change->action];

        line_printf(out, "%s name=%s value=%s\n", verb, change->name, change->value);
    }
    for (size_t i = 0; i < launch->limit_count; i++)
        line_printf(out, "limit resource=%d value=%" PRId64 "\n", launch->limits[i].resource,
                    launch->limits[i].value);
    line_printf(out, "end\n");
}

static void decode_member(const LaunchMember *member, void *slot, const Line *line)
{
    const char *value = line_get(line, "value", "");

    switch (member->type) {
    case SLOT_BOOL:
        *(bool *)slot = line_get_int(line, "value", 0);
        break;
    case SLOT_INT32:
        *(int32_t *)slot = (int32_t)line_get_int(line, "value", 0);
        break;
    case SLOT_INT64:
        *(int64_t *)slot = line_get_int(line, "value", 0);
        break;
    case SLOT_STRING:
        string_replace(slot, value);
        break;
    case SLOT_STRINGS:
        strings_add(slot, value);
        break;
    case SLOT_BUFFER:
        buffer_append(slot, value, line_get_size(line, "value"));
        break;
    }
}

/* Returns false if the line is about neither a variable nor a limit. */
static bool decode_setting(LaunchSpec *launch, const Line *line)
{
    const char *name = line_get(line, "name", "");
    const char *value = line_get(line, "value", "");
    EnvAction action = ENV_SET;

    while (action <= ENV_FILL_IF_UNSET && !line_is(line, action_verbs[action]))
        action++;
    if (action <= ENV_FILL_IF_UNSET)
        launch_change_env(launch, action, name, action == ENV_UNSET ? NULL : value);
    else if (line_is(line, "give"))
        launch_give_env(launch, name, value);
    else if (line_is(line, "limit"))
        launch_add_limit(launch, (int)line_get_int(line, "resource", -1),
                         line_get_int(line, "value", -1));
    else
        return false;
    return true;
}

/* Gives strings their fallbacks, and checks what the init relies on. */
static bool complete(LaunchSpec *launch)
{
    for (const LaunchMember *member = members; member < members_end; member++)
        if (member->fallback && !*(char **)slot_of(launch, member))
            string_replace(slot_of(launch, member), member->fallback);
    return launch->rank >= 0 && launch->rank < launch->hosts && launch->hosts <= LAUNCH_MAX_HOSTS &&
           launch->ports >= 0 && launch->ports <= LAUNCH_MAX_PORTS && launch->signal >= 0 &&
           launch->signal < NSIG && launch->buckets.homes.count == launch->buckets.urls.count &&
           launch->batch.port >= 0 && launch->batch.port < LAUNCH_MAX_PORTS &&
           launch->batch.words_after >= 0 &&
           (!launch->batch.script || (size_t)launch->batch.words_after < launch->argv.count) &&
           (launch->argv.count > 0 || launch->options.takes_entrypoint);
}

bool launch_decode(LaunchSpec *launch, Buffer *text)
{
    const LaunchMember *member = members;
    size_t offset = 0;
    Line line;

    if (!line_next(text, &offset, &line) || !line_is(&line, "launch") ||
        line_get_int(&line, "version", 0) != INTERNAL_VERSION)
        return false;
    while (line_next(text, &offset, &line)) {
        /* The lines are in the table's order, so one pass over both is enough. */
        while (member < members_end && !line_is(&line, member->name))
            member++;
        if (member < members_end)
            decode_member(member, slot_of(launch, member), &line);
        else if (!decode_setting(launch, &line))
            return line_is(&line, "end") && complete(launch);
    }
    return false;
}

int launch_to_file(const LaunchSpec *launch)
{
    AUTO_BUFFER text = {0};

    launch_encode(launch, &text);
    return buffer_to_file(&text);
}

bool launch_from_file(LaunchSpec *launch, int fd)
{
    AUTO_BUFFER text = {0};

    return buffer_read_file(&text, fd, 0) && launch_decode(launch, &text);
}

bool launch_is_of_other_version(int fd)
{
    AUTO_BUFFER text = {0};
    Line line;

    return buffer_read_file(&text, fd, 0) && line_next(&text, &(size_t){0}, &line) &&
           line_get_int(&line, "version", INTERNAL_VERSION) != INTERNAL_VERSION;
}
