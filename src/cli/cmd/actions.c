/* The commands that change jobs. Each changes all of those it is given, or none. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client/client.h"
#include "cli/client/follow.h"
#include "cli/cmd/commands.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "job/mount.h"

enum {
    MAX_PATHS_NAMED = 10
};

/* The body is the jobs that the operands name, and the flag if there is one, as in "--force". */
static json_t *act(const Args *args, const char *verb, const char *flag, bool once, Error **err)
{
    g_autofree char *path = g_strconcat("/v1/actions/", verb, NULL);
    g_autoptr(json_t) body =
        json_pack("{s:o}", "jobs", json_bytes_list((const char *const *)args->operands));

    if (flag)
        json_object_set_new(body, flag + strlen("--"), json_boolean(args_has(args, flag)));
    return client_call(&(ApiCall){"POST", path, body, .once = once}, err);
}

static void print_states(const json_t *jobs)
{
    json_for_item(job, jobs) {
        json_object_del(job, "remedy");
        print_why(stderr, "chipq: ", job);
    }
}

static int stop(const Args *args, Error **err)
{
    g_autoptr(json_t) reply = act(args, "stop", "--abandon", false, err);
    json_t *told = json_object_get(reply, "jobs");
    g_autoptr(json_t) jobs =
        !reply || args_has(args, "--no-wait") ? json_incref(told) : follow_all(told, err);

    args_print(args, jobs, print_states);
    return EXIT_SUCCESS;
}

static void tell_of_paths(const json_t *results, const char *before, const char *after)
{
    size_t count = json_array_size(results);

    for (size_t i = 0; i < MIN(count, MAX_PATHS_NAMED); i++) {
        const json_t *result = json_array_get(results, i);
        g_autofree char *path = json_dup_bytes(json_object_get(result, "path"));

        say("%swhat job %" PRId64 " saved %s %s", before, json_get_int(result, "id"), after, path);
    }
    if (count > MAX_PATHS_NAMED)
        say("and likewise for %zu more directories", count - MAX_PATHS_NAMED);
}

static bool has_path(const json_t *results, const json_t *path)
{
    json_for_item(result, results)
        if (json_equal(json_object_get(result, "path"), path))
            return true;
    return false;
}

/* The server knows only of what is in the state directory. */
static void tell_of_job_dir(const json_t *job, const json_t *kept)
{
    g_autofree char *label = label_of(job);
    g_autofree char *job_dir = json_dup_bytes(json_object_get(job, "job_dir"));
    g_autofree char *not_uploaded = not_uploaded_of(job);

    if (not_uploaded)
        say("what %s could not upload is still in %s", label, not_uploaded);
    if (job_dir && !has_path(kept, json_object_get(job, "job_dir")) &&
        (is_url(job_dir) ? !not_uploaded && !json_get_bool(job, "shared")
                         : access(job_dir, F_OK) == 0))
        say("what %s saved is still in %s", label, job_dir);
}

static int rm(const Args *args, Error **err)
{
    bool purges = args_has(args, "--purge");
    g_autoptr(json_t) reply = act(args, "remove", "--purge", true, err);
    const json_t *kept = json_object_get(reply, "kept");
    const json_t *deleted = json_object_get(reply, "deleted");

    if (!reply)
        return EXIT_REFUSED;
    tell_of_paths(deleted, "deleted ", "in");
    if (purges && deleted && json_array_size(deleted) == 0)
        say("there were no results in the state directory to delete");
    json_for_item(job, json_object_get(reply, "jobs"))
        tell_of_job_dir(job, kept);
    tell_of_paths(kept, "", "is still in");
    if (!purges && json_array_size(kept) > 0)
        say("`chipq du` lists what is kept, and `chipq rm --purge JOB` deletes it");
    if (args_has(args, "--json"))
        print_json(json_object_get(reply, "jobs"));
    return EXIT_SUCCESS;
}

static int retry(const Args *args, Error **err)
{
    return args_print_reply(args, act(args, "retry", "--force", true, err), "jobs", print_states);
}

static int hold_or_release(const Args *args, Error **err)
{
    return args_print_reply(args, act(args, args->command->name, NULL, false, err), "jobs",
                            print_states);
}

static int priority(const Args *args, Error **err)
{
    int64_t value;

    if (!parse_integer(args->operands[1], -SPEC_MAX_PRIORITY, SPEC_MAX_PRIORITY, &value, err))
        return error_context(err, "priority");

    json_t *body = json_pack("{s:[o], s:I}", "jobs", json_bytes(args->operands[0]), "priority",
                             (json_int_t)value);

    return args_print_reply(args, client_post("/v1/actions/priority", body, err), "jobs",
                            print_states);
}

#define ON_JOBS .operands = "JOB...", .min_operands = 1

const Command stop_command = {
    .name = "stop",
    .summary = "End jobs, and wait until nothing of them is left",
    .details = "The trainer gets SIGTERM, or the job's --signal, and time to save. Whatever is "
               "left after the job's --grace gets SIGKILL.",
    .examples = EXAMPLES({"End a job", "chipq stop big"}),
    .job_states = "queued starting running",
    ON_JOBS,
    .options =
        (const CliOption[]){
            {"--no-wait", 0, NULL, "Return as soon as they have been told to end"},
            {"--abandon", 0, NULL,
             "Do not wait for a cluster or host that is gone, or a process that survived SIGKILL"},
            OPTION_JSON,
            {0},
        },
    .run = stop,
};

const Command rm_command = {
    .name = "rm",
    .summary = "Remove jobs that are not running, and their logs; results are kept",
    .details = "Results are the job directory, and what a job wrote in its copy of --working-dir. "
               "--purge also takes a job that was removed earlier, as `chipq du` lists them.",
    .examples = EXAMPLES({"Remove a job, and delete what it saved", "chipq rm --purge big"}),
    .job_states = "queued succeeded failed stopped",
    ON_JOBS,
    .options =
        (const CliOption[]){
            {"--purge", 0, NULL, "Delete their results too, except in a --job-dir"},
            OPTION_JSON,
            {0},
        },
    .needs_its_host = true,
    .run = rm,
};

const Command retry_command = {
    .name = "retry",
    .summary = "Queue jobs that have ended once more",
    .details = "A job goes to the back of the line, with the same id, options, environment and job"
               " directory.",
    .examples = EXAMPLES({"Run a job again, even if it succeeded", "chipq retry --force big"}),
    .job_states = "succeeded failed stopped",
    ON_JOBS,
    .options =
        (const CliOption[]){
            {"--force", 0, NULL,
             "Also one that succeeded, or whose failed --after job was removed"},
            OPTION_JSON,
            {0},
        },
    .run = retry,
};

const Command hold_command = {
    .name = "hold",
    .summary = "Keep queued jobs from starting",
    .examples = EXAMPLES({"Let other jobs pass one", "chipq hold big"}),
    .job_states = "queued",
    ON_JOBS,
    .options = json_only,
    .run = hold_or_release,
};

const Command release_command = {
    .name = "release",
    .summary = "Give held jobs their places back",
    .examples = EXAMPLES({"Let a held job start", "chipq release big"}),
    .job_states = "queued",
    ON_JOBS,
    .options = json_only,
    .run = hold_or_release,
};

const Command priority_command = {
    .name = "priority",
    .summary = "Change a job's priority; higher goes first",
    .details = "A running job is never interrupted for a higher priority.",
    .examples = EXAMPLES({"Put a job before those of the default, 0", "chipq priority big 10"}),
    .job_states = "queued starting running",
    .operands = "JOB N",
    .min_operands = 2,
    .options = json_only,
    .run = priority,
};
