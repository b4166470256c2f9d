#include "launch/launch.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "job/quoting.h"
#include "launch/cloud.h"
#include "launch/container.h"
#include "launch/cores.h"
#include "launch/directories.h"
#include "launch/frameworks.h"
#include "wire/shared.h"

enum {
    /* Below those that the inits hand to commands. On a node's network, two gangs may meet. */
    FIRST_GANG_PORT = 15100,
    LAST_GANG_PORT = 19999,
};

G_STATIC_ASSERT((int)SPEC_MAX_HOSTS <= (int)PLAN_MAX_HOSTS);

static char *job_dir_for_command(const Order *order)
{
    return order->spec->container.image ? g_strdup(CONTAINER_JOB_DIR) : launch_job_dir(order);
}

/* The value of the name that is that long, or NULL. */
static char *look_up(const Order *order, const char *text, size_t len)
{
    g_autofree char *name = g_strndup(text, len);

    if (g_str_equal(name, "job_id"))
        return g_strdup_printf("%" PRId64, order->job_id);
    if (g_str_equal(name, "job_dir"))
        return job_dir_for_command(order);
    return g_strdup(g_environ_getenv(order->values, name));
}

/* In one pass, so that a value is never searched for braces. Other braces stay as typed. */
static char *substitute(const char *text, const Order *order, bool for_shell)
{
    GString *result = g_string_new(NULL);
    g_autoptr(Quoting) quoting = for_shell ? quoting_new(text) : NULL;

    while (*text) {
        size_t len = text[0] == '{' && text[1] == '{' ? strcspn(text + 2, "{}=") : 0;
        g_autofree char *value =
            len && strncmp(text + 2 + len, "}}", 2) == 0 ? look_up(order, text + 2, len) : NULL;
        g_autofree char *quoted = value && quoting ? quoting_protect(quoting, text, value) : NULL;

        if (value) {
            g_string_append(result, quoted ? quoted : value);
            text += len + strlen("{{}}");
        } else {
            g_string_append_c(result, *text++);
        }
    }
    return g_string_free(result, false);
}

static void set_command(const Order *order, Plan *plan)
{
    const Spec *spec = order->spec;
    g_auto(GStrv) first = spec->container.image ? container_command(order) : NULL;
    g_autofree char *setup = spec->setup ? substitute(spec->setup, order, true) : NULL;

    plan->shell = spec->shell;
    plan->setup = string_copy(setup);
    plan->conda_env = string_copy(spec->conda_env);
    for (char **word = first; word && *word; word++)
        strings_add(&plan->argv, *word);
    if (spec->shell) {
        g_autofree char *typed = spec_command_line(spec);
        g_autofree char *script = substitute(typed, order, true);

        strings_add(&plan->argv, "/bin/bash");
        strings_add(&plan->argv, "-ec");
        strings_add(&plan->argv, script);
        return;
    }
    for (char **word = spec->command; *word; word++) {
        g_autofree char *argument = substitute(*word, order, false);

        strings_add(&plan->argv, argument);
    }
}

static bool is_secret(const Spec *spec, const char *entry)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));

    return spec->secrets && g_strv_contains((const char *const *)spec->secrets, name);
}

static void inherit_from_submitter(const Order *order, Plan *plan)
{
    const Origin *origin = order->origin;
    g_autofree char *copy = launch_copy(order);

    plan->directory = string_copy(copy ? copy : origin->directory);
    for (char **entry = origin->env; *entry; entry++)
        if (!is_allocation_variable(*entry) || is_secret(order->spec, *entry))
            strings_add(&plan->inherited, *entry);
    for (size_t i = 0; i < ORIGIN_LIMIT_COUNT; i++)
        if (origin->limits[i] != ORIGIN_LIMIT_UNKNOWN)
            plan_add_limit(plan, origin_limits[i].resource, origin->limits[i]);
}

/* The init adds the image's variables. Secrets go as inherited ones, which are never shown. */
static void inherit_from_image(const Order *order, Plan *plan)
{
    plan->directory = string_copy(order->spec->working_dir ? CONTAINER_COPY : ".");
    for (char **name = order->spec->secrets; name && *name; name++)
        strings_printf(&plan->inherited, "%s=%s", *name,
                       g_environ_getenv(order->origin->env, *name));
    /* The runtime makes one up for root, which the command may not be. */
    if (!json_get_bool(json_object_get(order->staged, "image"), "sets_home"))
        plan_unsetenv(plan, "HOME");
}

static void inherit(const Order *order, Plan *plan)
{
    gsize size = 0;
    g_autofree guchar *input =
        order->origin->input ? g_base64_decode(order->origin->input, &size) : NULL;

    if (size > 0)
        buffer_append(&plan->input, input, size);
    plan->umask = order->origin->umask;
    plan->nice = order->origin->nice;
    if (order->spec->container.image)
        inherit_from_image(order, plan);
    else
        inherit_from_submitter(order, plan);
    if (order->spec->working_dir)
        plan_give_env(plan, "PWD", plan->directory);
}

static void set_own_variables(const Order *order, const char *job_dir, Plan *plan)
{
    plan_setenv(plan, "CHIPQ_JOB_ID", "%" PRId64, order->job_id);
    plan_setenv(plan, "CHIPQ_JOB_NAME", "%s", order->spec->name);
    plan_setenv(plan, "CHIPQ_JOB_DIR", "%s", job_dir);
    plan_setenv(plan, "CHIPQ_ATTEMPT", "%d", order->attempt);
    plan_fillenv(plan, "CHIPQ_RANK", "<rank>");
    plan_setenv(plan, "CHIPQ_NUM_HOSTS", "%d", plan->hosts);
    plan_fillenv(plan, "CHIPQ_HOSTS", "<hosts>");
    plan_fillenv(plan, "CHIPQ_PORT", "<port0:%d>", plan_add_port(plan));
    plan_setenv(plan, "PYTHONUNBUFFERED", "1");
}

static void set_user_variables(const Order *order, Plan *plan)
{
    if (order->sweep) {
        plan_setenv(plan, "CHIPQ_SWEEP_ID", "%" PRId64, order->sweep);
        plan_setenv(plan, "CHIPQ_SWEEP_INDEX", "%" PRId64, order->job_id - order->sweep - 1);
    }
    for (char **entry = order->values; entry && *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);

        plan_give_env(plan, parts[0], parts[1]);
    }
    for (char **entry = order->spec->env; entry && *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);
        g_autofree char *value = substitute(parts[1], order, false);

        plan_give_env(plan, parts[0], value);
    }
}

/* A fence is around the worker, and so also around a container that no daemon starts. */
static Reach find_reach(const Order *order)
{
    const ContainerSpec *container = &order->spec->container;
    bool is_inside = !container->image || json_get_bool(order->staged, "podman");

    if (container->image && !container_is_privileged(container))
        return REACH_OWN;
    return is_inside && json_get_int(order->abilities, ENCLOSURE_ABILITY) & ENCLOSE_DEVICES
               ? REACH_ATTEMPT
               : REACH_ALL;
}

Grant launch_grant(const Order *order, int rank)
{
    return (Grant){order->inventory,
                   (const char *const *)order->devices,
                   rank,
                   (int)order->spec->hosts,
                   NULL,
                   find_reach(order),
                   order->spec};
}

void launch_plan(const Order *order, int rank, Plan *plan)
{
    g_autofree char *job_dir = job_dir_for_command(order);
    Grant grant = launch_grant(order, rank);

    grant.job_dir = job_dir;
    plan->rank = rank;
    plan->hosts = (int)order->spec->hosts;
    plan->timeout_ms = order->spec->timeout_ms;
    plan->stall_ms = order->spec->stall_ms;
    plan->grace_ms = order->spec->grace_ms;
    plan->signal = order->spec->signal ? signal_number(order->spec->signal) : SIGTERM;
    plan->signal_all = order->spec->signal_all;
    plan->gather_ms = order->pool.gather_ms;
    plan->lease_ms = order->pool.lease_ms;
    plan->log_limit = order->pool.log_limit;
    set_command(order, plan);
    /* Each of these overrides those before it. */
    inherit(order, plan);
    set_own_variables(order, job_dir, plan);
    cores_expose(order, &grant, plan);
    cloud_expose(order, plan);
    devices_expose(&grant, plan);
    framework_expose(order, &grant, plan);
    set_user_variables(order, plan);
}

Meeting launch_meeting(void)
{
    return (Meeting){g_random_int_range(FIRST_GANG_PORT, LAST_GANG_PORT), token_random()};
}

void launch_plan_for_cluster(Plan *plan, const Meeting *meeting)
{
    g_clear_pointer(&plan->cpus, free);
    plan->nice = 0;
    plan->is_remote = true;
    plan->lead_port = meeting->port;
    plan->secret = string_copy(meeting->secret.hex);
}

static json_t *value_to_json(const EnvChange *change, int rank)
{
    g_autoptr(GString) value = g_string_new(change->value);
    g_autofree char *number = g_strdup_printf("%d", rank);

    if (change->action != ENV_SET)
        g_string_replace(value, "<rank>", number, 0);
    return json_bytes(value->str);
}

json_t *launch_plan_to_json(const Plan *plan)
{
    json_t *env = json_object();
    json_t *unset = json_array();

    for (size_t i = 0; i < plan->change_count; i++) {
        const EnvChange *change = &plan->changes[i];

        if (change->action == ENV_UNSET)
            json_array_append_new(unset, json_string(change->name));
        else
            json_object_set_new(env, change->name, value_to_json(change, plan->rank));
    }
    return json_pack("{s:i, s:s*, s:o, s:o, s:o, s:o}", "rank", plan->rank, "cpus", plan->cpus,
                     "argv", json_bytes_list((const char *const *)plan->argv.items), "directory",
                     json_bytes(plan->directory), "env", env, "unset", unset);
}
