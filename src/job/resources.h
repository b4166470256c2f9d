/* Amounts of named resources: what a job asks for, or what a pool is said to have. */
#pragma once

#include "base/json.h"
#include "base/units.h"

enum {
    RESOURCE_NAME_SIZE = 64,
    RESOURCES_MAX = 32,
};

typedef struct {
    char name[RESOURCE_NAME_SIZE];
    int64_t amount; /* in thousandths; for "memory", of a byte */
    /* In a need, which of the discovered devices will do. */
    char model[RESOURCE_NAME_SIZE]; /* as for gpu_model_matches(); empty for any */
    uint64_t cards;                 /* a bit for each index; 0 for any */
    bool is_whole;                  /* no slice of a split card */
} Resource;

typedef struct Resources Resources;

/* What a job needs of a pool whose hosts chipq gives out. It has one rank on each. */
typedef struct {
    int64_t count;
    Resources *each;
    GStrv pinned;  /* the names of those hosts; NULL if any will do */
    char *avoided; /* the one on which its last attempt failed, or NULL */
} HostNeed;

struct Resources {
    size_t count;
    Resource *items; /* sorted by name */
    HostNeed *hosts; /* in the need of such a job, whose items are then as for any remote one */
};

Resources *resources_new(void);
Resources *resources_copy(const Resources *resources);
void resources_free(Resources *resources);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Resources, resources_free)

const Resource *resources_find(const Resources *resources, const char *name);
/* 0 if it is absent. */
int64_t resources_get(const Resources *resources, const char *name);
void resources_set(Resources *resources, const char *name, int64_t amount);
/* For one that it has. The model may be NULL, and has none of ",=:". */
void resources_restrict(Resources *resources, const char *name, const char *model, uint64_t cards,
                        bool is_whole);
void resources_remove(Resources *resources, const char *name);

/* Copies it. No name of a host has a comma or a newline. */
void resources_set_hosts(Resources *need, const HostNeed *hosts);

/* Checks the name, and reads the value as a size if that is "memory". */
bool resources_parse(Resources *resources, const char *name, const char *value, Error **err);

/* For storage. Equal resources, and only those, give equal text. */
char *resources_encode(const Resources *resources);
Resources *resources_decode(const char *text);

/* {"gpu": 2, "memory": 1073741824} */
json_t *resources_to_json(const Resources *resources);

/* For people: "2", or "1.5G" of memory. */
char *resource_format(const char *name, int64_t amount);

/* Splits NAME=VALUE at the first '=', returning the name. `form` is shown if there is none. */
char *assignment_split(const char *text, const char **value, const char *form, Error **err);
