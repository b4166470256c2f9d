/* The agent's part in proto/results.h. For a rank that has no results to send, these do nothing. */
#pragma once

#include "init/agent/loop.h"
#include "proto/journal.h"

/* Waits for those of earlier attempts, and from then on has agent_wait() look for new ones. */
bool agent_restore_results(Agent *agent);
/* Once nothing of the rank runs: waits until they are at home, or cannot be. Returns which. */
bool agent_deliver_results(Agent *agent, const Journal *own);

/* For an agent that has taken the place of another, in place of agent_restore_results(). */
void agent_resume_results(Agent *agent, const Journal *own);
