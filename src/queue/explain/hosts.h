/* Reasons for a job that waits for hosts of its pool which are down, drained or yet to answer. */
#pragma once

#include "queue/explain/explanation.h"

/* Gives the reason and the remedy if it has too few others. Otherwise it returns false. */
bool explain_missing_hosts(Explanation *why, const WaitContext *context, const Resources *need);
/* Adds a detail for each host that it cannot use, or does not want to. */
void detail_unusable_hosts(Explanation *why, const WaitContext *context, const Resources *need);
