/* What a machine has, as a worker found it. The daemon itself touches no device. */
#pragma once

#include "job/resources.h"

typedef struct {
    char *resource; /* "gpu", "tpu" or "ipu" */
    char *kind;     /* the code that knows it: "nvidia", "amd", "tpu" or "ipu" */
    char *id;       /* unique on the machine, and the same after a reboot */
    char *model;
    int index;    /* its number within its resource */
    bool aligned; /* given out only in aligned blocks of 1, 2, 4 or 8, or all together */
    GStrv nodes;  /* its files in /dev */
    char *holder; /* a process that is using it, in words, or NULL */
} Device;

typedef struct {
    Resources *counts;  /* cpu and memory */
    GPtrArray *devices; /* of Device, in the order of their indexes */
    json_t *problems;   /* by resource: why some of its devices could not be found */
} Inventory;

Inventory *inventory_new(void);
void inventory_free(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_free)

/* The inventory owns the result. */
Device *inventory_add(Inventory *inventory, const char *resource, const char *kind, const char *id,
                      const char *model, int index);
void inventory_add_problem(Inventory *inventory, const char *resource, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
const Device *inventory_find(const Inventory *inventory, const char *id);
/* Counts the devices of one resource. */
guint inventory_count(const Inventory *inventory, const char *resource);

json_t *inventory_to_json(const Inventory *inventory);
/* Reads what inventory_to_json() wrote. NULL gives an empty inventory. */
Inventory *inventory_from_json(const json_t *object);
