#include "job/field_types.h"

#include <string.h>

#include "base/text.h"

#define SLOT(type, spec, field) G_STRUCT_MEMBER(type, spec, (field)->offset)

static bool set_string(const Field *field, Spec *spec, const char *text, Error **err)
{
    if (field->check && !field->check(text, err))
        return false;
    g_free(SLOT(char *, spec, field));
    SLOT(char *, spec, field) = g_strdup(text);
    return true;
}

static bool parse_text(const Field *field, Spec *spec, const char *text, Error **err)
{
    if (field->choices && !g_strv_contains(field->choices, text)) {
        fail(err, ERROR_INVALID, "'%s' is not known", text);
        return error_suggest(err, text, field->choices);
    }
    if ((!*text && field->min >= 0) || strlen(text) > (size_t)field->max ||
        !g_utf8_validate(text, -1, NULL)) {
        fail(err, ERROR_INVALID, "the value is empty, too long or not UTF-8");
        return error_remedy(err, "give 1 to %d bytes of text", (int)field->max);
    }
    return set_string(field, spec, text, err);
}

/* Each time that it is given adds lines. */
static bool parse_script(const Field *field, Spec *spec, const char *text, Error **err)
{
    const char *earlier = SLOT(char *, spec, field);
    g_autofree char *whole = earlier ? g_strconcat(earlier, "\n", text, NULL) : g_strdup(text);

    return parse_text(field, spec, whole, err);
}

/* Any bytes. With a `max` of its own, it need be no path. */
static bool parse_path(const Field *field, Spec *spec, const char *text, Error **err)
{
    int max = field->max ? (int)field->max : PATH_MAX - 1;

    if (*text && strlen(text) <= (size_t)max)
        return set_string(field, spec, text, err);
    fail(err, ERROR_INVALID, "the %s is empty or too long", field->max ? "value" : "path");
    return error_remedy(err, "give 1 to %d bytes", max);
}

static json_t *text_to_json(const Field *field, const Spec *spec)
{
    return json_bytes(SLOT(char *, spec, field));
}

static void clear_text(void *slot)
{
    g_clear_pointer((char **)slot, g_free);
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

static bool parse_hosts(const Field *field, Spec *spec, const char *text, Error **err)
{
    spec->has_hosts = true;
    return parse_count(field, spec, text, err);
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

static bool parse_bytes(const Field *field, Spec *spec, const char *text, Error **err)
{
    if (!parse_size(text, &SLOT(int64_t, spec, field), err))
        return false;
    if (SLOT(int64_t, spec, field) > 0)
        return true;
    fail(err, ERROR_INVALID, "the size is zero");
    return error_remedy(err, "give one such as 16G, or leave the option out");
}

static json_t *bytes_to_json(const Field *field, const Spec *spec)
{
    return SLOT(int64_t, spec, field) ? count_to_json(field, spec) : json_null();
}

static bool parse_list(const Field *field, Spec *spec, const char *text, Error **err)
{
    GStrv *list = &SLOT(GStrv, spec, field);

    if (*list && g_strv_length(*list) >= field->max) {
        fail(err, ERROR_TOO_LARGE, "given too many times");
        return error_remedy(err, "give at most %d", (int)field->max);
    }
    if (field->check && !field->check(text, err))
        return false;
    strv_append(list, text);
    return true;
}

/* Several may be given at once, with commas. */
static bool parse_names(const Field *field, Spec *spec, const char *text, Error **err)
{
    g_auto(GStrv) names = g_strsplit(text, ",", 0);

    if (!*names)
        return parse_list(field, spec, text, err);
    for (char **name = names; *name; name++)
        if (!parse_list(field, spec, g_strstrip(*name), err))
            return false;
    return true;
}

static json_t *list_to_json(const Field *field, const Spec *spec)
{
    return json_bytes_list(SLOT(const char *const *, spec, field));
}

static void clear_list(void *slot)
{
    g_clear_pointer((GStrv *)slot, g_strfreev);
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

static bool is_gpu_model(const char *text)
{
    size_t len = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS " _-.+");

    return g_ascii_isalnum(*text) && !text[len] && len <= SPEC_MAX_GPU_MODEL;
}

static bool refuse_gpus(const char *text, Error **err)
{
    g_autofree char *one = g_strconcat(text, ":1", NULL);
    g_autofree char *quoted = text_quote(one);

    fail(err, ERROR_INVALID, "'%s' is not a number of GPUs", text);
    if (is_gpu_model(text) && strpbrk(text, G_CSET_a_2_z G_CSET_A_2_Z))
        return error_remedy(err, "if it is a model, add how many, as in %s", quoted);
    return error_remedy(err, "give N, all, MODEL:N or MODEL:all, as in 2, 0.5 or A100:2");
}

/* [MODEL:]N or [MODEL:]all, in place of all that was said of GPUs before. */
static bool parse_gpus(const Field *field G_GNUC_UNUSED, Spec *spec, const char *text, Error **err)
{
    const char *colon = strrchr(text, ':');
    const char *count = colon ? colon + 1 : text;
    g_autofree char *model = colon ? g_strstrip(g_strndup(text, colon - text)) : NULL;
    bool is_all = g_str_equal(count, "all");
    int64_t amount = AMOUNT_ONE;

    if (!is_all && !parse_amount(count, &amount, NULL))
        return refuse_gpus(text, err);
    if (model && !is_gpu_model(model)) {
        fail(err, ERROR_INVALID, "'%s' cannot name a model of GPU", model);
        return error_remedy(err, "use up to %d letters, digits, spaces and _-.+, as in A100:2",
                            SPEC_MAX_GPU_MODEL);
    }
    if (!resources_parse(spec->resources, "gpu", is_all ? "1" : count, err))
        return false;
    g_free(spec->gpu_model);
    spec->gpu_model = amount > 0 ? g_steal_pointer(&model) : NULL;
    spec->all_gpus = is_all;
    return true;
}

/* A number wherever that says it all, which is what scripts compute with. */
static json_t *gpus_to_json(const Field *field, const Spec *spec)
{
    if (!spec->gpu_model && !spec->all_gpus)
        return resource_to_json(field, spec);

    g_autofree char *amount = format_amount(resources_get(spec->resources, field->resource));
    const char *count = spec->all_gpus ? "all" : amount;

    return spec->gpu_model ? json_sprintf("%s:%s", spec->gpu_model, count) : json_string(count);
}

const FieldType type_text = {parse_text, text_to_json, JSON_STRING, clear_text};
const FieldType type_script = {parse_script, text_to_json, JSON_STRING, clear_text};
const FieldType type_path = {parse_path, text_to_json, JSON_STRING, clear_text};
const FieldType type_size = {parse_bytes, bytes_to_json, JSON_STRING, NULL};
const FieldType type_switch = {parse_switch, switch_to_json, JSON_STRING, NULL};
const FieldType type_hosts = {parse_hosts, count_to_json, JSON_STRING, NULL};
const FieldType type_count = {parse_count, count_to_json, JSON_STRING, NULL};
const FieldType type_duration = {parse_time, time_to_json, JSON_STRING, NULL};
const FieldType type_list = {parse_list, list_to_json, JSON_ARRAY, clear_list};
const FieldType type_names = {parse_names, list_to_json, JSON_ARRAY, clear_list};
const FieldType type_variables = {parse_variable, variables_to_json, JSON_OBJECT, clear_list};
const FieldType type_resource = {parse_resource, resource_to_json, JSON_STRING, NULL};
const FieldType type_gpus = {parse_gpus, gpus_to_json, JSON_STRING, NULL};
