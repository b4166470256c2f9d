#include "cloud/workers.h"

#include "base/text.h"
#include "cloud/api.h"
#include "cloud/login.h"
#include "cloud/lookup.h"

/* A host writes its own guest attributes, and they end up in known_hosts and a ProxyCommand. */
#define KEY_TYPE "^(ssh-(ed25519|rsa)|ecdsa-sha2-nistp[0-9]{3})$"
#define KEY_VALUE "^[A-Za-z0-9+/]{1,4096}={0,2}$"
#define INSTANCE "^[a-z][a-z0-9.-]{0,252}$"

static const char *address_in(const json_t *object, const char *member)
{
    const char *address = json_get_string(object, member);

    return address && g_hostname_is_ip_address(address) ? address : NULL;
}

static void add_attribute(json_t *worker, const json_t *item)
{
    const char *key = json_get_string(item, "key");
    const char *value = json_get_string(item, "value");

    if (!key || !value)
        return;
    if (g_str_equal(key, "hostname") && text_matches(INSTANCE, value))
        json_object_set_new(worker, "instance", json_string(value));
    if (text_matches(KEY_TYPE, key) && text_matches(KEY_VALUE, value))
        json_array_append_new(json_object_get(worker, "keys"), json_sprintf("%s %s", key, value));
}

static json_t *describe_worker(const json_t *endpoint, const json_t *attributes)
{
    json_t *worker = json_pack(
        "{s:s?, s:s?, s:n, s:[]}", "address", address_in(endpoint, "ipAddress"), "external",
        address_in(json_object_get(endpoint, "accessConfig"), "externalIp"), "instance", "keys");

    json_for_item(item, json_object_get(json_object_get(attributes, "queryValue"), "items"))
        add_attribute(worker, item);
    return worker;
}

/* Only its place in the list says whose an entry is, so a list with gaps says nothing. */
static json_t *read_attributes(CloudContext *cloud, size_t workers, Error **err)
{
    g_autofree char *path = api_node_path(cloud, ":getGuestAttributes");
    g_autoptr(json_t) all = json_pack("{s:[s]}", "workerIds", "");
    g_autoptr(json_t) reply = api_call(cloud, &reading_tpus, "POST", path, all, err);
    json_t *list = json_object_get(reply, "guestAttributes");

    if (json_array_size(list) == workers)
        return json_incref(list);
    if (reply)
        fail(err, ERROR_BUSY, "only %zu of its %zu hosts have published theirs",
             json_array_size(list), workers);
    else if (cloud->evidence)
        error_context(err, "%s", cloud->evidence);
    return NULL;
}

static json_t *describe_failure(const Error *error)
{
    g_autofree char *message = abridged(error->message, MAX_MESSAGE);

    return json_from_error(&(Error){error->code, message, NULL, NULL});
}

/* A host publishes its keys one by one, so only that of one type counts. */
static const char *main_key(const json_t *worker)
{
    json_for_item(key, json_object_get(worker, "keys"))
        if (g_str_has_prefix(json_string_value(key), "ssh-ed25519 "))
            return json_string_value(key);
    return NULL;
}

static json_t *digest_of(const json_t *workers)
{
    g_autoptr(GString) all = g_string_new(NULL);

    json_for_item(worker, workers) {
        const char *external = json_get_string(worker, "external");

        if (!main_key(worker))
            return json_null();
        g_string_append_printf(all, "%s %s\n", external ? external : "", main_key(worker));
    }

    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, all->str, -1);

    return json_sprintf("%.16s", digest);
}

static bool add_workers(CloudContext *cloud, const json_t *node, json_t *tpu, Error **err)
{
    g_autoptr(json_t) endpoints = node_workers(node);
    g_autoptr(Error) keyless = NULL;
    size_t count = json_array_size(endpoints);

    if (count != json_array_size(json_object_get(tpu, "endpoints"))) {
        fail(err, ERROR_BUSY, "some hosts of the TPU %s have no address yet", cloud->name);
        return error_remedy(err, "try again in a minute");
    }

    g_autoptr(json_t) attributes = read_attributes(cloud, count, &keyless);
    json_t *workers = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            workers, describe_worker(json_array_get(endpoints, i), json_array_get(attributes, i)));
    json_object_set_new(tpu, "workers", workers);
    json_object_set_new(tpu, "digest", digest_of(workers));
    json_object_set_new(tpu, "keyless", keyless ? describe_failure(keyless) : json_null());
    return true;
}

json_t *workers_admit(CloudContext *cloud, Error **err)
{
    g_autoptr(json_t) node = NULL;
    g_autoptr(json_t) tpu = lookup_node(cloud, &node, err);

    if (!tpu || !tpu_is(tpu, "condition", "ready"))
        return g_steal_pointer(&tpu);
    /* Without the node, its metadata is not known, and an update would wipe that out. */
    if (!node) {
        fail(err, ERROR_BUSY, "the TPU %s has only just been made", cloud->name);
        error_remedy(err, "try again");
        return NULL;
    }

    bool has_login = cloud->user && cloud->public_key;
    g_autofree char *user = has_login ? login_admit(cloud, node, err) : NULL;

    if ((has_login && !user) || !add_workers(cloud, node, tpu, err))
        return NULL;
    json_object_set_new(tpu, "user", json_text(user));
    json_object_set_new(tpu, "is_new_key", json_boolean(cloud->has_added_key));
    json_object_set_new(tpu, "is_near", json_boolean(cloud->metadata_host));
    return g_steal_pointer(&tpu);
}
