/* The `select` of a request's body, which docs/many-jobs.md describes. */
#pragma once

#include "queue/store/selection.h"
#include "server/api/call.h"

enum {
    /* A longer list comes in pages, so that other work goes on in between. */
    MAX_PAGE = 500,
    MAX_SELECTED_AT_ONCE = 10000,
};

/* What the jobs are wanted for. All zeros is for a listing. */
typedef struct {
    JobFilter *takes;
    SweepRule sweeps;
    bool refuses_removed;
} SelectionPurpose;

/*
 * Fills the lists, each by id and without repeats. If the body also has `jobs`, the ids from an
 * earlier selection, it chooses those of them that are still there and still pass.
 */
bool call_select(const Call *call, SelectionPurpose purpose, Selected *selected, Error **err);

int id_compare(const void *a, const void *b);
json_t *id_list_to_json(const GArray *ids);
