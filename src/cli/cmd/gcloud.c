/* chipq gcloud: the command line of Google's training services, with chipq's own flags beside. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/args/help.h"
#include "cli/args/job_args.h"
#include "cli/client/follow.h"
#include "cli/cmd/commands.h"
#include "cli/submit/submission.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "job/import/gcloud/gcloud.h"

#define TRAINING_JOB "ai-platform jobs submit training"
#define CUSTOM_JOB "ai custom-jobs create"

/* The readers know which service has which. */
static const CliOption options[] = {
    {"--stream-logs", 0, NULL, "Follow the log, and exit as the job does"},
    {"--async", 0, NULL, "Print the job's id and return, which is the default"},
    {"--dry-run", 0, NULL, "Show what would be started, and queue nothing"},
    {"--convert", 0, NULL, "Print the job as chipq's own job file, and queue nothing"},
    OPTION_JSON,
    {"--config", 0, "FILE", "The service's config file; flags override it"},
    {"--gcs", 0, "BUCKET[:ro],...", "Those of /gcs (default: the ones that the job names)"},
    {"--job-dir", 0, "DIR|URL", "For results; on AI Platform, an argument of the program"},
    {"--project", 0, "ID", "For $CLOUD_ML_PROJECT_ID"},

    {"--scale-tier", 0, "TIER", "AI Platform: basic, basic_gpu, basic_tpu, standard_1 and so on"},
    {"--master-machine-type", 0, "TYPE", "Also for --worker- and --parameter-server-"},
    {"--master-accelerator", 0, "type=TYPE,count=N", "Likewise"},
    {"--master-image-uri", 0, "IMAGE", "Likewise"},
    {"--worker-count", 0, "N", "Also for --parameter-server-"},
    {"--package-path", 0, "DIR", "The package; its parent is copied now"},
    {"--packages", 0, "ARCHIVE,...", "To be installed first"},
    {"--module-name", 0, "MODULE", "To be run by python3"},
    {"--use-chief-in-tf-config", 0, "BOOL", "Call the first host chief, not master"},

    {"--worker-pool-spec", 0, "KEY=VALUE,...", "Vertex AI: the chief, then workers, and so on"},
    {"--display-name", 0, "NAME", "The job's name"},
    {"--python-package-uris", 0, "URL,...", "To be installed first"},
    {"--command", 0, "WORD,...", "In place of the image's ENTRYPOINT"},
    {"--args", 0, "WORD,...", "The program's arguments"},

    {"--worker-machine-type", 0, "TYPE", NULL},
    {"--worker-accelerator", 0, "type=TYPE,count=N", NULL},
    {"--worker-image-uri", 0, "IMAGE", NULL},
    {"--parameter-server-machine-type", 0, "TYPE", NULL},
    {"--parameter-server-accelerator", 0, "type=TYPE,count=N", NULL},
    {"--parameter-server-image-uri", 0, "IMAGE", NULL},
    {"--parameter-server-count", 0, "N", NULL},
    {"--runtime-version", 0, "VERSION", NULL},
    {"--python-version", 0, "VERSION", NULL},
    {"--tpu-tf-version", 0, "VERSION", NULL},
    {"--region", 0, "REGION", NULL},
    {"--labels", 0, "KEY=VALUE,...", NULL},
    {"--staging-bucket", 0, "URL", NULL},
    {"--service-account", 0, "EMAIL", NULL},
    {"--network", 0, "NAME", NULL},
    {"--persistent-resource-id", 0, "ID", NULL},
    {"--enable-web-access", 0, NULL, NULL},
    {"--enable-dashboard-access", 0, NULL, NULL},
    {"--kms-key", 0, "KEY", NULL},
    {"--kms-keyring", 0, "NAME", NULL},
    {"--kms-location", 0, "REGION", NULL},
    {"--kms-project", 0, "ID", NULL},
    {"--account", 0, "EMAIL", NULL},
    {"--billing-project", 0, "ID", NULL},
    {"--configuration", 0, "NAME", NULL},
    {"--impersonate-service-account", 0, "EMAIL", NULL},
    {"--format", 0, "FORMAT", NULL},
    {"--verbosity", 0, "LEVEL", NULL},
    {"--log-http", 0, NULL, NULL},
    {"--quiet", 'q', NULL, NULL},
    {0},
};

/* These say how to submit, and nothing about the job. chipq asks no questions anyway. */
static const char *const own_flags[] = {"--stream-logs", "--async",  "--dry-run", "--convert",
                                        "--json",        "--config", "--quiet",   NULL};

static const Command grammar = {
    .name = "gcloud", .operands = "ARGS...", .options = options, .describes_job = true};

static bool refuse_command(const char *typed, Error **err)
{
    static const char *const instead[][2] = {{" stream-logs", "logs -f JOB"},
                                             {" describe", "show JOB"},
                                             {" cancel", "stop JOB"},
                                             {" list", "ls"}};

    fail(err, ERROR_INVALID, "chipq does not have `gcloud %s`", typed);
    for (size_t i = 0; i < G_N_ELEMENTS(instead); i++)
        if (strstr(typed, "jobs ") && strstr(typed, instead[i][0]))
            return error_remedy(err, "use `chipq %s`", instead[i][1]);
    return error_remedy(err, "it has `gcloud " TRAINING_JOB " JOB` and `gcloud " CUSTOM_JOB "`");
}

static bool find_service(GcloudLine *line, char **words, Error **err)
{
    words += *words && (g_str_equal(*words, "alpha") || g_str_equal(*words, "beta"));

    g_autofree char *typed = g_strjoinv(" ", words);
    bool is_training = g_regex_match_simple("^(ai-platform|ml-engine) jobs submit training( |$)",
                                            typed, G_REGEX_RAW, 0);
    bool is_custom = g_regex_match_simple("^" CUSTOM_JOB "( |$)", typed, G_REGEX_RAW, 0);
    guint count = g_strv_length(words);
    guint wanted = is_training ? 5 : 3;

    if (!is_training && !is_custom)
        return refuse_command(typed, err);
    if (count < wanted) {
        fail(err, ERROR_INVALID, "the job has no name");
        return error_remedy(err, "write chipq gcloud " TRAINING_JOB " JOB");
    }
    if (count > wanted || (is_custom && line->args)) {
        fail(err, ERROR_INVALID, "gcloud does not expect '%s'",
             count > wanted ? words[wanted] : *line->args);
        return error_remedy(err, "give the program's arguments %s",
                            is_custom ? "as --args=A,B" : "after --");
    }
    line->service = is_custom ? GCLOUD_CUSTOM_JOB : GCLOUD_TRAINING_JOB;
    line->name = is_custom ? NULL : words[count - 1];
    return true;
}

static bool check_flags(const Args *job, Error **err)
{
    if (args_has(job, "--file")) {
        fail(err, ERROR_INVALID, "gcloud has no option --file");
        return error_remedy(err,
                            "give the service's file to --config, or any to `chipq submit -f`");
    }
    if (args_has(job, "--async") && args_has(job, "--stream-logs")) {
        fail(err, ERROR_INVALID, "--async contradicts --stream-logs");
        return error_remedy(err, "keep one of them");
    }
    return true;
}

static bool describe(Args *job, char **program_args, Error **err)
{
    const char *path = args_last(job, "--config");
    g_autoptr(GHashTable) flags = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(Draft) draft = job_args_start_draft(job, err);
    g_autoptr(YamlFile) config = NULL;
    GcloudLine line = {.flags = flags,
                       .args = *program_args ? (const char *const *)program_args : NULL};

    if (!draft || !find_service(&line, job->operands, err) || !check_flags(job, err) ||
        (path && !(config = yaml_file_load(path, err))))
        return false;
    for (const CliOption *option = options; option->name; option++)
        if (args_has(job, option->name) && !g_strv_contains(own_flags, option->name))
            g_hash_table_insert(flags, (void *)option->name,
                                (void *)args_values(job, option->name));
    line.config = config ? config->root : NULL;
    gcloud_read_line(draft, &line);
    return job_args_from_draft(job, draft, err);
}

static int submit(const Args *args, Error **err)
{
    g_autoptr(json_t) job = submit_job(args, NULL, err);

    if (!job)
        return EXIT_REFUSED;

    g_autofree char *id = id_of(job);

    say("job %s went to the pool %s; `chipq why %s` says how it stands", id,
        json_get_string(job, "pool"), id);
    /* As with gcloud, Ctrl-C ends only the watching. */
    if (args_has(args, "--stream-logs"))
        return follow_to_exit((FollowRequest){.job = id, .interrupt_fd = -1},
                              args_has(args, "--json"), err);
    if (args_has(args, "--json"))
        print_json(job);
    else
        puts(id);
    return EXIT_SUCCESS;
}

static int gcloud(const Args *args, Error **err)
{
    g_auto(GStrv) words = NULL;
    g_auto(Args) job = {0};
    char **rest = args->operands;

    for (; *rest && !g_str_equal(*rest, "--"); rest++)
        strv_append(&words, *rest);
    if (words && !args_parse(&job, &grammar, words, err))
        return EXIT_REFUSED;
    if (!words || job.wants_help) {
        help_print(&gcloud_command);
        return EXIT_SUCCESS;
    }
    job.command = args_has(&job, "--convert") ? &convert_command : &submit_command;
    if (!describe(&job, rest + (*rest != NULL), err))
        return EXIT_REFUSED;
    if (args_has(&job, "--convert") || args_has(&job, "--dry-run"))
        return job.command->run(&job, err);
    return submit(&job, err);
}

const Command gcloud_command = {
    .name = "gcloud",
    .operands = "ARGS...",
    .summary = "Queue the training job that a gcloud command describes",
    .details = "gcloud's other flags are reported as having no effect. Those of `chipq run`, such "
               "as --pool, --cpus, --ipc, --device, --cap-add and --mount, may be added, and "
               "override.",
    .examples = EXAMPLES({"Queue a job that was written for Vertex AI",
                          "chipq gcloud ai custom-jobs create --config vertex.yaml"}),
    .options = options,
    .forms = WORDS("chipq gcloud " TRAINING_JOB " JOB [OPTIONS] [-- ARGS...]",
                   "chipq gcloud " CUSTOM_JOB " [OPTIONS]"),
    .reads_own_words = true,
    .run = gcloud,
};
