#include "base/units.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define MAX_AMOUNT (1000000 * AMOUNT_ONE)
#define MAX_SIZE (INT64_C(1) << 50)
#define MAX_DURATION (3650 * DAY)

static const char size_suffixes[] = "KMGTP";

static const struct {
    const char *suffix;
    int64_t ms;
    const char *spellings; /* a pattern */
} time_units[] = {
    {"d", DAY, "(?i)^(d|days?)$"},
    {"h", HOUR, "(?i)^(h|hrs?|hours?)$"},
    {"m", MINUTE, "(?i)^(m|mins?|minutes?)$"},
    {"s", SECOND, "(?i)^(s|secs?|seconds?)$"},
    {"ms", 1, "(?i)^(ms|msecs?|milliseconds?)$"},
};

bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *value, Error **err)
{
    if (g_ascii_string_to_signed(text, 10, min, max, value, NULL))
        return true;
    fail(err, ERROR_INVALID, "'%s' is not a whole number from %" PRId64 " to %" PRId64, text, min,
         max);
    return error_remedy(err, "give one in that range");
}

int64_t leading_count(const char *text, int64_t max)
{
    int64_t count = g_ascii_strtoll(text, NULL, 10);

    return CLAMP(count, 0, max);
}

/* Reads digits with at most one point, and none of strtod()'s signs, exponents or "inf". */
static bool scan_number(const char **text, double *number)
{
    g_autofree char *digits = g_strndup(*text, strspn(*text, G_CSET_DIGITS "."));
    char *end;

    *number = g_ascii_strtod(digits, &end);
    *text += strlen(digits);
    *text += strspn(*text, " ");
    return end != digits && !*end;
}

/* Refuses what is too large, and what is so small that it would turn into nothing. */
static bool round_within(double exact, int64_t max, int64_t *value)
{
    if (exact > (double)max || (exact > 0 && exact < 1))
        return false;
    *value = (int64_t)((exact * 2 + 1) / 2);
    return true;
}

bool parse_amount(const char *text, int64_t *amount, Error **err)
{
    const char *rest = text;
    double number;

    if (scan_number(&rest, &number) && !*rest &&
        round_within(number * AMOUNT_ONE, MAX_AMOUNT, amount))
        return true;
    fail(err, ERROR_INVALID, "'%s' is not an amount", text);
    return error_remedy(err, "give a number from 0 to 1000000, such as 2 or 0.5");
}

static bool scan_size(const char *text, double *bytes)
{
    if (!scan_number(&text, bytes))
        return false;

    const char *suffix = *text ? strchr(size_suffixes, g_ascii_toupper(*text)) : NULL;

    if (suffix) {
        *bytes *= (double)(INT64_C(1) << 10 * (suffix - size_suffixes + 1));
        text += g_ascii_tolower(text[1]) == 'i' ? 2 : 1;
    }
    return !*text || g_ascii_strcasecmp(text, "b") == 0;
}

bool parse_size(const char *text, int64_t *bytes, Error **err)
{
    double exact;

    if (scan_size(text, &exact) && round_within(exact, MAX_SIZE, bytes))
        return true;
    fail(err, ERROR_INVALID, "'%s' is not a size", text);
    return error_remedy(err, "give a number and K, M, G or T, such as 512M or 1.5G, up to 1024T");
}

static int64_t scan_time_unit(const char **text)
{
    g_autofree char *word = g_strndup(*text, strspn(*text, G_CSET_a_2_z G_CSET_A_2_Z));

    for (size_t i = 0; i < G_N_ELEMENTS(time_units); i++) {
        if (text_matches(time_units[i].spellings, word)) {
            *text += strlen(word);
            *text += strspn(*text, " ");
            return time_units[i].ms;
        }
    }
    return 0;
}

static bool scan_units(const char *text, double *ms)
{
    const char *start = text;
    int64_t last_unit = G_MAXINT64;

    if (scan_number(&text, ms) && !*text) {
        *ms *= SECOND;
        return true;
    }
    *ms = 0;
    for (text = start; *text;) {
        double number;
        int64_t unit = scan_number(&text, &number) ? scan_time_unit(&text) : 0;

        if (unit == 0 || unit >= last_unit)
            return false;
        *ms += number * (double)unit;
        last_unit = unit;
    }
    return text != start;
}

/*
 * H:M:S, or Slurm's D-H, D-H:M and D-H:M:S. Without days all three parts are required: "1:30" is
 * minutes to some and hours to others.
 */
static bool scan_clock(const char *text, double *ms)
{
    static const int64_t units[] = {HOUR, MINUTE, SECOND};
    const char *dash = strchr(text, '-');
    g_autofree char *days = dash ? g_strndup(text, dash - text) : g_strdup("0");
    g_auto(GStrv) parts = g_strsplit(dash ? dash + 1 : text, ":", 0);
    guint count = g_strv_length(parts);
    int64_t number;

    if (count > 3 || count < (dash ? 1 : 3) || !parse_integer(days, 0, G_MAXINT, &number, NULL))
        return false;
    *ms = (double)(number * DAY);
    for (guint i = 0; i < count; i++) {
        if (!parse_integer(parts[i], 0, i > 0 ? 59 : G_MAXINT, &number, NULL))
            return false;
        *ms += (double)(number * units[i]);
    }
    return true;
}

bool parse_duration(const char *text, int64_t *ms, Error **err)
{
    double exact;

    if ((scan_units(text, &exact) || scan_clock(text, &exact)) &&
        round_within(exact, MAX_DURATION, ms))
        return true;
    fail(err, ERROR_INVALID, "'%s' is not a duration", text);
    return error_remedy(err, "give one such as 90s, 15m, 1h30m, 2d or 1:30:00, up to 3650d");
}

bool parse_kubernetes_quantity(const char *text, double *amount)
{
    static const struct {
        const char *suffix;
        double factor;
    } multiples[] = {
        {"", 1},        {"n", 1e-9},    {"u", 1e-6},    {"m", 1e-3},
        {"k", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},
        {"P", 1e15},    {"E", 1e18},    {"Ki", 0x1p10}, {"Mi", 0x1p20},
        {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50}, {"Ei", 0x1p60},
    };
    char *suffix;

    if (!text_matches("^\\+?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d{1,2}|[a-zA-Z]*)$", text))
        return false;
    *amount = g_ascii_strtod(text, &suffix);
    for (size_t i = 0; i < G_N_ELEMENTS(multiples); i++) {
        if (g_str_equal(suffix, multiples[i].suffix)) {
            *amount *= multiples[i].factor;
            return true;
        }
    }
    return false;
}

char *format_amount(int64_t amount)
{
    return g_strdup_printf("%.15g", (double)amount / AMOUNT_ONE);
}

char *format_size(int64_t bytes)
{
    double size = (double)bytes;
    size_t steps = 0;

    for (; size >= 1024 && steps < strlen(size_suffixes); steps++)
        size /= 1024;
    if (steps == 0)
        return g_strdup_printf("%" PRId64, bytes);
    return g_strdup_printf("%.*g%c", size < 100 ? 3 : 4, size, size_suffixes[steps - 1]);
}

char *format_duration(int64_t ms)
{
    if (ms < 10 * SECOND)
        return g_strdup_printf("%.2gs", (double)(MAX(ms, 0) - MAX(ms, 0) % 100) / SECOND);

    size_t i = 0;

    while (ms < time_units[i].ms)
        i++;

    int64_t major = ms / time_units[i].ms;
    int64_t minor = ms % time_units[i].ms / time_units[i + 1].ms;

    if (minor == 0 || ms < MINUTE)
        return g_strdup_printf("%" PRId64 "%s", major, time_units[i].suffix);
    return g_strdup_printf("%" PRId64 "%s%" PRId64 "%s", major, time_units[i].suffix, minor,
                           time_units[i + 1].suffix);
}

char *format_size_exactly(int64_t bytes)
{
    g_autofree char *rounded = format_size(bytes);
    int64_t exact = 0;
    int steps = 0;

    if (parse_size(rounded, &exact, NULL) && exact == bytes)
        return g_steal_pointer(&rounded);
    for (; bytes % 1024 == 0; bytes /= 1024)
        steps++;
    return g_strdup_printf("%" PRId64 "%.1s", bytes, steps ? size_suffixes + steps - 1 : "");
}

char *format_duration_exactly(int64_t ms)
{
    GString *text = g_string_new(ms == 0 ? "0s" : "");

    for (size_t i = 0; ms > 0; ms %= time_units[i++].ms)
        if (ms >= time_units[i].ms)
            g_string_append_printf(text, "%" PRId64 "%s", ms / time_units[i].ms,
                                   time_units[i].suffix);
    return g_string_free(text, false);
}
