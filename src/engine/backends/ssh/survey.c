#include "engine/backends/ssh/survey.h"

#include <string.h>

#include "device/device.h"
#include "engine/backends/ssh/call.h"
#include "rt/clock.h"

/* Without persistence mode, waking eight GPUs takes seconds. A wedged driver takes for ever. */
#define NVIDIA_SMI_LIMIT_MS "20000"

enum {
    /* For one batch of questions, with the login before it. */
    ANSWER_LIMIT_MS = 90 * 1000,
    /* The first survey of a host with TPUs takes about ten. */
    MAX_PASSES = 40,
    MAX_ANSWER_SIZE = 16 * 1024 * 1024,
};

struct SshSurvey {
    const Task *task;
    Node *node;
    Machine *machine;

    /* Of the one that is under way. */
    SshCall *call;
    guint timer;
    int passes;
    GStrv taken;
    GStrv ignored;
    SurveyDone *on_done;
    void *data;
};

SshSurvey *ssh_survey_new(const Task *task, const Node *node)
{
    SshSurvey *survey = g_new(SshSurvey, 1);

    *survey = (SshSurvey){task, node_new(node->name, node->ssh), .machine = machine_new()};
    return survey;
}

void ssh_survey_cancel(SshSurvey *survey)
{
    ssh_call_cancel(&survey->call);
    g_clear_handle_id(&survey->timer, g_source_remove);
    g_clear_pointer(&survey->taken, g_strfreev);
    g_clear_pointer(&survey->ignored, g_strfreev);
}

void ssh_survey_free(SshSurvey *survey)
{
    ssh_survey_cancel(survey);
    node_free(survey->node);
    machine_free(survey->machine);
    g_free(survey);
}

static void finish(SshSurvey *survey, const Inventory *inventory, const char *address,
                   const Error *error)
{
    ssh_survey_cancel(survey);
    survey->on_done(inventory, address, error, survey->data);
}

static void give_up(SshSurvey *survey, ErrorCode code, const char *what)
{
    g_autoptr(Error) error = NULL;

    fail(&error, code, "%s %s", survey->node->name, what);
    error_remedy(&error, "log in there, and look for a full memory or a disk or driver that hangs");
    finish(survey, NULL, NULL, error);
}

static gboolean on_overdue(void *data)
{
    SshSurvey *survey = data;

    survey->timer = 0;
    give_up(survey, ERROR_BUSY, "does not say what devices it has");
    return G_SOURCE_REMOVE;
}

static void count(Machine *machine, FactKind kind, const char *name, int64_t unit,
                  Resources *counts)
{
    g_autofree char *text = machine_ask(machine, kind, NULL);
    int64_t amount;

    if (text && parse_integer(text, 0, G_MAXINT64 / unit, &amount, NULL))
        resources_set(counts, name, amount * unit);
}

static Inventory *discover(SshSurvey *survey)
{
    Inventory *inventory = inventory_new();

    count(survey->machine, FACT_CPUS, "cpu", 1, inventory->counts);
    count(survey->machine, FACT_MEMORY, "memory", AMOUNT_ONE, inventory->counts);
    for (int i = 0; i < DEVICE_RESOURCE_COUNT; i++) {
        const Scan scan = {device_resources[i], (const char *const *)survey->taken,
                           (const char *const *)survey->ignored, .machine = survey->machine};
        g_autoptr(Inventory) found = devices_scan(&scan);

        inventory_copy_resource(inventory, found, scan.resource);
    }
    return inventory;
}

/* Containers on one machine are hosts of their own, as far as the claims on devices go. */
static void identify(SshSurvey *survey)
{
    g_autofree char *boot =
        machine_ask(survey->machine, FACT_FILE, "/proc/sys/kernel/random/boot_id");
    g_autofree char *network = machine_ask(survey->machine, FACT_LINK, "/proc/self/ns/net");

    g_free(survey->node->machine);
    survey->node->machine = boot && network ? g_strconcat(boot, network, NULL) : NULL;
}

const char *ssh_survey_machine(const SshSurvey *survey)
{
    return survey->node->machine;
}

static void run_pass(SshSurvey *survey)
{
    AUTO_BUFFER questions = {0};

    machine_begin_pass(survey->machine);

    g_autofree char *address = machine_ask(survey->machine, FACT_ADDRESS, NULL);
    g_autoptr(Inventory) inventory = discover(survey);

    identify(survey);
    if (!machine_end_pass(survey->machine, &questions)) {
        finish(survey, inventory, address && g_hostname_is_ip_address(address) ? address : NULL,
               NULL);
    } else if (++survey->passes > MAX_PASSES) {
        give_up(survey, ERROR_SYSTEM, "gives no end of answers about its devices");
    } else {
        g_clear_handle_id(&survey->timer, g_source_remove);
        survey->timer = g_timeout_add(ANSWER_LIMIT_MS, on_overdue, survey);
        ssh_call_write(survey->call, &questions);
    }
}

static void on_output(Buffer *output, void *data)
{
    SshSurvey *survey = data;

    if (output->len > MAX_ANSWER_SIZE)
        give_up(survey, ERROR_SYSTEM, "gives no end of answers about its devices");
    else if (machine_take_answers(survey->machine, output))
        run_pass(survey);
}

static void on_end(const Error *error, void *survey)
{
    if (error)
        finish(survey, NULL, NULL, error);
    else
        give_up(survey, ERROR_SYSTEM, "has stopped answering about its devices");
}

void ssh_survey_start(SshSurvey *survey, const Scan *scan, SurveyDone *on_done, void *data)
{
    static const char *const words[] = {"survey", NVIDIA_SMI_LIMIT_MS, NULL};

    ssh_survey_cancel(survey);
    survey->passes = 0;
    survey->taken = g_strdupv((char **)scan->taken);
    survey->ignored = g_strdupv((char **)scan->ignored);
    survey->on_done = on_done;
    survey->data = data;
    machine_begin_survey(survey->machine, now_ms());
    ssh_call_start(survey->task, &survey->call,
                   &(SshRequest){survey->node, words, on_output, on_end, .data = survey});
    /* It always lacks the address, so it does not call back. */
    run_pass(survey);
}
