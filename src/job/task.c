#include "job/task.h"

#include "job/fields.h"
#include "proto/version.h"

static const Member pool_members[] = {
    {MEMBER(PoolSettings, gather_ms)},
    {MEMBER(PoolSettings, lease_ms)},
    {MEMBER(PoolSettings, cgroups)},
    {MEMBER(PoolSettings, container_runtime)},
    {MEMBER(PoolSettings, snapshot_limit)},
    {MEMBER(PoolSettings, log_limit)},
    {MEMBER(PoolSettings, cluster.kubectl)},
    {MEMBER(PoolSettings, cluster.context)},
    {MEMBER(PoolSettings, cluster.namespace)},
    {MEMBER(PoolSettings, cluster.service_account)},
    {MEMBER(PoolSettings, cluster.kueue_queue)},
    {MEMBER(PoolSettings, cluster.slice_label)},
    {MEMBER(PoolSettings, cluster.pod_patch)},
    {MEMBER(PoolSettings, cluster.placement_ms)},
    {MEMBER(PoolSettings, cluster.linger_ms)},
    {MEMBER(PoolSettings, cluster.results_limit)},
    {MEMBER(PoolSettings, cluster.keep_results_ms)},
    {MEMBER(PoolSettings, cluster.partition)},
    {MEMBER(PoolSettings, cluster.account)},
    {MEMBER(PoolSettings, cluster.qos)},
    {MEMBER(PoolSettings, cluster.constraint)},
    {MEMBER(PoolSettings, cluster.sbatch_args), .is_always_written = true},
    {MEMBER(PoolSettings, cluster.address)},
    {MEMBER(PoolSettings, cluster.token_file)},
    {MEMBER(PoolSettings, cluster.python)},
    {MEMBER(PoolSettings, cluster.scratch_dir)},
    {MEMBER(PoolSettings, cluster.hosts)},
    {MEMBER(PoolSettings, cluster.tpu_name)},
    {MEMBER(PoolSettings, cluster.connect)},
    {MEMBER(PoolSettings, cloud.project)},
    {MEMBER(PoolSettings, cloud.zone)},
    {MEMBER(PoolSettings, cloud.recover)},
    {MEMBER(PoolSettings, cloud.poll_ms)},
    {0},
};

const Member staged_members[] = {
    {MEMBER(Staged, job_dir)},
    {MEMBER(Staged, caveat)},
    {MEMBER(Staged, container_us)},
    {MEMBER(Staged, handle)},
    {MEMBER(Staged, container.runtime.command)},
    {MEMBER(Staged, container.runtime.is_podman)},
    {MEMBER(Staged, container.runtime.is_rootless)},
    {MEMBER(Staged, container.runtime.takes_cdi)},
    {MEMBER(Staged, container.runtime.has_apparmor)},
    {MEMBER(Staged, container.runtime.uses_crun)},
    {MEMBER(Staged, container.runtime.has_passwd_flag)},
    {MEMBER(Staged, container.runtime.defaults)},
    {MEMBER(Staged, container.runtime.oom_file)},
    {MEMBER(Staged, container.runtime.image_index)},
    {MEMBER(Staged, container.image.id)},
    {MEMBER(Staged, container.image.entrypoint)},
    {MEMBER(Staged, container.image.cmd)},
    {MEMBER(Staged, container.image.user)},
    {MEMBER(Staged, container.image.sets_home)},
    {MEMBER(Staged, container.image.uses_root_home)},
    {MEMBER(Staged, container.user.name)},
    {MEMBER(Staged, container.user.uid)},
    {MEMBER(Staged, container.user.gid)},
    {MEMBER(Staged, container.user.groups)},
    {0},
};

void staged_clear(Staged *staged)
{
    container_facts_clear(&staged->container);
    message_clear(staged_members, staged);
}

/* Those that have a type of their own follow below. */
static const Member task_members[] = {
    {MEMBER(Task, kind)},
    {MEMBER(Task, abilities)},
    {MEMBER(Task, is_shared)},
    {MEMBER(Task, state_dir)},
    {MEMBER(Task, queue)},
    {MEMBER(Task, job_id)},
    {MEMBER(Task, submitted_ms)},
    {MEMBER(Task, attempt)},
    {MEMBER(Task, has_begun)},
    {MEMBER(Task, job_dir)},
    {MEMBER(Task, sweep)},
    {MEMBER(Task, values)},
    {MEMBER(Task, handle)},
    {MEMBER(Task, question)},
    {MEMBER(Task, prerequisites)},
    {MEMBER(Task, tpu)},
    {MEMBER(Task, tpu_vm)},
    {MEMBER(Task, devices), .is_always_written = true},
    {MEMBER(Task, guesses_devices)},
    {MEMBER(Task, variables), .is_always_written = true},
    {MEMBER(Task, sources)},
    {0},
};

void pool_settings_clear(PoolSettings *settings)
{
    message_clear(pool_members, settings);
}

void task_free(Task *task)
{
    message_clear(task_members, task);
    pool_settings_clear(&task->pool);
    staged_clear(&task->staged);
    g_clear_pointer(&task->spec, spec_free);
    g_clear_pointer(&task->origin, origin_free);
    g_clear_pointer(&task->inventory, inventory_free);
    g_clear_pointer(&task->counted, inventory_free);
    g_clear_pointer(&task->nodes, g_ptr_array_unref);
    g_free(task);
}

json_t *task_to_json(const Task *task)
{
    json_t *object = message_to_json(task_members, task);

    json_object_set_new(object, "version", json_integer(INTERNAL_VERSION));
    json_object_set_new(object, "engine", json_string(task->engine->name));
    json_object_set_new(object, "pool", message_to_json(pool_members, &task->pool));
    json_object_set_new(object, "staged", message_to_json(staged_members, &task->staged));
    if (task->spec)
        json_object_set_new(object, "spec", spec_to_brief_json(task->spec));
    if (task->origin)
        json_object_set_new(object, "origin", origin_to_json(task->origin));
    if (task->inventory)
        json_object_set_new(object, "inventory", inventory_to_json(task->inventory));
    if (task->counted)
        json_object_set_new(object, "counted", inventory_to_json(task->counted));
    if (task->nodes)
        json_object_set_new(object, "nodes", nodes_to_json(task->nodes));
    return object;
}

Task *task_from_json(const json_t *object, Error **err)
{
    g_autoptr(Task) task = g_new0(Task, 1);
    const json_t *spec = json_object_get(object, "spec");
    const json_t *origin = json_object_get(object, "origin");

    message_from_json(task_members, task, object);
    message_from_json(pool_members, &task->pool, json_object_get(object, "pool"));
    message_from_json(staged_members, &task->staged, json_object_get(object, "staged"));
    task->engine = engine_kind_find(json_get_string(object, "engine"));
    task->inventory = inventory_from_json(json_object_get(object, "inventory"));
    task->counted = inventory_from_json(json_object_get(object, "counted"));
    if (json_has(object, "nodes"))
        task->nodes = nodes_from_json(json_object_get(object, "nodes"));
    if ((spec && !(task->spec = spec_from_json(spec, err))) ||
        (origin && !(task->origin = origin_from_json(origin, err))))
        return NULL;
    return g_steal_pointer(&task);
}
