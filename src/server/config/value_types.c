#include "server/config/value_types.h"

#include <string.h>

#include "base/text.h"
#include "base/yaml_json.h"
#include "job/engines.h"
#include "job/mount.h"
#include "job/node.h"
#include "job/sbatch.h"
#include "job/tpu_name.h"
#include "proto/log.h"

enum {
    MIN_WAIT_MS = 100,
    MAX_UNPLACED = 1000,
};

bool setting_read(const YamlNode *map, const char *key, SettingType *type, void *slot, Error **err)
{
    SettingValue value = {key, yaml_get(map, key)};

    return !value.node || type(&value, slot, err) || (value.node && yaml_blame(value.node, err));
}

static bool expect(const SettingValue *value, YamlKind kind, Error **err)
{
    return yaml_is(value->node, kind, value->key, err);
}

/* Returns the choice that was made, or NULL. */
static const char *choose(SettingValue *value, const char *const *choices, Error **err)
{
    if (!expect(value, YAML_SCALAR, err))
        return NULL;
    for (const char *const *choice = choices; *choice; choice++)
        if (g_ascii_strcasecmp(*choice, value->node->text) == 0)
            return *choice;
    fail(err, ERROR_INVALID, "%s cannot be '%s'", value->key, value->node->text);
    error_suggest(err, value->node->text, choices);
    return NULL;
}

bool setting_engine(SettingValue *value, void *kind, Error **err)
{
    g_auto(GStrv) names = g_new0(char *, 1);

    for (const EngineKind *const *known = engine_kinds; *known; known++)
        strv_append(&names, (*known)->name);

    const char *name = choose(value, (const char *const *)names, err);

    if (name)
        *(const EngineKind **)kind = engine_kind_find(name);
    return name != NULL;
}

bool setting_switch(SettingValue *value, void *is_on, Error **err)
{
    const char *word = choose(value, (const char *[]){"true", "false", NULL}, err);

    *(bool *)is_on = g_strcmp0(word, "true") == 0;
    return word != NULL;
}

bool setting_duration(SettingValue *value, void *ms, Error **err)
{
    return expect(value, YAML_SCALAR, err) && parse_duration(value->node->text, ms, err);
}

bool setting_wait(SettingValue *value, void *ms, Error **err)
{
    if (!setting_duration(value, ms, err))
        return false;
    if (*(int64_t *)ms >= MIN_WAIT_MS)
        return true;
    fail(err, ERROR_INVALID, "%s is too short", value->key);
    return error_remedy(err, "give at least %dms", MIN_WAIT_MS);
}

/* A bare 30 would be seconds where days were meant, and removal is for good. */
bool setting_age(SettingValue *value, void *ms, Error **err)
{
    if (!setting_wait(value, ms, err))
        return false;
    if (strpbrk(value->node->text, G_CSET_a_2_z G_CSET_A_2_Z))
        return true;
    fail(err, ERROR_INVALID, "%s needs a unit", value->key);
    return error_remedy(err, "write one such as 30d");
}

bool setting_size(SettingValue *value, void *bytes, Error **err)
{
    return expect(value, YAML_SCALAR, err) && parse_size(value->node->text, bytes, err);
}

bool setting_log_limit(SettingValue *value, void *bytes, Error **err)
{
    if (!setting_size(value, bytes, err))
        return false;
    if (*(int64_t *)bytes >= LOG_MIN_LIMIT)
        return true;
    fail(err, ERROR_INVALID, "%s is too small", value->key);
    return error_remedy(err, "give at least %dM", LOG_MIN_LIMIT >> 20);
}

static bool read_integer(SettingValue *value, int64_t max, int64_t *number, Error **err)
{
    return expect(value, YAML_SCALAR, err) && parse_integer(value->node->text, 1, max, number, err);
}

bool setting_job_count(SettingValue *value, void *count, Error **err)
{
    return read_integer(value, G_MAXINT32, count, err);
}

bool setting_max_unplaced(SettingValue *value, void *count, Error **err)
{
    return read_integer(value, MAX_UNPLACED, count, err);
}

bool setting_text(SettingValue *value, void *text, Error **err)
{
    if (!expect(value, YAML_SCALAR, err))
        return false;
    *(char **)text = *value->node->text ? g_strdup(value->node->text) : NULL;
    return true;
}

bool setting_project(SettingValue *value, void *text, Error **err)
{
    return setting_text(value, text, err) && check_project(value->node->text, err);
}

bool setting_zone(SettingValue *value, void *text, Error **err)
{
    return setting_text(value, text, err) && check_zone(value->node->text, err);
}

bool setting_tpu_name(SettingValue *value, void *text, Error **err)
{
    if (!setting_text(value, text, err))
        return false;
    if (!strchr(value->node->text, '/'))
        return check_tpu_name(value->node->text, err);
    fail(err, ERROR_INVALID, "%s takes the TPU's short name", value->key);
    return error_remedy(err, "give its project and its zone as keys of their own");
}

bool setting_connect(SettingValue *value, void *text, Error **err)
{
    static const char *const ways[] = {"external", "internal", "iap", NULL};

    return choose(value, ways, err) && setting_text(value, text, err);
}

bool setting_job_dir(SettingValue *value, void *text, Error **err)
{
    if (!setting_text(value, text, err))
        return false;
    if (is_url(value->node->text))
        return job_dir_check(value->node->text, err);
    fail(err, ERROR_INVALID, "%s must be a place that pods can mount", value->key);
    return error_remedy(err, "write gs://BUCKET/FOLDER or " CLAIM_SCHEME "CLAIM/FOLDER");
}

static bool check_absolute(const SettingValue *value, Error **err)
{
    if (*value->node->text == '/')
        return true;
    fail(err, ERROR_INVALID, "%s must be an absolute path", value->key);
    return error_remedy(err, "begin it with /");
}

bool setting_path(SettingValue *value, void *text, Error **err)
{
    return setting_text(value, text, err) && check_absolute(value, err);
}

bool setting_job_path(SettingValue *value, void *text, Error **err)
{
    return setting_text(value, text, err) &&
           (is_bucket(value->node->text) || check_absolute(value, err)) &&
           job_dir_check(value->node->text, err);
}

bool setting_own_file(SettingValue *value, void *text, Error **err)
{
    if (value->node->kind != YAML_SCALAR || !g_str_has_prefix(value->node->text, "~/"))
        return setting_path(value, text, err);
    *(char **)text = g_build_filename(g_get_home_dir(), value->node->text + 1, NULL);
    return true;
}

bool setting_address(SettingValue *value, void *text, Error **err)
{
    if (!setting_text(value, text, err))
        return false;
    if (g_regex_match_simple("^https?://[^\\s/@?#]+(/[^\\s?#]*)?$", value->node->text, 0, 0))
        return true;
    fail(err, ERROR_INVALID, "%s must be the URL of Ray's dashboard, without a password",
         value->key);
    return error_remedy(err, "write one such as http://127.0.0.1:8265");
}

/* A list of words, which may be empty, or one line of them. Anything else leaves them NULL. */
static bool read_words(SettingValue *value, GStrv *words, Error **err)
{
    const YamlNode *whole = value->node;

    if (whole->kind == YAML_SCALAR)
        g_shell_parse_argv(whole->text, NULL, words, NULL);
    for (guint i = 0; whole->kind == YAML_LIST && i < whole->items->len; i++) {
        value->node = whole->items->pdata[i];
        if (!expect(value, YAML_SCALAR, err))
            return false;
        strv_append(words, value->node->text);
    }
    value->node = whole;
    return true;
}

bool setting_sbatch_args(SettingValue *value, void *slot, Error **err)
{
    GStrv *words = slot;

    if (!read_words(value, words, err) || (!*words && !expect(value, YAML_LIST, err)))
        return false;
    for (char **word = *words; word && *word; word++)
        if (!check_sbatch_arg(*word, err))
            return false;
    return true;
}

bool setting_programs(SettingValue *value, void *slot, Error **err)
{
    GStrv *names = slot;

    if (!read_words(value, names, err) || (!*names && !expect(value, YAML_LIST, err)))
        return false;
    for (char **name = *names; name && *name; name++) {
        if (**name && !strpbrk(*name, "/,*"))
            continue;
        fail(err, ERROR_INVALID, "%s: '%s' is not the name of a program", value->key, *name);
        return error_remedy(
            err, "write a list of whole names without directories, such as [ollama, Xvnc]");
    }
    return true;
}

static bool add_host(const char *destination, GPtrArray *hosts, Error **err)
{
    g_autofree char *name = node_name_in(destination);

    if (!name) {
        fail(err, ERROR_INVALID, "hosts: '%s' is not a host", destination);
        return error_remedy(err, "write each as ws1, USER@ws1 or ssh://USER@ws1:PORT, and put any "
                                 "options for ssh into ~/.ssh/config");
    }
    if (hosts->len == POOL_MAX_NODES) {
        fail(err, ERROR_INVALID, "an ssh pool has at most %d hosts", POOL_MAX_NODES);
        return error_remedy(err, "run Slurm, Kubernetes or Ray on them, and make that the engine");
    }
    g_ptr_array_add(hosts, g_strdup(destination));
    return true;
}

static bool add_hosts(const SettingValue *value, GPtrArray *hosts, Error **err)
{
    if (!yaml_is(value->node, YAML_SCALAR, "a host", err))
        return false;

    g_auto(GStrv) words = g_strsplit_set(value->node->text, ", \t\n", -1);

    for (char **word = words; *word; word++)
        if (**word && !add_host(*word, hosts, err))
            return false;
    return true;
}

bool setting_hosts(SettingValue *value, void *slot, Error **err)
{
    const YamlNode *whole = value->node;
    g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func(g_free);

    if (whole->kind == YAML_SCALAR ? !add_hosts(value, hosts, err) : !expect(value, YAML_LIST, err))
        return false;
    for (guint i = 0; whole->kind == YAML_LIST && i < whole->items->len; i++) {
        value->node = whole->items->pdata[i];
        if (!add_hosts(value, hosts, err))
            return false;
    }
    if (hosts->len > 0) {
        g_ptr_array_add(hosts, NULL);
        *(GStrv *)slot = (GStrv)g_ptr_array_steal(hosts, NULL);
    }
    return true;
}

bool setting_command(SettingValue *value, void *slot, Error **err)
{
    GStrv *words = slot;

    if (!read_words(value, words, err))
        return false;
    if (*words && ***words)
        return true;
    fail(err, ERROR_INVALID, "%s is not a command", value->key);
    return error_remedy(err, "write a program, or a list such as [podman, --runtime, runc]");
}

/* As for a job's command, a list is exact words. */
bool setting_script(SettingValue *value, void *text, Error **err)
{
    g_auto(GStrv) words = NULL;

    if (value->node->kind != YAML_LIST)
        return setting_text(value, text, err);
    if (!setting_command(value, &words, err))
        return false;
    *(char **)text = text_quote_all((const char *const *)words);
    return true;
}

bool setting_counts(SettingValue *value, void *counts, Error **err)
{
    const YamlNode *map = value->node;

    if (!expect(value, YAML_MAP, err))
        return false;
    for (guint i = 0; i < map->keys->len; i++) {
        *value = (SettingValue){((YamlNode *)map->keys->pdata[i])->text, map->items->pdata[i]};
        if (!expect(value, YAML_SCALAR, err) ||
            !resources_parse(*(Resources **)counts, value->key, value->node->text, err))
            return false;
    }
    return true;
}

bool setting_patch(SettingValue *value, void *patch, Error **err)
{
    const YamlNode *map = g_steal_pointer(&value->node);

    if (!yaml_expect_keys(map, (const char *[]){"metadata", "spec", NULL}, value->key, err))
        return false;
    *(json_t **)patch = yaml_to_json(map);
    return true;
}
