/* chipq logs. */
#include <stdlib.h>

#include "cli/client/client.h"
#include "cli/client/follow.h"
#include "cli/cmd/commands.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

static bool add_option(json_t *options, const char *key, const Args *args, const char *option,
                       int64_t min, Error **err)
{
    int64_t value = -1;

    if (!args_integer(args, option, min, G_MAXINT, &value, err))
        return false;
    if (value >= 0)
        json_object_set_new(options, key, json_integer(value));
    return true;
}

/* The job that is named, or else the id of the caller's last. */
static char *choose_job(const Args *args, Error **err)
{
    if (args->operands[0])
        return g_strdup(args->operands[0]);

    g_autoptr(json_t) reply = client_get(err, "/v1/jobs?last=true");
    const json_t *last = json_array_get(json_object_get(reply, "jobs"), 0);
    g_autofree char *label = last ? label_of(last) : NULL;

    if (last && isatty(STDERR_FILENO))
        say("your last is %s", label);
    if (reply && !last) {
        fail(err, ERROR_NOT_FOUND, "you have no job whose log could be shown");
        error_remedy(err, "`chipq ls` lists the jobs that there are");
    }
    return last ? id_of(last) : NULL;
}

static int logs(const Args *args, Error **err)
{
    bool goes_on = args_has(args, "--follow");
    g_autoptr(json_t) options =
        json_pack("{s:b, s:b, s:b}", "logs", true, "follow", goes_on, "as_displayed", true);

    if (!add_option(options, "rank", args, "--rank", 0, err) ||
        !add_option(options, "only_attempt", args, "--attempt", 1, err) ||
        !add_option(options, "tail", args, "--tail", 0, err))
        return EXIT_REFUSED;

    g_autofree char *reference = choose_job(args, err);
    FollowRequest request = {reference, options, stdout, .leaves_with_reader = true,
                             .mixes_members = goes_on && !args_has(args, "--attempt")};
    g_autoptr(json_t) job = reference ? follow(&request, err) : NULL;

    /* A log need not show that its job failed, and is empty if the job never started. */
    if (json_is_object(job) && exit_code_of(job) != 0) {
        json_object_del(job, "last_lines");
        json_object_del(job, "remedy");
        print_why(stderr, "chipq: ", job);
    }
    return EXIT_SUCCESS;
}

const Command logs_command = {
    .name = "logs",
    .operands = "[JOB]",
    .summary = "Print what a job has written, in all of its attempts",
    .details = "Without JOB, it is the one that you submitted last. For a sweep, -f shows all "
               "members that run, each line after the member's values.",
    .examples = EXAMPLES({"Follow a job from its last 20 lines", "chipq logs -f -n 20 big"}),
    .options =
        (const CliOption[]){
            {"--follow", 'f', NULL, "Go on until the job has ended"},
            {"--rank", 0, "N", "Only that rank, without prefixes"},
            {"--attempt", 0, "N", "Only that attempt, counted from 1"},
            {"--tail", 'n', "N",
             "Start at the last N lines of each rank, as a terminal shows them"},
            {0},
        },
    .run = logs,
};
