/* Runs random queues by a clock of its own, and holds forecasts and backfill to what then happens.
 */
#include "queue/sched/forecast.h"
#include "unit.h"

enum {
    JOBS = 30,
    CARDS = 4,
    USERS = 3,
    ROUNDS = 200,
};

typedef struct {
    Inventory *inventory;
    Resources *counts;
    Allocator *allocator;
    GArray *line;
    int64_t now_ms;
    int64_t started_ms[JOBS];
    int64_t served;
} World;

static int below(int limit)
{
    return g_test_rand_int_range(0, limit);
}

static PendingJob random_pending(int index)
{
    PendingJob pending = {index, .sequence = index, .need = resources_new(), .owner = below(USERS),
                          .span_ms = 1 + below(100)};
    int cards = 1 + below(CARDS);
    int cpus = below(3);

    resources_set(pending.need, "gpu", cards * AMOUNT_ONE);
    if (cpus)
        resources_set(pending.need, "cpu", cpus * AMOUNT_ONE);
    pending.request_class = (int)pending.owner + USERS * (cpus + 3 * cards);
    return pending;
}

static void world_init(World *world, Fairness rules)
{
    *world = (World){inventory_new(), resources_new(), .line = pending_list_new(), .now_ms = 1};
    resources_set(world->counts, "cpu", 3 * AMOUNT_ONE);
    for (int i = 0; i < CARDS; i++)
        inventory_add(world->inventory, "gpu", "nvidia", (char[]){'g', (char)('0' + i), 0}, "", i);
    world->allocator = allocator_new(world->inventory, world->counts);
    rules.user_cap = &(Resources){0};
    allocator_set_fairness(world->allocator, &rules);
    for (int i = 0; i < JOBS; i++) {
        PendingJob pending = random_pending(i);

        g_array_append_val(world->line, pending);
    }
}

static void world_clear(World *world)
{
    g_array_unref(world->line);
    allocator_free(world->allocator);
    resources_free(world->counts);
    inventory_free(world->inventory);
}

static PendingJob *at(const World *world, guint index)
{
    return &g_array_index(world->line, PendingJob, index);
}

static void start(World *world, const PendingJob *next, GStrv devices)
{
    allocator_add(world->allocator, (Allocation){.need = resources_copy(next->need),
                                                 .devices = devices,
                                                 .owner = next->owner,
                                                 .ends_ms = world->now_ms + next->span_ms});
    world->started_ms[next->job_id] = world->now_ms;
    world->served += world->allocator->fairness.take_turns;
    for (guint i = 0; i < world->line->len; i++)
        if (at(world, i)->owner == next->owner)
            at(world, i)->share.served = world->served;
    g_array_remove_index(world->line, (guint)(next - at(world, 0)));
}

static void rank(World *world)
{
    for (guint i = 0; i < world->line->len; i++) {
        at(world, i)->starts_ms = 0;
        if (world->allocator->fairness.take_turns)
            at(world, i)->share.held = pending_part_held(world->allocator, at(world, i));
    }
    g_array_sort(world->line, pending_compare);
}

static bool start_in_order(World *world)
{
    Assignment given = {0};

    rank(world);

    const PendingJob *next = scheduler_pick(world->allocator, world->line, &given);

    if (next)
        start(world, next, given.devices);
    return next != NULL;
}

static void tick(World *world)
{
    allocator_expire(world->allocator, ++world->now_ms);
}

static void check_forecast(Fairness rules)
{
    World world;
    int64_t foretold_ms[JOBS];

    world_init(&world, rules);
    forecast(world.allocator, world.line, world.now_ms);
    for (guint i = 0; i < JOBS; i++)
        foretold_ms[at(&world, i)->job_id] = at(&world, i)->starts_ms;
    while (world.line->len > 0)
        if (!start_in_order(&world))
            tick(&world);
    g_assert_cmpmem(foretold_ms, sizeof foretold_ms, world.started_ms, sizeof world.started_ms);
    world_clear(&world);
}

static void test_forecast(void)
{
    for (int round = 0; round < ROUNDS / 10; round++)
        check_forecast((Fairness){.take_turns = round % 2});
}

/* Notes by when each job that it passes must start all the same. */
static bool fill_gap(World *world, int64_t due_ms[JOBS])
{
    forecast(world->allocator, world->line, world->now_ms);
    for (guint i = 0; i < world->line->len; i++) {
        Assignment given = {0};

        if (at(world, i)->span_ms >
            forecast_gap(world->allocator, world->line, i, world->now_ms).ms)
            continue;
        for (const PendingJob *passed = at(world, 0); passed < at(world, i); passed++)
            due_ms[passed->job_id] = MIN(due_ms[passed->job_id], passed->starts_ms);
        g_assert_true(scheduler_has_room(world->allocator, at(world, i), &given));
        start(world, at(world, i), given.devices);
        return true;
    }
    return false;
}

static int check_backfill(void)
{
    World world;
    int64_t due_ms[JOBS];
    int filled = 0;

    world_init(&world, (Fairness){.backfill = true});
    for (int i = 0; i < JOBS; i++)
        due_ms[i] = G_MAXINT64;
    while (world.line->len > 0) {
        if (start_in_order(&world))
            continue;
        if (fill_gap(&world, due_ms)) {
            filled++;
            continue;
        }
        for (guint running = world.allocator->allocations->len;
             world.allocator->allocations->len == running;)
            tick(&world);
    }
    for (int i = 0; i < JOBS; i++)
        g_assert_cmpint(world.started_ms[i], <=, due_ms[i]);
    world_clear(&world);
    return filled;
}

static void test_backfill(void)
{
    int filled = 0;

    for (int round = 0; round < ROUNDS; round++)
        filled += check_backfill();
    g_assert_cmpint(filled, >, ROUNDS);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/forecast/comes-true", test_forecast);
    g_test_add_func("/forecast/backfill-delays-nobody", test_backfill);
    return g_test_run();
}
