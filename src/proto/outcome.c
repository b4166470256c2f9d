#include "proto/outcome.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

static const char *const cause_names[] = {
    [CAUSE_NONE] = "none",           [CAUSE_EXIT] = "exit",       [CAUSE_SIGNAL] = "signal",
    [CAUSE_STOP] = "stop",           [CAUSE_TIMEOUT] = "timeout", [CAUSE_PREEMPTION] = "preemption",
    [CAUSE_LOST_HOST] = "lost_host", [CAUSE_SETUP] = "setup",     [CAUSE_FLUSH] = "flush",
    [CAUSE_FETCH] = "fetch",         [CAUSE_STALL] = "stall",     [CAUSE_UNPLACED] = "unplaced",
};

const char *cause_name(Cause cause)
{
    return cause_names[cause];
}

/* A name from a newer release counts as a lost host. */
static Cause cause_from_name(const char *name)
{
    for (size_t i = 0; i < sizeof cause_names / sizeof *cause_names; i++)
        if (strcmp(name, cause_names[i]) == 0)
            return (Cause)i;
    return CAUSE_LOST_HOST;
}

Outcome outcome_new(Cause cause, int rank)
{
    return (Outcome){.cause = cause, .rank = rank, .code = NO_CODE};
}

Outcome outcome_from_wait_status(int rank, int status)
{
    Outcome outcome = outcome_new(WIFSIGNALED(status) ? CAUSE_SIGNAL : CAUSE_EXIT, rank);

    outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome.code = outcome.signal ? CODE_SIGNAL_BASE + outcome.signal : WEXITSTATUS(status);
    return outcome;
}

void outcome_explain(Outcome *outcome, const char *remedy, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(outcome->detail, sizeof outcome->detail, format, args);
    va_end(args);
    snprintf(outcome->remedy, sizeof outcome->remedy, "%s", remedy);
}

Outcome outcome_lost(const char *why)
{
    Outcome outcome = outcome_new(CAUSE_LOST_HOST, NO_RANK);

    outcome_explain(&outcome, "use --retries to have such a job run again by itself", "%s", why);
    return outcome;
}

Outcome outcome_self_inflicted(int rank)
{
    Outcome outcome = outcome_from_wait_status(rank, SIGTERM);

    outcome_explain(&outcome, "look in the job for a kill of $PPID, of 1 or of -1",
                    "ended itself: one of its processes sent SIGTERM to its supervisor");
    return outcome;
}

bool outcome_is_success(const Outcome *outcome)
{
    return outcome->cause == CAUSE_EXIT && outcome->code == 0;
}

void outcome_encode(const Outcome *outcome, Buffer *out)
{
    line_printf(out, " cause=%s rank=%d code=%d", cause_name(outcome->cause), outcome->rank,
                outcome->code);
    if (outcome->signal)
        line_printf(out, " signal=%d", outcome->signal);
    if (outcome->out_of_memory)
        line_printf(out, " out_of_memory=1");
    if (outcome->has_progressed)
        line_printf(out, " progressed=1");
    if (outcome->is_absence)
        line_printf(out, " absence=1");
    if (outcome->has_successor)
        line_printf(out, " successor=1");
    if (outcome->is_displaced)
        line_printf(out, " displaced=1");
    if (outcome->repeats)
        line_printf(out, " repeats=%d", outcome->repeats);
    if (*outcome->noticed_at)
        line_printf(out, " noticed_at=%s", outcome->noticed_at);
    if (*outcome->detail)
        line_printf(out, " detail=%s remedy=%s", outcome->detail, outcome->remedy);
}

Outcome outcome_decode(const Line *line)
{
    Outcome outcome = {
        .cause = cause_from_name(line_get(line, "cause", "")),
        .rank = (int)line_get_int(line, "rank", NO_RANK),
        .code = (int)line_get_int(line, "code", NO_CODE),
        .signal = (int)line_get_int(line, "signal", 0),
        .out_of_memory = line_get_int(line, "out_of_memory", 0),
        .has_progressed = line_get_int(line, "progressed", 0),
        .is_absence = line_get_int(line, "absence", 0),
        .has_successor = line_get_int(line, "successor", 0),
        .is_displaced = line_get_int(line, "displaced", 0),
        .repeats = (int)line_get_int(line, "repeats", 0),
    };

    snprintf(outcome.noticed_at, sizeof outcome.noticed_at, "%s", line_get(line, "noticed_at", ""));
    outcome_explain(&outcome, line_get(line, "remedy", ""), "%s", line_get(line, "detail", ""));
    return outcome;
}

Outcome outcome_decode_among(const Line *line, int hosts)
{
    Outcome outcome = outcome_decode(line);

    if (outcome.rank < 0 || outcome.rank >= hosts)
        outcome.rank = NO_RANK;
    return outcome;
}
