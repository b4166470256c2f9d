/* The answer to CLOUD_ADMIT: the hosts of a TPU, as ssh needs to know them. */
#pragma once

#include "cloud/context.h"

json_t *workers_admit(CloudContext *cloud, Error **err);
