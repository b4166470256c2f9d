/* Columns that line up. Every row has as many cells as the heading, which is the first. */
#pragma once

#include <stdio.h>

#include "base/cleanup.h"

typedef GPtrArray Table;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, g_ptr_array_unref)

Table *table_new(const char *const *heading);
void table_add(Table *table, const char *const *cells);

/*
 * Nothing is cut for a pipe or a file. On a terminal the last column is cut to fit. In a narrow
 * one the last columns go under their row, and the widest are cut, but never the first.
 */
void table_print(const Table *table);
void table_print_to(FILE *out, const Table *table);
