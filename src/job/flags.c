#include "job/flags.h"

#include <string.h>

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

static void remove_named(char **list, const char *entry)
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

    if (slot == &spec->sweep)
        return apply_sweep(field, spec, texts, err);
    if (field->type->shape == JSON_ARRAY || field->type == &type_script)
        field->type->clear(slot);
    for (char **text = texts; *text; text++) {
        if (field->type == &type_variables)
            remove_named(*(GStrv *)slot, *text);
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
        remove_named(spec->env, *name);
    for (char **entry = variables; entry && *entry; entry++)
        remove_named(spec->secrets, *entry);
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
