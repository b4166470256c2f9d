/*
 * Which hosts of its pool a job gets, or keeps while it waits.
 *
 * It gets the fullest that have room, so that whole hosts stay free, and hosts without devices if
 * it needs none. While too few have room, it also keeps those that lack the least. What a kept host
 * lacks can only shrink, so the job is never starved, although the hosts that it keeps may change.
 */
#pragma once

#include "queue/sched/offer.h"

/* What a host is to one job, whoever holds its resources. */
typedef enum {
    HOST_USABLE,
    HOST_UNANSWERED, /* it is about to be heard from, so the job keeps its place */
    HOST_DOWN,
    HOST_DRAINED, /* as a whole, or too much of what the job needs */
    HOST_UNFIT,
} HostStanding;

HostStanding host_standing(const PoolHost *host, const HostNeed *need);

/*
 * The PoolHosts that the job may get or wait for, in the pool's order: the usable and the
 * unanswered, but the avoided one only if the others are too few. NULL if there are too few, or the
 * pool is.
 */
GPtrArray *hosts_list_candidates(const HostPool *pool, const HostNeed *need);

/* The offers of each PoolHost that has been looked at. */
typedef GHashTable HostOffers;

HostOffers *host_offers_new(void);

/* Each of these takes the job's candidates. */
bool hosts_have_room(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need);
/* For a job that has room. Sets the hosts, and adds the ids of their devices. */
GStrv hosts_assign(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need,
                   GStrvBuilder *ids);
/* For so many like jobs that must wait, of which that one is the first. */
void hosts_keep(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need,
                int64_t job_id, int64_t jobs);
/* For a job without room: appends what each candidate lacks. First are those whose room is kept for
 * earlier jobs, and then those that lack the least. */
void hosts_list_shortages(HostOffers *offers, const GPtrArray *candidates, const HostNeed *need,
                          GArray *shortages);
