/* chipq status; and drain and undrain, which print the status too. */
#include <inttypes.h>

#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/cmd/commands.h"
#include "cli/ssh/ssh.h"
#include "cli/term/host_text.h"
#include "cli/term/report.h"
#include "cli/term/table.h"
#include "rt/buffer.h"

enum {
    MAX_HOST_DRAINS = 8
};

static char *describe_limit(const json_t *status, const json_t *resource_status)
{
    const char *limit = json_get_string(resource_status, "limit");

    if (g_str_equal(limit, "enforced"))
        return g_strconcat("enforced by ", json_get_string(status, "memory_enforced_by"), NULL);
    if (json_has(resource_status, "fenced"))
        return g_strconcat(
            limit, json_get_bool(resource_status, "fenced") ? " and fenced" : ", not fenced", NULL);
    return g_strdup(limit);
}

static void add_resource(Table *table, const json_t *status, const char *name,
                         const json_t *resource_status)
{
    g_autofree char *used = resource_format(name, json_get_thousandths(resource_status, "used"));
    g_autofree char *total = resource_format(name, json_get_thousandths(resource_status, "total"));
    g_autofree char *how = describe_limit(status, resource_status);

    table_add(table, WORDS(name, used, total, json_get_string(resource_status, "source"), how));
}

static void add_devices(Table *table, const char *name, const json_t *resource_status)
{
    json_for_item(device, json_object_get(resource_status, "devices")) {
        g_autofree char *which = g_strjoin(" ", name, json_get_string(device, "number"), NULL);
        g_autofree char *holder = format_device_holder(device);

        table_add(table, WORDS(which, json_get_string(device, "model"), holder));
    }
}

static void print_pools(const json_t *pools)
{
    g_autoptr(Table) table = table_new(WORDS("POOL", "ENGINE", "UNPLACED"));

    json_for_item(pool, pools) {
        g_autofree char *name =
            g_strconcat(json_get_string(pool, "name"),
                        json_get_bool(pool, "default") ? " (default)" : "", NULL);
        g_autofree char *unplaced =
            g_strdup_printf("%" PRId64 " of %" PRId64, json_get_int(pool, "unplaced"),
                            json_get_int(pool, "max_unplaced"));

        table_add(table, WORDS(name, json_get_string(pool, "engine"),
                               json_has(pool, "unplaced") ? unplaced : "-"));
    }
    putchar('\n');
    table_print(table);
}

static void print_vm(const json_t *vm)
{
    g_auto(GStrv) peers = json_dup_bytes_list(json_object_get(vm, "peers"));
    g_autofree char *hosts = g_strjoinv(", ", peers);

    print_line(stdout, "TPU VM: worker %" PRId64 " of %s, a %s whose hosts are %s",
               json_get_int(vm, "worker"), json_get_string(vm, "name"), json_get_string(vm, "type"),
               hosts);
}

static void print_fair_use(const json_t *rules)
{
    const json_t *caps = json_object_get(rules, "user_cap");
    AUTO_STRINGS clauses = {0};

    json_for_member(name, value, caps) {
        g_autofree char *most = resource_format(name, json_get_thousandths(caps, name));

        strings_printf(&clauses, "a user may hold %s %s", most, name);
    }
    if (json_get_bool(rules, "take_turns"))
        strings_add(&clauses, "users take turns");
    if (json_get_bool(rules, "backfill"))
        strings_add(&clauses, "a job with a short --timeout may fill a gap");

    g_autofree char *all = clauses.count ? g_strjoinv("; ", clauses.items) : NULL;

    if (all)
        print_line(stdout, "Fair use: %s", all);
}

static void print_drains(const json_t *drains, bool in_full)
{
    int of_hosts = 0;

    json_for_item(drain, drains)
        if (in_full || !json_has(drain, "host") || ++of_hosts <= MAX_HOST_DRAINS)
            print_line(stdout, "Out of use: %s", json_get_string(drain, "description"));
    if (of_hosts > MAX_HOST_DRAINS)
        print_line(stdout, "and %d more, in `chipq status --all`", of_hosts - MAX_HOST_DRAINS);
}

static void print_status_of(const json_t *status, bool in_full)
{
    g_autoptr(Table) resources = table_new(WORDS("RESOURCE", "USED", "TOTAL", "SOURCE", "LIMIT"));
    g_autoptr(Table) devices = table_new(WORDS("DEVICE", "MODEL", "HELD BY"));
    const json_t *jobs = json_object_get(status, "jobs");

    json_for_member(name, value, json_object_get(status, "resources")) {
        add_resource(resources, status, name, value);
        add_devices(devices, name, value);
    }
    table_print(resources);
    if (devices->len > 1) {
        putchar('\n');
        table_print(devices);
    }
    if (json_array_size(json_object_get(status, "pools")) > 1)
        print_pools(json_object_get(status, "pools"));
    json_for_item(pool, json_object_get(status, "pools"))
        print_hosts(pool, in_full);
    putchar('\n');
    print_line(stdout, "Jobs: %" PRId64 " running, %" PRId64 " queued",
               json_get_int(jobs, "running"), json_get_int(jobs, "queued"));
    print_fair_use(json_object_get(status, "fair_use"));
    print_drains(json_object_get(status, "drains"), in_full);
    if (json_has(status, "tpu_vm"))
        print_vm(json_object_get(status, "tpu_vm"));
    if (json_get_bool(status, "preemption_notice"))
        print_line(stdout, "No job starts here, since this host has notice of its preemption");
    json_for_member(name, value, json_object_get(status, "problems"))
        print_line(stdout, "Problem with %s: %s", name, json_string_value(value));
    json_for_member(name, value, json_object_get(status, "notes"))
        print_line(stdout, "Note on %s: %s", name, json_string_value(value));
    if (json_has(status, "trouble"))
        print_line(stdout, "No job can start: %s", json_get_string(status, "trouble"));
}

static void print_status(const json_t *status)
{
    print_status_of(status, false);
}

static void print_whole_status(const json_t *status)
{
    print_status_of(status, true);
}

/* The server may be older than this login, whose ssh agent it needs to reach a pool's hosts. */
static json_t *post_with_origin(const char *path, json_t *body, Error **err)
{
    g_autoptr(json_t) consumed = body;
    g_autoptr(Origin) origin =
        remote_is_set() ? connection_origin(NULL, err) : origin_capture(NULL);

    if (origin)
        json_object_set_new(body, "origin", origin_to_json(origin));
    return *err ? NULL : client_post(path, g_steal_pointer(&consumed), err);
}

static int status(const Args *args, Error **err)
{
    return args_print_reply(args, post_with_origin("/v1/status", json_object(), err), NULL,
                            args_has(args, "--all") ? print_whole_status : print_status);
}

const Command status_command = {
    .name = "status",
    .operands = "",
    .summary = "Show how much of each resource is used, and who holds each device",
    .examples = EXAMPLES({"See which devices are free", "chipq status"}),
    .options =
        (const CliOption[]){
            {"--all", 'a', NULL, "List every host and device of a large ssh pool"},
            OPTION_JSON,
            {0},
        },
    .run = status,
};

static int drain_or_undrain(const Args *args, Error **err)
{
    g_autofree char *path = g_strconcat("/v1/", args->command->name, NULL);
    json_t *body =
        json_pack("{s:o, s:o}", "targets", json_bytes_list((const char *const *)args->operands),
                  "reason", json_text(args_last(args, "--reason")));

    return args_print_reply(args, post_with_origin(path, body, err), NULL, print_status);
}

const Command drain_command = {
    .name = "drain",
    .summary = "Start no more jobs on this machine, a host, or devices such as gpu:1",
    .details = "Running jobs go on. DEVICE is a resource and a number from `chipq status`, or a "
               "whole resource such as gpu. On an ssh pool it is a host such as ws2, or a part of "
               "one such as ws2:gpu:1.",
    .examples = EXAMPLES({"Take one GPU out of use", "chipq drain gpu:1 --reason 'ECC errors'"}),
    .operands = "[DEVICE]...",
    .options =
        (const CliOption[]){
            {"--reason", 0, "TEXT", "What to tell those whose jobs wait"},
            OPTION_JSON,
            {0},
        },
    .run = drain_or_undrain,
};

const Command undrain_command = {
    .name = "undrain",
    .summary = "Put drained devices or hosts back in use, or all that is drained",
    .examples = EXAMPLES({"Put everything back in use", "chipq undrain"}),
    .operands = "[DEVICE]...",
    .options = json_only,
    .run = drain_or_undrain,
};
