/* What a waiting job is told of the running jobs that give way, or could. */
#pragma once

#include "queue/explain/explanation.h"

/* Restates the reason of a job for which others are being displaced. */
void explain_room_being_made(Explanation *why, const Allocator *allocator, const Job *job);
/* Adds a line about a preemptible holder of what the job waits for. Nothing for any other. */
void detail_yielding(Explanation *why, const Allocator *allocator, const Job *job, int64_t holder);
