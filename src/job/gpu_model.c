#include "job/gpu_model.h"

#include <glib.h>

static GStrv list_words(const char *text)
{
    static const char *const makers[] = {"", "nvidia", "tesla", "geforce", "amd", "instinct", NULL};
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_auto(GStrv) parts = g_strsplit_set(lower, " _-.+", 0);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    for (char **part = parts; *part; part++)
        if (!g_strv_contains(makers, *part))
            g_strv_builder_add(words, *part);
    return g_strv_builder_end(words);
}

static char *squeeze(const char *text)
{
    g_auto(GStrv) words = list_words(text);

    return g_strjoinv("", words);
}

bool gpu_model_equals(const char *model, const char *name)
{
    g_autofree char *one = squeeze(model);
    g_autofree char *other = squeeze(name);

    return g_str_equal(one, other);
}

char *gpu_model_profile(const char *model)
{
    static GRegex *profile;
    g_autoptr(GMatchInfo) match = NULL;

    if (!profile)
        profile = g_regex_new("\\d+g\\.\\d+gb", G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    return g_regex_match(profile, model, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
}

bool gpu_model_matches(const char *model, const char *name)
{
    g_auto(GStrv) wanted = list_words(model);
    g_auto(GStrv) words = list_words(name);
    g_autofree char *wanted_profile = gpu_model_profile(model);
    g_autofree char *profile = gpu_model_profile(name);

    for (char **word = wanted; *word; word++)
        if (!g_strv_contains((const char *const *)words, *word))
            return gpu_model_equals(model, name);
    return !profile == !wanted_profile;
}
