#include "engine/backends/ssh/roster.h"

GPtrArray *roster_list(const Task *task, Error **err G_GNUC_UNUSED)
{
    GPtrArray *nodes = nodes_new();

    for (char **host = task->pool.cluster.hosts; host && *host; host++)
        g_ptr_array_add(nodes, node_new(*host, (char *[]){*host, NULL}));
    return nodes;
}
