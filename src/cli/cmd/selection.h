/* The selectors of a command line. The server says which jobs they choose. */
#pragma once

#include "cli/args/args.h"

/* clang-format off */
#define OPTIONS_SELECT                                                                          \
    {"--state", 0, "STATE", "Select jobs in that state, or in any of a list: failed,stopped"}, \
    {"--name", 0, "GLOB", "Select jobs with such a name, as in 'eval-*'"},                     \
    {"--older-than", 0, "DURATION", "Select jobs that ended, or else were submitted, so long ago"}, \
    {"--where", 0, "NAME=VALUE", "Select the members of sweeps that have that value"}
#define OPTION_ALL {"--all", 'a', NULL, "Select all of your jobs"}
/* clang-format on */

enum {
    /* As many as the server describes in one reply. It serves others between two requests. */
    SELECTION_BATCH = 500
};

/* Whether there is one other than --all. */
bool selection_is_narrowed(const Args *args);
bool selection_is_given(const Args *args);
/* Refuses a command that has neither a selector nor an operand. */
bool selection_check(const Args *args, Error **err);

/* The API's `select`, within the jobs that the operands name. With no selector it has them all. */
json_t *selection_from_args(const Args *args, Error **err);
/* The reply of /v1/select to that body, with at most `limit` jobs described. */
json_t *selection_ask(const json_t *body, size_t limit, Error **err);
/* A list of the ids from that index on, and at most SELECTION_BATCH. */
json_t *selection_batch(const json_t *ids, size_t from);
/* Those of the jobs with these ids that are still there, and that the body still selects. */
json_t *selection_describe(const json_t *body, const json_t *ids, Error **err);
