/*
 * What job/grid.h would read as members that nobody meant. The check is for what people type:
 * a sweep that is stored, or that a program sends, is taken as it is.
 */
#pragma once

#include "base/error.h"

/* Refuses NAME=VALUES that has a range or a list in another tool's spelling. It has been parsed. */
bool sweep_check_spelling(const char *item, Error **err);
