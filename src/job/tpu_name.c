#include "job/tpu_name.h"

#include "base/text.h"

#define NAME "[A-Za-z0-9][\\w-]{0,127}"
/* An old one may have a domain before it, as in example.com:project. */
#define PROJECT "[a-z0-9][a-z0-9.:-]{0,127}"
#define ZONE "[a-z][a-z0-9-]{0,62}"

bool check_tpu_name(const char *name, Error **err)
{
    if (text_matches("^(projects/" PROJECT "/locations/" ZONE "/nodes/)?" NAME "$", name))
        return true;
    fail(err, ERROR_INVALID, "'%s' is not the name of a TPU", name);
    if (g_str_has_prefix(name, "grpc://"))
        return error_remedy(err, "an address needs no look-up: give --env TPU_NAME=%s", name);
    return error_remedy(err, "give one that `chipq tpu ls` shows");
}

bool check_project(const char *project, Error **err)
{
    return check_form(project, "^" PROJECT "$", "the id of a project",
                      "give one from the first column of `gcloud projects list`", err);
}

bool check_zone(const char *zone, Error **err)
{
    if (!check_form(zone, "^" ZONE "$", "a zone", "write one such as us-central2-b", err))
        return false;
    if (!text_matches("^[a-z]+-[a-z]+[0-9]+$", zone))
        return true;
    fail(err, ERROR_INVALID, "%s is a region, and a TPU is in a zone", zone);
    return error_remedy(err, "add the zone's letter, as in %s-b", zone);
}

static bool adopt(char **slot, const char *flag, const char *value, Error **err)
{
    if (!*slot)
        *slot = g_strdup(value);
    if (g_str_equal(*slot, value))
        return true;
    fail(err, ERROR_INVALID, "the TPU's name says %s, which %s contradicts", value, flag);
    return error_remedy(err, "leave out %s", flag);
}

bool spec_settle_tpu_name(Spec *spec, Error **err)
{
    if (!spec->tpu_name && (spec->project || spec->zone)) {
        fail(err, ERROR_INVALID, "%s says where a TPU is, and no --tpu-name was given",
             spec->project ? "--project" : "--zone");
        return error_remedy(err, "add --tpu-name, or leave it out");
    }

    g_auto(GStrv) parts = spec->tpu_name ? g_strsplit(spec->tpu_name, "/", 0) : NULL;

    if (!parts || !parts[1])
        return true;
    g_free(spec->tpu_name);
    spec->tpu_name = g_strdup(parts[5]);
    return adopt(&spec->project, "--project", parts[1], err) &&
           adopt(&spec->zone, "--zone", parts[3], err);
}

char *tpu_addresses(const json_t *tpu)
{
    GString *list = g_string_new(NULL);

    json_for_item(endpoint, json_object_get(tpu, "endpoints"))
        g_string_append_printf(list, "%sgrpc://%s", list->len ? "," : "",
                               json_string_value(endpoint));
    return g_string_free(list, false);
}

Outcome tpu_loss(const char *name, const char *fate)
{
    Outcome loss = outcome_new(CAUSE_PREEMPTION, NO_RANK);

    outcome_explain(&loss, "keep checkpoints in $CHIPQ_JOB_DIR, which every attempt shares",
                    "lost the TPU %s, which %s", name, fate);
    return loss;
}
