#include "job/sweep_slips.h"

#include <string.h>

#include "base/text.h"
#include "job/grid.h"

#define WHOLE "\\s*(-?\\d{1,9})\\s*"
#define DECIMAL "[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?"
#define PLAIN "(-?(?:0|[1-9]\\d{0,8})(?:\\.\\d{1,9})?)"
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

/* 1:5, 0:10:2 or 0.1:0.5:0.1, but not a ratio such as 16:9, nor a time such as 1:05. */
static char *respell_colons(const char *values)
{
    g_auto(GStrv) parts = match("^" PLAIN ":" PLAIN "(?::" PLAIN ")?$", values);

    if (!parts || g_ascii_strtod(parts[1], NULL) >= g_ascii_strtod(parts[2], NULL))
        return NULL;
    if (!parts[3])
        return strchr(values, '.') ? NULL : g_strdup_printf("%s..%s", parts[1], parts[2]);

    /* MATLAB and seq have the step in the middle. */
    bool ends_last = g_ascii_strtod(parts[3], NULL) > g_ascii_strtod(parts[2], NULL);

    return g_strdup_printf("%s..%s:%s", parts[1], parts[ends_last ? 3 : 2],
                           parts[ends_last ? 2 : 3]);
}

/* What was most likely meant, as chipq spells it; or NULL. */
static char *respell(const char *values)
{
    g_auto(GStrv) choices = match("^choice\\(([^()]+)\\)$", values);
    g_auto(GStrv) numbers = match("^[[(]?(" DECIMAL "(" BETWEEN DECIMAL ")+)[])]?$", values);
    char *range = strchr(values, ':') ? respell_colons(values) : respell_range(values);

    if (range || choices)
        return range ? range : g_strdup(choices[1]);
    if (numbers)
        return replace(BETWEEN, numbers[1], ",");
    if (text_matches("^\\d{1,9} +to +\\d{1,9}$", values))
        return replace(" +to +", values, "..");
    return respell_dashes(values);
}

/* lr=0.1,0.2 seed=1,2. After other values than numbers, NAME=VALUE may be one more of them. */
static bool check_one_parameter(const char *name, const char *values, Error **err)
{
    g_auto(GStrv) parts = match("^([-+.,:\\deE ]*\\d)[ ,;]+([A-Za-z_][\\w.-]*)=.", values);

    if (!parts)
        return true;
    fail(err, ERROR_INVALID, "%s would be part of the values of %s, and not a parameter", parts[2],
         name);
    return error_remedy(err, "give each its own, as in --sweep %s=A,B --sweep %s=C,D", name,
                        parts[2]);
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
        return error_remedy(err,
                            "write %s=%s%s; to keep it as text, put a backslash before a dash, "
                            "colon, comma or space",
                            name, meant,
                            text_matches("%\\d+$", values) ? " and use --max-running" : "");
    }
    if (!call)
        return check_one_parameter(name, values, err);
    fail(err, ERROR_INVALID, "chipq calls no functions, and the first value of %s would be '%s'",
         name, call[1]);
    return error_remedy(err,
                        "list the values, or write a range such as %s=0..1:0.25; \\, is a "
                        "comma in a value",
                        name);
}
