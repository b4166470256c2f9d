#include "cli/ssh/remote_exec.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/spawn.h"
#include "base/text.h"
#include "cli/ssh/handshake.h"
#include "cli/ssh/session.h"
#include "cli/ssh/ssh.h"
#include "job/spec.h"
#include "proto/outcome.h"
#include "rt/buffer.h"

enum {
    /* The remote shell gets it all as one argument, with the program's path. */
    MAX_OPERAND = SPEC_MAX_STRING - PATH_MAX,
};

/* One of ssh's outputs, of which only what follows the mark is the command's. */
typedef struct {
    int from;
    FILE *to;
    GString *text;
    bool is_marked;
} SshOutput;

static volatile sig_atomic_t ssh_pid;
static volatile sig_atomic_t ending_signal;

static void ssh_output_clear(SshOutput *output)
{
    close_fd(&output->from);
    g_string_free(output->text, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SshOutput, ssh_output_clear)

/* No way of quoting suits every shell, and none of them has a meaning for base64. */
static char *encode(char **words, Error **err)
{
    g_autoptr(json_t) list = json_bytes_list((const char *const *)words);
    g_autofree char *text = json_format(list);
    g_autofree char *operand = g_base64_encode((const guchar *)text, strlen(text));

    if (strlen(operand) <= MAX_OPERAND)
        return g_steal_pointer(&operand);
    fail(err, ERROR_TOO_LARGE, "the command line is too long to be sent through ssh");
    error_remedy(err, "shorten it to less than 90K; `chipq exec` can take text on its input");
    return NULL;
}

static GStrv decode(const char *operand)
{
    size_t len = 0;
    g_autofree guchar *text = g_base64_decode(operand, &len);
    g_autoptr(json_t) words = json_parse((const char *)text, len, NULL);

    return json_dup_bytes_list(words);
}

/* Returns the end that ssh writes to. */
static int ssh_output_open(SshOutput *output, Error **err)
{
    int ends[2] = {-1, -1};

    if (pipe2(ends, O_CLOEXEC) < 0)
        fail_errno(err, "cannot make a pipe");
    output->from = ends[0];
    return ends[1];
}

static void ssh_output_forward(SshOutput *output)
{
    GString *text = output->text;

    if (!text_read_more(output->from, text))
        close_fd(&output->from);

    const char *own = output->is_marked ? text->str : handshake_skip_noise(text);

    if (!own)
        return;
    fwrite(own, 1, text->str + text->len - own, output->to);
    fflush(output->to);
    g_string_truncate(text, 0);
    output->is_marked = true;
}

static void forward_both(SshOutput *output, SshOutput *errors)
{
    while (output->from >= 0 || errors->from >= 0) {
        struct pollfd fds[] = {{output->from, POLLIN, 0}, {errors->from, POLLIN, 0}};

        poll(fds, G_N_ELEMENTS(fds), -1);
        if (fds[0].revents)
            ssh_output_forward(output);
        if (fds[1].revents)
            ssh_output_forward(errors);
    }
}

static int run_with_pipes(const char *operand, int input, Error **err)
{
    g_auto(SshOutput) output = {-1, stdout, g_string_new(NULL), false};
    g_auto(SshOutput) errors = {-1, stderr, g_string_new(NULL), false};
    AUTO_FD output_end = ssh_output_open(&output, err);
    AUTO_FD errors_end = *err ? -1 : ssh_output_open(&errors, err);
    pid_t pid = *err ? -1 : ssh_start(operand, false, (int[]){input, output_end, errors_end}, err);

    close_fd(&output_end);
    close_fd(&errors_end);
    if (pid < 0)
        return EXIT_REFUSED;
    forward_both(&output, &errors);

    int code = ssh_wait(pid);

    return output.is_marked ? code : ssh_explain(code, errors.text->str, err);
}

static void pass_on(int signal)
{
    ending_signal = signal;
    kill(ssh_pid, SIGTERM);
}

/* ssh must be left the time to put the terminal back as it was. */
static int run_with_terminal(const char *operand, Error **err)
{
    static const int endings[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT};

    ssh_pid = ssh_start(operand, true, (int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, err);
    if (ssh_pid < 0)
        return EXIT_REFUSED;
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        sigaction(endings[i], &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_RESTART},
                  NULL);

    int code = ssh_wait(ssh_pid);

    return ending_signal ? CODE_SIGNAL_BASE + ending_signal : code;
}

int remote_exec_run(char **words, const char *name, RemoteExecKind kind, Error **err)
{
    g_auto(SshSession) keepalive = NO_SESSION;
    g_autofree char *operand = encode(words, err);
    g_autoptr(json_t) handshake =
        operand ? session_open(&keepalive, REMOTE_OP_KEEPALIVE, NULL, NULL, err) : NULL;

    if (!handshake)
        return EXIT_REFUSED;

    int code =
        kind == REMOTE_EXEC_WITH_TERMINAL
            ? run_with_terminal(operand, err)
            : run_with_pipes(operand, kind == REMOTE_EXEC_WITH_INPUT ? STDIN_FILENO : -1, err);

    if (*err || code != SSH_FAILED || session_finish(&keepalive))
        return code;
    fail(err, ERROR_SYSTEM, "the connection to %s was lost before `chipq %s` had ended",
         remote_name(), name);
    return error_remedy(err, "see how far it has got, and run it again if need be");
}

/* Without a terminal, sshd sends no signal when its client has gone: it only stops reading. */
static int await_exec(pid_t pid)
{
    AUTO_FD ended = pid_open(pid);
    struct pollfd fds[] = {{ended, POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
    int status = 0;

    if (ended >= 0 && poll(fds, G_N_ELEMENTS(fds), -1) > 0 && !fds[0].revents)
        kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    return outcome_from_wait_status(NO_RANK, status).code;
}

int remote_exec_receive(const char *operand, Error **err)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_auto(GStrv) words = decode(operand);
    AUTO_STRINGS argv = {0};

    if (!words) {
        fail(err, ERROR_INVALID, "'%s' is not a command as chipq sends one", operand);
        return error_remedy(err, "set CHIPQ_HOST=ssh://HOST, and chipq runs this by itself");
    }
    strings_add(&argv, self ? self : "chipq");
    strings_add_all(&argv, (const char *const *)words);
    if (!isatty(STDOUT_FILENO)) {
        dprintf(STDERR_FILENO, HANDSHAKE_MARK);
        dprintf(STDOUT_FILENO, HANDSHAKE_MARK);
    }

    pid_t pid = spawn_attached(argv.items, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, err);

    /* Ctrl-C is the command's, whose exit code we are to pass on. */
    signal(SIGINT, SIG_IGN);
    return pid < 0 ? EXIT_REFUSED : await_exec(pid);
}
