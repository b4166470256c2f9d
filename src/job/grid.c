#include "job/grid.h"

#include <inttypes.h>
#include <string.h>

#include "base/csv.h"
#include "base/text.h"
#include "job/sweep_table.h"

#define CONTENT_MARK "@\n"
#define PROTECTED ",\\.\" -:"
#define NUMBER "(-?\\d{1,9}(?:\\.\\d{1,9})?)"

enum {
    MAX_NAME = 128,
    MAX_VALUE = 16 * 1024,
    BILLION = 1000000000,
};

static void axis_free(void *data)
{
    Axis *axis = data;

    g_strfreev(axis->names);
    g_ptr_array_unref(axis->rows);
    g_free(axis);
}

void grid_free(SweepGrid *grid)
{
    g_ptr_array_unref(grid->axes);
    g_free(grid);
}

static bool check_room(const SweepGrid *grid, int64_t rows, Error **err)
{
    if (rows <= GRID_MAX_SIZE / grid->size)
        return true;
    fail(err, ERROR_TOO_LARGE, "the sweep would have %.0f members or more, and %d is the limit",
         (double)rows * (double)grid->size, GRID_MAX_SIZE);
    return error_remedy(err, "give fewer values, or split it into several sweeps");
}

static void add_value(Axis *axis, const char *value)
{
    g_ptr_array_add(axis->rows, g_strdupv((char *[]){(char *)value, NULL}));
}

/* In billionths, so that 0.1..0.3:0.1 ends at exactly 0.3. */
static int64_t read_decimal(const char *text)
{
    const char *digits = text + (*text == '-');
    char *rest;
    int64_t value = g_ascii_strtoll(digits, &rest, 10) * BILLION;

    for (int64_t unit = BILLION / 10; *rest && *++rest; unit /= 10)
        value += g_ascii_digit_value(*rest) * unit;
    return *text == '-' ? -value : value;
}

static char *format_decimal(int64_t value, int width)
{
    char *text = g_strdup_printf("%s%0*" PRId64 ".%09" PRId64, value < 0 ? "-" : "", width,
                                 ABS(value) / BILLION, ABS(value) % BILLION);
    char *last = text + strlen(text) - 1;

    while (*last == '0')
        last--;
    last[*last != '.'] = '\0';
    return text;
}

/* The parts are the whole range, its ends and perhaps its step. 01..10 keeps its zeros. */
static bool add_range(const SweepGrid *grid, Axis *axis, char **parts, Error **err)
{
    int64_t first = read_decimal(parts[1]);
    int64_t span = read_decimal(parts[2]) - first;
    int64_t step = parts[3] ? ABS(read_decimal(parts[3])) : BILLION;
    int width = *parts[1] == '0' ? (int)strcspn(parts[1], ".") : 1;

    if (step == 0 || (!parts[3] && (first % BILLION || span % BILLION))) {
        fail(err, ERROR_INVALID, "the range %s needs a step", parts[0]);
        return error_remedy(err, "write one such as %s..%s:0.1", parts[1], parts[2]);
    }
    if (!check_room(grid, axis->rows->len + ABS(span) / step + 1, err))
        return false;
    for (int64_t offset = 0; offset <= ABS(span); offset += step) {
        g_autofree char *value = format_decimal(span < 0 ? first - offset : first + offset, width);

        add_value(axis, value);
    }
    return true;
}

/* Taken as text, these would run members that nobody meant. */
static bool check_word(const Axis *axis, const char *word, Error **err)
{
    if (!*word) {
        fail(err, ERROR_INVALID, "%s has a value missing", axis->names[0]);
        return error_remedy(err, "write %s=A,B with no comma to spare, and \"\" for an empty value",
                            axis->names[0]);
    }
    if (strstr(word, "..") && strpbrk(word, G_CSET_DIGITS) &&
        !word[strspn(word, G_CSET_DIGITS ".:eE+-_= {}")]) {
        fail(err, ERROR_INVALID, "'%s' is not a range that chipq can count", word);
        return error_remedy(err, "write one such as 1..5 or 0..1:0.25, with nine digits at most, "
                                 "or list the values; .\\. keeps two dots as text");
    }
    return true;
}

static bool add_word(const SweepGrid *grid, Axis *axis, const char *word, Error **err)
{
    static GRegex *range;
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GString) value = g_string_new(NULL);

    if (!range)
        range = g_regex_new("^" NUMBER "\\.\\." NUMBER "(?:(?::|\\.\\.)" NUMBER ")?$",
                            G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    if (strstr(word, "..") && g_regex_match(range, word, 0, &match)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);

        return add_range(grid, axis, parts, err);
    }
    if (!check_word(axis, word, err))
        return false;
    for (const char *at = g_str_equal(word, "\"\"") ? "" : word; *at; at++) {
        at += at[0] == '\\' && at[1] && strchr(PROTECTED, at[1]);
        g_string_append_c(value, *at);
    }
    add_value(axis, value->str);
    return true;
}

/* [1,2] would be the values "[1" and "2]". */
static bool check_brackets(const Axis *axis, Error **err)
{
    const char *first = ((GStrv)axis->rows->pdata[0])[0];
    const char *last = ((GStrv)axis->rows->pdata[axis->rows->len - 1])[0];

    for (const char *pair = "[](){}"; *pair; pair += 2) {
        if (*first == pair[0] && !strchr(first, pair[1]) && strchr(last, pair[1]) &&
            !strchr(last, pair[0])) {
            fail(err, ERROR_INVALID, "the values of %s would be '%s' to '%s'", axis->names[0],
                 first, last);
            return error_remedy(err, "leave the brackets out, or write \\, for a comma in a value");
        }
    }
    return true;
}

static bool read_list(const SweepGrid *grid, Axis *axis, const char *item, Error **err)
{
    const char *at = strchr(item, '=');
    g_autofree char *name = g_strstrip(g_strndup(item, at - item));

    strv_append(&axis->names, name);
    while (*at) {
        const char *start = at + 1 + strspn(at + 1, " ");
        const char *end = start;

        for (at = start; *at && *at != ','; at++) {
            bool is_protected = at[0] == '\\' && at[1];

            at += is_protected;
            if (is_protected || *at != ' ')
                end = at + 1;
        }

        g_autofree char *word = g_strndup(start, end - start);

        if (!add_word(grid, axis, word, err) || !check_room(grid, axis->rows->len, err))
            return false;
    }
    return check_brackets(axis, err);
}

static bool read_table(Axis *axis, const char *text, Error **err)
{
    g_autoptr(GPtrArray) rows = csv_parse(text, GRID_MAX_SIZE, NULL, err);

    if (!rows)
        return false;
    if (rows->len < 2) {
        fail(err, ERROR_INVALID, "it has no rows");
        return error_remedy(err, "put the names in the first line, and a member in each other");
    }
    axis->names = g_ptr_array_steal_index(rows, 0);
    g_ptr_array_extend_and_steal(axis->rows, g_steal_pointer(&rows));
    return true;
}

static bool check_name(const char *name, char **earlier, Error **err)
{
    static const char letters[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-";

    if (!(g_ascii_isalpha(*name) || *name == '_') || name[strspn(name, letters)] ||
        strlen(name) > MAX_NAME) {
        fail(err, ERROR_INVALID, "'%s' cannot name a parameter", name);
        return error_remedy(err, "begin with a letter, and use letters, digits and _.- only");
    }
    if (g_strv_contains((const char *[]){"job_id", "job_dir", NULL}, name))
        fail(err, ERROR_INVALID, "{{%s}} is chipq's own", name);
    else if (earlier && g_strv_contains((const char *const *)earlier, name))
        fail(err, ERROR_INVALID, "the sweep has the parameter %s twice", name);
    else if (earlier && g_strv_length(earlier) == GRID_MAX_NAMES)
        fail(err, ERROR_TOO_LARGE, "a sweep may have %d parameters at most", GRID_MAX_NAMES);
    else
        return true;
    return error_remedy(err, "rename %s, or leave it out", name);
}

static bool check_values(const Axis *axis, Error **err)
{
    for (guint i = 0; i < axis->rows->len; i++) {
        for (char **value = axis->rows->pdata[i]; *value; value++) {
            if (strlen(*value) > MAX_VALUE || !g_utf8_validate(*value, -1, NULL)) {
                fail(err, ERROR_INVALID, "a value is longer than %d bytes, or not UTF-8",
                     MAX_VALUE);
                return error_remedy(err, "put it in a file, and sweep over the file's name");
            }
        }
    }
    return true;
}

static bool add_axis(SweepGrid *grid, const char *item, GStrv *names, Error **err)
{
    Axis *axis = g_new(Axis, 1);

    *axis = (Axis){NULL, g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev)};
    g_ptr_array_add(grid->axes, axis);
    if (axis_path(item)) {
        fail(err, ERROR_INVALID, "'%s' is neither NAME=VALUES nor the content of a file", item);
        return error_remedy(err, "send a CSV file as @, a newline and its text");
    }
    if (!(*item == '@' ? read_table(axis, item + strlen(CONTENT_MARK), err)
                       : read_list(grid, axis, item, err)) ||
        !check_room(grid, axis->rows->len, err) || !check_values(axis, err))
        return false;
    for (char **name = axis->names; *name; name++) {
        if (!check_name(*name, *names, err))
            return false;
        strv_append(names, *name);
    }
    grid->size *= axis->rows->len;
    return true;
}

SweepGrid *grid_parse(char **items, Error **err)
{
    g_autoptr(SweepGrid) grid = g_new(SweepGrid, 1);
    g_auto(GStrv) names = NULL;

    *grid = (SweepGrid){g_ptr_array_new_with_free_func(axis_free), 1};
    for (char **item = items; *item; item++)
        if (!add_axis(grid, *item, &names, err))
            return NULL;
    return g_steal_pointer(&grid);
}

GStrv grid_member(const SweepGrid *grid, int64_t index)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    int64_t stride = grid->size;

    for (guint i = 0; i < grid->axes->len; i++) {
        const Axis *axis = grid->axes->pdata[i];

        stride /= axis->rows->len;

        char **row = axis->rows->pdata[index / stride % axis->rows->len];

        for (int n = 0; axis->names[n]; n++)
            strv_builder_printf(values, "%s=%s", axis->names[n], row[n]);
    }
    return g_strv_builder_end(values);
}

const char *axis_path(const char *item)
{
    if (*item == '@')
        return g_str_has_prefix(item, CONTENT_MARK) ? NULL : item + 1;
    return strchr(item, '=') ? NULL : item;
}

bool check_axis(const char *item, Error **err)
{
    g_autoptr(SweepGrid) grid =
        axis_path(item) ? NULL : grid_parse((char *[]){(char *)item, NULL}, err);

    return grid || axis_path(item);
}

char *axis_format(const char *name, const char *const *values)
{
    GString *item = g_string_new(name);

    for (const char *const *value = values; *value; value++) {
        g_string_append_c(item, value == values ? '=' : ',');
        if (!**value)
            g_string_append(item, "\"\"");
        for (const char *at = *value; *at; at++) {
            bool is_at_edge = at == *value || !at[1];

            if (*at == ',' || *at == '\\' || (*at == '.' && at > *value && at[-1] == '.') ||
                (is_at_edge && strchr(" \"", *at)))
                g_string_append_c(item, '\\');
            g_string_append_c(item, *at);
        }
    }
    return g_string_free(item, false);
}

bool spec_import_rows(Spec *spec, Error **err)
{
    for (char **item = spec->sweep; item && *item; item++) {
        const char *path = axis_path(*item);
        g_autofree char *text = path ? csv_load(path, err) : NULL;
        g_autofree char *content = text ? g_strconcat(CONTENT_MARK, text, NULL) : NULL;

        if (!path)
            continue;
        if (!text && access(path, F_OK) < 0)
            error_remedy(err, "give NAME=A,B or the path of a CSV file");
        if (!text || !sweep_check_table(text, GRID_MAX_SIZE, err) || !check_axis(content, err))
            return error_context(err, "--sweep %s", path);
        g_free(*item);
        *item = g_steal_pointer(&content);
    }
    return true;
}
