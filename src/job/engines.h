/* What the daemon knows of each engine, so that a job is refused when it is submitted. */
#pragma once

#include "job/field_types.h"

typedef struct {
    const char *name;
    EngineSet bit; /* by which job/fields.c names it */
    /* Its attempts run elsewhere, and outlive their workers and this machine. */
    bool is_remote;
    /* Remote, but with this machine's files: a job's directories are where a local one's are. */
    bool shares_files;
    /* Otherwise its results are brought home, up to this many bytes unless its pool says. */
    int64_t results_limit;
    /* A plain process has nothing to run in, unless it is sent a copy of the current directory. */
    bool needs_copy;
    /* Its worker can tell at once that a job will never fit: see TASK_VALIDATE. */
    bool validates;
    /* It has no cluster to ask: chipq chooses each job's hosts and devices. See job/node.h. */
    bool has_nodes;
    /* How many jobs its cluster can have waiting. A sweep fills that on one turn in chipq's line.
     */
    int window;
    /* Its cluster has a queue of its own, in which jobs gain by waiting. */
    bool has_queue;
    /* For a pool that names none; or 0 for the usual one. */
    int64_t lease_ms;
    /* What a rank's host is there, in the plural. */
    const char *hosts_are;
    /* For options of which it takes only some values. The runtime is the pool's, or NULL. */
    bool (*check)(const Spec *spec, char **runtime, Error **err);
} EngineKind;

extern const EngineKind engine_local;
extern const EngineKind engine_kubernetes;
extern const EngineKind engine_slurm;
extern const EngineKind engine_ray;
extern const EngineKind engine_ssh;

/* Ends with NULL. */
extern const EngineKind *const engine_kinds[];
/* NULL if there is none of that name. */
const EngineKind *engine_kind_find(const char *name);

/* Whether the job runs in a directory of its own: a copy, or for want of one, an empty one. */
bool engine_kind_gives_directory(const EngineKind *kind, const Spec *spec);

bool engine_kind_accepts(const EngineKind *kind, const Spec *spec, char **runtime, Error **err);

/* On a cluster's nodes, a container runtime is known only by the name of its program. */
bool runtime_is_apptainer(char **runtime);
