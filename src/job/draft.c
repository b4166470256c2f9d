#include "job/draft.h"

#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/flags.h"

enum {
    /* With more than this, it is the wrong file. */
    MAX_MISTAKES = 100,
    MAX_CHOICES = 24, /* that a remedy lists */
};

typedef enum {
    KEY_UNKNOWN,
    KEY_OPEN, /* what is in it is still to be looked at */
    KEY_DONE,
} KeyState;

/* A note or a mistake. */
typedef struct {
    size_t line; /* 0 if it has no place */
    size_t column;
    char *text; /* starts with the place */
    char *remedy;
} Diagnostic;

struct Draft {
    Spec *spec;
    char *directory;
    json_t *flags;
    json_t *given;
    bool is_over_job;
    bool has_applied_flags;
    GPtrArray *notes;
    GPtrArray *mistakes;
    GHashTable *said;     /* their texts: an alias has its node read more than once */
    GHashTable *asked;    /* by map, a table of KeyState by key */
    GHashTable *accepted; /* nodes */
};

static void diagnostic_free(void *data)
{
    Diagnostic *diagnostic = data;

    g_free(diagnostic->text);
    g_free(diagnostic->remedy);
    g_free(diagnostic);
}

static Draft *create(Spec *base, const char *directory, const json_t *flags)
{
    Draft *draft = g_new(Draft, 1);

    *draft = (Draft){
        .spec = base,
        .directory = g_strdup(directory),
        .flags = json_incref((json_t *)flags),
        .given = json_object(),
        .notes = g_ptr_array_new_with_free_func(diagnostic_free),
        .mistakes = g_ptr_array_new_with_free_func(diagnostic_free),
        .said = g_hash_table_new(g_str_hash, g_str_equal),
        .asked = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref),
        .accepted = g_hash_table_new(NULL, NULL),
    };
    return draft;
}

Draft *draft_new(const char *directory, const json_t *flags)
{
    return create(spec_new(), directory, flags);
}

Draft *draft_new_over(Spec *base, const char *directory, const json_t *flags)
{
    Draft *draft = create(base, directory, flags);

    draft->is_over_job = true;
    return draft;
}

void draft_free(Draft *draft)
{
    g_clear_pointer(&draft->spec, spec_free);
    g_free(draft->directory);
    json_decref(draft->flags);
    json_decref(draft->given);
    g_ptr_array_unref(draft->notes);
    g_ptr_array_unref(draft->mistakes);
    g_hash_table_unref(draft->said);
    g_hash_table_unref(draft->asked);
    g_hash_table_unref(draft->accepted);
    g_free(draft);
}

const Spec *draft_spec(const Draft *draft)
{
    return draft->spec;
}

bool draft_has_flag(const Draft *draft, const char *field)
{
    return json_has(draft->flags, field);
}

bool draft_flags_choose_tpu(const Draft *draft)
{
    return draft_has_flag(draft, "tpu") || draft_has_flag(draft, "tpus") ||
           draft_has_flag(draft, "tpu_name");
}

GStrv draft_flag_values(const Draft *draft, const char *field)
{
    return json_dup_bytes_list(json_object_get(draft->flags, field));
}

bool draft_flag_sets_variable(const Draft *draft, const char *name)
{
    return flags_set_variable(draft->flags, name);
}

const json_t *draft_given(const Draft *draft)
{
    return draft->given;
}

void draft_set_empty(Draft *draft, const char *field)
{
    json_object_set_new(draft->given, field, json_true());
}

const char *draft_directory(const Draft *draft)
{
    return draft->directory;
}

static void add_diagnostic(Draft *draft, GPtrArray *list, const YamlNode *at, const char *text,
                           const char *remedy)
{
    g_autofree char *placed =
        at ? g_strdup_printf("%s:%zu:%zu: %s", at->file, at->line, at->column, text)
           : g_strdup(text);

    if (g_hash_table_contains(draft->said, placed))
        return;

    Diagnostic *diagnostic = g_new(Diagnostic, 1);

    *diagnostic = (Diagnostic){at ? at->line : 0, at ? at->column : 0, g_steal_pointer(&placed),
                               g_strdup(remedy)};
    g_hash_table_add(draft->said, diagnostic->text);
    g_ptr_array_add(list, diagnostic);
}

void draft_note(Draft *draft, const YamlNode *at, const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);

    add_diagnostic(draft, draft->notes, at, text, NULL);
}

void draft_refuse(Draft *draft, const YamlNode *at, const char *remedy, const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);

    add_diagnostic(draft, draft->mistakes, at, text, remedy);
}

void draft_set(Draft *draft, const YamlNode *at, const char *name, const char *format, ...)
{
    g_autofree char *text = FORMATTED(format);
    g_autoptr(Error) error = NULL;
    const Field *field = field_find(name, NULL);

    g_assert(field);
    json_object_set_new(draft->given, name, json_true());
    /* A type that is no more is just what --tpu is given for. */
    if (!field->type->parse(field, draft->spec, text, &error) &&
        !(g_str_equal(name, "tpu") && draft_has_flag(draft, name)))
        draft_refuse(draft, at, error->remedy, "%s: %s", name, error->message);
}

void draft_set_words(Draft *draft, const char *const *words)
{
    GStrv command = g_strdupv((char **)words);

    g_strfreev(draft->spec->command);
    draft->spec->command = command;
    draft->spec->shell = false;
    json_object_set_new(draft->given, "command", json_true());
}

void draft_presume(Draft *draft, const char *image, bool shell)
{
    draft->spec->container.image = g_strdup(image);
    draft->spec->shell = shell;
}

void draft_presume_command(Draft *draft, const Spec *defaults)
{
    g_strfreev(draft->spec->command);
    draft->spec->command = g_strdupv(defaults->command);
    draft->spec->shell |= defaults->shell;
}

void draft_set_script(Draft *draft, const char *script)
{
    draft_set_words(draft, (const char *[]){script, NULL});
    draft->spec->shell = true;
}

static void mark(Draft *draft, const YamlNode *map, const char *key, KeyState state)
{
    GHashTable *keys = g_hash_table_lookup(draft->asked, map);

    if (!keys) {
        keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_insert(draft->asked, (void *)map, keys);
    }
    if (GPOINTER_TO_UINT(g_hash_table_lookup(keys, key)) < state)
        g_hash_table_insert(keys, g_strdup(key), GUINT_TO_POINTER(state));
}

const YamlNode *draft_take_any(Draft *draft, const YamlNode *map, const char *key)
{
    if (map)
        mark(draft, map, key, KEY_OPEN);
    return yaml_get(map, key);
}

bool draft_expect(Draft *draft, const YamlNode *node, YamlKind kind, const char *what)
{
    g_autoptr(Error) error = NULL;

    if (yaml_is(node, kind, what, &error))
        return true;
    draft_refuse(draft, node, error->remedy, "%s", error->message);
    draft_accept(draft, node);
    return false;
}

const YamlNode *draft_take(Draft *draft, const YamlNode *map, const char *key, YamlKind kind)
{
    const YamlNode *value = draft_take_any(draft, map, key);

    return value && draft_expect(draft, value, kind, key) ? value : NULL;
}

void draft_pass_over(Draft *draft, const YamlNode *map, const char *key)
{
    if (map)
        mark(draft, map, key, KEY_DONE);
}

void draft_ignore(Draft *draft, const YamlNode *map, const char *key, const char *why)
{
    draft_pass_over(draft, map, key);
    if (yaml_get(map, key))
        draft_note(draft, yaml_key(map, key), "%s has no effect: %s", key, why);
}

void draft_accept(Draft *draft, const YamlNode *node)
{
    g_hash_table_add(draft->accepted, (void *)node);
}

const YamlNode *draft_only_document(Draft *draft, const GPtrArray *documents)
{
    for (guint i = 1; i < documents->len; i++) {
        draft_refuse(draft, documents->pdata[i], "give each job a file of its own",
                     "a second document starts here");
        draft_accept(draft, documents->pdata[i]);
    }
    return documents->pdata[0];
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static void refuse_key(Draft *draft, const YamlNode *key, GHashTable *asked)
{
    guint count = 0;
    g_autofree const char **names =
        asked ? (const char **)g_hash_table_get_keys_as_array(asked, &count)
              : g_new0(const char *, 1);

    qsort(names, count, sizeof *names, compare_names);

    const char *nearest = text_nearest(key->text, names);
    g_autofree char *all = g_strjoinv(", ", (char **)names);
    g_autofree char *remedy = NULL;

    if (nearest)
        remedy = g_strdup_printf("did you mean %s?", nearest);
    else if (count > 0 && count <= MAX_CHOICES)
        remedy = g_strdup_printf("leave it out, or use one of: %s", all);
    else
        remedy = g_strdup("leave it out, or check its spelling and indentation");
    draft_refuse(draft, key, remedy, "unknown key '%s'", key->text);
}

void draft_refuse_rest(Draft *draft, const YamlNode *root)
{
    if (!root || g_hash_table_contains(draft->accepted, root))
        return;

    GHashTable *asked = g_hash_table_lookup(draft->asked, root);

    for (guint i = 0; i < root->items->len && draft->mistakes->len <= MAX_MISTAKES; i++) {
        const YamlNode *key = root->kind == YAML_MAP ? root->keys->pdata[i] : NULL;
        KeyState state = !key    ? KEY_OPEN
                         : asked ? GPOINTER_TO_UINT(g_hash_table_lookup(asked, key->text))
                                 : KEY_UNKNOWN;

        if (state == KEY_UNKNOWN)
            refuse_key(draft, key, asked);
        else if (state == KEY_OPEN)
            draft_refuse_rest(draft, root->items->pdata[i]);
    }
}

static int compare_places(const void *a, const void *b)
{
    const Diagnostic *one = *(Diagnostic *const *)a;
    const Diagnostic *other = *(Diagnostic *const *)b;

    if (one->line != other->line)
        return one->line < other->line ? -1 : 1;
    return (one->column > other->column) - (one->column < other->column);
}

GStrv draft_notes(const Draft *draft)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();

    g_ptr_array_sort(draft->notes, compare_places);
    for (guint i = 0; i < draft->notes->len; i++)
        g_strv_builder_add(lines, ((Diagnostic *)draft->notes->pdata[i])->text);
    return g_strv_builder_end(lines);
}

void draft_apply_flags(Draft *draft)
{
    g_autoptr(Error) error = NULL;

    if (!draft->has_applied_flags &&
        !(draft->is_over_job ? flags_apply_adding_secrets : flags_apply)(draft->flags, draft->spec,
                                                                         &error))
        draft_refuse(draft, NULL, error->remedy, "%s", error->message);
    draft->has_applied_flags = true;
}

Spec *draft_finish(Draft *draft, Error **err)
{
    GPtrArray *mistakes = draft->mistakes;

    draft_apply_flags(draft);
    g_ptr_array_sort(mistakes, compare_places);
    for (guint i = 0; err && i < MIN(mistakes->len, MAX_MISTAKES); i++, err = &(*err)->next) {
        const Diagnostic *mistake = mistakes->pdata[i];

        fail(err, ERROR_INVALID, "%s", mistake->text);
        (*err)->remedy = g_strdup(mistake->remedy);
    }
    if (mistakes->len > MAX_MISTAKES) {
        fail(err, ERROR_INVALID, "only the first %d mistakes are shown", MAX_MISTAKES);
        error_remedy(err, "check that it is the right file");
    }
    return mistakes->len == 0 ? g_steal_pointer(&draft->spec) : NULL;
}
