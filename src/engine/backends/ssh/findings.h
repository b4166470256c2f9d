/* Makes one list of job/checks.h, short enough to read, out of those of many hosts. */
#pragma once

#include "base/json.h"

/* `by_host` is an object with the list of each. Every summary then begins with its hosts' names. */
void findings_merge(const json_t *by_host, json_t *checks);
