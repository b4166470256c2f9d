/* Cures for pools and TPUs that the end-to-end tests have not got, and the cost of a diagnosis. */
#include <glib/gstdio.h>
#include <string.h>

#include "diagnosis/diagnosis.h"
#include "diagnosis/failures.h"

#define NOT_FOUND                                                                                  \
    "ValueError: Could not lookup TPU metadata from name 'coded'. Exception: <HttpError 404 when " \
    "requesting https://tpu/v1/projects/p/locations/z-b/nodes/coded?alt=json>\n"
#define PEER_LOST "RuntimeError: Connection closed by peer [10.0.0.2]:41\n"

enum {
    LARGE_LOG = 1024 * 1024
};

/* Every rank has the same log. The diagnosis is made that many times, and timed. */
static Diagnosis *diagnose_log(FailedAttempt failed, const char *log, int times)
{
    g_autofree char *path = NULL;
    AUTO_FD fd = g_file_open_tmp(NULL, &path, NULL);
    g_autofree char **logs = g_new(char *, failed.spec->hosts);
    Outcome outcome = {.cause = CAUSE_EXIT, .code = 1};
    Diagnosis *diagnosis = NULL;

    g_assert_cmpint(write(fd, log, strlen(log)), ==, strlen(log));
    for (int rank = 0; rank < failed.spec->hosts; rank++)
        logs[rank] = path;
    failed.logs = logs;
    failed.outcome = &outcome;
    g_test_timer_start();
    for (int i = 0; i < times; i++) {
        diagnosis_free(diagnosis);
        diagnosis = diagnose(&failed);
    }
    g_unlink(path);
    return diagnosis;
}

static void assert_remedy(FailedAttempt failed, const char *log, const char *pattern)
{
    g_autoptr(Diagnosis) diagnosis = diagnose_log(failed, log, 1);

    g_assert_nonnull(diagnosis);
    if (!g_pattern_match_simple(pattern, diagnosis->remedy))
        g_test_fail_printf("'%s' is not like '%s'", diagnosis->remedy, pattern);
}

static void test_every_job_has_a_remedy(void)
{
    for (const KnownFailure *row = known_failures; row->kind; row++) {
        int last = 0;

        while (last < MAX_REMEDIES - 1 && row->remedies[last + 1].text)
            g_assert_cmpuint(row->remedies[last++].traits, !=, ANY_JOB);
        g_assert_cmpuint(row->remedies[last].traits, ==, ANY_JOB);
        g_assert_nonnull(row->remedies[last].text);
    }
}

static void test_engines(void)
{
    static const char fuse[] = "fusermount: fuse device not found\n";
    static const char pinning[] = "Call to ibv_reg_mr failed\n";
    g_autoptr(Spec) spec = spec_new();
    char *apptainer[] = {"apptainer", NULL};
    FailedAttempt local = {.spec = spec, .engine = &engine_local};
    FailedAttempt pod = {.spec = spec, .engine = &engine_kubernetes};
    FailedAttempt slurm = {.spec = spec, .engine = &engine_slurm};

    assert_remedy(local, fuse, "on the host: *");
    spec->container.image = g_strdup("image");
    assert_remedy(local, fuse, "*--mount gs://*--device /dev/fuse*");
    assert_remedy(pod, fuse, "*--mount gs://BUCKET:/data`");
    assert_remedy(slurm, fuse, "submit it with `--device /dev/fuse*");
    assert_remedy(slurm, pinning, "*--ulimit memlock*");
    slurm.runtime = apptainer;
    assert_remedy(slurm, pinning, "*--sbatch-arg*");
    assert_remedy(pod, pinning, "raise memlock on the host*");
}

static void test_missing_file(void)
{
    static const char log[] = "FileNotFoundError: [Errno 2] No such file or directory: 'data/a'\n";
    g_autoptr(Spec) spec = spec_new();

    assert_remedy((FailedAttempt){.spec = spec, .engine = &engine_ssh}, log, "*.chipqignore*");
    g_assert_null(diagnose_log((FailedAttempt){.spec = spec, .engine = &engine_local}, log, 1));
    g_assert_null(diagnose_log((FailedAttempt){.spec = spec, .engine = &engine_slurm}, log, 1));
}

static void test_named_tpus(void)
{
    static const char stopped[] = "RuntimeError: TPU \"mine\" is not yet ready; state: \"STOPPED\"";
    g_autoptr(Spec) spec = spec_new();
    FailedAttempt failed = {.spec = spec, .engine = &engine_local};

    assert_remedy(failed, stopped, "submit it with `--tpu-name mine`*");
    spec->tpu_name = g_strdup("mine");
    spec->zone = g_strdup("y-a");
    assert_remedy(failed, stopped, "`chipq doctor --tpu-name mine --zone y-a`*");
    assert_remedy(
        failed, NOT_FOUND,
        "*overrides the endpoints*`chipq doctor --tpu-name coded --zone z-b --project p`*");
}

static void measure(const char *what, int hosts, const char *piece)
{
    int times = g_test_perf() ? 50 : 1;
    g_autoptr(Spec) spec = spec_new();
    g_autoptr(GString) log = g_string_new(NULL);

    spec->hosts = hosts;
    while (log->len < LARGE_LOG)
        g_string_append(log, piece);
    g_string_append(log, "\n" PEER_LOST);

    g_autoptr(Diagnosis) diagnosis = diagnose_log((FailedAttempt){.spec = spec}, log->str, times);

    g_test_message("%s, %d hosts: %.1f ms", what, hosts, g_test_timer_elapsed() * 1000 / times);
    g_assert_cmpstr(diagnosis->kind, ==, "peer-lost");
}

/* `-m perf` makes the times worth reading. */
static void test_large_logs(void)
{
    g_autoptr(GString) wide = g_string_new("RuntimeError: Connection closed by peer [");

    while (wide->len < 2000)
        g_string_append(wide, "gloo /dev/shm/ OOM when allocating tensor ");
    g_string_append_c(wide, '\n');
    for (int hosts = 1; hosts <= SPEC_MAX_HOSTS; hosts *= hosts == 1 ? 8 : 256) {
        measure("progress", hosts,
                "2024-05-01 10:00:00 epoch 3, step 1200: loss 0.3141, lr 3e-4\n");
        measure("coloured", hosts,
                "\033[1m[rank3]: a line that says nothing in particular\033[0m\n");
        measure("near misses", hosts, wide->str);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/diagnosis/every-job-has-a-cure", test_every_job_has_a_remedy);
    g_test_add_func("/diagnosis/engines", test_engines);
    g_test_add_func("/diagnosis/missing-file", test_missing_file);
    g_test_add_func("/diagnosis/named-tpus", test_named_tpus);
    g_test_add_func("/diagnosis/large-logs", test_large_logs);
    return g_test_run();
}
