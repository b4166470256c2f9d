/*
 * When a host of an ssh pool is to be looked at, and what its last look is good for. These
 * functions are given the time, in microseconds, and touch nothing else.
 */
#pragma once

#include "job/node.h"
#include "proto/outcome.h"

/* What the jobs that wait for its pool could use. */
typedef enum {
    DEMAND_NONE,
    DEMAND_HOSTS,
    DEMAND_DEVICES,
} NodeDemand;

typedef struct {
    Node *node;
    bool is_new_vm; /* it is a cloud's, where a key takes some seconds to count */

    int64_t wanted_us; /* a look is wanted that begins no sooner */
    int64_t asked_us;  /* 0 unless one is under way */
    GStrv taken;       /* the devices that jobs had when it began */
    int64_t seen_us;   /* when the last that has ended began */
    int64_t heard_us;  /* and when it ended */
    int64_t alive_us;  /* the last sign of life, from a look or an attempt */
    int failures;      /* of looks, in a row */
    int prompt_logins; /* that submissions have caused since it was first refused */
    int repeats;       /* looks since a job last wanted to start there */

    int64_t doubted_us; /* when an attempt last found it wanting */
    int doubts;         /* such attempts in a row */
    bool is_fresh;      /* the answer has come during this dispatch */
    bool stays_fresh;   /* for the next too, since a job also awaits the answer of another host */
} NodeState;

/* When it is next to be asked, or if it has been, to be called slow. G_MAXINT64 for never. */
int64_t node_state_due(const NodeState *state, NodeDemand demand);
/* It is in trouble until it answers, so that jobs go elsewhere. */
void node_state_call_slow(NodeState *state);
/* Takes over the answer's inventory and address, or its trouble. */
void node_state_take_answer(NodeState *state, Node *answer, int64_t now_us);

/* For a submission: wants a refused login tried again, at once only the first times that it is
 * needed. */
void node_state_retry_login(NodeState *state, bool is_needed, int64_t now_us);

/* With `is_in_doubt`, the attempt could not be placed or has lost a host. */
void node_state_note_end(NodeState *state, bool is_in_doubt, int64_t now_us);
/*
 * After that, for the host that could not start its rank. If that has happened before, it is in
 * trouble until its next look, so that jobs go elsewhere and those that wait have a reason.
 */
void node_state_note_refusal(NodeState *state, const Outcome *outcome);

/*
 * Whether a job may start there now. Of its devices, it has to be known that nobody else holds
 * those that no other job shares. After false, a look is wanted.
 */
bool node_state_confirm(NodeState *state, const char *const *unshared, int64_t now_us);

/* Its login or its host key is what has failed. */
bool node_is_refused(const Node *node);
