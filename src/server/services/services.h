/* The services that the API asks questions of. main.c makes them. */
#pragma once

#include "server/services/host_scan.h"
#include "server/services/named_tpus.h"
#include "server/services/node_monitor.h"
#include "server/services/staging.h"

typedef struct {
    Server *server;
    Monitor *monitor;
    NodeMonitor *nodes;
    HostScanner *scanner;
    Staging *staging;
    TpuTable *tpus;
} Services;
