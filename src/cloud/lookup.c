#include "cloud/lookup.h"

#include <string.h>

#include "base/text.h"
#include "cloud/api.h"
#include "cloud/location.h"

enum {
    USUAL_PORT = 8470,
    MAX_SLICES = 1024,
    MAX_FIELD = 200,
};

typedef struct {
    const char *state;
    const char *condition;
    const char *reason;
} TpuState;

static const TpuState node_states[] = {
    {"READY", "ready", "is ready"},
    {"CREATING", "coming", "is being created"},
    {"STARTING", "coming", "is starting"},
    {"RESTARTING", "coming", "is restarting"},
    {"REIMAGING", "coming", "is being given a new image"},
    {"REPAIRING", "coming", "is being repaired"},
    {"STOPPING", "stopped", "is being stopped"},
    {"STOPPED", "stopped", "is stopped"},
    {"PREEMPTED", "lost", "was preempted"},
    {"TERMINATED", "lost", "was terminated"},
    {"DELETING", "lost", "is being deleted"},
    {0},
};

static const TpuState queued_states[] = {
    {"CREATING", "coming", "is being queued"},
    {"ACCEPTED", "coming", "is queued"},
    {"WAITING_FOR_RESOURCES", "coming", "is queued, and waits for capacity"},
    {"PROVISIONING", "coming", "is being provisioned"},
    {"ACTIVE", "coming", "is granted, but is not there yet"},
    {"SUSPENDING", "lost", "is being taken away, as its queued resource is being suspended"},
    {"SUSPENDED", "lost", "was preempted or deleted, and its queued resource is suspended"},
    {"FAILED", "lost", "could not be made"},
    {"DELETING", "lost", "is being deleted, with its queued resource"},
    {0},
};

bool tpu_is(const json_t *tpu, const char *member, const char *value)
{
    return g_strcmp0(json_get_string(tpu, member), value) == 0;
}

/* Whatever the API says may end up on a terminal. */
static void set_text(json_t *tpu, const char *member, const char *text)
{
    g_autofree char *line = abridged(text, MAX_FIELD);

    json_object_set_new(tpu, member, json_text(line));
}

static void set_condition(json_t *tpu, const char *condition, const char *reason,
                          const char *detail)
{
    g_autofree char *whole = g_strjoin(": ", reason, detail, NULL);

    set_text(tpu, "condition", condition);
    set_text(tpu, "reason", whole);
}

static void set_state(json_t *tpu, const TpuState *states, const char *given, const char *detail)
{
    const char *state = given ? given : "STATE_UNSPECIFIED";
    g_autofree char *unknown = g_strconcat("is in the state ", state, NULL);

    while (states->state && !g_str_equal(states->state, state))
        states++;
    set_text(tpu, "state", state);
    set_condition(tpu, states->state ? states->condition : "coming",
                  states->state ? states->reason : unknown, detail);
}

json_t *node_workers(const json_t *node)
{
    size_t networks = MAX(json_array_size(json_object_get(node, "networkConfigs")), 1);
    const json_t *endpoints = json_object_get(node, "networkEndpoints");
    json_t *workers = json_array();

    for (size_t i = 0; i < json_array_size(endpoints); i += networks)
        json_array_append(workers, json_array_get(endpoints, i));
    return workers;
}

static json_t *endpoints_of(const json_t *node)
{
    g_autoptr(json_t) workers = node_workers(node);
    json_t *endpoints = json_array();

    json_for_item(item, workers) {
        const char *address = json_get_string(item, "ipAddress");
        int64_t port = json_get_int(item, "port");

        if (address && g_hostname_is_ip_address(address))
            json_array_append_new(endpoints,
                                  json_sprintf(strchr(address, ':') ? "[%s]:%d" : "%s:%d", address,
                                               port > 0 && port < 65536 ? (int)port : USUAL_PORT));
    }
    return endpoints;
}

/* The path is projects/PROJECT/locations/ZONE/COLLECTION/NAME. Its project may be a number. */
static json_t *describe(const CloudContext *cloud, const char *path, const char *name,
                        const json_t *node)
{
    g_auto(GStrv) parts = g_strsplit(path ? path : "", "/", 0);
    const json_t *scheduling = json_object_get(node, "schedulingConfig");

    if (g_strv_length(parts) != 6)
        return NULL;

    json_t *tpu = json_object();

    set_text(tpu, "name", name);
    set_text(tpu, "project", cloud->project);
    set_text(tpu, "zone", parts[3]);
    set_text(tpu, "id", json_get_string(node, "id"));
    set_text(tpu, "health", json_get_string(node, "health"));
    set_text(tpu, "type", json_get_string(node, "acceleratorType"));
    set_text(tpu, "runtime_version", json_get_string(node, "runtimeVersion"));
    set_text(tpu, "queued_resource", last_part(json_get_string(node, "queuedResource")));
    json_object_set_new(tpu, "spot",
                        json_boolean(json_get_bool(scheduling, "spot") ||
                                     json_get_bool(scheduling, "preemptible")));
    json_object_set_new(tpu, "endpoints", endpoints_of(node));
    return tpu;
}

/* A TPU as in cloud.h; or NULL if the node has no name of the API's kind. */
static json_t *describe_node(const CloudContext *cloud, const json_t *node)
{
    const char *path = json_get_string(node, "name");
    json_t *tpu = describe(cloud, path, last_part(path), node);

    if (!tpu)
        return NULL;
    set_state(tpu, node_states, json_get_string(node, "state"), NULL);
    if (!tpu_is(tpu, "condition", "ready"))
        return tpu;
    if (tpu_is(tpu, "health", "UNHEALTHY_MAINTENANCE"))
        set_condition(tpu, "coming", "is under maintenance",
                      json_get_string(node, "healthDescription"));
    else if (json_array_size(json_object_get(tpu, "endpoints")) == 0)
        set_condition(tpu, "coming", "has no addresses yet", NULL);
    return tpu;
}

static void describe_awaited(const CloudContext *cloud, const json_t *resource, const json_t *spec,
                             const char *name, json_t *tpus)
{
    const char *path = json_get_string(resource, "name");
    const json_t *state = json_object_get(resource, "state");
    const json_t *failure = json_object_get(json_object_get(state, "failedData"), "error");
    json_t *tpu = describe(cloud, path, name, json_object_get(spec, "node"));

    if (!tpu)
        return;
    set_text(tpu, "id", NULL);
    set_text(tpu, "queued_resource", last_part(path));
    set_state(tpu, queued_states, json_get_string(state, "state"),
              json_get_string(failure, "message"));
    if (json_has(resource, "spot"))
        json_object_set_new(tpu, "spot", json_true());
    json_array_append_new(tpus, tpu);
}

/* Slices are PREFIX-0 and up, and the prefix is the queued resource's name unless one is given. */
static void describe_slices(const CloudContext *cloud, const json_t *resource, const json_t *spec,
                            json_t *tpus)
{
    const json_t *slices = json_object_get(spec, "multisliceParams");
    const char *given = json_get_string(slices, "nodeIdPrefix");
    const char *prefix = given ? given : last_part(json_get_string(resource, "name"));

    for (int i = 0; prefix && i < MIN(json_get_int(slices, "nodeCount"), MAX_SLICES); i++) {
        g_autofree char *name = g_strdup_printf("%s-%d", prefix, i);

        describe_awaited(cloud, resource, spec, name, tpus);
    }
}

/* Appends a TPU for each node that the queued resource asks for. */
static void describe_queued(const CloudContext *cloud, const json_t *resource, json_t *tpus)
{
    json_for_item(spec, json_object_get(json_object_get(resource, "tpu"), "nodeSpec")) {
        const char *name = json_get_string(spec, "nodeId");

        if (name)
            describe_awaited(cloud, resource, spec, name, tpus);
        else
            describe_slices(cloud, resource, spec, tpus);
    }
}

/* In any zone if that is NULL. Borrowed. */
static json_t *find(const json_t *tpus, const char *name, const char *zone)
{
    json_for_item(tpu, tpus) {
        if (tpu_is(tpu, "name", name) && (!zone || tpu_is(tpu, "zone", zone)))
            return tpu;
    }
    return NULL;
}

/* Several queued resources may ask for one name. A node comes first, then one that is coming. */
static void merge(json_t *tpus, json_t *queued)
{
    json_t *known = find(tpus, json_get_string(queued, "name"), json_get_string(queued, "zone"));

    if (!known)
        json_array_append(tpus, queued);
    else if (!json_has(known, "id") && tpu_is(known, "condition", "lost"))
        json_object_update(known, queued);
}

/* One who may not list queued resources can still use nodes, so only ERROR_BUSY counts. */
static bool add_queued(CloudContext *cloud, const char *zone, json_t *tpus, Error **err)
{
    g_autoptr(Error) cause = NULL;
    g_autoptr(json_t) listing = api_list(cloud, zone, "queuedResources", &cause);
    g_autoptr(json_t) queued = json_array();

    json_for_item(item, json_object_get(listing, "items"))
        describe_queued(cloud, item, queued);
    json_for_item(item, queued)
        merge(tpus, item);
    if (listing || cause->code != ERROR_BUSY)
        return true;
    if (err)
        *err = g_steal_pointer(&cause);
    return false;
}

static json_t *list(CloudContext *cloud, const char *zone, Error **err)
{
    g_autoptr(json_t) listing = api_list(cloud, zone, "nodes", err);
    g_autoptr(json_t) tpus = json_array();

    json_for_item(item, json_object_get(listing, "items"))
        json_array_append_new(tpus, describe_node(cloud, item));
    if (!listing || !add_queued(cloud, zone, tpus, err))
        return NULL;
    return json_pack("{s:s, s:s, s:O, s:O}", "project", cloud->project, "zone", zone, "tpus", tpus,
                     "unreachable", json_object_get(listing, "unreachable"));
}

json_t *lookup_location(CloudContext *cloud, Error **err)
{
    if (!location_find(cloud, err) || (!cloud->zone && !location_lacks_zone(cloud, err)))
        return NULL;
    return json_pack("{s:s, s:s}", "project", cloud->project, "zone", cloud->zone);
}

json_t *lookup_all(CloudContext *cloud, Error **err)
{
    if (!location_find(cloud, err))
        return NULL;

    json_t *listing = list(cloud, cloud->zone ? cloud->zone : "-", err);

    if (!listing && (*err)->code == ERROR_NOT_FOUND)
        (*err)->code = ERROR_INVALID;
    return listing;
}

static bool is_elsewhere(CloudContext *cloud, const json_t *tpu, Error **err)
{
    const char *zone = json_get_string(tpu, "zone");
    g_autofree char *word = text_quote(zone);
    g_autofree char *evidence =
        cloud->zone_origin ? g_strdup_printf("%s is from %s", cloud->zone, cloud->zone_origin)
                           : g_strdup_printf("the project's list of all zones has it in %s", zone);

    if (cloud->zone)
        fail(err, ERROR_NOT_FOUND, "the TPU %s is in the zone %s, not in %s", cloud->name, zone,
             cloud->zone);
    else
        location_lacks_zone(cloud, err);
    error_remedy(err, "give --zone %s", word);
    return blame(cloud, STEP_ZONE, evidence);
}

static GStrv names_of(const json_t *tpus)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    json_for_item(item, tpus)
        g_strv_builder_add(names, json_get_string(item, "name"));
    return g_strv_builder_end(names);
}

static char *describe_search(const json_t *listing, char **names)
{
    if (!listing)
        return g_strdup("HTTP 404, and the other zones could not be listed");

    g_autofree char *all = g_strjoinv(", ", names);
    int silent = (int)json_array_size(json_object_get(listing, "unreachable"));
    g_autofree char *doubt = g_strdup_printf("%d zone%s did not answer; ", silent, plural(silent));

    return g_strdup_printf("%sthe project has %s", silent ? doubt : "", *names ? all : "no TPUs");
}

/* The listing is of all zones, or NULL. */
static bool is_nowhere(CloudContext *cloud, const json_t *listing, Error **err)
{
    const json_t *tpus = json_object_get(listing, "tpus");
    g_auto(GStrv) names = names_of(tpus);
    g_autofree char *evidence = describe_search(listing, names);
    const char *nearest = text_nearest(cloud->name, (const char *const *)names);

    fail(err, ERROR_NOT_FOUND, "there is no TPU named %s in the zone %s of the project %s",
         cloud->name, cloud->zone, cloud->project);
    if (!nearest)
        error_remedy(err, "give a name that `chipq tpu ls --project %s` shows, or make the TPU",
                     cloud->project);
    else if (find(tpus, nearest, cloud->zone))
        error_remedy(err, "did you mean %s?", nearest);
    else
        error_remedy(err, "did you mean %s, with --zone %s?", nearest,
                     json_get_string(find(tpus, nearest, NULL), "zone"));
    return blame(cloud, STEP_NAME, evidence);
}

/* The zone has no such node. It may be queued for, be elsewhere, or go by another name. */
static json_t *search(CloudContext *cloud, Error **err)
{
    g_autoptr(json_t) queued = json_array();

    if (!add_queued(cloud, cloud->zone, queued, err))
        return NULL;
    if (find(queued, cloud->name, NULL))
        return json_incref(find(queued, cloud->name, NULL));

    g_autoptr(json_t) listing = list(cloud, "-", NULL);
    const json_t *tpus = json_object_get(listing, "tpus");
    json_t *newcomer = find(tpus, cloud->name, cloud->zone);
    const json_t *namesake = find(tpus, cloud->name, NULL);

    if (!newcomer && namesake)
        is_elsewhere(cloud, namesake, err);
    else if (!newcomer)
        is_nowhere(cloud, listing, err);
    return json_incref(newcomer);
}

/* The zone is missing, or is not one. Its failure stands, unless the right zone can be named. */
static void correct_zone(CloudContext *cloud, Error **err)
{
    g_autofree char *evidence = g_strdup(cloud->evidence);
    g_autoptr(json_t) listing = list(cloud, "-", NULL);
    const json_t *tpu = find(json_object_get(listing, "tpus"), cloud->name, NULL);

    blame(cloud, STEP_ZONE, evidence);
    if (tpu && !tpu_is(tpu, "zone", cloud->zone)) {
        g_clear_pointer(err, error_free);
        is_elsewhere(cloud, tpu, err);
    }
}

static json_t *get(CloudContext *cloud, json_t **found, Error **err)
{
    if (!cloud->zone) {
        location_lacks_zone(cloud, err);
        return NULL;
    }

    g_autoptr(json_t) node = api_get_node(cloud, err);
    json_t *tpu = node ? describe_node(cloud, node) : NULL;

    if (node && !tpu) {
        fail(err, ERROR_SYSTEM, "what %s answers is not a TPU", cloud->api_root);
        error_remedy(err, "check that address, and https_proxy");
        blame(cloud, STEP_API, NULL);
    }
    *found = g_steal_pointer(&node);
    return tpu;
}

json_t *lookup_node(CloudContext *cloud, json_t **node, Error **err)
{
    if ((!cloud->name && !location_use_own_tpu(cloud, err)) || !location_find(cloud, err))
        return NULL;

    json_t *tpu = get(cloud, node, err);

    if (!tpu && (*err)->code == ERROR_NOT_FOUND) {
        g_clear_pointer(err, error_free);
        return search(cloud, err);
    }
    if (!tpu && cloud->blamed == STEP_ZONE)
        correct_zone(cloud, err);
    return tpu;
}

json_t *lookup_tpu(CloudContext *cloud, Error **err)
{
    g_autoptr(json_t) node = NULL;

    return lookup_node(cloud, &node, err);
}
