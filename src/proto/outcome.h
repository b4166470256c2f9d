/* How an attempt, or one rank of it, came to an end. */
#pragma once

#include "proto/line.h"

typedef enum {
    CAUSE_NONE, /* no command was ever allowed to start */
    CAUSE_EXIT,
    CAUSE_SIGNAL,
    CAUSE_STOP,
    CAUSE_TIMEOUT,
    CAUSE_PREEMPTION, /* a notice or SIGTERM; only the queue knows whether it asked for that */
    CAUSE_LOST_HOST,
    CAUSE_SETUP,
    CAUSE_FLUSH, /* every command succeeded, but what they wrote has not reached its bucket */
    CAUSE_STALL,
    CAUSE_FETCH,    /* its commands have ended, but their results have not come home */
    CAUSE_UNPLACED, /* an attempt gave its hosts back before any command started */
} Cause;

enum {
    NO_RANK = -1,
    NO_CODE = -1,
    CODE_CANNOT_RUN = 126,
    CODE_NOT_FOUND = 127,
    CODE_SIGNAL_BASE = 128,
    OUTCOME_TEXT_SIZE = 512,
};

typedef struct {
    Cause cause;
    int rank;   /* the rank to blame, or NO_RANK */
    int code;   /* as a shell reports it, or NO_CODE if no command was seen to end */
    int signal; /* what killed the command, or 0 */
    bool out_of_memory;
    bool is_absence;     /* a host, or what it was to be sent, never arrived */
    bool has_progressed; /* its results have changed, where that was looked at */
    bool has_successor;  /* its cluster has started the job again, which is the next attempt */
    /* These two are the queue's to say. */
    bool is_displaced; /* a preemption that the queue has asked for */
    int repeats; /* how many attempts in a row before it failed alike, with no progress since */
    char noticed_at[128];           /* the metadata server that gave notice, if one did */
    char detail[OUTCOME_TEXT_SIZE]; /* what went wrong, where the cause alone does not say */
    char remedy[OUTCOME_TEXT_SIZE];
} Outcome;

const char *cause_name(Cause cause);

Outcome outcome_new(Cause cause, int rank);
Outcome outcome_from_wait_status(int rank, int status);
/* For an attempt that was lost as a whole, with no rank to blame. */
Outcome outcome_lost(const char *why);
/* For a job that has sent SIGTERM to one of its own supervisors. */
Outcome outcome_self_inflicted(int rank);
/* Sets the detail and the remedy, cutting them to fit. */
void outcome_explain(Outcome *outcome, const char *remedy, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool outcome_is_success(const Outcome *outcome);

/* Adds the outcome's fields to a line that has been begun. */
void outcome_encode(const Outcome *outcome, Buffer *out);
Outcome outcome_decode(const Line *line);
/* The same for a gang of that many. A rank that it does not have becomes NO_RANK. */
Outcome outcome_decode_among(const Line *line, int hosts);
