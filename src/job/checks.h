/* What `chipq doctor` prints: a list of {name, status, summary, evidence, cure}. */
#pragma once

#include "base/json.h"
#include "proto/line.h"

#define STATUS_OK "ok"
#define STATUS_WARNING "warning"
#define STATUS_FAILED "failed"
#define STATUS_UNCHECKED "unchecked"

/* An item. The last two may be NULL. */
json_t *check_new(const char *name, const char *status, const char *summary, const char *evidence,
                  const char *remedy);

/* Returns the new item, which the list owns. */
json_t *checks_add(json_t *checks, const char *name, const char *status, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
/* A failure, with the error's message as its evidence and its remedy as its remedy. */
json_t *checks_add_error(json_t *checks, const char *name, const char *summary, const Error *error);
/* A finding of proto/probe.h. Any other line is passed over. */
void checks_add_line(json_t *checks, const Line *line);

void check_set_evidence(json_t *check, const char *format, ...) G_GNUC_PRINTF(2, 3);
void check_set_remedy(json_t *check, const char *format, ...) G_GNUC_PRINTF(2, 3);
void check_set_status(json_t *check, const char *status);
