/* Who may log in to a TPU's hosts, by OS Login or by keys in metadata. It follows gcloud. */
#pragma once

#include "cloud/context.h"

/*
 * Adds the context's key for the API's node, unless it is there, and returns the name to log in
 * with. The hosts may take some seconds more to learn of it.
 */
char *login_admit(CloudContext *cloud, const json_t *node, Error **err);
