#include "cloud/api.h"

#include <string.h>

#include "base/text.h"
#include "cloud/credentials.h"
#include "cloud/gcloud.h"
#include "cloud/http.h"
#include "cloud/vm.h"
#include "job/tpu_name.h"

#define PLACE "v2/projects/%s/locations/%s/"
#define DISCOVERY_VARIABLE "TPU_API_DISCOVERY_URL"

enum {
    MAX_PAGES = 200
};

const CloudService tpu_service = {"tpu", "the Cloud TPU API", "https://tpu.googleapis.com"};
const CloudPurpose reading_tpus = {&tpu_service, "read TPUs", "roles/tpu.viewer"};

/* Fails with the cause and its remedy, and returns the step to blame. The details may be NULL. */
typedef LookupStep DenialExplainer(CloudContext *cloud, const json_t *details, Error **err);

static const char *caller(const CloudContext *cloud)
{
    return cloud->credentials.account ? cloud->credentials.account : "your login";
}

static const char *callee(const CloudContext *cloud)
{
    return cloud->purpose->service->title;
}

static LookupStep explain_scope(CloudContext *cloud, G_GNUC_UNUSED const json_t *details,
                                Error **err)
{
    g_autoptr(json_t) account =
        cloud->credentials.source == SOURCE_METADATA ? vm_account(cloud) : NULL;

    if (account) {
        vm_lacks_scope(cloud, account, err);
    } else {
        fail(err, ERROR_FORBIDDEN, "the token from %s lacks the cloud-platform scope",
             cloud->credentials.origin);
        error_remedy(err,
                     "run `gcloud auth application-default login --scopes=" PLATFORM_SCOPE "`");
    }
    return STEP_SCOPE;
}

/* The project that pays for a call, where the API must be on, need not be the TPU's. */
static LookupStep explain_disabled(CloudContext *cloud, const json_t *details, Error **err)
{
    const char *named =
        last_part(json_get_string(json_object_get(details, "metadata"), "consumer"));
    const char *project = named && check_project(named, NULL) ? named : cloud->project;

    fail(err, ERROR_FORBIDDEN, "%s is not enabled in the project %s", callee(cloud), project);
    error_remedy(err, "run `gcloud services enable %s.googleapis.com --project=%s`",
                 cloud->purpose->service->id, project);
    return STEP_API;
}

static LookupStep explain_project(CloudContext *cloud, G_GNUC_UNUSED const json_t *details,
                                  Error **err)
{
    const char *origin = cloud->project_origin;

    fail(err, ERROR_FORBIDDEN, "there is no project %s%s%s%s, or %s may not see it", cloud->project,
         origin ? " (from " : "", origin ? origin : "", origin ? ")" : "", caller(cloud));
    error_remedy(err, "give --project an id from the first column of `gcloud projects list`");
    return STEP_API;
}

static LookupStep explain_location(CloudContext *cloud, G_GNUC_UNUSED const json_t *details,
                                   Error **err)
{
    fail(err, ERROR_INVALID, "%s is not a zone in which the project %s can have TPUs",
         cloud->zone ? cloud->zone : "-", cloud->project);
    error_remedy(err, "give --zone one from `gcloud compute tpus locations list --project=%s`",
                 cloud->project);
    return STEP_ZONE;
}

static LookupStep explain_permission(CloudContext *cloud, G_GNUC_UNUSED const json_t *details,
                                     Error **err)
{
    const char *account = cloud->credentials.account ? cloud->credentials.account : "EMAIL";
    bool is_robot = g_str_has_suffix(account, ".gserviceaccount.com");
    g_autofree char *member = g_strconcat(is_robot ? "serviceAccount:" : "user:", account, NULL);
    g_autofree char *word = text_quote(member);

    fail(err, ERROR_FORBIDDEN, "%s has no permission to %s in the project %s", caller(cloud),
         cloud->purpose->deed, cloud->project);
    error_remedy(err,
                 "have an owner of the project run `gcloud projects add-iam-policy-binding %s "
                 "--member=%s --role=%s`",
                 cloud->project, word, cloud->purpose->role);
    return STEP_PERMISSION;
}

static LookupStep explain_payer(CloudContext *cloud, G_GNUC_UNUSED const json_t *details,
                                Error **err)
{
    const char *payer = cloud->credentials.quota_project;

    fail(err, ERROR_FORBIDDEN, "%s may not charge its calls to the quota project %s", caller(cloud),
         payer ? payer : cloud->project);
    error_remedy(err, "set " QUOTA_VARIABLE " to a project in which it has the role "
                      "roles/serviceusage.serviceUsageConsumer");
    return STEP_PERMISSION;
}

/* All have the status 403. A reply need not have a reason, so each is known by its words too. */
static const struct {
    const char *reason;
    const char *words;
    DenialExplainer *explain;
} denials[] = {
    {"ACCESS_TOKEN_SCOPE_INSUFFICIENT", "insufficient authentication scopes", explain_scope},
    {"SERVICE_DISABLED", "or it is disabled", explain_disabled},
    {"CONSUMER_INVALID", "Permission denied on resource project", explain_project},
    {"USER_PROJECT_DENIED", "required permission to use project", explain_payer},
    {"LOCATION_POLICY_VIOLATED", "is not found or access is unauthorized", explain_location},
    {"IAM_PERMISSION_DENIED", "Permission 'tpu.", explain_permission},
    {"IAM_PERMISSION_DENIED", "Read access to project", explain_permission},
};

static const json_t *find_details(const json_t *error)
{
    json_for_item(item, json_object_get(error, "details"))
        if (json_get_string(item, "reason"))
            return item;
    return NULL;
}

static LookupStep explain_denial(CloudContext *cloud, const json_t *error, Error **err)
{
    const json_t *details = find_details(error);

    for (size_t i = 0; i < G_N_ELEMENTS(denials); i++)
        if (g_strcmp0(json_get_string(details, "reason"), denials[i].reason) == 0 ||
            strstr(json_get_string(error, "message"), denials[i].words))
            return denials[i].explain(cloud, details, err);
    fail(err, ERROR_FORBIDDEN, "%s refuses %s", callee(cloud), caller(cloud));
    error_remedy(err, "show its answer to an owner of the project %s", cloud->project);
    return STEP_PERMISSION;
}

/* The error is NULL if the reply does not hold one of the API's own. */
static LookupStep explain(CloudContext *cloud, const NetResponse *reply, const json_t *error,
                          Error **err)
{
    if (reply_is_transient(reply)) {
        fail(err, ERROR_BUSY, "%s %s", callee(cloud),
             reply->status == 429 ? "has had too many requests" : "is failing for now");
        error_remedy(err, "try again in a minute");
        return STEP_API;
    }
    if (reply->status == 401) {
        fail(err, ERROR_FORBIDDEN, "%s does not accept a new token from %s", callee(cloud),
             cloud->credentials.origin);
        credentials_advise(cloud, err);
        return STEP_CREDENTIALS;
    }
    if (!error) {
        g_autofree char *id = g_ascii_strup(cloud->purpose->service->id, -1);

        fail(err, ERROR_SYSTEM, "what answers at %s is not %s", cloud->api_root, callee(cloud));
        error_remedy(err, "check https_proxy, CLOUDSDK_API_ENDPOINT_OVERRIDES_%s%s", id,
                     cloud->purpose->service == &tpu_service ? " and " DISCOVERY_VARIABLE : "");
        return STEP_API;
    }
    cloud->has_checked_token = true;
    if (reply->status == 403)
        return explain_denial(cloud, error, err);
    if (reply->status == HTTP_CONFLICT) {
        fail(err, ERROR_BUSY, "%s is at work on another change", callee(cloud));
        error_remedy(err, "try again in a minute");
        return STEP_API;
    }
    cloud->is_authorized |= reply->status == 404;
    fail(err, reply->status == 404 ? ERROR_NOT_FOUND : ERROR_INVALID,
         "%s does not take the request", callee(cloud));
    error_remedy(err, "compare the name, the zone and the project with `chipq tpu ls`");
    return STEP_NAME;
}

/* True for an answer. Otherwise it gives the cause and its remedy, with the reply as evidence. */
static bool check_reply(CloudContext *cloud, const NetResponse *reply, Error **err)
{
    if (reply->status == 200 && reply->json) {
        cloud->has_checked_token = cloud->is_authorized = true;
        return true;
    }

    const json_t *error = json_object_get(reply->json, "error");
    const char *message = json_get_string(error, "message");
    g_autoptr(GString) evidence = g_string_new(NULL);

    g_string_printf(evidence, "HTTP %d: %s", reply->status,
                    message       ? message
                    : reply->json ? "no reason is given"
                                  : "the reply is not JSON");
    g_string_replace(evidence, cloud->credentials.token, "TOKEN", 0);
    return blame(cloud, explain(cloud, reply, message ? error : NULL, err), evidence->str);
}

/* Where TensorFlow's requests would go, so that it and chipq see the same TPUs. */
static char *discover_root(CloudContext *cloud, Error **err)
{
    g_autoptr(GString) url = g_string_new(getenv_nonempty(DISCOVERY_VARIABLE));
    g_autoptr(Error) cause = NULL;

    g_string_replace(url, "{api}", "tpu", 0);
    g_string_replace(url, "{apiVersion}", "v1", 0);

    g_autoptr(NetResponse) reply = http_send(cloud, &(NetRequest){.url = url->str}, &cause);
    const char *root = reply ? json_get_string(reply->json, "rootUrl") : NULL;

    if (root)
        return g_strdup(root);
    if (reply)
        fail(&cause, reply_is_transient(reply) ? ERROR_BUSY : ERROR_INVALID,
             "HTTP %d, without a rootUrl", reply->status);
    fail(err, cause->code, "cannot read the document that " DISCOVERY_VARIABLE " names");
    error_remedy(err, "correct " DISCOVERY_VARIABLE ", or unset it");
    blame(cloud, STEP_API, cause->message);
    return NULL;
}

static bool find_root(CloudContext *cloud, Error **err)
{
    const CloudService *service = cloud->purpose->service;
    char *root = gcloud_property("api_endpoint_overrides", service->id);

    if (!root)
        root = service == &tpu_service && getenv_nonempty(DISCOVERY_VARIABLE)
                   ? discover_root(cloud, err)
                   : g_strdup(service->usual_root);
    if (root && g_str_has_suffix(root, "/"))
        *strrchr(root, '/') = '\0';
    cloud->api_root = root;
    return root != NULL;
}

static NetResponse *send_signed(CloudContext *cloud, NetRequest request, Error **err)
{
    const char *payer = cloud->credentials.quota_project;
    g_autofree char *token = g_strconcat("Authorization: Bearer ", cloud->credentials.token, NULL);
    g_autofree char *quota = payer ? g_strconcat("X-Goog-User-Project: ", payer, NULL) : NULL;
    const char *const headers[] = {"Content-Type: application/json", token, quota, NULL};
    g_autoptr(Error) cause = NULL;

    request.headers = request.body ? headers : headers + 1;

    NetResponse *reply = http_send(cloud, &request, &cause);

    if (reply)
        return reply;
    fail(err, cause->code, "there is no answer from %s at %s", callee(cloud), cloud->api_root);
    error_remedy(err, "check the network, https_proxy and that address. A VM without an external "
                      "address needs Private Google Access or Cloud NAT");
    blame(cloud, STEP_API, cause->message);
    return NULL;
}

json_t *api_call(CloudContext *cloud, const CloudPurpose *purpose, const char *method,
                 const char *path, const json_t *body, Error **err)
{
    if (cloud->purpose && cloud->purpose->service != purpose->service)
        g_clear_pointer(&cloud->api_root, g_free);
    cloud->purpose = purpose;
    if ((!cloud->credentials.token && !credentials_find(cloud, false, err)) ||
        (!cloud->api_root && !find_root(cloud, err)))
        return NULL;

    g_autofree char *url = g_strconcat(cloud->api_root, "/", path, NULL);
    g_autofree char *text = body ? json_format(body) : NULL;
    NetRequest request = {method, url, .body = text, .len = text ? strlen(text) : 0};
    g_autoptr(NetResponse) reply = send_signed(cloud, request, err);

    if (reply && reply->status == 401) {
        net_response_free(reply);
        reply = credentials_find(cloud, true, err) ? send_signed(cloud, request, err) : NULL;
    }
    return reply && check_reply(cloud, reply, err) ? json_incref(reply->json) : NULL;
}

char *api_node_path(const CloudContext *cloud, const char *ending)
{
    return g_strdup_printf(PLACE "nodes/%s%s", cloud->project, cloud->zone, cloud->name, ending);
}

json_t *api_get_node(CloudContext *cloud, Error **err)
{
    g_autofree char *path = api_node_path(cloud, "");

    return api_call(cloud, &reading_tpus, "GET", path, NULL, err);
}

static void add_new(json_t *set, const json_t *list)
{
    json_for_item(item, list) {
        bool is_known = !json_is_string(item);

        for (size_t j = 0; j < json_array_size(set); j++)
            is_known |= json_equal(json_array_get(set, j), item);
        if (!is_known)
            json_array_append(set, item);
    }
}

json_t *api_list(CloudContext *cloud, const char *zone, const char *collection, Error **err)
{
    g_autoptr(json_t) all = json_pack("{s:[], s:[]}", "items", "unreachable");
    g_autoptr(GString) path = g_string_new(NULL);

    g_string_printf(path, PLACE "%s?pageSize=100", cloud->project, zone, collection);

    size_t len = path->len;

    for (int pages = 0; pages < MAX_PAGES; pages++) {
        g_autoptr(json_t) page = api_call(cloud, &reading_tpus, "GET", path->str, NULL, err);
        const char *next = json_get_string(page, "nextPageToken");

        if (!page)
            return NULL;
        json_array_extend(json_object_get(all, "items"), json_object_get(page, collection));
        add_new(json_object_get(all, "unreachable"), json_object_get(page, "unreachable"));
        if (!next || !*next)
            return g_steal_pointer(&all);
        form_add(g_string_truncate(path, len), "pageToken", next);
    }
    fail(err, ERROR_SYSTEM, "the Cloud TPU API's list does not end within %d pages", MAX_PAGES);
    error_remedy(err, "ask for one zone, with --zone");
    blame(cloud, STEP_API, NULL);
    return NULL;
}
