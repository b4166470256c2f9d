#include "cloud/cloud.h"

#include "base/home.h"
#include "base/text.h"
#include "base/tool.h"
#include "rt/buffer.h"

enum {
    /* chipq-cloud gives up sooner by itself, and can then say what it was waiting for. */
    TIMEOUT_MS = 120 * 1000
};

/* These are about this machine and chipq's own programs, whatever a job would like them to be. */
static const char *const own_variables[] = {"LD_LIBRARY_PATH", "LD_PRELOAD", "CHIPQ_SYSROOT"};

static GStrv environment(const CloudQuery *query)
{
    GStrv env = g_strdupv(query->env);

    for (size_t i = 0; i < G_N_ELEMENTS(own_variables); i++) {
        const char *name = own_variables[i];
        const char *value = g_getenv(name);

        env = value ? g_environ_setenv(env, name, value, true) : g_environ_unsetenv(env, name);
    }
    return env;
}

static void add_option(GStrvBuilder *argv, const char *name, const char *value)
{
    if (value)
        strv_builder_printf(argv, "--%s=%s", name, value);
}

static GStrv command(const char *program, CloudVerb verb, const CloudQuery *query)
{
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();

    g_strv_builder_add_many(argv, program, cloud_verb_names[verb], NULL);
    add_option(argv, "name", query->name);
    add_option(argv, "project", query->project);
    add_option(argv, "zone", query->zone);
    add_option(argv, "cache", query->cache_dir);
    add_option(argv, "user", query->user);
    add_option(argv, "key", query->key);
    return g_strv_builder_end(argv);
}

json_t *cloud_ask(CloudVerb verb, const CloudQuery *query, Error **err)
{
    g_autofree char *program = program_find("chipq-cloud", err);

    if (!program)
        return NULL;

    g_auto(GStrv) argv = command(program, verb, query);
    g_auto(GStrv) env = environment(query);
    g_autoptr(GString) output = tool_run(&(Tool){.argv = (const char *const *)argv,
                                                 .env = (const char *const *)env,
                                                 .directory = query->directory,
                                                 .cancel_fd = query->cancel_fd,
                                                 .timeout_ms = TIMEOUT_MS},
                                         err);

    if (output)
        return json_parse_reply(output->str, output->len, err);
    error_context(err, "cannot ask Google Cloud");
    error_remedy(err, "try again");
    return NULL;
}

bool cloud_ask_begin(Subprocess *child, CloudVerb verb, const CloudQuery *query, Error **err)
{
    g_autofree char *program = program_find("chipq-cloud", err);

    if (!program)
        return false;

    g_auto(GStrv) argv = command(program, verb, query);
    g_auto(GStrv) env = environment(query);

    return subprocess_start(child, (Spawn){.argv = (const char *const *)argv,
                                           .env = (const char *const *)env,
                                           .directory = query->directory,
                                           .dies_with_caller = true}) ||
           fail_errno(err, "cannot start %s", program);
}

json_t *cloud_ask_finish(const Subprocess *child, Error **err)
{
    AUTO_BUFFER output = {0};

    buffer_read_file(&output, child->output, 0);
    return json_parse_reply(output.data ? output.data : "", output.len, err);
}
