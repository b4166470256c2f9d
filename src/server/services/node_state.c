#include "server/services/node_state.h"

#include "job/slice.h"
#include "rt/backoff.h"

enum {
    SLOW_S = 5,
    /* While jobs wait, and nothing in particular is awaited. */
    ROUTINE_S = 60,
    /* A host that has been silent for longer may have been switched off meanwhile. */
    STALE_S = 300,
    FIRST_REFUSAL_MS = 10 * 60 * 1000,
    MAX_REFUSAL_MS = 60 * 60 * 1000,
    /* So that a script which submits many jobs causes few failed logins. */
    PROMPT_LOGINS = 2,
    LOGIN_PAUSE_S = 180,
};

static const Backoff while_down = {1000, 30000, .jitter_percent = 20};
/* Five failed logins in ten minutes are enough for a ban, or for a locked account. */
static const Backoff while_refused = {FIRST_REFUSAL_MS, .max_ms = MAX_REFUSAL_MS};
static const Backoff while_key_spreads = {5000, .max_ms = MAX_REFUSAL_MS};
/* A driver may list a dead process for a moment. */
static const Backoff while_held = {20, .max_ms = 2000};
/* Lest a host that passes every look and fails every start be tried without a pause. */
static const Backoff while_doubted = {250, .max_ms = 10000};

bool node_is_refused(const Node *node)
{
    return node->trouble && node->trouble->code == ERROR_UNAUTHENTICATED;
}

static bool has_holder(const Inventory *inventory)
{
    for (guint i = 0; i < inventory->devices->len; i++)
        if (((Device *)inventory->devices->pdata[i])->holder)
            return true;
    return false;
}

static int64_t pause_ms(const NodeState *state, NodeDemand demand)
{
    const Node *node = state->node;

    if (node_is_refused(node))
        return backoff_with(state->is_new_vm ? while_key_spreads : while_refused, state->failures,
                            0);
    if (node->trouble)
        return backoff_with(while_down, state->failures, g_str_hash(node->name));
    if (demand == DEMAND_DEVICES && has_holder(node->inventory))
        return backoff_with(while_held, state->repeats, 0);
    if (demand == DEMAND_DEVICES && json_object_size(node->inventory->problems) > 0)
        return backoff_with(while_down, state->repeats, 0);
    return (int64_t)ROUTINE_S * 1000;
}

/* Without persistence mode, every look at eight GPUs takes seconds. */
static int64_t patience_us(const NodeState *state)
{
    return SLOW_S * G_TIME_SPAN_SECOND + 2 * (state->heard_us - state->seen_us);
}

int64_t node_state_due(const NodeState *state, NodeDemand demand)
{
    const Node *node = state->node;

    if (state->asked_us)
        return node->inventory && !node->trouble ? state->asked_us + patience_us(state)
                                                 : G_MAXINT64;
    if (state->wanted_us > state->seen_us)
        return state->wanted_us;
    /* The hosts of a gang could otherwise take turns at being asked again. */
    if (demand == DEMAND_NONE || state->is_fresh)
        return G_MAXINT64;
    if (!node->inventory && !node->trouble)
        return 0;
    return state->heard_us + pause_ms(state, demand) * G_TIME_SPAN_MILLISECOND;
}

void node_state_call_slow(NodeState *state)
{
    Node *node = state->node;

    fail(&node->trouble, ERROR_BUSY, "%s is slow to answer", node->name);
    error_remedy(&node->trouble, "it is used again as soon as it does");
}

/* Those of chipq's own jobs would otherwise count as outsiders once the jobs have ended. */
static void forget_own_holders(Inventory *inventory, char **taken)
{
    for (guint i = 0; taken && i < inventory->devices->len; i++) {
        Device *device = inventory->devices->pdata[i];

        if (g_strv_contains((const char *const *)taken, device->id))
            g_clear_pointer(&device->holder, g_free);
    }
}

void node_state_take_answer(NodeState *state, Node *answer, int64_t now_us)
{
    Node *node = state->node;
    bool was_refused = node_is_refused(node);

    g_clear_pointer(&node->trouble, error_free);
    node->trouble = g_steal_pointer(&answer->trouble);
    state->seen_us = state->asked_us;
    state->asked_us = 0;
    state->heard_us = now_us;
    state->is_fresh = !node->trouble;
    state->repeats++;
    if (was_refused != node_is_refused(node))
        state->failures = state->prompt_logins = 0;
    state->failures = node->trouble ? state->failures + 1 : 0;
    if (node_is_refused(node)) {
        g_autofree char *cure = g_steal_pointer(&node->trouble->remedy);

        error_remedy(&node->trouble, "%s%s`chipq status` tries it again", cure ? cure : "",
                     cure ? ". Then " : "");
    }
    if (node->trouble)
        return;
    state->alive_us = now_us;
    g_free(node->machine);
    node->machine = g_steal_pointer(&answer->machine);
    inventory_date_holders(answer->inventory, node->inventory, wall_clock_ms());
    g_clear_pointer(&node->inventory, inventory_free);
    node->inventory = g_steal_pointer(&answer->inventory);
    forget_own_holders(node->inventory, state->taken);
    slice_count_chips(node->tpu_vm, node->inventory);
    /* A cloud has said which address its machines know each other by. */
    if (!node->tpu_vm || !node->address) {
        g_free(node->address);
        node->address = g_steal_pointer(&answer->address);
    }
}

void node_state_retry_login(NodeState *state, bool is_needed, int64_t now_us)
{
    if (!node_is_refused(state->node) || state->asked_us)
        return;
    if (is_needed && state->prompt_logins < PROMPT_LOGINS) {
        state->prompt_logins++;
        state->wanted_us = now_us;
    } else if (state->wanted_us <= state->seen_us) {
        state->wanted_us = MAX(now_us, state->heard_us + LOGIN_PAUSE_S * G_TIME_SPAN_SECOND);
    }
}

void node_state_note_end(NodeState *state, bool is_in_doubt, int64_t now_us)
{
    if (!is_in_doubt) {
        state->doubts = 0;
        state->alive_us = now_us;
        return;
    }
    state->doubted_us = state->wanted_us = now_us;
    if (state->doubts++ > 0)
        state->wanted_us +=
            backoff_with(while_doubted, state->doubts - 1, 0) * G_TIME_SPAN_MILLISECOND;
}

void node_state_note_refusal(NodeState *state, const Outcome *outcome)
{
    Node *node = state->node;

    if (state->doubts < 2 || node->trouble)
        return;
    fail(&node->trouble, ERROR_SYSTEM, "%s", outcome->detail);
    if (*outcome->remedy)
        error_remedy(&node->trouble, "%s", outcome->remedy);
}

static bool vouches_for(const NodeState *state, const char *const *devices)
{
    for (; devices && *devices; devices++)
        if (!state->is_fresh ||
            (state->taken && g_strv_contains((const char *const *)state->taken, *devices)))
            return false;
    return true;
}

bool node_state_confirm(NodeState *state, const char *const *unshared, int64_t now_us)
{
    if (state->doubted_us <= state->seen_us &&
        now_us - state->alive_us <= STALE_S * G_TIME_SPAN_SECOND && vouches_for(state, unshared))
        return true;
    if (!state->asked_us && state->wanted_us <= state->seen_us)
        state->wanted_us = now_us;
    state->repeats = 0;
    return false;
}
