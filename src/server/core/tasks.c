#include "server/core/tasks.h"

#include "server/core/prerequisites.h"
#include "server/core/users.h"

Task server_task(const Server *server, TaskKind kind, uid_t uid)
{
    const QueueUser *user = user_of(server, uid);

    return (Task){.kind = kind,
                  .user = user->uid,
                  .is_shared = user->uid != geteuid(),
                  .engine = &engine_local,
                  .pool = server->config->local->settings,
                  .abilities = server->abilities,
                  .tpu_vm = server->tpu_vm,
                  .state_dir = user->state_dir,
                  .queue = server->home->state_dir};
}

JobTask job_task_new(const Server *server, TaskKind kind, const Job *job, int attempt)
{
    const PoolConfig *pool = pools_of_job(server->config, job);
    JobTask task = server_task(server, kind, job->owner);

    if (pool) {
        task.engine = pool->engine;
        task.pool = pool->settings;
        task.pool.snapshot_limit = server->config->local->settings.snapshot_limit;
    }
    if (task.engine->is_remote)
        task.tpu_vm = NULL;
    task.job_id = job->id;
    task.attempt = attempt;
    task.job_dir = job_results(job, task.state_dir);
    task.submitted_ms = job->submitted_ms;
    task.spec = job->spec;
    task.sweep = job->sweep;
    task.values = job->values;
    return task;
}

void job_task_add_staged(JobTask *task, const Staged *staged)
{
    task->staged = *staged;
    if (task->nodes && staged->handle)
        task->staged.handle = handle_with_nodes(staged->handle, task->nodes);
    if (staged->job_dir) {
        g_free(task->job_dir);
        task->job_dir = g_strdup(staged->job_dir);
    }
}

void job_task_clear(JobTask *task)
{
    g_free(task->job_dir);
    g_clear_pointer(&task->origin, origin_free);
    g_clear_pointer(&task->prerequisites, json_decref);
    g_clear_pointer(&task->inventory, inventory_free);
    g_clear_pointer(&task->counted, inventory_free);
    if (task->nodes)
        json_decref(task->staged.handle);
    g_clear_pointer(&task->nodes, g_ptr_array_unref);
}

/* Fills in those two of a Task or a Node. */
static void describe_machine(const Allocator *allocator, Inventory *inventory, Inventory *counted)
{
    const Capacity *cpu = allocator_capacity(allocator, "cpu");

    for (size_t i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        const Capacity *capacity = allocator_capacity(allocator, device_resources[i]);

        inventory_copy_resource(capacity && capacity->configured ? counted : inventory,
                                allocator->inventory, device_resources[i]);
        if (capacity)
            resources_set(inventory->counts, capacity->name, capacity->total);
    }
    if (cpu)
        resources_set(inventory->counts, "cpu",
                      MIN(cpu->total, resources_get(allocator->inventory->counts, "cpu")));
    /* They come and go. */
    inventory_forget_holders(inventory);
    inventory_forget_holders(counted);
}

static GPtrArray *list_nodes(const HostPool *pool, const Assignment *given)
{
    GPtrArray *nodes = nodes_new();
    guint ranks = g_strv_length(given->hosts);
    guint each = g_strv_length(given->devices) / ranks;

    for (guint rank = 0; rank < ranks; rank++) {
        const PoolHost *host = host_pool_find(pool, given->hosts[rank]);
        Node *node = node_new(host->node->name, host->node->ssh);

        node->address = g_strdup(host->node->address);
        node->tpu_vm = json_incref(host->node->tpu_vm);
        node->devices = devices_of_rank(given->devices, each, rank);
        node->inventory = inventory_new();
        node->counted = inventory_new();
        describe_machine(host->allocator, node->inventory, node->counted);
        g_ptr_array_add(nodes, node);
    }
    return nodes;
}

void job_task_add_devices(JobTask *task, const Allocator *allocator, const Resources *need,
                          const Assignment *given)
{
    task->inventory = inventory_new();
    task->counted = inventory_new();
    if (given->hosts) {
        task->nodes = list_nodes(allocator_hosts(allocator, pool_of_need(need)), given);
        return;
    }
    task->devices = given->devices;
    if (!task->engine->is_remote)
        describe_machine(allocator, task->inventory, task->counted);
}

bool job_task_load(JobTask *task, Store *store, Job *job, Error **err)
{
    task->origin = store_load_origin(store, job->id, err);
    if (task->origin)
        g_clear_pointer(&task->origin->code.patch, g_free);
    return task->origin && store_load_env(store, job, err) &&
           ((task->kind != TASK_RUN && task->kind != TASK_ADOPT) ||
            prerequisites_add(task, store, job, err));
}

bool cloud_lookup_begin(Server *server, const CloudLookup *lookup, const PoolConfig *pool,
                        Origin *origin, WorkerReply *callback, void *data, Error **err)
{
    g_autoptr(json_t) question =
        json_pack("{s:s, s:s*, s:s*, s:s*}", "verb", lookup->verb, "name", lookup->name, "project",
                  lookup->project, "zone", lookup->zone);
    Task task = server_task(server, TASK_CLOUD, lookup->asker);

    if (pool)
        task.pool.cloud = pool->settings.cloud;
    task.job_id = lookup->job_id;
    task.origin = origin;
    task.question = question;
    return workers_ask(server->workers, &task, NULL, callback, data, err);
}
