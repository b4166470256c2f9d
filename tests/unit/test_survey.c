/* Surveys of another machine, claims on devices, and what doctor makes of many hosts. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "device/device.h"
#include "engine/backends/ssh/findings.h"
#include "facts/device_claim.h"
#include "job/checks.h"
#include "probe/logind.h"
#include "unit.h"

typedef struct {
    Machine *machine;
    bool hangs;
    int round_trips;
    GString *runs; /* of nvidia-smi */
} FakeHost;

static void answer(FakeHost *host, const Line *question, Buffer *answers)
{
    const char *subject = line_get(question, "subject", "");
    const char *text = g_str_equal(subject, "-L") ? "0\nGPU 0: Tesla T4 (UUID: GPU-a)\n"
                       : g_str_equal(subject, "-q")
                           ? "0\nGPU 00000000:3B:00.0\n    GPU UUID : GPU-a\n    Minor Number : 5\n"
                           : "0\nGPU 00000000:3B:00.0\n    Processes : None\n";

    if (line_get_int(question, "kind", 0) != FACT_NVIDIA_SMI) {
        line_printf(answers, "fact\n");
        return;
    }
    g_string_append_printf(host->runs, "[%s]", subject);
    line_printf(answers, "fact text=%s late=%d\n", host->hangs ? "-1\n" : text, host->hangs);
}

static Inventory *survey(FakeHost *host, int64_t now_ms)
{
    g_string_truncate(host->runs, 0);
    machine_begin_survey(host->machine, now_ms);
    for (host->round_trips = 0;; host->round_trips++) {
        AUTO_BUFFER questions = {0};
        AUTO_BUFFER answers = {0};
        size_t offset = 0;

        machine_begin_pass(host->machine);

        g_autoptr(Inventory) found = devices_scan(&(Scan){"gpu", .machine = host->machine});

        if (!machine_end_pass(host->machine, &questions))
            return g_steal_pointer(&found);
        for (Line line; line_next(&questions, &offset, &line) && line_is(&line, "ask");)
            answer(host, &line, &answers);
        g_assert_true(machine_take_answers(host->machine, &answers));
    }
}

static void test_repeated_survey(void)
{
    g_autoptr(Machine) machine = machine_new();
    g_autoptr(GString) runs = g_string_new(NULL);
    FakeHost host = {machine, .runs = runs};

    inventory_free(survey(&host, 0));

    g_autoptr(Inventory) found = survey(&host, 1);

    g_assert_cmpstr(inventory_find(found, "GPU-a")->nodes[0], ==, "/dev/nvidia5");
    g_assert_cmpint(host.round_trips, ==, 1);
    g_assert_cmpstr(runs->str, ==, "[-L][-q -d PIDS]");
}

static void test_hung_driver(void)
{
    static const struct {
        int64_t at_s;
        const char *runs;
    } looks[] = {{0, "[-L]"}, {29, ""}, {30, "[-L]"}, {89, ""}, {90, "[-L]"}};
    g_autoptr(Machine) machine = machine_new();
    g_autoptr(GString) runs = g_string_new(NULL);
    FakeHost host = {machine, .hangs = true, .runs = runs};

    for (size_t i = 0; i < G_N_ELEMENTS(looks); i++) {
        g_autoptr(Inventory) found = survey(&host, looks[i].at_s * 1000);

        g_assert_cmpstr(runs->str, ==, looks[i].runs);
        g_assert_nonnull(strstr(json_get_string(found->problems, "gpu"), "does not answer"));
        g_assert_cmpstr(json_get_string(found->kinds, "gpu"), ==, "nvidia");
    }
    host.hangs = false;

    g_autoptr(Inventory) found = survey(&host, INT64_C(1000) * 1000);

    g_assert_cmpuint(found->devices->len, ==, 1);
    g_assert_false(json_has(found->problems, "gpu"));
}

/* A process that claims a device when it is told to, says whether it has, and then holds on. */
typedef struct {
    pid_t pid;
    int link;
} Claimer;

static Claimer claimer_start(const char *group)
{
    int ends[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));

    pid_t pid = fork();

    if (pid == 0) {
        DeviceClaims claims = {0};
        char word;

        close(ends[0]);
        if (read(ends[1], &word, 1) == 1) {
            word = (char)device_claims_take(&claims, (char *[]){"GPU-a", NULL},
                                            (Claimant){group, 7}, &(Outcome){0});
            write_fully(ends[1], &word, 1);
        }
        _exit(read(ends[1], &word, 1) != 0);
    }
    close(ends[1]);
    return (Claimer){pid, ends[0]};
}

static bool claimer_has_won(Claimer claimer)
{
    char word;

    g_assert_cmpint(read(claimer.link, &word, 1), ==, 1);
    return word;
}

static Claimer claim(const char *group, bool must_win)
{
    Claimer claimer = claimer_start(group);

    write_fully(claimer.link, "", 1);
    g_assert_cmpint(claimer_has_won(claimer), ==, must_win);
    return claimer;
}

static void claimer_kill(Claimer claimer)
{
    kill(claimer.pid, SIGKILL);
    waitpid(claimer.pid, NULL, 0);
    close(claimer.link);
}

static void test_claims_of_a_group(void)
{
    Claimer members[10];
    RivalClaim rival;

    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        members[i] = claim("ours", true);
    claimer_kill(members[0]);
    claimer_kill(claim("theirs", false));
    claimer_kill(claim(NULL, false));
    g_assert_false(device_is_claimed("GPU-a", "ours", &rival));
    g_assert_false(device_is_claimed("GPU-b", NULL, &rival));
    g_assert_true(device_is_claimed("GPU-a", NULL, &rival));
    g_assert_cmpint(rival.job_id, ==, 7);
    for (size_t i = 1; i < G_N_ELEMENTS(members); i++)
        claimer_kill(members[i]);
    g_assert_false(device_is_claimed("GPU-a", NULL, &rival));
}

static void test_race(void)
{
    for (int round = 0; round < 50; round++) {
        Claimer racers[] = {claimer_start(NULL), claimer_start(NULL), claimer_start("group")};
        int winners = 0;

        for (size_t i = 0; i < G_N_ELEMENTS(racers); i++)
            write_fully(racers[i].link, "", 1);
        for (size_t i = 0; i < G_N_ELEMENTS(racers); i++)
            winners += claimer_has_won(racers[i]);
        g_assert_cmpint(winners, ==, 1);
        for (size_t i = 0; i < G_N_ELEMENTS(racers); i++)
            claimer_kill(racers[i]);
    }
}

static void test_logind(void)
{
    g_assert_false(logind_kills("b false\nas 0\nas 0\n", "ada"));
    g_assert_true(logind_kills("b true\nas 0\nas 0\n", "ada"));
    g_assert_false(logind_kills("b true\nas 0\nas 0\n", "root"));
    g_assert_false(logind_kills("b true\nas 0\nas 2 \"root\" \"ada\"\n", "ada"));
    g_assert_true(logind_kills("b true\nas 0\nas 1 \"adam\"\n", "ada"));
    g_assert_true(logind_kills("b false\nas 1 \"ada\"\nas 0\n", "ada"));
    g_assert_false(logind_kills("b true\nas 1 \"bob\"\nas 0\n", "ada"));
}

static const char *summary_at(const json_t *checks, size_t index)
{
    return json_get_string(json_array_get(checks, index), "summary");
}

static void test_many_hosts(void)
{
    g_autoptr(json_t) by_host = json_object();
    g_autoptr(json_t) checks = json_array();

    for (int i = 0; i < 64; i++) {
        g_autofree char *name = g_strdup_printf("h%d", i);
        json_t *own = json_array();

        checks_add(own, "login", STATUS_OK, "fine");
        checks_add(own, "scratch", i % 30 == 29 ? STATUS_FAILED : STATUS_OK, "%dG",
                   i % 30 == 29 ? 0 : i + 1);
        json_object_set_new(by_host, name, own);
    }
    findings_merge(by_host, checks);
    g_assert_cmpuint(json_array_size(checks), ==, 7);
    g_assert_cmpstr(summary_at(checks, 0), ==, "all 64 hosts: fine");
    g_assert_cmpstr(summary_at(checks, 5), ==,
                    "h4: 5G; much the same on h5, h6, h7, h8, h9, h10 and 51 more");
    g_assert_cmpstr(summary_at(checks, 6), ==, "h29, h59: 0G");
}

int main(int argc, char **argv)
{
    g_autofree char *machine = g_uuid_string_random();

    /* So that its claims meet no others. */
    g_setenv("CHIPQ_SYSROOT", machine, true);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/survey/again-in-one-round-trip", test_repeated_survey);
    g_test_add_func("/survey/a-hung-driver-is-left-alone-for-longer-each-time", test_hung_driver);
    g_test_add_func("/claims/a-group-shares-and-keeps-others-out", test_claims_of_a_group);
    g_test_add_func("/claims/a-race-has-one-winner", test_race);
    g_test_add_func("/doctor/logind", test_logind);
    g_test_add_func("/doctor/many-hosts", test_many_hosts);
    return g_test_run();
}
