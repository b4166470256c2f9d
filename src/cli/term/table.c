#include "cli/term/table.h"

#include "base/text.h"
#include "cli/term/terminal.h"

enum {
    GAP = 2,
    MIN_COLUMN = 10,
    MIN_LAST_COLUMN = 20,
    INDENT = 4,
};

typedef struct {
    int *widths;
    int beside; /* how many columns stand side by side; the others go under them */
    int room;
} TableLayout;

Table *table_new(const char *const *heading)
{
    Table *table = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    table_add(table, heading);
    return table;
}

void table_add(Table *table, const char *const *cells)
{
    GStrv row = g_strdupv((char **)cells);

    for (char **cell = row; *cell; cell++) {
        g_autofree char *raw = *cell;

        *cell = text_printable(raw);
    }
    g_ptr_array_add(table, row);
}

/* With no column but the first wider than that. */
static int total_width(const TableLayout *layout, int most)
{
    int total = layout->widths[0];

    for (int column = 1; column < layout->beside; column++)
        total += GAP + MIN(layout->widths[column], most);
    return total;
}

static void fit(TableLayout *layout)
{
    int excess = total_width(layout, G_MAXINT) - layout->room;
    int *last = &layout->widths[layout->beside - 1];
    int most = layout->room;

    if (excess <= 0)
        return;
    if (*last - excess >= MIN_LAST_COLUMN) {
        *last -= excess;
        return;
    }
    do
        layout->beside--;
    while (layout->beside > 1 && total_width(layout, MIN_COLUMN) > layout->room);
    while (most > MIN_COLUMN && total_width(layout, most) > layout->room)
        most--;
    for (int column = 1; column < layout->beside; column++)
        layout->widths[column] = MIN(layout->widths[column], most);
}

static void print_row(FILE *out, const TableLayout *layout, char **cells)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_autofree char *others = g_strstrip(g_strjoinv("  ", cells + layout->beside));
    g_autofree char *under = *others ? text_cut(others, layout->room - INDENT) : NULL;

    for (int column = 0; column < layout->beside; column++) {
        int width = layout->widths[column];
        g_autofree char *text = text_cut(cells[column], width);

        g_string_append_printf(line, "%s%*s", text, width + GAP - text_width(text), "");
    }
    fprintf(out, "%s\n", g_strchomp(line->str));
    if (under)
        fprintf(out, "%*s%s\n", INDENT, "", under);
}

void table_print(const Table *table)
{
    table_print_to(stdout, table);
}

void table_print_to(FILE *out, const Table *table)
{
    char ***rows = (char ***)table->pdata;
    int count = (int)g_strv_length(rows[0]);
    g_autofree int *widths = g_new0(int, count);
    TableLayout layout = {widths, count, terminal_columns(fileno(out))};

    for (guint row = 0; row < table->len; row++)
        for (int column = 0; column < count; column++)
            widths[column] = MAX(widths[column], text_width(rows[row][column]));
    if (layout.room > 0) {
        layout.room = MAX(layout.room, MIN_LAST_COLUMN);
        fit(&layout);
    }
    for (guint row = 0; row < table->len; row++)
        print_row(out, &layout, rows[row]);
}
