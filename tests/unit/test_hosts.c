/*
 * A pool of hosts, through the store as the daemon drives it. What the tests expect is worked out
 * from the promises, with none of the scheduler's code.
 */
#include "base/tree.h"
#include "queue/queue.h"
#include "queue/sched/displacement.h"
#include "queue/sched/forecast.h"
#include "queue/store/order.h"
#include "unit.h"

enum {
    CARDS = 4,
    CPUS = 8,
    RANDOM_HOSTS = 5,
    RANDOM_JOBS = 40,
};

typedef struct {
    Home home;
    Store *store;
    Inventory *here;
    Resources *counts;
    GPtrArray *nodes;
} Lab;

static Node *node_at(const Lab *lab, guint index)
{
    return lab->nodes->pdata[index];
}

/* Every host has the same ids, as TPU hosts do. */
static Node *add_host(Lab *lab, int gpus, const char *model)
{
    g_autofree char *name = g_strdup_printf("h%u", lab->nodes->len + 1);
    Node *node = node_new(name, NULL);

    node->inventory = inventory_new();
    resources_set(node->inventory->counts, "cpu", CPUS * AMOUNT_ONE);
    for (int i = 0; i < gpus; i++)
        inventory_add(node->inventory, "gpu", "nvidia", (char[]){(char)('0' + i), 0}, model, i);
    g_ptr_array_add(lab->nodes, node);
    return node;
}

static Lab lab_new(int hosts)
{
    Lab lab = {.home.state_dir = g_dir_make_tmp("chipq-hosts-XXXXXX", NULL),
               .here = inventory_new(),
               .counts = resources_new(),
               .nodes = nodes_new()};

    lab.store = store_open(&lab.home, NULL);
    store_begin(lab.store);
    inventory_add(lab.here, "gpu", "nvidia", "0", "A100", 0);
    while (hosts-- > 0)
        add_host(&lab, CARDS, "A100");
    return lab;
}

static void lab_clear(Lab *lab)
{
    g_assert_true(store_end(lab->store, NULL));
    store_close(lab->store);
    tree_remove(lab->home.state_dir, NULL);
    g_free(lab->home.state_dir);
    inventory_free(lab->here);
    resources_free(lab->counts);
    g_ptr_array_unref(lab->nodes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lab, lab_clear)

static void take_down(Node *node)
{
    fail(&node->trouble, ERROR_SYSTEM, "no route");
}

/* `each` is as for resources_decode(), and `pinned` has commas. */
static Resources *need_new(int hosts, const char *each, const char *pinned)
{
    Resources *need = pool_slot_new("lab");
    g_autoptr(Resources) own = resources_decode(each);
    g_auto(GStrv) names = pinned ? g_strsplit(pinned, ",", 0) : NULL;

    resources_set_hosts(need, &(HostNeed){hosts, own, .pinned = names});
    return need;
}

static int64_t submit_spec(Lab *lab, Spec *spec, Resources *need)
{
    spec->name = g_strdup("job");
    spec->command = g_strsplit("true", " ", 0);
    spec->hosts = need->hosts->count;
    spec->retries = 9;

    g_autoptr(Job) job =
        queue_submit(lab->store, spec, need, &(Origin){.directory = "/"}, &(Submitter){0}, NULL);

    return job->id;
}

static int64_t submit(Lab *lab, int hosts, const char *each, const char *pinned)
{
    return submit_spec(lab, spec_new(), need_new(hosts, each, pinned));
}

static Allocator *allocator_of(const Lab *lab)
{
    Allocator *allocator = allocator_new(lab->here, lab->counts);
    Capacity *slots = allocator_ensure_capacity(allocator, "@lab");

    slots->has_hosts = true;
    slots->total = G_MAXINT32;
    store_fill_allocator(lab->store, allocator);
    allocator_add_hosts(allocator, "lab", lab->nodes, lab->counts);
    g_assert_cmpint(capacity_free(allocator_capacity(allocator, "gpu")), ==, AMOUNT_ONE);
    return allocator;
}

static bool is_ready(int64_t job_id G_GNUC_UNUSED, const void *data G_GNUC_UNUSED)
{
    return true;
}

static GArray *heads_of(const Lab *lab, const Allocator *allocator)
{
    GArray *heads = store_list_heads(lab->store, is_ready, NULL);

    store_add_keepers(lab->store, allocator, heads);
    return heads;
}

static void begin(Lab *lab, int64_t id, const Assignment *given)
{
    g_autoptr(Job) job = store_load(lab->store, id);

    queue_begin_attempt(lab->store, job,
                        &(StoredAttempt){id, job->attempts + 1, "boot", given->devices,
                                         .started_ms = id, .hosts = given->hosts});
}

/* Returns the id of the job that has started, or 0. */
static int64_t start_next(Lab *lab, Assignment *given)
{
    g_autoptr(Allocator) allocator = allocator_of(lab);
    g_autoptr(GArray) heads = heads_of(lab, allocator);
    const PendingJob *next = scheduler_pick(allocator, heads, given);

    if (next)
        begin(lab, next->job_id, given);
    return next ? next->job_id : 0;
}

/* "1:h1 2:h1,h2" */
static char *start_all(Lab *lab)
{
    GString *text = g_string_new(NULL);
    Assignment given = {0};

    for (int64_t id; (id = start_next(lab, &given)); assignment_clear(&given)) {
        g_autofree char *hosts = g_strjoinv(",", given.hosts);

        g_string_append_printf(text, "%s%d:%s", text->len ? " " : "", (int)id, hosts);
    }
    return g_string_free(text, false);
}

static void end_with(Lab *lab, int64_t id, Cause cause, int rank, int code)
{
    g_autoptr(Job) job = store_load(lab->store, id);
    Outcome outcome = outcome_new(cause, rank);

    outcome.code = code;
    queue_end_attempt(lab->store, job, outcome, 1, NULL);
}

static void end(Lab *lab, int64_t id)
{
    end_with(lab, id, CAUSE_EXIT, 0, 0);
}

static void submit_preemptible(Lab *lab, const char *each, const char *pinned)
{
    Spec *spec = spec_new();

    spec->preemptible = true;
    submit_spec(lab, spec, need_new(1, each, pinned));
}

static int64_t submit_urgent(Lab *lab, int hosts, const char *each)
{
    Spec *spec = spec_new();

    spec->priority = 1;
    return submit_spec(lab, spec, need_new(hosts, each, NULL));
}

static GArray *front_of(const Lab *lab, Allocator *allocator)
{
    g_autoptr(GArray) heads = heads_of(lab, allocator);
    GArray *front = store_list_front(lab->store, heads, "lab");

    for (guint i = 0; i < front->len; i++)
        pending_at(front, i)->is_unready = false;
    store_mark_yielding(lab->store, allocator);
    return front;
}

/* "3<7 4<7": which jobs give way to which. */
static char *displace_all(Lab *lab)
{
    g_autoptr(Allocator) allocator = allocator_of(lab);
    g_autoptr(GArray) front = front_of(lab, allocator);
    g_autoptr(GArray) plan = displacement_plan(allocator, "lab", front, wall_clock_ms());
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < plan->len; i++) {
        const Displacement *each = &g_array_index(plan, Displacement, i);
        g_autoptr(Job) job = store_load(lab->store, each->job_id);

        queue_displace(lab->store, job, each->by);
        g_string_append_printf(text, "%s%d<%d", i ? " " : "", (int)each->job_id, (int)each->by);
    }
    return g_string_free(text, false);
}

static void test_only_the_host_that_can_be_emptied_is(void)
{
    g_auto(Lab) lab = lab_new(2);

    submit(&lab, 1, "gpu=1000", "h1");
    submit_preemptible(&lab, "gpu=1000", "h1");
    submit_preemptible(&lab, "gpu=1000", "h2");
    submit_preemptible(&lab, "gpu=3000", "h2");
    assert_text(start_all(&lab), "1:h1 2:h1 3:h2 4:h2");
    submit_urgent(&lab, 1, "gpu=4000");
    assert_text(displace_all(&lab), "4<5 3<5");
    assert_text(displace_all(&lab), "");
    end_with(&lab, 3, CAUSE_PREEMPTION, NO_RANK, NO_CODE);

    /* The urgent job keeps h1, which lacks less, so the scheduler alone would let job 3 back in. */
    g_autoptr(Allocator) allocator = allocator_of(&lab);
    g_autoptr(GArray) heads = heads_of(&lab, allocator);
    g_autoptr(GArray) front = front_of(&lab, allocator);
    g_auto(Assignment) given = {0};
    const PendingJob *next = scheduler_pick(allocator, heads, &given);

    g_assert_cmpint(next->job_id, ==, 3);
    g_assert_true(displacement_is_undone_by(allocator, front, next, &given, wall_clock_ms()));
    end_with(&lab, 4, CAUSE_PREEMPTION, NO_RANK, NO_CODE);
    assert_text(start_all(&lab), "5:h2");
}

static void test_the_smallest_and_the_fewest_give_way(void)
{
    g_auto(Lab) lab = lab_new(2);

    submit_preemptible(&lab, "gpu=2000", "h1");
    submit_preemptible(&lab, "gpu=1000", "h1");
    submit_preemptible(&lab, "gpu=1000", "h1");
    submit_preemptible(&lab, "gpu=4000", "h2");
    assert_text(start_all(&lab), "1:h1 2:h1 3:h1 4:h2");
    submit_urgent(&lab, 1, "gpu=2000");
    submit_urgent(&lab, 1, "gpu=1000");
    assert_text(displace_all(&lab), "1<5 3<6");
}

/* The holders are as in "n1:2 n1,n2:1", with the cards that each has on each of its hosts. */
static char *displace_unseen(const char *held, int hosts, const char *each)
{
    g_auto(GStrv) jobs = g_strsplit(held, " ", 0);
    g_autoptr(GPtrArray) holders = g_ptr_array_new_with_free_func((GDestroyNotify)allocation_free);
    g_autoptr(Resources) need = need_new(hosts, each, NULL);
    GString *text = g_string_new(NULL);

    for (int i = 0; jobs[i]; i++) {
        g_auto(GStrv) parts = g_strsplit(jobs[i], ":", 2);
        g_autofree char *cards = g_strconcat("gpu=", parts[1], "000", NULL);
        Allocation holder = {i + 1, .hosts = g_strsplit(parts[0], ",", 0), .yields_ms = 1};

        holder.need = need_new((int)g_strv_length(holder.hosts), cards, NULL);
        g_ptr_array_add(holders, g_memdup2(&holder, sizeof holder));
    }

    g_autoptr(GArray) plan =
        displacement_plan_unseen(holders, &(PendingJob){99, 1, .need = need}, 1);

    for (guint i = 0; i < plan->len; i++)
        g_string_append_printf(text, "%s%d", i ? " " : "",
                               (int)g_array_index(plan, Displacement, i).job_id);
    return g_string_free(text, false);
}

static void test_a_cluster_is_taken_to_have_only_what_is_held(void)
{
    assert_text(displace_unseen("n1:1 n1:1 n1:1", 1, "gpu=1000"), "3");
    assert_text(displace_unseen("n1:1 n2:1 n1:1", 1, "gpu=2000"), "1 3");
    assert_text(displace_unseen("n1:1 n2:1", 1, "gpu=2000"), "");
    assert_text(displace_unseen("n1:4 n1:4", 2, "gpu=4000"), "");
    assert_text(displace_unseen("n1:1 n2,n3:4", 2, "gpu=2000"), "2");
}

static void test_a_gang_that_awaits_a_lasting_outsider_keeps_no_host(void)
{
    g_auto(Lab) lab = lab_new(2);
    Device *device = node_at(&lab, 0)->inventory->devices->pdata[0];

    device->holder = g_strdup("pid 1");
    device->held_since_ms = 1000;
    submit(&lab, 2, "gpu=4000", NULL);
    submit(&lab, 1, "gpu=1000", "h2");

    g_autoptr(Allocator) allocator = allocator_of(&lab);
    g_autoptr(GArray) heads = heads_of(&lab, allocator);
    Allocator *its = allocator_hosts(allocator, "lab")->hosts[0].allocator;
    g_auto(Assignment) given = {0};

    allocator_limit_outsiders(its, 500, 1499);
    g_assert_null(scheduler_pick(allocator, heads, &given));
    allocator_limit_outsiders(its, 500, 1500);
    g_assert_cmpint(scheduler_pick(allocator, heads, &given)->job_id, ==, 2);
}

static void test_displacing_on_a_large_pool(void)
{
    g_auto(Lab) lab = lab_new(128);

    for (int i = 0; i < 128 * CARDS; i++) {
        g_autofree char *host = g_strdup_printf("h%d", i / CARDS + 1);

        submit_preemptible(&lab, "gpu=1000", NULL);
        begin(&lab, i + 1,
              &(Assignment){(char *[]){host, NULL},
                            (char *[]){(char[]){(char)('0' + i % CARDS), 0}, NULL}});
    }
    submit_urgent(&lab, 16, "gpu=4000");
    g_test_timer_start();

    g_autofree char *plan = displace_all(&lab);
    g_auto(GStrv) victims = g_strsplit(plan, " ", 0);

    g_test_message("%.1f ms", g_test_timer_elapsed() * 1000);
    g_assert_cmpuint(g_strv_length(victims), ==, 16L * CARDS);
}

static void test_packing(void)
{
    g_auto(Lab) lab = lab_new(3);

    add_host(&lab, 0, "");
    submit(&lab, 1, "gpu=1000", "h2");
    submit(&lab, 1, "gpu=2000", NULL);
    submit(&lab, 1, "gpu=1000", "h9");
    submit(&lab, 1, "gpu=3000", NULL);
    submit(&lab, 1, "cpu=1000", NULL);
    submit(&lab, 1, "gpu=500", "h2");
    submit(&lab, 1, "gpu=250", NULL);
    submit(&lab, 1, "gpu=4000", NULL);
    assert_text(start_all(&lab), "1:h2 2:h2 4:h1 5:h4 6:h2 7:h2 8:h3");
}

static void test_a_gang_keeps_only_the_hosts_that_it_needs(void)
{
    g_auto(Lab) lab = lab_new(3);

    add_host(&lab, CARDS, "T4");
    submit(&lab, 1, "gpu=2000", "h1");
    submit(&lab, 1, "gpu=1000", "h2");
    submit(&lab, 2, "gpu=4000:0w:A100", NULL);
    for (int i = 0; i < 7; i++)
        submit(&lab, 1, "gpu=1000", NULL);
    assert_text(start_all(&lab), "1:h1 2:h2 4:h1 5:h1 6:h4 7:h4 8:h4 9:h4");
    end(&lab, 2);
    assert_text(start_all(&lab), "3:h2,h3");
}

static void test_each_waiting_job_of_a_class_keeps_a_host(void)
{
    g_auto(Lab) lab = lab_new(3);

    submit(&lab, 3, "gpu=1000", "h3,h1,h2");
    submit(&lab, 1, "gpu=4000", NULL);
    submit(&lab, 1, "gpu=4000", NULL);
    submit(&lab, 1, "gpu=1000", NULL);
    submit(&lab, 1, "gpu=4000", NULL);
    submit(&lab, 1, "gpu=1000", NULL);
    submit(&lab, 1, "cpu=1000", NULL);
    assert_text(start_all(&lab), "1:h1,h2,h3 4:h3 7:h1");
}

static void test_a_host_that_is_down_delays_only_what_needs_it(void)
{
    g_auto(Lab) lab = lab_new(3);

    take_down(node_at(&lab, 0));
    submit(&lab, 3, "gpu=4000", NULL);
    submit(&lab, 1, "cpu=1000", "h1");
    submit(&lab, 2, "gpu=4000", NULL);
    assert_text(start_all(&lab), "3:h2,h3");
}

static void test_a_job_keeps_its_place_until_its_hosts_answer(void)
{
    g_auto(Lab) lab = lab_new(3);
    Inventory *answer = g_steal_pointer(&node_at(&lab, 0)->inventory);

    submit(&lab, 1, "cpu=1000", NULL);
    submit(&lab, 3, "gpu=4000", NULL);
    submit(&lab, 1, "gpu=1000", NULL);
    assert_text(start_all(&lab), "1:h2");
    node_at(&lab, 0)->inventory = answer;
    assert_text(start_all(&lab), "2:h1,h2,h3");
}

static void test_a_job_does_not_wait_for_an_outsider_if_it_has_a_choice(void)
{
    g_auto(Lab) lab = lab_new(2);

    ((Device *)node_at(&lab, 0)->inventory->devices->pdata[0])->holder = g_strdup("python");
    submit(&lab, 1, "gpu=3000", "h2");
    submit(&lab, 1, "gpu=4000", NULL);
    submit(&lab, 1, "gpu=1000", NULL);
    assert_text(start_all(&lab), "1:h2 3:h1");
}

static void test_a_retry_avoids_the_host_that_failed(void)
{
    g_auto(Lab) lab = lab_new(3);

    submit(&lab, 2, "gpu=4000", NULL);
    assert_text(start_all(&lab), "1:h1,h2");
    end_with(&lab, 1, CAUSE_EXIT, 1, 1);
    assert_text(start_all(&lab), "1:h1,h3");
    end_with(&lab, 1, CAUSE_TIMEOUT, 0, NO_CODE);
    submit(&lab, 1, "gpu=1000", "h1");
    assert_text(start_all(&lab), "1:h1,h3");
    end_with(&lab, 1, CAUSE_LOST_HOST, 0, NO_CODE);
    assert_text(start_all(&lab), "1:h2,h3 2:h1");
    end(&lab, 2);
    end_with(&lab, 1, CAUSE_SIGNAL, 1, 139);
    take_down(node_at(&lab, 0));
    assert_text(start_all(&lab), "1:h2,h3");
}

static char *refusal(const Lab *lab, int hosts, const char *each, const char *pinned)
{
    g_autoptr(Allocator) allocator = allocator_of(lab);
    g_autoptr(Resources) need = need_new(hosts, each, pinned);
    g_autoptr(Error) error = NULL;
    bool fits = allocator_could_fit(allocator, need, hosts, &error);

    g_assert_cmpint(fits, ==, allocator_could_fit(allocator, need, hosts, NULL));
    return fits ? NULL : g_strconcat(error->message, "; ", error->remedy, NULL);
}

static void test_refusals(void)
{
    g_auto(Lab) lab = lab_new(0);

    add_host(&lab, 1, "T4");
    take_down(add_host(&lab, CARDS, "A100"));
    assert_text(refusal(&lab, 1, "gpu=4000", NULL), NULL);
    assert_text(refusal(&lab, 1, "gpu=5000", NULL),
                "no host of the pool lab would do: the job needs 5 gpu, but h2 has 4; "
                "ask for at most 4");
    assert_text(refusal(&lab, 2, "gpu=2000", NULL),
                "only 1 of the pool's hosts would do, and it needs 2: the job needs 2 gpu, but h1 "
                "has 1; ask for at most 1");
    assert_text(refusal(&lab, 3, "cpu=1000", NULL),
                "the job needs 3 hosts, but the pool lab has 2; ask for at most that many, since "
                "each rank has a host to itself");
    assert_text(refusal(&lab, 1, "gpu=2000", "h1"),
                "the job needs 2 gpu, but h1 has 1; ask for at most 1");
    g_clear_pointer(&node_at(&lab, 0)->inventory, inventory_free);
    assert_text(refusal(&lab, 1, "gpu=5000", NULL), NULL);
}

static int64_t submit_timed(Lab *lab, int hosts, const char *each, int64_t span_ms)
{
    Spec *spec = spec_new();

    spec->timeout_ms = span_ms;
    spec->grace_ms = 0;
    return submit_spec(lab, spec, need_new(hosts, each, NULL));
}

static void test_forecast(void)
{
    g_auto(Lab) lab = lab_new(2);
    g_auto(Assignment) given = {0};

    submit_timed(&lab, 1, "gpu=3000", 200);
    submit_timed(&lab, 1, "gpu=3000", 100);
    assert_text(start_all(&lab), "1:h1 2:h2");
    submit_timed(&lab, 1, "gpu=4000", 1000);
    submit_timed(&lab, 1, "gpu=4000", 500);
    submit_timed(&lab, 1, "gpu=1000", 10);

    g_autoptr(Allocator) allocator = allocator_of(&lab);
    g_autoptr(GArray) heads = heads_of(&lab, allocator);
    g_autoptr(GArray) front = store_list_front(lab.store, heads, "lab");

    forecast(allocator, front, 3);
    g_assert_cmpint(pending_at(front, 0)->starts_ms, ==, 102);
    g_assert_cmpint(pending_at(front, 1)->starts_ms, ==, 201);
    g_assert_cmpint(pending_at(front, 2)->starts_ms, ==, 701);
    g_assert_true(forecast_assignment(allocator, pending_at(heads, 0), &given));
    g_assert_cmpstr(*given.hosts, ==, "h1");
}

/* Random queues. A job's id is its position here, plus one. */

typedef struct {
    int hosts;
    int64_t gpu;
    int64_t cpu;
    unsigned allowed; /* a bit for each host */
    unsigned running_on;
    unsigned cards[RANDOM_HOSTS];
    bool has_ended;
} Modelled;

typedef struct {
    Lab lab;
    Modelled jobs[RANDOM_JOBS];
    int count;
    int overtakings;
} World;

static int below(int bound)
{
    return g_test_rand_int_range(0, bound);
}

static int count_cards(const World *world, int host)
{
    return (int)node_at(&world->lab, host)->inventory->devices->len;
}

static int64_t load_of(const World *world, int host, int card)
{
    int64_t load = 0;

    for (const Modelled *job = world->jobs; job < world->jobs + world->count; job++)
        if (job->running_on >> host & 1)
            load += card < 0                       ? job->cpu
                    : job->cards[host] >> card & 1 ? MIN(job->gpu, AMOUNT_ONE)
                                                   : 0;
    return load;
}

static int cards_for(const Modelled *job)
{
    return (int)((job->gpu + AMOUNT_ONE - 1) / AMOUNT_ONE);
}

static bool can_use(const World *world, const Modelled *job, int host)
{
    return job->allowed >> host & 1 && !node_at(&world->lab, host)->trouble &&
           cards_for(job) <= count_cards(world, host);
}

static int count_missing_cards(const World *world, const Modelled *job, int host)
{
    int missing = cards_for(job);

    for (int card = 0; card < count_cards(world, host); card++)
        missing -= load_of(world, host, card) + MIN(job->gpu, AMOUNT_ONE) <= AMOUNT_ONE;
    return MAX(missing, 0);
}

static bool has_room(const World *world, const Modelled *job, int host)
{
    return can_use(world, job, host) && count_missing_cards(world, job, host) == 0 &&
           load_of(world, host, -1) + job->cpu <= CPUS * AMOUNT_ONE;
}

static int count_hosts(const World *world, const Modelled *job,
                       bool (*test)(const World *, const Modelled *, int))
{
    int count = 0;

    for (int host = 0; host < RANDOM_HOSTS; host++)
        count += test(world, job, host);
    return count;
}

/* How many cards it lacks on the hosts that lack the fewest. */
static int distance_of(const World *world, const Modelled *job)
{
    int distance = 0;

    for (int missing = 0, left = job->hosts; left > 0; missing++)
        for (int host = 0; host < RANDOM_HOSTS && left > 0; host++)
            if (can_use(world, job, host) && count_missing_cards(world, job, host) == missing) {
                distance += missing;
                left--;
            }
    return distance;
}

/* The next in line from that one on, of those that have enough hosts to wait for. */
static Modelled *next_waiting(World *world, Modelled *job)
{
    for (; job < world->jobs + world->count; job++)
        if (!job->running_on && !job->has_ended && count_hosts(world, job, can_use) >= job->hosts)
            return job;
    return NULL;
}

static void note_start(World *world, Modelled *job, const Assignment *given)
{
    g_assert_cmpint(g_strv_length(given->hosts), ==, job->hosts);
    g_assert_cmpint(g_strv_length(given->devices), ==, (int64_t)job->hosts * cards_for(job));
    for (int rank = 0; rank < job->hosts; rank++) {
        int host = given->hosts[rank][1] - '1';

        g_assert_true(has_room(world, job, host));
        g_assert_cmpuint(job->running_on >> host, ==, 0); /* in order, and each once */
        job->running_on |= 1U << host;
        for (int n = 0; n < cards_for(job); n++)
            job->cards[host] |= 1U << (*given->devices[rank * cards_for(job) + n] - '0');
        g_assert_cmpint(__builtin_popcount(job->cards[host]), ==, cards_for(job));
        for (int card = 0; card < CARDS; card++)
            g_assert_cmpint(load_of(world, host, card), <=,
                            card < count_cards(world, host) ? AMOUNT_ONE : 0);
    }
}

/* The hosts that have room for the job, and of whose cards some are in use. */
static unsigned list_begun_hosts(const World *world, const Modelled *job)
{
    unsigned hosts = 0;

    for (int host = 0; job->gpu && host < RANDOM_HOSTS; host++)
        for (int card = 0; card < CARDS; card++)
            if (has_room(world, job, host) && load_of(world, host, card))
                hosts |= 1U << host;
    return hosts;
}

static bool start_and_check(World *world)
{
    Modelled *first = next_waiting(world, world->jobs);
    const Modelled *second = first ? next_waiting(world, first + 1) : NULL;
    bool is_due = first && count_hosts(world, first, has_room) >= first->hosts;
    bool is_second_due =
        second && count_hosts(world, second, has_room) >= first->hosts + second->hosts;
    int distance = first ? distance_of(world, first) : 0;
    unsigned begun = first ? list_begun_hosts(world, first) : 0;
    g_auto(Assignment) given = {0};
    int64_t id = start_next(&world->lab, &given);
    Modelled *chosen = id ? &world->jobs[id - 1] : NULL;

    g_assert_true(is_due ? chosen == first : !is_second_due || chosen == second);
    if (!chosen)
        return false;
    g_assert_nonnull(first);
    note_start(world, chosen, &given);
    if (chosen == first) {
        g_assert_cmpint(__builtin_popcount(chosen->running_on & begun), ==,
                        MIN(chosen->hosts, __builtin_popcount(begun)));
    } else {
        g_assert_cmpint(distance_of(world, first), ==, distance);
        world->overtakings++;
    }
    return true;
}

static void submit_random(World *world)
{
    Modelled *job = &world->jobs[world->count++];
    int sort = below(4);
    int pin = below(8) == 0 ? below(RANDOM_HOSTS - 2) : -1;
    g_autoptr(Resources) each = resources_new();

    *job = (Modelled){.hosts = pin < 0 && below(3) == 0 ? 2 + below(2) : 1,
                      .gpu = sort == 0   ? 0
                             : sort == 1 ? (1 + below(3)) * AMOUNT_ONE / 4
                                         : (1 + below(CARDS)) * AMOUNT_ONE,
                      .cpu = sort == 0 || below(3) == 0 ? (1 + below(CPUS)) * AMOUNT_ONE : 0,
                      .allowed = pin < 0 ? ~0U : 1U << pin};
    if (job->gpu)
        resources_set(each, "gpu", job->gpu);
    if (job->cpu)
        resources_set(each, "cpu", job->cpu);

    g_autofree char *text = resources_encode(each);

    submit(&world->lab, job->hosts, text, pin < 0 ? NULL : node_at(&world->lab, pin)->name);
}

static bool end_random(World *world)
{
    for (int i = 0, from = below(RANDOM_JOBS); i < RANDOM_JOBS; i++) {
        Modelled *job = &world->jobs[(from + i) % RANDOM_JOBS];

        if (job->running_on) {
            end(&world->lab, job - world->jobs + 1);
            *job = (Modelled){.has_ended = true};
            return true;
        }
    }
    return false;
}

static int run_random_queue(void)
{
    World world = {.lab = lab_new(RANDOM_HOSTS - 2)};

    add_host(&world.lab, 2, "A100");
    add_host(&world.lab, 0, "");
    while (world.count < RANDOM_JOBS) {
        Node *node = node_at(&world.lab, below(RANDOM_HOSTS));

        if (node->trouble)
            g_clear_pointer(&node->trouble, error_free);
        else if (below(8) == 0)
            take_down(node);
        if (below(3) == 0)
            end_random(&world);
        else
            submit_random(&world);
        while (start_and_check(&world))
            continue;
    }
    for (int host = 0; host < RANDOM_HOSTS; host++)
        g_clear_pointer(&node_at(&world.lab, host)->trouble, error_free);
    while (start_and_check(&world) || end_random(&world))
        continue;
    for (int i = 0; i < RANDOM_JOBS; i++)
        g_assert_true(world.jobs[i].has_ended);
    lab_clear(&world.lab);
    return world.overtakings;
}

static void test_random_queues(void)
{
    int rounds = g_test_slow() ? 2000 : 30;
    int overtakings = 0;

    for (int round = 0; round < rounds; round++)
        overtakings += run_random_queue();
    g_assert_cmpint(overtakings, >, rounds);
}

static void time_dispatch(Lab *lab, const char *what, int64_t expected)
{
    g_auto(Assignment) given = {0};

    g_test_timer_start();
    g_assert_cmpint(start_next(lab, &given), ==, expected);
    g_test_message("%s: %.1f ms", what, g_test_timer_elapsed() * 1000);
}

static void test_the_largest_pool(void)
{
    g_auto(Lab) lab = lab_new(POOL_MAX_NODES);

    time_dispatch(&lab, "a gang of all hosts", submit(&lab, POOL_MAX_NODES, "gpu=1000", NULL));
    for (guint i = 0; i < POOL_MAX_NODES; i++) {
        Assignment given = {(char *[]){node_at(&lab, i)->name, NULL}, (char *[]){"1", NULL}};

        begin(&lab, submit(&lab, 1, "gpu=1000", NULL), &given);
    }
    for (int i = 0; i < 2 * POOL_MAX_NODES; i++)
        submit(&lab, 1, "gpu=4000", NULL);
    time_dispatch(&lab, "a job on each host, and twice as many that wait", 0);
    submit(&lab, 1, "gpu=1000", NULL);
    time_dispatch(&lab, "a small one behind those", 0);
    for (int i = 1; i <= 100; i++) {
        g_autofree char *each = g_strdup_printf("cpu=%d,gpu=4000", i);

        submit(&lab, 1, each, NULL);
    }
    time_dispatch(&lab, "a hundred other needs", 0);
    time_dispatch(&lab, "one that passes them all", submit(&lab, 1, "cpu=1000", NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/hosts/packing", test_packing);
    g_test_add_func("/hosts/gang", test_a_gang_keeps_only_the_hosts_that_it_needs);
    g_test_add_func("/hosts/class", test_each_waiting_job_of_a_class_keeps_a_host);
    g_test_add_func("/hosts/down", test_a_host_that_is_down_delays_only_what_needs_it);
    g_test_add_func("/hosts/unanswered", test_a_job_keeps_its_place_until_its_hosts_answer);
    g_test_add_func("/hosts/outsider", test_a_job_does_not_wait_for_an_outsider_if_it_has_a_choice);
    g_test_add_func("/hosts/lasting-outsider",
                    test_a_gang_that_awaits_a_lasting_outsider_keeps_no_host);
    g_test_add_func("/hosts/displacement", test_only_the_host_that_can_be_emptied_is);
    g_test_add_func("/hosts/victims", test_the_smallest_and_the_fewest_give_way);
    g_test_add_func("/hosts/many-victims", test_displacing_on_a_large_pool);
    g_test_add_func("/hosts/unseen", test_a_cluster_is_taken_to_have_only_what_is_held);
    g_test_add_func("/hosts/retry", test_a_retry_avoids_the_host_that_failed);
    g_test_add_func("/hosts/refusals", test_refusals);
    g_test_add_func("/hosts/forecast", test_forecast);
    g_test_add_func("/hosts/random-queues", test_random_queues);
    g_test_add_func("/hosts/largest-pool", test_the_largest_pool);
    return g_test_run();
}
