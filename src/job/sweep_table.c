#include "job/sweep_table.h"

#include <math.h>
#include <string.h>

#include "base/csv.h"
#include "base/text.h"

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
    bool has_only_dashes = true;

    for (guint column = 0; cell_at(rows, 0, column); column++) {
        const char *cell = cell_at(rows, 1, column);

        if (is_number(cell))
            return false;
        has_only_dashes &= text_matches("^(-|\u2013|\u2014)*$", cell);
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
    return has_unit || words > 1 || (has_only_dashes && cell_at(rows, 0, 1));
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

/* The first cell that matches, and its row; or NULL. */
static const char *find_cell(const GPtrArray *rows, const char *pattern, guint *row)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);

    for (*row = 1; *row < rows->len; ++*row)
        for (char **cell = rows->pdata[*row]; *cell; cell++)
            if (g_regex_match(regex, *cell, 0, NULL))
                return *cell;
    return NULL;
}

/* Where a tenth is 0,1, twelve thousand is 12.000, which a program takes for twelve. */
static bool check_thousands(const GPtrArray *rows, const GArray *lines, Error **err)
{
    guint row;
    const char *fraction = find_cell(rows, "^-?0,\\d+$", &row);
    const char *grouped = fraction ? find_cell(rows, "^-?[1-9]\\d{0,2}\\.\\d{3}$", &row) : NULL;

    if (!grouped)
        return true;

    g_autofree char *fault = g_strdup_printf(
        "beside a number such as %s, the point in %s may mark thousands", fraction, grouped);

    return refuse_row(lines, row, fault,
                      "write thousands with no mark; or if it is a decimal point, add a 0", err);
}

bool sweep_check_table(const char *text, guint max_rows, Error **err)
{
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof(int));
    g_autoptr(GPtrArray) rows = csv_parse(text, max_rows, lines, err);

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
    return !strchr(text, ';') || check_thousands(rows, lines, err);
}
