/* What a job's host is told: by other ranks, a metadata server and the kernel, and in a log. */
#include "diagnosis/diagnosis.h"
#include "node/parsers.h"

/* After a byte that chooses how the attempt has ended, which is the log of both its ranks. */
static void read_log(const char *input, size_t size)
{
    static const Cause causes[] = {CAUSE_EXIT, CAUSE_SIGNAL, CAUSE_SETUP, CAUSE_STALL};
    g_autoptr(Spec) spec = spec_new();
    char *path = (char *)fuzz_file(input + (size > 0), size - (size > 0));
    Outcome outcome = outcome_new(causes[(guchar)*input % G_N_ELEMENTS(causes)], 1);

    spec->hosts = 2;
    outcome.code = 1;

    g_autoptr(json_t) found = diagnose_to_json(
        &(FailedAttempt){1, spec, &engine_local, NULL, &outcome, .logs = (char *[]){path, path}},
        5);
    g_autofree char *text = json_format(found);

    g_assert_nonnull(text);
    g_assert_true(json_is_null(found) || json_get_string(found, "cause"));
}

void fuzz(const char *input, size_t size)
{
    static const Parser parsers[] = {{'L', hear_as_rank0},
                                     {'M', hear_as_member},
                                     {'N', hear_notices},
                                     {'P', read_proc},
                                     {'C', read_cgroups},
                                     {'D', read_log},
                                     {0}};

    fuzz_choose(parsers, input, size);
}
