/* Why an attempt failed, from how it ended and the ends of its logs. docs/failures.md has more. */
#pragma once

#include "base/json.h"
#include "job/engines.h"
#include "job/origin.h"
#include "proto/outcome.h"

typedef struct {
    int64_t job_id;
    const Spec *spec;
    const EngineKind *engine; /* NULL if its pool is no longer configured */
    char **runtime;           /* the pool's container runtime, or NULL */
    const Outcome *outcome;
    char **logs;            /* the path of each rank's */
    const CopyLayout *copy; /* its origin's, or NULL */
} FailedAttempt;

typedef struct {
    const char *kind;
    char *cause;
    char *remedy;
    char *line; /* that shows it; NULL if the way it ended does */
    int rank;   /* to blame, which need not be the outcome's */
} Diagnosis;

/* NULL unless something shows the cause. Its work is bounded, whatever the logs hold. */
Diagnosis *diagnose(const FailedAttempt *failed);
void diagnosis_free(Diagnosis *diagnosis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diagnosis, diagnosis_free)

/* The same as the API shows it, with that many last lines of the rank to blame; or null. */
json_t *diagnose_to_json(const FailedAttempt *failed, int last_lines);
