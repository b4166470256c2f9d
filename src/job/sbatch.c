#include "job/sbatch.h"

#include <string.h>

static const struct {
    const char *names;
    const char *remedy;
} taken[] = {
    {"-N|--(nodes|ntasks|ntasks-per-[a-z]+)\\b|-n", "use --hosts; each host runs the command once"},
    {"-J|--job-name\\b", "use --name"},
    {"-[oei]|--(output|error|input)\\b", "chipq keeps the log: see `chipq logs`"},
    {"-D|--chdir\\b", "submit from that directory, or use --working-dir"},
    {"--(export|get-user-env)\\b", "the job has your environment; add to it with --env"},
    {"-a|--array\\b", "submit a job for each member"},
    {"--requeue\\b", "chipq runs a preempted job again by itself"},
    {"--signal\\b", "use chipq's own --signal, with --grace for the time from it to the end"},
    {"-M|--clusters?(=| |$)", "submit from that cluster's login node"},
    {"-[WQ]|--(wrap|wait|test-only|quiet)(=| |$)", "leave it out"},
};

bool check_sbatch_arg(const char *text, Error **err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(taken); i++) {
        if (g_regex_match_simple(taken[i].names, text, G_REGEX_RAW | G_REGEX_ANCHORED, 0)) {
            fail(err, ERROR_INVALID, "sbatch's %.*s is for chipq to give", (int)strcspn(text, "= "),
                 text);
            return error_remedy(err, "%s", taken[i].remedy);
        }
    }
    return true;
}

void sbatch_add_args(GStrvBuilder *words, char **args)
{
    for (; args && *args; args++) {
        size_t len = strcspn(*args, " =");
        bool is_pair = **args == '-' && (*args)[len] == ' ';
        g_autofree char *first = is_pair ? g_strndup(*args, len) : g_strdup(*args);

        g_strv_builder_add(words, first);
        if (is_pair)
            g_strv_builder_add(words, *args + len + strspn(*args + len, " "));
    }
}

const char *sbatch_find_value(char **words, const char *name, const char *letter)
{
    const char *value = NULL;

    for (; *words; words++) {
        if (g_str_equal(*words, name) || g_str_equal(*words, letter))
            value = words[1];
        else if (g_str_has_prefix(*words, name) && (*words)[strlen(name)] == '=')
            value = *words + strlen(name) + 1;
        else if (g_str_has_prefix(*words, letter))
            value = *words + strlen(letter);
    }
    return value;
}
