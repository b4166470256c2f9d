/* The queue in Prometheus's text format. docs/api.md lists the metrics. */
#include "server/api/handlers.h"
#include "server/core/schedule.h"
#include "server/view/status.h"

typedef struct {
    GString *text;
    const char *name; /* of the metric that is being written */
} MetricsPage;

static void begin(MetricsPage *page, const char *name, const char *type, const char *help)
{
    page->name = name;
    g_string_append_printf(page->text, "# HELP chipq_%s %s\n# TYPE chipq_%s %s\n", name, help, name,
                           type);
}

/* The labels are names and values in turn. */
static void add(MetricsPage *page, double value, const char *const *labels)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    g_string_append_printf(page->text, "chipq_%s", page->name);
    for (const char *const *label = labels; *label; label += 2) {
        g_autofree char *valid = g_utf8_make_valid(label[1], -1);
        g_autoptr(GString) escaped = g_string_new(valid);

        g_string_replace(escaped, "\\", "\\\\", 0);
        g_string_replace(escaped, "\"", "\\\"", 0);
        g_string_replace(escaped, "\n", "\\n", 0);
        g_string_append_printf(page->text, "%c%s=\"%s\"%s", label == labels ? '{' : ',', label[0],
                               escaped->str, label[2] ? "" : "}");
    }
    g_string_append_printf(page->text, " %s\n",
                           g_ascii_formatd(number, sizeof number, "%.15g", value));
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})

static int64_t longest_wait_ms(Server *server)
{
    g_autoptr(GArray) heads = schedule_heads(server);
    int64_t longest = 0;

    for (guint i = 0; i < heads->len; i++) {
        g_autoptr(Job) job = store_load(server->store, g_array_index(heads, PendingJob, i).job_id);

        if (job && job->attempts == 0)
            longest = MAX(longest, wall_clock_ms() - job->submitted_ms);
    }
    return longest;
}

static void add_queue(MetricsPage *page, Server *server)
{
    begin(page, "jobs", "gauge", "Jobs in the queue and its history.");
    for (JobState state = STATE_QUEUED; state < STATE_COUNT; state++)
        if (state != STATE_STARTING)
            add(page,
                (double)job_count_in(server->store,
                                     state == STATE_RUNNING ? STATE_STARTING : state),
                LABELS("state", state_name(state)));
    begin(page, "longest_wait_seconds", "gauge",
          "The longest that a job which is next for its resources has waited to start.");
    add(page, (double)longest_wait_ms(server) / 1000, NO_LABELS);
    begin(page, "paused", "gauge", "1 while a fault of the host keeps every job from starting.");
    add(page, server->trouble != NULL, NO_LABELS);
}

static void add_waits(MetricsPage *page, const QueueCounters *counters)
{
    begin(page, "wait_seconds", "histogram", "From a job's submission to its first attempt.");
    page->name = "wait_seconds_bucket";
    for (int i = 0; i < COUNTERS_WAIT_BOUNDS; i++) {
        g_autofree char *bound = g_strdup_printf("%d", counters_wait_bounds_s[i]);

        add(page, (double)counters->waits_within[i], LABELS("le", bound));
    }
    add(page, (double)counters->waits, LABELS("le", "+Inf"));
    page->name = "wait_seconds_sum";
    add(page, (double)counters->waited_ms / 1000, NO_LABELS);
    page->name = "wait_seconds_count";
    add(page, (double)counters->waits, NO_LABELS);
}

static void add_outcomes(MetricsPage *page, const QueueCounters *counters)
{
    begin(page, "jobs_submitted_total", "counter", "Jobs that have been queued.");
    add(page, (double)counters->submitted, NO_LABELS);
    begin(page, "jobs_ended_total", "counter", "Jobs that have ended.");
    for (JobState state = STATE_SUCCEEDED; state < STATE_COUNT; state++)
        add(page, (double)counters->jobs_ended[state], LABELS("state", state_name(state)));
    begin(page, "attempts_ended_total", "counter", "Attempts that have ended.");
    for (int cause = CAUSE_EXIT; cause < COUNTERS_CAUSES; cause++)
        add(page, (double)counters->attempts_ended[cause], LABELS("cause", cause_name(cause)));
}

static void add_capacities(MetricsPage *page, const Allocator *allocator, bool is_used)
{
    for (guint i = 0; i < allocator->capacities->len; i++) {
        const Capacity *capacity = allocator->capacities->pdata[i];

        if (capacity_is_local(capacity))
            add(page, (double)(is_used ? capacity->used : capacity->total) / AMOUNT_ONE,
                LABELS("resource", capacity->name));
    }
}

static void add_devices(MetricsPage *page, const Capacity *capacity)
{
    for (guint i = 0; i < capacity->devices->len; i++) {
        const Device *device = capacity->devices->pdata[i];
        g_autofree char *index = g_strdup_printf("%d", device->index);

        add(page, (capacity->taken & device_bit(i)) != 0,
            LABELS("resource", capacity->name, "index", index, "id", device->id, "model",
                   device->model));
    }
}

typedef void HostMetric(MetricsPage *page, const char *pool, const PoolHost *host);

static void add_host_state(MetricsPage *page, const char *pool, const PoolHost *host)
{
    add(page, 1, LABELS("pool", pool, "host", host->node->name, "state", status_of_host(host)));
}

static void add_host_amounts(MetricsPage *page, const char *pool, const PoolHost *host,
                             bool is_used)
{
    for (guint i = 0; i < host->allocator->capacities->len; i++) {
        const Capacity *capacity = host->allocator->capacities->pdata[i];

        add(page, (double)(is_used ? capacity->used : capacity->total) / AMOUNT_ONE,
            LABELS("pool", pool, "host", host->node->name, "resource", capacity->name));
    }
}

static void add_host_capacity(MetricsPage *page, const char *pool, const PoolHost *host)
{
    add_host_amounts(page, pool, host, false);
}

static void add_host_use(MetricsPage *page, const char *pool, const PoolHost *host)
{
    add_host_amounts(page, pool, host, true);
}

static void add_host_outsiders(MetricsPage *page, const char *pool, const PoolHost *host)
{
    for (guint i = 0; i < host->allocator->capacities->len; i++) {
        const Capacity *capacity = host->allocator->capacities->pdata[i];

        if (capacity->devices->len > 0)
            add(page, device_count(capacity->outside),
                LABELS("pool", pool, "host", host->node->name, "resource", capacity->name));
    }
}

static void add_hosts(MetricsPage *page, const Server *server, Allocator *allocator)
{
    static const struct {
        const char *name;
        const char *help;
        HostMetric *add;
    } metrics[] = {
        {"host_state", "1 for the state that a host of an ssh pool was last in.", add_host_state},
        {"host_resource_capacity", "What such a host has. Memory is in bytes.", add_host_capacity},
        {"host_resource_used", "What jobs hold of that.", add_host_use},
        {"host_devices_outside", "Its devices that others than chipq hold.", add_host_outsiders},
    };

    for (guint i = 0; i < server->config->pools->len; i++)
        schedule_add_hosts(server, allocator,
                           ((PoolConfig *)server->config->pools->pdata[i])->name);
    for (size_t n = 0; allocator->host_pools && n < G_N_ELEMENTS(metrics); n++) {
        begin(page, metrics[n].name, "gauge", metrics[n].help);
        for (const GSList *link = allocator->host_pools; link; link = link->next) {
            const HostPool *pool = link->data;

            for (guint i = 0; i < pool->count; i++)
                metrics[n].add(page, pool->name, &pool->hosts[i]);
        }
    }
}

static void add_resources(MetricsPage *page, Server *server)
{
    g_autoptr(Allocator) allocator = schedule_allocator(server);

    begin(page, "resource_capacity", "gauge", "What this machine has. Memory is in bytes.");
    add_capacities(page, allocator, false);
    begin(page, "resource_used", "gauge", "What jobs hold of that.");
    add_capacities(page, allocator, true);
    begin(page, "device_in_use", "gauge", "1 for a device that a job holds.");
    for (guint i = 0; i < allocator->capacities->len; i++)
        add_devices(page, allocator->capacities->pdata[i]);
    add_hosts(page, server, allocator);
}

json_t *api_metrics(Call *call, Error **err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    MetricsPage page = {text, NULL};

    add_queue(&page, call->server);
    add_waits(&page, store_counters(call->server->store));
    add_outcomes(&page, store_counters(call->server->store));
    add_resources(&page, call->server);
    if (store_end(call->server->store, err))
        request_send(call->request, "text/plain; version=0.0.4; charset=utf-8", text->str,
                     text->len);
    return NULL;
}
