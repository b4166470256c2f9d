/* The one table of a job's fields. It drives flags, JSON and help: a new field is one row. */
#pragma once

#include "job/spec.h"

typedef struct Field Field;

/* How a kind of value is read and written. */
typedef struct {
    /* Sets the field from text, or adds to it if it takes several values. */
    bool (*parse)(const Field *field, Spec *spec, const char *text, Error **err);
    json_t *(*to_json)(const Field *field, const Spec *spec);
    /* In JSON: JSON_ARRAY, JSON_OBJECT for NAME=VALUE pairs, or JSON_STRING for one value. */
    json_type shape;
} FieldType;

struct Field {
    const char *name;       /* in JSON; the flag has dashes for its underscores */
    const char *value_name; /* in help; NULL for a flag that takes no value */
    const char *group;
    const char *help;
    const FieldType *type;
    size_t offset;
    /* For the types that need them. */
    const char *resource;
    const char *const *choices;
    int64_t min;
    int64_t max;
};

/* Ends with a row that has no name. */
extern const Field job_fields[];

/* Every field and "command", which is a list, or a string for a shell. Unset fields are null. */
json_t *spec_to_json(const Spec *spec);
/* Takes values as spec_to_json() writes them, or as text: 7200 or "2h". */
Spec *spec_from_json(const json_t *object, Error **err);

/* A JSON string, number or boolean as the text that a flag would carry; otherwise NULL. */
char *field_text_from_json(const json_t *value);
