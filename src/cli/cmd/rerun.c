#include <inttypes.h>

#include "base/text.h"
#include "cli/client/client.h"
#include "cli/cmd/commands.h"
#include "cli/cmd/interactive.h"
#include "cli/cmd/run.h"
#include "cli/snapshot/provenance.h"
#include "cli/ssh/ssh.h"
#include "cli/submit/changes.h"
#include "cli/submit/dry_run.h"
#include "cli/submit/submission.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

typedef struct {
    JobChanges changes;
    bool has_current_code; /* or at least a copy that is taken now */
    bool restores_code;    /* that copy is changed to have what the old job recorded */
    char *token;
} Rerun;

static void rerun_clear(Rerun *rerun)
{
    job_changes_clear(&rerun->changes);
    g_free(rerun->token);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rerun, rerun_clear)

static const char *find_code_option(const Args *args)
{
    for (const char *const *name = WORDS("working_dir", "link", "in_place"); *name; name++)
        if (json_has(args->flags, *name))
            return *name;
    return NULL;
}

/* For --code same of a job that has run in place. */
static bool find_recorded_code(Rerun *rerun, Error **err)
{
    const json_t *job = rerun->changes.job;
    g_auto(Code) code = code_from_json(json_object_get(job, "code"));

    code.env_files = json_dup_bytes_list(json_object_get(job, "env_files"));
    if (code.root && !remote_is_named()) {
        rerun->restores_code = !provenance_is_current(&code);
        return true;
    }
    fail(err, ERROR_CONFLICT, "job %" PRId64 " ran in place, %s", json_get_int(job, "id"),
         code.root ? "and its work tree is on another machine"
                   : "outside a git work tree, so its code was not kept");
    return error_remedy(err, "leave out --code to run the code that is there now");
}

static bool choose_code(Rerun *rerun, const Args *args, Error **err)
{
    const json_t *job = rerun->changes.job;
    const char *choice = args_last(args, "--code");
    bool has_copy = json_has(job, "snapshot");
    bool wants_same = g_strcmp0(choice, "same") == 0;

    if (choice && !wants_same && !g_str_equal(choice, "current")) {
        fail(err, ERROR_INVALID, "--code: '%s' is neither same nor current", choice);
        return error_remedy(err, "give --code same for the job's own code, or --code current");
    }
    if (wants_same && find_code_option(args)) {
        fail(err, ERROR_INVALID, "--code same keeps the job's copy as it is");
        return error_remedy(err, "leave out --code, or --working-dir, --link and --in-place");
    }
    /* Through CHIPQ_HOST, a job without a copy has its directory on the other machine. */
    rerun->has_current_code =
        find_code_option(args) || (has_copy ? choice && !wants_same : !remote_is_named());
    if (args_has(args, "--resume") && has_copy && rerun->changes.spec->in_place)
        say("warning: in place, it gets the job directory, but not what the old job wrote in its "
            "copy");
    return !wants_same || has_copy ||
           (rerun->changes.spec->container.image && !json_has(job, "code")) ||
           find_recorded_code(rerun, err);
}

static void add_rerun(const Rerun *rerun, json_t *body)
{
    json_object_set_new(body, "rerun",
                        json_pack("{s:O, s:b, s:b}", "job",
                                  json_object_get(rerun->changes.job, "id"), "current_code",
                                  rerun->has_current_code, "resume",
                                  args_has(rerun->changes.args, "--resume")));
}

static void amend(json_t *body, void *data)
{
    const Rerun *rerun = data;

    job_changes_amend(&rerun->changes, body);
    add_rerun(rerun, body);
}

static bool enter_directory(const json_t *job, const Spec *spec, Error **err)
{
    g_autofree char *from = json_dup_bytes(json_object_get(job, "submitted_from"));
    const char *directory = remote_is_named() ? spec->working_dir : from;

    if (!directory || chdir(directory) == 0)
        return true;
    fail_errno(err, "cannot enter %s, where job %" PRId64 " has its code", directory,
               json_get_int(job, "id"));
    return error_remedy(err, "bring the directory back, or submit the job anew");
}

/* They are not read again, but must still stay out of the patch and the copy. */
static void add_env_files(Spec *spec, const json_t *job)
{
    g_auto(GStrv) paths = json_dup_bytes_list(json_object_get(job, "env_files"));

    for (char **path = paths; path && *path; path++)
        strv_append(&spec->secret_files, *path);
}

/* It is submitted as the old job was, from that one's directory. */
static json_t *submit_current(Rerun *rerun, const Args *args, Error **err)
{
    const json_t *job = rerun->changes.job;
    Spec *spec = rerun->changes.spec;
    bool has_own_choice = json_has(args->flags, "working_dir") || spec->in_place;
    const Amendment amendment = {amend, rerun,
                                 rerun->restores_code ||
                                     (json_get_bool(job, "copies_work_tree") && !has_own_choice),
                                 rerun->restores_code ? json_object_get(job, "code") : NULL};
    g_auto(GStrv) command = g_steal_pointer(&spec->command);
    Args again = *args;

    spec->in_place &= !rerun->restores_code;
    if (amendment.copies_tree || (spec->in_place && !json_has(args->flags, "working_dir")))
        g_clear_pointer(&spec->working_dir, g_free);
    add_env_files(spec, job);
    again.spec = spec;
    again.operands = command ? command : (char *[]){NULL};
    return enter_directory(job, spec, err) ? submit_amended(&again, &amendment, err) : NULL;
}

static json_t *submit_same(const Rerun *rerun, const Args *args, Error **err)
{
    json_t *body = job_changes_request(&rerun->changes, err);
    bool is_dry = args_has(args, "--dry-run");

    if (!body)
        return NULL;
    add_rerun(rerun, body);
    json_object_set_new(body, "token", json_string(rerun->token));

    g_autoptr(json_t) reply = client_post(is_dry ? "/v1/plan" : "/v1/jobs", body, err);

    if (!reply || !is_dry)
        return g_steal_pointer(&reply);
    if (args_has(args, "--json"))
        dry_run_print_json(reply, NULL);
    else
        dry_run_print(rerun->changes.spec, reply, NULL);
    return NULL;
}

static bool prepare_terminal(const Rerun *rerun, const Args *args, Error **err)
{
    Args again = *args;

    again.spec = rerun->changes.spec;
    if (args->spec->tty)
        return interactive_prepare(&again, err);
    if (!args_has(args, "--interactive"))
        return true;
    fail(err, ERROR_INVALID, "rerun takes no new input");
    return error_remedy(err, "for a terminal, write -it; otherwise leave -i out");
}

static int run(const Args *args, Error **err)
{
    g_auto(Rerun) rerun = {.token = g_uuid_string_random()};

    if (!job_changes_read(&rerun.changes, args, err) || !choose_code(&rerun, args, err) ||
        !prepare_terminal(&rerun, args, err))
        return EXIT_REFUSED;

    g_autoptr(json_t) job =
        rerun.has_current_code ? submit_current(&rerun, args, err) : submit_same(&rerun, args, err);

    if (job && args->spec->tty)
        return interactive_attend(job, args_has(args, "--json"), err);
    return job ? print_submitted(args, job, err) : EXIT_SUCCESS;
}

const Command rerun_command = {
    .name = "rerun",
    .operands = "JOB [-- COMMAND...]",
    .summary = "Queue a new job from an old one, with changes, and print its id",
    .details = "The new job has the old one's options, command, variables and copy of the code, "
               "but for what you give here. It gets a job directory of its own, unless you add "
               "--resume. A job that ran in place runs the code that is there now, unless you add "
               "--code same.",
    .examples = EXAMPLES(
        {"The same, with more memory", "chipq rerun big --memory 64G"},
        {"With the code as it is now", "chipq rerun big --code current"},
        {"Go on from its checkpoint", "chipq rerun big --resume -- python train.py --steps 9000"}),
    .min_operands = 1,
    .options =
        (const CliOption[]){
            {"--code", 0, "WHICH", "same (the default, if it has a copy) or current"},
            {"--resume", 0, NULL, "Give it the old job's directory, and what that has saved"},
            {"--interactive", 'i', NULL, "As -it: wait for it, and give it your terminal"},
            {"--dry-run", 0, NULL, "Show what would be started, and queue nothing"},
            OPTION_JSON,
            {0},
        },
    .describes_job = true,
    .changes_job = true,
    .command_at = 2,
    .run = run,
};
