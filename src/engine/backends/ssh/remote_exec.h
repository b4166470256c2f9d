/* The way into a rank, for `chipq exec`, `chipq cp` and its results: one more call on its host. */
#pragma once

#include "engine/cluster/backend.h"

void ssh_exec_prefix(const ClusterRun *cluster, GStrvBuilder *words);
int ssh_exec_run(char **words, Error **err);
