#include "job/patch.h"

#include "job/fields.h"

static bool is_map(const char *name)
{
    const Field *field = field_find(name, NULL);

    return field && field->type->shape == JSON_OBJECT;
}

static void merge_map(json_t *map, const json_t *patch)
{
    json_for_member(key, value, patch) {
        if (json_is_null(value))
            json_object_del(map, key);
        else
            json_object_set(map, key, value);
    }
}

/* A name is a secret or a variable, whichever it was last given as. */
static void merge_secrets(json_t *fields, const json_t *patch)
{
    const json_t *added = json_object_get(patch, "secret");
    g_autoptr(json_t) names = json_object();
    json_t *secrets = json_array();

    json_for_item(name, json_is_null(added) ? NULL : json_object_get(fields, "secret"))
        if (!json_has(json_object_get(patch, "env"), json_string_value(name)))
            json_object_set(names, json_string_value(name), name);
    json_for_item(name, added) {
        if (json_object_set(names, json_string_value(name), name) == 0)
            json_object_del(json_object_get(fields, "env"), json_string_value(name));
        else
            json_array_append(secrets, name);
    }
    json_for_member(key, name, names)
        json_array_append(secrets, name);
    json_object_set_new(fields, "secret", secrets);
}

static void forget_derived(json_t *fields, const Spec *spec, const json_t *patch)
{
    g_autofree char *name = spec_derive_name(spec);

    if (json_has(patch, "command") && g_strcmp0(name, spec->name) == 0)
        json_object_del(fields, "name");
    if (json_is_array(json_object_get(patch, "command")))
        json_object_del(fields, "shell");
    if (json_has(patch, "tpu") || json_has(patch, "roles") || json_has(patch, "node") ||
        (json_has(patch, "pool") && spec->hosts == 1))
        json_object_del(fields, "hosts");
    if (json_has(patch, "tpu"))
        json_object_del(fields, "tpus");
}

Spec *spec_patch(const Spec *spec, const json_t *patch, Error **err)
{
    g_autoptr(json_t) fields = spec_to_json(spec);

    if (patch && !json_is_object(patch)) {
        fail(err, ERROR_INVALID, "spec: expected an object with the fields that change");
        return NULL;
    }
    forget_derived(fields, spec, patch);
    merge_secrets(fields, patch);
    json_for_member(name, value, patch) {
        if (json_is_object(value) && is_map(name))
            merge_map(json_object_get(fields, name), value);
        else if (!json_is_array(value) || !g_str_equal(name, "secret"))
            json_object_set(fields, name, value);
    }
    return spec_from_json(fields, err);
}

json_t *spec_json_diff(const json_t *before, const json_t *after)
{
    json_t *patch = json_object();

    json_for_member(name, value, before)
        if (!json_has(after, name))
            json_object_set_new(patch, name, json_null());
    json_for_member(name, value, after)
        if (!json_equal(value, json_object_get(before, name)))
            json_object_set(patch, name, value);
    return patch;
}
