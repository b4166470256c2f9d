/*
 * The members of a sweep. Each item of a spec's `sweep` is an axis, and there is a member for every
 * way of taking one row from each; the last axis changes fastest.
 *
 *     NAME=a,b,c    values, of which a backslash protects any of , \ . - " and space; "" is empty
 *     NAME=1..5     a range, which includes its ends; 0..1:0.25 has a step. It may be in a list
 *     PATH, @PATH   a CSV file with a header, until spec_import_rows()
 *     @\nTEXT       such a file's content
 */
#pragma once

#include "job/spec.h"

enum {
    GRID_MAX_SIZE = 100000,
    GRID_MAX_NAMES = 64,
};

typedef struct {
    GStrv names;
    GPtrArray *rows; /* of GStrv, with a value for each name */
} Axis;

typedef struct {
    GPtrArray *axes;
    int64_t size;
} SweepGrid;

/* One that is too large is refused before it takes any time or memory. */
SweepGrid *grid_parse(char **items, Error **err);
void grid_free(SweepGrid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SweepGrid, grid_free)

/* The NAME=VALUE of the member with that index, from 0. */
GStrv grid_member(const SweepGrid *grid, int64_t index);

/* For the field table. A file is not opened. */
bool check_axis(const char *item, Error **err);
/* The path if the item names a file; otherwise NULL. */
const char *axis_path(const char *item);
/* The item that has exactly these values. */
char *axis_format(const char *name, const char *const *values);

/* Reads the files that the sweep names, from the caller's directory. */
bool spec_import_rows(Spec *spec, Error **err);
