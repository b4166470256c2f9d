#include "server/orders.h"

#include "job/places.h"
#include "server/people.h"
#include "server/pools.h"

Order server_order(const Server *server, Task task, uid_t user)
{
    const Person *person = person_of(server, user);

    return (Order){.task = task,
                   .user = person->uid,
                   .is_shared = person->uid != geteuid(),
                   .engine = &engine_local,
                   .pool = server->config->local->settings,
                   .abilities = server->abilities,
                   .tpu_vm = server->tpu_vm,
                   .state_dir = person->state_dir};
}

JobOrder job_order_new(const Server *server, Task task, const Job *job, int attempt)
{
    const PoolConfig *pool = pools_of_job(server->config, job);
    JobOrder order = server_order(server, task, job->owner);

    if (pool) {
        order.engine = pool->engine;
        order.pool = pool->settings;
        order.pool.snapshot_limit = server->config->local->settings.snapshot_limit;
    }
    if (order.engine->is_remote)
        order.tpu_vm = NULL;
    order.job_id = job->id;
    order.attempt = attempt;
    order.job_dir = job_results(job, order.state_dir);
    order.submitted_ms = job->submitted_ms;
    order.spec = job->spec;
    order.sweep = job->sweep;
    order.values = job->values;
    return order;
}

void job_order_clear(JobOrder *order)
{
    g_free(order->job_dir);
    g_clear_pointer(&order->origin, origin_free);
    g_clear_pointer(&order->inventory, inventory_free);
    g_clear_pointer(&order->counted, inventory_free);
}

void job_order_add_devices(JobOrder *order, const Server *server, const Ledger *ledger,
                           GStrv devices)
{
    const Stock *cpu = ledger_stock(ledger, "cpu");

    order->inventory = inventory_new();
    order->counted = inventory_new();
    order->devices = devices;
    for (size_t i = 0; !order->engine->is_remote && i < DEVICE_RESOURCE_COUNT; i++) {
        const Stock *stock = ledger_stock(ledger, device_resources[i]);

        inventory_copy_resource(stock && stock->configured ? order->counted : order->inventory,
                                server->inventory, device_resources[i]);
        if (stock)
            resources_set(order->inventory->counts, stock->name, stock->total);
    }
    if (cpu && !order->engine->is_remote)
        resources_set(order->inventory->counts, "cpu",
                      MIN(cpu->total, resources_get(server->inventory->counts, "cpu")));
    /* They come and go. */
    inventory_forget_holders(order->inventory);
    inventory_forget_holders(order->counted);
}

bool job_order_load(JobOrder *order, Store *store, Job *job, Error **err)
{
    order->origin = store_load_origin(store, job->id, err);
    return order->origin && store_load_env(store, job, err);
}
