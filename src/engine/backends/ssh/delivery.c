#include "engine/backends/ssh/delivery.h"

#include "engine/cluster/remote.h"
#include "rt/clock.h"
#include "rt/complaint.h"

static void end_transfer(SshDelivery *delivery)
{
    ssh_call_cancel(&delivery->call);
    if (!delivery->has_writer)
        return;
    close_fd(&delivery->bundle);
    subprocess_kill(&delivery->writer);
    delivery->has_writer = false;
}

void delivery_stop(SshDelivery *delivery)
{
    end_transfer(delivery);
    delivery->is_wanted = false;
}

static void give_up(SshDelivery *delivery, const Error *error)
{
    run_record_error(delivery->cluster->run, error);
    delivery_stop(delivery);
    cluster_wake(delivery->cluster);
}

static void on_asked(Buffer *output, void *data)
{
    SshDelivery *delivery = data;
    g_autoptr(Error) error = NULL;

    output->len = 0;
    if (delivery->has_writer)
        return;
    delivery->has_writer = true;
    delivery->writer = SUBPROCESS_NONE;
    delivery->bundle = remote_start_bundle(delivery->cluster->run->task, &delivery->writer, &error);
    if (error)
        give_up(delivery, error);
    else
        ssh_call_feed(delivery->call, delivery->bundle);
}

static void on_end(const Error *error, void *data)
{
    SshDelivery *delivery = data;
    g_autofree char *complaint =
        error && delivery->has_writer ? complaint_read(delivery->writer.errors) : NULL;
    g_autoptr(Error) ours = NULL;

    end_transfer(delivery);
    delivery->is_wanted = error != NULL;
    delivery->retry_ms = now_ms() + backoff_ms(CLUSTER_BACKOFF, ++delivery->failures);
    cluster_wake(delivery->cluster);
    if (!error || error->code != ERROR_SYSTEM)
        return;
    if (complaint) {
        fail(&ours, ERROR_SYSTEM, "cannot read its --working-dir: %s", complaint);
        error_remedy(&ours, "submit it again");
    }
    give_up(delivery, ours ? ours : error);
}

int64_t delivery_step(SshDelivery *delivery, ClusterRun *cluster, const Node *node)
{
    const Task *task = cluster->run->task;
    g_autoptr(Error) error = NULL;

    delivery->cluster = cluster;
    if (cluster->run->journal.stopping || cluster->run->journal.failed)
        delivery_stop(delivery);
    if (!delivery->is_wanted || delivery->call)
        return INT_MAX;
    if (now_ms() < delivery->retry_ms)
        return delivery->retry_ms - now_ms();
    if (!remote_check_origin(task, &error))
        give_up(delivery, error);
    else
        ssh_call_start(task, &delivery->call,
                       &(SshRequest){node,
                                     (const char *[]){"take-snapshot", cluster->directory,
                                                      task->origin->snapshot, NULL},
                                     on_asked, on_end, delivery, .shares_only = true});
    return INT_MAX;
}
