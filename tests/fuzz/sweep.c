/* An axis of a sweep: values, ranges, or "@\n" and the text of a CSV file. */
#include "fuzz.h"
#include "job/grid.h"
#include "job/sweep_slips.h"
#include "job/sweep_table.h"

/* Any text can be made one of an axis's values. */
static void check_value(const char *value)
{
    Error *err = NULL;
    g_autofree char *item = axis_format("x", (const char *[]){value, "last", NULL});
    g_autoptr(SweepGrid) grid = grid_parse((char *[]){item, NULL}, &err);

    fuzz_accepted(true, &err);
    g_assert_cmpint(grid->size, ==, 2);

    g_auto(GStrv) member = grid_member(grid, 0);

    g_assert_cmpstr(member[0] + strlen("x="), ==, value);
}

void fuzz(const char *input, size_t size G_GNUC_UNUSED)
{
    Error *err = NULL;

    if (g_str_has_prefix(input, "@\n") && g_utf8_validate(input, -1, NULL))
        fuzz_accepted(sweep_check_table(input + strlen("@\n"), GRID_MAX_SIZE, &err), &err);
    if (!fuzz_accepted(check_axis(input, &err), &err) || axis_path(input))
        return;
    fuzz_accepted(sweep_check_spelling(input, &err), &err);

    g_autoptr(SweepGrid) grid = grid_parse((char *[]){(char *)input, "other=a,b", NULL}, &err);

    if (!fuzz_accepted(grid, &err))
        return;
    g_assert_true(grid->size > 0 && grid->size <= GRID_MAX_SIZE);

    g_auto(GStrv) member = grid_member(grid, grid->size - 1);

    check_value(strchr(member[0], '=') + 1);
}
