#include "launch/cores.h"

#include <sched.h>
#include <string.h>

/* In thousandths; 0 if it is not known. The task's counts are the pool's totals. */
static int64_t find_part(const Task *task)
{
    const Resources *totals = task->inventory->counts;
    int64_t part = resources_get(task->spec->resources, "cpu");

    if (part > 0)
        return part;
    for (size_t i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        int64_t asked = resources_get(task->spec->resources, device_resources[i]);
        int64_t total = resources_get(totals, device_resources[i]);

        if (asked > 0 && total > 0)
            part = MAX(part, (int64_t)((double)resources_get(totals, "cpu") * (double)asked /
                                       (double)total));
    }
    return part;
}

/* Or each process, usually one for each GPU, would start a thread on every core. */
static void limit_threads(const Task *task, int64_t part, LaunchSpec *launch)
{
    const Spec *spec = task->spec;
    int64_t gpus = resources_get(spec->resources, "gpu");
    bool has_machine = !resources_get(spec->resources, "cpu") &&
                       part >= resources_get(task->inventory->counts, "cpu");
    g_autofree char *threads =
        g_strdup_printf("%" G_GINT64_FORMAT, MAX(part / MAX(gpus, AMOUNT_ONE), 1));

    if (part > 0 && !has_machine &&
        (spec->container.image || !g_environ_getenv(task->origin->env, "OMP_NUM_THREADS")))
        launch_change_env(launch, ENV_FILL_IF_UNSET, "OMP_NUM_THREADS", threads);
}

/* As in "0-15,32-47". */
static void add_cores(cpu_set_t *cores, char *list)
{
    while (g_ascii_isdigit(*list)) {
        uint64_t first = g_ascii_strtoull(list, &list, 10);
        uint64_t last = *list == '-' ? g_ascii_strtoull(list + 1, &list, 10) : first;

        for (uint64_t core = first; core <= last && core < CPU_SETSIZE; core++)
            CPU_SET(core, cores);
        list += *list == ',';
    }
}

/* Returns false if that is not known of one of them. */
static bool find_near_cores(const Grant *grant, cpu_set_t *near)
{
    CPU_ZERO(near);
    for (size_t i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        g_autoptr(GPtrArray) mine = grant_devices(grant, device_resources[i]);

        for (guint n = 0; n < mine->len; n++) {
            const Device *device = mine->pdata[n];

            if (!device->cpus)
                return false;
            add_cores(near, device->cpus);
        }
    }
    return CPU_COUNT(near) > 0;
}

/* Not if those are too few, as where every card hangs on one socket. */
static void keep_near_devices(const Grant *grant, int64_t part, LaunchSpec *launch)
{
    cpu_set_t near;
    cpu_set_t allowed;

    if (!find_near_cores(grant, &near) || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    /* On another machine, the kernel leaves out those that the rank may not use. */
    if (grant->is_alone)
        memset(&allowed, 0xff, sizeof allowed);
    CPU_AND(&near, &near, &allowed);
    if (CPU_COUNT(&near) == 0 || CPU_EQUAL(&near, &allowed) || CPU_COUNT(&near) * AMOUNT_ONE < part)
        return;

    g_autofree char *list = cpu_set_format(&near);

    string_replace(&launch->cpus, list);
}

void cores_expose(const Task *task, const Grant *grant, LaunchSpec *launch)
{
    int64_t part = find_part(task);

    limit_threads(task, part, launch);
    launch->cpus = string_copy(task->origin->cpus);
    if (!launch->cpus)
        keep_near_devices(grant, part, launch);
}
