/* `chipq-init start` and `chipq-init follow` of proto/host.h. They return the exit code. */
#pragma once

#include "proto/spool.h"

/* `self` is the init's path. */
int start_rank(const char *self, const Spool *spool, const char *line);
int follow_rank(const Spool *spool);
