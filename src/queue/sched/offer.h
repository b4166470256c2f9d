/*
 * What is left of one machine for the rest of the line, while the scheduler walks down it. Each
 * need here must be one that could fit on that machine.
 */
#pragma once

#include "queue/sched/allocator.h"

/* There is one for each capacity, in order. */
typedef struct {
    const Capacity *capacity;
    int64_t free;
    DeviceSet devices;
    DeviceSet shared;
    int64_t kept_for;
} Offer;

/* A resource that keeps a job from starting. */
typedef struct {
    const Capacity *capacity;
    const Resource *need;
    int64_t kept_for;     /* an earlier job that has first call on it, or 0 */
    const PoolHost *host; /* whose it is, or NULL */
} Shortage;

/* The name of its first device or named resource, or else of its first. */
const char *need_main(const Resources *need);
/* Cpu, memory and a slot in a pool. */
bool resource_is_general(const Resource *need);

/* Of all that is free. It is freed with g_free(). */
Offer *offers_new(const Allocator *allocator);
Offer *offer_for(Offer *offers, const Resource *need);

bool offer_is_short(const Offer *offer, const Resource *need);
bool offers_are_short(Offer *offers, const Resources *need);
/* Appends a Shortage for each. */
void offers_list_shortages(Offer *offers, const Resources *need, const PoolHost *host,
                           GArray *shortages);

/* For a job that must wait: takes out what queue/sched/scheduler.h says that it keeps. */
void offers_keep(Offer *offers, const Resources *need, int64_t job_id);
/* For one that is short of nothing: adds the ids of the devices that it gets. */
void offers_assign(Offer *offers, const Resources *need, GStrvBuilder *ids);
