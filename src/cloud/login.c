#include "cloud/login.h"

#include <string.h>

#include "base/text.h"
#include "cloud/api.h"
#include "cloud/credentials.h"
#include "rt/backoff.h"

#define KEYS "ssh-keys"

enum {
    FIRST_PAUSE_MS = 100,
    MAX_PAUSE_MS = 3000,
};

static const CloudService compute_service = {"compute", "the Compute Engine API",
                                             "https://compute.googleapis.com/compute/v1"};
static const CloudService os_login_service = {"oslogin", "the OS Login API",
                                              "https://oslogin.googleapis.com"};

static const CloudPurpose reading_project = {&compute_service, "read the project's metadata",
                                             "roles/compute.viewer"};
static const CloudPurpose using_os_login = {&os_login_service, "use OS Login",
                                            "roles/compute.osLogin"};
static const CloudPurpose adding_key = {&tpu_service, "add an ssh key to a TPU", "roles/tpu.admin"};

/* As a map, like a node's. One who may not read it can still have a key on the node. */
static json_t *read_project_metadata(CloudContext *cloud, Error **err)
{
    g_autoptr(Error) cause = NULL;
    g_autofree char *path = g_strconcat("projects/", cloud->project, NULL);
    g_autoptr(json_t) project = api_call(cloud, &reading_project, "GET", path, NULL, &cause);

    if (!project && cause->code == ERROR_BUSY) {
        *err = g_steal_pointer(&cause);
        return NULL;
    }

    json_t *map = json_object();

    json_for_item(item,
                  json_object_get(json_object_get(project, "commonInstanceMetadata"), "items"))
        json_object_set(map, json_get_string(item, "key"), json_object_get(item, "value"));
    return map;
}

static bool is_on(const json_t *metadata, const char *key)
{
    const char *value = json_get_string(metadata, key);

    return value && g_ascii_strcasecmp(value, "true") == 0;
}

/* What follows the start in a key's line, which is a comment or nothing; or NULL for another key.
 */
static const char *comment_after(const char *line, const char *start)
{
    const char *rest = line && g_str_has_prefix(line, start) ? line + strlen(start) : NULL;

    return rest && (!*rest || g_ascii_isspace(*rest)) ? rest : NULL;
}

/* One with the comment google-ssh has a time limit, often of minutes. */
static bool metadata_has_key(const CloudContext *cloud, const json_t *metadata)
{
    const char *keys = json_get_string(metadata, KEYS);
    g_auto(GStrv) lines = g_strsplit(keys ? keys : "", "\n", 0);
    g_autofree char *start = g_strconcat(cloud->user, ":", cloud->public_key, NULL);

    for (char **line = lines; *line; line++) {
        const char *comment = comment_after(g_strchug(*line), start);

        if (comment && !g_str_has_prefix(comment, " google-ssh "))
            return true;
    }
    return false;
}

static bool check_operation(const CloudContext *cloud, const json_t *operation, Error **err)
{
    const char *cause = json_get_string(json_object_get(operation, "error"), "message");

    if (json_get_bool(operation, "done") && !json_has(operation, "error"))
        return true;
    if (json_has(operation, "error"))
        fail(err, ERROR_BUSY, "Google could not add your ssh key to the TPU %s: %s", cloud->name,
             cause ? cause : "it gave no reason");
    else
        fail(err, ERROR_BUSY, "Google is still adding your ssh key to the TPU %s", cloud->name);
    return error_remedy(err, "try again in a minute");
}

/* Consumes the operation. */
static bool await_operation(CloudContext *cloud, json_t *begun, Error **err)
{
    g_autoptr(json_t) operation = begun;
    const char *name = json_get_string(operation, "name");
    g_autofree char *escaped = g_uri_escape_string(name ? name : "", "/:", false);
    g_autofree char *path = g_strconcat("v2/", escaped, NULL);

    for (int looks = 1; operation && !json_get_bool(operation, "done"); looks++) {
        int64_t pause_ms = backoff_ms((Backoff){FIRST_PAUSE_MS, .max_ms = MAX_PAUSE_MS}, looks);

        /* Time must be left for the look, and for the rest of this run. */
        if (cloud_time_left_ms(cloud, G_MAXINT) < 4 * (int64_t)MAX_PAUSE_MS)
            break;
        g_usleep(pause_ms * 1000);
        json_decref(operation);
        operation = api_call(cloud, &reading_tpus, "GET", path, NULL, err);
    }
    return operation && check_operation(cloud, operation, err);
}

/* The mask replaces the whole map, so all that the node has is sent back. */
static bool add_to_node(CloudContext *cloud, const json_t *metadata, Error **err)
{
    g_autofree char *path = api_node_path(cloud, "?updateMask=metadata");
    g_autoptr(json_t) body = json_pack(
        "{s:o}", "metadata", json_is_object(metadata) ? json_deep_copy(metadata) : json_object());
    const char *others = json_get_string(metadata, KEYS);

    json_object_set_new(json_object_get(body, "metadata"), KEYS,
                        json_sprintf("%s\n%s:%s %s", others ? others : "", cloud->user,
                                     cloud->public_key, cloud->user));
    cloud->has_added_key = true;
    return await_operation(cloud, api_call(cloud, &adding_key, "PATCH", path, body, err), err);
}

static bool profile_has_key(const CloudContext *cloud, const json_t *profile)
{
    json_for_member(fingerprint, key, json_object_get(profile, "sshPublicKeys")) {
        const char *expiry = json_get_string(key, "expirationTimeUsec");

        if (comment_after(json_get_string(key, "key"), cloud->public_key) &&
            (!expiry || g_ascii_strtoll(expiry, NULL, 10) > g_get_real_time()))
            return true;
    }
    return false;
}

/* The name that was asked for, or else the primary one, or else the first. Or NULL. */
static const char *choose_user(const CloudContext *cloud, const json_t *profile)
{
    const char *chosen = NULL;

    json_for_item(account, json_object_get(profile, "posixAccounts")) {
        const char *name = json_get_string(account, "username");

        if (g_strcmp0(name, cloud->user) == 0)
            return name;
        if (!chosen || json_get_bool(account, "primary"))
            chosen = name;
    }
    return chosen;
}

static json_t *call_os_login(CloudContext *cloud, const char *ending, const json_t *body,
                             Error **err)
{
    const char *account = credentials_account(cloud, err);

    if (!account)
        return NULL;

    g_autofree char *escaped = g_uri_escape_string(account, "@", false);
    g_autofree char *path =
        g_strdup_printf("v1/users/%s%s?projectId=%s", escaped, ending, cloud->project);

    return api_call(cloud, &using_os_login, body ? "POST" : "GET", path, body, err);
}

/* An import also makes the account's POSIX user, if it has none in this project. */
static json_t *profile_with_key(CloudContext *cloud, Error **err)
{
    g_autoptr(json_t) profile = call_os_login(cloud, "/loginProfile", NULL, err);

    if (!profile || (profile_has_key(cloud, profile) && choose_user(cloud, profile)))
        return g_steal_pointer(&profile);

    g_autoptr(json_t) key = json_pack("{s:s}", "key", cloud->public_key);
    g_autoptr(json_t) reply = call_os_login(cloud, ":importSshPublicKey", key, err);

    cloud->has_added_key = true;
    return json_incref(json_has(reply, "loginProfile") ? json_object_get(reply, "loginProfile")
                                                       : reply);
}

static char *admit_by_os_login(CloudContext *cloud, Error **err)
{
    g_autoptr(json_t) profile = profile_with_key(cloud, err);
    const char *user = choose_user(cloud, profile);

    if (!profile || (user && text_matches("^\\w[\\w.-]{0,255}$", user)))
        return g_strdup(user);
    fail(err, ERROR_FORBIDDEN, "OS Login gives your account no user in the project %s",
         cloud->project);
    error_remedy(err, "see `gcloud compute os-login describe-profile --project=%s`",
                 cloud->project);
    return NULL;
}

char *login_admit(CloudContext *cloud, const json_t *node, Error **err)
{
    const json_t *own = json_object_get(node, "metadata");
    g_autoptr(json_t) common = read_project_metadata(cloud, err);

    if (!common)
        return NULL;
    blame(cloud, STEP_API, NULL);
    if (is_on(json_has(own, "enable-oslogin") ? own : common, "enable-oslogin"))
        return admit_by_os_login(cloud, err);
    if (metadata_has_key(cloud, own) ||
        (metadata_has_key(cloud, common) && !is_on(own, "block-project-ssh-keys")) ||
        add_to_node(cloud, own, err))
        return g_strdup(cloud->user);
    return NULL;
}
