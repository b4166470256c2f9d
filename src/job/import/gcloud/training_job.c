/* AI Platform Training: `gcloud ai-platform jobs submit training`, and the Job of its API. */
#include <inttypes.h>

#include "job/grid.h"
#include "job/import/gcloud/request.h"

#define WHY_PYTHON "the job has the python3 of its image, or else yours"

static const IgnoredOption needless_in_job[] = {{"labels", "--labels", WHY_LABELS}, {0}};

static const IgnoredOption needless_in_input[] = {
    {"region", "--region", WHY_PLACE},
    {"pythonVersion", "--python-version", WHY_PYTHON},
    {"network", "--network", WHY_NETWORK},
    {"serviceAccount", "--service-account", WHY_ACCOUNT},
    {"enableWebAccess", "--enable-web-access", WHY_SHELL},
    {"encryptionConfig", "--kms-key", WHY_KEY},
    {NULL, "--staging-bucket", "chipq keeps the copy of the code itself"},
    {0},
};

static const IgnoredOption needless_in_replica[] = {
    {"diskConfig", NULL, WHY_DISK},
    {"tpuTfVersion", "--tpu-tf-version", "the job brings its own software to the TPU"},
    {0},
};

static const struct {
    const char *key;
    const char *flag;
} role_names[DUTY_COUNT] = {
    {"master", "--master"},
    {"worker", "--worker"},
    {"parameterServer", "--parameter-server"},
    {"evaluator", "--evaluator"},
};

static const char *const tier_names[] = {"CUSTOM",     "BASIC",     "BASIC_GPU", "BASIC_TPU",
                                         "STANDARD_1", "PREMIUM_1", NULL};

/* In the same order. */
static const struct {
    const char *type;
    int count;
} tiers[][DUTY_COUNT] = {
    {{0}},
    {{"n1-standard-4", 1}},
    {{"standard_gpu", 1}},
    {{"n1-standard-4", 1}, {"cloud_tpu", 1}},
    {{"n1-highcpu-8", 1}, {"n1-highcpu-8", 4}, {"n1-standard-4", 3}},
    {{"n1-highcpu-16", 1}, {"n1-highcpu-16", 19}, {"n1-highmem-8", 11}},
};

static GcloudValue read_of_role(GcloudReader *reader, const YamlNode *input, Duty duty,
                                const char *key, const char *flag)
{
    return read_text(reader, input, reader_printf(reader, "%s%s", role_names[duty].key, key),
                     reader_printf(reader, "%s%s", role_names[duty].flag, flag));
}

static void read_accelerator(GcloudReader *reader, const YamlNode *config, Duty duty,
                             GcloudMachine *machine)
{
    const YamlNode *map = read_map(reader, config, "acceleratorConfig");
    GcloudValue flag = read_text(reader, NULL, NULL,
                                 reader_printf(reader, "%s-accelerator", role_names[duty].flag));
    GcloudValue values[] = {read_text(reader, map, "type", NULL),
                            read_text(reader, map, "count", NULL)};

    if (flag.text)
        split_pairs(reader, flag, (const char *[]){"type", "count", NULL}, values);
    machine->accelerator = values[0];
    machine->accelerator_count = values[1];
}

static Replicas read_replicas(GcloudReader *reader, const YamlNode *input, Duty duty)
{
    const YamlNode *config =
        read_map(reader, input, reader_printf(reader, "%sConfig", role_names[duty].key));
    Replicas pool = {
        .count = 1,
        .machine.type = read_of_role(reader, input, duty, "Type", "-machine-type"),
        .program.image = read_text(reader, config, "imageUri",
                                   reader_printf(reader, "%s-image-uri", role_names[duty].flag)),
        .program.command = read_words(reader, config, "containerCommand", NULL),
        .program.args = read_words(reader, config, "containerArgs", NULL),
    };

    if (duty != DUTY_LEAD)
        pool.count = value_count(reader, read_of_role(reader, input, duty, "Count", "-count"), 0);
    pool.at = config ? config : pool.machine.type.at;
    read_accelerator(reader, config, duty, &pool.machine);
    read_ignored(reader, config, needless_in_replica);
    return pool;
}

static void apply_tier(GcloudReader *reader, GcloudValue name, Replicas *pools)
{
    int tier = value_choice(reader, name, tier_names, 0);

    for (int i = 0; i < DUTY_COUNT && tier > 0; i++) {
        if (pools[i].machine.type.text || pools[i].count > (i == DUTY_LEAD)) {
            draft_refuse(reader->draft, name.at, "make it CUSTOM, or leave them out",
                         "%s %s has machines of its own, and others are named too", name.name,
                         name.text);
            return;
        }
        pools[i].machine.type = (GcloudValue){tiers[tier][i].type, name.name, name.at};
        pools[i].count = tiers[tier][i].count;
    }
}

/* TensorFlow 2 knows no master, so from runtime 2.1 on the service says chief. */
static const char *read_lead(GcloudReader *reader, const YamlNode *input)
{
    static const char *const answers[] = {"FALSE", "TRUE", "NO", "YES", "0", "1", NULL};
    GcloudValue runtime = read_text(reader, input, "runtimeVersion", "--runtime-version");
    GcloudValue wish = read_text(reader, input, "useChiefInTfConfig", "--use-chief-in-tf-config");
    bool is_new = runtime.text && g_ascii_strtod(runtime.text, NULL) > 2;

    if (runtime.text)
        draft_note(reader->draft, runtime.at, "%s installs nothing: " WHY_PYTHON, runtime.name);
    return value_choice(reader, wish, answers, 0) % 2 || is_new ? "chief" : NULL;
}

static void read_code(GcloudReader *reader, const YamlNode *input, GcloudProgram *program)
{
    GcloudValue package = read_text(reader, NULL, NULL, "--package-path");

    program->module = read_text(reader, input, "pythonModule", "--module-name");
    program->packages = read_words(reader, input, "packageUris", "--packages");
    if (!package.text)
        return;
    if (!g_file_test(package.text, G_FILE_TEST_IS_DIR))
        draft_refuse(reader->draft, NULL, "name the package's own, such as ./trainer",
                     "--package-path: there is no directory %s", package.text);
    program->source.text = reader_printf(reader, "%s/..", package.text);
}

#define WHY_GOAL "every trial is run to its end, and chipq reads no metrics"
#define LIST_THEM "list the values to try, as DISCRETE or CATEGORICAL"

static const IgnoredOption needless_in_search[] = {
    {"goal", NULL, WHY_GOAL},
    {"hyperparameterMetricTag", NULL, WHY_GOAL},
    {"enableTrialEarlyStopping", NULL, WHY_GOAL},
    {"maxTrials", NULL, "the whole grid is run"},
    {"maxFailedTrials", NULL, "the whole grid is run"},
    {"resumePreviousJobId", NULL, "`chipq retry` runs the failures of a sweep again"},
    {0},
};

static char *read_axis(GcloudReader *reader, const YamlNode *parameter, const char *name)
{
    GcloudValue type = read_text(reader, parameter, "type", NULL);
    GcloudValue min = read_text(reader, parameter, "minValue", NULL);
    GcloudValue max = read_text(reader, parameter, "maxValue", NULL);
    Words discrete = read_words(reader, parameter, "discreteValues", NULL);
    Words categorical = read_words(reader, parameter, "categoricalValues", NULL);
    int64_t first;
    int64_t last;

    read_ignored(reader, parameter,
                 (IgnoredOption[]){{"scaleType", NULL, "every value is tried"}, {0}});
    if (g_strcmp0(type.text, "DISCRETE") == 0 && discrete.items)
        return axis_format(name, discrete.items);
    if (g_strcmp0(type.text, "CATEGORICAL") == 0 && categorical.items)
        return axis_format(name, categorical.items);
    if (g_strcmp0(type.text, "INTEGER") == 0 && min.text && max.text &&
        parse_integer(min.text, G_MININT, G_MAXINT, &first, NULL) &&
        parse_integer(max.text, first, G_MAXINT, &last, NULL))
        return g_strdup_printf("%s=%" PRId64 "..%" PRId64, name, first, last);
    draft_refuse(reader->draft, parameter, LIST_THEM ", or give an INTEGER its two ends",
                 "%s has no values that a grid can be made of", name);
    return NULL;
}

static void read_parameter(GcloudReader *reader, const YamlNode *parameter, GStrvBuilder *args)
{
    GcloudValue flag = read_text(reader, parameter, "parameterName", NULL);
    g_autofree char *name = g_strcanon(g_strdup(flag.text ? flag.text : "it"),
                                       G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    g_autofree char *axis = read_axis(reader, parameter, name);

    if (!flag.text) {
        draft_refuse(reader->draft, parameter, "add its parameterName", "a parameter has no name");
    } else if (axis) {
        draft_set(reader->draft, parameter, "sweep", "%s", axis);
        g_strv_builder_add(args, reader_printf(reader, "--%s={{%s}}", flag.text, name));
    }
}

/* Makes a sweep of a grid search, and adds the arguments that tell a trial its values. */
static void read_hyperparameters(GcloudReader *reader, const YamlNode *spec, GStrvBuilder *args)
{
    g_autoptr(GPtrArray) parameters = read_items(reader, spec, "params", YAML_MAP);
    GcloudValue algorithm = read_text(reader, spec, "algorithm", NULL);

    if (g_strcmp0(algorithm.text, "GRID_SEARCH") != 0)
        draft_refuse(reader->draft, algorithm.at ? algorithm.at : spec,
                     "write algorithm: GRID_SEARCH, and " LIST_THEM,
                     "chipq does not choose a search's trials, at random or from earlier ones");
    else if (parameters->len == 0)
        draft_refuse(reader->draft, spec, "add params", "the search has nothing to vary");
    read_ignored(reader, spec, needless_in_search);
    for (guint i = 0; i < parameters->len; i++)
        read_parameter(reader, parameters->pdata[i], args);
    value_carry(reader, read_text(reader, spec, "maxParallelTrials", NULL), "max_running");
    draft_set(reader->draft, spec, "env", "CLOUD_ML_TRIAL_ID={{job_id}}");
}

/* A path, which the service would refuse, becomes the job's own directory. */
static void pass_job_dir(GcloudReader *reader, GcloudValue output, bool is_search,
                         GStrvBuilder *args)
{
    const char *slash = g_str_has_suffix(output.text, "/") ? "" : "/";

    if (is_search)
        output.text = reader_printf(reader, "%s%s{{job_id}}", output.text, slash);
    if (!g_str_has_prefix(output.text, "gs://")) {
        value_carry(reader, output, "job_dir");
        output.text = "{{job_dir}}";
    }
    g_strv_builder_add_many(args, "--job-dir", output.text, NULL);
}

static void read_arguments(GcloudReader *reader, const YamlNode *input, const char *const *typed,
                           Request *request)
{
    const YamlNode *search = read_map(reader, input, "hyperparameters");
    Words in_file = read_words(reader, input, "args", NULL);
    Words *args = &request->pools[DUTY_LEAD].program.args;
    const char *const *given = typed ? typed : in_file.items;
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();

    if (given && args->items)
        draft_refuse(reader->draft, args->at, "keep one of them",
                     "there are both containerArgs and other arguments");
    for (Replicas *pool = request->pools + 1; pool < request->pools + DUTY_COUNT; pool++)
        if (args->items && pool->program.args.items &&
            g_strv_equal(args->items, pool->program.args.items))
            pool->program.args = (Words){0};
    if (given || args->items)
        g_strv_builder_addv(all, (const char **)(given ? given : args->items));
    if (search)
        read_hyperparameters(reader, search, all);
    request->output = read_text(reader, input, "jobDir", "--job-dir");
    if (request->output.text)
        pass_job_dir(reader, request->output, search != NULL, all);
    args->items = reader_keep(reader, g_strv_builder_end(all));
}

static void read_scheduling(GcloudReader *reader, const YamlNode *scheduling)
{
    value_carry(reader, read_text(reader, scheduling, "maxRunningTime", NULL), "timeout");
    value_carry(reader, read_text(reader, scheduling, "priority", NULL), "priority");
    read_ignored(reader, scheduling, (IgnoredOption[]){{"maxWaitTime", NULL, WHY_WAIT}, {0}});
}

void read_training_job(GcloudReader *reader, const YamlNode *config, const char *name,
                       const char *const *args)
{
    const YamlNode *input = read_map(reader, config, "trainingInput");
    GcloudValue id = read_text(reader, config, "jobId", NULL);
    Request request = {.framework = "ai-platform", .lead = read_lead(reader, input)};
    GcloudProgram *program = &request.pools[DUTY_LEAD].program;

    if (name)
        id = (GcloudValue){.text = name};
    value_carry(reader, id, "name");
    if (id.text)
        draft_set(reader->draft, id.at, "env", "CLOUD_ML_JOB_ID=%s", id.text);
    for (int i = 0; i < DUTY_COUNT; i++)
        request.pools[i] = read_replicas(reader, input, (Duty)i);
    apply_tier(reader, read_text(reader, input, "scaleTier", "--scale-tier"), request.pools);
    read_code(reader, input, program);
    read_arguments(reader, input, args, &request);
    read_scheduling(reader, read_map(reader, input, "scheduling"));
    read_ignored(reader, config, needless_in_job);
    read_ignored(reader, input, needless_in_input);
    if ((name || *program->args.items) && !program->image.text && !program->module.text &&
        !draft_has_flag(reader->draft, "image") && !draft_has_flag(reader->draft, "command"))
        draft_refuse(reader->draft, input,
                     "give `chipq gcloud` --master-image-uri, or --package-path and --module-name",
                     "the job names neither an image nor a module to run");
    request_hosts(reader, &request);
    request_program(reader, &request);
}
