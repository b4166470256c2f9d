#include "engine/backends/kubernetes/delivery.h"

#include "base/tool.h"
#include "engine/cluster/remote.h"
#include "engine/cluster/report.h"
#include "rt/clock.h"

enum {
    SILENCE_MS = 90 * 1000,
    MAX_FAILURES = 20,
};

void delivery_clear(Delivery *delivery)
{
    exec_cancel(&delivery->exec);
    subprocess_kill(&delivery->writer);
}

static void give_up(Delivery *delivery, const char *remedy, const char *why)
{
    delivery->cluster->view.ranks[delivery->rank].cause =
        cause_new(CAUSE_SETUP, delivery->rank, remedy, "cannot deliver its --working-dir: %s", why);
    delivery->is_done = true;
    delivery_clear(delivery);
    cluster_wake(delivery->cluster);
}

static void on_end(PodExecResult result, const char *message, void *data)
{
    Delivery *delivery = data;

    delivery_clear(delivery);
    delivery->is_done = result == EXEC_SUCCEEDED;
    delivery->retry_ms = now_ms() + backoff_ms(CLUSTER_BACKOFF, ++delivery->failures);
    if (result == EXEC_FORBIDDEN)
        give_up(delivery, ROLE_REMEDY, message);
    else if (result == EXEC_BROKEN && delivery->failures >= MAX_FAILURES &&
             !proxy_trouble(delivery->proxy))
        give_up(delivery, "see whether `kubectl exec` works on that cluster", message);
    else if (result == EXEC_FAILED)
        give_up(delivery, "leave more out with a .chipqignore, or use nodes with more disk",
                message);
    cluster_wake(delivery->cluster);
}

void delivery_attempt(Delivery *delivery, const char *pod)
{
    g_autoptr(Error) error = NULL;
    g_autofree char *complaint = delivery->exec ? complaint_read(delivery->writer.errors) : NULL;

    if (complaint)
        give_up(delivery, "submit it again", complaint);
    if (complaint || delivery->exec || delivery->is_done || now_ms() < delivery->retry_ms)
        return;

    int input = remote_start_bundle(delivery->cluster->run->task, &delivery->writer, &error);

    if (input < 0)
        give_up(delivery, "mend that, then retry", error->message);
    else
        exec_start(delivery->proxy, &delivery->exec,
                   &(PodExecRequest){pod, (const char *[]){"deliver", NULL}, input, SILENCE_MS,
                                     .on_end = on_end, .data = delivery});
}
