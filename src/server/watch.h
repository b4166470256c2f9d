/* Streams one job's log and progress to a client. docs/api.md describes the stream. */
#pragma once

#include "server/http.h"
#include "server/server.h"

Watches *watches_new(Server *server, Error **err);
/* Every stream must have ended. */
void watches_free(Watches *watches);

/* Answers the request with the stream that its body asks for. */
bool watches_add(Watches *watches, Request *request, const Job *job, Error **err);

/* Something about that job, or with 0 about any job, may have changed. */
void watches_wake(Watches *watches, int64_t job_id);
