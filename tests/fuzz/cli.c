/* What chipq itself reads: its arguments, a .chipqignore and the daemon's answers. */
#include <stdio.h>

#include "cli/parsers.h"
#include "cli/snapshot/ignore.h"

/* The rules, and then a path in each part. */
static void read_rules(const char *input, size_t size)
{
    Error *err = NULL;
    g_autoptr(GString) text = fuzz_next_part(&input, &size);
    g_autoptr(GArray) rules = ignore_rules_new();
    g_autofree char *link = g_build_filename(fuzz_directory(), ".chipqignore", NULL);

    if (!text)
        return;
    g_assert_true(symlink(fuzz_file(text->str, text->len), link) == 0 || errno == EEXIST);
    if (!fuzz_accepted(ignore_rules_load(rules, fuzz_directory(), "", &err), &err))
        return;
    for (GString *path; (path = fuzz_next_part(&input, &size)); g_string_free(path, true))
        g_assert_true(ignore_rules_match(rules, path->str, true) != IGNORE_UNDECIDED ||
                      ignore_rules_match(rules, path->str, false) == IGNORE_UNDECIDED);
}

static void print_failure(const char *text)
{
    dprintf(STDERR_FILENO, "%s\n", text);
}

static void log_failure(const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
                        const char *text, void *data G_GNUC_UNUSED)
{
    print_failure(text);
}

/* libFuzzer and the sanitizers have standard error already, and GLib is given it here. */
static void leave_terminal(void)
{
    stdout = stderr = fopen("/dev/null", "we");
    g_assert_nonnull(freopen("/dev/null", "re", stdin));
    g_set_printerr_handler(print_failure);
    g_log_set_default_handler(log_failure, NULL);
}

void fuzz(const char *input, size_t size)
{
    static const Parser parsers[] = {{'F', read_flags},
                                     {'G', read_gcloud_line},
                                     {'I', read_rules},
                                     {'R', read_reply},
                                     {'W', read_stream},
                                     {'M', read_mixed_stream},
                                     {0}};

    if (stdout != stderr)
        leave_terminal();
    fuzz_choose(parsers, input, size);
}
