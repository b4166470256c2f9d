/* The schema knows shapes, choices and ranges. What a value means is for the reader to check. */
#include <string.h>

#include "job/fields.h"
#include "job/file/job_file.h"

/* Whatever YAML takes a value for, chipq has it as it was typed. */
#define WORD "string", "number", "boolean", "null"

static json_t *word(void)
{
    return json_pack("{s:[s, s, s, s]}", "type", WORD);
}

static json_t *word_or_list(void)
{
    return json_pack("{s:[s, s, s, s, s], s:{s:s}}", "type", WORD, "array", "items", "$ref",
                     "#/definitions/word");
}

static json_t *pairs(void)
{
    json_t *schema = word_or_list();

    json_array_append_new(json_object_get(schema, "type"), json_string("object"));
    json_object_set(schema, "additionalProperties", json_object_get(schema, "items"));
    return schema;
}

static json_t *sweep(void)
{
    return json_pack("{s:[s, s, s, s], s:{s:s}, s:o}", "type", "string", "object", "array", "null",
                     "items", "$ref", "#/properties/sweep", "additionalProperties", word_or_list());
}

static json_t *count(const Field *field)
{
    return json_pack("{s:[s, s, s], s:I, s:I, s:s}", "type", "integer", "string", "null", "minimum",
                     (json_int_t)field->min, "maximum", (json_int_t)field->max, "pattern",
                     "^[-+]?[0-9]+$");
}

static json_t *quantity(const char *pattern)
{
    return json_pack("{s:[s, s, s], s:i, s:s}", "type", "number", "string", "null", "minimum", 0,
                     "pattern", pattern);
}

static json_t *on_or_off(void)
{
    return json_pack("{s:[s, s, s], s:s}", "type", "boolean", "string", "null", "pattern",
                     "^([Yy](es|ES)?|[Nn][Oo]?|[Oo](n|N|ff|FF)|[Tt]rue|TRUE|[Ff]alse|FALSE)$");
}

static json_t *choice(const Field *field)
{
    json_t *choices = json_bytes_list(field->choices);

    json_array_append_new(choices, json_null());
    return json_pack("{s:o}", "enum", choices);
}

static json_t *schema_of(const Field *field)
{
    const FieldType *type = field->type;

    if (g_str_equal(field->name, "sweep"))
        return sweep();
    if (type->shape == JSON_OBJECT)
        return pairs();
    if (type->shape == JSON_ARRAY || type == &type_script)
        return word_or_list();
    if (type == &type_count || type == &type_hosts)
        return count(field);
    if (type == &type_resource || type == &type_size || type == &type_duration)
        return quantity("^[0-9.]");
    if (type == &type_gpus)
        return quantity("^([^:]+:)?([0-9.]|all$)");
    if (type == &type_switch)
        return on_or_off();
    return field->choices ? choice(field) : word();
}

static void add_property(json_t *properties, const char *name, const char *help, json_t *schema)
{
    const char *repeatable = g_strrstr(help, "; may be repeated");
    json_t *property = json_pack("{s:s%}", "description", help,
                                 repeatable ? (size_t)(repeatable - help) : strlen(help));

    json_object_update_new(property, schema);
    json_object_set_new(properties, name, property);
}

json_t *job_file_schema(void)
{
    json_t *properties = json_object();

    add_property(properties, "command",
                 "A list of exact words, or a script to run under bash -e, or else sh -e",
                 word_or_list());
    for (const Field *field = job_fields; field->name; field++)
        add_property(properties, field->name, field->help, schema_of(field));
    return json_pack("{s:s, s:s, s:s, s:o, s:{s:b}, s:b, s:{s:o}}", "$schema",
                     "http://json-schema.org/draft-07/schema#", "title", "A chipq job", "type",
                     "object", "properties", properties, "patternProperties",
                     "^(x-|\\.|\\$schema$)", true, "additionalProperties", false, "definitions",
                     "word", word());
}
