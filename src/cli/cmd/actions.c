/* The commands that change jobs. Each changes all of those that it names, or none. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client/client.h"
#include "cli/client/follow.h"
#include "cli/cmd/bulk.h"
#include "cli/cmd/commands.h"
#include "cli/cmd/selection.h"
#include "cli/snapshot/provenance.h"
#include "cli/ssh/remote_exec.h"
#include "cli/ssh/ssh.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "job/mount.h"

enum {
    MAX_PATHS_NAMED = 10,
    EXIT_DECLINED = 1,
};

/* For the jobs that the operands name, or that selectors choose; see bulk_act(). */
static json_t *act(const Args *args, const BulkAction *action, Error **err)
{
    if (!selection_check(args, err))
        return NULL;
    if (selection_is_given(args))
        return bulk_act(args, action, err);

    g_autofree char *path = g_strconcat("/v1/actions/", action->verb, NULL);
    g_autoptr(json_t) body =
        json_pack("{s:o}", "jobs", json_bytes_list((const char *const *)args->operands));

    if (action->flag)
        json_object_set_new(body, action->flag + strlen("--"),
                            json_boolean(args_has(args, action->flag)));
    return client_call(&(ApiCall){"POST", path, body, .once = action->once}, err);
}

static void print_states(const json_t *jobs)
{
    json_for_item(job, jobs) {
        json_object_del(job, "remedy");
        print_why(stderr, "chipq: ", job);
    }
}

static bool are_many(const Args *args, const json_t *reply)
{
    return selection_is_given(args) &&
           json_array_size(json_object_get(reply, "ids")) > BULK_MAX_TOLD;
}

/* Returns the exit code. */
static int conclude(const Args *args, const json_t *reply, const json_t *jobs)
{
    if (args_has(args, "--json") || !are_many(args, reply))
        args_print(args, jobs, print_states);
    return reply ? EXIT_SUCCESS : EXIT_DECLINED;
}

static int act_and_tell(const Args *args, const BulkAction *action, Error **err)
{
    g_autoptr(json_t) reply = act(args, action, err);

    return conclude(args, reply, json_object_get(reply, "jobs"));
}

static json_t *await_stopped(const json_t *reply, Error **err)
{
    const json_t *ids = json_object_get(reply, "ids");
    json_t *told = json_object_get(reply, "jobs");
    g_autoptr(json_t) body = json_pack("{s:{s:b}, s:s}", "select", "all", true, "action", "stop");
    g_autoptr(json_t) jobs = json_array_size(told) < json_array_size(ids)
                                 ? selection_describe(body, ids, err)
                                 : json_incref(told);

    return jobs ? follow_all(jobs, -1, err) : NULL;
}

static int stop(const Args *args, Error **err)
{
    static const BulkAction action = {"stop", "--abandon", .takes = "jobs that have not ended",
                                      .done = "stopping", .question = "stop"};
    g_autoptr(json_t) reply = act(args, &action, err);
    g_autoptr(json_t) jobs = !reply || *err || args_has(args, "--no-wait")
                                 ? json_incref(json_object_get(reply, "jobs"))
                                 : await_stopped(reply, err);

    return conclude(args, reply, jobs);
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

/* A path may be no string. */
static json_t *index_paths(const json_t *results)
{
    json_t *paths = json_object();

    json_for_item(result, results) {
        g_autofree char *key = json_format(json_object_get(result, "path"));

        json_object_set_new(paths, key, json_true());
    }
    return paths;
}

/* The server knows only of what is in the state directory. */
static void tell_of_job_dir(const json_t *job, const json_t *kept_paths)
{
    g_autofree char *label = label_of(job);
    g_autofree char *job_dir = json_dup_bytes(json_object_get(job, "job_dir"));
    g_autofree char *key = json_format(json_object_get(job, "job_dir"));
    g_autofree char *not_uploaded = not_uploaded_of(job);

    if (not_uploaded)
        say("what %s could not upload is still in %s", label, not_uploaded);
    if (job_dir && !json_has(kept_paths, key) &&
        (is_url(job_dir) ? !not_uploaded && !json_get_bool(job, "shared")
                         : !remote_is_set() && access(job_dir, F_OK) == 0))
        say("what %s saved is still in %s", label, job_dir);
}

static void tell_of_removal(const Args *args, const json_t *reply)
{
    bool purges = args_has(args, "--purge");
    const json_t *kept = json_object_get(reply, "kept");
    const json_t *deleted = json_object_get(reply, "deleted");
    g_autoptr(json_t) kept_paths = index_paths(kept);

    tell_of_paths(deleted, "deleted ", "in");
    if (purges && deleted && json_array_size(deleted) == 0)
        say("there were no results in the state directory to delete");
    json_for_item(job, are_many(args, reply) ? NULL : json_object_get(reply, "jobs"))
        tell_of_job_dir(job, kept_paths);
    tell_of_paths(kept, "", "is still in");
    if (!purges && json_array_size(kept) > 0)
        say("`chipq du` lists what is kept, and `chipq rm --purge JOB` deletes it");
}

static int rm(const Args *args, Error **err)
{
    const BulkAction action = {"remove",
                               "--purge",
                               .once = true,
                               .takes = "jobs that are not running",
                               .done = "removed",
                               .question = args_has(args, "--purge")
                                               ? "delete the logs and the results of"
                                               : "remove, with logs but not results,"};

    /* Only the server's machine can see whether a --job-dir is there, and only this one can ask. */
    if (remote_is_set() && !bulk_asks(args, &action))
        return remote_exec_run(args->words, "rm", REMOTE_EXEC_NO_INPUT, err);

    g_autoptr(json_t) reply = act(args, &action, err);

    if (!reply)
        return EXIT_DECLINED;
    if (json_array_size(json_object_get(reply, "ids")) > 0)
        tell_of_removal(args, reply);
    if (args_has(args, "--json"))
        print_json(json_object_get(reply, "jobs"));
    return EXIT_SUCCESS;
}

static void tell_of_revived(const json_t *ids)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < MIN(json_array_size(ids), BULK_MAX_TOLD); i++)
        g_string_append_printf(text, " %" PRId64,
                               (int64_t)json_integer_value(json_array_get(ids, i)));
    if (text->len > 0)
        say("followers that are queued again too:%s%s", text->str,
            json_array_size(ids) > BULK_MAX_TOLD ? " ..." : "");
}

static int retry(const Args *args, Error **err)
{
    bool is_forced = args_has(args, "--force");
    const BulkAction action = {
        "retry",
        "--force",
        .once = true,
        .done = "queued again:",
        .takes = is_forced ? "jobs that have ended"
                           : "jobs that failed or were stopped, unless you add --force",
        .question = is_forced ? "run again, over any results," : NULL};
    g_autoptr(json_t) reply = act(args, &action, err);
    const json_t *jobs = json_object_get(reply, "jobs");
    int code = conclude(args, reply, jobs);

    tell_of_revived(json_object_get(reply, "revived"));
    for (size_t i = 0; i < MIN(json_array_size(jobs), BULK_MAX_TOLD); i++)
        provenance_tell_if_stale(json_array_get(jobs, i));
    return code;
}

static int requeue(const Args *args, Error **err)
{
    static const BulkAction action = {"requeue", .once = true, .takes = "running jobs",
                                      .done = "requeueing", .question = "interrupt and requeue"};

    return act_and_tell(args, &action, err);
}

static int hold(const Args *args, Error **err)
{
    return act_and_tell(args, &(BulkAction){"hold", .takes = "queued jobs", .done = "held"}, err);
}

static int release(const Args *args, Error **err)
{
    return act_and_tell(args, &(BulkAction){"release", .takes = "held jobs", .done = "released"},
                        err);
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

/* clang-format off */
#define ON_JOBS .operands = "[JOB...]"
#define OPTION_YES {"--yes", 'y', NULL, "Do not ask before acting on what is selected"}
/* clang-format on */

static const CliOption selectors_only[] = {OPTION_ALL, OPTIONS_SELECT, OPTION_JSON, {0}};

const Command stop_command = {
    .name = "stop",
    .summary = "End jobs, and wait until nothing of them is left",
    .details = "The trainer gets SIGTERM, or the job's --signal, and time to save. Whatever is "
               "left after the job's --grace gets SIGKILL.",
    .examples = EXAMPLES({"End a job", "chipq stop big"},
                         {"End all that wait", "chipq stop --state queued"}),
    .job_states = "queued starting running",
    ON_JOBS,
    .options =
        (const CliOption[]){
            OPTION_ALL,
            OPTIONS_SELECT,
            OPTION_YES,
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
               "--purge also takes a job that was removed earlier, as `chipq du` lists them; "
               "--state removed selects those.",
    .examples = EXAMPLES({"Remove a job, and delete what it saved", "chipq rm --purge big"},
                         {"Clear away old failures", "chipq rm --state failed --older-than 7d"}),
    .job_states = "queued succeeded failed stopped",
    ON_JOBS,
    .options =
        (const CliOption[]){
            OPTION_ALL,
            OPTIONS_SELECT,
            OPTION_YES,
            {"--purge", 0, NULL, "Delete their results too, except in a --job-dir"},
            OPTION_JSON,
            {0},
        },
    .run = rm,
};

const Command retry_command = {
    .name = "retry",
    .summary = "Queue jobs that have ended once more",
    .details =
        "A job goes to the back of the line, with the same id, options, environment and job"
        " directory. The jobs that failed only because they were to follow it come back too.",
    .examples = EXAMPLES({"Run a job again, even if it succeeded", "chipq retry --force big"},
                         {"Run again all that failed", "chipq retry --state failed"}),
    .job_states = "succeeded failed stopped",
    ON_JOBS,
    .options =
        (const CliOption[]){
            OPTION_ALL,
            OPTIONS_SELECT,
            OPTION_YES,
            {"--force", 0, NULL,
             "Also one that succeeded, or whose failed --after job was removed"},
            OPTION_JSON,
            {0},
        },
    .run = retry,
};

const Command requeue_command = {
    .name = "requeue",
    .summary = "Make running jobs save, and go back to their places in line",
    .details = "A job gets its warning and its --grace, as at a stop. It keeps its job directory, "
               "and uses no retry. If no job is ahead of it, it starts again at once.",
    .examples = EXAMPLES({"Make a job give way to those of higher priority", "chipq requeue big"}),
    .job_states = "starting running",
    ON_JOBS,
    .options = (const CliOption[]){OPTION_ALL, OPTIONS_SELECT, OPTION_YES, OPTION_JSON, {0}},
    .run = requeue,
};

const Command hold_command = {
    .name = "hold",
    .summary = "Keep queued jobs from starting",
    .examples = EXAMPLES({"Let other jobs pass one", "chipq hold big"}),
    .job_states = "queued",
    ON_JOBS,
    .options = selectors_only,
    .run = hold,
};

const Command release_command = {
    .name = "release",
    .summary = "Give held jobs their places back",
    .examples = EXAMPLES({"Let a held job start", "chipq release big"}),
    .job_states = "queued",
    ON_JOBS,
    .options = selectors_only,
    .run = release,
};

const Command priority_command = {
    .name = "priority",
    .summary = "Change a job's priority; higher goes first",
    .details = "A running job gives way to a higher priority only if it is --preemptible.",
    .examples = EXAMPLES({"Put a job before those of the default, 0", "chipq priority big 10"}),
    .job_states = "queued starting running",
    .operands = "JOB N",
    .min_operands = 2,
    .options = json_only,
    .run = priority,
};
