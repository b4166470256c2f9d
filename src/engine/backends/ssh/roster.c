#include "engine/backends/ssh/roster.h"

#include "engine/backends/ssh/slice.h"

GPtrArray *roster_list(const Task *task, Error **err)
{
    if (task->pool.cluster.tpu_name)
        return slice_list(task, err);

    GPtrArray *nodes = nodes_new();

    for (char **host = task->pool.cluster.hosts; host && *host; host++) {
        g_autofree char *name = node_name_in(*host);

        g_ptr_array_add(nodes, node_new(name, (char *[]){*host, NULL}));
    }
    return nodes;
}
