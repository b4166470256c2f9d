/*
 * Waiting until a job can be entered, and the connection by which an interactive job knows that its
 * user is still there.
 */
#pragma once

#include "proto/journal.h"
#include "server/api/call.h"

/* The journal may be NULL. To attach is to take the terminal of an interactive job. */
bool rank_admits(const Journal *journal, int64_t rank, bool attaches);

/*
 * Answers with a stream that has a `ready` event for each attempt, once rank_admits(), and that
 * ends with the job. If a client that attaches hangs up before then, its job is stopped.
 */
bool exec_wait_open(const Call *call, const Job *job, int64_t rank, bool attaches, Error **err);

/* For a new interactive job: stops it unless a client that attaches opens that stream soon. */
void exec_wait_expect(ApiState *api, int64_t job_id);

/* Its data is the ApiState. */
ServerListener exec_wait_on_event;
