/* chipq show and why: a job in full, and in a few lines. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/snapshot/provenance.h"
#include "cli/term/host_text.h"
#include "cli/term/job_table.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "cli/term/table.h"
#include "job/code.h"
#include "job/fields.h"
#include "rt/buffer.h"

enum {
    MAX_MEMBERS_SHOWN = 50,
};

static void add_outcomes(Table *table, const char *name, const json_t *value)
{
    static const char *const states[] = {"succeeded", "failed", "stopped", "running", "queued"};
    AUTO_STRINGS row = {0};

    strings_printf(&row, "%s=%s", name, json_get_string(value, "value"));
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        strings_printf(&row, "%" PRId64, json_get_int(json_object_get(value, "counts"), states[i]));
    table_add(table, (const char *const *)row.items);
}

/* How a sweep's members with each value have fared, where several have it. */
static void members_print_outcomes(const json_t *job)
{
    const json_t *sweep = json_object_get(job, "sweep");
    g_autoptr(Table) table =
        table_new(WORDS("WITH", "SUCCEEDED", "FAILED", "STOPPED", "RUNNING", "QUEUED"));

    json_for_item(parameter, json_object_get(sweep, "parameters")) {
        const json_t *values = json_object_get(parameter, "values");

        for (size_t i = 0; i < json_array_size(values); i++)
            if ((int64_t)json_array_size(values) < json_get_int(sweep, "size"))
                add_outcomes(table, json_get_string(parameter, "name"), json_array_get(values, i));
    }
    if (table->len == 1)
        return;
    putchar('\n');
    table_print(table);
}

/* Takes the value over. Nothing is printed for one that is NULL or empty. */
static void print_row(const char *name, char *value)
{
    if (value && *value)
        print_line(stdout, "%-11s %s", name, value);
    g_free(value);
}

static char *text_of(const json_t *object, const char *key)
{
    return field_text_from_json(json_object_get(object, key));
}

static char *joined(const json_t *object, const char *key)
{
    g_auto(GStrv) items = json_dup_bytes_list(json_object_get(object, key));

    return items ? g_strjoinv(" ", items) : NULL;
}

static char *time_of(const json_t *object, const char *key)
{
    int64_t ms = json_get_thousandths(object, key);
    g_autoptr(GDateTime) time = ms ? g_date_time_new_from_unix_local(ms / 1000) : NULL;

    return time ? g_date_time_format(time, "%F %T %Z") : NULL;
}

static char *duration_of(const json_t *object, const char *key)
{
    int64_t ms = json_get_thousandths(object, key);

    return ms ? format_duration(ms) : NULL;
}

static void print_notification(const json_t *job)
{
    const json_t *notification = json_object_get(job, "notification");
    g_autofree char *log = text_of(notification, "log");
    const char *error = json_get_string(notification, "error");
    g_auto(GStrv) lines = json_dup_bytes_list(json_object_get(notification, "last_lines"));

    print_row("notify", text_of(json_object_get(job, "spec"), "notify"));
    if (error)
        print_row("", log ? g_strdup_printf("%s; see %s", error, log) : g_strdup(error));
    for (char **line = lines; !log && line && *line; line++)
        print_row("", g_strconcat("  ", *line, NULL));
}

/* As they would be typed. */
static char *container_options(const json_t *spec)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    for (const Field *field = job_fields; field->name; field++) {
        json_t *given = json_object_get(spec, field->name);
        g_autoptr(json_t) values =
            json_is_array(given) ? json_incref(given) : json_pack("[O?]", given);
        g_autofree char *flag = field_flag(field);

        if (field->group != container_group || g_str_equal(field->name, "image"))
            continue;
        json_for_item(value, values) {
            g_autofree char *text = json_is_boolean(value) ? NULL : field_text_from_json(value);

            if (text || json_is_true(value))
                g_strv_builder_add_many(words, flag, text, NULL);
        }
    }

    g_auto(GStrv) all = g_strv_builder_end(words);

    return text_quote_all((const char *const *)all);
}

static char *rerun_of(const json_t *rerun)
{
    if (!json_is_object(rerun))
        return NULL;
    return g_strdup_printf("job %" PRId64 "%s", json_get_int(rerun, "job"),
                           json_get_bool(rerun, "resume") ? ", resumed in its job directory" : "");
}

static char *related_job(const json_t *other)
{
    g_autofree char *label = json_has(other, "name")
                                 ? label_of(other)
                                 : g_strdup_printf("job %" PRId64, json_get_int(other, "id"));

    return g_strconcat(label, ", ", json_get_string(other, "state"), NULL);
}

static void print_pipeline(const json_t *job)
{
    json_for_item(other, json_object_get(job, "prerequisites"))
        print_row(json_get_bool(other, "any_ending") ? "after any" : "after", related_job(other));
    json_for_item(other, json_object_get(job, "followers"))
        print_row("follower", related_job(other));
}

static void print_spec(const json_t *job)
{
    json_t *spec = json_object_get(job, "spec");

    print_row("user", json_get_bool(job, "shared") ? text_of(job, "user") : NULL);
    print_row("command", text_of(job, "command_line"));
    print_row("values", format_values(job));
    json_for_member(name, value, json_object_get(spec, "param")) {
        g_autofree char *text = json_dup_bytes(value);

        print_row("param", g_strconcat(name, "=", text, NULL));
    }
    print_row("rerun of", rerun_of(json_object_get(job, "rerun")));
    print_row("in sweep", text_of(json_object_get(job, "member"), "sweep"));
    print_row("max running", text_of(json_object_get(job, "sweep"), "max_running"));
    print_row("setup", text_of(spec, "setup"));
    print_row("conda env", text_of(spec, "conda_env"));
    print_row("image", text_of(spec, "image"));
    print_row("container", container_options(spec));
    print_row("directory", text_of(job, "directory"));
    print_row("copy of", text_of(spec, "working_dir"));
    provenance_print_rows(job, print_row);
    print_row("linked", joined(spec, "link"));
    print_row("env files", joined(job, "env_files"));
    print_row("secrets", joined(spec, "secret"));
    json_for_member(name, value, json_object_get(spec, "env")) {
        g_autofree char *text = json_dup_bytes(value);

        print_row("env", g_strconcat(name, text ? "=" : " (your value)", text, NULL));
    }
    print_row("resources",
              format_resources(json_object_get(job, "resources"), json_object_get(job, "limits")));
    print_row("pool", text_of(job, "pool"));
    print_row("tpu", text_of(spec, "tpu"));
    if (json_has(spec, "tpu_name"))
        print_row("tpu name",
                  g_strdup_printf("%s, in %s of %s", json_get_string(spec, "tpu_name"),
                                  json_get_string(spec, "zone"), json_get_string(spec, "project")));
    json_for_member(name, value, json_object_get(spec, "node_selector"))
        print_row("nodes", g_strconcat(name, "=", json_string_value(value), NULL));
    print_row("hosts", text_of(job, "hosts"));
    print_row("pinned to", joined(spec, "node"));
    print_row("roles", text_of(spec, "roles"));
    print_row("priority", text_of(job, "priority"));
    print_row("preemptible", json_get_bool(job, "preemptible") ? g_strdup("yes") : NULL);
    print_row("interactive", json_get_bool(job, "interactive") ? g_strdup("yes") : NULL);
    print_pipeline(job);
    print_row("timeout", duration_of(spec, "timeout"));
    print_row("at limit", json_get_bool(spec, "requeue_on_timeout") ? g_strdup("requeue") : NULL);
    print_row("stall limit", duration_of(spec, "stall_timeout"));
    if (json_get_int(spec, "retries") > 0)
        print_row("retries", g_strdup_printf("%" PRId64 " of %" PRId64 " used",
                                             json_get_int(job, "retries_used"),
                                             json_get_int(spec, "retries")));
    print_notification(job);
}

/* An attempt's record does not name the files that differ. */
static char *code_of(const json_t *attempt)
{
    const json_t *shown = json_object_get(attempt, "code");
    g_auto(Code) code = code_from_json(shown);
    g_autofree char *text = code_describe(&code);

    if (!json_is_object(shown))
        return NULL;
    return g_strconcat(text, json_get_bool(shown, "dirty") ? ", with uncommitted changes" : "",
                       json_get_bool(shown, "changed") ? " (not as submitted)" : "", NULL);
}

static void print_attempt(const json_t *attempt)
{
    g_auto(GStrv) logs = json_dup_bytes_list(json_object_get(attempt, "logs"));
    const json_t *cluster = json_object_get(attempt, "cluster");
    guint others = MAX(g_strv_length(logs), 1) - 1;

    putchar('\n');
    print_line(stdout, "attempt %" PRId64 ": %s", json_get_int(attempt, "number"),
               json_get_string(attempt, "reason"));
    print_row("  started", time_of(attempt, "started_at"));
    print_row("  ended", time_of(attempt, "ended_at"));
    print_row("  code", code_of(attempt));
    print_row("  runtime", text_of(attempt, "runtime"));
    print_row("  address", text_of(cluster, "address"));
    print_row("  context", text_of(cluster, "context"));
    print_row("  namespace", text_of(cluster, "namespace"));
    print_row("  job", text_of(cluster, "job"));
    print_row("  job id", text_of(cluster, "id"));
    print_row("  nodes", joined(cluster, "nodes"));
    print_row("  hosts", format_host_names(json_object_get(cluster, "hosts"), SIZE_MAX));
    print_row("  pods", joined(cluster, "pods"));
    print_row("  image id", text_of(attempt, "image_id"));
    print_row("  devices", joined(attempt, "devices"));
    print_row("  log", others ? g_strdup_printf("%s, and %u more rank%s beside it", logs[0], others,
                                                plural(others))
                              : g_strdup(logs[0]));
    print_row("  evidence", text_of(attempt, "evidence"));
    json_for_item(note, json_object_get(attempt, "notes"))
        print_row("  note", json_dup_bytes(note));
}

static void print_reason(const json_t *job)
{
    print_why(stdout, "", job);
}

static void print_job(const json_t *job)
{
    print_reason(job);
    putchar('\n');
    print_spec(job);
    print_row("job dir", text_of(job, "job_dir"));
    print_row("not sent", not_uploaded_of(job));
    print_row("submitted", time_of(job, "submitted_at"));
    print_row("exit code", text_of(job, "exit_code"));
    json_for_item(attempt, json_object_get(job, "attempts"))
        print_attempt(attempt);
}

static void print_members(const json_t *sweep, Error **err)
{
    int64_t id = json_get_int(sweep, "id");
    int64_t hidden = json_get_int(json_object_get(sweep, "sweep"), "size") - MAX_MEMBERS_SHOWN;
    g_autoptr(json_t) members = client_list_jobs(id, MAX_MEMBERS_SHOWN, err);

    if (!members)
        return;
    members_print_outcomes(sweep);
    putchar('\n');
    print_member_table(members);
    if (hidden > 0)
        print_line(stdout, "and %" PRId64 " more, in `chipq ls %" PRId64 "`", hidden, id);
}

static int show(const Args *args, Error **err)
{
    g_autoptr(json_t) job = client_get_job(args->operands[0], err);

    if (job && args_has(args, "--patch"))
        return provenance_print_patch(job, err) ? EXIT_SUCCESS : EXIT_REFUSED;
    args_print(args, job, print_job);
    if (json_has(job, "sweep") && !args_has(args, "--json"))
        print_members(job, err);
    return EXIT_SUCCESS;
}

const Command show_command = {
    .name = "show",
    .operands = "JOB",
    .summary = "Show everything about a job",
    .examples = EXAMPLES({"See a job's options, attempts and files", "chipq show big"}),
    .min_operands = 1,
    .options =
        (const CliOption[]){
            {"--patch", 0, NULL,
             "Print only the uncommitted changes that it was submitted with, for git apply"},
            OPTION_JSON,
            {0},
        },
    .run = show,
};

static int why(const Args *args, Error **err)
{
    return args_print_reply(args, client_get_job(args->operands[0], err), NULL, print_reason);
}

const Command why_command = {
    .name = "why",
    .operands = "JOB",
    .summary = "Say why a job is waiting, or why it ended",
    .examples = EXAMPLES({"See who holds what a job is waiting for", "chipq why big"}),
    .min_operands = 1,
    .options = json_only,
    .run = why,
};
