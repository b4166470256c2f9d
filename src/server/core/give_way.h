/* The server's side of queue/sched/displacement.h. All but the last take what schedule_prepare()
 * has made ready. */
#pragma once

#include "server/core/server.h"

/*
 * Within a dispatch in which nothing more can start: marks the jobs that are to be displaced.
 * Returns when min_run next allows more, or 0.
 */
int64_t give_way_decide(Server *server, const Allocator *allocator, const GArray *heads);
/* False if that start would take room that is being made for another job. */
bool give_way_allows(const Server *server, const Allocator *allocator, const GArray *heads,
                     const PendingJob *job, const Assignment *given);
/* After a commit: tells the attempts of the marked jobs to end. Safe to repeat. */
void give_way_warn(Server *server);
