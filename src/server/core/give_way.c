#include "server/core/give_way.h"

#include "queue/queue.h"
#include "queue/sched/displacement.h"
#include "queue/store/order.h"
#include "server/core/attempt_table.h"
#include "server/core/schedule.h"

/* Nobody gives way to a job that has yet to be staged, which may take long or fail. */
static GArray *list_front(const Server *server, const GArray *heads, const char *pool)
{
    GArray *front = store_list_front(server->store, heads, pool);

    for (guint i = 0; i < front->len; i++) {
        PendingJob *job = pending_at(front, i);

        job->is_unready = job->is_unready && !schedule_staged(server, job->job_id);
    }
    return front;
}

/* The head is the first of its pool. Returns as give_way_decide(). */
static int64_t decide_in_pool(Server *server, const Allocator *allocator, const GArray *heads,
                              const PendingJob *first)
{
    const char *pool = pool_of_need(first->need);
    int64_t now_ms = wall_clock_ms();
    int64_t chance_ms = displacement_next_chance(allocator, pool, first->priority, 0);

    if (!chance_ms || chance_ms > now_ms)
        return chance_ms;

    g_autoptr(GArray) front = list_front(server, heads, pool);
    g_autoptr(GArray) plan = displacement_plan(allocator, pool, front, now_ms);

    for (guint i = 0; i < plan->len; i++) {
        const Displacement *each = &g_array_index(plan, Displacement, i);
        g_autoptr(Job) job = store_load(server->store, each->job_id);

        if (job)
            queue_displace(server->store, job, each->by);
    }
    return displacement_next_chance(allocator, pool, first->priority, now_ms);
}

int64_t give_way_decide(Server *server, const Allocator *allocator, const GArray *heads)
{
    if (!allocator->has_yielding)
        return 0;

    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t next_ms = 0;

    for (guint i = 0; i < heads->len; i++) {
        const PendingJob *head = pending_at(heads, i);
        const char *pool = pool_of_need(head->need);

        if ((!pool && server->notice_at) || !g_hash_table_add(seen, (void *)(pool ? pool : "")))
            continue;

        int64_t chance_ms = decide_in_pool(server, allocator, heads, head);

        if (chance_ms && (!next_ms || chance_ms < next_ms))
            next_ms = chance_ms;
    }
    return next_ms;
}

bool give_way_allows(const Server *server, const Allocator *allocator, const GArray *heads,
                     const PendingJob *job, const Assignment *given)
{
    const char *pool = pool_of_need(job->need);

    if (!displacement_is_under_way(allocator, pool))
        return true;

    g_autoptr(GArray) front = list_front(server, heads, pool);

    return !displacement_is_undone_by(allocator, front, job, given, wall_clock_ms());
}

/* For one that waits in a cluster: see server/core/cluster_room.h. */
static void note_displacer(Server *server, int64_t displaced)
{
    g_autoptr(Job) job = store_load(server->store, displaced);
    ActiveAttempt *urgent = job ? attempts_find(server->attempts, job->displaced_by) : NULL;

    if (!urgent || urgent->journal.has_displaced)
        return;
    journal_has_displaced(urgent->fd);
    urgent->journal.has_displaced = true;
}

void give_way_warn(Server *server)
{
    g_autoptr(GArray) ids = store_list_displaced(server->store);

    for (guint i = 0; i < ids->len; i++) {
        ActiveAttempt *attempt = attempts_find(server->attempts, id_at(ids, i));

        if (attempt && attempt->is_remote && !attempt->interrupted)
            note_displacer(server, attempt->job_id);
        /* One whose commands have all succeeded is only bringing its results to safety. */
        if (attempt && attempt->journal.succeeded < attempt->journal.hosts)
            attempt_interrupt(attempt);
    }
}
