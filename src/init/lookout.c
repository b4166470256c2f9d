#include "init/lookout.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "wire/clock.h"
#include "wire/metadata.h"
#include "wire/record.h"

enum {
    /* Between the end of the grace and the host's: for uploads, and for clocks that differ. */
    MARGIN_MS = 2 * 60 * 1000
};

static Outcome explain(const Lookout *lookout, const Plan *plan, Cause cause)
{
    Outcome notice = outcome_new(cause, NO_RANK);
    char host[32] = "its host";

    if (plan->hosts > 1)
        snprintf(host, sizeof host, "the host of rank %d", plan->rank);
    outcome_explain(&notice, "keep checkpoints in $CHIPQ_JOB_DIR, which every attempt shares",
                    "was preempted: %s got %s", host, notice_standing(lookout->watch));
    snprintf(notice.noticed_at, sizeof notice.noticed_at, "%s", lookout->metadata);
    return notice;
}

/* A cluster might put the job straight back on this host. The local queue knows better. */
static void outwait(NoticeWatch *watch, const Plan *plan, int signal_fd, Tether *tether)
{
    int64_t until_ms = now_ms() + plan->gather_ms / 2;
    struct pollfd fds[] = {{.fd = signal_fd, .events = POLLIN},
                           {.fd = tether->fd, .events = POLLIN},
                           {.fd = notice_fd(watch), .events = POLLIN}};

    record_activity(INIT_FD_RECORD, "waiting on a host that has notice of its preemption");
    while (notice_standing(watch) && now_ms() < until_ms && !fds[0].revents &&
           tether_holds(tether, plan, &(Outcome){0})) {
        int64_t deadline = earlier(until_ms, earlier(notice_deadline(watch), tether->due_ms));

        poll(fds, sizeof fds / sizeof *fds, ms_until(deadline));
        notice_step(watch);
    }
    record_activity(INIT_FD_RECORD, NULL);
}

bool lookout_post(Lookout *lookout, const Plan *plan, int signal_fd, Tether *tether,
                  Outcome *obstacle)
{
    lookout->metadata =
        plan->is_remote ? metadata_locate_any(getenv(METADATA_VARIABLE), getenv("CHIPQ_SYSROOT"))
                        : string_copy(plan->metadata);
    lookout->watch = notice_watch_new(lookout->metadata);
    notice_await_answers(lookout->watch);
    if (notice_standing(lookout->watch) && plan->is_remote)
        outwait(lookout->watch, plan, signal_fd, tether);
    if (!notice_standing(lookout->watch))
        return true;
    *obstacle = explain(lookout, plan, plan->is_remote ? CAUSE_PREEMPTION : CAUSE_UNPLACED);
    return false;
}

/* Says in the job's status when it will be stopped, or takes that back for 0. */
static void announce(Lookout *lookout, int64_t stop_at_ms)
{
    if (stop_at_ms && !lookout->stop_at_ms) {
        time_t when = time(NULL) + (stop_at_ms - now_ms()) / 1000;
        char words[96];

        strftime(words, sizeof words,
                 "running until %H:%M UTC, since its host will shut down for maintenance",
                 gmtime_r(&when, &(struct tm){0}));
        record_activity(INIT_FD_RECORD, words);
    } else if (!stop_at_ms && lookout->stop_at_ms) {
        record_activity(INIT_FD_RECORD, NULL);
    }
    lookout->stop_at_ms = stop_at_ms;
}

bool lookout_is_calm(Lookout *lookout, const Plan *plan, bool has_started, Outcome *notice)
{
    notice_step(lookout->watch);

    bool stands = notice_standing(lookout->watch) != NULL;
    int64_t stop_at_ms = notice_goes_at(lookout->watch) - MARGIN_MS - plan->grace_ms;
    bool has_time = stands && has_started && now_ms() < stop_at_ms;

    announce(lookout, has_time ? stop_at_ms : 0);
    if (!stands || has_time)
        return true;
    *notice = explain(lookout, plan, CAUSE_PREEMPTION);
    return false;
}

int64_t lookout_deadline(const Lookout *lookout)
{
    return earlier(notice_deadline(lookout->watch),
                   lookout->stop_at_ms ? lookout->stop_at_ms : NEVER);
}

void lookout_clear(Lookout *lookout)
{
    announce(lookout, 0);
    notice_watch_free(lookout->watch);
    free(lookout->metadata);
    *lookout = (Lookout){0};
}
