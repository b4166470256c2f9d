#include "server/services/device_monitor.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "base/tool.h"
#include "rt/backoff.h"
#include "server/core/dispatch.h"
#include "server/core/schedule.h"
#include "server/services/monitor_process.h"

enum {
    CONFIRM_MS = 2,
    CURRENT_MS = 1000,
    /* For whoever runs one job after another. */
    LINGER_MS = 2000,
    /* For the monitor's own start, which is no driver's fault. */
    START_TIMEOUT_MS = 5000,
    /* Without persistence mode, waking eight GPUs takes seconds. A wedged driver takes for ever. */
    FIRST_DEADLINE_MS = 30 * 1000,
    /* Pauses double from the first, since a driver may list a dead process for a moment. */
    FIRST_PAUSE_MS = 5,
    HOLDER_PAUSE_MS = 1000,
    FAULT_PAUSE_MS = 10 * 1000,
};

/* How long a question has been under way. */
typedef enum {
    DELAY_NONE,
    DELAY_SLOW,  /* jobs give it as their reason */
    DELAY_STUCK, /* and they no longer keep cores and memory from the jobs behind them */
} Delay;

static const int delay_ends_ms[] = {[DELAY_NONE] = 500, [DELAY_SLOW] = 5000};

/* What is known of one resource. Times are of the monotonic clock. */
typedef struct {
    const char *resource;
    char *answer;    /* the last one, as it came; NULL before the first */
    int64_t seen_us; /* when the last question that has come to an end was asked */
    char *fault;     /* how that one ended, if not with an answer; in words that follow "driver" */

    int64_t asked_us;   /* 0 unless a question is under way */
    int64_t opening_us; /* when the monitor began to open a library for that; or 0 */
    GStrv taken;        /* the devices that jobs had when it was asked */
    Delay delay;
    bool is_fresh;    /* the answer has come during this dispatch */
    bool stays_fresh; /* for the next too, since a job also awaits the answer of another driver */
    bool is_open;     /* the present process has answered for it */
    bool has_library; /* and has loaded a vendor's code for it */

    bool stays_open;  /* for jobs that have its devices, or can get them */
    bool is_needed;   /* also by a job that waits for devices which are missing */
    int max_pause_ms; /* between questions, while a job waits for a better answer; otherwise 0 */
    int repeats;      /* of that question so far */
} DriverState;

typedef struct {
    int64_t since_us;
    int timeout_ms;
    ScanDone *callback;
    void *data;
} MonitorRequest;

struct Monitor {
    ResourceChecker checker;
    Server *server;
    DriverState drivers[DEVICE_RESOURCE_COUNT + 1]; /* the last has no resource */
    GQueue callers;
    guint timer;

    MonitorProcess process;
    bool is_outdated;    /* it has said that it ends for that */
    int64_t deadline_us; /* how long an answer may take */
    int64_t used_us;     /* when it was last of use */
};

static DriverState *find_driver(const Monitor *monitor, const char *resource)
{
    int index = device_resource_index(resource);

    return index < 0 ? NULL : (DriverState *)&monitor->drivers[index];
}

/* Closing the drivers lets an administrator reset a card, split it, or load another driver. */
static void end_process(Monitor *monitor)
{
    monitor_process_end(&monitor->process);
    monitor->is_outdated = false;
    for (DriverState *driver = monitor->drivers; driver->resource; driver++) {
        driver->asked_us = driver->opening_us = 0;
        driver->delay = DELAY_NONE;
        driver->is_open = driver->has_library = false;
    }
}

static void blame(DriverState *driver, const char *fault)
{
    if (g_strcmp0(driver->fault, fault) != 0)
        server_log("the %s driver %s", driver->resource, fault);
    g_free(driver->fault);
    driver->fault = g_strdup(fault);
    driver->seen_us = driver->asked_us;
}

/* A vendor's library is the likelier cause. The other questions are asked again. */
static void lose_process(Monitor *monitor)
{
    bool has_suspect = false;

    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        has_suspect |= monitor->drivers[i].asked_us && monitor->drivers[i].has_library;
    for (DriverState *driver = monitor->drivers; driver->resource; driver++)
        if (driver->asked_us && (driver->has_library || !has_suspect))
            blame(driver, "has crashed chipq's device monitor");
    end_process(monitor);
}

/* One that is stuck in the kernel outlives SIGKILL, so each next one is given twice as long. */
static void give_up(Monitor *monitor, DriverState *driver)
{
    blame(driver, "does not answer");
    worker_signal(monitor->process.worker, SIGKILL);
    end_process(monitor);
    monitor->deadline_us *= 2;
}

static void note_answer(Monitor *monitor, DriverState *driver)
{
    if (driver->has_library)
        monitor->deadline_us = FIRST_DEADLINE_MS * MS;
    monitor->used_us = g_get_monotonic_time();
    g_clear_pointer(&driver->fault, g_free);
    driver->seen_us = driver->asked_us;
    driver->asked_us = driver->opening_us = 0;
    driver->delay = DELAY_NONE;
    driver->is_open = driver->is_fresh = true;
}

/* Until its driver has answered, it is enough to know the kind in order to hide it from jobs. */
static void note_opening(Monitor *monitor, DriverState *driver, json_t *kind)
{
    driver->opening_us = g_get_monotonic_time();
    driver->has_library = true;
    if (!driver->answer)
        json_object_set(monitor->server->inventory->kinds, driver->resource, kind);
}

/* Returns whether it was an answer. */
static bool take_line(Monitor *monitor, const char *line, size_t len)
{
    g_autoptr(json_t) message = json_parse(line, len, NULL);
    DriverState *driver = find_driver(monitor, json_get_string(message, "resource"));

    if (driver && json_has(message, "opening"))
        note_opening(monitor, driver, json_object_get(message, "opening"));
    if (driver && json_has(message, "outdated"))
        monitor->is_outdated = true;
    if (!driver || !json_has(message, "inventory"))
        return false;

    g_autoptr(Inventory) found = inventory_from_json(json_object_get(message, "inventory"));

    inventory_date_holders(found, monitor->server->inventory, wall_clock_ms());
    inventory_copy_resource(monitor->server->inventory, found, driver->resource);
    g_free(driver->answer);
    driver->answer = g_strndup(line, len);
    note_answer(monitor, driver);
    return true;
}

static bool take_lines(Monitor *monitor)
{
    Buffer *heard = &monitor->process.heard;
    bool has_news = false;

    for (const char *end; heard->len > 0 && (end = strchr(heard->data, '\n'));
         buffer_drop(heard, end + 1 - heard->data))
        has_news |= take_line(monitor, heard->data, end + 1 - heard->data);
    return has_news;
}

static void step(Monitor *monitor, bool has_news);

static void on_heard(void *data, bool has_ended)
{
    Monitor *monitor = data;
    bool has_news = take_lines(monitor);

    if (has_ended)
        (monitor->is_outdated ? end_process : lose_process)(monitor);
    step(monitor, has_news || has_ended);
}

static void ask(Monitor *monitor, DriverState *driver, const Allocator *allocator)
{
    g_autoptr(Error) error = NULL;

    g_strfreev(driver->taken);
    driver->taken = allocator_list_taken(allocator);
    driver->asked_us = g_get_monotonic_time();
    driver->is_fresh = false;
    if (!monitor->process.worker &&
        !monitor_process_start(&monitor->process, monitor->server, &engine_local, &error)) {
        g_autofree char *fault = g_strconcat("cannot be asked: ", error->message, NULL);

        blame(driver, fault);
        end_process(monitor);
        return;
    }

    char **ignored = monitor->server->config->local->ignored_processes;
    g_autoptr(json_t) question = json_pack("{s:s, s:o, s:o}", "resource", driver->resource, "taken",
                                           json_bytes_list((const char *const *)driver->taken),
                                           "ignored", json_bytes_list((const char **)ignored));
    g_autofree char *text = json_format(question);
    g_autofree char *line = g_strconcat(text, "\n", NULL);

    /* If it has died, its hang-up will tell. */
    send(worker_channel(monitor->process.worker), line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool has_devices(const Monitor *monitor, const DriverState *driver)
{
    return inventory_count(monitor->server->inventory, driver->resource) > 0;
}

static int max_pause_ms(const DriverState *driver)
{
    if (!driver->is_needed)
        return 0;
    if (driver->max_pause_ms && !driver->fault)
        return driver->max_pause_ms;
    return driver->fault || !driver->is_open ? FAULT_PAUSE_MS : 0;
}

/* When the driver is next to be asked, or to be called later, or to be given up. */
static int64_t driver_due(const Monitor *monitor, const DriverState *driver)
{
    const MonitorRequest *latest = monitor->callers.tail ? monitor->callers.tail->data : NULL;

    if (driver->asked_us)
        return driver->asked_us + (driver->delay == DELAY_STUCK
                                       ? monitor->deadline_us
                                       : delay_ends_ms[driver->delay] * MS);
    if (latest && latest->since_us > driver->seen_us)
        return 0;
    if (!max_pause_ms(driver))
        return NEVER;
    return driver->seen_us + backoff_ms((Backoff){FIRST_PAUSE_MS, .max_ms = max_pause_ms(driver)},
                                        driver->repeats + 1) *
                                 MS;
}

static int64_t caller_due(const Monitor *monitor, const MonitorRequest *caller)
{
    int64_t due_us = 0;

    for (const DriverState *driver = monitor->drivers; driver->resource; driver++) {
        bool is_starting = !driver->is_open && !driver->opening_us;

        if (driver->seen_us >= caller->since_us)
            continue;
        if (!driver->asked_us)
            return NEVER;
        due_us = MAX(due_us, MAX(driver->asked_us, driver->opening_us) +
                                 (is_starting ? START_TIMEOUT_MS : caller->timeout_ms) * MS);
    }
    return due_us;
}

/* A library that has failed to start may be replaced, which only a new process would see. */
static int64_t end_due(const Monitor *monitor)
{
    bool has_any = false;

    for (const DriverState *driver = monitor->drivers; driver->resource; driver++) {
        if (driver->asked_us || driver->stays_open)
            return NEVER;
        has_any |= has_devices(monitor, driver);
    }
    return !monitor->process.worker ? NEVER : monitor->used_us + (has_any ? LINGER_MS * MS : 0);
}

static gboolean on_timer(void *data)
{
    Monitor *monitor = data;

    monitor->timer = 0;
    step(monitor, take_lines(monitor));
    return G_SOURCE_REMOVE;
}

static void set_timer(Monitor *monitor)
{
    bool has_line = monitor->process.heard.len > 0 && strchr(monitor->process.heard.data, '\n');
    int64_t due_us = has_line ? 0 : end_due(monitor);

    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        due_us = MIN(due_us, driver_due(monitor, &monitor->drivers[i]));
    for (const GList *link = monitor->callers.head; link; link = link->next)
        due_us = MIN(due_us, caller_due(monitor, link->data));
    timer_set(&monitor->timer, due_us, on_timer, monitor);
}

/* Does what driver_due() has timed. Returns whether that is news to the jobs that wait. */
static bool attend(Monitor *monitor, DriverState *driver)
{
    if (driver->asked_us && driver->delay == DELAY_STUCK) {
        give_up(monitor, driver);
    } else if (driver->asked_us) {
        driver->delay++;
    } else {
        g_autoptr(Allocator) allocator = schedule_allocator(monitor->server);

        store_end(monitor->server->store, NULL);
        driver->repeats = max_pause_ms(driver) ? driver->repeats + 1 : 0;
        ask(monitor, driver, allocator);
        return !driver->asked_us;
    }
    return true;
}

static void step(Monitor *monitor, bool has_news)
{
    if (has_news)
        dispatch(monitor->server);
    has_news = false;
    for (DriverState *driver = monitor->drivers; driver->resource; driver++)
        if (driver_due(monitor, driver) <= g_get_monotonic_time())
            has_news |= attend(monitor, driver);
    if (has_news)
        dispatch(monitor->server);
    for (GList *link = monitor->callers.head, *next; link; link = next) {
        MonitorRequest *caller = link->data;

        next = link->next;
        if (caller_due(monitor, caller) > g_get_monotonic_time())
            continue;
        g_queue_delete_link(&monitor->callers, link);
        caller->callback(caller->data);
        g_free(caller);
    }
    if (end_due(monitor) <= g_get_monotonic_time())
        end_process(monitor);
    set_timer(monitor);
}

void monitor_then(Monitor *monitor, int timeout_ms, ScanDone *callback, void *data)
{
    MonitorRequest caller = {g_get_monotonic_time(), timeout_ms, callback, data};

    g_queue_push_tail(&monitor->callers, g_memdup2(&caller, sizeof caller));
    set_timer(monitor);
}

void monitor_reopen(Monitor *monitor)
{
    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        if (monitor->drivers[i].asked_us)
            return;
    end_process(monitor);
    set_timer(monitor);
}

static bool is_in_trouble(const DriverState *driver)
{
    return driver->fault || driver->delay != DELAY_NONE || !driver->answer;
}

bool monitor_is_current(const Monitor *monitor, const Resources *need)
{
    for (size_t i = 0; i < need->count; i++) {
        const DriverState *driver = find_driver(monitor, need->items[i].name);

        if (driver && has_devices(monitor, driver) && !is_in_trouble(driver) &&
            (driver->asked_us || g_get_monotonic_time() > driver->seen_us + CURRENT_MS * MS))
            return false;
    }
    return true;
}

bool monitor_check(const Monitor *monitor, const char *resource, Error **err)
{
    const DriverState *driver = find_driver(monitor, resource);

    if (!driver || !is_in_trouble(driver))
        return true;

    g_autofree char *name = g_ascii_strup(driver->resource, -1);

    fail(err, ERROR_BUSY, "the %s driver %s", name,
         driver->fault ? driver->fault : "has not answered yet");
    return error_remedy(err, "chipq goes on asking; if this lasts, see what `sudo dmesg` and the "
                             "vendor's tool, such as nvidia-smi, say");
}

json_t *monitor_problems(const Monitor *monitor)
{
    json_t *problems = json_copy(monitor->server->inventory->problems);

    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        g_autoptr(Error) trouble = NULL;

        if (!monitor_check(monitor, device_resources[i], &trouble))
            json_object_set_new(problems, device_resources[i], json_text(trouble->message));
    }
    return problems;
}

void monitor_mark(const Monitor *monitor, Allocator *allocator)
{
    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        const DriverState *driver = &monitor->drivers[i];
        const Capacity *known = allocator_capacity(allocator, driver->resource);

        if (known ? known->configured : driver->answer != NULL)
            continue;

        Capacity *capacity = allocator_ensure_capacity(allocator, driver->resource);

        if (!driver->answer)
            capacity->total = MAX_DEVICES * AMOUNT_ONE;
        capacity->is_away = driver->fault || driver->delay == DELAY_STUCK;
    }
}

/* Only the same answer as before can be taken, since the allocator points into the inventory. */
static void await_answer(Monitor *monitor, DriverState *driver)
{
    int fd = worker_channel(monitor->process.worker);

    if (await_readable(fd, CONFIRM_MS) && buffer_read(&monitor->process.heard, fd) > 0 &&
        g_str_equal(monitor->process.heard.data, driver->answer)) {
        buffer_drop(&monitor->process.heard, monitor->process.heard.len);
        note_answer(monitor, driver);
    }
}

static bool vouches_for(const DriverState *driver, const char *id)
{
    return driver->is_fresh && !g_strv_contains((const char *const *)driver->taken, id);
}

/*
 * Whether those of the devices that no job has are, at this moment, held by nobody else. It asks,
 * and waits for an open driver about as long as a second commit would take. A later answer leads to
 * another dispatch. On a device that a job already shares, an outsider cannot be told from that
 * job.
 */
static bool are_devices_free(Monitor *monitor, const Allocator *allocator, char **devices)
{
    bool are_free = true;

    for (char **id = devices; *id; id++) {
        DriverState *driver =
            find_driver(monitor, inventory_find(allocator->inventory, *id)->resource);

        if (allocator_allocation_on(allocator, *id))
            continue;
        if (!vouches_for(driver, *id) && !driver->asked_us && !driver->fault) {
            driver->repeats = 0;
            ask(monitor, driver, allocator);
            if (driver->is_open)
                await_answer(monitor, driver);
        }
        are_free &= vouches_for(driver, *id);
    }
    for (char **id = devices; !are_free && *id; id++)
        find_driver(monitor, inventory_find(allocator->inventory, *id)->resource)->stays_fresh =
            true;
    return are_free;
}

static bool confirm(ResourceChecker *self, const Allocator *allocator, const PendingJob *pending,
                    const Assignment *given)
{
    Monitor *monitor = (Monitor *)self;

    for (size_t i = 0; i < pending->need->count; i++) {
        const char *name = pending->need->items[i].name;
        const DriverState *driver = find_driver(monitor, name);
        g_autoptr(Job) job =
            driver && !driver->answer ? store_load(monitor->server->store, pending->job_id) : NULL;

        if (job && job_needs_driver(job, allocator_capacity(allocator, name)))
            return false;
    }
    return given->hosts || are_devices_free(monitor, allocator, given->devices);
}

static void mark(ResourceChecker *self, Allocator *allocator, const GArray *heads G_GNUC_UNUSED)
{
    monitor_mark((Monitor *)self, allocator);
}

/* What was confirmed in one dispatch does not hold for the next. */
static void on_event(void *data, ServerEvent event, int64_t job_id G_GNUC_UNUSED)
{
    Monitor *monitor = data;

    if (event != SERVER_COMMITTED && event != SERVER_PAUSED)
        return;
    for (DriverState *driver = monitor->drivers; driver->resource; driver++) {
        driver->is_fresh &= driver->stays_fresh;
        driver->stays_fresh = false;
    }
    set_timer(monitor);
}

/* Nothing tells us when an outsider lets go, or when a missing device is back. */
static void review_head(DriverState *driver, const Allocator *allocator, const PendingJob *head)
{
    const Capacity *capacity = allocator_capacity(allocator, driver->resource);
    const Resource *need = resources_find(head->need, driver->resource);

    if (!need || (capacity && capacity->configured && driver->answer))
        return;
    if (!driver->answer || !capacity ||
        !allocator_could_fit(allocator, &(Resources){1, (Resource *)need, NULL}, 1, NULL)) {
        driver->is_needed = true;
        driver->max_pause_ms = driver->max_pause_ms ? driver->max_pause_ms : FAULT_PAUSE_MS;
    } else if (pending_may_run(allocator, head)) {
        driver->stays_open = driver->is_needed = true;
        if (capacity->outside)
            driver->max_pause_ms = HOLDER_PAUSE_MS;
    }
}

/* Keeps the drivers open for these jobs or lets them go, and looks again for those that wait. */
static void watch(ResourceChecker *self, const Allocator *allocator, const GArray *heads)
{
    Monitor *monitor = (Monitor *)self;

    for (DriverState *driver = monitor->drivers; driver->resource; driver++) {
        const Capacity *capacity = allocator_capacity(allocator, driver->resource);

        if (driver->stays_open)
            monitor->used_us = g_get_monotonic_time();
        driver->stays_open = driver->is_needed = capacity && capacity->taken;
        driver->max_pause_ms = 0;
        for (guint i = 0; i < heads->len; i++)
            review_head(driver, allocator, &g_array_index(heads, PendingJob, i));
    }
    set_timer(monitor);
}

Monitor *monitor_new(Server *server)
{
    Monitor *monitor = g_new(Monitor, 1);

    *monitor = (Monitor){{mark, confirm, watch},
                         server,
                         .process = {on_heard, .data = monitor},
                         .deadline_us = FIRST_DEADLINE_MS * MS};
    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++)
        monitor->drivers[i] = (DriverState){.resource = device_resources[i]};
    g_ptr_array_add(server->checkers, monitor);
    server_listen(server, on_event, monitor);
    return monitor;
}
