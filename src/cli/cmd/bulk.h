/* An action on the jobs that a command line's selectors choose. */
#pragma once

#include "cli/args/args.h"

typedef struct {
    const char *verb;     /* the API's */
    const char *flag;     /* the option that goes with it, as in "--force"; or NULL */
    bool once;            /* must not be sent again if no answer comes */
    const char *takes;    /* in words that follow "takes only" */
    const char *done;     /* in words that follow "3 jobs" */
    const char *question; /* if it destroys something: words that "3 jobs" follows; else NULL */
} BulkAction;

enum {
    /* Of more jobs than this, only the number is told. */
    BULK_MAX_TOLD = 20
};

/* Whether the user is going to be asked first. */
bool bulk_asks(const Args *args, const BulkAction *action);

/*
 * Returns a reply like that to one request for all of them, whose `jobs` may be only some if they
 * are many. It also does so with an error, if some may have been changed: the error is for those
 * that were refused. Returns NULL without an error if the user has said no.
 */
json_t *bulk_act(const Args *args, const BulkAction *action, Error **err);
