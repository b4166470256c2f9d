/* Finds out whose file it is, and reads one of chipq's own. */
#include "job/file/job_file.h"

#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/grid.h"
#include "job/import/importer.h"
#include "job/import/xla_dist/xla_dist.h"
#include "job/mount.h"
#include "job/sweep_slips.h"

enum {
    MAX_TELLING_KEYS = 64 /* that are looked at to tell whose file it is */
};

/* In a list, a word such as null or ~ is meant as it was typed. */
static bool is_word(Draft *draft, const YamlNode *node, const char *list)
{
    g_autofree char *what = g_strdup_printf("an item of %s", list);

    return (node->kind == YAML_NULL && *node->text) || draft_expect(draft, node, YAML_SCALAR, what);
}

static GStrv read_words(Draft *draft, const YamlNode *list, const char *name)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    for (guint i = 0; i < list->items->len; i++) {
        const YamlNode *item = list->items->pdata[i];

        if (is_word(draft, item, name))
            g_strv_builder_add(words, item->text);
    }
    return g_strv_builder_end(words);
}

static void read_single(Draft *draft, const char *name, const YamlNode *value)
{
    if (draft_expect(draft, value, YAML_SCALAR, name))
        draft_set(draft, value, name, "%s", value->text);
}

static const char *switch_text(const char *text)
{
    g_autofree char *word = g_ascii_strdown(text, -1);

    if (g_strv_contains((const char *[]){"true", "yes", "y", "on", NULL}, word))
        return "true";
    return g_strv_contains((const char *[]){"false", "no", "n", "off", NULL}, word) ? "false"
                                                                                    : text;
}

/* The value as the field's flag would have it. */
static char *flag_text(const Field *field, const YamlNode *value)
{
    if (field->type == &type_text || field->type == &type_path)
        return g_strdup(value->text);
    if (field->type == &type_switch)
        return g_strdup(switch_text(value->text));

    /* Programs write 2 as 2.0, and 16000000000 as 1.6e+10. */
    g_autoptr(json_t) number =
        value->is_plain ? json_loads(value->text, JSON_DECODE_ANY, NULL) : NULL;

    return json_is_real(number) ? g_strdup_printf("%.15g", json_real_value(number))
                                : g_strdup(value->text);
}

static void read_list(Draft *draft, const char *name, const YamlNode *value)
{
    if (value->kind == YAML_SCALAR) {
        read_single(draft, name, value);
    } else if (draft_expect(draft, value, YAML_LIST, name)) {
        for (guint i = 0; i < value->items->len; i++) {
            const YamlNode *item = value->items->pdata[i];

            if (is_word(draft, item, name))
                draft_set(draft, item, name, "%s", item->text);
        }
    }
}

static void read_lines(Draft *draft, const char *name, const YamlNode *value)
{
    if (value->kind != YAML_LIST) {
        read_single(draft, name, value);
        return;
    }

    g_auto(GStrv) lines = read_words(draft, value, name);
    g_autofree char *script = g_strjoinv("\n", lines);

    if (*script)
        draft_set(draft, value, name, "%s", script);
}

static bool is_name(Draft *draft, const YamlNode *key, const char *map)
{
    if (!strchr(key->text, '='))
        return true;
    draft_refuse(draft, key, "write NAME: VALUE", "%s: a name cannot have = in it", map);
    return false;
}

static void read_pairs(Draft *draft, const char *name, const YamlNode *map)
{
    if (map->kind != YAML_MAP) {
        read_list(draft, name, map);
        return;
    }
    for (guint i = 0; i < map->keys->len; i++) {
        const YamlNode *key = map->keys->pdata[i];
        const YamlNode *value = map->items->pdata[i];

        if (!is_name(draft, key, name))
            continue;
        if (value->kind == YAML_NULL && g_str_equal(name, "env"))
            draft_set(draft, key, name, "%s", key->text);
        else if (draft_expect(draft, value, YAML_SCALAR, key->text))
            draft_set(draft, key, name, "%s=%s", key->text, value->text);
    }
}

static void read_typed_axis(Draft *draft, const YamlNode *at, const char *item)
{
    g_autoptr(Error) error = NULL;

    if (check_axis(item, NULL) && !sweep_check_spelling(item, &error))
        draft_refuse(draft, at, error->remedy, "sweep: %s", error->message);
    else
        draft_set(draft, at, "sweep", "%s", item);
}

static void read_axis(Draft *draft, const YamlNode *key, const YamlNode *value)
{
    if (value->kind == YAML_SCALAR) {
        g_autofree char *item = g_strconcat(key->text, "=", value->text, NULL);

        read_typed_axis(draft, key, item);
    } else if (value->kind == YAML_LIST && value->items->len == 0) {
        draft_refuse(draft, value, "give it some, or leave it out", "sweep: %s has no values",
                     key->text);
    } else if (draft_expect(draft, value, YAML_LIST, key->text)) {
        g_auto(GStrv) values = read_words(draft, value, key->text);
        g_autofree char *item = axis_format(key->text, (const char *const *)values);

        if (values[0])
            draft_set(draft, key, "sweep", "%s", item);
    }
}

static void read_sweep(Draft *draft, const char *name, const YamlNode *value)
{
    if (value->kind != YAML_LIST && value->kind != YAML_MAP &&
        draft_expect(draft, value, YAML_SCALAR, name))
        read_typed_axis(draft, value, value->text);
    for (guint i = 0; i < value->items->len; i++) {
        if (value->kind == YAML_LIST)
            read_sweep(draft, name, value->items->pdata[i]);
        else if (is_name(draft, value->keys->pdata[i], name))
            read_axis(draft, value->keys->pdata[i], value->items->pdata[i]);
    }
}

static void read_field(Draft *draft, const Field *field, const YamlNode *value)
{
    g_autofree char *text = value->kind == YAML_SCALAR ? flag_text(field, value) : NULL;
    g_autoptr(Error) error = NULL;

    if (value->kind == YAML_LIST && value->items->len == 0 && field->type->clear &&
        (field->type->shape == JSON_ARRAY || field->type == &type_script))
        draft_set_empty(draft, field->name);
    else if (g_str_equal(field->name, "sweep"))
        read_sweep(draft, field->name, value);
    else if (field->type->shape == JSON_OBJECT)
        read_pairs(draft, field->name, value);
    else if (field->type->shape == JSON_ARRAY)
        read_list(draft, field->name, value);
    else if (field->type == &type_script)
        read_lines(draft, field->name, value);
    else if (draft_expect(draft, value, YAML_SCALAR, field->name))
        draft_set(draft, value, field->name, "%s", text);
    if (g_str_equal(field->name, "job_dir") && value->kind == YAML_SCALAR &&
        !job_dir_check_expanded(value->text, &error))
        draft_refuse(draft, value, error->remedy, "job_dir: %s", error->message);
    draft_accept(draft, value);
}

static void read_command(Draft *draft, const YamlNode *root)
{
    const YamlNode *command = draft_take_any(draft, root, "command");
    const YamlNode *shell = yaml_get(root, "shell");

    if (!command ||
        (command->kind == YAML_MAP && !draft_expect(draft, command, YAML_SCALAR, "command")))
        return;

    bool is_script = command->kind == YAML_SCALAR;
    g_auto(GStrv) words = read_words(draft, command, "command");
    g_autofree char *script = is_script ? g_strdup(command->text) : g_strjoinv(" ", words);

    if (is_script && shell && !draft_spec(draft)->shell)
        draft_refuse(draft, shell, "leave out shell, or make the command a list of words",
                     "shell must be true for a command that is a string");
    /* The options of an xla_dist that will not be run must not become the job's. */
    else if (draft_has_flag(draft, "command"))
        draft_set_words(draft, (const char *[]){NULL});
    else if (is_script || draft_spec(draft)->shell)
        xla_dist_set_script(draft, command, script);
    else
        xla_dist_set_words(draft, command, (const char *const *)words);
}

/* Such keys hold anchors, or tell an editor of the schema. */
static void pass_over_extensions(Draft *draft, const YamlNode *root)
{
    for (guint i = 0; i < root->keys->len; i++) {
        const char *key = ((const YamlNode *)root->keys->pdata[i])->text;

        if (g_str_has_prefix(key, "x-") || *key == '.' || g_str_equal(key, "$schema"))
            draft_pass_over(draft, root, key);
    }
}

/* Files that are easily taken for a job's, and that no importer reads. The first that fits counts.
 */
static const struct {
    const char *keys; /* a pattern for a KEY=VALUE at the top that no job file has */
    const char *kind;
    const char *remedy;
} foreign_files[] = {
    {"^type=(task|service|dev-environment|fleet|volume|gateway)$", "a dstack configuration",
     "write it as a job file: `commands` becomes `command`, the `gpu` of `resources` becomes "
     "`gpus`, `nodes` becomes `hosts`, and `name`, `image` and `env` stay"},
    {"^(env_vars|pip|uv|conda|py_modules|py_executable|excludes|image_uri)=",
     "a runtime environment of Ray's",
     "give it to `ray job submit --runtime-env FILE`, which can submit to chipq; or say the same "
     "with --working-dir, --env, --conda-env and --setup"},
    {"^(num_nodes|file_mounts)=", "a SkyPilot task",
     "write it as a job file: `run` becomes `command`, `accelerators` becomes `gpus`, `num_nodes` "
     "becomes `hosts`, and `envs` becomes `env`"},
    {"^services=", "a Docker Compose file",
     "write one service as a job file: `volumes` becomes `mount`, `environment` becomes `env`, and "
     "`image` and `command` stay"},
    {"^(dependencies|channels)=", "a conda environment",
     "create it with `conda env create -f FILE`, and name it with --conda-env"},
};

static bool has_key_like(const YamlNode *map, const char *pattern)
{
    for (guint i = 0; i < MIN(map->keys->len, MAX_TELLING_KEYS); i++) {
        const YamlNode *key = map->keys->pdata[i];
        const YamlNode *value = map->items->pdata[i];
        g_autofree char *pair = g_strconcat(key->text, "=", value->text, NULL);

        if (text_matches(pattern, pair))
            return true;
    }
    return false;
}

/* With a command or a count of devices, it is a job file that has a stray key. */
static bool refuse_foreign(Draft *draft, const YamlNode *root)
{
    if (yaml_get(root, "command") || yaml_get(root, "gpus"))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(foreign_files); i++) {
        if (has_key_like(root, foreign_files[i].keys)) {
            draft_refuse(draft, NULL, foreign_files[i].remedy, "%s is %s, and not a job file",
                         root->file, foreign_files[i].kind);
            draft_accept(draft, root);
            return true;
        }
    }
    return false;
}

static void read_native(Draft *draft, const GPtrArray *documents)
{
    const YamlNode *root = draft_only_document(draft, documents);

    if (!draft_expect(draft, root, YAML_MAP, "a job file") || refuse_foreign(draft, root))
        return;
    for (const Field *field = job_fields; field->name; field++) {
        const YamlNode *value = draft_take_any(draft, root, field->name);

        if (value)
            read_field(draft, field, value);
    }
    read_command(draft, root);
    pass_over_extensions(draft, root);
}

static const Importer *const importers[] = {&import_kubernetes, &import_polyaxon, &import_gcloud};

static const Importer *recognise(const GPtrArray *documents)
{
    for (size_t i = 0; i < G_N_ELEMENTS(importers); i++)
        if (importers[i]->recognises(documents))
            return importers[i];
    return NULL;
}

static void refuse_duplicates(Draft *draft, const YamlFile *file)
{
    for (guint i = 0; i < file->duplicates->len; i++) {
        const YamlNode *key = file->duplicates->pdata[i];

        draft_refuse(draft, key, "keep one of them", "'%s' is given twice", key->text);
    }
}

static void read_with(Draft *draft, const YamlFile *file, const Importer *importer)
{
    const GPtrArray *documents = file->documents;

    refuse_duplicates(draft, file);
    (importer ? importer->read : read_native)(draft, documents);
    for (guint i = 0; i < documents->len; i++)
        draft_refuse_rest(draft, documents->pdata[i]);
}

void job_file_read_own(Draft *draft, const YamlFile *file)
{
    read_with(draft, file, NULL);
}

void job_file_read(Draft *draft, const YamlFile *file)
{
    const GPtrArray *documents = file->documents;

    if (documents->len == 0) {
        draft_refuse(draft, NULL, "describe the job in it, as in: command: python train.py",
                     "%s is empty", file->path);
        return;
    }
    read_with(draft, file, recognise(documents));
}
