#include "server/core/tasks.h"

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
                  .state_dir = user->state_dir};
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

void job_task_clear(JobTask *task)
{
    g_free(task->job_dir);
    g_clear_pointer(&task->origin, origin_free);
    g_clear_pointer(&task->inventory, inventory_free);
    g_clear_pointer(&task->counted, inventory_free);
    g_clear_pointer(&task->nodes, g_ptr_array_unref);
}

void job_task_add_devices(JobTask *task, const Server *server, const Allocator *allocator,
                          GStrv devices)
{
    const Capacity *cpu = allocator_capacity(allocator, "cpu");

    task->inventory = inventory_new();
    task->counted = inventory_new();
    task->devices = devices;
    for (size_t i = 0; !task->engine->is_remote && i < DEVICE_RESOURCE_COUNT; i++) {
        const Capacity *capacity = allocator_capacity(allocator, device_resources[i]);

        inventory_copy_resource(capacity && capacity->configured ? task->counted : task->inventory,
                                server->inventory, device_resources[i]);
        if (capacity)
            resources_set(task->inventory->counts, capacity->name, capacity->total);
    }
    if (cpu && !task->engine->is_remote)
        resources_set(task->inventory->counts, "cpu",
                      MIN(cpu->total, resources_get(server->inventory->counts, "cpu")));
    /* They come and go. */
    inventory_forget_holders(task->inventory);
    inventory_forget_holders(task->counted);
}

bool job_task_load(JobTask *task, Store *store, Job *job, Error **err)
{
    task->origin = store_load_origin(store, job->id, err);
    return task->origin && store_load_env(store, job, err);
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
