/* The active attempts by job, and their part in a dispatch. */
#pragma once

#include "server/core/attempt.h"

/* Sets server->attempts, and takes up those of an earlier daemon. */
bool attempts_open(Server *server, Error **err);

/* Both are NULL if the job has no attempt under way. */
ActiveAttempt *attempts_find(const AttemptTable *attempts, int64_t job_id);
const Journal *attempts_journal(const AttemptTable *attempts, int64_t job_id);
/* Of those that a cluster is to place, and has not. The array borrows them. */
GPtrArray *attempts_list_unplaced(const AttemptTable *attempts);

/*
 * The three steps of a dispatch. The first writes the ends of attempts to the store, the second has
 * a worker prepare a new one, and the last is told whether the transaction was committed. Only then
 * may any command start. The first fails if the queue should pause, since an attempt never began.
 */
bool attempts_conclude(AttemptTable *attempts, Error **err);
bool attempts_prepare(AttemptTable *attempts, const Task *task, Error **err);
void attempts_settle(AttemptTable *attempts, bool committed);

/*
 * One attempt, the standby, may be prepared while its job is still waiting, outside any dispatch.
 * The key stands for all that its task depends on.
 */
void attempts_prepare_standby(AttemptTable *attempts, json_t *key, const Task *task);
bool attempts_has_standby(const AttemptTable *attempts, const json_t *key);
/* In place of attempts_prepare(). Its worker takes in the devices while the dispatch commits. */
void attempts_use_standby(AttemptTable *attempts, char **devices);
void attempts_drop_standby(AttemptTable *attempts);
