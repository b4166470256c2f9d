#include "diagnosis/left_out.h"

#include <inttypes.h>
#include <string.h>

#include "base/tree.h"
#include "diagnosis/pattern.h"
#include "job/places.h"

#define QUOTES "'\"`"

static const char absence[] =
    "(?i)no such file|not ?found|(does not|doesn't) exist|not a (valid )?"
    "(directory|file)|(cannot|can't|could not|couldn't|unable to) (find|open)";
static const char missing_module[] = "No module named '?(?<name>[\\w.]+)";

/* From the top of the copy, or NULL if it is elsewhere. */
static const char *in_copy(const char *word, int64_t job_id)
{
    g_autofree char *place = g_strdup_printf("/" PLACE_COPIES "/%" PRId64 "/", job_id);

    while (g_str_has_prefix(word, "./"))
        word += strlen("./");
    if (*word != '/')
        return word;
    return strstr(word, place) ? strstr(word, place) + strlen(place)
                               : path_within(CONTAINER_COPY, word);
}

static const char *find_path(const CopyLayout *copy, const char *path)
{
    for (char **left = copy->left_out; path && *left; left++)
        if (**left && path_within(*left, path))
            return *left;
    return NULL;
}

/* The module may be below any directory on Python's path. An extension has a longer suffix. */
static const char *find_module(const CopyLayout *copy, char *name)
{
    g_autofree char *inner = g_strconcat("/", g_strdelimit(name, ".", '/'), NULL);

    for (char **left = copy->left_out; *left; left++) {
        g_autofree char *stem = g_strconcat("/", *left, NULL);
        char *suffix = strchr(strrchr(stem, '/'), '.');

        if (suffix && (g_str_equal(suffix, ".py") || g_str_has_suffix(suffix, ".so")))
            *suffix = '\0';
        if (g_str_has_suffix(stem, inner) && !g_str_has_prefix(*left, "../"))
            return *left;
    }
    return NULL;
}

const char *left_out_find(const CopyLayout *copy, int64_t job_id, const char *line)
{
    if (!copy || !copy->left_out)
        return NULL;

    g_autoptr(GMatchInfo) import = pattern_find(missing_module, line);
    g_autofree char *module = match_group(import, "name");
    /* Between quotes a path may have spaces. */
    const char *const separators[] = {QUOTES, QUOTES " \t:,;()[]="};
    const char *found = module ? find_module(copy, module) : NULL;

    if (module || !pattern_is_in(absence, line))
        return found;
    for (size_t i = 0; i < G_N_ELEMENTS(separators) && !found; i++) {
        /* Where something is quoted, the other words are prose. */
        g_auto(GStrv) words = i == 0 || !pattern_is_in("(^|\\s)['\"].*['\"]", line)
                                  ? g_strsplit_set(line, separators[i], 0)
                                  : NULL;

        for (char **word = words; word && *word && !found; word++)
            found = find_path(copy, in_copy(*word, job_id));
    }
    return found;
}
