#include "engine/backends/ssh/remote_exec.h"

#include <glib-unix.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <termios.h>

#include "base/text.h"
#include "engine/backends/ssh/observe.h"
#include "engine/backends/ssh/plan.h"
#include "proto/agent.h"

/* The words of the exec prefix. A word for each rank's node follows, and then those for the init.
 */
enum {
    WORD_RANK,
    WORD_TERMINAL,
    WORD_STATE_DIR,
    WORD_SCRATCH_DIR,
    WORD_LEASE_MS,
    WORD_KEEP_MS,
    WORD_SPOOL,
    WORD_JOB_DIR,
    WORD_COPY,
    WORD_HOSTS,
    WORD_NODES,
};

typedef struct {
    SshCall *call;
    SshEnding ending;
    Error **err;
} SshExec;

void ssh_exec_prefix(const ClusterRun *cluster, GStrvBuilder *words)
{
    const Task *task = cluster->run->task;
    const SshJob *job = cluster->data;
    const char *scratch = task->pool.cluster.scratch_dir;
    g_auto(Workspace) workspace = workspace_new(task, cluster->directory);

    g_strv_builder_add_many(words, EXEC_PREFIX_RANK, EXEC_PREFIX_TERMINAL, task->state_dir,
                            scratch ? scratch : "", NULL);
    strv_builder_printf(words, "%" PRId64, task->pool.lease_ms);
    strv_builder_printf(words, "%" PRId64, task->pool.cluster.keep_results_ms);
    g_strv_builder_add_many(words, cluster->directory,
                            workspace.job_dir ? workspace.job_dir : workspace.path,
                            workspace.copy ? workspace.copy : workspace.path, NULL);
    strv_builder_printf(words, "%u", job->nodes->len);
    for (guint i = 0; i < job->nodes->len; i++) {
        g_autoptr(json_t) node = node_to_json(job->nodes->pdata[i]);
        g_autofree char *text = json_format(node);

        g_strv_builder_add(words, text);
    }
}

static void on_output(Buffer *output, void *data)
{
    SshExec *exec = data;

    if (write_fully(STDOUT_FILENO, output->data, output->len) < output->len)
        ssh_call_cancel(&exec->call);
    output->len = 0;
}

static void on_end(const Error *error, void *data)
{
    SshExec *exec = data;

    if (error && exec->ending.code == NO_CODE)
        *exec->err = error_copy(error);
}

static gboolean on_resize(void *data)
{
    SshExec *exec = data;
    struct winsize size;

    if (exec->call && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ssh_call_resize(exec->call, &size);
    return G_SOURCE_CONTINUE;
}

/* So that the terminal is put back. */
static gboolean on_signal(void *data)
{
    ssh_call_cancel(&((SshExec *)data)->call);
    return G_SOURCE_CONTINUE;
}

static void attend(SshExec *exec, bool has_terminal)
{
    struct termios usual;
    bool is_raw = has_terminal && tcgetattr(STDIN_FILENO, &usual) == 0;

    if (is_raw) {
        struct termios raw = usual;

        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
        g_unix_signal_add(SIGWINCH, on_resize, exec);
        g_unix_signal_add(SIGTERM, on_signal, exec);
        g_unix_signal_add(SIGINT, on_signal, exec);
    }
    ssh_call_feed(exec->call, STDIN_FILENO);
    while (exec->call)
        g_main_context_iteration(NULL, true);
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &usual);
}

static int64_t number_of(const char *word)
{
    return g_ascii_strtoll(word, NULL, 10);
}

int ssh_exec_run(char **words, Error **err)
{
    int64_t count = g_strv_length(words);
    int64_t hosts = count > WORD_NODES ? number_of(words[WORD_HOSTS]) : 0;
    int64_t rank = hosts ? number_of(words[WORD_RANK]) : 0;

    if (rank < 0 || rank >= hosts || hosts >= count - WORD_NODES)
        return fail(err, ERROR_INVALID, "this program is started by chipq, from the same release");

    const char *described = words[WORD_NODES + rank];
    g_autoptr(json_t) object = json_parse(described, strlen(described), NULL);
    g_autoptr(Node) node = node_from_json(object);
    g_autofree char *init = g_build_filename(words[WORD_SPOOL], AGENT_INIT, NULL);
    Task task = {.state_dir = words[WORD_STATE_DIR],
                 .pool = {.lease_ms = number_of(words[WORD_LEASE_MS]),
                          .cluster = {.scratch_dir =
                                          *words[WORD_SCRATCH_DIR] ? words[WORD_SCRATCH_DIR] : NULL,
                                      .keep_results_ms = number_of(words[WORD_KEEP_MS])}}};
    bool has_terminal = g_str_equal(words[WORD_TERMINAL], "true");
    SshExec exec = {.ending.code = NO_CODE, .err = err};
    struct winsize size = {0};
    AUTO_STRINGS own = {0};

    if (has_terminal) {
        strings_printf(&own, "TERM=%s", g_getenv("TERM") ? g_getenv("TERM") : "dumb");
        strings_add(&own, init);
    }
    strings_add_all(&own, (const char **)words + WORD_NODES + hosts);
    if (g_str_equal(own.items[0], "send"))
        strings_add_all(&own, (const char *[]){words[WORD_JOB_DIR], words[WORD_COPY], NULL});

    /* Their worker makes the connection, and knows when a refused login may be tried again. */
    bool is_for_results = g_str_has_suffix(own.items[0], "-results");

    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    signal(SIGPIPE, SIG_IGN);
    ssh_call_start(&task, &exec.call,
                   &(SshRequest){node, (const char **)own.items, on_output, on_end, &exec,
                                 has_terminal ? "env" : init, &exec.ending,
                                 .shares_only = is_for_results, .passes_errors = true,
                                 .terminal = has_terminal ? &size : NULL});
    attend(&exec, has_terminal);
    return exec.ending.code == NO_CODE ? EXIT_REFUSED : exec.ending.code;
}
