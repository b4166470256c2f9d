/* What a pool has of each resource, and who has taken what. */
#pragma once

#include "job/node.h"
#include "queue/sched/capacity.h"

/* How a machine is shared between its users. With none of these, it is first come, first served. */
typedef struct {
    Resources *user_cap; /* the most that one user's jobs may hold together */
    bool take_turns;     /* see fair_share_sort() */
    bool backfill;       /* see forecast_gap() */
} Fairness;

/* What one running attempt holds. */
typedef struct {
    int64_t job_id;
    char *job_name;
    Resources *need;
    GStrv devices;
    int64_t since_ms;
    int64_t sweep; /* that the job is a member of, or 0 */
    int sharers;   /* how many other members of it wait on this one's slot in their pool */
    uid_t owner;
    int64_t ends_ms; /* by its time limit; 0 if it has none */
    GStrv hosts;     /* as in an Assignment; each has an allocation for its rank, too */

    /* For queue/sched/displacement.h. The allocations on the hosts need not have these. */
    int64_t priority;
    int64_t yields_ms;    /* from when a higher priority may displace it; 0 for never */
    int64_t displaced_by; /* as in a Job */
    bool is_leaving;      /* it is ending already, for whatever reason */
} Allocation;

void allocation_free(Allocation *allocation);
/* Of the allocator's own machine. */
bool allocation_has_device(const Allocation *allocation, const char *device);

/* What a job is given. */
typedef struct {
    GStrv hosts;   /* their names, by rank; NULL unless chipq chooses them */
    GStrv devices; /* their ids, rank by rank, and equally many for each */
} Assignment;

void assignment_clear(Assignment *assignment);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Assignment, assignment_clear)
/* A copy of that rank's part of those devices, of which each rank has so many. */
GStrv devices_of_rank(char **devices, guint each, guint rank);

typedef struct Allocator Allocator;

/*
 * One machine of a pool. Its own allocator has its capacities, and an allocation for each rank that
 * runs on it. A device or a resource is drained there, as it is on this machine.
 */
typedef struct {
    const Node *node; /* without an inventory it has not answered yet, and gets no job */
    Allocator *allocator;
    const Error *trouble; /* why it is away; at first the node's. Borrowed */
    bool is_drained;      /* as a whole */
} PoolHost;

typedef struct {
    char *name;
    guint count;
    PoolHost *hosts;     /* in the order of their ranks in a gang */
    GHashTable *indexes; /* see host_pool_find() */
} HostPool;

/* NULL if there is none of that name, or no pool. */
PoolHost *host_pool_find(const HostPool *pool, const char *name);
/* The PoolHosts that the job is pinned to, or else all, in order. */
GPtrArray *host_pool_list(const HostPool *pool, const HostNeed *need);

struct Allocator {
    const Inventory *inventory;
    GPtrArray *capacities;  /* of Capacity */
    GPtrArray *allocations; /* of Allocation */
    Fairness fairness;
    const char *host;   /* the name of the host whose allocator it is; NULL for this machine's */
    GSList *host_pools; /* those that have been added */
    bool has_yielding;  /* some allocation has a yields_ms or a displaced_by */
    int64_t outsider_wait_ms; /* as given to allocator_limit_outsiders() */
};

/* A configured count replaces what was discovered under its name. The inventory is borrowed. */
Allocator *allocator_new(const Inventory *inventory, const Resources *configured);
Allocator *allocator_copy(const Allocator *allocator);
void allocator_free(Allocator *allocator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Allocator, allocator_free)

/* Copies them. A new allocator has none of these rules. */
void allocator_set_fairness(Allocator *allocator, const Fairness *fairness);

/*
 * Adds a pool's hosts, and charges them for the allocations, those that it has and any later ones.
 * The counts are for each host. The nodes are borrowed. Until a pool is added, its jobs wait.
 */
HostPool *allocator_add_hosts(Allocator *allocator, const char *name, const GPtrArray *nodes,
                              const Resources *configured);
/* NULL unless it has been added. The name may be NULL. */
HostPool *allocator_hosts(const Allocator *allocator, const char *pool);

/* Takes over what the allocation points to. */
void allocator_add(Allocator *allocator, Allocation allocation);
void allocator_add_copy(Allocator *allocator, const Allocation *allocation);
/* Frees what is held by those that pass the test, which is also asked about their parts on hosts.
 */
typedef bool AllocationTest(const Allocation *allocation, const void *data);
void allocator_release_where(Allocator *allocator, AllocationTest *test, const void *data);
/* Frees what is held by the allocations that have ended at that time. */
void allocator_expire(Allocator *allocator, int64_t now_ms);
/* Frees what that job holds. */
void allocator_release(Allocator *allocator, int64_t job_id);
/* How much of that resource the user's allocations have together. */
int64_t allocator_held_by(const Allocator *allocator, uid_t owner, const char *resource);

/* Marks as `lasting` the devices of its own machine that outsiders have held for that long. */
void allocator_limit_outsiders(Allocator *allocator, int64_t wait_ms, int64_t now_ms);
/* Counts as free the devices, on any host, on which an outsider was first seen after that time. */
void allocator_overlook_outsiders(Allocator *allocator, int64_t since_ms);
/* Whether the need cannot be met on its own machine without a device that is marked as lasting. */
bool allocator_is_held_up(const Allocator *allocator, const Resources *need);

/* Takes its pool's slot out of the allocation at this position, which goes if it has no more. */
void allocator_return_slot(Allocator *allocator, guint index);

/* Adds an empty one if there is none of that name. */
Capacity *allocator_ensure_capacity(Allocator *allocator, const char *name);
/* Adds the capacity that tpu_of_need() names. Safe to repeat. */
Capacity *allocator_add_tpu(Allocator *allocator, const char *name);

/* NULL if there is none of that name. */
Capacity *allocator_capacity(const Allocator *allocator, const char *name);
/* The ids of the devices of its own machine that jobs have. */
GStrv allocator_list_taken(const Allocator *allocator);
/* The first on the device with that id; NULL if it is free. */
const Allocation *allocator_allocation_on(const Allocator *allocator, const char *device);

/* The first of its capacities of which too much is drained for the need ever to be met; or NULL. */
const Capacity *allocator_find_drained(const Allocator *allocator, const Resources *need);
/*
 * In fit.c: checks that the need of a job with so many hosts could be met on an idle pool. A host
 * that has never answered may have anything.
 */
bool allocator_could_fit(const Allocator *allocator, const Resources *need, int64_t hosts,
                         Error **err);
/* The same, apart from any hosts that chipq is to choose. */
bool allocator_items_could_fit(const Allocator *allocator, const Resources *need, int64_t hosts,
                               Error **err);
