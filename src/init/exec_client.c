#include "init/exec_client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "init/terminal.h"
#include "proto/control.h"
#include "proto/outcome.h"
#include "rt/fdpass.h"
#include "rt/subprocess.h"

enum {
    EXIT_REFUSED = 125,
    CHUNK_SIZE = 4096,
    /* What a terminal can hold. Past that, a process that was left behind is writing. */
    MAX_FINAL_CHUNKS = 32,
};

static int refuse(const char *message, const char *remedy)
{
    fprintf(stderr, "chipq: %s\n  hint: %s\n", message, remedy);
    return EXIT_REFUSED;
}

static bool send_request(int control, const char *mode, char **command)
{
    AUTO_EXEC_REQUEST request = {.is_urgent = strstr(mode, ENTER_AT_ONCE) != NULL};
    bool with_terminal = strncmp(mode, "terminal", strlen("terminal")) == 0;

    strings_add_all(&request.argv, (const char *const *)command);
    if (with_terminal && getenv("TERM"))
        strings_printf(&request.env, "TERM=%s", getenv("TERM"));

    const int fds[] = {exec_request_to_file(&request), STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};

    if (strcmp(mode, ENTER_LIMIT) == 0)
        return fdpass_send(control, CONTROL_LIMIT, fds, 1);
    return fdpass_send(control, CONTROL_ENTER, fds, with_terminal ? 2 : 4);
}

/* A terminal in the job. An exec's output comes from its master, and the job's own from a pipe. */
typedef struct {
    int control;
    int master;
    int output;
    bool is_the_jobs;
} TerminalSession;

static bool show_output(int fd)
{
    char chunk[CHUNK_SIZE];
    ssize_t got = read(fd, chunk, sizeof chunk);

    if (got > 0)
        write_fully(STDOUT_FILENO, chunk, got);
    return got > 0;
}

/* Returns 0 once the control socket is readable, or else the signal that has ended the session. */
static int relay(const TerminalSession *session, int signals)
{
    AUTO_BUFFER typed = {0};
    struct signalfd_siginfo info;
    struct pollfd fds[] = {{session->control, POLLIN, 0},
                           {signals, POLLIN, 0},
                           {STDIN_FILENO, POLLIN, 0},
                           {session->output, POLLIN, 0},
                           {-1, POLLOUT, 0}};

    while (poll(fds, sizeof fds / sizeof *fds, -1) < 0 || !fds[0].revents) {
        if (fds[1].revents && read(signals, &info, sizeof info) > 0) {
            if (info.ssi_signo != SIGWINCH)
                return (int)info.ssi_signo;
            terminal_copy_size(STDIN_FILENO, session->master);
        }
        if (fds[2].revents && buffer_read(&typed, STDIN_FILENO) <= 0)
            fds[2].fd = -1;
        if (fds[2].fd < 0 && session->is_the_jobs)
            return SIGHUP;
        if (typed.len > 0)
            buffer_drop(&typed, write_fully(session->master, typed.data, typed.len));
        if (fds[3].revents && !show_output(session->output) && errno != EAGAIN)
            fds[3].fd = -1;
        fds[4].fd = typed.len > 0 && fds[3].fd >= 0 ? session->master : -1;
    }
    for (int i = 0; i < MAX_FINAL_CHUNKS && show_output(session->output); i++)
        continue;
    return 0;
}

/* Returns SIGHUP if the supervisor has gone without a word. */
static int show_rest(const TerminalSession *session)
{
    FdPacket end;

    if (!fdpass_receive(session->control, &end))
        return SIGHUP;
    while (show_output(session->output) || (end.count > 0 && show_output(end.fds[0])))
        continue;
    return 0;
}

static int attend_terminal(const TerminalSession *session)
{
    struct termios usual = {0};
    sigset_t set = SIGSET(SIGWINCH, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE);

    sigprocmask(SIG_BLOCK, &set, NULL);
    fcntl(session->master, F_SETFL, O_NONBLOCK);
    tcgetattr(STDIN_FILENO, &usual);

    struct termios raw = usual;

    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    /* It may have been resized since it was sent. */
    terminal_copy_size(STDIN_FILENO, session->master);

    int signal = relay(session, signalfd(-1, &set, SFD_CLOEXEC));

    if (!signal && session->is_the_jobs)
        signal = show_rest(session);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &usual);
    return signal;
}

static int read_end(int control)
{
    AUTO_BUFFER text = {0};
    Line line;

    while (buffer_read(&text, control) > 0)
        continue;
    if (!line_next(&text, &(size_t){0}, &line))
        return refuse("the job has ended", "see `chipq why`");

    Outcome outcome = outcome_decode(&line);

    if (*outcome.detail)
        refuse(outcome.detail, outcome.remedy);
    return outcome.code == NO_CODE ? EXIT_REFUSED : outcome.code;
}

int exec_client_run(const char *control_path, const char *mode, char **command)
{
    int control = socket_connect(control_path);
    FdPacket answer;

    if (control < 0 || !send_request(control, mode, command))
        return refuse("the job has ended, or its supervisor cannot be reached", "see `chipq why`");
    while (fdpass_receive(control, &answer) && answer.kind != CONTROL_ENDED) {
        bool has_terminal = answer.kind == CONTROL_TERMINAL && answer.count == 1;
        int signal =
            has_terminal
                ? attend_terminal(&(TerminalSession){control, answer.fds[0], answer.fds[0], false})
                : 0;

        if (answer.kind == CONTROL_WAIT)
            fputs("chipq: waiting for the job's set-up; to enter it now, use exec --no-wait\n",
                  stderr);
        if (signal)
            return CODE_SIGNAL_BASE + signal;
    }
    return read_end(control);
}

static void set_size_if_unknown(const char *rows_and_columns)
{
    struct winsize size = {0};
    char *comma;

    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_col > 0)
        return;
    size.ws_row = (unsigned short)strtoul(rows_and_columns, &comma, 10);
    size.ws_col = (unsigned short)strtoul(comma + (*comma == ','), NULL, 10);
    ioctl(STDIN_FILENO, TIOCSWINSZ, &size);
}

int exec_client_attach(const char *control_path, const char *rows_and_columns, const char *term)
{
    AUTO_EXEC_REQUEST request = {0};
    int control = socket_connect(control_path);
    FdPacket answer;

    if (term)
        strings_printf(&request.env, "TERM=%s", term);
    if (rows_and_columns)
        set_size_if_unknown(rows_and_columns);
    if (control < 0 ||
        !fdpass_send(control, CONTROL_ATTACH, (int[]){exec_request_to_file(&request), STDIN_FILENO},
                     2) ||
        !fdpass_receive(control, &answer) || answer.count != 2)
        return refuse("the job's terminal cannot be reached", "see `chipq why`");

    int signal = attend_terminal(&(TerminalSession){control, answer.fds[0], answer.fds[1], true});

    return signal ? CODE_SIGNAL_BASE + signal : EXIT_SUCCESS;
}
