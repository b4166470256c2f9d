#include "server/core/cluster_room.h"

#include <inttypes.h>

#include "base/text.h"
#include "queue/queue.h"
#include "queue/sched/displacement.h"
#include "queue/store/order.h"
#include "server/core/attempt_table.h"

enum {
    /* For a cluster to clear the hosts that were left, and to look at its queue again. */
    KEEP_ROOM_MS = 2 * 60 * 1000
};

#define DISPLACED_NOTE \
    "preemptible jobs were told to give way to it; the cluster decides who gets their room"

/* A job that has been handed to a cluster. */
typedef struct {
    Job *job;
    ActiveAttempt *attempt;
    Resources *each;    /* what it asks for on one host */
    char *nodes;        /* its arguments for sbatch that choose among nodes */
    bool has_displaced; /* just now, which its journal does not say yet */
} Handed;

typedef struct {
    Server *server;
    GPtrArray *handed; /* of Handed */
    int64_t now_ms;
    int64_t due_ms;
} Review;

static void handed_free(void *data)
{
    Handed *handed = data;

    job_free(handed->job);
    resources_free(handed->each);
    g_free(handed->nodes);
    g_free(handed);
}

static void wake_at(Review *review, int64_t time_ms)
{
    if (time_ms > review->now_ms && (!review->due_ms || time_ms < review->due_ms))
        review->due_ms = time_ms;
}

static char *describe_choice_of_nodes(const Spec *spec)
{
    GString *text = g_string_new(NULL);

    for (char **word = spec->sbatch_args; word && *word; word++)
        if (text_matches("^(-[pCwx]|--(partition|constraint|nodelist|exclude|reservation|gres))",
                         *word))
            g_string_append_printf(text, "%s\n", *word);
    return g_string_free(text, false);
}

static GPtrArray *list_handed(const Server *server)
{
    GPtrArray *all = g_ptr_array_new_with_free_func(handed_free);
    g_autoptr(GArray) ids = store_list_active(server->store);

    for (guint i = 0; i < ids->len; i++) {
        ActiveAttempt *attempt = attempts_find(server->attempts, id_at(ids, i));
        g_autoptr(Job) job =
            attempt && attempt->is_remote ? store_load(server->store, attempt->job_id) : NULL;

        if (!job || job->need->hosts || !pools_of_job(server->config, job))
            continue;

        Handed handed = {.attempt = attempt,
                         .each = spec_need_of_host(job->spec),
                         .nodes = describe_choice_of_nodes(job->spec)};

        handed.job = g_steal_pointer(&job);
        g_ptr_array_add(all, g_memdup2(&handed, sizeof handed));
    }
    return all;
}

static bool is_same_queue(const Job *job, uid_t owner, const Resources *need)
{
    return job->owner == owner && g_strcmp0(pool_of_need(job->need), pool_of_need(need)) == 0;
}

/* Whether it has a lower priority, and has or wants what would do for the urgent job. */
static bool is_rival(const Handed *other, const Handed *urgent)
{
    const Spec *wanted = urgent->job->spec;
    const Spec *its = other->job->spec;

    return other->job->priority < urgent->job->priority &&
           is_same_queue(other->job, urgent->job->owner, urgent->job->need) &&
           resources_find(other->each, need_main(urgent->each)) &&
           g_str_equal(other->nodes, urgent->nodes) &&
           (!wanted->gpu_model || g_strcmp0(its->gpu_model, wanted->gpu_model) == 0) &&
           (!wanted->tpu || g_strcmp0(its->tpu, wanted->tpu) == 0) &&
           (!wanted->node_selector ||
            (its->node_selector && g_strv_equal((const char *const *)its->node_selector,
                                                (const char *const *)wanted->node_selector)));
}

/* Only the urgent job's main resource counts, since a cluster adds defaults for the others. */
static Resources *need_of_hosts(const Handed *handed, const Handed *urgent, int hosts)
{
    const char *main = need_main(urgent->each);
    g_autoptr(Resources) each = resources_new();
    Resources *need = pool_slot_new(pool_of_need(handed->job->need));

    resources_set(each, main, resources_get(handed->each, main));
    resources_set_hosts(need, &(HostNeed){hosts, .each = each});
    return need;
}

static Allocation *describe_holder(const Review *review, const Handed *holder, const Handed *urgent)
{
    const Job *job = holder->job;
    const Journal *journal = &holder->attempt->journal;
    int64_t since_ms = MIN(journal->started_ms, review->now_ms);
    Allocation held = {job->id,
                       g_strdup(job->spec->name),
                       need_of_hosts(holder, urgent, journal->hosts),
                       .since_ms = since_ms,
                       .owner = job->owner,
                       .priority = job->priority,
                       .yields_ms =
                           since_ms + pools_of_job(review->server->config, job)->min_run_ms,
                       .is_leaving = job->displaced_by || job->stop_requested || journal->failed ||
                                     journal->exited == journal->hosts};

    for (const RankJournal *rank = journal->ranks; rank < journal->ranks + journal->hosts; rank++)
        strv_append(&held.hosts, rank->node ? rank->node : rank->host);
    return g_memdup2(&held, sizeof held);
}

static GPtrArray *list_holders(Review *review, const Handed *urgent)
{
    GPtrArray *holders = g_ptr_array_new_with_free_func((GDestroyNotify)allocation_free);

    for (guint i = 0; i < review->handed->len; i++) {
        const Handed *other = review->handed->pdata[i];
        const Journal *journal = &other->attempt->journal;

        if (!other->job->spec->preemptible || journal->started == 0 || journal->is_stranded ||
            journal_count_begun(journal) < journal->hosts || !is_rival(other, urgent))
            continue;

        Allocation *holder = describe_holder(review, other, urgent);

        wake_at(review, holder->yields_ms);
        g_ptr_array_add(holders, holder);
    }
    return holders;
}

/*
 * Withdraws the preemptible jobs that may be ahead of it in the cluster's queue. Returns one that
 * is still there and would take the room, or NULL.
 */
static const Job *clear_queue(const Review *review, const Handed *urgent)
{
    const Job *ahead = NULL;

    for (guint i = 0; i < review->handed->len; i++) {
        const Handed *other = review->handed->pdata[i];
        const Journal *journal = &other->attempt->journal;
        bool yields = other->job->spec->preemptible;

        if (journal->placed || journal->started > 0 || !is_rival(other, urgent) ||
            (yields ? other->attempt->begun_ms > urgent->attempt->crowded_ms
                    : other->attempt->begun_ms >= urgent->attempt->begun_ms || !journal->crowding))
            continue;
        if (yields)
            attempt_withdraw(other->attempt);
        if (!ahead || !yields)
            ahead = other->job;
    }
    return ahead;
}

/* Returns how many jobs are to go. */
static guint displace(Review *review, const GPtrArray *holders, const PendingJob *pending)
{
    g_autoptr(GArray) plan = displacement_plan_unseen(holders, pending, review->now_ms);

    for (guint i = 0; i < review->handed->len; i++) {
        Job *job = ((Handed *)review->handed->pdata[i])->job;

        for (guint n = 0; n < plan->len; n++)
            if (g_array_index(plan, Displacement, n).job_id == job->id)
                queue_displace(review->server->store, job, pending->job_id);
    }
    return plan->len;
}

static bool is_any_leaving(const GPtrArray *holders)
{
    for (guint i = 0; i < holders->len; i++)
        if (((Allocation *)holders->pdata[i])->is_leaving)
            return true;
    return false;
}

/* Returns the job's note. */
static char *make_room(Review *review, Handed *urgent)
{
    const Journal *journal = &urgent->attempt->journal;
    const Job *ahead = clear_queue(review, urgent);
    g_autoptr(GPtrArray) holders = list_holders(review, urgent);
    g_autoptr(Resources) need = need_of_hosts(urgent, urgent, journal->hosts_lacking);
    const PendingJob pending = {urgent->job->id, urgent->job->priority, .need = need,
                                .owner = urgent->job->owner};

    if (ahead && ahead->spec->preemptible)
        return g_strdup("preemptible jobs that wait in the cluster are being put behind it");
    if (holders->len == 0)
        return NULL;
    if (ahead)
        return g_strdup_printf("no job is displaced for it, since the room would go to job %" PRId64
                               "; to put that behind it: chipq requeue %" PRId64,
                               ahead->id, ahead->id);
    if (journal->crowding == CROWDING_BEHIND)
        return g_strdup("no job is displaced for it while the cluster has others ahead of it");
    urgent->has_displaced = displace(review, holders, &pending) > 0;
    if (urgent->has_displaced)
        return g_strdup(DISPLACED_NOTE);
    if (is_any_leaving(holders))
        return NULL;

    g_autoptr(GArray) later = displacement_plan_unseen(holders, &pending, G_MAXINT64);

    return later->len > 0
               ? g_strdup("preemptible jobs give way to it once they have had the pool's min_run; "
                          "`chipq requeue` does not wait")
               : g_strdup_printf(
                     "your preemptible jobs hold less %s than it needs, and chipq cannot "
                     "see what else is free; `chipq requeue` makes one give way all the same",
                     need_main(urgent->each));
}

static bool keeps_room(Store *store, const ActiveAttempt *attempt, int64_t now_ms)
{
    return !attempt->journal.placed &&
           ((attempt->room_ms <= now_ms && now_ms < attempt->room_ms + KEEP_ROOM_MS) ||
            store_has_displaced(store, attempt->job_id));
}

/* Room is made for one job at a time, since what is freed for it may do for the next too. */
static bool is_room_being_made(const Review *review, const Job *job)
{
    for (guint i = 0; i < review->handed->len; i++) {
        const Handed *other = review->handed->pdata[i];

        if (is_same_queue(other->job, job->owner, job->need) &&
            (other->attempt->journal.has_displaced || other->has_displaced) &&
            keeps_room(review->server->store, other->attempt, review->now_ms))
            return true;
    }
    return false;
}

static Handed *find_handed(const Review *review, int64_t id)
{
    for (guint i = 0; i < review->handed->len; i++)
        if (((Handed *)review->handed->pdata[i])->job->id == id)
            return review->handed->pdata[i];
    return NULL;
}

static bool wants_room(const ActiveAttempt *attempt)
{
    return attempt && attempt->journal.crowding && !attempt->journal.placed &&
           !attempt->journal.has_displaced && !attempt->interrupted;
}

/* The members of a sweep are alike, so the first that waits speaks for all. */
static void serve_urgent(Review *review, GHashTable *notes)
{
    g_autoptr(GArray) ids = store_list_urgent(review->server->store);
    int64_t sweep = 0;

    for (guint i = 0; i < ids->len; i++) {
        if (!wants_room(attempts_find(review->server->attempts, id_at(ids, i))))
            continue;
        if (!review->handed)
            review->handed = list_handed(review->server);

        Handed *urgent = find_handed(review, id_at(ids, i));

        if (!urgent || urgent->job->stop_requested || (sweep && urgent->job->sweep == sweep) ||
            is_room_being_made(review, urgent->job))
            continue;
        sweep = urgent->job->sweep;
        if (!urgent->attempt->crowded_ms)
            urgent->attempt->crowded_ms = review->now_ms;
        g_hash_table_insert(notes, urgent->attempt, make_room(review, urgent));
    }
}

static void record_note(ActiveAttempt *attempt, const char *note)
{
    if (g_strcmp0(attempt->journal.room_note, note) != 0 && journal_room_note(attempt->fd, note))
        string_replace(&attempt->journal.room_note, note);
}

int64_t cluster_room_decide(Server *server)
{
    g_autoptr(GPtrArray) unplaced = attempts_list_unplaced(server->attempts);

    if (unplaced->len == 0)
        return 0;

    g_autoptr(GHashTable) notes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Review review = {server, .now_ms = wall_clock_ms()};

    serve_urgent(&review, notes);
    for (guint i = 0; i < unplaced->len; i++) {
        ActiveAttempt *attempt = unplaced->pdata[i];

        record_note(attempt, attempt->journal.has_displaced ? DISPLACED_NOTE
                                                            : g_hash_table_lookup(notes, attempt));
        wake_at(&review, attempt->room_ms + KEEP_ROOM_MS);
    }
    g_clear_pointer(&review.handed, g_ptr_array_unref);
    return review.due_ms;
}

void cluster_room_keep(const Server *server, GArray *heads)
{
    g_autoptr(GPtrArray) unplaced = attempts_list_unplaced(server->attempts);

    for (guint i = 0; i < unplaced->len; i++) {
        const ActiveAttempt *attempt = unplaced->pdata[i];
        g_autoptr(Job) urgent =
            attempt->journal.has_displaced && keeps_room(server->store, attempt, wall_clock_ms())
                ? store_load(server->store, attempt->job_id)
                : NULL;

        for (guint n = 0; urgent && n < heads->len; n++) {
            PendingJob *head = pending_at(heads, n);

            if (head->priority < urgent->priority && is_same_queue(urgent, head->owner, head->need))
                head->is_unready = head->stands_back = true;
        }
    }
}
