/* chipq's words. Names, paths and reasons are users' text, and never reach a terminal raw. */
#pragma once

#include <stdio.h>

#include "base/json.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* One line, made printable. */
void print_line(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* "chipq: ..." on standard error. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);
void report_error(const Error *error);
void report_warnings(const json_t *reply);
void print_json(const json_t *value);
/* Prints nothing after print_json(), so that standard output is always one document. */
void print_json_error(const Error *error);
