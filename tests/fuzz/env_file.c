/* The text of an --env-file. */
#include "job/env_file.h"

#include "fuzz.h"

static char *outer[] = {"HOME=/home/me", "EMPTY=", NULL};

/* In single quotes, any value can be written so that it reads back. */
static void check_entry(const char *entry)
{
    Error *err = NULL;
    g_auto(GStrv) parts = g_strsplit(entry, "=", 2);
    g_autoptr(GString) value = g_string_new(parts[1]);
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(GStrv) variables = NULL;
    g_auto(GStrv) notes = NULL;

    g_assert_true(g_regex_match_simple("^[A-Za-z_]\\w*$", parts[0], G_REGEX_RAW, 0));
    g_assert_cmpuint(strlen(entry), <=, SPEC_MAX_STRING);
    g_string_replace(value, "\\", "\\\\", 0);
    g_string_replace(value, "'", "\\'", 0);
    g_string_printf(text, "%s='%s'\n", parts[0], value->str);
    g_assert_true(env_file_parse(text, ".env", outer, &variables, &notes, &err));
    g_assert_null(notes);
    /* But for a carriage return, which is a line's end there. */
    if (!strchr(entry, '\r'))
        g_assert_cmpstr(variables[0], ==, entry);
}

void fuzz(const char *input, size_t size)
{
    Error *err = NULL;
    g_autoptr(GString) text = g_string_new_len(input, (gssize)size);
    g_auto(GStrv) variables = NULL;
    g_auto(GStrv) notes = NULL;

    if (!fuzz_accepted(env_file_parse(text, ".env", outer, &variables, &notes, &err), &err))
        return;
    for (char **entry = variables; entry && *entry; entry++)
        check_entry(*entry);
}
