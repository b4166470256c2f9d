/*
 * Puts the store, the state table, the allocator and the scheduler through random events, and holds
 * them to model.h. `-m slow` makes that a million, and `--seed` repeats a run.
 */
#include <string.h>

#include "base/tree.h"
#include "model.h"
#include "queue/queue.h"
#include "queue/store/drains.h"
#include "queue/store/order.h"
#include "queue/store/store_private.h"

static const char *const kind_names[KINDS] = {"gpu", "tpu", "licence", "cpu"};

typedef struct {
    Home home;
    Store *store;
    Inventory *inventory;
    Resources *counts;
    Fairness rules;
    Model model;
    Model acknowledged;
    int starts;
    int overtakings;
    int crashes;
} World;

static int below(int limit)
{
    return g_test_rand_int_range(0, limit);
}

static void open_store(World *world)
{
    world->store = store_open(&world->home, NULL);
    g_assert_nonnull(world->store);
    /* No power is cut here, and syncing would take most of the time. */
    db_script(world->store->db, "PRAGMA synchronous = OFF");
    store_begin(world->store);
}

static void check_job(World *world, const Expected *expected)
{
    g_autoptr(Job) job = store_load(world->store, expected->id);

    g_assert_nonnull(job);
    g_assert_cmpstr(state_name(job->state), ==, state_name(expected->state));
    g_assert_cmpint(job->priority, ==, expected->priority);
    g_assert_cmpint(job->attempts, ==, expected->attempts);
    g_assert_cmpint(job->held, ==, expected->held);
    g_assert_cmpint(job->stop_requested, ==, expected->stopping);
    g_assert_cmpint(job_is_in_line(job), ==, is_in_line(&world->model, expected));
}

static void check_counts(World *world, const Expected *job)
{
    g_autoptr(Job) stored = store_load(world->store, job->id);
    g_autofree char *need = resources_encode(stored->need);
    PendingJob request_class = {.need = stored->need, .owner = stored->owner};
    int64_t alike = 0;

    for (const Expected *other = world->model.jobs; other < world->model.jobs + SLOTS; other++)
        alike += other->id && other->state == job->state;
    g_assert_cmpint(job_count_in(world->store, job->state), ==, alike);
    g_assert_cmpint(
        store_count_ahead(world->store, &request_class, stored->priority, stored->sequence), ==,
        db_number(
            world->store->db,
            "SELECT count(*) FROM jobs WHERE in_line AND need = ? AND owner = ?"
            " AND (-priority, turn) < (?, ?)",
            VALUES(TEXT(need), INT(stored->owner), INT(-stored->priority), INT(stored->sequence))));
}

static void check_nothing_lost(World *world)
{
    g_autoptr(GArray) ids = store_list_after(world->store, 0, SLOTS + 1);
    guint count = 0;

    for (const Expected *job = world->model.jobs; job < world->model.jobs + SLOTS; job++) {
        if (!job->id)
            continue;
        count++;
        check_job(world, job);
        check_counts(world, job);
        for (int number = 1; number <= job->attempts; number++) {
            g_autoptr(StoredAttempt) attempt = store_load_attempt(world->store, job->id, number);

            g_assert_nonnull(attempt);
            g_assert_cmpint(attempt->ended_ms == 0, ==,
                            number == job->attempts && job->state == STATE_STARTING);
        }
    }
    g_assert_cmpuint(ids->len, ==, count);
    g_assert_cmpint(job_count_listed(world->store), ==, count);
}

static void check_order(World *world, const Expected *chosen)
{
    Model *model = &world->model;

    g_assert_true(may_run(model, chosen));
    for (const Expected *job = model->jobs; job < model->jobs + SLOTS; job++) {
        if (!may_run(model, job) || !is_ahead(model, job, chosen))
            continue;
        g_assert_true(memcmp(job->need, chosen->need, sizeof job->need) != 0);
        for (Kind kind = 0; kind < KINDS; kind++)
            g_assert_false(chosen->need[kind] && is_short_of(model, job, kind));
    }
}

static void check_grant(const Model *model, const Expected *job)
{
    for (Kind kind = 0; kind < KINDS; kind++)
        g_assert_cmpint(model_used(model, kind), <=, totals[kind]);
    for (Kind kind = GPU; kind <= TPU; kind++) {
        g_assert_cmpint(__builtin_popcount(job->cards[kind]), ==, cards_for(job->need[kind]));
        g_assert_cmpuint(job->cards[kind] & model->drained[kind], ==, 0);
        for (int card = 0; card < CARDS; card++)
            g_assert_cmpint(model_load(model, kind, card), <=, AMOUNT_ONE);
    }
    g_assert_true(!job->need[TPU] || has_block(job->cards[TPU], cards_for(job->need[TPU])));
}

static void start(World *world, Expected *expected, GStrv devices)
{
    g_autoptr(Job) job = store_load(world->store, expected->id);
    StoredAttempt attempt = {job->id, job->attempts + 1, "boot", devices, .started_ms = 1};
    g_autoptr(StoredAttempt) namesake = store_load_attempt(world->store, job->id, attempt.number);

    g_assert_null(namesake);
    g_assert_cmpint(attempt.number, ==, ++expected->attempts);
    queue_begin_attempt(world->store, job, &attempt);
    expected->state = STATE_STARTING;
    expected->cards[GPU] = expected->cards[TPU] = 0;
    for (char **id = devices; *id; id++)
        expected->cards[**id == 'g' ? GPU : TPU] |= 1U << g_ascii_digit_value((*id)[1]);
    world->model.served[expected->owner][main_kind(expected)] = ++world->model.last_served;
    world->starts++;
}

/* As the daemon does it. Returns whether a job was started. */
static bool start_next(World *world)
{
    g_autoptr(GArray) heads = store_list_heads(world->store, NULL, NULL);
    g_autoptr(Allocator) allocator = allocator_new(world->inventory, world->counts);
    g_auto(Assignment) given = {0};

    allocator_set_fairness(allocator, &world->rules);
    store_fill_allocator(world->store, allocator);
    drains_apply(world->store, allocator);
    fair_share_sort(world->store, allocator, heads);

    const PendingJob *next = scheduler_pick(allocator, heads, &given);
    Expected *chosen = model_find(&world->model, next ? next->job_id : 0);
    const Expected *first = model_first_in_line(&world->model);
    unsigned lacked = first ? shortages_of(&world->model, first) : 0;

    g_assert_true(lacked || chosen == first);
    if (!next)
        return false;
    g_assert_nonnull(chosen);
    check_order(world, chosen);
    start(world, chosen, given.devices);
    fair_share_note_start(world->store, allocator, next);
    check_grant(&world->model, chosen);
    if (first && chosen != first) {
        /* Whoever overtakes may leave it short of cpu, and of nothing else. */
        g_assert_cmpuint(shortages_of(&world->model, first) & ~lacked & ~(1U << CPU), ==, 0);
        world->overtakings++;
    }
    return true;
}

/* No job needs nothing: see spec_need(). */
static void choose_need(int64_t need[KINDS])
{
    int sort = below(5);

    need[GPU] = sort == 0   ? (1 + below(CARDS)) * AMOUNT_ONE
                : sort == 1 ? (1 + below(3)) * AMOUNT_ONE / 4
                            : 0;
    need[TPU] = sort == 2 ? AMOUNT_ONE << below(3) : 0;
    need[LICENCE] = below(6) == 0 ? (1 + below(2)) * AMOUNT_ONE / 2 : 0;
    need[CPU] = sort > 2 || below(3) == 0 ? (1 + below(CPUS)) * AMOUNT_ONE : 0;
}

static void submit(World *world, Expected *slot)
{
    const Expected *earlier = &world->model.jobs[below(SLOTS)];
    Expected new = {
        .owner = below(USERS), .state = STATE_QUEUED, .sequence = ++world->model.last_sequence};
    Resources *need = resources_new();
    Spec *spec = spec_new();

    spec->name = g_strdup("job");
    spec->command = g_strsplit("true", " ", 0);
    spec->priority = new.priority = below(4) == 0;
    spec->retries = new.retries = below(3);
    spec->hold = new.held = below(16) == 0;
    if (earlier->id && !has_ended_badly(earlier) && below(3) == 0) {
        new.after = earlier->id;
        spec->after = g_new0(char *, 2);
        spec->after[0] = g_strdup_printf("%" G_GINT64_FORMAT, earlier->id);
    }
    choose_need(new.need);
    for (Kind kind = 0; kind < KINDS; kind++)
        if (new.need[kind])
            resources_set(need, kind_names[kind], new.need[kind]);

    g_autoptr(Job) job = queue_submit(world->store, spec, need, &(Origin){.directory = "/"},
                                      &(Submitter){.owner = new.owner}, NULL);

    g_assert_nonnull(job);
    g_assert_cmpint(job->id, >, world->model.last_id);
    world->model.last_id = new.id = job->id;
    *slot = new;
}

static void end_attempt(World *world, Expected *expected, Job *job)
{
    static const Cause causes[] = {CAUSE_NONE,       CAUSE_SIGNAL,    CAUSE_STOP, CAUSE_TIMEOUT,
                                   CAUSE_PREEMPTION, CAUSE_LOST_HOST, CAUSE_SETUP};
    Outcome outcome = outcome_new(below(2) ? CAUSE_EXIT : causes[below(G_N_ELEMENTS(causes))], 0);

    outcome.code = below(4) == 0;
    queue_end_attempt(world->store, job, outcome, 2, NULL);
    queue_end_pauses(world->store, 2 + RERUN_MAX_PAUSE_MS);
    expect_outcome(expected, outcome.cause, outcome.code);
}

static void stop(World *world, Expected *expected, Job *job)
{
    g_assert_true(queue_stop(world->store, job, NULL));
    expected->stopping = expected->state == STATE_STARTING;
    if (expected->state == STATE_QUEUED)
        expect_end(expected, STATE_STOPPED);
}

static void hold(World *world, Expected *expected, Job *job)
{
    expected->held = expected->state == STATE_QUEUED;
    g_assert_cmpint(queue_hold(world->store, job, NULL), ==, expected->held);
}

static void release(World *world, Expected *expected, Job *job)
{
    expected->held = false;
    g_assert_true(queue_release(world->store, job, NULL));
}

static void prioritise(World *world, Expected *expected, Job *job)
{
    int priority = below(3) - 1;

    g_assert_cmpint(queue_prioritise(world->store, job, priority, NULL), ==, !has_ended(expected));
    if (!has_ended(expected))
        expected->priority = priority;
}

static void retry(World *world, Expected *expected, Job *job)
{
    bool may = has_ended(expected) && !has_ended_badly(model_find(&world->model, expected->after));

    g_assert_cmpint(queue_retry(world->store, job, true, NULL), ==, may);
    if (!may)
        return;
    expected->state = STATE_QUEUED;
    expected->sequence = ++world->model.last_sequence;
    expected->failures = expected->preemptions = 0;
}

static void remove_job(World *world, Expected *expected, Job *job)
{
    g_assert_cmpint(queue_remove(world->store, job, false, NULL), ==,
                    expected->state != STATE_STARTING);
    if (expected->state == STATE_STARTING)
        return;
    if (expected->state == STATE_QUEUED)
        expect_end(expected, STATE_STOPPED);
    model_fail_followers(&world->model);
    *expected = (Expected){0};
}

/* Jobs mostly run their course, but anything may be asked of one in any state. */
static void act_on(World *world, Expected *expected)
{
    static void (*const requests[])(World *, Expected *, Job *) = {
        stop, hold, release, release, prioritise, prioritise, retry, retry, remove_job};
    g_autoptr(Job) job = store_load(world->store, expected->id);

    g_assert_nonnull(job);
    if (expected->state == STATE_STARTING && below(4) > 0)
        end_attempt(world, expected, job);
    else if (has_ended(expected) && below(2) > 0)
        remove_job(world, expected, job);
    else
        requests[below(G_N_ELEMENTS(requests))](world, expected, job);
    model_fail_followers(&world->model);
    if (expected->id)
        check_job(world, expected);
}

/* Most of the time none is drained. */
static void drain_or_undrain(World *world)
{
    g_autoptr(Allocator) allocator = allocator_new(world->inventory, world->counts);
    Kind kind = below(2) ? GPU : TPU;
    int card = below(CARDS);
    bool drains = below(3) == 0;
    g_autofree char *target = g_strdup_printf("%s:%d", kind_names[kind], card);
    g_autoptr(json_t) drain = drain_parse(allocator, drains ? target : kind_names[kind], NULL);

    (drains ? drains_add : drains_remove)(world->store, drain);
    world->model.drained[kind] = drains ? world->model.drained[kind] | 1U << card : 0;
}

static void commit(World *world)
{
    while (start_next(world))
        continue;
    g_assert_true(store_commit(world->store, NULL));
    g_assert_true(store_end(world->store, NULL));
    g_array_unref(store_take_changed(world->store));
    world->acknowledged = world->model;
    store_begin(world->store);
}

/* The transaction is lost, perhaps with a start in it, and perhaps with the daemon. */
static void crash(World *world)
{
    start_next(world);
    if (below(2)) {
        store_close(world->store);
        open_store(world);
        g_assert_true(db_was_sealed(world->store->db));
    } else {
        g_assert_true(store_end(world->store, NULL));
        store_begin(world->store);
    }
    world->model = world->acknowledged;
    world->crashes++;
    check_nothing_lost(world);
}

static void world_init(World *world, bool is_fair)
{
    *world = (World){.home.state_dir = g_dir_make_tmp("chipq-test-XXXXXX", NULL),
                     .inventory = inventory_new(),
                     .counts = resources_new(),
                     .rules = {resources_new(), .take_turns = is_fair},
                     .model.is_fair = is_fair};
    world->acknowledged = world->model;
    if (is_fair)
        resources_set(world->rules.user_cap, "gpu", GPU_CAP * AMOUNT_ONE);
    for (Kind kind = LICENCE; kind < KINDS; kind++)
        resources_set(world->counts, kind_names[kind], totals[kind]);
    for (int i = 0; i < CARDS; i++) {
        inventory_add(world->inventory, "gpu", "nvidia", (char[]){'g', (char)('0' + i), 0}, "", i);
        inventory_add(world->inventory, "tpu", "tpu", (char[]){'t', (char)('0' + i), 0}, "", i)
            ->aligned = true;
    }
    open_store(world);
}

static void world_clear(World *world)
{
    store_close(world->store);
    tree_remove(world->home.state_dir, NULL);
    g_free(world->home.state_dir);
    inventory_free(world->inventory);
    resources_free(world->counts);
    resources_free(world->rules.user_cap);
}

static void test_random_events(const void *is_fair)
{
    int events = g_test_slow() ? 1000000 : 10000;
    World world;

    world_init(&world, *(const bool *)is_fair);
    for (int event = 0; event < events; event++) {
        Expected *slot = &world.model.jobs[below(SLOTS)];

        if (slot->id)
            act_on(&world, slot);
        else
            submit(&world, slot);
        if (below(50) == 0)
            drain_or_undrain(&world);
        if (below(200) == 0)
            crash(&world);
        else if (below(3) == 0)
            commit(&world);
    }
    check_nothing_lost(&world);
    g_test_message("%d events: %" G_GINT64_FORMAT " jobs, %d starts, %d overtakings, %d crashes",
                   events, world.model.last_id, world.starts, world.overtakings, world.crashes);
    g_assert_cmpint(world.overtakings, >, events / 100);
    world_clear(&world);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/simulation/in-order", &(bool){false}, test_random_events);
    g_test_add_data_func("/simulation/fair-use", &(bool){true}, test_random_events);
    return g_test_run();
}
