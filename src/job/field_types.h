/* A row of the table in job/fields.c, and the kinds of value that it may have. */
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
    void (*clear)(void *slot); /* frees a text or a list, and leaves it unset; otherwise NULL */
} FieldType;

/* By whom an option is honoured. Any other engine refuses a job that gives it. */
typedef enum {
    BY_LOCAL = 1 << 0,
    BY_KUBERNETES = 1 << 1,
    BY_SLURM = 1 << 2,
    BY_RAY = 1 << 3,
    BY_SSH = 1 << 4,
    BY_ENGINES = BY_LOCAL | BY_KUBERNETES | BY_SLURM | BY_RAY | BY_SSH,
    /* A container option needs this as well, on a pool whose runtime is Apptainer. */
    BY_APPTAINER = 1 << 5,
    BY_ALL = BY_ENGINES | BY_APPTAINER,
} EngineSet;

/* What to tell a user who gives an option on one of these. */
typedef struct {
    EngineSet engines;
    const char *remedy;
} Alternative;

struct Field {
    const char *name;       /* in JSON; the flag has dashes for its underscores */
    const char *value_name; /* in help; NULL for a flag that takes no value */
    const char *group;
    const char *help;
    const FieldType *type;
    EngineSet engines;           /* that honour it */
    bool takes_flags;            /* its value may start with two dashes */
    Alternative alternatives[4]; /* for those that do not honour it */
    size_t offset;
    /* For the types that need them. */
    const char *resource;
    const char *const *choices;
    bool (*check)(const char *text, Error **err);
    int64_t min; /* for text, -1 lets it be empty */
    int64_t max;
};

extern const FieldType type_text, type_script, type_path, type_size, type_switch, type_count,
    type_hosts, type_duration, type_list, type_names, type_variables, type_resource, type_gpus;
