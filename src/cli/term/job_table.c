#include "cli/term/job_table.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "cli/term/table.h"
#include "cli/term/terminal.h"
#include "rt/buffer.h"

enum {
    MAX_ARGUMENTS_WIDTH = 60
};

static json_t *values_of(const json_t *member)
{
    return json_object_get(json_object_get(member, "member"), "values");
}

/* "on ws1", by its last attempt; NULL unless chipq has chosen hosts for that. */
static char *describe_place(const json_t *job)
{
    const json_t *hosts = hosts_of(job);
    g_autofree char *names = format_host_names(hosts, 2);

    return hosts && !g_str_equal(json_get_string(job, "state"), "queued")
               ? g_strconcat("on ", names, NULL)
               : NULL;
}

void print_member_table(const json_t *members)
{
    AUTO_STRINGS heading = {0};

    strings_add(&heading, "ID");
    json_for_member(name, value, values_of(json_array_get(members, 0)))
        strings_add(&heading, name);
    strings_add_all(&heading, WORDS("STATE", "TIME", "REASON"));

    g_autoptr(Table) table = table_new((const char *const *)heading.items);

    json_for_item(member, members) {
        g_autofree char *time = format_job_time(member);
        g_autofree char *place = describe_place(member);
        g_autofree char *state = g_strjoin(" ", json_get_string(member, "state"), place, NULL);
        AUTO_STRINGS row = {0};

        strings_printf(&row, "%" PRId64, json_get_int(member, "id"));
        json_for_member(name, value, values_of(member))
            strings_add(&row, json_string_value(value));
        strings_add_all(&row, WORDS(state, time, json_get_string(member, "reason")));
        table_add(table, (const char *const *)row.items);
    }
    table_print(table);
}

/*
 * A command line's options, each with the value that follows it, and its other words. Each part
 * starts with a mark and a space, which for those words is their place among them.
 */
static GStrv split_arguments(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line ? line : "", " ", 0);
    g_autoptr(GStrvBuilder) parts = g_strv_builder_new();
    int place = 0;

    for (char **word = words; *word; word++) {
        bool is_option = **word == '-';
        const char *next = word[1];

        if (is_option && !strchr(*word, '=') && next && (*next != '-' || g_ascii_isdigit(next[1])))
            strv_builder_printf(parts, "- %s %s", *word++, next);
        else if (is_option)
            strv_builder_printf(parts, "- %s", *word);
        else
            strv_builder_printf(parts, "%d %s", place++, *word);
    }
    return g_strv_builder_end(parts);
}

static void count_one_more(json_t *counts, const char *key)
{
    json_object_set_new(counts, key, json_integer(json_get_int(counts, key) + 1));
}

/* By name: how many jobs have each part of a command line, and under "" how many there are. */
static json_t *count_arguments(const json_t *jobs)
{
    json_t *by_name = json_object();

    json_for_item(job, jobs) {
        const char *name = json_get_string(job, "name");
        g_auto(GStrv) parts = split_arguments(json_get_string(job, "command_line"));
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

        if (!json_has(by_name, name))
            json_object_set_new(by_name, name, json_object());
        count_one_more(json_object_get(by_name, name), "");
        for (char **part = parts; *part; part++)
            if (g_hash_table_add(seen, *part))
                count_one_more(json_object_get(by_name, name), *part);
    }
    return by_name;
}

/* What not all of its namesakes have. */
static char *describe_difference(const json_t *job, const json_t *counts)
{
    g_auto(GStrv) parts = split_arguments(json_get_string(job, "command_line"));
    g_autoptr(GString) text = g_string_new(NULL);

    if (json_has(job, "member"))
        return format_values(job);
    for (char **part = parts; *part; part++)
        if (json_get_int(counts, *part) < json_get_int(counts, ""))
            g_string_append(text, strchr(*part, ' '));

    g_autofree char *printable = text_printable(g_strstrip(text->str));

    return text_cut(printable, MAX_ARGUMENTS_WIDTH);
}

static char *describe_submission(const json_t *job, GTimeZone *zone)
{
    int64_t ms = json_get_thousandths(job, "submitted_at");
    g_autoptr(GDateTime) utc = ms ? g_date_time_new_from_unix_utc(ms / 1000) : NULL;
    g_autoptr(GDateTime) then = utc ? g_date_time_to_timezone(utc, zone) : NULL;
    g_autoptr(GDateTime) now = g_date_time_new_now(zone);

    if (!then)
        return g_strdup("");

    bool is_today = g_date_time_get_year(then) == g_date_time_get_year(now) &&
                    g_date_time_get_day_of_year(then) == g_date_time_get_day_of_year(now);

    return g_date_time_format(then, is_today ? "%T" : "%F %R");
}

static char *describe_resources(const json_t *job)
{
    g_autofree char *counted = format_resources(json_object_get(job, "resources"), NULL);
    g_autofree char *place = describe_place(job);

    return g_strstrip(
        g_strjoin(" ", counted, place ? place : json_get_string(job, "tpu_name"), NULL));
}

/* That of a job that has succeeded says no more than its state. */
static const char *telling_reason(const json_t *job)
{
    return g_str_equal(json_get_string(job, "state"), "succeeded") && !json_has(job, "sweep")
               ? NULL
               : json_get_string(job, "reason");
}

typedef struct {
    bool users;
    bool pools;
    bool times;
    bool reasons;
    bool arguments;
} JobColumns;

/* The differences are one for each job. */
static JobColumns choose_columns(const json_t *jobs, const json_t *by_name, char **differences)
{
    const json_t *first = json_array_get(jobs, 0);
    JobColumns columns = {.users = json_get_bool(first, "shared"),
                          .times = json_object_size(by_name) < json_array_size(jobs),
                          .reasons = !first};

    json_for_item(job, jobs) {
        columns.pools |= g_strcmp0(json_get_string(job, "pool"), json_get_string(first, "pool"));
        columns.reasons |= telling_reason(job) != NULL;
    }
    for (; *differences; differences++)
        columns.arguments |= **differences;
    return columns;
}

/* The cells are for all columns, whether or not they are shown. */
static GStrv choose_cells(JobColumns columns, const char *const *cells)
{
    const bool is_shown[] = {
        true,          columns.users,     true,           true, true, true, columns.times,
        columns.pools, columns.arguments, columns.reasons};
    g_autoptr(GStrvBuilder) row = g_strv_builder_new();

    for (size_t i = 0; i < G_N_ELEMENTS(is_shown); i++)
        if (is_shown[i])
            g_strv_builder_add(row, cells[i] ? cells[i] : "");
    return g_strv_builder_end(row);
}

static GStrv cells_of(JobColumns columns, const json_t *job, const char *difference,
                      GTimeZone *zone)
{
    g_autofree char *id = id_of(job);
    g_autofree char *resources = describe_resources(job);
    g_autofree char *time = format_job_time(job);
    g_autofree char *submitted = columns.times ? describe_submission(job, zone) : NULL;

    return choose_cells(columns,
                        WORDS(id, json_get_string(job, "user"), json_get_string(job, "name"),
                              json_get_string(job, "state"), resources, time, submitted,
                              json_get_string(job, "pool"), difference, telling_reason(job)));
}

void print_job_table(FILE *out, const json_t *jobs)
{
    g_autoptr(json_t) by_name = count_arguments(jobs);
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    size_t count = json_array_size(jobs);
    g_auto(GStrv) differences = g_new0(char *, count + 1);

    for (size_t i = 0; i < count; i++) {
        const json_t *job = json_array_get(jobs, i);

        differences[i] =
            describe_difference(job, json_object_get(by_name, json_get_string(job, "name")));
    }

    JobColumns columns = choose_columns(jobs, by_name, differences);
    g_auto(GStrv) heading =
        choose_cells(columns, WORDS("ID", "USER", "NAME", "STATE", "RESOURCES", "TIME", "SUBMITTED",
                                    "POOL", "ARGUMENTS", "REASON"));
    g_autoptr(Table) table = table_new((const char *const *)heading);

    for (size_t i = 0; i < count; i++) {
        g_auto(GStrv) cells = cells_of(columns, json_array_get(jobs, i), differences[i], zone);

        table_add(table, (const char *const *)cells);
    }
    table_print_to(out, table);
}
