/*
 * All that the reconciler goes by. Most of it is the view: what a backend has seen of an attempt on
 * its cluster. Times are by now_ms().
 */
#pragma once

#include "proto/journal.h"

typedef enum {
    CLUSTER_UNKNOWN, /* it has not answered since the last submission */
    CLUSTER_ABSENT,  /* it does not know the job, or has only a part of it that cannot run */
    CLUSTER_LIVE,    /* the job waits or runs */
    CLUSTER_ENDING,  /* the cluster is ending it, and will say why afterwards */
    CLUSTER_ENDED,
} ClusterState;

typedef enum {
    OBSTACLE_PASSING,   /* it is waited out, however long that takes */
    OBSTACLE_BEHIND,    /* likewise, and as CROWDING_BEHIND */
    OBSTACLE_FULL,      /* likewise, and as CROWDING_FULL */
    OBSTACLE_PREPARING, /* likewise, and the cluster is at work on it, as by adding nodes */
    OBSTACLE_HOLDING,   /* it may pass, but a rank holds its host meanwhile */
    OBSTACLE_LASTING,
} ObstacleKind;

/* What holds an attempt up. */
typedef struct {
    ObstacleKind kind;
    char *reason; /* NULL if nothing does */
    char *remedy; /* NULL for what is merely slow */
    char *detail; /* the cluster's own words, or NULL */
} Obstacle;

#define UNPLACED_REMEDY "it keeps its place in line, and is handed over again by itself"

typedef struct {
    Outcome cause; /* as in the view, for this rank alone */
    /*
     * From this time on, nothing of it runs or ever will, and nothing more of it can be read. It is
     * NEVER while that is not in sight. For a rank that is out of reach, it is when the rank is
     * sure to have stopped itself.
     */
    int64_t gone_ms;
    char *why_cut;      /* why its log would lack its end, or NULL */
    bool has_succeeded; /* by the cluster's word */

    /* Of its results, from engine/cluster/results.h. */
    bool has_changed;
    bool is_fetching;
    bool is_refused;        /* the last of them have passed a limit */
    int64_t unfetchable_ms; /* since when they have not come although the cluster answers; or 0 */
} RankView;

typedef struct {
    bool may_exist; /* a submission has been sent, whatever came of it */
    ClusterState state;
    int64_t asked_ms; /* the cluster has confirmed that state in answer to a question this recent */
    int placed;       /* ranks that have a host */
    Obstacle obstacle;
    Obstacle outage; /* why the cluster cannot be asked, or a rank be read */

    /*
     * What the cluster, or somebody by way of it, has done to the job; otherwise CAUSE_NONE. What
     * chipq itself has asked for is never a cause.
     */
    Outcome cause;
    Outcome status; /* all that the cluster knows of how the job has ended by itself; or the same */
    RankView *ranks;

    bool may_restart;   /* after a preemption, the cluster may start the job again by itself */
    bool has_restarted; /* it has, with all that it needs. The ranks above are all gone */
} ClusterView;

typedef struct {
    const Journal *journal;
    const ClusterView *view;
    bool is_foreign; /* its agents speak the protocol of another release */
    bool wants_stop;
    int64_t withdrawn_ms; /* when an earlier job asked for its place, or 0 */
    int64_t gather_ms;    /* how long a rank may hold a host without starting */
    int64_t placement_ms; /* how long some ranks may hold hosts while others have none */
    int64_t now_ms;       /* no later than the view */
    bool has_results;     /* that must come home */
} Facts;
