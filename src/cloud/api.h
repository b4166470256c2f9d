/* Google's APIs, above all the Cloud TPU API v2. A refusal comes back as its real cause, blamed on
 * a step. */
#pragma once

#include "cloud/context.h"

/* Each needs the context's project. The error is ERROR_NOT_FOUND only for the API's own 404. */

extern const CloudService tpu_service;
extern const CloudPurpose reading_tpus;

/* The path follows the service's root and a slash. The body may be NULL. */
json_t *api_call(CloudContext *cloud, const CloudPurpose *purpose, const char *method,
                 const char *path, const json_t *body, Error **err);
/* The path of the context's TPU, with that ending. */
char *api_node_path(const CloudContext *cloud, const char *ending);

json_t *api_get_node(CloudContext *cloud, Error **err);
/* All pages of "nodes" or "queuedResources", as {items: [...], unreachable: [...]}. */
json_t *api_list(CloudContext *cloud, const char *zone, const char *collection, Error **err);
