/*
 * Keeps the server's picture of the machine, apart from its devices. A survey is a worker's look at
 * its cores, memory, cgroups and cloud. One is made only when something depends on it.
 */
#pragma once

#include "server/server.h"

Survey *survey_new(Server *server);
void survey_free(Survey *survey);

/* If the survey failed, the earlier findings stand. */
typedef void SurveyDone(const Error *error, void *data);

/*
 * Calls back after a survey that began no sooner than now, and a look at the devices beside it,
 * with the patience of monitor_then(). The data is freed afterwards.
 */
void survey_then(Survey *survey, int patience_ms, SurveyDone *callback, void *data,
                 GDestroyNotify destroy);

/* For a caller that asks again in the dispatch that ends each: they are then a second apart. */
void survey_repeat(Survey *survey);
