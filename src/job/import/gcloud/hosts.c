/* The services give each role machines of its own, where all the hosts of a job are alike. */
#include <inttypes.h>
#include <string.h>

#include "job/import/gcloud/request.h"

enum {
    GIB = 1024,
    MAX_NUMBER = 4096,
    CORES_OF_A_BOARD = 8,
};

/* What Google's names for a machine and its accelerators stand for. What is not known is 0. */
typedef struct {
    int cpus;
    int memory_mib;
    int gpus;
    char tpu[32]; /* the type of a slice; or empty */
    int tpu_hosts;
} Shape;

/* The names end with a number: of cores, or with a g of GPUs. The rest is for each of those. */
static const struct {
    const char *prefix;
    int cpus;
    int memory_mib;
    bool counts_gpus;
} families[] = {
    {"n1-standard-", 1, 3840, false},      {"n1-highmem-", 1, 6656, false},
    {"n1-highcpu-", 1, 921, false},        {"n2-standard-", 1, 4 * GIB, false},
    {"n2-highmem-", 1, 8 * GIB, false},    {"n2-highcpu-", 1, GIB, false},
    {"e2-standard-", 1, 4 * GIB, false},   {"e2-highmem-", 1, 8 * GIB, false},
    {"e2-highcpu-", 1, GIB, false},        {"c2-standard-", 1, 4 * GIB, false},
    {"g2-standard-", 1, 4 * GIB, false},   {"m1-ultramem-", 1, 24 * GIB, false},
    {"m1-megamem-", 1, 15291, false},      {"a2-highgpu-", 12, 85 * GIB, true},
    {"a2-megagpu-", 6, 85 * GIB, true},    {"a2-ultragpu-", 12, 170 * GIB, true},
    {"a3-highgpu-", 26, 234 * GIB, true},  {"a3-megagpu-", 26, 234 * GIB, true},
    {"a3-ultragpu-", 28, 369 * GIB, true}, {"a4-highgpu-", 28, 496 * GIB, true},
};

/* AI Platform's own names, from before it took those of Compute Engine. */
static const struct {
    const char *name;
    const char *type;
    int gpus;
} old_names[] = {
    {"standard", "n1-standard-4", 0},
    {"large_model", "n1-highmem-8", 0},
    {"complex_model_s", "n1-highcpu-8", 0},
    {"complex_model_m", "n1-highcpu-16", 0},
    {"complex_model_l", "n1-highcpu-32", 0},
    {"standard_gpu", "n1-standard-8", 1},
    {"complex_model_m_gpu", "n1-standard-16", 4},
    {"complex_model_l_gpu", "n1-standard-32", 8},
    {"standard_p100", "n1-standard-8", 1},
    {"complex_model_m_p100", "n1-standard-16", 4},
    {"standard_v100", "n1-standard-8", 1},
    {"large_model_v100", "n1-highmem-8", 1},
    {"complex_model_m_v100", "n1-standard-16", 4},
    {"complex_model_l_v100", "n1-standard-32", 8},
};

/* These end with the chips of a host. */
static const struct {
    const char *prefix;
    const char *generation;
    int size_per_chip;
} tpu_families[] = {
    {"ct4p-hightpu-", "v4", 2},   {"ct5lp-hightpu-", "v5litepod", 1}, {"ct5p-hightpu-", "v5p", 2},
    {"ct6e-standard-", "v6e", 1}, {"tpu7x-standard-", "tpu7x", 2},
};

/* Returns 0 unless the name is the prefix, a number and the suffix. */
static int number_in(const char *name, const char *prefix, const char *suffix)
{
    char *end = NULL;
    int64_t number =
        g_str_has_prefix(name, prefix) ? g_ascii_strtoll(name + strlen(prefix), &end, 10) : 0;

    return number > 0 && number <= MAX_NUMBER && g_str_equal(end, suffix) ? (int)number : 0;
}

static bool size_computer(Shape *shape, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(old_names); i++) {
        if (g_str_equal(name, old_names[i].name)) {
            name = old_names[i].type;
            shape->gpus = old_names[i].gpus;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(families) && !shape->cpus; i++) {
        int number = number_in(name, families[i].prefix, families[i].counts_gpus ? "g" : "");

        shape->cpus = number * families[i].cpus;
        shape->memory_mib = number * families[i].memory_mib;
        shape->gpus += families[i].counts_gpus ? number : 0;
    }
    return shape->cpus > 0;
}

static int chips_in(GcloudReader *reader, GcloudValue topology)
{
    g_auto(GStrv) sides = g_strsplit(topology.text, "x", 3);
    int64_t chips = 1;

    for (char **side = sides; *side; side++) {
        chips *= value_count(reader, (GcloudValue){*side, topology.name, topology.at}, 1);
        chips = MIN(chips, MAX_NUMBER + 1);
    }
    return (int)chips;
}

static bool size_tpu_vm(GcloudReader *reader, Shape *shape, const GcloudMachine *machine,
                        const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(tpu_families); i++) {
        int each = number_in(name, tpu_families[i].prefix, "t");

        if (!each)
            continue;

        int chips = machine->topology.text ? chips_in(reader, machine->topology) : each;

        g_snprintf(shape->tpu, sizeof shape->tpu, "%s-%d", tpu_families[i].generation,
                   chips * tpu_families[i].size_per_chip);
        shape->tpu_hosts = chips / each;
        return true;
    }
    return false;
}

static void add_accelerators(GcloudReader *reader, Shape *shape, const GcloudMachine *machine,
                             bool is_tpu)
{
    GcloudValue kind = machine->accelerator;
    g_autofree char *name = g_strdelimit(g_ascii_strup(kind.text ? kind.text : "", -1), "-", '_');
    bool has_kind = *name && !g_str_equal(name, "ACCELERATOR_TYPE_UNSPECIFIED");
    int count =
        (int)value_count(reader, machine->accelerator_count, is_tpu ? CORES_OF_A_BOARD : has_kind);

    if (g_str_has_prefix(name, "NVIDIA_")) {
        shape->gpus = count;
    } else if (g_str_has_prefix(name, "TPU_V") && name[5]) {
        g_snprintf(shape->tpu, sizeof shape->tpu, "v%c%s-%d", name[5],
                   strstr(name, "LITEPOD") ? "litepod" : "", count);
    } else if (has_kind) {
        draft_refuse(reader->draft, kind.at, "name one such as NVIDIA_TESLA_T4 or TPU_V3",
                     "%s: '%s' is not a known accelerator", kind.name, kind.text);
    } else if (is_tpu) {
        g_snprintf(shape->tpu, sizeof shape->tpu, "v2-%d", count);
    } else if (count > 0) {
        draft_refuse(reader->draft, machine->accelerator_count.at,
                     "add one, such as NVIDIA_TESLA_T4", "%s is given without a type",
                     machine->accelerator_count.name);
    }
}

static Shape machine_shape(GcloudReader *reader, const GcloudMachine *machine)
{
    Draft *draft = reader->draft;
    GcloudValue type = machine->type;
    g_autofree char *name = g_ascii_strdown(type.text ? type.text : "", -1);
    bool is_tpu = g_str_equal(name, "cloud_tpu") || g_str_equal(name, "cloud-tpu");
    Shape shape = {0};

    if (size_tpu_vm(reader, &shape, machine, name))
        return shape;
    if (machine->topology.text)
        draft_note(draft, machine->topology.at, "%s has no effect: the count of cores decides",
                   machine->topology.name);
    if (type.text && !is_tpu && !size_computer(&shape, name) && !draft_has_flag(draft, "cpus"))
        draft_refuse(draft, type.at, "name one such as n1-standard-8, or add --cpus and --memory",
                     "%s: '%s' is not a known type of machine", type.name, type.text);
    add_accelerators(reader, &shape, machine, is_tpu);
    return shape;
}

static void set_tpu(GcloudReader *reader, const Request *request, Duty duty, const Shape *shape)
{
    Draft *draft = reader->draft;
    const YamlNode *at = request->pools[duty].machine.type.at;
    int64_t others = -MAX(shape->tpu_hosts, 1) - (duty == DUTY_WORK);

    for (int i = 0; i < DUTY_COUNT; i++)
        others += request->pools[i].count;
    if (others > 0)
        draft_refuse(draft, at, "leave out the other replicas",
                     "a job on a TPU has only its hosts");
    if (draft_flags_choose_tpu(draft))
        return;
    draft_set(draft, at, "tpu", "%s", shape->tpu);
    if (shape->tpu_hosts > 1)
        draft_set(draft, at, "hosts", "%d", shape->tpu_hosts);
    if (duty != DUTY_LEAD)
        draft_note(draft, at,
                   "the program runs on the hosts of the %s, with no master beside them; to drive "
                   "a TPU over the network, add --tpu-name NAME",
                   shape->tpu);
}

static void set_roles(GcloudReader *reader, const Request *request)
{
    const Replicas *pools = request->pools;
    const char *usual = g_str_equal(request->framework, "vertex") ? "chief" : "master";
    const char *names[] = {request->lead ? request->lead : usual, "worker", "ps", "evaluator"};
    g_autoptr(GString) roles = g_string_new(NULL);

    for (int i = 0; i < DUTY_COUNT; i++)
        if (pools[i].count > 0)
            g_string_append_printf(roles, "%s%s=%" PRId64, roles->len ? "," : "", names[i],
                                   pools[i].count);
    if (!roles->len || (!strchr(roles->str, ',') && !request->lead))
        return;
    if (!draft_has_flag(reader->draft, "hosts") && !draft_has_flag(reader->draft, "tpu"))
        draft_set(reader->draft, pools[DUTY_LEAD].at, "roles", "%s", roles->str);
    else if (!draft_has_flag(reader->draft, "roles"))
        draft_note(reader->draft, pools[DUTY_LEAD].at,
                   "in place of %s, the first host is the %s and any others are workers; --roles "
                   "changes that",
                   roles->str, usual);
}

static void set_size(Draft *draft, const Shape *shape, const YamlNode *at, const char *cause)
{
    bool is_round = shape->memory_mib % 1024 == 0;
    g_autofree char *memory =
        g_strdup_printf("%d%c", shape->memory_mib / (is_round ? 1024 : 1), is_round ? 'G' : 'M');

    draft_set(draft, at, "cpus", "%d", shape->cpus);
    draft_set(draft, at, "memory", "%s", memory);
    if (!draft_has_flag(draft, "cpus") || !draft_has_flag(draft, "memory"))
        draft_note(
            draft, at,
            "%s %d cpus and %s of memory; to run on less, add both --cpus N and --memory SIZE",
            cause, shape->cpus, memory);
}

static void set_resources(GcloudReader *reader, const Request *request, const Shape *shapes)
{
    const Replicas *pools = request->pools;
    GcloudValue type = pools[DUTY_LEAD].machine.type;
    const char *cause = reader_printf(reader, "%s asks for", type.name ? type.name : "the job");
    GcloudValue model = {0};
    Shape most = shapes[DUTY_LEAD];

    for (int i = 0; i < DUTY_COUNT; i++) {
        if (pools[i].count == 0)
            continue;
        if (shapes[i].cpus != shapes->cpus || shapes[i].memory_mib != shapes->memory_mib)
            cause = "hosts are all alike, so each gets what the largest machines have:";
        if (shapes[i].gpus > 0 && !model.text)
            model = pools[i].machine.accelerator;
        most.cpus = MAX(most.cpus, shapes[i].cpus);
        most.memory_mib = MAX(most.memory_mib, shapes[i].memory_mib);
        most.gpus = MAX(most.gpus, shapes[i].gpus);
    }
    if (most.cpus > 0)
        set_size(reader->draft, &most, type.at, cause);
    if (most.gpus > 0)
        draft_set(reader->draft, model.at, "gpus", "%d", most.gpus);
    for (int i = 0; i < DUTY_COUNT && !draft_has_flag(reader->draft, "gpus"); i++)
        if (pools[i].count > 0 && shapes[i].gpus < most.gpus)
            draft_note(reader->draft, pools[i].at,
                       "hosts are all alike, so those that asked for --gpus %d get %d too",
                       shapes[i].gpus, most.gpus);
    if (model.text)
        draft_note(reader->draft, model.at,
                   "%s is not insisted on: the job gets its pool's GPUs, which on Kubernetes "
                   "--node-selector picks",
                   model.text);
}

void request_hosts(GcloudReader *reader, const Request *request)
{
    Shape shapes[DUTY_COUNT] = {0};

    for (int i = 0; i < DUTY_COUNT; i++) {
        const Replicas *pool = &request->pools[i];

        if (pool->count > 0)
            shapes[i] = machine_shape(reader, &pool->machine);
        else if (pool->machine.type.text || pool->machine.accelerator.text ||
                 pool->program.image.text)
            draft_note(reader->draft, pool->at, "a role with no replicas has no effect");
    }
    for (int i = 0; i < DUTY_COUNT; i++) {
        if (*shapes[i].tpu) {
            set_tpu(reader, request, (Duty)i, &shapes[i]);
            return;
        }
    }
    set_roles(reader, request);
    set_resources(reader, request, shapes);
}
