/*
 * Questions to Google Cloud: the metadata server, and the Cloud TPU API v2. They are answered by
 * chipq-cloud, which runs in the asker's environment, so that no worker has to load libcurl.
 *
 * A TPU is described so:
 *
 *     name, project, zone
 *     id               differs for one that was deleted and made again; null if there is no node
 *     state            the API's; or its queued resource's, while there is no node
 *     condition        "ready"; "coming" if it may get there by itself; "stopped" if somebody has
 *                      stopped it; "lost" if it was preempted, or has to be made again
 *     reason           its state in words that follow "it", such as "is being created"
 *     health, type, runtime_version     or null
 *     queued_resource  the name of the one that asked for it, or null
 *     spot             true also if it is preemptible
 *     endpoints        ["10.0.0.2:8470", ...]
 */
#pragma once

#include "base/json.h"
#include "rt/subprocess.h"

typedef enum {
    /* {project, zone}, from the query, gcloud or the metadata server. It does not call the API. */
    CLOUD_LOCATE,
    /* {project, zone, tpus: [TPU...], unreachable: [ZONE...]}. The zone "-" stands for all. */
    CLOUD_LIST,
    /* A TPU, in any state. Without a name, the one that this machine is a host of. */
    CLOUD_RESOLVE,
    /* {checks}, as in job/checks.h: each step from the metadata server to any named TPU's state. */
    CLOUD_DOCTOR,
    /*
     * On a TPU VM {name, type, worker, peers: [ADDRESS...], project, zone}; elsewhere {}. What the
     * metadata server does not say is null, but the type is always there.
     */
    CLOUD_HOST,
    /*
     * A TPU, in any state. If it is ready, any key in the query is added to those that may log in,
     * and it also has:
     *
     *     user       the login's name, if a key was given
     *     is_new_key whether it had to be added, so that the hosts may not know of it yet
     *     workers    [{address, external, instance, keys: ["TYPE BASE64"...]}...], by number. All
     *                but the first member may be null or empty
     *     digest     differs once a host has another key or address; null while a key is unknown
     *     keyless    the error that has kept the instances and the keys from being read, or null
     *     is_near    whether this machine is a VM of Google's
     */
    CLOUD_ADMIT,
} CloudVerb;

/*
 * cloud_ask() runs this, which prints the answer or else an error, and exits with 0 either way:
 *
 *     chipq-cloud VERB [--name=NAME] [--project=PROJECT] [--zone=ZONE] [--cache=DIRECTORY]
 *                      [--user=NAME] [--key=KEY]
 */
static const char *const cloud_verb_names[] = {
    [CLOUD_LOCATE] = "locate", [CLOUD_LIST] = "list", [CLOUD_RESOLVE] = "resolve",
    [CLOUD_DOCTOR] = "doctor", [CLOUD_HOST] = "host", [CLOUD_ADMIT] = "admit",
};

/* Any pointer but env may be NULL. */
typedef struct {
    const char *name;
    const char *project;
    const char *zone;
    char **env;            /* for credentials, gcloud, GCE_METADATA_HOST and proxies */
    const char *cache_dir; /* where a token may be kept for the next question */
    const char *user;      /* for CLOUD_ADMIT: the name to log in with, unless OS Login gives one */
    const char *key;       /* and the public key, as "TYPE BASE64" */
    const char *directory; /* where a relative path in env starts */
    int cancel_fd;         /* as for a Tool */
} CloudQuery;

/*
 * Blocks, for a bounded time. An error names the real cause, and has a remedy. It is ERROR_BUSY if
 * waiting can help, and ERROR_NOT_FOUND only if the zone has no TPU of that name.
 */
json_t *cloud_ask(CloudVerb verb, const CloudQuery *query, Error **err);

/* The same in two halves, which do not block. The second is for when the child has ended. */
bool cloud_ask_begin(Subprocess *child, CloudVerb verb, const CloudQuery *query, Error **err);
json_t *cloud_ask_finish(const Subprocess *child, Error **err);
