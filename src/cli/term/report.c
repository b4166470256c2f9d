#include "cli/term/report.h"

#include "base/text.h"

static bool has_printed_json;

void print_line(FILE *out, const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);
    g_autofree char *line = text_printable(text);

    fprintf(out, "%s\n", line);
}

void say(const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);

    print_line(stderr, "chipq: %s", text);
}

void report_error(const Error *error)
{
    say("%s", error->message);
    if (error->remedy)
        print_line(stderr, "  hint: %s", error->remedy);
}

void report_warnings(const json_t *reply)
{
    json_for_item(warning, json_object_get(reply, "warnings"))
        say("warning: %s", json_string_value(warning));
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_STYLE | JSON_INDENT(2));
    putchar('\n');
    has_printed_json = true;
}

void print_json_error(const Error *error)
{
    g_autoptr(json_t) reply = json_from_error(error);
    g_autoptr(json_t) others = json_array();

    for (const Error *other = error->next; other; other = other->next) {
        g_autoptr(json_t) wrapped = json_from_error(other);

        json_array_append(others, json_object_get(wrapped, "error"));
    }
    if (error->next)
        json_object_set(reply, "other_errors", others);
    if (!has_printed_json)
        print_json(reply);
}
