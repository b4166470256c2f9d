#include "cloud/credentials.h"
#include "cloud/gcloud.h"
#include "cloud/http.h"
#include "cloud/location.h"
#include "cloud/lookup.h"
#include "cloud/vm.h"
#include "cloud/workers.h"
#include "cluster/parsers.h"

static const char *rest;
static size_t rest_size;

/* These take the place of cloud/http.c, so that nothing is sent. */
NetResponse *http_send(const CloudContext *cloud G_GNUC_UNUSED,
                       const NetRequest *request G_GNUC_UNUSED, Error **err)
{
    g_autoptr(GString) part = fuzz_next_part(&rest, &rest_size);
    const char *body = part ? strchr(part->str, '{') : NULL;

    if (!part) {
        fail(err, ERROR_BUSY, "no answer came");
        return NULL;
    }

    NetResponse reply = {(int)strtol(part->str, NULL, 10),
                         .json = body ? json_loads(body, 0, NULL) : NULL};

    return g_memdup2(&reply, sizeof reply);
}

bool reply_is_transient(const NetResponse *reply)
{
    return reply->status == 429 || reply->status >= 500;
}

void form_add(GString *form G_GNUC_UNUSED, const char *name G_GNUC_UNUSED,
              const char *value G_GNUC_UNUSED)
{
}

/* And these of what looks around this machine. The context has it all from the start. */
bool credentials_find(CloudContext *cloud G_GNUC_UNUSED, bool afresh G_GNUC_UNUSED,
                      Error **err G_GNUC_UNUSED)
{
    return true;
}

bool credentials_advise(const CloudContext *cloud G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    return false;
}

char *gcloud_property(const char *section G_GNUC_UNUSED, const char *key G_GNUC_UNUSED)
{
    return g_strdup("https://google.invalid");
}

const char *credentials_account(CloudContext *cloud G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    return "ada@example.com";
}

bool location_find(CloudContext *cloud G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    return true;
}

bool location_lacks_zone(CloudContext *cloud G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

bool location_use_own_tpu(CloudContext *cloud G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

json_t *vm_account(CloudContext *cloud G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

bool vm_lacks_scope(CloudContext *cloud G_GNUC_UNUSED, const json_t *account G_GNUC_UNUSED,
                    Error **err G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

void read_tpus(const char *input, size_t size)
{
    Error *err = NULL;
    g_auto(CloudContext) cloud = {
        .name = g_strdup("tpu"),
        .project = g_strdup("project"),
        .zone = g_strdup("us-a"),
        .user = g_strdup("ada"),
        .public_key = g_strdup("ssh-ed25519 AAAA"),
        .credentials = {SOURCE_FILE, g_strdup("a file"), .token = g_strdup("secret")}};

    rest = input;
    rest_size = size;

    /* That begins with a look-up. */
    g_autoptr(json_t) tpu = workers_admit(&cloud, &err);

    fuzz_accepted(tpu, &err);
}
