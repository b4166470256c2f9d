/* A machine of a pool whose hosts chipq gives out itself, as it does on an ssh pool. */
#pragma once

#include "job/inventory.h"

enum {
    /* The largest TPU slice, a v5p-12288, has 1,536 hosts. */
    POOL_MAX_NODES = 2048
};

typedef struct {
    char *name; /* as users see and type it */
    GStrv ssh;  /* the arguments with which ssh reaches it: any options, and then its destination */

    /* What has been found there. A pointer is NULL while it is not known. */
    char *address;        /* at which the pool's other hosts reach it */
    char *machine;        /* equal for two names of one host */
    Inventory *inventory; /* in a task: as Task.inventory, like the next three */
    Inventory *counted;
    GStrv devices;
    json_t *tpu_vm;
    Error *trouble; /* why it cannot be used just now */
} Node;

/*
 * The name of the host in what ssh takes as a destination: HOST, USER@HOST or ssh://USER@HOST:PORT.
 * NULL for anything else, such as what ssh would take for an option.
 */
char *node_name_in(const char *destination);

Node *node_new(const char *name, char **ssh);
void node_free(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

json_t *node_to_json(const Node *node);
Node *node_from_json(const json_t *object);

/* An array that owns its nodes. */
GPtrArray *nodes_new(void);
json_t *nodes_to_json(const GPtrArray *nodes);
/* NULL gives an empty one. */
GPtrArray *nodes_from_json(const json_t *list);
/* The array may be NULL. */
Node *nodes_find(const GPtrArray *nodes, const char *name);

/*
 * A copy of a staged handle that also says where the attempt's ranks are, and how they are reached,
 * so that they are found again whatever becomes of their pool. On a slice, its `tpu` is the first
 * one's tpu_vm.
 */
json_t *handle_with_nodes(const json_t *handle, const GPtrArray *nodes);
/* Those, by rank, with their names and ssh arguments. */
GPtrArray *handle_get_nodes(const json_t *handle);
