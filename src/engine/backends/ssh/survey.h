/* Finds what a host of an ssh pool has, and who is using it. */
#pragma once

#include "device/kind.h"
#include "job/task.h"

/* Keep one for each host: it remembers what to ask, so that a later survey takes one round trip. */
typedef struct SshSurvey SshSurvey;

/*
 * Gets either an error, which is as in call.h, or the host's inventory and the address at which
 * other hosts reach it. All are borrowed. A driver that fails or hangs is no error, but one of the
 * inventory's problems. The callback may start the survey again, or free it.
 */
typedef void SurveyDone(const Inventory *inventory, const char *address, const Error *error,
                        void *data);

/* The task must outlast it. Of the node it copies the name and the ssh arguments. */
SshSurvey *ssh_survey_new(const Task *task, const Node *node);
/* Cancels it too. */
void ssh_survey_free(SshSurvey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SshSurvey, ssh_survey_free)

/*
 * Looks at every resource. Of the scan it copies `taken` and `ignored`. It does not block, and the
 * callback comes from the main loop, within a time limit. One that is under way is cancelled.
 */
void ssh_survey_start(SshSurvey *survey, const Scan *scan, SurveyDone *on_done, void *data);
/* Node.machine, once a survey has succeeded. */
const char *ssh_survey_machine(const SshSurvey *survey);
/* No callback follows. */
void ssh_survey_cancel(SshSurvey *survey);
