/* Runs random queues to their end, checking the promise of order at every start. */
#include "queue/sched/scheduler.h"
#include "unit.h"

enum {
    JOBS = 40,
    DEVICES = 8,
    CPUS = 6,
};

typedef struct {
    PendingJob pending;
    enum {
        WAITING,
        RUNNING,
        ENDED
    } stage;
    GStrv devices;
} Simulated;

typedef struct {
    Inventory *inventory;
    Resources *counts;
    Simulated jobs[JOBS];
} World;

static Resources *random_need(GRand *random)
{
    Resources *need = resources_new();
    int kind = g_rand_int_range(random, 0, 5);

    if (kind == 4)
        resources_set(need, "gpu", g_rand_int_range(random, 1, 4) * AMOUNT_ONE / 4);
    if (kind == 0)
        resources_set(need, "gpu", g_rand_int_range(random, 1, DEVICES + 1) * AMOUNT_ONE);
    if (kind == 1)
        resources_set(need, "tpu", AMOUNT_ONE << g_rand_int_range(random, 0, 4));
    if (kind == 2 || g_rand_int_range(random, 0, 8) == 0)
        resources_set(need, "licence", g_rand_int_range(random, 1, 3) * AMOUNT_ONE / 2);
    if (kind == 3 || g_rand_boolean(random))
        resources_set(need, "cpu", g_rand_int_range(random, 1, CPUS + 1) * AMOUNT_ONE);
    return need;
}

static void world_init(World *world, GRand *random)
{
    *world = (World){.inventory = inventory_new(), .counts = resources_new()};
    resources_set(world->counts, "cpu", CPUS * AMOUNT_ONE);
    resources_set(world->counts, "licence", AMOUNT_ONE);
    for (int i = 0; i < DEVICES; i++) {
        inventory_add(world->inventory, "gpu", "nvidia", (char[]){'g', (char)('0' + i), 0}, "", i);
        inventory_add(world->inventory, "tpu", "tpu", (char[]){'t', (char)('0' + i), 0}, "", i)
            ->aligned = true;
    }
    for (int i = 0; i < JOBS; i++)
        world->jobs[i].pending =
            (PendingJob){i + 1, g_rand_int_range(random, 0, 3), i, .need = random_need(random)};
}

static void world_clear(World *world)
{
    for (int i = 0; i < JOBS; i++) {
        resources_free(world->jobs[i].pending.need);
        g_strfreev(world->jobs[i].devices);
    }
    inventory_free(world->inventory);
    resources_free(world->counts);
}

static Allocator *take_capacity(const World *world)
{
    Allocator *allocator = allocator_new(world->inventory, world->counts);

    for (const Simulated *job = world->jobs; job < world->jobs + JOBS; job++) {
        g_autofree char *need = resources_encode(job->pending.need);

        if (job->stage == RUNNING)
            allocator_add(allocator, (Allocation){.job_id = job->pending.job_id,
                                                  .need = resources_decode(need),
                                                  .devices = g_strdupv(job->devices)});
    }
    return allocator;
}

/* With `heads_only`, the first job of each need, as the store gives them. */
static GArray *line_up(const World *world, bool heads_only)
{
    GArray *line = g_array_new(false, false, sizeof(PendingJob));
    g_autoptr(GHashTable) needs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (int i = 0; i < JOBS; i++)
        if (world->jobs[i].stage == WAITING)
            g_array_append_val(line, world->jobs[i].pending);
    g_array_sort(line, pending_compare);
    for (guint i = 0; heads_only && i < line->len;) {
        if (g_hash_table_add(needs, resources_encode(g_array_index(line, PendingJob, i).need)))
            i++;
        else
            g_array_remove_index(line, i);
    }
    return line;
}

static void check_order(const Allocator *allocator, const GArray *line, const PendingJob *chosen)
{
    for (guint i = 0; g_array_index(line, PendingJob, i).job_id != chosen->job_id; i++) {
        const Resources *need = g_array_index(line, PendingJob, i).need;

        for (size_t n = 0; n < need->count; n++)
            if (need->items[n].amount >
                capacity_free(allocator_capacity(allocator, need->items[n].name)))
                g_assert_cmpint(resources_get(chosen->need, need->items[n].name), ==, 0);
    }
}

static void check_grant(const Allocator *allocator, const PendingJob *chosen, GStrv devices)
{
    int64_t chips = resources_get(chosen->need, "tpu") / AMOUNT_ONE;

    for (size_t n = 0; n < chosen->need->count; n++) {
        const Capacity *capacity = allocator_capacity(allocator, chosen->need->items[n].name);

        g_assert_cmpint(capacity->used + chosen->need->items[n].amount, <=, capacity->total);
    }
    g_assert_cmpint(g_strv_length(devices), ==,
                    chips + (resources_get(chosen->need, "gpu") + AMOUNT_ONE - 1) / AMOUNT_ONE);
    for (int n = 0; devices[n]; n++) {
        const Device *device = inventory_find(allocator->inventory, devices[n]);
        int64_t load = MIN(resources_get(chosen->need, device->resource), AMOUNT_ONE);

        for (guint i = 0; i < allocator->allocations->len; i++) {
            const Allocation *allocation = allocator->allocations->pdata[i];

            if (g_strv_contains((const char *const *)allocation->devices, device->id))
                load += resources_get(allocation->need, device->resource);
        }
        g_assert_cmpint(load, <=, AMOUNT_ONE);
        if (chips)
            g_assert_cmpint(device->index % chips, ==, n);
    }
}

static void check_all_have_reasons(const Allocator *allocator, const GArray *heads,
                                   const GArray *line)
{
    for (guint i = 0; i < line->len; i++) {
        g_autoptr(GArray) shortages =
            scheduler_explain(allocator, heads, &g_array_index(line, PendingJob, i));

        g_assert_cmpuint(shortages->len, >, 0);
    }
}

static bool start_one(World *world)
{
    g_autoptr(Allocator) allocator = take_capacity(world);
    g_autoptr(GArray) line = line_up(world, false);
    g_autoptr(GArray) heads = line_up(world, true);
    Assignment given = {0};
    const PendingJob *chosen = scheduler_pick(allocator, heads, &given);

    if (!chosen) {
        check_all_have_reasons(allocator, heads, line);
        return false;
    }
    check_order(allocator, line, chosen);
    check_grant(allocator, chosen, given.devices);
    world->jobs[chosen->job_id - 1].stage = RUNNING;
    world->jobs[chosen->job_id - 1].devices = given.devices;
    return true;
}

static bool end_one(World *world, GRand *random)
{
    int first = g_rand_int_range(random, 0, JOBS);

    for (int i = 0; i < JOBS; i++) {
        Simulated *job = &world->jobs[(first + i) % JOBS];

        if (job->stage == RUNNING) {
            job->stage = ENDED;
            return true;
        }
    }
    return false;
}

static void test_random_queues(void)
{
    for (guint32 seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        World world;

        world_init(&world, random);
        while (start_one(&world) || end_one(&world, random))
            continue;
        for (int i = 0; i < JOBS; i++)
            g_assert_cmpint(world.jobs[i].stage, ==, ENDED);
        world_clear(&world);
    }
}

/* It keeps one of the two cpus, and so leaves room for one of the jobs behind it. */
static void test_an_unready_head_keeps_only_what_it_needs(void)
{
    g_autoptr(Inventory) inventory = inventory_new();
    g_autoptr(Resources) counts = resources_decode("cpu=2000");
    g_autoptr(Allocator) allocator = allocator_new(inventory, counts);

    for (int amount = 1; amount <= 2; amount++) {
        g_autoptr(GArray) heads = pending_list_new();
        g_auto(Assignment) given = {0};
        PendingJob waiters[] = {{1, 0, 1, resources_decode("cpu=1000"), .is_unready = true},
                                {2, 0, 2, .need = resources_new()}};

        resources_set(waiters[1].need, "cpu", amount * AMOUNT_ONE);
        g_array_append_vals(heads, waiters, G_N_ELEMENTS(waiters));

        const PendingJob *chosen = scheduler_pick(allocator, heads, &given);

        g_assert_cmpint(chosen ? chosen->job_id : 0, ==, amount == 1 ? 2 : 0);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/scheduler/random-queues", test_random_queues);
    g_test_add_func("/scheduler/unready-head", test_an_unready_head_keeps_only_what_it_needs);
    return g_test_run();
}
