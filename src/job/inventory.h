/* What a machine has, as workers found it. The daemon itself touches no device. */
#pragma once

#include "job/resources.h"

enum {
    /* Of one resource. Any more are not used. */
    MAX_DEVICES = 64,
    NO_SLICE = -1,
    DEVICE_RESOURCE_COUNT = 3,
};

/* The resources whose devices are discovered, in the order in which an inventory has them. */
extern const char *const device_resources[DEVICE_RESOURCE_COUNT];
/* The position in that list, or -1. The name may be NULL. */
int device_resource_index(const char *name);

typedef struct {
    char *resource; /* one of device_resources */
    char *kind;     /* the code that knows it: "nvidia", "amd", "tpu" or "ipu" */
    char *id;       /* unique on the machine, and the same after a reboot */
    char *model;
    int index;       /* its card's number, as the vendor's tool has it */
    int slice;       /* its number on a card that MIG has split, or NO_SLICE */
    char *card_id;   /* of that card, or NULL */
    int ordinal;     /* its number to the vendor's runtime, which counts what it can open */
    bool goes_by_id; /* a job is told its id, which is safer than that number */
    bool aligned;    /* given out only in aligned blocks of 1, 2, 4 or 8, or all together */
    GStrv nodes;     /* its files in /dev */
    char *cpus;      /* the cores that are near it, as in "0-15,32-47"; or NULL */
    /* How well it is connected to the card of each index. More is better, and 0 is unknown. */
    uint8_t links[MAX_DEVICES];
    char *holder;          /* a process that is using it, in words, or NULL */
    int64_t held_since_ms; /* when the server first saw it have a holder; it is not sent */
} Device;

typedef struct {
    Resources *counts;  /* cpu and memory */
    GPtrArray *devices; /* of Device, by resource and then in the order of their indexes */
    /* These are objects, by resource. */
    json_t *kinds;    /* whose devices the machine has, also if none of them can be used */
    json_t *problems; /* why some of its devices could not be found */
    json_t *unloaded; /* true where the problem is a library without its driver */
    json_t *notes;    /* why some of its devices are left out on purpose */
} Inventory;

Inventory *inventory_new(void);
void inventory_free(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_free)

/* The inventory owns the result, whose ordinal is its index. */
Device *inventory_add(Inventory *inventory, const char *resource, const char *kind, const char *id,
                      const char *model, int index);
/* Adds to what is already said of that resource. */
void inventory_add_problem(Inventory *inventory, const char *resource, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Replaces all that it has of that resource with a copy of what the other has. */
void inventory_copy_resource(Inventory *inventory, const Inventory *other, const char *resource);
void inventory_forget_holders(Inventory *inventory);
/* Sets each held_since_ms, from the inventory that it replaces, which may be NULL. */
void inventory_date_holders(Inventory *inventory, const Inventory *earlier, int64_t now_ms);

const Device *inventory_find(const Inventory *inventory, const char *id);
/* Counts the devices of one resource. */
guint inventory_count(const Inventory *inventory, const char *resource);
/* "2 x NVIDIA A100-SXM4-80GB, 1 x Tesla T4" */
char *inventory_list_models(const Inventory *inventory, const char *resource);
/* Its problem or its note: why the machine may have more of it than are listed. Or NULL. */
const char *inventory_why_fewer(const Inventory *inventory, const char *resource);

/* "2", or "2:1" for a slice. */
char *device_number(const Device *device);

json_t *inventory_to_json(const Inventory *inventory);
/* Reads what inventory_to_json() wrote. NULL gives an empty inventory. */
Inventory *inventory_from_json(const json_t *object);
