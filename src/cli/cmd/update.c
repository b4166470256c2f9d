#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/submit/changes.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

static void print_updated(const json_t *job)
{
    if (isatty(STDERR_FILENO))
        print_why(stderr, "chipq: ", job);
}

static int update(const Args *args, Error **err)
{
    g_auto(JobChanges) changes = {0};
    json_t *body =
        job_changes_read(&changes, args, err) ? job_changes_request(&changes, err) : NULL;

    if (!body)
        return EXIT_REFUSED;

    g_autofree char *id = id_of(changes.job);
    g_autofree char *path = job_path(id, "/update");

    return args_print_reply(args, client_post(path, body, err), NULL, print_updated);
}

const Command update_command = {
    .name = "update",
    .operands = "JOB [-- COMMAND...]",
    .summary = "Change the options of a waiting job, or give a running one more time",
    .details = "The job keeps its id, its place in line and the jobs that follow it. Once it runs, "
               "only --timeout, --retries, --priority, --preemptible, --notify and --name can "
               "change.",
    .examples = EXAMPLES({"Ask for fewer GPUs", "chipq update big --gpus 2"},
                         {"Let it run for longer", "chipq update big --timeout 48h"}),
    .job_states = "queued starting running",
    .min_operands = 1,
    .options = json_only,
    .describes_job = true,
    .changes_job = true,
    .command_at = 2,
    .run = update,
};
