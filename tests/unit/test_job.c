#include "job/engines.h"
#include "job/fields.h"
#include "job/validate.h"
#include "queue/rerun.h"
#include "queue/store/job.h"
#include "unit.h"

static Spec *parse_spec(const char *text)
{
    g_autoptr(json_t) object = json_parse(text, strlen(text), NULL);

    return spec_from_json(object, NULL);
}

static Spec *spec_of(const char *text)
{
    Spec *spec = parse_spec(text);

    g_assert_true(spec_complete(spec, NULL));
    return spec;
}

/* A new field that is missing here fails the test, so that none is left out of storage. */
static void test_every_field_survives_storage(void)
{
    static const char text[] =
        "{\"command\":\"a; b\",\"gpus\":1,\"tpus\":4,\"ipus\":3,\"cpus\":0.5,\"memory\":1073741824,"
        "\"resource\":{\"licence\":4},\"pool\":\"p\",\"hosts\":2,\"node\":[\"a\",\"b\"],"
        "\"roles\":\"chief=1,ps=1\",\"tpu\":\"v4-16\","
        "\"tpu_name\":\"t\",\"project\":\"p\",\"zone\":\"z\","
        "\"node_selector\":{\"k\":\"v\"},\"sbatch_arg\":[\"--y\"],\"name\":\"n\",\"env\":{\"A\":{"
        "\"base64\":\"/w==\"}},"
        "\"secret\":[\"S\"],\"env_file\":[\"f\"],\"param\":{\"p\":\"1\"},\"shell\":true,\"working_"
        "dir\":\"/"
        "w\",\"link\":[\"d\"],\"in_place\":true,\"tty\":true,\"setup\":\"s\","
        "\"conda_env\":\"e\",\"job_dir\":\"gs://b/"
        "j\",\"fetch_job_dir\":true,\"framework\":\"jax\",\"image\":\"i\","
        "\"user\":\"u\",\"mount\":[\"/a:/b:ro\"],\"entrypoint\":\"\",\"shm_size\":1024,"
        "\"ipc\":\"private\",\"network\":\"host\",\"device\":[\"/dev/d\"],\"cap_add\":[\"KILL\"],"
        "\"ulimit\":[\"core=0\"],\"privileged\":true,\"docker_arg\":[\"--x\"],\"priority\":-6,"
        "\"preemptible\":true,\"after\":[\"7\"],\"after_any\":[\"8\"],\"sweep\":[\"a=1\"],\"max_"
        "running\":2,"
        "\"hold\":true,\"retries\":8,\"timeout\":0.009,\"requeue_on_timeout\":true,"
        "\"stall_timeout\":11,\"grace\":10,\"signal\":\"USR1\",\"signal_all\":true,\"notify\":"
        "\"c\"}";
    /* It is no valid job, since some fields exclude others. */
    g_autoptr(Spec) spec = parse_spec(text);
    g_autoptr(json_t) stored = spec_to_brief_json(spec);
    g_autoptr(json_t) shown = spec_to_json(spec);

    /* The one field that cannot go with --shell. */
    static const char batch[] =
        "{\"command\":[\"s\"],\"name\":\"n\",\"batch_script\":\"#!/bin/sh\\n\"}";
    g_autoptr(Spec) batch_spec = spec_of(batch);
    g_autoptr(json_t) batch_stored = spec_to_brief_json(batch_spec);

    assert_text(json_format(stored), text);
    g_assert_cmpstr(json_get_string(batch_stored, "batch_script"), ==, "#!/bin/sh\n");
    g_assert_true(json_is_null(json_object_get(shown, "batch_script")));
    json_object_del(shown, "batch_script");
    assert_text(json_format(shown), text);
}

/* A row that names no engine is refused on each, and such a row is never meant. */
static void test_every_field_is_honoured_somewhere(void)
{
    g_autoptr(Spec) blank = spec_new();

    for (const Field *field = job_fields; field->name; field++) {
        g_assert_cmpint(field->engines & BY_ENGINES, !=, 0);
        g_assert_false(field_is_given(field, blank));
    }
}

static void test_an_engine_refuses_the_options_that_do_not_name_it(void)
{
    const EngineKind unnamed = {
        .name = "new", .bit = BY_APPTAINER << 1, .check = engine_local.check};
    g_autoptr(Spec) spec = spec_of("{\"command\":[\"x\"],\"cpus\":2}");
    g_autoptr(Error) error = NULL;

    g_assert_true(engine_kind_accepts(&engine_local, spec, NULL, NULL));
    g_assert_false(engine_kind_accepts(&unnamed, spec, NULL, &error));
    g_assert_cmpstr(error->message, ==, "the new engine cannot honour --cpus");
    g_assert_cmpstr(error->remedy, ==, "leave it out, or choose another pool with --pool");
}

static void test_need(void)
{
    g_autoptr(Spec) gang = spec_of("{\"command\":[\"x\"],\"hosts\":3,\"gpus\":2,\"cpus\":0}");
    g_autoptr(Spec) plain = spec_of("{\"command\":[\"x\"]}");
    g_autoptr(Resources) gang_need = spec_need(gang);
    g_autoptr(Resources) plain_need = spec_need(plain);

    g_assert_cmpuint(gang_need->count, ==, 1);
    g_assert_cmpint(resources_get(gang_need, "gpu"), ==, 6 * AMOUNT_ONE);
    g_assert_cmpint(resources_get(plain_need, "cpu"), ==, AMOUNT_ONE);
}

static RerunDecision decide(Cause cause, int code, RerunBudget budget)
{
    Outcome outcome = outcome_new(cause, 0);

    outcome.code = code;
    return rerun_decide(&outcome, budget);
}

static void test_what_follows_an_attempt(void)
{
    const int most = MAX_FREE_PREEMPTIONS;

    g_assert_cmpint(decide(CAUSE_NONE, NO_CODE, (RerunBudget){0}), ==, RERUN_FREE_NOT_BEGUN);
    g_assert_cmpint(decide(CAUSE_UNPLACED, NO_CODE, (RerunBudget){0}), ==, RERUN_FREE_NOT_BEGUN);
    g_assert_cmpint(
        decide(CAUSE_PREEMPTION, 0, (RerunBudget){.retries_left = 1, .preemptions = most - 1}), ==,
        RERUN_FREE_PREEMPTED);
    g_assert_cmpint(
        decide(CAUSE_PREEMPTION, 0, (RerunBudget){.retries_left = 1, .preemptions = most}), ==,
        RERUN_USES_RETRY);
    g_assert_cmpint(
        decide(CAUSE_PREEMPTION, 0, (RerunBudget){.retries_left = 0, .preemptions = most}), ==,
        RERUN_NO_FAILED);
    g_assert_cmpint(decide(CAUSE_TIMEOUT, 0, (RerunBudget){0}), ==, RERUN_NO_FAILED);
    g_assert_cmpint(decide(CAUSE_EXIT, 0, (RerunBudget){true, 1, 0, true, 0}), ==,
                    RERUN_NO_SUCCEEDED);
}

static void test_free_reruns_pause_for_longer_each_time(void)
{
    g_assert_cmpint(rerun_pause_ms(1), ==, 0);
    for (int count = 2; count <= MAX_FREE_PREEMPTIONS; count++)
        g_assert_true(rerun_pause_ms(count) > rerun_pause_ms(count - 1) ||
                      rerun_pause_ms(count) == RERUN_MAX_PAUSE_MS);
    g_assert_cmpint(rerun_pause_ms(MAX_FREE_PREEMPTIONS), ==, RERUN_MAX_PAUSE_MS);
}

static void test_no_stop_or_failure_earns_a_free_rerun(void)
{
    static const Cause own[] = {CAUSE_EXIT,  CAUSE_SIGNAL, CAUSE_TIMEOUT,
                                CAUSE_STALL, CAUSE_SETUP,  CAUSE_FLUSH};

    for (size_t i = 0; i < G_N_ELEMENTS(own); i++) {
        g_assert_cmpint(decide(own[i], 1, (RerunBudget){0}), ==, RERUN_NO_FAILED);
        g_assert_cmpint(decide(own[i], 1, (RerunBudget){.retries_left = 1}), ==, RERUN_USES_RETRY);
    }
    for (Cause cause = CAUSE_NONE; cause <= CAUSE_UNPLACED; cause++)
        g_assert_cmpint(decide(cause, 1, (RerunBudget){true, 1, 0, true, 0}), ==, RERUN_NO_STOPPED);
    g_assert_cmpint(decide(CAUSE_STOP, 0, (RerunBudget){.retries_left = 1}), ==, RERUN_NO_STOPPED);
}

static void test_a_time_limit_is_free_only_while_the_job_gets_further(void)
{
    RerunBudget budget = {.retries_left = 1, .requeues_on_timeout = true};

    for (; budget.idle_timeouts < MAX_IDLE_TIMEOUTS; budget.idle_timeouts++)
        g_assert_cmpint(decide(CAUSE_TIMEOUT, 1, budget), ==, RERUN_FREE_TIMED_OUT);
    g_assert_cmpint(decide(CAUSE_TIMEOUT, 1, budget), ==, RERUN_NO_FAILED);
    g_assert_cmpint(decide(CAUSE_STALL, 1, budget), ==, RERUN_USES_RETRY);
    g_assert_cmpint(decide(CAUSE_FETCH, 0, budget), ==, RERUN_NO_FAILED);
}

static void test_only_a_retry_leaves_a_final_state(void)
{
    for (JobState state = STATE_QUEUED; state < STATE_COUNT; state++) {
        g_assert_cmpint(state_from_name(state_name(state)), ==, state);
        g_assert_cmpint(state_is_final(state), ==, state >= STATE_SUCCEEDED);
        for (JobEvent event = 0; state_is_final(state) && event < EVENT_COUNT; event++)
            g_assert_cmpint(state_after(state, event), ==,
                            event == EVENT_RETRY ? STATE_QUEUED : STATE_INVALID);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/spec/every-field-survives-storage", test_every_field_survives_storage);
    g_test_add_func("/spec/honoured-somewhere", test_every_field_is_honoured_somewhere);
    g_test_add_func("/spec/refused-elsewhere",
                    test_an_engine_refuses_the_options_that_do_not_name_it);
    g_test_add_func("/spec/need", test_need);
    g_test_add_func("/job/what-follows-an-attempt", test_what_follows_an_attempt);
    g_test_add_func("/job/no-free-rerun", test_no_stop_or_failure_earns_a_free_rerun);
    g_test_add_func("/job/rerun-timeout",
                    test_a_time_limit_is_free_only_while_the_job_gets_further);
    g_test_add_func("/job/rerun-pause", test_free_reruns_pause_for_longer_each_time);
    g_test_add_func("/job/final-states", test_only_a_retry_leaves_a_final_state);
    return g_test_run();
}
