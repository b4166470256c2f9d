#include "job/fields.h"

#include <string.h>

#include "base/text.h"

#define SLOT(type, spec, field) G_STRUCT_MEMBER(type, spec, (field)->offset)

static bool parse_text(const Field *field, Spec *spec, const char *text, Error **err)
{
    if (field->choices && !g_strv_contains(field->choices, text)) {
        fail(err, ERROR_INVALID, "'%s' is not known", text);
        return error_suggest(err, text, field->choices);
    }
    if (!*text || strlen(text) > (size_t)field->max || !g_utf8_validate(text, -1, NULL)) {
        fail(err, ERROR_INVALID, "the value is empty, too long or not UTF-8");
        return error_remedy(err, "give 1 to %d bytes of text", (int)field->max);
    }
    g_free(SLOT(char *, spec, field));
    SLOT(char *, spec, field) = g_strdup(text);
    return true;
}

static json_t *text_to_json(const Field *field, const Spec *spec)
{
    return json_text(SLOT(char *, spec, field));
}

static bool parse_switch(const Field *field, Spec *spec, const char *text, Error **err)
{
    static const char *const words[] = {"true", "false", NULL};

    if (!g_strv_contains(words, text)) {
        fail(err, ERROR_INVALID, "'%s' is neither true nor false", text);
        return error_suggest(err, text, words);
    }
    SLOT(bool, spec, field) = g_str_equal(text, "true");
    return true;
}

static json_t *switch_to_json(const Field *field, const Spec *spec)
{
    return json_boolean(SLOT(bool, spec, field));
}

static bool parse_count(const Field *field, Spec *spec, const char *text, Error **err)
{
    return parse_integer(text, field->min, field->max, &SLOT(int64_t, spec, field), err);
}

static json_t *count_to_json(const Field *field, const Spec *spec)
{
    return json_integer(SLOT(int64_t, spec, field));
}

static bool parse_time(const Field *field, Spec *spec, const char *text, Error **err)
{
    return parse_duration(text, &SLOT(int64_t, spec, field), err);
}

static json_t *time_to_json(const Field *field, const Spec *spec)
{
    return json_thousandths(SLOT(int64_t, spec, field));
}

static bool parse_list(const Field *field, Spec *spec, const char *text, Error **err)
{
    GStrv *list = &SLOT(GStrv, spec, field);

    if (*list && g_strv_length(*list) >= field->max) {
        fail(err, ERROR_TOO_LARGE, "given too many times");
        return error_remedy(err, "give at most %d", (int)field->max);
    }
    strv_append(list, text);
    return true;
}

static json_t *list_to_json(const Field *field, const Spec *spec)
{
    return json_bytes_list(SLOT(const char *const *, spec, field));
}

static bool parse_variable(const Field *field, Spec *spec, const char *text, Error **err)
{
    size_t len = strcspn(text, "=");

    if (len == 0 || !g_utf8_validate_len(text, len, NULL)) {
        fail(err, ERROR_INVALID, "'%s' does not start with a variable's name", text);
        return error_remedy(err, "give NAME=VALUE, or NAME alone to pass on its value");
    }
    return parse_list(field, spec, text, err);
}

static json_t *variables_to_json(const Field *field, const Spec *spec)
{
    json_t *object = json_object();

    for (char **entry = SLOT(GStrv, spec, field); entry && *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);

        json_object_set_new(object, parts[0], json_bytes(parts[1]));
    }
    return object;
}

static bool parse_resource(const Field *field, Spec *spec, const char *text, Error **err)
{
    return resources_parse(spec->resources, field->resource, text, err);
}

static json_t *resource_to_json(const Field *field, const Spec *spec)
{
    const Resource *found = resources_find(spec->resources, field->resource);

    return found ? json_thousandths(found->amount) : json_null();
}

static bool parse_any_resource(const Field *field, Spec *spec, const char *text, Error **err)
{
    const char *value = NULL;
    g_autofree char *name = assignment_split(text, &value, field->value_name, err);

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

static const FieldType type_text = {parse_text, text_to_json, JSON_STRING};
static const FieldType type_switch = {parse_switch, switch_to_json, JSON_STRING};
static const FieldType type_count = {parse_count, count_to_json, JSON_STRING};
static const FieldType type_duration = {parse_time, time_to_json, JSON_STRING};
static const FieldType type_list = {parse_list, list_to_json, JSON_ARRAY};
static const FieldType type_variables = {parse_variable, variables_to_json, JSON_OBJECT};
static const FieldType type_resource = {parse_resource, resource_to_json, JSON_STRING};
static const FieldType type_resources = {parse_any_resource, other_resources_to_json, JSON_OBJECT};

static const char resources[] = "Resources, for each host (a job that asks for none takes one cpu)";
static const char placement[] = "Placement";
static const char program[] = "Program";
static const char queue[] = "Queue";

static const char *const frameworks[] = {"torch", "torch-xla", "jax", "tensorflow", "none", NULL};

#define AT(member) .offset = offsetof(Spec, member)

const Field job_fields[] = {
    {"gpus", "N", resources, "GPUs", &type_resource, .resource = "gpu"},
    {"tpus", "N", resources, "TPU chips", &type_resource, .resource = "tpu"},
    {"ipus", "N", resources, "IPUs", &type_resource, .resource = "ipu"},
    {"cpus", "N", resources, "CPU cores", &type_resource, .resource = "cpu"},
    {"memory", "SIZE", resources, "Memory, such as 16G", &type_resource, .resource = "memory"},
    {"resource", "NAME=N", resources, "Any resource that the pool counts; may be repeated",
     &type_resources, AT(resources)},

    {"pool", "NAME", placement, "The pool to run in", &type_text, AT(pool), .max = SPEC_MAX_NAME},
    {"hosts", "N", placement, "Ranks to start together; locally, all on this machine", &type_count,
     AT(hosts), .min = 1, .max = SPEC_MAX_HOSTS},

    {"name", "NAME", program, "A name to list and find the job by", &type_text, AT(name),
     .max = SPEC_MAX_NAME},
    {"env", "NAME[=VALUE]", program, "Set a variable; may be repeated", &type_variables, AT(env),
     .max = 4096},
    {"shell", NULL, program, "Run COMMAND as a script under sh -e", &type_switch, AT(shell)},
    {"framework", "NAME", program, "Set variables for torch, torch-xla, jax, tensorflow or none",
     &type_text, AT(framework), .choices = frameworks, .max = SPEC_MAX_NAME},

    {"priority", "N", queue, "Higher goes first (default 0)", &type_count, AT(priority),
     .min = -SPEC_MAX_PRIORITY, .max = SPEC_MAX_PRIORITY},
    {"after", "JOB", queue, "Start only once that job has succeeded; may be repeated", &type_list,
     AT(after), .max = 1024},
    {"hold", NULL, queue, "Keep it out of line until `chipq release`", &type_switch, AT(hold)},
    {"retries", "N", queue, "Run it again after a failure, up to N times", &type_count, AT(retries),
     .max = 1000},
    {"timeout", "DURATION", queue, "End an attempt that runs longer, such as 2h", &type_duration,
     AT(timeout_ms)},
    {"grace", "DURATION", queue, "Time from SIGTERM to SIGKILL (default 30s)", &type_duration,
     AT(grace_ms)},
    {"notify", "COMMAND", queue, "A shell command to run when the job has ended", &type_text,
     AT(notify), .max = SPEC_MAX_STRING},
    {0},
};

json_t *spec_to_json(const Spec *spec)
{
    g_autofree char *script = spec->shell ? spec_command_line(spec) : NULL;
    json_t *object =
        json_pack("{s:o}", "command",
                  script ? json_bytes(script) : json_bytes_list((const char **)spec->command));

    for (const Field *field = job_fields; field->name; field++)
        json_object_set_new(object, field->name, field->type->to_json(field, spec));
    return object;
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
    const char *key;
    size_t index;
    json_t *item;

    if (field->type->shape == JSON_STRING)
        return set_one(field, spec, NULL, value, err);
    if (json_typeof(value) != field->type->shape)
        return fail(err, ERROR_INVALID, "expected %s",
                    field->type->shape == JSON_ARRAY ? "a list" : "an object");
    json_array_foreach(value, index, item)
        if (!set_one(field, spec, NULL, item, err))
            return false;
    json_object_foreach(value, key, item)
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

static const Field *find_field(const char *name, Error **err)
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
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)object, key, value) {
        if (g_str_equal(key, "command"))
            continue;

        const Field *field = find_field(key, err);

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
