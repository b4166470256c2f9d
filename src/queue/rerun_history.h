/* What a job's earlier attempts mean for its next: whether queue/rerun.h allows one, and how soon.
 */
#pragma once

#include "queue/rerun.h"
#include "queue/store/store.h"

/* For the attempt that is ending: completes its outcome, and charges the job for any rerun. */
RerunDecision rerun_judge(Store *store, Job *job, Outcome *outcome);
/* Once that attempt has been stored: how long the job is to stay out of line. */
int64_t rerun_choose_pause(Store *store, const Job *job, RerunDecision decision);
/* Ends the pauses that are over by that time. */
void rerun_end_pauses(Store *store, int64_t now_ms);
