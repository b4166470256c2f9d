#include "job/checks.h"

/* Consumes the text. */
static void set_text(json_t *check, const char *key, char *text)
{
    json_object_set_new(check, key, json_text(text));
    g_free(text);
}

json_t *check_new(const char *name, const char *status, const char *summary, const char *evidence,
                  const char *remedy)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "name", json_text(name), "status",
                     json_text(status), "summary", json_text(summary), "evidence",
                     json_text(evidence), "cure", json_text(remedy));
}

json_t *checks_add(json_t *checks, const char *name, const char *status, const char *format, ...)
{
    g_autofree char *summary = FORMATTED(format);
    json_t *check = check_new(name, status, summary, NULL, NULL);

    json_array_append_new(checks, check);
    return check;
}

json_t *checks_add_error(json_t *checks, const char *name, const char *summary, const Error *error)
{
    json_t *check = checks_add(checks, name, STATUS_FAILED, "%s", summary);

    check_set_evidence(check, "%s", error->message);
    if (error->remedy)
        check_set_remedy(check, "%s", error->remedy);
    return check;
}

void checks_add_line(json_t *checks, const Line *line)
{
    if (line_is(line, "check") && line_get(line, "status", NULL))
        json_array_append_new(
            checks, check_new(line_get(line, "name", ""), line_get(line, "status", ""),
                              line_get(line, "summary", ""), line_get(line, "evidence", NULL),
                              line_get(line, "cure", NULL)));
}

void check_set_evidence(json_t *check, const char *format, ...)
{
    set_text(check, "evidence", FORMATTED(format));
}

void check_set_remedy(json_t *check, const char *format, ...)
{
    set_text(check, "cure", FORMATTED(format));
}

void check_set_status(json_t *check, const char *status)
{
    json_object_set_new(check, "status", json_string(status));
}
