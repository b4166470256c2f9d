#include "job/validate.h"

#include <string.h>

#include "base/text.h"
#include "job/batch_script.h"
#include "job/fields.h"
#include "job/grid.h"
#include "job/job_dir.h"
#include "job/roles.h"
#include "job/tpu.h"
#include "job/tpu_name.h"

static bool check_lengths(const char *const *strings, const char *what, Error **err)
{
    for (; strings && *strings; strings++) {
        if (strlen(*strings) > SPEC_MAX_STRING) {
            fail(err, ERROR_TOO_LARGE, "%s is %zu bytes long, and Linux allows %d", what,
                 strlen(*strings), SPEC_MAX_STRING);
            return error_remedy(err, "put the text in a file");
        }
    }
    return true;
}

static bool check_totals(const Spec *spec, Error **err)
{
    for (size_t i = 0; i < spec->resources->count; i++) {
        if (spec->resources->items[i].amount > G_MAXINT64 / 2 / spec->hosts) {
            fail(err, ERROR_INVALID, "no machine has that much %s", spec->resources->items[i].name);
            return error_remedy(err, "ask for less, or for fewer hosts");
        }
    }
    return true;
}

static bool check_secrets(const Spec *spec, Error **err)
{
    for (char **name = spec->secrets; name && *name; name++) {
        if (g_environ_getenv(spec->env, *name)) {
            fail(err, ERROR_INVALID, "%s is given to both --secret and --env, which shows it",
                 *name);
            return error_remedy(err, "leave out the --env");
        }
    }
    return true;
}

static bool check_container(const Spec *spec, Error **err)
{
    if (spec->container.image)
        return container_spec_check(&spec->container, spec->hosts, err);

    const Field *field = job_fields;

    while (field->name && !(field->group == container_group && field_is_given(field, spec)))
        field++;
    if (!field->name)
        return true;

    g_autofree char *flag = field_flag(field);

    fail(err, ERROR_INVALID, "%s is for a container, and no --image was given", flag);
    if (g_str_equal(flag, "--mount"))
        return error_remedy(err, "add --image; a plain process sees this machine's files as they "
                                 "are, and a bucket through --job-dir");
    return error_remedy(err, "add --image, or leave it out");
}

/* The set-up and a script reach their shell as one argument, in which a quote takes four bytes. */
static bool check_script_length(const Spec *spec, Error **err)
{
    g_autofree char *setup = spec->setup ? g_shell_quote(spec->setup) : NULL;
    g_autofree char *script = spec->shell ? spec_command_line(spec) : g_strdup("");

    if (!setup || strlen(setup) + strlen(script) <= SPEC_MAX_STRING - PATH_MAX)
        return true;
    fail(err, ERROR_TOO_LARGE, "--setup and the script are longer than Linux allows an argument");
    return error_remedy(err, "put the text in a file");
}

static bool apply_slice(Spec *spec, Error **err)
{
    const Resource *asked = resources_find(spec->resources, "tpu");
    TpuSlice slice;

    if (!tpu_slice_parse(&slice, spec->tpu, spec->hosts, err))
        return false;
    if (asked && asked->amount != slice.chips_per_host * AMOUNT_ONE) {
        fail(err, ERROR_INVALID, "each host of this %s has %d chip%s, which --tpus contradicts",
             slice.name, slice.chips_per_host, plural(slice.chips_per_host));
        return error_remedy(err, "leave out --tpus");
    }
    spec->hosts = slice.hosts;
    resources_set(spec->resources, "tpu", slice.chips_per_host * AMOUNT_ONE);
    return true;
}

static bool apply_roles(Spec *spec, Error **err)
{
    Roles roles;

    if (!roles_parse(&roles, spec->roles, err))
        return false;
    if (spec->hosts != roles.hosts && (spec->hosts > 1 || spec->tpu)) {
        fail(err, ERROR_INVALID, "--roles %s makes %d host%s, but %s gives %d", spec->roles,
             roles.hosts, plural(roles.hosts), spec->tpu ? "--tpu" : "--hosts", (int)spec->hosts);
        return error_remedy(err, "give --roles with that many in all, as in --roles worker=%d",
                            (int)spec->hosts);
    }
    spec->hosts = roles.hosts;
    return true;
}

static bool apply_nodes(Spec *spec, Error **err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    int count = (int)g_strv_length(spec->nodes);

    for (char **name = spec->nodes; *name; name++) {
        if (!g_hash_table_add(seen, *name)) {
            fail(err, ERROR_INVALID, "--node names %s twice", *name);
            return error_remedy(err, "name each host once, since it has one rank");
        }
    }
    if (spec->hosts != count && (spec->hosts > 1 || spec->tpu || spec->roles)) {
        fail(err, ERROR_INVALID, "--node names %d host%s, but %s gives %d", count, plural(count),
             spec->tpu     ? "--tpu"
             : spec->roles ? "--roles"
                           : "--hosts",
             (int)spec->hosts);
        return error_remedy(err, "name each of its hosts, or leave --node out");
    }
    spec->hosts = count;
    return true;
}

static bool check_sweep(const Spec *spec, Error **err)
{
    g_autoptr(SweepGrid) grid = spec->sweep ? grid_parse(spec->sweep, err) : NULL;

    if (spec->sweep || !spec->max_running)
        return grid || !spec->sweep;
    fail(err, ERROR_INVALID,
         "--max-running is for the members of a sweep, and no --sweep was given");
    return error_remedy(err, "add --sweep, or leave it out");
}

static bool check_batch_script(const Spec *spec, Error **err)
{
    if (!spec->batch_script)
        return true;
    if (spec->shell || spec->roles) {
        fail(err, ERROR_INVALID, "a batch script cannot have %s",
             spec->shell ? "--shell" : "--roles");
        return error_remedy(err, "leave it out");
    }
    if (spec->command[batch_script_locate(spec->command)])
        return true;
    fail(err, ERROR_INVALID, "the command does not name the batch script");
    return error_remedy(err, "give the script's name and its arguments as the command");
}

static bool check_terminal(const Spec *spec, Error **err)
{
    const char *other = spec->sweep                ? "--sweep"
                        : spec->hosts > 1          ? "several hosts"
                        : spec->retries            ? "--retries"
                        : spec->requeue_on_timeout ? "--requeue-on-timeout"
                        : spec->preemptible        ? "--preemptible"
                        : spec->batch_script       ? "a batch script"
                                                   : NULL;

    if (!spec->tty || !other)
        return true;
    fail(err, ERROR_INVALID, "-t gives one command your terminal once, and cannot go with %s",
         other);
    return error_remedy(err,
                        "leave one of them out; to enter any running job: chipq exec JOB -- bash");
}

static bool check_copy(const Spec *spec, Error **err)
{
    if (!spec->in_place || !spec->working_dir)
        return true;
    fail(err, ERROR_INVALID, "--working-dir asks for a copy, and --in-place for none");
    return error_remedy(err, "leave one of them out");
}

bool spec_complete(Spec *spec, Error **err)
{
    if (!spec->command)
        spec->command = g_new0(char *, 1);
    if ((!spec->command[0] || !*spec->command[0]) && (!spec->container.image || spec->shell)) {
        fail(err, ERROR_INVALID, "no command was given");
        return error_remedy(err, "put one after the options, as in: -- python train.py");
    }
    if ((spec->tpu && !apply_slice(spec, err)) || (spec->roles && !apply_roles(spec, err)) ||
        (spec->nodes && !apply_nodes(spec, err)) || !spec_settle_tpu_name(spec, err) ||
        !check_lengths((const char *const *)spec->command, "an argument", err) ||
        !check_lengths((const char *const *)spec->env, "a variable", err) ||
        !check_script_length(spec, err) || !check_totals(spec, err) || !check_secrets(spec, err) ||
        !check_container(spec, err) || !check_sweep(spec, err) || !check_batch_script(spec, err) ||
        !check_terminal(spec, err) || !check_copy(spec, err))
        return false;
    if (!spec->name)
        spec->name = spec_derive_name(spec);
    return job_dir_settle(spec, err);
}
