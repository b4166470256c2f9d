#include "job/sweep_slips.h"

#include <math.h>
#include <string.h>

#include "base/csv.h"
#include "base/text.h"
#include "job/grid.h"

#define WHOLE "\\s*(-?\\d{1,9})\\s*"
#define DECIMAL "[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?"
#define BETWEEN "[\\s;|]+"

/* The groups, the whole text first; or NULL. */
static GStrv match(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) info = NULL;

    return g_regex_match(regex, text, 0, &info) ? g_match_info_fetch_all(info) : NULL;
}

static char *replace(const char *pattern, const char *text, const char *replacement)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);

    return g_regex_replace(regex, text, -1, 0, replacement, 0, NULL);
}

static int64_t whole(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

/* 0-4, or as Slurm has its arrays: 1,3,5-7 and 0-8:2%4. 128-256,256-512 is two values. */
static char *respell_dashes(const char *values)
{
    g_auto(GStrv) range = match("(\\d{1,9})(?:-|\u2013)(\\d{1,9})", values);
    bool is_array =
        text_matches("^(\\d+((-|\u2013)\\d+(:\\d+)?)?( *, *(?=\\d)|(%\\d+)?$))+$", values);

    if (!range || !is_array || whole(range[1]) >= whole(range[2]) ||
        (strchr(values, ',') && !text_matches("(^|,) *\\d+ *(,|%|$)", values)))
        return NULL;

    g_autofree char *unlimited = g_strndup(values, strcspn(values, "%"));

    return replace("-|\u2013", unlimited, "..");
}

/* Python's and Hydra's, which stop short of their end. */
static char *respell_range(const char *values)
{
    g_auto(GStrv) parts =
        match("^(?:range|(?:np\\.)?arange)\\(" WHOLE "(?:," WHOLE "(?:," WHOLE ")?)?\\)$", values);

    if (!parts)
        return NULL;

    int64_t first = parts[2] ? whole(parts[1]) : 0;
    int64_t end = whole(parts[parts[2] ? 2 : 1]);
    int64_t step = parts[2] && parts[3] ? MAX(ABS(whole(parts[3])), 1) : 1;
    int64_t span = MAX(ABS(end - first) - 1, 0) / step * step;
    int last = (int)(end < first ? first - span : first + span);

    return step > 1 ? g_strdup_printf("%d..%d:%d", (int)first, last, (int)step)
                    : g_strdup_printf("%d..%d", (int)first, last);
}

/* What was most likely meant, as chipq spells it; or NULL. */
static char *respell(const char *values)
{
    g_auto(GStrv) choices = match("^choice\\(([^()]+)\\)$", values);
    char *range = respell_range(values);

    if (range || choices)
        return range ? range : g_strdup(choices[1]);
    if (text_matches("^" DECIMAL "(" BETWEEN DECIMAL ")+$", values))
        return replace(BETWEEN, values, ",");
    return respell_dashes(values);
}

bool sweep_check_spelling(const char *item, Error **err)
{
    if (axis_path(item) || *item == '@')
        return true;

    g_autofree char *name = g_strstrip(g_strndup(item, strcspn(item, "=")));
    g_autofree char *values = g_strstrip(g_strdup(strchr(item, '=') + 1));
    g_autofree char *meant = respell(values);
    /* Such as linspace(0,1,5), whose first comma would leave a bracket open. */
    g_auto(GStrv) call = match("^([\\w.]+\\([^(),\\\\]*),[^()]*\\)$", values);

    if (meant) {
        fail(err, ERROR_INVALID, "chipq would take '%s' as text, and not as %s", values,
             strstr(meant, "..") ? "a range" : "a list");
        return error_remedy(
            err, "write %s=%s%s; to keep it as text, put a backslash before a dash, comma or space",
            name, meant, text_matches("%\\d+$", values) ? " and use --max-running" : "");
    }
    if (!call)
        return true;
    fail(err, ERROR_INVALID, "chipq calls no functions, and the first value of %s would be '%s'",
         name, call[1]);
    return error_remedy(err,
                        "list the values, or write a range such as %s=0..1:0.25; \\, is a "
                        "comma in a value",
                        name);
}

static const char *cell_at(const GPtrArray *rows, guint row, guint column)
{
    return ((GStrv)rows->pdata[row])[column];
}

/* A decimal comma counts. */
static bool read_number(const char *cell, double *number)
{
    g_autofree char *text = g_strdelimit(g_strdup(cell), ",", '.');
    char *end;

    *number = g_ascii_strtod(text, &end);
    return strpbrk(text, G_CSET_DIGITS) && !*end;
}

static bool is_number(const char *cell)
{
    return read_number(cell, &(double){0});
}

/* Adds up the column from the first row until before the last, if those are all numbers. */
static bool sum_column(const GPtrArray *rows, guint column, guint first, guint last, double *sum)
{
    *sum = 0;
    for (guint row = first; row < last; row++) {
        double number;

        if (!read_number(cell_at(rows, row, column), &number))
            return false;
        *sum += number;
    }
    return first < last;
}

static bool column_has(const GPtrArray *rows, guint column, guint last, const char *text)
{
    for (guint row = 1; row < last; row++)
        if (g_str_equal(cell_at(rows, row, column), text))
            return true;
    return false;
}

static bool lacks_header(const GPtrArray *rows)
{
    guint recurring = 0;
    guint columns = g_strv_length(rows->pdata[0]);

    for (guint column = 0; column < columns; column++) {
        if (is_number(cell_at(rows, 0, column)))
            return true;
        recurring += column_has(rows, column, rows->len, cell_at(rows, 0, column));
    }
    /* A name may be one of its own values, but hardly the names of most columns. */
    return columns > 1 && recurring * 2 >= columns;
}

/* The second row. A word such as None or auto is a value that people put among numbers. */
static bool is_units(const GPtrArray *rows)
{
    guint words = 0;
    bool has_unit = false;

    for (guint column = 0; cell_at(rows, 0, column); column++) {
        const char *cell = cell_at(rows, 1, column);

        if (is_number(cell))
            return false;
        if (!*cell || !sum_column(rows, column, 2, rows->len, &(double){0}))
            continue;
        has_unit |= text_matches("(?i)^([([][^\\d,]+[])]|:?---+:?|%|[mnu]?s|secs?|seconds|min|"
                                 "minutes|h|hours|[kmgt]i?b|px|"
                                 "steps|epochs|samples|tokens|count|units?|int|integer|float|"
                                 "double|number|\\w+/\\w+)$",
                                 cell) &&
                    !text_matches("(?i)^n/a$", cell);
        words += !text_matches("(?i)^(none|null|nil|auto|default|true|false|off|no|all|full|max|"
                               "n/?an?|-?inf|-)$",
                               cell);
    }
    return has_unit || words > 1;
}

/* The last row. A word such as sum may be a value, so it takes a second sign. */
static bool is_total(const GPtrArray *rows)
{
    guint last = rows->len - 1;
    guint labels = 0, gaps = 0, sums = 0, others = 0;

    for (guint column = 0; cell_at(rows, 0, column); column++) {
        const char *cell = cell_at(rows, last, column);
        double sum, number;
        bool is_numeric = sum_column(rows, column, 1, last, &sum);

        if (text_matches("(?i)^(grand |sub)?totals?:?$", cell) && (column == 0 || is_numeric) &&
            !column_has(rows, column, last, cell) && cell_at(rows, 0, 1))
            return true;
        if (text_matches("(?i)^(totals?|sum|average|avg|mean|count):?$", cell)) {
            if (is_numeric)
                return true;
            labels += column == 0;
        } else if (!*cell) {
            gaps += !column_has(rows, column, last, "");
        } else if (is_numeric && last > 2 && sum != 0 && read_number(cell, &number) &&
                   fabs(number - sum) <= fabs(sum) * 1e-9) {
            sums++;
        } else {
            others++;
        }
    }
    return (labels > 0 || gaps > 0) && sums > 0 && others == 0;
}

static guint find_second_header(const GPtrArray *rows)
{
    for (guint row = 1; row < rows->len && cell_at(rows, 0, 1); row++)
        if (g_strv_equal(rows->pdata[0], rows->pdata[row]))
            return row;
    return 0;
}

static bool refuse_row(const GArray *lines, guint row, const char *fault, const char *remedy,
                       Error **err)
{
    fail(err, ERROR_INVALID, "line %d: %s", g_array_index(lines, int, row), fault);
    return error_remedy(err, "%s", remedy);
}

bool sweep_check_table(const char *text, Error **err)
{
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof(int));
    g_autoptr(GPtrArray) rows = csv_parse(text, GRID_MAX_SIZE, lines, err);

    if (!rows || rows->len == 0)
        return rows != NULL;
    if (find_second_header(rows))
        return refuse_row(lines, find_second_header(rows), "it repeats the first row",
                          "have the names once, in the first line", err);
    if (lacks_header(rows))
        return refuse_row(lines, 0, "it has values, where the header should have names",
                          "add a line above it that names each column, as in lr,seed", err);
    if (rows->len > 2 && is_units(rows))
        return refuse_row(lines, 1, "it looks like a row of units, and would be run as a member",
                          "delete it; or if it is a member, move it further down", err);
    if (rows->len > 2 && is_total(rows))
        return refuse_row(lines, rows->len - 1,
                          "it looks like a total, and would be run as a member",
                          "delete it; or if it is a member, move it further up", err);
    return true;
}
