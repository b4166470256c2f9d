#include "cli/term/job_text.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "cli/term/report.h"
#include "job/resources.h"

enum {
    MAX_HOST_PARTS = 4,
    MIN_RUN = 3,
};

char *id_of(const json_t *job)
{
    return g_strdup_printf("%" PRId64, json_get_int(job, "id"));
}

char *label_of(const json_t *job)
{
    return g_strdup_printf("job %" PRId64 " (%s)", json_get_int(job, "id"),
                           json_get_string(job, "name"));
}

static size_t stem_length(const char *name)
{
    size_t len = strlen(name);

    while (len > 0 && g_ascii_isdigit(name[len - 1]))
        len--;
    return len;
}

static bool is_next(const char *name, const char *other)
{
    int stem = (int)stem_length(name);
    g_autofree char *next = g_strdup_printf("%.*s%0*" PRIu64, stem, name, (int)strlen(name + stem),
                                            (uint64_t)g_ascii_strtoull(name + stem, NULL, 10) + 1);

    return name[stem] && g_str_equal(next, other);
}

char *format_host_names(const json_t *names, size_t most)
{
    g_auto(GStrv) all = json_dup_bytes_list(names);
    GString *text = g_string_new(NULL);
    char **name = all;

    for (; name && *name && most > 0; most--) {
        size_t stem = stem_length(*name);
        size_t run = 1;

        while (name[run] && is_next(name[run - 1], name[run]))
            run++;
        g_string_append(text, text->len ? ", " : "");
        if (run < MIN_RUN)
            g_string_append(text, *name);
        else
            g_string_append_printf(text, "%.*s[%s-%s]", (int)stem, *name, *name + stem,
                                   name[run - 1] + stem);
        name += run < MIN_RUN ? 1 : run;
    }
    if (name && *name)
        g_string_append_printf(text, " and %u more", g_strv_length(name));
    return g_string_free(text, false);
}

static const json_t *last_attempt_of(const json_t *job)
{
    const json_t *attempts = json_object_get(job, "attempts");

    return json_array_get(attempts, json_array_size(attempts) - 1);
}

const json_t *hosts_of(const json_t *job)
{
    return json_object_get(json_object_get(last_attempt_of(job), "cluster"), "hosts");
}

static bool is_one_of(const json_t *job, const char *key, const char *const *words)
{
    const char *word = json_get_string(job, key);

    return word && g_strv_contains(words, word);
}

static bool has_ended_by_itself(const json_t *job)
{
    return is_one_of(job, "cause", WORDS("exit", "signal"));
}

static void print_last_lines(FILE *out, const json_t *why)
{
    const json_t *diagnosis = json_object_get(why, "diagnosis");
    bool is_diagnosed = json_is_object(diagnosis);
    const json_t *last_lines = json_object_get(is_diagnosed ? diagnosis : why, "last_lines");
    int64_t rank =
        is_diagnosed ? json_get_int(diagnosis, "rank") : json_get_int(why, "failed_rank");

    if (!json_has(why, "last_lines") || json_array_size(last_lines) == 0)
        return;
    if (json_get_int(why, "hosts") > 1)
        print_line(out, "  last lines of rank %" PRId64 ":", rank);
    else
        print_line(out, "  last lines:");
    json_for_item(line, last_lines)
        print_line(out, "  | %s", json_string_value(line));
}

static void print_diagnosis(FILE *out, const json_t *job, const json_t *diagnosis)
{
    int64_t rank = json_get_int(diagnosis, "rank");

    if (json_has(job, "failed_rank") && has_ended_by_itself(job) &&
        rank != json_get_int(job, "failed_rank"))
        print_line(out,
                   "  rank %" PRId64 " failed first; rank %" PRId64 " lost it, and exited sooner",
                   rank, json_get_int(job, "failed_rank"));
    print_line(out, "  cause: %s", json_get_string(diagnosis, "cause"));
    if (json_has(diagnosis, "line"))
        print_line(out, "  shown by: %s", json_get_string(diagnosis, "line"));
    print_line(out, "  cure: %s", json_get_string(diagnosis, "cure"));
}

void print_details(FILE *out, const json_t *why)
{
    const json_t *diagnosis = json_object_get(why, "diagnosis");

    json_for_item(line, json_object_get(why, "details"))
        print_line(out, "  %s", json_string_value(line));
    print_last_lines(out, why);
    if (json_is_object(diagnosis))
        print_diagnosis(out, why, diagnosis);
    /* For such an end, the job's remedy says no more than the diagnosis. */
    if (json_has(why, "remedy") && !(json_is_object(diagnosis) && has_ended_by_itself(why)))
        print_line(out, "  hint: %s", json_get_string(why, "remedy"));
}

/* On an ssh pool the hosts are the user's own, and may well differ. */
static void print_place(FILE *out, const json_t *job)
{
    const json_t *last = last_attempt_of(job);
    const json_t *hosts = hosts_of(job);
    const json_t *diagnosis = json_object_get(job, "diagnosis");
    const json_t *blamed = json_is_object(diagnosis) ? json_object_get(diagnosis, "rank")
                                                     : json_object_get(last, "failed_rank");
    const json_t *culprit =
        json_is_integer(blamed) ? json_array_get(hosts, json_integer_value(blamed)) : NULL;
    g_autofree char *names = hosts ? format_host_names(hosts, MAX_HOST_PARTS) : NULL;

    if (!hosts || is_one_of(job, "state", WORDS("queued", "stopped")) ||
        json_get_thousandths(job, "ended_at") != json_get_thousandths(last, "ended_at"))
        return;
    if (json_array_size(hosts) == 1)
        print_line(out, "  host: %s", names);
    else if (culprit)
        print_line(out, "  hosts: %s; rank %" PRId64 " was on %s", names,
                   (int64_t)json_integer_value(blamed), json_string_value(culprit));
    else
        print_line(out, "  hosts: %s", names);
}

void print_why(FILE *out, const char *prefix, const json_t *job)
{
    g_autofree char *label = label_of(job);

    print_line(out, "%s%s, %s: %s", prefix, label, json_get_string(job, "state"),
               json_get_string(job, "reason"));
    print_place(out, job);
    print_details(out, job);
}

char *format_resources(const json_t *resources, const json_t *limits)
{
    GString *text = g_string_new(NULL);

    json_for_member(name, value, resources) {
        g_autofree char *amount = resource_format(name, json_get_thousandths(resources, name));

        g_string_append_printf(text, "%s%s=%s",
                               !text->len ? ""
                               : limits   ? ", "
                                          : " ",
                               name, amount);
        if (limits)
            g_string_append_printf(text, " (%s)", json_get_string(limits, name));
    }
    return g_string_free(text, false);
}

char *format_values(const json_t *job)
{
    GString *text = g_string_new(NULL);

    json_for_member(name, value, json_object_get(json_object_get(job, "member"), "values"))
        g_string_append_printf(text, "%s%s=%s", text->len ? " " : "", name,
                               json_string_value(value));
    return g_string_free(text, false);
}

char *format_job_time(const json_t *job)
{
    const json_t *last = last_attempt_of(job);
    int64_t started = json_get_thousandths(last, "started_at");
    int64_t ended = json_get_thousandths(last, "ended_at");

    if (json_has(job, "sweep"))
        return format_duration(MAX(
            (json_has(job, "ended_at") ? json_get_thousandths(job, "ended_at") : wall_clock_ms()) -
                json_get_thousandths(job, "submitted_at"),
            0));
    if (is_one_of(job, "state", WORDS("queued")))
        return format_duration(
            MAX(wall_clock_ms() - (last ? ended : json_get_thousandths(job, "submitted_at")), 0));
    return last ? format_duration(MAX((ended ? ended : wall_clock_ms()) - started, 0))
                : g_strdup("-");
}

int exit_code_of(const json_t *job)
{
    int code = (int)json_get_int(job, "exit_code");

    if (code > 0 || is_one_of(job, "state", WORDS("succeeded")))
        return code;
    /* It did not finish, however gracefully it took its SIGTERM. */
    if (is_one_of(job, "cause", WORDS("stop", "timeout", "stall", "preemption")))
        return 128 + SIGTERM;
    return EXIT_REFUSED;
}

/* The server of a shared queue cannot look into its users' directories, but they can. */
char *not_uploaded_of(const json_t *job)
{
    g_autofree char *mounts = json_dup_bytes(json_object_get(job, "mounts_dir"));

    return mounts && access(mounts, F_OK) == 0
               ? g_steal_pointer(&mounts)
               : json_dup_bytes(json_object_get(job, "not_uploaded"));
}
