/* Writes the logs of a job's ranks to one file. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct Interleave Interleave;

/* With `prefixed`, whole lines are written, each after its rank. Otherwise bytes pass unchanged. */
Interleave *interleave_new(FILE *out, int hosts, bool prefixed);
void interleave_free(Interleave *interleave);

bool interleave_write(Interleave *interleave, int rank, const char *bytes, size_t len, Error **err);
/* Writes the lines that never ended. */
bool interleave_flush(Interleave *interleave, Error **err);
