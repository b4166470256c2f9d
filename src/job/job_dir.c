#include "job/job_dir.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "job/grid.h"
#include "job/mount.h"

/* Its group is the name. */
static GRegex *placeholders(void)
{
    static GRegex *pattern;

    if (!pattern)
        pattern = g_regex_new("\\{\\{(?!job_id\\})([A-Za-z_][\\w.-]*)\\}\\}", G_REGEX_RAW, 0, NULL);
    return pattern;
}

bool check_job_dir_template(const char *location, Error **err)
{
    /* A bucket's own name has none. */
    g_autofree char *filled =
        g_regex_replace_literal(placeholders(), location, -1, 0, "%", 0, NULL);

    if (job_dir_check(filled, NULL))
        return true;
    job_dir_check(location, err);
    return strchr(location, '{') &&
           error_remedy(err, "write {{job_id}}, {{name}} or a parameter as in {{lr}}, with no "
                             "spaces, and not in the name of a bucket");
}

/* A value is part of one folder's name: it leads to no other, and makes no placeholder. */
static gboolean append_value(const GMatchInfo *match, GString *result, void *values)
{
    g_autofree char *name = g_match_info_fetch(match, 1);
    const char *value = g_environ_getenv(values, name);

    if (!value) {
        g_string_append_printf(result, "{{%s}}", name);
        return false;
    }

    bool is_only_dots = !value[strspn(value, ".")];

    if (!*value)
        g_string_append_c(result, '_');
    for (; *value; value++)
        g_string_append_c(result, is_only_dots || strchr("/:{}", *value) || g_ascii_iscntrl(*value)
                                      ? '_'
                                      : *value);
    return false;
}

static char *fill(const char *job_dir, char **values)
{
    return g_regex_replace_eval(placeholders(), job_dir, -1, 0, 0, append_value, values, NULL);
}

bool job_dir_has_parameters(const char *job_dir)
{
    return g_regex_match(placeholders(), job_dir, 0, NULL);
}

char *job_dir_of_member(const char *job_dir, char **values, int64_t index)
{
    if (strstr(job_dir, "{{"))
        return fill(job_dir, values);
    return g_strdup_printf("%s%s%" PRId64, job_dir, g_str_has_suffix(job_dir, "/") ? "" : "/",
                           index);
}

static bool check_known(const char *job_dir, char **values, Error **err)
{
    g_autofree char *filled = fill(job_dir, values);
    g_autoptr(GMatchInfo) match = NULL;

    if (!g_regex_match(placeholders(), filled, 0, &match))
        return true;

    g_autofree char *name = g_match_info_fetch(match, 1);
    g_autoptr(GString) choices = g_string_new(JOB_ID_PLACEHOLDER);

    for (char **value = values; *value; value++)
        g_string_append_printf(choices, ", {{%.*s}}", (int)strcspn(*value, "="), *value);
    fail(err, ERROR_INVALID, "--job-dir: {{%s}} is a placeholder that would not be replaced", name);
    return error_remedy(err, "this job has %s", choices->str);
}

static bool refuse_collision(const SweepGrid *grid, int64_t first, int64_t second, const char *path,
                             Error **err)
{
    g_auto(GStrv) one = grid_member(grid, first);
    g_auto(GStrv) other = grid_member(grid, second);

    fail(err, ERROR_INVALID, "members %" PRId64 " and %" PRId64 " would both save in %s", first,
         second, path);
    for (int i = 0; one[i]; i++) {
        g_autofree char *name = g_strndup(one[i], strcspn(one[i], "="));
        g_autofree char *placeholder = g_strconcat("{{", name, "}}", NULL);
        g_autofree char *filled = fill(placeholder, one);
        g_autofree char *other_filled = fill(placeholder, other);

        if (!g_str_equal(filled, other_filled))
            return error_remedy(err, "add %s to --job-dir", placeholder);
    }
    return error_remedy(err, "add " JOB_ID_PLACEHOLDER " to --job-dir");
}

static bool check_apart(const char *job_dir, const SweepGrid *grid, Error **err)
{
    g_autoptr(GHashTable) holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (int64_t index = 0; index < grid->size; index++) {
        g_auto(GStrv) values = grid_member(grid, index);
        g_autofree char *path = fill(job_dir, values);
        void *holder = NULL;

        if (strlen(path) >= PATH_MAX) {
            fail(err, ERROR_TOO_LARGE, "the --job-dir of member %" PRId64 " is too long", index);
            return error_remedy(err, "use " JOB_ID_PLACEHOLDER " in place of long values");
        }
        if (strstr(job_dir, JOB_ID_PLACEHOLDER))
            continue;
        /* No path is kept whole, since there may be 100,000. */
        char *key = g_compute_checksum_for_string(G_CHECKSUM_MD5, path, -1);

        holder = g_hash_table_lookup(holders, key);
        g_hash_table_insert(holders, key, GSIZE_TO_POINTER(index + 1));
        if (holder)
            return refuse_collision(grid, (int64_t)GPOINTER_TO_SIZE(holder) - 1, index, path, err);
    }
    return true;
}

bool job_dir_settle(Spec *spec, Error **err)
{
    if (!spec->job_dir || !job_dir_has_parameters(spec->job_dir))
        return true;

    g_autoptr(SweepGrid) grid = spec->sweep ? grid_parse(spec->sweep, NULL) : NULL;
    g_auto(GStrv) varying = grid ? grid_member(grid, 0) : NULL;
    g_auto(GStrv) fixed =
        environ_overlay(g_environ_setenv(NULL, "name", spec->name, true), spec->params);
    g_auto(GStrv) all = environ_overlay(g_strdupv(fixed), varying);

    if (!check_known(spec->job_dir, all, err))
        return false;
    for (char **value = varying; value && *value; value++) {
        g_autofree char *name = g_strndup(*value, strcspn(*value, "="));

        fixed = g_environ_unsetenv(fixed, name);
    }

    g_autofree char *typed = spec->job_dir;

    spec->job_dir = fill(typed, fixed);
    if (strlen(spec->job_dir) >= PATH_MAX) {
        fail(err, ERROR_TOO_LARGE, "--job-dir is too long once its placeholders are filled in");
        return error_remedy(err, "use " JOB_ID_PLACEHOLDER " in place of long values");
    }
    return check_job_dir_template(spec->job_dir, err) &&
           (!grid || !job_dir_has_parameters(spec->job_dir) ||
            check_apart(spec->job_dir, grid, err));
}
