/* An ssh pool's hosts: their names, when they are looked at, and when one is to blame. */
#include "queue/sched/faulty_host.h"
#include "server/services/node_state.h"
#include "unit.h"

#define SECOND G_TIME_SPAN_SECOND
#define MINUTE G_TIME_SPAN_MINUTE

static void test_names(void)
{
    static const char *const good[][2] = {
        {"ws1", "ws1"},
        {"ws1.lab.example", "ws1.lab.example"},
        {"me@10.0.0.7", "10.0.0.7"},
        {"me@corp.example@ws1", "ws1"},
        {"CORP\\me@ws1", "ws1"},
        {"ssh://ws1", "ws1"},
        {"ssh://me@ws1:2222", "ws1"},
        {"fd00::7", "fd00::7"},
        {"ssh://me@[fd00::7]:22", "fd00::7"},
    };
    static const char *const bad[] = {
        "",       "-oProxyCommand=x", "me@-x", "-l@ws1",    "ws1:22",       "ssh://ws1:0",
        "ws1\n",  "ssh://ws1:65536",  "ws;1",  "ws[1-3]",   "ssh://ws1/a",  "$(x)@ws1",
        "ssh://", "http://ws1",       "me@",   "w\xc3\xa9", "ssh://fd00::7"};

    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_text(node_name_in(good[i][0]), good[i][1]);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_text(node_name_in(bad[i]), NULL);
}

typedef struct {
    NodeState state;
    int64_t now_us;
} Watch;

static Watch watch_new(void)
{
    return (Watch){{.node = node_new("ws1", NULL)}, 1000 * MINUTE};
}

static void watch_clear(Watch *watch)
{
    node_free(watch->state.node);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Watch, watch_clear)

static void take(Watch *watch, Node *answer)
{
    watch->state.asked_us = ++watch->now_us;
    node_state_take_answer(&watch->state, answer, watch->now_us);
}

static void answer_with_gpu(Watch *watch, const char *holder)
{
    Node answer = {.inventory = inventory_new()};

    inventory_add(answer.inventory, "gpu", "nvidia", "GPU-0", "T4", 0)->holder = g_strdup(holder);
    take(watch, &answer);
}

static void answer_with_error(Watch *watch, ErrorCode code)
{
    Node answer = {0};

    fail(&answer.trouble, code, "no");
    take(watch, &answer);
}

static int64_t pause_us(const Watch *watch, NodeDemand demand)
{
    return node_state_due(&watch->state, demand) - watch->now_us;
}

/* In so long a time, while jobs wait. */
static int count_looks(ErrorCode code, int64_t span_us)
{
    g_auto(Watch) watch = watch_new();
    int looks = 0;

    for (int64_t end_us = watch.now_us + span_us; watch.now_us < end_us; looks++) {
        answer_with_error(&watch, code);
        g_assert_cmpint(node_state_due(&watch.state, DEMAND_NONE), ==, G_MAXINT64);
        watch.now_us += pause_us(&watch, DEMAND_HOSTS);
    }
    return looks;
}

static void test_back_off(void)
{
    g_assert_cmpint(count_looks(ERROR_BUSY, 10 * MINUTE), >=, 20);
    g_assert_cmpint(count_looks(ERROR_BUSY, 10 * MINUTE), <=, 30);
    g_assert_cmpint(count_looks(ERROR_UNAUTHENTICATED, 10 * MINUTE), ==, 1);
    g_assert_cmpint(count_looks(ERROR_UNAUTHENTICATED, G_TIME_SPAN_DAY), <=, 26);
}

static void test_many_submissions_cause_few_logins(void)
{
    g_auto(Watch) watch = watch_new();
    int logins = 0;

    answer_with_error(&watch, ERROR_UNAUTHENTICATED);
    for (int second = 0; second < 200; second++) {
        node_state_retry_login(&watch.state, true, watch.now_us += SECOND);
        if (pause_us(&watch, DEMAND_HOSTS) > 0)
            continue;
        g_assert_true(second < 2 || second >= 180);
        answer_with_error(&watch, ERROR_UNAUTHENTICATED);
        logins++;
    }
    g_assert_cmpint(logins, ==, 3);
}

static void test_holders_are_awaited(void)
{
    g_auto(Watch) watch = watch_new();

    for (int i = 0; i < 20; i++)
        answer_with_gpu(&watch, "pid 7");
    /* A gang may still be waiting for its other hosts' answers. */
    g_assert_cmpint(node_state_due(&watch.state, DEMAND_DEVICES), ==, G_MAXINT64);
    watch.state.is_fresh = false;
    g_assert_cmpint(pause_us(&watch, DEMAND_DEVICES), ==, 2 * SECOND);
    g_assert_cmpint(pause_us(&watch, DEMAND_HOSTS), ==, MINUTE);
    answer_with_gpu(&watch, NULL);
    watch.state.is_fresh = false;
    g_assert_cmpint(pause_us(&watch, DEMAND_DEVICES), ==, MINUTE);
}

static void test_slow_host(void)
{
    g_auto(Watch) watch = watch_new();

    answer_with_gpu(&watch, NULL);
    watch.state.asked_us = watch.now_us;
    g_assert_cmpint(pause_us(&watch, DEMAND_NONE), ==, 5 * SECOND);
    node_state_call_slow(&watch.state);
    g_assert_nonnull(watch.state.node->trouble);
    g_assert_cmpint(node_state_due(&watch.state, DEMAND_DEVICES), ==, G_MAXINT64);
    watch.now_us += 8 * SECOND;
    node_state_take_answer(&watch.state, &(Node){.inventory = inventory_new()}, watch.now_us);
    g_assert_null(watch.state.node->trouble);
    watch.state.asked_us = watch.now_us;
    g_assert_cmpint(pause_us(&watch, DEMAND_NONE), ==, 21 * SECOND);
}

static void test_confirmation(void)
{
    static const char *const gpu[] = {"GPU-0", NULL};
    g_auto(Watch) watch = watch_new();
    NodeState *state = &watch.state;

    answer_with_gpu(&watch, NULL);
    g_assert_true(node_state_confirm(state, gpu, watch.now_us));
    state->is_fresh = false;
    g_assert_true(node_state_confirm(state, NULL, watch.now_us));
    g_assert_cmpint(node_state_due(state, DEMAND_NONE), ==, G_MAXINT64);
    g_assert_false(node_state_confirm(state, gpu, ++watch.now_us));
    g_assert_cmpint(pause_us(&watch, DEMAND_NONE), ==, 0);

    /* A look that began while a job had the device says nothing of it. */
    state->taken = (GStrv)gpu;
    answer_with_gpu(&watch, "pid 7");
    g_assert_null(inventory_find(state->node->inventory, "GPU-0")->holder);
    g_assert_false(node_state_confirm(state, gpu, watch.now_us));

    /* A job's end is a sign of life, so a hand-over waits for no look. */
    watch.now_us += G_TIME_SPAN_DAY;
    g_assert_false(node_state_confirm(state, NULL, watch.now_us));
    node_state_note_end(state, false, watch.now_us);
    g_assert_true(node_state_confirm(state, NULL, watch.now_us));
}

static void test_doubt(void)
{
    g_auto(Watch) watch = watch_new();
    Outcome refusal = outcome_new(CAUSE_UNPLACED, 0);

    outcome_explain(&refusal, "", "it hung up");
    for (int doubts = 0; doubts < 10; doubts++) {
        answer_with_gpu(&watch, NULL);
        g_assert_true(node_state_confirm(&watch.state, NULL, watch.now_us));
        node_state_note_end(&watch.state, true, ++watch.now_us);
        node_state_note_refusal(&watch.state, &refusal);
        g_assert_cmpint(watch.state.node->trouble != NULL, ==, doubts > 0);
        g_assert_false(node_state_confirm(&watch.state, NULL, watch.now_us));
        g_assert_cmpint(pause_us(&watch, DEMAND_NONE) > 0, ==, doubts > 0);
        watch.now_us += pause_us(&watch, DEMAND_NONE);
    }
}

/*
 * Each word is an attempt: JOB, + or -, its hosts as letters, and then :WORK, or /VALUES with
 * commas for a member of the sweep. Returns the jobs that count against the host a, or NULL.
 */
static char *blame(const char *history)
{
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(host_result_free);
    g_auto(GStrv) words = g_strsplit(history, " ", 0);

    for (char **word = words; *word; word++) {
        char *rest;
        HostResult result = {.job_id = g_ascii_strtoll(*word, &rest, 10)};
        g_autoptr(GStrvBuilder) hosts = g_strv_builder_new();

        result.failure = *rest++ == '-' ? g_strdup("failed") : NULL;
        for (; g_ascii_isalpha(*rest); rest++)
            g_strv_builder_add(hosts, (char[]){*rest, '\0'});
        result.hosts = g_strv_builder_end(hosts);
        result.work = *rest ? g_str_hash(rest) : (uint64_t)result.job_id;
        result.sweep = *rest == '/';
        result.values = g_strsplit(result.sweep ? rest + 1 : "", ",", 0);
        result.started_ms = result.ended_ms = results->len;
        g_ptr_array_add(results, g_memdup2(&result, sizeof result));
    }

    g_autoptr(GArray) evidence = faulty_host_evidence(results, "a");
    GString *jobs = g_string_new(NULL);

    for (guint i = 0; evidence && i < evidence->len; i++)
        g_string_append_printf(jobs, "%d",
                               (int)g_array_index(evidence, HostEvidence, i).failure->job_id);
    return g_string_free(jobs, !evidence);
}

static void test_faulty_host(void)
{
    assert_text(blame("1-a 1+b 2-a 2+b 3-a"), NULL);
    assert_text(blame("1-a 1+b 2-a 2+b 3-a 3+c"), "123");
    assert_text(blame("1-a:x 2-a:x 3-a:x 4+b:x"), "123");
    assert_text(blame("1-a 1+bc 2-a 2+bc 3-a 3+bc"), "123");
    /* It has gone bad lately, or another is bad too. */
    assert_text(blame("9+a:x 1-a:x 2-a:x 3-a:x 4+b:x"), "123");
    assert_text(blame("1-a:x 5-c:x 2-a:x 3-a:x 4+b:x"), "123");
    /* It is eating a sweep. */
    assert_text(blame("1-a/s=1 2-a/s=2 3-a/s=3 4-a/s=4 5+b/s=5"), "1234");
    assert_text(blame("1-a/l=1,s=1 2-a/l=1,s=2 3-a/l=1,s=3 4+b/l=1,s=4 5-a/l=2,s=1"), NULL);
    assert_text(blame("1-a/l=1,s=1 2-a/l=1,s=2 3-a/l=1,s=3 4-a/l=1,s=4 5+b/l=1,s=5"), "1234");
}

static void test_innocent_host(void)
{
    /* A bug fails everywhere, or has been mended since. */
    assert_text(blame("1-a:x 2-a:x 3-a:x 4-a:x 5-b:x 6+b:y"), NULL);
    assert_text(blame("1-a:x 2-a:y 3-a:z 4-a:z 5+b:w"), NULL);
    /* What worked before may have been broken since. */
    assert_text(blame("9+b:x 1-a:x 2-a:x 3-a:x"), NULL);
    /* It fails now and then, wherever it runs. */
    assert_text(blame("1-a:x 2-b:x 3-a:x 4-a:x 5+b:x"), NULL);
    assert_text(blame("1-a 1+b 2-a 2+b 9+a 3-a 3+b"), NULL);
    assert_text(blame("1-a 1-a 1-a 1-a 1+b"), NULL);
    assert_text(blame("1-a 2-a 3-a 1+ab 2+ab 3+ab"), NULL);
    /* One bad value fails quickly, so one host gets all of its members. */
    assert_text(blame("1-a/l=9,s=1 2-a/l=9,s=2 3-a/l=9,s=3 4-a/l=9,s=4 5+b/l=1,s=1 6+b/l=1,s=2 "
                      "7+c/l=1,s=3 8+c/l=1,s=4"),
                NULL);
    /* So may a range of them. */
    assert_text(blame("1+a/n=1 2-a/n=5 3-a/n=6 4-a/n=7 5-a/n=8 6+b/n=2"), NULL);
    assert_text(blame("1-a/n=9 2-b/n=8 3-a/n=7 4-a/n=6 5-a/n=5 6+b/n=1"), NULL);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/hosts/names", test_names);
    g_test_add_func("/hosts/back-off", test_back_off);
    g_test_add_func("/hosts/few-logins", test_many_submissions_cause_few_logins);
    g_test_add_func("/hosts/holders-are-awaited", test_holders_are_awaited);
    g_test_add_func("/hosts/slow", test_slow_host);
    g_test_add_func("/hosts/confirmation", test_confirmation);
    g_test_add_func("/hosts/doubt", test_doubt);
    g_test_add_func("/hosts/faulty", test_faulty_host);
    g_test_add_func("/hosts/innocent", test_innocent_host);
    return g_test_run();
}
