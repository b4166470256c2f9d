/* Having a worker find out what a job would meet. Nothing is stored, and no id is taken. */
#include <stdio.h>

#include "job/checks.h"
#include "job/fields.h"
#include "job/places.h"
#include "server/api/handlers.h"
#include "server/api/submission.h"
#include "server/api/upload.h"
#include "server/services/device_monitor.h"
#include "server/services/trash.h"

/* The server's own checks come last. */
static json_t *on_examined(Call *call, json_t *reply, Error **err G_GNUC_UNUSED)
{
    if (json_has(call->saved, "snapshot"))
        trash_snapshot(call->server, call_user(call), json_get_string(call->saved, "snapshot"));
    json_array_extend(json_object_get(reply, "checks"), json_object_get(call->saved, "checks"));
    return json_incref(reply);
}

static json_t *list_own_checks(const Call *call, const JobSubmission *submission, bool is_machine)
{
    const Server *server = call->server;
    g_autoptr(json_t) warnings = submission_warnings(call, submission, true);
    json_t *checks = json_array();

    if (server->trouble)
        checks_add_error(checks, "queue", "the server cannot start jobs just now", server->trouble);
    json_for_item(warning, warnings)
        checks_add(checks, "submission", STATUS_WARNING, "%s", json_string_value(warning));
    for (guint i = 0; is_machine && i < server->config->pools->len; i++) {
        const PoolConfig *pool = server->config->pools->pdata[i];

        if (pool != server->config->local)
            check_set_remedy(checks_add(checks, "pool", STATUS_UNCHECKED,
                                        "%s is not on this machine", pool->name),
                             "chipq doctor --pool %s", pool->name);
    }
    return checks;
}

/* One that no job has gets a new key, so that it is this request's alone to read and to delete. */
static bool claim_snapshot(Server *server, char **key, Error **err)
{
    if (!*key || server->home->shared_dir || !store_is_snapshot_unused(server->store, *key))
        return true;

    g_autofree char *unique = g_uuid_string_random();
    g_autofree char *from = place_of_snapshot(server->home->state_dir, *key);

    g_free(*key);
    *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, unique, -1);

    g_autofree char *to = place_of_snapshot(server->home->state_dir, *key);

    return rename(from, to) == 0 || fail_errno(err, "cannot rename %s", from);
}

static void ask_worker(const Call *call, JobSubmission *submission, Error **err)
{
    Server *server = call->server;
    const json_t *body = call->request->body;
    bool is_machine = json_get_bool(body, "machine");
    const GPtrArray *nodes = g_hash_table_lookup(server->nodes, submission->pool->name);

    if (!submission_check_snapshot(server, submission, err) ||
        !claim_snapshot(server, &submission->origin->snapshot, err))
        return;

    json_t *saved =
        json_pack("{s:o, s:s?}", "checks", list_own_checks(call, submission, is_machine),
                  "snapshot", submission->origin->snapshot);
    g_auto(JobTask) task = submission_task(server, submission, TASK_DOCTOR, 0);
    g_autoptr(json_t) question = json_pack("{s:b, s:b, s:o}", "machine", is_machine,
                                           "lacks_command", json_get_bool(body, "lacks_command"),
                                           "inventory", inventory_to_json(server->inventory));

    json_object_set_new(json_object_get(question, "inventory"), "problems",
                        monitor_problems(call->api->services.monitor));
    if (nodes)
        json_object_set_new(question, "nodes", nodes_to_json(nodes));
    task.question = question;
    if (!call_ask_worker(call, &task, NULL, on_examined, saved, err) && task.origin->snapshot)
        trash_snapshot(server, call_user(call), task.origin->snapshot);
}

/* The machine is the local pool's, whichever is the default. */
static bool admit(const Call *call, JobSubmission *submission, Error **err)
{
    const json_t *body = call->request->body;
    Spec *spec = submission->spec = spec_from_json(json_object_get(body, "spec"), err);

    if (!spec || !server_reload_config(call->server, err))
        return false;
    if (json_get_bool(body, "machine") && !spec->pool)
        spec->pool = g_strdup(call->server->config->local->name);

    const Config *config = call->server->config;
    const PoolConfig *pool =
        spec->pool ? config_find_pool(config, spec->pool, NULL) : config->default_pool;

    if (pool && pool->engine->has_nodes && !call->nodes_scanned) {
        call_again_after_node_scan(call, pool, false);
        return false;
    }
    return submission_admit(call, submission, err);
}

static json_t *refuse(const Call *call, const Error *refusal)
{
    upload_discard(call);
    return json_pack("{s:o}", "refusal", json_from_error(refusal));
}

json_t *api_doctor(Call *call, Error **err)
{
    g_auto(JobSubmission) submission = {0};
    g_autoptr(Error) refusal = NULL;

    /* Who holds a device must be known as of now. */
    if (!call->scanned) {
        monitor_reopen(call->api->services.monitor);
        return call_again_after_host_scan(call);
    }
    if (!admit(call, &submission, &refusal))
        return refusal ? refuse(call, refusal) : NULL;
    if (submission_wants_copy(call, &submission))
        return json_pack("{s:b}", "wants_copy", true);
    ask_worker(call, &submission, err);
    return NULL;
}
