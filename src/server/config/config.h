/* config.yaml. */
#pragma once

#include "job/engines.h"
#include "job/task.h"
#include "queue/sched/allocator.h"

typedef struct {
    char *name;
    const EngineKind *engine;
    PoolSettings settings;
    Resources
        *counts; /* local, and each host of ssh: each replaces what is discovered under its name */
    Fairness fairness;       /* local */
    GStrv ignored_processes; /* local and ssh: the names of programs that hold no device; or NULL */
    int64_t min_run_ms;      /* how long a preemptible job runs before it may be displaced */
    int64_t outsider_wait_ms; /* local and ssh: see allocator_limit_outsiders() */
    int64_t max_unplaced;     /* remote */
    char *job_dir;            /* remote: where job directories go, or NULL */
} PoolConfig;

/* Whether chipq gives out the hosts of a Cloud TPU. */
static inline bool pool_is_slice(const PoolConfig *pool)
{
    return pool->engine->has_nodes && pool->settings.cluster.tpu_name;
}

/* Which ended jobs are kept. A bound that is 0 is none. */
typedef struct {
    int64_t age_ms;
    int64_t count;
    bool purges; /* the job directories of the others go too */
} RetentionConfig;

typedef struct {
    GPtrArray *pools;
    const PoolConfig *local; /* there is always one */
    const PoolConfig *default_pool;
    GStrv administrators; /* of a shared queue; or NULL */
    int64_t queue_limit;  /* of unfinished jobs */
    RetentionConfig retention;
} Config;

/* A missing file gives the defaults. An error names the file, the line and the column. */
Config *config_load(const char *path, Error **err);
Config *config_new(void);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

const PoolConfig *config_find_pool(const Config *config, const char *name, Error **err);
