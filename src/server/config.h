/* config.yaml. */
#pragma once

#include "job/order.h"

typedef struct {
    char *name;
    Resources *counts; /* each replaces what is discovered under its name */
    PoolSettings settings;
} PoolConfig;

typedef struct {
    PoolConfig pool; /* the local one */
} Config;

/* A missing file gives the defaults. An error names the file, the line and the column. */
Config *config_load(const char *path, Error **err);
Config *config_new(void);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* Checks that a pool of that name exists. */
bool config_has_pool(const Config *config, const char *name, Error **err);
