#include "cloud/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void credentials_clear(Credentials *credentials)
{
    g_free(credentials->origin);
    g_free(credentials->account);
    g_free(credentials->quota_project);
    g_free(credentials->token);
    *credentials = (Credentials){0};
}

void cloud_context_clear(CloudContext *cloud)
{
    g_free(cloud->name);
    g_free(cloud->project);
    g_free(cloud->zone);
    g_free(cloud->cache_dir);
    g_free(cloud->user);
    g_free(cloud->public_key);
    free(cloud->metadata_host);
    g_clear_pointer(&cloud->metadata_error, error_free);
    credentials_clear(&cloud->credentials);
    g_free(cloud->api_root);
    g_free(cloud->evidence);
}

bool blame(CloudContext *cloud, LookupStep step, const char *evidence)
{
    g_free(cloud->evidence);
    cloud->evidence = g_strdup(evidence);
    cloud->blamed = step;
    return false;
}

int64_t cloud_time_left_ms(const CloudContext *cloud, int64_t wanted_ms)
{
    int64_t left_ms = (cloud->deadline_us - g_get_monotonic_time()) / 1000;

    return CLAMP(left_ms, 1, wanted_ms);
}

const char *last_part(const char *path)
{
    const char *slash = path ? strrchr(path, '/') : NULL;

    return slash ? slash + 1 : path;
}

char *abridged(const char *text, size_t limit)
{
    g_autofree char *line = text ? text_printable(text) : NULL;

    if (!line || strlen(line) <= limit)
        return g_steal_pointer(&line);

    const char *end = g_utf8_find_prev_char(line, line + limit - 2);

    return g_strdup_printf("%.*s...", (int)(end - line), line);
}
