/* `chipq-init probe`, which is started in place of a job's command. proto/probe.h has its words. */
#pragma once

#include "probe/check.h"

/* Gets those after the verb, and returns the exit code. */
int probe_run(char **words);

/* At once, since the next check may hang on a dead mount. Leaves the check blank for that one. */
void probe_print(const char *name, Check *check);
/* These print their findings so. The search path may be NULL. */
void probe_command(char **argv, const char *path, long traits);
void probe_places(bool in_image);
