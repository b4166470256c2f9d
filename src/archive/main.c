/* chipq-archive is a program of its own, so that no other takes the time to load libarchive. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "archive/archive.h"
#include "archive/results.h"
#include "base/json.h"
#include "base/units.h"

/* As JSON, so that the server can tell a bad upload from a bad disk. Consumes the key or error. */
static bool report(char *key, Error **err)
{
    g_autoptr(json_t) reply = key ? json_pack("{s:s}", "snapshot", key) : json_from_error(*err);

    g_free(key);
    g_clear_pointer(err, error_free);
    return json_dumpf(reply, stdout, 0) == 0 || fail_errno(err, "cannot report");
}

/*
 * With the rank on standard input and output, so the report goes to standard error, as JSON. The
 * words are those of holdings_open(), and then the limit of a fetch, or what a restore has
 * `followed`.
 */
static bool transfer(char **words, bool fetches)
{
    g_autoptr(json_t) report = json_object();
    g_autoptr(Error) error = NULL;
    g_auto(Holdings) holdings = {0};
    int64_t limit = 0;

    signal(SIGPIPE, SIG_IGN);

    bool is_well = holdings_open(&holdings, words, &error) &&
                   (fetches ? parse_size(words[4], &limit, &error) &&
                                  results_fetch(&holdings, limit, stdin, stdout, report, &error)
                            : results_restore(&holdings, words + 4, stdout, &error));

    if (error)
        json_object_update_new(report, json_from_error(error));
    json_dumpf(report, stderr, 0);
    /* The way into the rank is to stay open until it has taken in the last of it. */
    fclose(stdout);
    alarm(RESULTS_MAX_IDLE_S);
    while (is_well && getchar() != EOF)
        continue;
    return is_well;
}

static bool run(int argc, char **argv, Error **err)
{
    const char *verb = argc > 1 ? argv[1] : "";
    int64_t limit = 0;

    if (g_str_equal(verb, "pack") && argc == 2)
        return pack(err);
    if (g_str_equal(verb, "prune") && argc == 3)
        return prune(argv[2], err);
    if (g_str_equal(verb, "carry") && argc == 7)
        return carry(argv[2], argv[3], argv[4], argv[5], argv[6], err);
    if (g_str_equal(verb, "store") && argc == 4)
        return parse_size(argv[2], &limit, err) && report(store(limit, argv[3], err), err);
    if (g_str_equal(verb, "unzip") && argc == 4)
        return parse_size(argv[2], &limit, err) && report(unzip(limit, argv[3], err), err);
    if (g_str_equal(verb, "merge") && argc > 5)
        return parse_size(argv[2], &limit, err) &&
               report(merge(limit, argv[3], argv[4], argv + 5, err), err);
    if (g_str_equal(verb, "unpack") && argc == 5)
        return parse_size(argv[2], &limit, err) && unpack(limit, argv[3], argv[4], err);
    if (g_str_equal(verb, "bundle") && argc == 4)
        return parse_size(argv[2], &limit, err) && bundle(limit, argv[3], err);
    return fail(err, ERROR_INVALID, "this program is started by chipq, from the same release");
}

int main(int argc, char **argv)
{
    g_autoptr(Error) error = NULL;

    if (argc == 7 && g_str_equal(argv[1], "fetch"))
        return !transfer(argv + 2, true);
    if (argc >= 6 && argc % 2 == 0 && g_str_equal(argv[1], "restore"))
        return !transfer(argv + 2, false);
    if (!run(argc, argv, &error))
        dprintf(STDERR_FILENO, "%s\n", error->message);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
