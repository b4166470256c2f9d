/* What a sweep's CSV file may have besides its members, as people and spreadsheets save it. */
#pragma once

#include "base/error.h"

/*
 * Refuses a text that has no header; a row of units, names or totals; or a number that a program
 * would misread. It is for files: a sweep that is stored, or that a program sends, is not checked.
 */
bool sweep_check_table(const char *text, guint max_rows, Error **err);
