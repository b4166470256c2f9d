/* Tables as spreadsheets save them and people type them. */
#pragma once

#include "base/error.h"

enum {
    CSV_MAX_SIZE = 8 * 1024 * 1024
};

/* The file's text, which must be UTF-8. It may be a pipe. */
char *csv_load(const char *path, Error **err);

/*
 * A list of GStrv, the header first, all as long as it. Cells are parted by whichever of comma,
 * semicolon and tab the header has first. Space around a cell, empty rows, empty columns, a first
 * column of whole numbers that has no name, and lines that start with # before the header are
 * dropped. Errors start with the line's number. That of each row is added to `lines`, a list of
 * int, unless it is NULL.
 */
GPtrArray *csv_parse(const char *text, guint max_rows, GArray *lines, Error **err);
