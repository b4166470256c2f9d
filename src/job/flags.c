#include "job/flags.h"

#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/grid.h"

void flags_add(json_t *flags, const char *field, const char *text)
{
    if (!json_object_get(flags, field))
        json_object_set_new(flags, field, json_array());
    json_array_append_new(json_object_get(flags, field), json_bytes(text));
}

static bool have_same_name(const char *one, const char *other)
{
    size_t len = strcspn(one, "=");

    return len == strcspn(other, "=") && strncmp(one, other, len) == 0;
}

bool list_has_named(char **list, const char *entry)
{
    for (; list && *list; list++)
        if (have_same_name(*list, entry))
            return true;
    return false;
}

bool flags_set_variable(const json_t *flags, const char *name)
{
    g_auto(GStrv) variables = json_dup_bytes_list(json_object_get(flags, "env"));
    g_auto(GStrv) secrets = json_dup_bytes_list(json_object_get(flags, "secret"));

    return list_has_named(variables, name) || list_has_named(secrets, name);
}

void list_remove_named(char **list, const char *entry)
{
    char **kept = list;

    for (char **each = list; each && *each; each++) {
        char *item = g_steal_pointer(each);

        if (have_same_name(item, entry))
            g_free(item);
        else
            *kept++ = item;
    }
}

/* The file's axis that the item replaces, or NULL. A CSV file replaces a CSV file. */
static char **find_axis(char **axes, const char *item, const char *const *of_flags)
{
    for (char **axis = axes; axis && *axis; axis++) {
        bool is_alike = axis_path(item) ? axis_path(*axis) != NULL : have_same_name(*axis, item);

        if (g_str_equal(*axis, item) || (is_alike && !g_strv_contains(of_flags, *axis)))
            return axis;
    }
    return NULL;
}

/* An axis keeps its place, and so the members their order. */
static bool apply_sweep(const Field *field, Spec *spec, char **items, Error **err)
{
    for (char **item = items; *item; item++) {
        char **axis = find_axis(spec->sweep, *item, (const char *const *)items);

        if (axis) {
            g_free(*axis);
            *axis = g_strdup(*item);
        } else if (!field->type->parse(field, spec, *item, err)) {
            return false;
        }
    }
    return true;
}

static bool apply_field(const Field *field, Spec *spec, char **texts, Error **err)
{
    void *slot = G_STRUCT_MEMBER_P(spec, field->offset);

    if (slot == &spec->sweep && *texts)
        return apply_sweep(field, spec, texts, err);
    if (field->type->shape == JSON_ARRAY || field->type == &type_script)
        field->type->clear(slot);
    for (char **text = texts; *text; text++) {
        if (field->type == &type_variables)
            list_remove_named(*(GStrv *)slot, *text);
        if (!field->type->parse(field, spec, *text, err))
            return false;
    }
    return true;
}

/* What the file says in another way than the flags do. */
static void make_way(const json_t *flags, Spec *spec)
{
    g_auto(GStrv) secrets = json_dup_bytes_list(json_object_get(flags, "secret"));
    g_auto(GStrv) variables = json_dup_bytes_list(json_object_get(flags, "env"));

    if (json_has(flags, "tpu")) {
        spec->hosts = 1;
        resources_remove(spec->resources, "tpu");
    }
    for (char **name = secrets; name && *name; name++)
        list_remove_named(spec->env, *name);
    for (char **entry = variables; entry && *entry; entry++)
        list_remove_named(spec->secrets, *entry);
}

bool flags_apply(const json_t *flags, Spec *spec, Error **err)
{
    make_way(flags, spec);
    for (const Field *field = job_fields; field->name; field++) {
        g_auto(GStrv) texts = json_dup_bytes_list(json_object_get(flags, field->name));

        if (texts && !apply_field(field, spec, texts, err))
            return error_context(err, "%s", field->name);
    }
    return true;
}

bool flags_apply_adding_secrets(const json_t *flags, Spec *spec, Error **err)
{
    g_auto(GStrv) earlier = g_steal_pointer(&spec->secrets);
    const json_t *given = json_object_get(flags, "secret");

    if (!flags_apply(flags, spec, err))
        return false;
    /* An empty list asks for none. */
    for (char **name = given && json_array_size(given) == 0 ? NULL : earlier; name && *name; name++)
        if (!flags_set_variable(flags, *name))
            strv_append(&spec->secrets, *name);
    return true;
}

static json_t *texts_of(const Field *field, const Spec *spec)
{
    if (field->type->shape != JSON_STRING && field->type->clear)
        return json_bytes_list(G_STRUCT_MEMBER(const char *const *, spec, field->offset));

    g_autoptr(json_t) value = field->type->to_json(field, spec);
    g_autofree char *text = field_text_from_json(value);
    json_t *texts = json_array();

    if (text)
        json_array_append_new(texts, json_bytes(text));
    json_for_member(name, item, value) {
        g_autofree char *amount = field_text_from_json(item);

        json_array_append_new(texts, json_sprintf("%s=%s", name, amount));
    }
    return texts;
}

json_t *flags_from_spec(const Spec *spec, const json_t *given)
{
    json_t *flags = json_object();

    for (const Field *field = job_fields; field->name; field++)
        if (field_is_given(field, spec) || json_has(given, field->name))
            json_object_set_new(flags, field->name, texts_of(field, spec));
    return flags;
}

bool flags_unset(const json_t *flags, const char *option, Spec *spec, Error **err)
{
    g_autofree char *name = g_strdelimit(g_strdup(option + strspn(option, "-")), "-", '_');
    const Field *field = field_find(name, err);

    if (!field)
        return false;

    const FieldType *type = field->type;
    void *slot = G_STRUCT_MEMBER_P(spec, field->offset);

    if (json_has(flags, name)) {
        fail(err, ERROR_INVALID, "that option is given too");
        return error_remedy(err, "leave out one of the two");
    }
    if (type->clear) {
        type->clear(slot);
    } else if (type == &type_size) {
        *(int64_t *)slot = 0;
    } else {
        fail(err, ERROR_INVALID, "it is a number or a switch");
        return error_remedy(err, "give it another value, such as 0 or false");
    }
    return true;
}
