/* The answers to CLOUD_LOCATE, CLOUD_LIST and CLOUD_RESOLVE. Here err must not be NULL. */
#pragma once

#include "cloud/context.h"

json_t *lookup_location(CloudContext *cloud, Error **err);
json_t *lookup_all(CloudContext *cloud, Error **err);
json_t *lookup_tpu(CloudContext *cloud, Error **err);
/* The same, and the API's own node, unless the TPU was found only in a list. */
json_t *lookup_node(CloudContext *cloud, json_t **node, Error **err);

/* Of the API's node: each worker's endpoint on its first network, by worker number. */
json_t *node_workers(const json_t *node);
bool tpu_is(const json_t *tpu, const char *member, const char *value);
