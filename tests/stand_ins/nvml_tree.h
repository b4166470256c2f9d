/* Reading the machine that nvml.c describes, for every stand-in that shares it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TEXT_SIZE = 96
};

static inline const char *path_of(const char *dir, const char *name)
{
    static _Thread_local char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/nvml/%s/%s", getenv("CHIPQ_SYSROOT"), dir, name);
    return path;
}

static inline bool read_line(const char *dir, const char *name, char line[TEXT_SIZE])
{
    FILE *file = fopen(path_of(dir, name), "re");
    bool found = file && fscanf(file, "%95[^\n]", line) == 1;

    if (file)
        fclose(file);
    return found;
}

static inline int read_number(const char *dir, const char *name, int otherwise)
{
    char line[TEXT_SIZE];

    return read_line(dir, name, line) ? (int)strtol(line, NULL, 10) : otherwise;
}
