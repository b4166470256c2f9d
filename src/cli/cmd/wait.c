/* chipq wait. */
#include <stdlib.h>
#include <sys/timerfd.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/deadline.h"
#include "cli/client/follow.h"
#include "cli/cmd/commands.h"
#include "cli/cmd/selection.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

enum {
    EXIT_TIMED_OUT = 124, /* as timeout(1) */
    MAX_TOLD = 20,
};

/* All are looked up first, so that a slip in the last is not found out hours later. */
static json_t *look_up_named(const Args *args, Error **err)
{
    g_autoptr(json_t) jobs = json_array();

    for (char **reference = args->operands; *reference; reference++) {
        json_t *job = client_get_job(*reference, err);

        if (!job)
            return NULL;
        json_array_append_new(jobs, job);
    }
    return g_steal_pointer(&jobs);
}

/* Whatever state they are in by now. */
static json_t *look_up_ids(const json_t *ids, Error **err)
{
    g_autoptr(json_t) any = json_pack("{s:{s:b}}", "select", "all", true);

    return selection_describe(any, ids, err);
}

static json_t *look_up_selected(const Args *args, Error **err)
{
    g_autoptr(json_t) body = json_pack("{s:o?}", "select", selection_from_args(args, err));
    g_autoptr(json_t) found = *err ? NULL : selection_ask(body, 0, err);
    json_t *jobs = found ? look_up_ids(json_object_get(found, "ids"), err) : NULL;

    if (jobs && json_array_size(jobs) == 0)
        say("no job matches");
    return jobs;
}

/* Replaces those that had not ended with what they are now. */
static bool refresh(json_t *jobs, Error **err)
{
    g_autoptr(json_t) ids = json_array();
    g_autoptr(json_t) by_id = json_object();

    json_for_item(job, jobs)
        if (!json_has(job, "ended_at"))
            json_array_append(ids, json_object_get(job, "id"));

    g_autoptr(json_t) fresh = look_up_ids(ids, err);

    json_for_item(job, fresh) {
        g_autofree char *id = id_of(job);

        json_object_set(by_id, id, job);
    }
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        g_autofree char *id = id_of(json_array_get(jobs, i));

        if (json_has(by_id, id))
            json_array_set(jobs, i, json_object_get(by_id, id));
    }
    return fresh;
}

/* Returns a descriptor that can be read once the time is up; or -1. */
static int start_timer(const char *timeout, bool as_json, Error **err)
{
    int64_t ms = 0;

    if (!parse_duration(timeout, &ms, err)) {
        error_context(err, "--timeout");
        return -1;
    }

    int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    /* A time of 0 would turn it off. */
    struct itimerspec once = {.it_value = {ms / 1000, ms % 1000 * 1000000 + 1}};

    if (timer < 0 || timerfd_settime(timer, 0, &once, NULL) < 0)
        fail_errno(err, "cannot set a timer");
    else
        deadline_set(ms, EXIT_TIMED_OUT, as_json);
    return timer;
}

/* Tells of those that have not succeeded, and returns the exit code. */
static int conclude(const json_t *jobs)
{
    int code = 0;
    size_t setbacks = 0;
    size_t unfinished = 0;

    json_for_item(job, jobs) {
        bool has_ended = json_has(job, "ended_at");

        if (has_ended && exit_code_of(job) == 0)
            continue;
        unfinished += !has_ended;
        if (code == 0)
            code = exit_code_of(job);
        if (++setbacks <= MAX_TOLD)
            print_why(stderr, "chipq: ", job);
    }
    if (setbacks > MAX_TOLD)
        say("and %zu more have not succeeded", setbacks - MAX_TOLD);
    if (unfinished == 0)
        return code;
    say("the --timeout is over, with %zu job%s yet to end; nothing was stopped", unfinished,
        plural((int64_t)unfinished));
    return EXIT_TIMED_OUT;
}

static json_t *await_ends(const Args *args, int timer, Error **err)
{
    if (!selection_check(args, err))
        return NULL;

    g_autoptr(json_t) jobs =
        selection_is_given(args) ? look_up_selected(args, err) : look_up_named(args, err);
    g_autoptr(json_t) ended = jobs ? follow_all(jobs, timer, err) : NULL;

    return ended && refresh(ended, err) ? g_steal_pointer(&ended) : NULL;
}

static int wait_for(const Args *args, Error **err)
{
    const char *timeout = args_last(args, "--timeout");
    AUTO_FD timer = timeout ? start_timer(timeout, args_has(args, "--json"), err) : -1;
    g_autoptr(json_t) ended = *err ? NULL : await_ends(args, timer, err);

    deadline_cancel();
    if (!ended)
        return EXIT_REFUSED;
    if (args_has(args, "--json"))
        print_json(ended);
    return conclude(ended);
}

const Command wait_command = {
    .name = "wait",
    .operands = "[JOB...]",
    .summary = "Wait for jobs to end, and exit as the first that failed did",
    .details = "A selector chooses once, at the start.",
    .examples = EXAMPLES({"Wait for two jobs", "chipq wait big small"},
                         {"Wait up to an hour for all that is under way",
                          "chipq wait --state queued,running --timeout 1h"}),
    .options =
        (const CliOption[]){
            OPTION_ALL,
            OPTIONS_SELECT,
            {"--timeout", 0, "DURATION", "Give up after that long, and exit with 124; jobs go on"},
            OPTION_JSON,
            {0},
        },
    .run = wait_for,
};
