/* The tree is built from libyaml's events: its own loader accepts duplicate keys and cycles. */
#include "base/yaml.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <yaml.h>

#include "base/json.h"
#include "base/text.h"

typedef struct {
    YamlFile *file;
    const GString *text;
    yaml_parser_t parser;
    yaml_event_t event;
    GHashTable *anchors;
    bool is_strict; /* one document, and no duplicates */
} Loader;

/* The descriptor is -1, with errno set, if the file could not be opened. */
GString *yaml_read_open(int fd, const char *path, Error **err)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (fd >= 0)
        errno = 0;
    while (fd >= 0 && text->len <= YAML_MAX_SIZE && text_read_more(fd, text))
        continue;
    if (errno == ENOENT) {
        fail_errno(err, "cannot read %s", path);
        error_remedy(err, "check its name, and which directory you are in");
    } else if (errno != 0) {
        fail_errno(err, "cannot read %s", path);
    } else if (text->len > YAML_MAX_SIZE) {
        fail(err, ERROR_TOO_LARGE, "%s is larger than 1 MiB", path);
        error_remedy(err, "check that it is the right file");
    } else {
        return g_steal_pointer(&text);
    }
    return NULL;
}

/*
 * Text that is pasted from a web page has no-break spaces where YAML needs plain ones: in the
 * indentation, and after a dash or a key. Within a value they are the user's, and stay.
 */
static void mend_spaces(GString *text)
{
    enum {
        INDENT,
        KEY,
        GAP,
        VALUE
    } place = INDENT;
    size_t len = 0;

    for (const char *at = text->str; at < text->str + text->len; at++) {
        bool is_no_break = place != KEY && place != VALUE && at[0] == '\xc2' && at[1] == '\xa0';
        char next = *at;

        if (is_no_break) {
            next = ' ';
            at++;
        }
        if (next == '\n')
            place = INDENT;
        else if (place == KEY && next == ':')
            place = GAP;
        else if (place == KEY || (place == INDENT && next != ' ' && next != '-'))
            place = g_ascii_isalnum(next) || strchr("_-./", next) ? KEY : VALUE;
        else if (place == GAP && next != ' ')
            place = VALUE;
        text->str[len++] = next;
    }
    g_string_truncate(text, len);
}

static gboolean join_pair(const GMatchInfo *match, GString *out, void *data G_GNUC_UNUSED)
{
    g_auto(GStrv) parts = g_match_info_fetch_all(match);

    if (parts[1])
        g_string_append_printf(out, "\\U%08lx",
                               0x10000 + (strtoul(parts[1], NULL, 16) & 0x3ff) * 0x400 +
                                   (strtoul(parts[2], NULL, 16) & 0x3ff));
    else
        g_string_append(out, parts[0]);
    return false;
}

/* JSON is YAML but for this: it escapes a character such as an emoji as two halves. */
static void join_surrogates(GString *text)
{
    const char *start = text->str + (g_str_has_prefix(text->str, "\ufeff") ? 3 : 0);
    g_autoptr(json_t) json = strcasestr(start, "\\ud") ? json_loads(start, 0, NULL) : NULL;

    if (!json)
        return;

    g_autoptr(GRegex) escape =
        g_regex_new("\\\\u(d[89ab]..)\\\\u(....)|\\\\.", G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autofree char *joined =
        g_regex_replace_eval(escape, text->str, -1, 0, 0, join_pair, NULL, NULL);

    g_string_assign(text, joined);
}

/* What to do about a syntax error in that line, counted from 0. */
static const char *syntax_remedy(const GString *text, size_t line)
{
    static const char *const slips[][2] = {
        {"^ *\t", "indent with spaces: that line has a tab"},
        {"^\\s*```", "remove the lines of ``` around the file"},
        {"(: |- |\\[|, )\\{\\{", "put quotes around a value that starts with {{"},
        {"^[ -]*[\\w-]+: [^\"'{[].*: ", "put quotes around a value that has a colon and a space"},
    };
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", (int)line + 2);

    for (size_t i = 0; line < g_strv_length(lines) && i < G_N_ELEMENTS(slips); i++)
        if (g_regex_match_simple(slips[i][0], lines[line], G_REGEX_RAW, 0))
            return slips[i][1];
    /* YAML takes it for text, and stumbles only later. */
    if (g_regex_match_simple("^\\s*// ", text->str, G_REGEX_RAW | G_REGEX_MULTILINE, 0))
        return "start a comment with #, not with //";
    return "mend the YAML there: check brackets and quotes, and indent with spaces";
}

static void node_free(void *data)
{
    YamlNode *node = data;

    g_free(node->text);
    g_ptr_array_unref(node->keys);
    g_ptr_array_unref(node->items);
    g_free(node);
}

void yaml_file_free(YamlFile *file)
{
    g_ptr_array_unref(file->nodes);
    g_ptr_array_unref(file->documents);
    g_ptr_array_unref(file->duplicates);
    g_free(file->path);
    g_free(file);
}

bool yaml_blame(const YamlNode *node, Error **err)
{
    return error_context(err, "%s:%zu:%zu", node->file, node->line, node->column);
}

static YamlNode *node_new(Loader *loader, YamlKind kind, yaml_mark_t mark)
{
    YamlNode *node = g_new(YamlNode, 1);

    *node = (YamlNode){.kind = kind,
                       .file = loader->file->path,
                       .line = mark.line + 1,
                       .column = mark.column + 1,
                       .keys = g_ptr_array_new(),
                       .items = g_ptr_array_new(),
                       .weight = 1};
    g_ptr_array_add(loader->file->nodes, node);
    return node;
}

static bool refuse(const YamlNode *node, Error **err, const char *problem, const char *remedy)
{
    fail(err, ERROR_INVALID, "%s", problem);
    error_remedy(err, "%s", remedy);
    return yaml_blame(node, err);
}

static bool refuse_syntax(Loader *loader, Error **err)
{
    const yaml_parser_t *parser = &loader->parser;

    if (parser->error == YAML_READER_ERROR) {
        fail(err, ERROR_INVALID, "%s: byte %zu: %s", loader->file->path, parser->problem_offset,
             parser->problem);
        return error_remedy(err, "save the file as UTF-8 text");
    }
    if (parser->context)
        fail(err, ERROR_INVALID, "%s (%s from line %zu)", parser->problem, parser->context,
             parser->context_mark.line + 1);
    else
        fail(err, ERROR_INVALID, "%s", parser->problem);
    error_remedy(err, "%s", syntax_remedy(loader->text, parser->problem_mark.line));
    return yaml_blame(node_new(loader, YAML_NULL, parser->problem_mark), err);
}

static bool advance(Loader *loader, Error **err)
{
    yaml_event_delete(&loader->event);
    return yaml_parser_parse(&loader->parser, &loader->event) || refuse_syntax(loader, err);
}

static bool is_merge_key(const YamlNode *key)
{
    return key->is_plain && g_str_equal(key->text, "<<");
}

static bool merge(YamlNode *map, const YamlNode *source, GHashTable *seen, Error **err)
{
    if (!yaml_expect(source, YAML_MAP, "what << merges", err))
        return false;
    for (guint i = 0; i < source->keys->len; i++) {
        YamlNode *key = source->keys->pdata[i];

        if (g_hash_table_add(seen, key->text)) {
            g_ptr_array_add(map->keys, key);
            g_ptr_array_add(map->items, source->items->pdata[i]);
        }
    }
    return true;
}

/* Sorts a map's children, which alternate, into keys and values. */
static bool pair_up(Loader *loader, YamlNode *map, Error **err)
{
    g_autoptr(GPtrArray) children = g_steal_pointer(&map->items);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    const YamlNode *merged = NULL;

    map->items = g_ptr_array_new();
    for (guint i = 0; i < children->len; i += 2) {
        YamlNode *key = children->pdata[i];

        if (key->kind == YAML_MAP)
            return refuse(map, err, "YAML takes {{ for the start of a mapping",
                          "put quotes around a value that starts with {{");
        if (!yaml_expect(key, YAML_SCALAR, "a key", err))
            return false;
        if (!g_hash_table_add(seen, key->text)) {
            g_autofree char *problem = g_strdup_printf("'%s' is given twice", key->text);

            if (loader->is_strict)
                return refuse(key, err, problem, "keep one of them");
            g_ptr_array_add(loader->file->duplicates, key);
        } else if (is_merge_key(key)) {
            merged = children->pdata[i + 1];
        } else {
            g_ptr_array_add(map->keys, key);
            g_ptr_array_add(map->items, children->pdata[i + 1]);
        }
    }
    if (merged && merged->kind != YAML_LIST)
        return merge(map, merged, seen, err);
    for (guint i = 0; merged && i < merged->items->len; i++)
        if (!merge(map, merged->items->pdata[i], seen, err))
            return false;
    return true;
}

static bool add_weight(YamlNode *whole, const YamlNode *part, Error **err)
{
    whole->weight += part->weight;
    whole->size += part->size;
    if (whole->weight > YAML_MAX_NODES)
        return refuse(whole, err, "too many values", "use at most 100000, counting aliases");
    return whole->size <= YAML_MAX_EXPANDED ||
           refuse(whole, err, "too much text", "use at most 8 MiB, counting aliases");
}

static YamlNode *read_node(Loader *loader, int depth, Error **err);

static bool read_children(Loader *loader, YamlNode *node, int depth, Error **err)
{
    if (depth >= YAML_MAX_DEPTH)
        return refuse(node, err, "nested too deeply", "use at most 32 levels");
    while (advance(loader, err)) {
        if (loader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (loader->event.type == YAML_MAPPING_END_EVENT)
            return pair_up(loader, node, err);

        YamlNode *child = read_node(loader, depth + 1, err);

        if (!child)
            return false;
        g_ptr_array_add(node->items, child);
        if (!add_weight(node, child, err))
            return false;
    }
    return false;
}

static YamlNode *read_scalar(Loader *loader, Error **err)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const yaml_event_t *event = &loader->event;
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    bool is_null = event->data.scalar.plain_implicit && g_strv_contains(nulls, text);
    YamlNode *node = node_new(loader, is_null ? YAML_NULL : YAML_SCALAR, event->start_mark);

    node->text = g_strdup(text);
    node->is_plain = event->data.scalar.plain_implicit;
    node->size = event->data.scalar.length;
    if (strlen(text) < node->size)
        refuse(node, err, "this value has a NUL in it", "remove the \\0");
    else if (!loader->is_strict && tag && tag[0] == '!' && tag[1])
        refuse(node, err, "chipq knows no YAML tags",
               "put quotes around a value that starts with !");
    else
        return node;
    return NULL;
}

static YamlNode *read_alias(Loader *loader, Error **err)
{
    YamlNode *node = g_hash_table_lookup(loader->anchors, loader->event.data.alias.anchor);

    if (!node)
        refuse(node_new(loader, YAML_NULL, loader->event.start_mark), err,
               "this alias names no anchor", "define the &anchor in full before its *alias");
    return node;
}

static YamlNode *read_node(Loader *loader, int depth, Error **err)
{
    const yaml_event_t *event = &loader->event;
    g_autofree char *anchor = NULL;
    YamlNode *node;

    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(loader, err);
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = g_strdup((char *)event->data.scalar.anchor);
        if (!(node = read_scalar(loader, err)))
            return NULL;
    } else {
        bool is_map = event->type == YAML_MAPPING_START_EVENT;

        anchor = g_strdup((char *)(is_map ? event->data.mapping_start.anchor
                                          : event->data.sequence_start.anchor));
        node = node_new(loader, is_map ? YAML_MAP : YAML_LIST, event->start_mark);
        if (!read_children(loader, node, depth, err))
            return NULL;
    }
    /* An anchor counts only once its node is complete, so there can be no cycle. */
    if (anchor)
        g_hash_table_insert(loader->anchors, g_steal_pointer(&anchor), node);
    return node;
}

static bool read_stream(Loader *loader, Error **err)
{
    YamlFile *file = loader->file;
    YamlNode *all = node_new(loader, YAML_NULL, (yaml_mark_t){0});

    all->weight = 0;
    file->root = all;
    while (advance(loader, err)) {
        if (loader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (loader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        const YamlNode *root = advance(loader, err) ? read_node(loader, 0, err) : NULL;

        if (!root || !add_weight(all, root, err))
            return false;
        if (root->kind == YAML_NULL)
            continue;
        if (loader->is_strict && file->documents->len > 0)
            return refuse(root, err, "a second document starts here", "remove the --- before it");
        g_ptr_array_add(file->documents, (void *)root);
        file->root = file->documents->pdata[0];
    }
    return false;
}

static YamlFile *parse(GString *text, const char *path, bool is_strict, Error **err)
{
    mend_spaces(text);
    join_surrogates(text);

    g_autoptr(YamlFile) file = g_new0(YamlFile, 1);
    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Loader loader = {.file = file, .text = text, .anchors = anchors, .is_strict = is_strict};

    file->path = g_strdup(path);
    file->documents = g_ptr_array_new();
    file->duplicates = g_ptr_array_new();
    file->nodes = g_ptr_array_new_with_free_func(node_free);
    yaml_parser_initialize(&loader.parser);
    yaml_parser_set_input_string(&loader.parser, (unsigned char *)text->str, text->len);

    bool loaded = read_stream(&loader, err);

    yaml_event_delete(&loader.event);
    yaml_parser_delete(&loader.parser);
    return loaded ? g_steal_pointer(&file) : NULL;
}

YamlFile *yaml_file_load(const char *path, Error **err)
{
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    g_autoptr(GString) text = yaml_read_open(fd, path, err);

    return text ? parse(text, path, true, err) : NULL;
}

GString *yaml_read_named(const char *path, Error **err)
{
    if (g_str_equal(path, "-"))
        return yaml_read_open(STDIN_FILENO, YAML_STDIN, err);

    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);

    return yaml_read_open(fd, path, err);
}

YamlFile *yaml_file_parse_all(GString *text, const char *path, Error **err)
{
    return parse(text, g_str_equal(path, "-") ? YAML_STDIN : path, false, err);
}

YamlFile *yaml_file_load_all(const char *path, Error **err)
{
    g_autoptr(GString) text = yaml_read_named(path, err);

    return text ? yaml_file_parse_all(text, path, err) : NULL;
}

const YamlNode *yaml_get(const YamlNode *map, const char *key)
{
    for (guint i = 0; map && i < map->keys->len; i++) {
        const YamlNode *value = map->items->pdata[i];

        if (g_str_equal(((YamlNode *)map->keys->pdata[i])->text, key))
            return value->kind == YAML_NULL ? NULL : value;
    }
    return NULL;
}

const YamlNode *yaml_key(const YamlNode *map, const char *key)
{
    for (guint i = 0; map && i < map->keys->len; i++)
        if (g_str_equal(((YamlNode *)map->keys->pdata[i])->text, key))
            return map->keys->pdata[i];
    return NULL;
}

bool yaml_is(const YamlNode *node, YamlKind kind, const char *what, Error **err)
{
    static const char *const names[] = {[YAML_NULL] = "nothing",
                                        [YAML_SCALAR] = "a single value",
                                        [YAML_LIST] = "a list",
                                        [YAML_MAP] = "a mapping"};
    static const char *const examples[] = {[YAML_SCALAR] =
                                               "a word or a number, in quotes if it has a colon",
                                           [YAML_LIST] = "[first, second]",
                                           [YAML_MAP] = "key: value, with a space after the colon"};

    if (node->kind == kind)
        return true;
    fail(err, ERROR_INVALID, "%s must be %s, not %s", what, names[kind], names[node->kind]);
    return error_remedy(err, "write %s", examples[kind]);
}

bool yaml_expect(const YamlNode *node, YamlKind kind, const char *what, Error **err)
{
    return yaml_is(node, kind, what, err) || yaml_blame(node, err);
}

bool yaml_expect_keys(const YamlNode *map, const char *const *keys, const char *what, Error **err)
{
    if (map->kind != YAML_NULL && !yaml_expect(map, YAML_MAP, what, err))
        return false;
    for (guint i = 0; i < map->keys->len; i++) {
        const YamlNode *key = map->keys->pdata[i];

        if (!g_strv_contains(keys, key->text)) {
            fail(err, ERROR_INVALID, "unknown key '%s' in %s", key->text, what);
            error_suggest(err, key->text, keys);
            return yaml_blame(key, err);
        }
    }
    return true;
}
