#include "engine/backends/ssh/findings.h"

#include <string.h>

#include "job/checks.h"

enum {
    /* Of one name and status. The last then stands for all of the rest. */
    MAX_LINES = 5,
    /* Where all is well. */
    MAX_NAMES = 6,
};

/* A check that several hosts have alike. */
typedef struct {
    const json_t *check; /* the first one's */
    GPtrArray *hosts;
    bool is_rest; /* the others differ from the first in their details */
} Finding;

static void finding_free(void *data)
{
    Finding *finding = data;

    g_ptr_array_unref(finding->hosts);
    g_free(finding);
}

static bool agree_on(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

/* It keeps those of one name together. */
static Finding *place_for(GPtrArray *findings, const json_t *check)
{
    Finding *last = NULL;
    int position = -1;
    int lines = 0;

    for (guint i = 0; i < findings->len; i++) {
        Finding *finding = findings->pdata[i];

        if (json_equal(finding->check, check))
            return finding;
        if (!agree_on(finding->check, check, "name"))
            continue;
        position = (int)i + 1;
        if (agree_on(finding->check, check, "status") && ++lines == MAX_LINES)
            last = finding;
    }
    if (last) {
        last->is_rest = true;
        return last;
    }
    last = g_new(Finding, 1);
    *last = (Finding){check, g_ptr_array_new(), false};
    g_ptr_array_insert(findings, position, last);
    return last;
}

static void add_names(GString *text, const GPtrArray *hosts, guint first, guint most)
{
    guint end = hosts->len - first > most ? first + most : hosts->len;

    for (guint i = first; i < end; i++)
        g_string_append_printf(text, "%s%s", i > first ? ", " : "", (const char *)hosts->pdata[i]);
    if (end < hosts->len)
        g_string_append_printf(text, " and %u more", hosts->len - end);
}

static json_t *finding_to_check(const Finding *finding, size_t host_count)
{
    const GPtrArray *hosts = finding->hosts;
    bool is_well = g_strcmp0(json_get_string(finding->check, "status"), STATUS_OK) == 0;
    guint most = is_well ? MAX_NAMES : hosts->len;
    g_autoptr(GString) summary = g_string_new(NULL);
    json_t *check = json_deep_copy(finding->check);

    if (finding->is_rest)
        g_string_append(summary, hosts->pdata[0]);
    else if (hosts->len == host_count && host_count > MAX_NAMES)
        g_string_append_printf(summary, "all %u hosts", hosts->len);
    else
        add_names(summary, hosts, 0, most);
    g_string_append_printf(summary, ": %s", json_get_string(check, "summary"));
    if (finding->is_rest && hosts->len > 1) {
        g_string_append(summary, "; much the same on ");
        add_names(summary, hosts, 1, most);
    }
    json_object_set_new(check, "summary", json_text(summary->str));
    return check;
}

void findings_merge(const json_t *by_host, json_t *checks)
{
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func(finding_free);

    json_for_member(host, list, by_host) {
        json_for_item(check, list) {
            GPtrArray *hosts = place_for(findings, check)->hosts;

            if (hosts->len == 0 || hosts->pdata[hosts->len - 1] != host)
                g_ptr_array_add(hosts, (char *)host);
        }
    }
    for (guint i = 0; i < findings->len; i++)
        json_array_append_new(checks,
                              finding_to_check(findings->pdata[i], json_object_size(by_host)));
}
