#include "queue/explain/yielding.h"

#include <inttypes.h>

void explain_room_being_made(Explanation *why, const Allocator *allocator, const Job *job)
{
    const Allocation *first = NULL;
    int count = 0;

    for (guint i = 0; allocator->has_yielding && i < allocator->allocations->len; i++) {
        const Allocation *allocation = allocator->allocations->pdata[i];

        if (allocation->displaced_by == job->id && count++ == 0)
            first = allocation;
    }
    if (!first)
        return;

    g_autofree char *more = count > 1 ? g_strdup_printf(" and %d more", count - 1) : g_strdup("");

    explanation_restate(why,
                        g_strdup_printf("waiting for the preemptible job %" PRId64
                                        " (%s)%s to save and give way",
                                        first->job_id, first->job_name, more),
                        g_strdup_printf("it starts by itself, within %s --grace",
                                        count > 1 ? "their" : "that job's"));
}

static void detail_holder(Explanation *why, const Allocation *holder, const Job *job)
{
    int64_t left_ms = holder->yields_ms - wall_clock_ms();
    g_autofree char *left = format_duration(MAX(left_ms, 1000));

    if (holder->displaced_by)
        explanation_add_detail(why, "    it has been warned, and is giving way");
    else if (!holder->yields_ms || holder->is_leaving)
        return;
    else if (holder->priority >= job->priority)
        explanation_add_detail(why,
                               "    it is preemptible, and gives way to a priority above %" PRId64,
                               holder->priority);
    else if (left_ms > 0)
        explanation_add_detail(why,
                               "    it is preemptible, but not for another %s, by the pool's "
                               "min_run; `chipq requeue %" PRId64 "` does not wait",
                               left, holder->job_id);
    else
        explanation_add_detail(
            why, "    it is preemptible, but runs on while its going would not let this job start");
}

void detail_yielding(Explanation *why, const Allocator *allocator, const Job *job, int64_t holder)
{
    for (guint i = 0; allocator->has_yielding && i < allocator->allocations->len; i++)
        if (((Allocation *)allocator->allocations->pdata[i])->job_id == holder)
            detail_holder(why, allocator->allocations->pdata[i], job);
}
