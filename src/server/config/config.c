#include "server/config/config.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "server/config/value_types.h"

#define LOCAL_NAME "local"

enum {
    DEFAULT_QUEUE_LIMIT = 1000 * 1000,
    DEFAULT_GATHER_MS = 5 * 60 * 1000,
    DEFAULT_LEASE_MS = 60 * 1000,
    DEFAULT_PLACEMENT_MS = 2 * 60 * 1000,
    DEFAULT_LINGER_MS = 30 * 1000,
    DEFAULT_KEEP_RESULTS_MS = 7 * 24 * 60 * 60 * 1000,
    DEFAULT_TPU_POLL_MS = 5000,
    DEFAULT_MIN_RUN_MS = 5 * 60 * 1000,
    DEFAULT_OUTSIDER_WAIT_MS = 60 * 1000,
    DEFAULT_SNAPSHOT_GIB = 10,
    DEFAULT_LOG_GIB = 4,
};

/* A local one with the defaults. */
static PoolConfig *add_pool(Config *config, const char *name)
{
    PoolConfig *pool = g_new(PoolConfig, 1);

    *pool = (PoolConfig){
        .name = g_strdup(name),
        .engine = &engine_local,
        .settings = {.gather_ms = DEFAULT_GATHER_MS,
                     .lease_ms = DEFAULT_LEASE_MS,
                     .cgroups = true,
                     .snapshot_limit = (int64_t)DEFAULT_SNAPSHOT_GIB << 30,
                     .log_limit = (int64_t)DEFAULT_LOG_GIB << 30,
                     .cluster = {.placement_ms = DEFAULT_PLACEMENT_MS,
                                 .linger_ms = DEFAULT_LINGER_MS,
                                 .keep_results_ms = DEFAULT_KEEP_RESULTS_MS},
                     .cloud.poll_ms = DEFAULT_TPU_POLL_MS},
        .min_run_ms = DEFAULT_MIN_RUN_MS,
        .outsider_wait_ms = DEFAULT_OUTSIDER_WAIT_MS,
        .counts = resources_new(),
        .fairness.user_cap = resources_new(),
    };
    g_ptr_array_add(config->pools, pool);
    return pool;
}

static void pool_free(void *data)
{
    PoolConfig *pool = data;

    g_free(pool->name);
    pool_settings_clear(&pool->settings);
    resources_free(pool->counts);
    resources_free(pool->fairness.user_cap);
    g_free(pool->job_dir);
    g_strfreev(pool->ignored_processes);
    g_free(pool);
}

static Config *config_new_empty(void)
{
    Config *config = g_new(Config, 1);

    *config = (Config){.pools = g_ptr_array_new_with_free_func(pool_free),
                       .queue_limit = DEFAULT_QUEUE_LIMIT};
    return config;
}

Config *config_new(void)
{
    Config *config = config_new_empty();

    config->default_pool = config->local = add_pool(config, LOCAL_NAME);
    return config;
}

void config_free(Config *config)
{
    g_ptr_array_unref(config->pools);
    g_strfreev(config->administrators);
    g_free(config);
}

const PoolConfig *config_find_pool(const Config *config, const char *name, Error **err)
{
    g_auto(GStrv) names = NULL;

    for (guint i = 0; i < config->pools->len; i++) {
        const PoolConfig *pool = config->pools->pdata[i];

        if (g_str_equal(name, pool->name))
            return pool;
        strv_append(&names, pool->name);
    }
    fail(err, ERROR_INVALID, "there is no pool called '%s'", name);
    error_suggest(err, name, (const char *const *)names);
    if (config->pools->len == 1 && !text_nearest(name, (const char *const *)names))
        error_remedy(err, "use the pool local, or add this one under `pools` in the configuration, "
                          "whose path `chipq server status` shows");
    return NULL;
}

#define AT(member) offsetof(PoolConfig, member)

/* A new key of a pool is a row here. */
static const struct Setting {
    const char *key;
    const EngineKind *engine; /* NULL for all */
    SettingType *read;
    size_t offset;
} settings[] = {
    {"engine", NULL, setting_engine, AT(engine)},
    {"gather_timeout", NULL, setting_wait, AT(settings.gather_ms)},
    {"lease", NULL, setting_wait, AT(settings.lease_ms)},
    {"min_run", NULL, setting_duration, AT(min_run_ms)},
    {"log_limit", NULL, setting_log_limit, AT(settings.log_limit)},
    {"project", NULL, setting_project, AT(settings.cloud.project)},
    {"zone", NULL, setting_zone, AT(settings.cloud.zone)},
    {"recover", NULL, setting_script, AT(settings.cloud.recover)},
    {"tpu_poll", NULL, setting_wait, AT(settings.cloud.poll_ms)},

    {"resources", &engine_local, setting_counts, AT(counts)},
    {"user_cap", &engine_local, setting_counts, AT(fairness.user_cap)},
    {"take_turns", &engine_local, setting_switch, AT(fairness.take_turns)},
    {"backfill", &engine_local, setting_switch, AT(fairness.backfill)},
    {"ignore_processes", &engine_local, setting_programs, AT(ignored_processes)},
    {"outsider_wait", &engine_local, setting_duration, AT(outsider_wait_ms)},
    {"cgroups", &engine_local, setting_switch, AT(settings.cgroups)},
    {"container_runtime", &engine_local, setting_command, AT(settings.container_runtime)},
    {"snapshot_limit", &engine_local, setting_size, AT(settings.snapshot_limit)},

    {"context", &engine_kubernetes, setting_text, AT(settings.cluster.context)},
    {"namespace", &engine_kubernetes, setting_text, AT(settings.cluster.namespace)},
    {"kubectl", &engine_kubernetes, setting_command, AT(settings.cluster.kubectl)},
    {"job_dir", &engine_kubernetes, setting_job_dir, AT(job_dir)},
    {"service_account", &engine_kubernetes, setting_text, AT(settings.cluster.service_account)},
    {"kueue_queue", &engine_kubernetes, setting_text, AT(settings.cluster.kueue_queue)},
    {"slice_label", &engine_kubernetes, setting_text, AT(settings.cluster.slice_label)},
    {"pod_patch", &engine_kubernetes, setting_patch, AT(settings.cluster.pod_patch)},
    {"max_unplaced", &engine_kubernetes, setting_max_unplaced, AT(max_unplaced)},
    {"placement_timeout", &engine_kubernetes, setting_wait, AT(settings.cluster.placement_ms)},
    {"results_limit", &engine_kubernetes, setting_size, AT(settings.cluster.results_limit)},
    {"keep_results", &engine_kubernetes, setting_age, AT(settings.cluster.keep_results_ms)},
    {"linger", &engine_kubernetes, setting_wait, AT(settings.cluster.linger_ms)},

    {"partition", &engine_slurm, setting_text, AT(settings.cluster.partition)},
    {"account", &engine_slurm, setting_text, AT(settings.cluster.account)},
    {"qos", &engine_slurm, setting_text, AT(settings.cluster.qos)},
    {"constraint", &engine_slurm, setting_text, AT(settings.cluster.constraint)},
    {"sbatch_args", &engine_slurm, setting_sbatch_args, AT(settings.cluster.sbatch_args)},
    {"scratch_dir", &engine_slurm, setting_path, AT(settings.cluster.scratch_dir)},
    {"container_runtime", &engine_slurm, setting_command, AT(settings.container_runtime)},
    {"job_dir", &engine_slurm, setting_job_path, AT(job_dir)},
    {"max_unplaced", &engine_slurm, setting_max_unplaced, AT(max_unplaced)},

    {"address", &engine_ray, setting_address, AT(settings.cluster.address)},
    {"token_file", &engine_ray, setting_own_file, AT(settings.cluster.token_file)},
    {"tpu_name", &engine_ray, setting_tpu_name, AT(settings.cluster.tpu_name)},
    {"python", &engine_ray, setting_text, AT(settings.cluster.python)},
    {"results_limit", &engine_ray, setting_size, AT(settings.cluster.results_limit)},
    {"keep_results", &engine_ray, setting_age, AT(settings.cluster.keep_results_ms)},
    {"scratch_dir", &engine_ray, setting_path, AT(settings.cluster.scratch_dir)},
    {"container_runtime", &engine_ray, setting_command, AT(settings.container_runtime)},
    {"job_dir", &engine_ray, setting_job_path, AT(job_dir)},
    {"max_unplaced", &engine_ray, setting_max_unplaced, AT(max_unplaced)},

    {"hosts", &engine_ssh, setting_hosts, AT(settings.cluster.hosts)},
    {"tpu_name", &engine_ssh, setting_tpu_name, AT(settings.cluster.tpu_name)},
    {"connect", &engine_ssh, setting_connect, AT(settings.cluster.connect)},
    {"resources", &engine_ssh, setting_counts, AT(counts)},
    {"ignore_processes", &engine_ssh, setting_programs, AT(ignored_processes)},
    {"outsider_wait", &engine_ssh, setting_duration, AT(outsider_wait_ms)},
    {"results_limit", &engine_ssh, setting_size, AT(settings.cluster.results_limit)},
    {"keep_results", &engine_ssh, setting_age, AT(settings.cluster.keep_results_ms)},
    {"scratch_dir", &engine_ssh, setting_path, AT(settings.cluster.scratch_dir)},
    {"container_runtime", &engine_ssh, setting_command, AT(settings.container_runtime)},
    {"job_dir", &engine_ssh, setting_job_path, AT(job_dir)},
};

static bool applies(const struct Setting *setting, const EngineKind *engine)
{
    return !setting->engine || setting->engine == engine;
}

static bool check_keys(const YamlNode *map, const EngineKind *engine, Error **err)
{
    g_autofree char *what =
        g_strdup_printf("%s %s pool", engine == &engine_ssh ? "an" : "a", engine->name);
    g_auto(GStrv) keys = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (applies(&settings[i], engine))
            strv_append(&keys, settings[i].key);
    return yaml_expect_keys(map, (const char *const *)keys, what, err);
}

static bool read_pool_settings(const YamlNode *map, PoolConfig *pool, Error **err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const struct Setting *setting = &settings[i];

        if (applies(setting, pool->engine) &&
            !setting_read(map, setting->key, setting->read, (char *)pool + setting->offset, err))
            return false;
        /* The engine comes first, and decides which other keys there may be. */
        if (i == 0 && !check_keys(map, pool->engine, err))
            return false;
        if (i == 0 && pool->engine->lease_ms)
            pool->settings.lease_ms = pool->engine->lease_ms;
    }
    /* Without a queue of the cluster's, small jobs would starve a gang that waits beside them. */
    if (!pool->max_unplaced)
        pool->max_unplaced = pool->engine->has_queue || pool->settings.cluster.kueue_queue
                                 ? pool->engine->window
                                 : 1;
    return true;
}

static bool check_remote_name(const char *name, Error **err)
{
    size_t len = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.");

    if (len > 0 && len <= MAX_REMOTE_POOL_NAME && !name[len])
        return true;
    fail(err, ERROR_INVALID, "'%s' cannot name a pool", name);
    return error_remedy(err, "use up to %d letters, digits and _-.", MAX_REMOTE_POOL_NAME);
}

/* Adds it to the table of pools by machine. Two entries would give out one machine twice. */
static bool claim_machine(GHashTable *owners, const PoolConfig *pool, const char *name, Error **err)
{
    g_autofree char *key = g_ascii_strdown(name, -1);
    const PoolConfig *owner = g_hash_table_lookup(owners, key);

    if (!owner)
        return g_hash_table_insert(owners, g_steal_pointer(&key), (void *)pool);
    if (owner == pool)
        fail(err, ERROR_INVALID, "the pool %s has %s twice", pool->name, name);
    else
        fail(err, ERROR_INVALID, "the pools %s and %s both have %s", owner->name, pool->name, name);
    return error_remedy(err, "list it once%s",
                        pool->settings.cluster.hosts
                            ? "; if these are two machines, give each a Host in ~/.ssh/config"
                            : "");
}

static bool claim_machines(GHashTable *owners, const PoolConfig *pool, Error **err)
{
    const PoolSettings *own = &pool->settings;

    for (char **host = own->cluster.hosts; host && *host; host++) {
        g_autofree char *name = node_name_in(*host);

        if (!claim_machine(owners, pool, name, err))
            return false;
    }
    if (!own->cluster.tpu_name)
        return true;

    g_autofree char *tpu =
        g_strdup_printf("the TPU %s%s%s%s%s", own->cluster.tpu_name, own->cloud.zone ? " in " : "",
                        own->cloud.zone ? own->cloud.zone : "", own->cloud.project ? " of " : "",
                        own->cloud.project ? own->cloud.project : "");

    return claim_machine(owners, pool, tpu, err);
}

static bool check_has_machines(const PoolConfig *pool, Error **err)
{
    const ClusterSettings *cluster = &pool->settings.cluster;

    if (!cluster->hosts != !cluster->tpu_name)
        return true;
    if (!cluster->hosts) {
        fail(err, ERROR_INVALID, "the pool %s has no hosts", pool->name);
        return error_remedy(err, "add `hosts: [ws1, ws2]`, or for a TPU slice `tpu_name: NAME`");
    }
    fail(err, ERROR_INVALID, "the pool %s has both hosts and tpu_name", pool->name);
    return error_remedy(err, "keep one; with tpu_name, the hosts come from Google");
}

/* The pools are in the order of the map. */
static bool check_ssh_pools(const YamlNode *map, const Config *config, Error **err)
{
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < config->pools->len; i++) {
        const PoolConfig *pool = config->pools->pdata[i];

        if (pool->engine->has_nodes &&
            !(check_has_machines(pool, err) && claim_machines(owners, pool, err)))
            return yaml_blame(map->keys->pdata[i], err);
    }
    return true;
}

static bool read_pool(const YamlNode *name, const YamlNode *map, Config *config, Error **err)
{
    PoolConfig *pool = add_pool(config, name->text);

    if (!read_pool_settings(map, pool, err))
        return false;
    if (pool->engine->is_remote)
        return check_remote_name(pool->name, err) || yaml_blame(name, err);
    if (!config->local) {
        config->local = pool;
        return true;
    }
    fail(err, ERROR_INVALID, "a second local pool would give out this machine twice");
    error_remedy(err, "give '%s' another engine, or check its indentation", name->text);
    return yaml_blame(name, err);
}

static bool read_pools(const YamlNode *map, Config *config, Error **err)
{
    if (map && !yaml_expect(map, YAML_MAP, "pools", err))
        return false;
    for (guint i = 0; map && i < map->keys->len; i++)
        if (!read_pool(map->keys->pdata[i], map->items->pdata[i], config, err))
            return false;
    if (!config->local && yaml_get(map, LOCAL_NAME)) {
        fail(err, ERROR_INVALID, "'" LOCAL_NAME "' is the name of this machine's pool");
        error_remedy(err, "give the cluster's pool another name");
        return yaml_blame(yaml_get(map, LOCAL_NAME), err);
    }
    if (!config->local)
        config->local = add_pool(config, LOCAL_NAME);
    return !map || check_ssh_pools(map, config, err);
}

static bool read_administrators(const YamlNode *list, Config *config, Error **err)
{
    if (list && list->kind == YAML_SCALAR)
        strv_append(&config->administrators, list->text);
    else if (list && !yaml_expect(list, YAML_LIST, "administrators", err))
        return false;
    for (guint i = 0; list && list->kind == YAML_LIST && i < list->items->len; i++) {
        const YamlNode *name = list->items->pdata[i];

        if (!yaml_expect(name, YAML_SCALAR, "an administrator", err))
            return false;
        strv_append(&config->administrators, name->text);
    }
    return true;
}

static bool read_retention(const YamlNode *map, RetentionConfig *retention, Error **err)
{
    static const char *const keys[] = {"age", "count", "purge", NULL};

    return !map || (yaml_expect_keys(map, keys, "retention", err) &&
                    setting_read(map, "age", setting_age, &retention->age_ms, err) &&
                    setting_read(map, "count", setting_job_count, &retention->count, err) &&
                    setting_read(map, "purge", setting_switch, &retention->purges, err));
}

static bool read_root(const YamlNode *root, Config *config, Error **err)
{
    const YamlNode *chosen = yaml_get(root, "default_pool");

    if (!yaml_expect_keys(root,
                          (const char *[]){"administrators", "default_pool", "pools", "queue_limit",
                                           "retention", NULL},
                          "the configuration", err) ||
        !read_administrators(yaml_get(root, "administrators"), config, err) ||
        !setting_read(root, "queue_limit", setting_job_count, &config->queue_limit, err) ||
        !read_retention(yaml_get(root, "retention"), &config->retention, err) ||
        !read_pools(yaml_get(root, "pools"), config, err) ||
        (chosen && !yaml_expect(chosen, YAML_SCALAR, "default_pool", err)))
        return false;
    config->default_pool = chosen ? config_find_pool(config, chosen->text, err) : config->local;
    return config->default_pool || yaml_blame(chosen, err);
}

Config *config_load(const char *path, Error **err)
{
    if (access(path, F_OK) < 0 && errno == ENOENT)
        return config_new();

    g_autoptr(Config) config = config_new_empty();
    g_autoptr(YamlFile) file = yaml_file_load(path, err);

    if (file && read_root(file->root, config, err))
        return g_steal_pointer(&config);
    if (err)
        (*err)->code = ERROR_BAD_CONFIG;
    return NULL;
}
