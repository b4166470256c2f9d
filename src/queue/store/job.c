#include "queue/store/job.h"

#include <inttypes.h>
#include <string.h>

#include "job/job_dir.h"
#include "job/places.h"
#include "queue/sched/capacity.h"

static const char *const state_names[STATE_COUNT] = {
    [STATE_INVALID] = "invalid", [STATE_QUEUED] = "queued",       [STATE_STARTING] = "starting",
    [STATE_RUNNING] = "running", [STATE_SUCCEEDED] = "succeeded", [STATE_FAILED] = "failed",
    [STATE_STOPPED] = "stopped",
};

/* clang-format off */
static const JobState transitions[STATE_COUNT][EVENT_COUNT] = {
    [STATE_QUEUED] = {
        [EVENT_LAUNCH] = STATE_STARTING,
        [EVENT_FAIL] = STATE_FAILED,
        [EVENT_STOP] = STATE_STOPPED,
    },
    [STATE_STARTING] = {
        [EVENT_COMMANDS_STARTED] = STATE_RUNNING,
        [EVENT_REQUEUE] = STATE_QUEUED,
        [EVENT_SUCCEED] = STATE_SUCCEEDED,
        [EVENT_FAIL] = STATE_FAILED,
        [EVENT_STOP] = STATE_STOPPED,
    },
    [STATE_RUNNING] = {
        [EVENT_REQUEUE] = STATE_QUEUED,
        [EVENT_SUCCEED] = STATE_SUCCEEDED,
        [EVENT_FAIL] = STATE_FAILED,
        [EVENT_STOP] = STATE_STOPPED,
    },
    [STATE_SUCCEEDED] = {[EVENT_RETRY] = STATE_QUEUED},
    [STATE_FAILED] = {[EVENT_RETRY] = STATE_QUEUED},
    [STATE_STOPPED] = {[EVENT_RETRY] = STATE_QUEUED},
};
/* clang-format on */

void job_free(Job *job)
{
    g_clear_pointer(&job->spec, spec_free);
    g_clear_pointer(&job->need, resources_free);
    g_free(job->snapshot);
    g_free(job->resumed_snapshot);
    g_free(job->job_dir);
    g_strfreev(job->values);
    g_free(job->submission_id);
    g_free(job->notify_error);
    g_free(job);
}

void stored_attempt_free(StoredAttempt *attempt)
{
    g_free(attempt->boot_id);
    g_strfreev(attempt->devices);
    g_free(attempt->memory_limit);
    g_free(attempt->runtime);
    g_free(attempt->handle);
    g_free(attempt->image);
    g_strfreev(attempt->notes);
    g_free(attempt->code);
    g_free(attempt->cluster_id);
    g_strfreev(attempt->hosts);
    g_free(attempt->used);
    g_free(attempt);
}

char *job_label(const Job *job)
{
    return g_strdup_printf("job %" PRId64 " (%s)", job->id, job->spec->name);
}

char *job_member_name(const Spec *sweep, int64_t index)
{
    const char *end;

    /* It must still be a name that a spec can have. */
    g_utf8_validate_len(sweep->name, MIN(strlen(sweep->name), SPEC_MAX_NAME - sizeof "[100000]"),
                        &end);
    return g_strdup_printf("%.*s[%" PRId64 "]", (int)(end - sweep->name), sweep->name, index);
}

int64_t job_member_index(const Job *member)
{
    return member->id - member->sweep - 1;
}

/* Members must not write over each other's checkpoints. */
void job_become_member(Job *job)
{
    Spec *spec = job->spec;
    char *name = job_member_name(spec, job_member_index(job));
    g_autofree char *job_dir = spec->job_dir;

    g_free(spec->name);
    spec->name = name;
    spec->job_dir = job_dir ? job_dir_of_member(job_dir, job->values, job_member_index(job)) : NULL;
    g_clear_pointer(&spec->after, g_strfreev);
    g_clear_pointer(&spec->after_any, g_strfreev);
    g_clear_pointer(&spec->notify, g_free);
    spec->hold = false;
    spec->max_running = 0;
}

char *job_results(const Job *job, const char *state_dir)
{
    return job->job_dir ? g_strdup(job->job_dir) : place_of_results(state_dir, job->spec, job->id);
}

char *job_retry_warning(const Job *job)
{
    if (job->state == STATE_SUCCEEDED && !job->members)
        return g_strdup("has succeeded, and would run over its own results");
    if (job->lacks)
        return g_strdup_printf(
            "would run without job %" PRId64
            ", which it was to follow, and which was removed before it succeeded",
            job->lacks);
    return NULL;
}

int64_t job_span_ms(const Job *job)
{
    return job->spec->timeout_ms ? job->spec->timeout_ms + job->spec->grace_ms : 0;
}

bool job_is_in_line(const Job *job)
{
    return job->state == STATE_QUEUED && !job->held && !job->blocked && !job->throttled &&
           !job->resume_ms && !job->members;
}

bool job_check_rank(const Job *job, int64_t rank, Error **err)
{
    g_autofree char *label = job_label(job);

    if (rank >= 0 && rank < job->spec->hosts)
        return true;
    fail(err, ERROR_INVALID, "%s has no rank %" PRId64, label, rank);
    return error_remedy(err, "its ranks are 0 to %" PRId64, job->spec->hosts - 1);
}

const char *state_name(JobState state)
{
    return state_names[state];
}

JobState state_from_name(const char *name)
{
    for (JobState state = STATE_QUEUED; state < STATE_COUNT; state++)
        if (g_str_equal(name, state_names[state]))
            return state;
    return STATE_INVALID;
}

bool state_is_final(JobState state)
{
    return state_after(state, EVENT_RETRY) != STATE_INVALID;
}

JobState state_after(JobState state, JobEvent event)
{
    return transitions[state][event];
}

bool job_needs_staging(const Job *job)
{
    return spec_needs_staging(job->spec) || pool_of_need(job->need);
}
