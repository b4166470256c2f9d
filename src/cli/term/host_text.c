#include "cli/term/host_text.h"

#include "base/text.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "cli/term/table.h"
#include "job/resources.h"

enum {
    MAX_HOSTS_LISTED = 8,
    MAX_LINES = 8,
    MAX_PARTS = 3,
};

char *format_device_holder(const json_t *device)
{
    GString *text = g_string_new(NULL);

    json_for_item(job, json_object_get(device, "jobs")) {
        int64_t share = json_get_thousandths(job, "share");
        g_autofree char *amount = format_amount(share);
        g_autofree char *label = label_of(job);

        g_string_append_printf(text, "%s%s", text->len ? ", " : "", label);
        if (share < AMOUNT_ONE)
            g_string_append_printf(text, " has %s", amount);
    }
    if (json_has(device, "outside"))
        g_string_printf(text, "outside chipq: %s", json_get_string(device, "outside"));
    return g_string_free(text->len ? text : g_string_assign(text, "-"), false);
}

/* Hosts in one state, and their sums. */
typedef struct {
    json_t *names;
    json_t *resources; /* by name: {used, total}, in thousandths */
    json_t *jobs;      /* by label */
} HostGroup;

static void group_clear(HostGroup *group)
{
    json_decref(group->names);
    json_decref(group->resources);
    json_decref(group->jobs);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HostGroup, group_clear)

static HostGroup group_new(void)
{
    return (HostGroup){json_array(), json_object(), json_object()};
}

static void group_add(HostGroup *group, const json_t *host)
{
    json_array_append(group->names, json_object_get(host, "name"));
    json_for_member(name, resource, json_object_get(host, "resources")) {
        const json_t *sum = json_object_get(group->resources, name);
        json_int_t used = json_get_int(sum, "used") + json_get_thousandths(resource, "used");
        json_int_t total = json_get_int(sum, "total") + json_get_thousandths(resource, "total");

        json_object_set_new(group->resources, name,
                            json_pack("{s:I, s:I}", "used", used, "total", total));
    }
    json_for_item(job, json_object_get(host, "jobs")) {
        g_autofree char *label = label_of(job);

        json_object_set_new(group->jobs, label, json_null());
    }
}

static char *describe_use(const json_t *resources)
{
    GString *text = g_string_new(NULL);

    json_for_member(name, sum, resources) {
        g_autofree char *used = resource_format(name, json_get_int(sum, "used"));
        g_autofree char *total = resource_format(name, json_get_int(sum, "total"));

        g_string_append_printf(text, "%s%s=%s/%s", text->len ? " " : "", name, used, total);
    }
    return g_string_free(text->len ? text : g_string_assign(text, "-"), false);
}

static char *describe_jobs(const json_t *jobs, size_t most)
{
    GString *text = g_string_new(NULL);
    size_t count = 0;

    json_for_member(label, nothing, jobs)
        if (++count <= most)
            g_string_append_printf(text, "%s%s", text->len ? ", " : "", label);
    if (count > most)
        g_string_append_printf(text, " and %zu more", count - most);
    return g_string_free(text->len ? text : g_string_assign(text, "-"), false);
}

static void add_group(Table *table, const HostGroup *group, const char *state, bool in_full)
{
    g_autofree char *names = format_host_names(group->names, MAX_PARTS);
    g_autofree char *use = describe_use(group->resources);
    g_autofree char *jobs = describe_jobs(group->jobs, in_full ? SIZE_MAX : MAX_PARTS);

    if (json_array_size(group->names) > 0)
        table_add(table, WORDS(names, state, use, jobs));
}

static void add_each(Table *table, const json_t *hosts, bool in_full)
{
    json_for_item(host, hosts) {
        g_auto(HostGroup) group = group_new();

        group_add(&group, host);
        add_group(table, &group, json_get_string(host, "state"), in_full);
    }
}

static void add_by_state(Table *table, const json_t *hosts)
{
    static const char *const states[] = {"busy", "idle", "drained", "down", "unknown"};

    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        g_auto(HostGroup) group = group_new();

        json_for_item(host, hosts)
            if (g_str_equal(json_get_string(host, "state"), states[i]))
                group_add(&group, host);
        add_group(table, &group, states[i], false);
    }
}

static void add_devices(Table *table, const json_t *host, bool only_outside)
{
    json_for_member(name, resource, json_object_get(host, "resources"))
        json_for_item(device, json_object_get(resource, "devices")) {
            g_autofree char *which = g_strjoin(" ", json_get_string(host, "name"), name,
                                               json_get_string(device, "number"), NULL);
            g_autofree char *holder = format_device_holder(device);

            if (!only_outside || json_has(device, "outside"))
                table_add(table, WORDS(which, json_get_string(device, "model"), holder));
        }
}

static void say_more(size_t count, size_t shown)
{
    if (count > shown)
        print_line(stdout, "and %zu more, in `chipq status --all`", count - shown);
}

static void print_devices(const json_t *hosts, bool is_brief)
{
    g_autoptr(Table) table = table_new(WORDS("DEVICE", "MODEL", "HELD BY"));

    json_for_item(host, hosts)
        add_devices(table, host, is_brief);

    size_t count = table->len - 1;
    size_t shown = is_brief ? MIN(count, MAX_LINES) : count;

    if (count == 0)
        return;
    g_ptr_array_set_size(table, (int)shown + 1);
    putchar('\n');
    table_print(table);
    say_more(count, shown);
}

/* Each is {message, remedy}. */
static json_t *list_remarks(const json_t *pool)
{
    json_t *remarks = json_array();

    if (json_has(pool, "trouble"))
        json_array_append(remarks, json_object_get(pool, "trouble"));
    json_for_item(host, json_object_get(pool, "hosts"))
        if (json_has(host, "trouble"))
            json_array_append(remarks, json_object_get(host, "trouble"));
    json_for_item(host, json_object_get(pool, "hosts")) {
        json_for_member(name, text, json_object_get(host, "problems"))
            json_array_append_new(remarks, json_pack("{s:s++++}", "message", name, " on ",
                                                     json_get_string(host, "name"), ": ",
                                                     json_string_value(text)));
        json_for_member(name, text, json_object_get(host, "notes"))
            json_array_append_new(remarks, json_pack("{s:s++++, s:b}", "message", name, " on ",
                                                     json_get_string(host, "name"), ": ",
                                                     json_string_value(text), "is_note", true));
    }
    return remarks;
}

static void print_remarks(const json_t *pool, bool is_brief)
{
    g_autoptr(json_t) remarks = list_remarks(pool);
    size_t count = json_array_size(remarks);
    size_t shown = is_brief ? MIN(count, MAX_PARTS) : count;

    if (count > 0)
        putchar('\n');
    for (size_t i = 0; i < shown; i++) {
        const json_t *remark = json_array_get(remarks, i);

        print_line(stdout, "%s: %s", json_has(remark, "is_note") ? "Note" : "Problem",
                   json_get_string(remark, "message"));
        if (json_has(remark, "remedy"))
            print_line(stdout, "  hint: %s", json_get_string(remark, "remedy"));
    }
    say_more(count, shown);
}

void print_hosts(const json_t *pool, bool in_full)
{
    const json_t *hosts = json_object_get(pool, "hosts");
    bool is_brief = !in_full && json_array_size(hosts) > MAX_HOSTS_LISTED;
    g_autoptr(Table) table = table_new(WORDS("HOST", "STATE", "USED", "JOBS"));

    if (!hosts)
        return;
    putchar('\n');
    print_line(stdout, "Pool %s%s", json_get_string(pool, "name"),
               json_array_size(hosts) ? ":" : ": its hosts are not known yet");
    if (is_brief)
        add_by_state(table, hosts);
    else
        add_each(table, hosts, in_full);
    if (table->len > 1)
        table_print(table);
    print_devices(hosts, is_brief);
    print_remarks(pool, is_brief);
}
