#include "server/core/server.h"

#include "base/text.h"
#include "job/fields.h"

typedef struct {
    ServerListener *listener;
    void *data;
} Subscription;

void server_init(Server *server)
{
    *server = (Server){
        .listeners = g_array_new(false, false, sizeof(Subscription)),
        .inventory = inventory_new(),
        .named_tpus = json_object(),
        .nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                       (GDestroyNotify)g_ptr_array_unref),
        .staged = g_hash_table_new(g_int64_hash, g_int64_equal),
        .refusals =
            g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, (GDestroyNotify)error_free),
        .users = g_hash_table_new(g_int_hash, g_int_equal),
        .checkers = g_ptr_array_new(),
    };
}

void server_listen(Server *server, ServerListener *listener, void *data)
{
    g_array_append_vals(server->listeners, &(Subscription){listener, data}, 1);
}

void server_announce(const Server *server, ServerEvent event, int64_t job_id)
{
    for (guint i = 0; i < server->listeners->len; i++) {
        const Subscription *each = &g_array_index(server->listeners, Subscription, i);

        each->listener(each->data, event, job_id);
    }
}

bool server_reload_config(Server *server, Error **err)
{
    Config *config = config_load(server->home->config_file, err);

    if (!config)
        return false;
    g_clear_pointer(&server->config, config_free);
    server->config = config;
    server->unconfigured = false;
    server_announce(server, SERVER_CONFIG_RELOADED, 0);
    return true;
}

const PoolConfig *pools_of_job(const Config *config, const Job *job)
{
    const char *name = pool_of_need(job->need);
    const PoolConfig *pool = name ? config_find_pool(config, name, NULL) : config->local;

    return name && pool == config->local ? NULL : pool;
}

bool pools_has_files_here(const Config *config, const Job *job)
{
    const PoolConfig *pool = pools_of_job(config, job);

    return pool && (!pool->engine->is_remote || pool->engine->shares_files);
}

const CloudSettings *pools_cloud(const Config *config, const Job *job)
{
    const PoolConfig *pool = job ? pools_of_job(config, job) : NULL;

    return &(pool ? pool : config->local)->settings.cloud;
}

static bool change_count(Resources *counts, const char *name, const json_t *value, Error **err)
{
    g_autofree char *text = field_text_from_json(value);

    if (!text)
        return fail(err, ERROR_INVALID, "expected a number or a string");
    if (!g_str_equal(text, "auto"))
        return resources_parse(counts, name, text, err);
    resources_remove(counts, name);
    return true;
}

Resources *server_parse_counts(const Server *server, const json_t *changes, Error **err)
{
    g_autoptr(Resources) counts = resources_copy(server->flag_counts);

    json_for_member(name, value, changes) {
        if (!change_count(counts, name, value, err)) {
            error_context(err, "--resource %s", name);
            return NULL;
        }
    }
    return g_steal_pointer(&counts);
}

bool server_set_counts(Server *server, const Resources *counts, Error **err)
{
    store_begin(server->store);
    store_save_counts(server->store, counts);
    if (!store_commit(server->store, err))
        return false;
    resources_free(server->flag_counts);
    server->flag_counts = resources_copy(counts);
    return true;
}

unsigned server_file_limit(void)
{
    return (unsigned)MIN(sysconf(_SC_OPEN_MAX), G_MAXINT);
}

void server_log(const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);
    g_autofree char *line = text_printable(text);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format_iso8601(now);

    g_printerr("%s %s\n", time, line);
}
