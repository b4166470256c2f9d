/*
 * Puts the store, the state table, the allocator and the scheduler through random events, and holds
 * them to model.h. `-m slow` makes that a million, and `--seed` repeats a run.
 */
#include <string.h>

#include "base/tree.h"
#include "model.h"
#include "queue/queue.h"
#include "queue/rerun_history.h"
#include "queue/sched/displacement.h"
#include "queue/store/drains.h"
#include "queue/store/order.h"
#include "queue/store/store_private.h"

enum {
    NOW_MS = 1000 * 1000
};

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
    bool has_preemptible;
    int displacements;
    int deferrals; /* starts that would have taken the room of a displacement */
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
    g_assert_cmpint(job->displaced_by != 0, ==, expected->displaced);
    g_assert_cmpint(job->retries_used, ==, MIN(expected->failures, expected->retries));
    g_assert_cmpint(job->preemptions, ==, expected->preemptions);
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
        g_assert_true(memcmp(job->need, chosen->need, sizeof job->need) != 0 ||
                      (job->owner != chosen->owner && may_spare_cap(model, job)));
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
    expected->is_young = below(4) == 0;
    expected->cards[GPU] = expected->cards[TPU] = 0;
    for (char **id = devices; *id; id++)
        expected->cards[**id == 'g' ? GPU : TPU] |= 1U << g_ascii_digit_value((*id)[1]);
    world->model.served[expected->owner][main_kind(expected)] = ++world->model.last_served;
    world->starts++;
}

/* The foremost job displaces others exactly if that gives it room, and none that it can spare. */
static void check_victims(Model *model, const Expected *job, unsigned victims)
{
    unsigned allowed = 0;

    for (int i = 0; i < SLOTS; i++)
        allowed |= (unsigned)may_displace(job, &model->jobs[i]) << i;
    g_assert_cmpint(victims != 0, ==, !would_fit(model, job, 0) && would_fit(model, job, allowed));
    g_assert_true(!victims || would_fit(model, job, victims));
    for (int i = 0; i < SLOTS; i++)
        g_assert_false(victims >> i & 1 && would_fit(model, job, victims & ~(1U << i)));
}

static void displace(World *world, const Allocator *allocator, const GArray *front)
{
    Model *model = &world->model;
    g_autoptr(GArray) plan = displacement_plan(allocator, NULL, front, NOW_MS);
    const Displacement *all = (const Displacement *)plan->data;
    const Expected *foremost = model_foremost(model);
    unsigned its_victims = 0;

    for (guint i = 0; i < plan->len; i++)
        if (all[i].by == foremost->id)
            its_victims |= 1U << (model_find(model, all[i].job_id) - model->jobs);
    if (foremost)
        check_victims(model, foremost, its_victims);
    for (guint i = 0; i < plan->len; i++) {
        g_autoptr(Job) job = store_load(world->store, all[i].job_id);
        Expected *victim = model_find(model, all[i].job_id);

        g_assert_true(may_displace(model_find(model, all[i].by), victim));
        queue_displace(world->store, job, all[i].by);
        victim->displaced = true;
        world->displacements++;
    }
    for (guint i = 0; i < plan->len; i++)
        g_assert_true(would_fit(model, model_find(model, all[i].by), 0));
}

static void mark_yielding(World *world, Allocator *allocator)
{
    store_mark_yielding(world->store, allocator);
    for (guint i = 0; i < allocator->allocations->len; i++) {
        Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->yields_ms && model_find(&world->model, allocation->job_id)->is_young)
            allocation->yields_ms = NOW_MS + 1;
    }
}

static const PendingJob *pick(World *world, const Allocator *allocator, GArray *heads,
                              const GArray *front, Assignment *given)
{
    PendingJob *next;

    while ((next = (PendingJob *)scheduler_pick(allocator, heads, given)) &&
           displacement_is_under_way(allocator, NULL) &&
           displacement_is_undone_by(allocator, front, next, given, NOW_MS)) {
        assignment_clear(given);
        next->is_unready = true;
        world->deferrals++;
    }
    return next;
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
    mark_yielding(world, allocator);

    g_autoptr(GArray) front =
        allocator->has_yielding ? store_list_front(world->store, heads, NULL) : NULL;
    const PendingJob *next = pick(world, allocator, heads, front, &given);
    Expected *chosen = model_find(&world->model, next ? next->job_id : 0);
    const Expected *first = model_first_in_line(&world->model);
    unsigned lacked = first ? shortages_of(&world->model, first) : 0;
    const Expected *foremost = model_foremost(&world->model);
    bool awaits_room =
        foremost && is_any_displaced(&world->model) && would_fit(&world->model, foremost, 0);

    /* A job that is over its owner's cap for now may have room made for it, too. */
    g_assert_true(lacked || chosen == first ||
                  (first != foremost && is_any_displaced(&world->model)));
    if (!next && front)
        displace(world, allocator, front);
    if (!next)
        return false;
    g_assert_nonnull(chosen);
    check_order(world, chosen);
    start(world, chosen, given.devices);
    fair_share_note_start(world->store, allocator, next);
    check_grant(&world->model, chosen);
    if (awaits_room && chosen->priority < foremost->priority)
        g_assert_true(would_fit(&world->model, foremost, 0));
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
    spec->priority = new.priority = world->has_preemptible ? below(5) : below(4) == 0;
    spec->retries = new.retries = below(3);
    spec->hold = new.held = below(16) == 0;
    spec->preemptible = new.preemptible = world->has_preemptible &&below(3) > 0;
    new.any_ending = below(3) == 0;
    if (earlier->id && (new.any_ending || !has_ended_badly(earlier)) && below(3) == 0) {
        GStrv after = g_new0(char *, 2);

        new.after = earlier->id;
        after[0] = g_strdup_printf("%" G_GINT64_FORMAT, earlier->id);
        *(new.any_ending ? &spec->after_any : &spec->after) = after;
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

    if (expected->displaced && below(4) > 0)
        outcome.cause = CAUSE_PREEMPTION;
    outcome.code = below(4) == 0;
    queue_end_attempt(world->store, job, outcome, 2, NULL);
    rerun_end_pauses(world->store, 2 + RERUN_MAX_PAUSE_MS);
    expect_outcome(expected, outcome.cause, outcome.code);
}

static void stop(World *world, Expected *expected, Job *job)
{
    g_assert_true(queue_stop(world->store, job, NULL));
    expected->stopping = expected->state == STATE_STARTING;
    expected->skipped = false;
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

static void requeue(World *world, Expected *expected, Job *job)
{
    if (!world->has_preemptible)
        return;

    bool may = expected->state == STATE_STARTING && !expected->stopping;

    g_assert_cmpint(queue_requeue(world->store, job, NULL), ==, may);
    expected->displaced |= may;
}

static void retry(World *world, Expected *expected, Job *job)
{
    Expected unheld = *expected;

    unheld.held = false;

    bool still_follows = expected->state == STATE_QUEUED && !is_in_line(&world->model, &unheld);
    bool may = has_ended(expected) && !cannot_follow(&world->model, expected);

    g_assert_cmpint(queue_retry(world->store, job, true, NULL), ==, may || still_follows);
    if (!may)
        return;
    expect_retry(&world->model, expected);
    model_revive_followers(&world->model, expected->id);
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
        stop, hold, release, release, prioritise, prioritise, retry, retry, remove_job, requeue};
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

typedef struct {
    bool is_fair;
    bool has_preemptible;
} Setting;

static void world_init(World *world, const Setting *setting)
{
    bool is_fair = setting->is_fair;

    *world = (World){.home.state_dir = g_dir_make_tmp("chipq-test-XXXXXX", NULL),
                     .inventory = inventory_new(),
                     .counts = resources_new(),
                     .rules = {resources_new(), .take_turns = is_fair},
                     .has_preemptible = setting->has_preemptible,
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

/* About one run in twenty has had no deferral after the usual number of events. */
static bool has_met_every_case(const World *world, int events)
{
    return world->overtakings > events / 100 &&
           (!world->has_preemptible || (world->displacements > events / 250 && world->deferrals));
}

static void test_random_events(const void *setting)
{
    int events = g_test_slow() ? 1000000 : 10000;
    int event = 0;
    World world;

    world_init(&world, setting);
    for (; event < events || !has_met_every_case(&world, events); event++) {
        Expected *slot = &world.model.jobs[below(SLOTS)];

        g_assert_cmpint(event, <, 10L * events);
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
                   event, world.model.last_id, world.starts, world.overtakings, world.crashes);
    g_test_message("%d displacements, %d deferrals", world.displacements, world.deferrals);
    g_assert_true(world.has_preemptible || world.displacements + world.deferrals == 0);
    world_clear(&world);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/simulation/in-order", &(Setting){0}, test_random_events);
    g_test_add_data_func("/simulation/fair-use", &(Setting){.is_fair = true}, test_random_events);
    g_test_add_data_func("/simulation/urgent", &(Setting){.has_preemptible = true},
                         test_random_events);
    g_test_add_data_func("/simulation/urgent-and-fair", &(Setting){true, true}, test_random_events);
    return g_test_run();
}
