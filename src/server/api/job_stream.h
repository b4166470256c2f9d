/* The events of one job for one client, made only as fast as the client reads them. */
#pragma once

#include "server/api/call.h"

/* Keeps the open streams, and wakes those that have news. */
Watchers *watchers_new(const Services *services, Error **err);

/* The request must then be answered with it. The options are the body of the watch route. */
bool job_stream_open(const Call *call, const Job *job, const json_t *options, Stream *opened,
                     Error **err);

/* The rest is for a stream that is made of several of these. */

typedef struct JobStream JobStream;
typedef void JobChangeListener(void *data, int64_t job_id);

/* Checks the options and the caller's rights, and that there is room for one more follower. */
bool job_stream_admit(const Call *call, const Job *job, const json_t *options, Error **err);
/* It wakes the call's request when it has news. */
JobStream *job_stream_new(const Call *call, const Job *job, const json_t *options, Error **err);
void job_stream_free(void *data);
/* Appends its next few events whole, if it has any. Returns false if there will be no more. */
bool job_stream_pull(JobStream *stream, GString *out);
/* Whether it will come to its end without waiting for anything. */
bool job_stream_knows_end(const JobStream *stream);
/* The first that it has not sent whole. */
int job_stream_attempt(const JobStream *stream);
/* For as long as the stream lasts, the listener hears of every job that changes. */
void job_stream_listen(JobStream *stream, JobChangeListener *listener, void *data);
