/* chipq-cloud is a program of its own, so that no worker takes the time to load libcurl. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cloud/cloud.h"
#include "cloud/doctor.h"
#include "cloud/location.h"
#include "cloud/lookup.h"
#include "cloud/vm.h"
#include "cloud/workers.h"
#include "notice/metadata.h"

enum {
    TIMEOUT_S = 60,
    HURRIED_TIMEOUT_S = 10,
    /* Less than this of the evidence would say nothing. */
    MIN_EVIDENCE = 20,
};

static json_t *(*const answers[])(CloudContext *cloud, Error **err) = {
    [CLOUD_LOCATE] = lookup_location, [CLOUD_LIST] = lookup_all,
    [CLOUD_RESOLVE] = lookup_tpu,     [CLOUD_DOCTOR] = doctor_check_lookup,
    [CLOUD_HOST] = vm_describe_tpu,   [CLOUD_ADMIT] = workers_admit,
};
G_STATIC_ASSERT(G_N_ELEMENTS(answers) == G_N_ELEMENTS(cloud_verb_names));

/* Returns the verb, or -1. */
static int parse(CloudContext *cloud, int argc, char **argv)
{
    const GOptionEntry options[] = {
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &cloud->name, NULL, NULL},
        {"project", 0, 0, G_OPTION_ARG_FILENAME, &cloud->project, NULL, NULL},
        {"zone", 0, 0, G_OPTION_ARG_FILENAME, &cloud->zone, NULL, NULL},
        {"cache", 0, 0, G_OPTION_ARG_FILENAME, &cloud->cache_dir, NULL, NULL},
        {"user", 0, 0, G_OPTION_ARG_FILENAME, &cloud->user, NULL, NULL},
        {"key", 0, 0, G_OPTION_ARG_FILENAME, &cloud->public_key, NULL, NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);

    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc != 2)
        return -1;
    for (size_t verb = 0; verb < G_N_ELEMENTS(cloud_verb_names); verb++)
        if (g_str_equal(argv[1], cloud_verb_names[verb]))
            return (int)verb;
    return -1;
}

/* The evidence follows the cause, as far as there is room for it. */
static json_t *report(const CloudContext *cloud, const Error *error)
{
    g_autofree char *cause = abridged(error->message, MAX_MESSAGE);
    g_autofree char *remedy = abridged(error->remedy, MAX_MESSAGE);
    int room = MAX_MESSAGE - (int)strlen(cause) - (int)strlen(" ()");
    g_autofree char *evidence = room >= MIN_EVIDENCE ? abridged(cloud->evidence, room) : NULL;
    g_autofree char *message =
        evidence ? g_strdup_printf("%s (%s)", cause, evidence) : g_strdup(cause);

    return json_from_error(&(Error){error->code, message, remedy, NULL});
}

static json_t *answer(CloudContext *cloud, CloudVerb verb)
{
    g_autoptr(Error) error = NULL;

    cloud->is_hurried = verb == CLOUD_DOCTOR || verb == CLOUD_HOST;
    cloud->deadline_us = g_get_monotonic_time() +
                         (cloud->is_hurried ? HURRIED_TIMEOUT_S : TIMEOUT_S) * G_TIME_SPAN_SECOND;
    cloud->metadata_host = metadata_locate(g_getenv(METADATA_VARIABLE), g_getenv("CHIPQ_SYSROOT"));

    json_t *reply = location_check_query(cloud, &error) ? answers[verb](cloud, &error) : NULL;

    return reply ? reply : report(cloud, error);
}

int main(int argc, char **argv)
{
    g_auto(CloudContext) cloud = {0};
    int verb = parse(&cloud, argc, argv);

    if (verb < 0) {
        dprintf(STDERR_FILENO, "this program is started by chipq, from the same release\n");
        return EXIT_FAILURE;
    }

    g_autoptr(json_t) reply = answer(&cloud, verb);

    return json_dumpf(reply, stdout, JSON_STYLE) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
