/* The hosts of ssh pools, as the API describes them, in words and tables. */
#pragma once

#include "base/json.h"

/* "job 7 (train.py)" for each job on a device, or who has it outside chipq, or "-". */
char *format_device_holder(const json_t *device);

/*
 * For one of the pools of a status, if it has hosts: their table, their devices and their troubles.
 * Unless `in_full`, a large pool has one row for all hosts that are alike, and only those devices
 * that are held outside chipq.
 */
void print_hosts(const json_t *pool, bool in_full);
