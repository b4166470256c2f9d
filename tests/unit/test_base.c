#include <string.h>

#include "base/json.h"
#include "base/spawn.h"
#include "base/tail.h"
#include "base/text.h"
#include "base/units.h"
#include "base/yaml.h"
#include "unit.h"

enum {
    REFUSED = -1
};

typedef struct {
    const char *text;
    int64_t value;
} Reading;

static void check_readings(bool (*parse)(const char *, int64_t *, Error **), const Reading *rows)
{
    for (; rows->text; rows++) {
        g_autoptr(Error) error = NULL;
        int64_t value = 0;

        g_test_message("'%s'", rows->text);
        if (!parse(rows->text, &value, &error)) {
            g_assert_nonnull(error->remedy);
            value = REFUSED;
        }
        g_assert_cmpint(value, ==, rows->value);
    }
}

static void test_sizes(void)
{
    static const Reading rows[] = {
        {"512M", 512 << 20}, {"1.5GiB", 3 << 29}, {"1 gb", 1 << 30}, {"1Ki", 1024},
        {"100", 100},        {"", REFUSED},       {"G", REFUSED},    {"-1G", REFUSED},
        {"1e3", REFUSED},    {"1.2.3G", REFUSED}, {"2P", REFUSED},   {"1GG", REFUSED},
        {NULL, 0},
    };

    check_readings(parse_size, rows);
    assert_text(format_size(3 << 29), "1.5G");
    assert_text(format_size(INT64_C(1023) << 20), "1023M");
}

static void test_durations(void)
{
    static const Reading rows[] = {
        {"90", 90000},        {"500ms", 500},     {"1h30m", 5400000}, {"1h 30m", 5400000},
        {"1:30:00", 5400000}, {"0.5d", 43200000}, {"0", 0},           {"1:30", REFUSED},
        {"30m1h", REFUSED},   {"1h30", REFUSED},  {"", REFUSED},      {"inf", REFUSED},
        {"0.1ms", REFUSED},   {"4000d", REFUSED}, {NULL, 0},
    };

    check_readings(parse_duration, rows);
    assert_text(format_duration(9999), "9.9s");
    assert_text(format_duration(59999), "59s");
    assert_text(format_duration(7530000), "2h5m");
}

static void test_amounts_read_back(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int i = 0; i < 10000; i++) {
        int64_t amount = g_rand_int_range(random, 0, 1000000000) >> (i % 30);
        g_autofree char *text = format_amount(amount);
        g_autoptr(json_t) object = json_pack("{s:o}", "n", json_thousandths(amount));
        int64_t read = -1;

        g_assert_true(parse_amount(text, &read, NULL));
        g_assert_cmpint(read, ==, amount);
        g_assert_cmpint(json_get_thousandths(object, "n"), ==, amount);
    }
}

static void test_nearest(void)
{
    const char *const flags[] = {"--gpus", "--tpus", "--timeout", "--retries", NULL};

    g_assert_cmpstr(text_nearest("--gpu", flags), ==, "--gpus");
    g_assert_cmpstr(text_nearest("--retires", flags), ==, "--retries");
    g_assert_cmpstr(text_nearest("--time", flags), ==, "--timeout");
    g_assert_null(text_nearest("--image", flags));
}

static void test_any_bytes_stay_text(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (int i = 0; i < 5000; i++) {
        g_autofree char *bytes = random_bytes(random);
        g_autofree char *quoted = text_quote(bytes);
        g_autofree char *printable = text_printable(bytes);
        g_autoptr(json_t) list = json_pack("[o]", json_bytes(bytes));
        g_autofree char *document = json_format(list);
        g_autoptr(json_t) parsed = json_parse(document, strlen(document), NULL);

        assert_text(g_shell_unquote(quoted, NULL), bytes);
        assert_text(json_dup_bytes(json_array_get(parsed, 0)), bytes);
        g_assert_true(g_utf8_validate(printable, -1, NULL));
        for (const char *at = printable; *at; at = g_utf8_next_char(at))
            g_assert_false(g_unichar_iscntrl(g_utf8_get_char(at)));
    }
}

/* A file that lasts as long as *fd. */
static char *file_with(const char *content, int *fd)
{
    *fd = memory_file(content, strlen(content), NULL);
    return g_strdup_printf("/proc/self/fd/%d", *fd);
}

static void test_tail(void)
{
    AUTO_FD fd = -1;
    g_autofree char *path = file_with("one\ntwo\r\n 10%\r100%\nlast", &fd);
    g_auto(GStrv) lines = tail_lines(path, 3);

    g_assert_cmpstrv(lines, ((const char *[]){"two", "100%", "last", NULL}));
    g_assert_cmpint(tail_offset(path, 99, 1000), ==, 0);
    g_assert_cmpint(tail_offset(path, 3, 1000), ==, 4);
    g_assert_cmpint(tail_offset(path, 99, 2), ==, 21);
}

static void test_yaml(void)
{
    AUTO_FD fd = -1;
    g_autofree char *path =
        file_with("base: &base {a: 010, b: no}\nmine:\n  <<: *base\n  b: '~'\n  c: ~\n", &fd);
    g_autoptr(YamlFile) file = yaml_file_load(path, NULL);
    const YamlNode *mine = yaml_get(file->root, "mine");

    g_assert_cmpstr(yaml_get(mine, "a")->text, ==, "010");
    g_assert_cmpstr(yaml_get(mine, "b")->text, ==, "~");
    g_assert_cmpuint(yaml_get(mine, "b")->line, ==, 4);
    g_assert_null(yaml_get(mine, "c"));
}

static void test_yaml_mends_only_the_spaces_of_its_own_syntax(void)
{
    AUTO_FD fd = -1;
    g_autofree char *path = file_with("a:\n\u00a0-\u00a0b-c:\u00a0x\u00a0y:\u00a0z\n", &fd);
    g_autoptr(YamlFile) file = yaml_file_load(path, NULL);

    g_assert_cmpstr(yaml_get(yaml_get(file->root, "a")->items->pdata[0], "b-c")->text, ==,
                    "x\u00a0y:\u00a0z");
}

static void test_damaged_yaml_is_read_or_placed(void)
{
    static const char sound[] =
        "a: &x [1, {b: \"c\"}]\nd:\n  - *x\n  - |\n    text\ne: {<<: {f: g}}\n";
    g_autoptr(GRand) random = g_rand_new_with_seed(3);

    for (int i = 0; i < 3000; i++) {
        g_autofree char *text = g_strdup(sound);
        g_autoptr(Error) error = NULL;
        AUTO_FD fd = -1;

        for (int n = 0; n <= i % 3; n++)
            text[g_rand_int_range(random, 0, sizeof sound - 1)] =
                sound[g_rand_int_range(random, 0, sizeof sound - 1)];

        g_autofree char *path = file_with(text, &fd);
        g_autoptr(YamlFile) file = yaml_file_load(path, &error);

        g_assert_true(file ? !error
                           : g_regex_match_simple("^/proc\\S+:\\d+:\\d+: ", error->message, 0, 0));
    }
}

static void test_spawn_reports_a_missing_program(void)
{
    g_autoptr(Error) error = NULL;
    const int fds[] = {-1, -1, -1, -1, -1, -1, -1, -1};

    g_assert_cmpint(spawn(&(Spawn){.argv = (const char *[]){"/no/such/program", NULL},
                                   .fds = fds,
                                   .fd_count = G_N_ELEMENTS(fds)},
                          &error),
                    ==, -1);
    g_assert_cmpstr(error->message, ==, "cannot start /no/such/program: No such file or directory");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/units/sizes", test_sizes);
    g_test_add_func("/units/durations", test_durations);
    g_test_add_func("/units/amounts-read-back", test_amounts_read_back);
    g_test_add_func("/text/nearest", test_nearest);
    g_test_add_func("/text/any-bytes-stay-text", test_any_bytes_stay_text);
    g_test_add_func("/tail/lines", test_tail);
    g_test_add_func("/yaml/scalars-and-merges", test_yaml);
    g_test_add_func("/yaml/spaces", test_yaml_mends_only_the_spaces_of_its_own_syntax);
    g_test_add_func("/yaml/damaged", test_damaged_yaml_is_read_or_placed);
    g_test_add_func("/spawn/missing-program", test_spawn_reports_a_missing_program);
    return g_test_run();
}
