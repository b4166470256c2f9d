/* The table of known failures. */
#pragma once

#include "base/cleanup.h"

/* What a job may be, as far as that changes a remedy. */
typedef enum {
    ANY_JOB = 0,
    IN_CONTAINER = 1 << 0,
    HAS_SWITCHES = 1 << 1, /* under podman or Docker, which take --device and --ulimit */
    HAS_OWN_SHM = 1 << 2,
    ON_LOCAL = 1 << 3,
    ON_KUBERNETES = 1 << 4,
    ON_SLURM = 1 << 5,
    HAS_HOSTS = 1 << 6, /* more than one */
    HAS_GPUS = 1 << 7,
    HAS_TPUS = 1 << 8,
    HAS_IPUS = 1 << 9,
    HAS_TPU_NAME = 1 << 10,
    HAS_MEMORY = 1 << 11,
    LACKS_OUR_FILES = 1 << 12, /* its hosts have only what was sent */
    HAS_LINKS = 1 << 13,       /* its copy can have links to the original */
} JobTrait;

typedef struct {
    unsigned traits; /* all of which the job must have */
    const char *text;
} RemedyText;

enum {
    MAX_REMEDIES = 4
};

/*
 * In the cause and the remedies, {job} is the job's id, {rank} the rank to blame, {tpu} the options
 * that name the TPU in question, and any other {word} that group of the pattern.
 */
typedef struct {
    const char *kind; /* part of the API */
    /* Any one of these three shows it. */
    const char *pattern;
    int signal;
    bool out_of_memory;

    bool is_symptom; /* another rank's failure has this effect */
    bool hangs;      /* it may also show in an attempt that had to be ended */
    bool only_hangs;
    unsigned only_with; /* traits without which it says nothing that the log does not */
    const char *cause;
    RemedyText remedies[MAX_REMEDIES]; /* the first that fits is given, and the last fits any job */
} KnownFailure;

/* The first row that matches is taken. Ends with one that has no kind. */
extern const KnownFailure known_failures[];
/* For an exception that is in no row, where another rank has only its symptom. */
extern const KnownFailure failure_of_peer;
/* For a {path} that its copy was made without. */
extern const KnownFailure failure_left_out;
extern const KnownFailure failure_outside_copy;
