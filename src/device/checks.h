/* What `chipq doctor` says of the devices that have been found on a machine, as in job/checks.h. */
#pragma once

#include "job/inventory.h"

/*
 * For a job that asks for those resources, and has that many of its ranks on this machine; or with
 * NULL for the machine as a whole.
 */
void devices_check(const Inventory *found, const Resources *asked, int64_t ranks, json_t *checks);
