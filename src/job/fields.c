#include "job/fields.h"

#include <string.h>

#include "base/text.h"
#include "job/grid.h"
#include "job/job_dir.h"
#include "job/mount.h"
#include "job/roles.h"
#include "job/sbatch.h"
#include "job/tpu.h"
#include "job/tpu_name.h"

static bool check_selector(const char *text, Error **err)
{
    g_autofree char *key = assignment_split(text, &(const char *){0}, "KEY=VALUE", err);

    return key &&
           check_form(text, "^[\\w./-]+=[\\w.-]*$", "a label",
                      "use letters, digits and _-. only, and give the option once for each", err);
}

static bool check_param(const char *text, Error **err)
{
    return check_form(text, "^(?!job_(id|dir)=)[A-Za-z_]\\w*=(?s).*", "a parameter",
                      "write NAME=VALUE, with letters, digits and _ in the name", err);
}

static bool check_node_name(const char *text, Error **err)
{
    return check_form(text, "^[!-~]{1,255}$", "the name of a host",
                      "give it as `chipq status` lists it", err);
}

/* The message must not repeat what may be the secret itself. */
static bool check_secret(const char *text, Error **err)
{
    if (!g_ascii_isdigit(*text) && *text &&
        !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
        return true;
    fail(err, ERROR_INVALID,
         "it takes only the name of a variable, since others can see a command line");
    return error_remedy(err, "export NAME=VALUE first, then give --secret NAME");
}

static bool parse_any_resource(const Field *field, Spec *spec, const char *text, Error **err)
{
    const char *value = NULL;
    g_autofree char *name = assignment_split(text, &value, field->value_name, err);

    if (g_strcmp0(name, "gpu") == 0)
        return type_gpus.parse(field, spec, value, err);
    return name && resources_parse(spec->resources, name, value, err);
}

static json_t *other_resources_to_json(const Field *field, const Spec *spec)
{
    json_t *object = resources_to_json(spec->resources);

    for (field = job_fields; field->name; field++)
        if (field->resource)
            json_object_del(object, field->resource);
    return object;
}

static const FieldType type_resources = {parse_any_resource, other_resources_to_json, JSON_OBJECT,
                                         NULL};

static const char resources[] =
    "Resources, for each host (one cpu, if it asks for none but memory)";
static const char placement[] = "Placement";
static const char program[] = "Program";
const char container_group[] = "Container";
static const char queue[] = "Queue";

static const char *const frameworks[] = {"torch",       "torch-xla", "jax",  "tensorflow",
                                         "ai-platform", "vertex",    "none", NULL};

static const char as_a_process[] = "leave it out: the container has what a plain process would";

#define AT(member) .offset = offsetof(Spec, member)

const Field job_fields[] = {
    {"gpus", "[MODEL:]N", resources, "GPUs, as in 2, 0.5, A100:2 or all", &type_gpus, BY_ALL,
     .resource = "gpu"},
    {"tpus", "N", resources, "TPU chips", &type_resource, BY_ALL, .resource = "tpu"},
    {"ipus", "N", resources, "IPUs", &type_resource, BY_ALL, .resource = "ipu"},
    {"cpus", "N", resources, "CPU cores", &type_resource, BY_ALL, .resource = "cpu"},
    {"memory", "SIZE", resources, "Memory, such as 16G", &type_resource, BY_ALL,
     .resource = "memory"},
    {"resource", "NAME=N", resources, "Any resource that the pool counts; may be repeated",
     &type_resources, BY_ALL, AT(resources)},

    {"pool", "POOL", placement, "The pool to run in", &type_text, BY_ALL, AT(pool),
     .max = SPEC_MAX_NAME},
    {"hosts", "N", placement, "Ranks to start together; locally, all on this machine", &type_hosts,
     BY_ALL, AT(hosts), .min = 1, .max = SPEC_MAX_HOSTS},
    {"node", "NAME", placement, "Run on this host of an ssh pool; repeat it for a gang",
     &type_names, BY_SSH, AT(nodes), .check = check_node_name, .max = SPEC_MAX_HOSTS,
     .alternatives = {{BY_LOCAL, "leave it out, or choose an ssh pool with --pool"},
                      {BY_SLURM, "give --sbatch-arg=--nodelist=NAME"},
                      {BY_KUBERNETES, "give --node-selector kubernetes.io/hostname=NAME"},
                      {BY_RAY, "give the node a label, and name that with --node-selector"}}},
    {"roles", "ROLE=N,...", placement, "Hosts by their role, as in chief=1,worker=2,ps=1",
     &type_text, BY_ALL, AT(roles), .check = check_roles, .max = SPEC_MAX_NAME},
    {"tpu", "TYPE", placement, "A TPU slice such as v4-32, which gives the hosts and chips",
     &type_text, BY_ALL, AT(tpu), .check = check_tpu_type, .max = SPEC_MAX_NAME},
    {"tpu_name", "NAME", placement, "A Cloud TPU to look up, wait for, and have to itself",
     &type_text, BY_ALL, AT(tpu_name), .check = check_tpu_name, .max = SPEC_MAX_NAME},
    {"project", "ID", placement, "Of that TPU (default: the pool's, gcloud's or this VM's)",
     &type_text, BY_ALL, AT(project), .check = check_project, .max = SPEC_MAX_NAME},
    {"zone", "ZONE", placement, "Of that TPU (default: likewise)", &type_text, BY_ALL, AT(zone),
     .check = check_zone, .max = SPEC_MAX_NAME},
    {"node_selector", "KEY=VALUE", placement, "Use only nodes with this label; may be repeated",
     &type_variables, BY_KUBERNETES | BY_RAY, AT(node_selector), .check = check_selector, .max = 64,
     .alternatives = {{BY_LOCAL, "leave it out, or choose a cluster with --pool"},
                      {BY_SSH, "name the hosts, with --node NAME"},
                      {BY_SLURM, "name a feature, with --sbatch-arg=--constraint=NAME"}}},
    {"sbatch_arg", "ARG", placement, "Pass this to Slurm's sbatch; may be repeated", &type_list,
     BY_SLURM, AT(sbatch_args), .check = check_sbatch_arg, .takes_flags = true, .max = 256,
     .alternatives = {{BY_ENGINES, "leave it out, or choose a Slurm pool with --pool"}}},

    {"name", "NAME", program, "A name to list and find the job by", &type_text, BY_ALL, AT(name),
     .max = SPEC_MAX_NAME},
    {"env", "NAME[=VALUE]", program, "Set a variable; may be repeated", &type_variables, BY_ALL,
     AT(env), .max = 4096},
    {"secret", "NAME", program, "Pass on one of your variables, and never show it; may be repeated",
     &type_list, BY_ALL, AT(secrets), .check = check_secret, .max = 1024},
    {"env_file", "FILE", program, "Read variables from a .env file, as secrets; may be repeated",
     &type_list, BY_ALL, AT(env_files), .max = 64},
    {"param", "NAME=VALUE", program, "Give {{NAME}} and $NAME a value; may be repeated",
     &type_variables, BY_ALL, AT(params), .check = check_param, .max = GRID_MAX_NAMES},
    {"shell", NULL, program, "Run COMMAND as a script under bash -e, or else sh -e", &type_switch,
     BY_ALL, AT(shell)},
    {"batch_script", "TEXT", program, "The #SBATCH script that COMMAND names; -f FILE sets it",
     &type_path, BY_ALL, AT(batch_script), .max = SPEC_MAX_STRING},
    {"working_dir", "DIR", program, "Run in a copy of this directory, taken now", &type_path,
     BY_ALL, AT(working_dir)},
    {"link", "PATH", program, "In the copy, link this to the original; may be repeated", &type_list,
     BY_LOCAL | BY_SLURM | BY_APPTAINER, AT(links),
     .alternatives = {{BY_ENGINES, "its hosts lack this machine's files: send the path with a "
                                   "!PATH line in .chipqignore, or name one that the hosts have"}},
     .max = 1024},
    {"in_place", NULL, program, "Run a sweep in this directory, and not in copies of it",
     &type_switch, BY_LOCAL | BY_SLURM | BY_APPTAINER, AT(in_place),
     .alternatives = {{BY_ENGINES, "its hosts lack this machine's files, so leave it out"}}},
    {"tty", NULL, program, "Give it a terminal, and end it when you leave", &type_switch,
     BY_ALL & ~BY_RAY, AT(tty),
     .alternatives = {{BY_RAY, "choose another pool with --pool: Ray carries no terminal"}}},
    {"setup", "SCRIPT", program, "Run this first, in the command's own shell; may be repeated",
     &type_script, BY_ALL, AT(setup), .max = SPEC_MAX_STRING},
    {"conda_env", "NAME", program, "Activate this conda environment, by name or path", &type_path,
     BY_ALL, AT(conda_env)},
    {"job_dir", "DIR|URL", program, "Use this path, gs://, s3:// or pvc:// URL as $CHIPQ_JOB_DIR",
     &type_path, BY_ALL, AT(job_dir), .check = check_job_dir_template},
    {"fetch_job_dir", NULL, program, "The --job-dir is on this machine: send it, and bring it home",
     &type_switch, BY_ALL, AT(fetch_job_dir)},
    {"framework", "NAME", program, "torch, torch-xla, jax, tensorflow, ai-platform, vertex or none",
     &type_text, BY_ALL, AT(framework), .choices = frameworks, .max = SPEC_MAX_NAME},

    {"image", "IMAGE", container_group, "Run in this image; COMMAND goes to its ENTRYPOINT",
     &type_text, BY_ALL, AT(container.image), .check = check_image, .max = 1024},
    {"user", "USER", container_group, "A name, uid, uid:gid, or `image` (default: you)", &type_text,
     BY_ENGINES, AT(container.user), .check = check_user, .max = SPEC_MAX_NAME,
     .alternatives = {{BY_APPTAINER, "leave it out: Apptainer runs everything as you"}}},
    {"mount", "SRC:DST[:ro]", container_group,
     "Mount a path, gs://, s3:// or pvc:// URL; may be repeated", &type_list, BY_ALL,
     AT(container.mounts), .check = check_mount, .max = 256},
    {"entrypoint", "COMMAND", container_group, "In place of the image's; '' for none", &type_text,
     BY_ALL, AT(container.entrypoint), .min = -1, .max = SPEC_MAX_STRING / 2},
    {"shm_size", "SIZE", container_group, "Of /dev/shm (default: half of the machine's memory)",
     &type_size, BY_ENGINES, AT(container.shm_size),
     .alternatives = {{BY_APPTAINER, as_a_process}}},
    {"ipc", "MODE", container_group, "The IPC namespace, such as host", &type_text, BY_ALL,
     AT(container.ipc), .max = SPEC_MAX_NAME},
    {"network", "NAME", container_group, "The network (default: host)", &type_text, BY_ALL,
     AT(container.network), .max = SPEC_MAX_NAME},
    {"device", "PATH", container_group, "Pass in a device; may be repeated", &type_list,
     BY_LOCAL | BY_SLURM | BY_RAY | BY_SSH, AT(container.devices), .check = check_device,
     .max = 256,
     .alternatives = {{BY_KUBERNETES,
                       "for a bucket, use --mount gs://BUCKET:PATH; for any other device, ask "
                       "for the resource of its plugin, with --resource NAME=N"},
                      {BY_APPTAINER, as_a_process}}},
    {"cap_add", "NAME", container_group, "Give the command a capability; may be repeated",
     &type_list, BY_ENGINES, AT(container.capabilities), .check = check_capability, .max = 64,
     .alternatives = {{BY_APPTAINER, as_a_process}}},
    {"ulimit", "NAME=N[:N]", container_group, "Set a limit; may be repeated", &type_list,
     BY_LOCAL | BY_SLURM | BY_RAY | BY_SSH, AT(container.ulimits), .check = check_ulimit, .max = 64,
     .alternatives = {{BY_KUBERNETES,
                       "a pod has its node's limits; lower one with --setup 'ulimit ...'"},
                      {BY_APPTAINER, as_a_process}}},
    {"privileged", NULL, container_group, "Give it every device and capability", &type_switch,
     BY_ENGINES, AT(container.privileged), .alternatives = {{BY_APPTAINER, as_a_process}}},
    {"docker_arg", "ARG", container_group, "Pass this to docker run or podman run; may be repeated",
     &type_list, BY_LOCAL | BY_SLURM | BY_RAY | BY_SSH | BY_APPTAINER, AT(container.docker_args),
     .takes_flags = true, .max = 1024,
     .alternatives = {{BY_KUBERNETES, "say the same in the pool's pod_patch"}}},

    {"priority", "N", queue, "Higher goes first (default 0)", &type_count, BY_ALL, AT(priority),
     .min = -SPEC_MAX_PRIORITY, .max = SPEC_MAX_PRIORITY},
    {"preemptible", NULL, queue, "Give way to a job of higher priority, and go on afterwards",
     &type_switch, BY_ALL, AT(preemptible)},
    {"after", "JOB", queue, "Start only once that job has succeeded; may be repeated", &type_list,
     BY_ALL, AT(after), .max = 1024},
    {"after_any", "JOB", queue, "Start once that job has ended, however it did; may be repeated",
     &type_list, BY_ALL, AT(after_any), .max = 1024},
    {"sweep", "NAME=A,B|CSV", queue,
     "A job for each value of {{NAME}}, as in 1..5; may be repeated", &type_list, BY_ALL, AT(sweep),
     .check = check_axis, .max = GRID_MAX_NAMES},
    {"max_running", "N", queue, "Run at most N of a sweep's jobs at once", &type_count, BY_ALL,
     AT(max_running), .max = GRID_MAX_SIZE},
    {"hold", NULL, queue, "Keep it out of line until `chipq release`", &type_switch, BY_ALL,
     AT(hold)},
    {"retries", "N", queue, "Run it again after a failure, up to N times", &type_count, BY_ALL,
     AT(retries), .max = 1000},
    {"timeout", "DURATION", queue, "End an attempt that runs longer, such as 2h", &type_duration,
     BY_ALL, AT(timeout_ms)},
    {"requeue_on_timeout", NULL, queue, "At its time limit, go on in a new attempt", &type_switch,
     BY_ALL, AT(requeue_on_timeout)},
    {"stall_timeout", "DURATION", queue, "End an attempt that is silent and idle for this long",
     &type_duration, BY_ALL, AT(stall_ms)},
    {"grace", "DURATION", queue, "Time from the warning to SIGKILL (default 30s)", &type_duration,
     BY_ALL, AT(grace_ms)},
    {"signal", "NAME", queue, "The warning before its end, such as USR1 (default TERM)", &type_text,
     BY_ALL, AT(signal), .check = check_signal, .max = SPEC_MAX_NAME},
    {"signal_all", NULL, queue, "Warn every process, and not only the trainer", &type_switch,
     BY_ALL, AT(signal_all)},
    {"notify", "COMMAND", queue, "A shell command to run when the job has ended", &type_text,
     BY_ALL, AT(notify), .max = SPEC_MAX_STRING},
    {0},
};

char *field_flag(const Field *field)
{
    return g_strdelimit(g_strconcat("--", field->name, NULL), "_", '-');
}

bool field_is_given(const Field *field, const Spec *spec)
{
    g_autoptr(json_t) value = field->type->to_json(field, spec);
    g_autoptr(json_t) usual = field->type->to_json(field, &spec_defaults);

    return !json_equal(value, usual);
}

const char *field_remedy(const Field *field, EngineSet engine)
{
    for (size_t i = 0; i < G_N_ELEMENTS(field->alternatives); i++)
        if (field->alternatives[i].engines & engine)
            return field->alternatives[i].remedy;
    return "leave it out, or choose another pool with --pool";
}

void spec_free(Spec *spec)
{
    for (const Field *field = job_fields; field->name; field++)
        if (field->type->clear)
            field->type->clear(G_STRUCT_MEMBER_P(spec, field->offset));
    g_strfreev(spec->command);
    g_strfreev(spec->secret_values);
    g_strfreev(spec->secret_files);
    resources_free(spec->resources);
    g_free(spec->gpu_model);
    g_free(spec);
}

static bool is_unset(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

static json_t *to_json(const Spec *spec, bool in_full)
{
    g_autofree char *script = spec->shell ? spec_command_line(spec) : NULL;
    json_t *object =
        json_pack("{s:o}", "command",
                  script ? json_bytes(script) : json_bytes_list((const char **)spec->command));

    for (const Field *field = job_fields; field->name; field++) {
        g_autoptr(json_t) value = field->type->to_json(field, spec);

        if (in_full || !is_unset(value))
            json_object_set(object, field->name, value);
    }
    return object;
}

json_t *spec_to_json(const Spec *spec)
{
    return to_json(spec, true);
}

json_t *spec_to_brief_json(const Spec *spec)
{
    return to_json(spec, false);
}

char *field_text_from_json(const json_t *value)
{
    return json_is_number(value) || json_is_boolean(value) ? json_format(value)
                                                           : json_dup_bytes(value);
}

static bool set_one(const Field *field, Spec *spec, const char *key, const json_t *value,
                    Error **err)
{
    g_autofree char *text = field_text_from_json(value);
    g_autofree char *pair = key && text ? g_strconcat(key, "=", text, NULL) : NULL;

    if (!text || (key && strchr(key, '=')))
        return fail(err, ERROR_INVALID, "expected a string, a number or a boolean");
    return field->type->parse(field, spec, key ? pair : text, err);
}

static bool set_from_json(const Field *field, Spec *spec, json_t *value, Error **err)
{
    if (field->type->shape == JSON_STRING)
        return set_one(field, spec, NULL, value, err);
    if (json_typeof(value) != field->type->shape)
        return fail(err, ERROR_INVALID, "expected %s",
                    field->type->shape == JSON_ARRAY ? "a list" : "an object");
    json_for_item(item, value)
        if (!set_one(field, spec, NULL, item, err))
            return false;
    json_for_member(key, item, value)
        if (!set_one(field, spec, key, item, err))
            return false;
    return true;
}

static bool set_command(Spec *spec, const json_t *value, Error **err)
{
    g_autofree char *script = json_dup_bytes(value);

    if (script) {
        strv_append(&spec->command, script);
        spec->shell = true;
    } else {
        spec->command = json_dup_bytes_list(value);
    }
    return spec->command || !value ||
           fail(err, ERROR_INVALID, "command: expected a string or a list of strings");
}

const Field *field_find(const char *name, Error **err)
{
    g_auto(GStrv) names = NULL;

    for (const Field *field = job_fields; field->name; field++)
        if (g_str_equal(field->name, name))
            return field;
    for (const Field *field = job_fields; field->name; field++)
        strv_append(&names, field->name);
    fail(err, ERROR_INVALID, "a job has no field '%s'", name);
    error_suggest(err, name, (const char *const *)names);
    return NULL;
}

Spec *spec_from_json(const json_t *object, Error **err)
{
    g_autoptr(Spec) spec = spec_new();

    json_for_member(key, value, object) {
        if (g_str_equal(key, "command"))
            continue;

        const Field *field = field_find(key, err);

        if (!field)
            return NULL;
        if (!json_is_null(value) && !set_from_json(field, spec, value, err)) {
            error_context(err, "%s", key);
            return NULL;
        }
    }
    if (!set_command(spec, json_object_get(object, "command"), err))
        return NULL;
    return g_steal_pointer(&spec);
}
