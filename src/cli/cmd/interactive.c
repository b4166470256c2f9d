#include "cli/cmd/interactive.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/text.h"
#include "cli/client/follow.h"
#include "cli/cmd/way_in.h"
#include "cli/ssh/remote_exec.h"
#include "cli/ssh/ssh.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "proto/outcome.h"

static struct termios usual;
static char farewell[64];
static volatile sig_atomic_t early_ending;

bool interactive_prepare(const Args *args, Error **err)
{
    /* The input is the terminal, and is not read beforehand. */
    g_hash_table_remove(args->given, "--interactive");
    /* Those of a file are for running unattended, and a prompt would look like a stall. */
    if (!json_has(args->flags, "retries"))
        args->spec->retries = 0;
    if (!json_has(args->flags, "requeue_on_timeout"))
        args->spec->requeue_on_timeout = false;
    if (!json_has(args->flags, "preemptible"))
        args->spec->preemptible = false;
    if (!json_has(args->flags, "stall_timeout"))
        args->spec->stall_ms = 0;
    if (isatty(STDIN_FILENO) || args_has(args, "--dry-run"))
        return true;
    fail(err, ERROR_INVALID, "an interactive job needs a terminal, and standard input is not one");
    return error_remedy(err, "to pipe input to a job, use -i without -t, as in: "
                             "echo 'python train.py' | chipq run -i -- bash");
}

/* The server sees our connection close. The way in dies with us, and leaves the terminal raw. */
static void leave(int signal)
{
    if (tcgetpgrp(STDIN_FILENO) == getpgrp())
        tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    write_fully(STDERR_FILENO, farewell, strlen(farewell));
    _exit(CODE_SIGNAL_BASE + signal);
}

static void catch_endings(void (*handler)(int), int flags)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        sigaction(endings[i], &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void note_ending(int signal)
{
    early_ending = signal;
}

/* A second signal is not put off, in case the server does not answer. */
void interactive_defer_leaving(void)
{
    catch_endings(note_ending, SA_RESTART | SA_RESETHAND);
}

/* kubectl passes on no TERM, and the size only a moment after the start. */
int interactive_attach(const char *job, Error **err)
{
    g_autoptr(json_t) reply = way_in_ask(job, json_pack("{s:b}", "attach", true), err);
    g_auto(GStrv) argv = json_dup_bytes_list(json_object_get(reply, "argv"));
    struct winsize size = {0};

    if (!argv)
        return EXIT_REFUSED;
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);

    g_autofree char *rows_and_columns = g_strdup_printf("%d,%d", size.ws_row, size.ws_col);

    strv_append(&argv, rows_and_columns);
    strv_append(&argv, g_getenv("TERM") ? g_getenv("TERM") : "dumb");
    return way_in_run(argv, err);
}

/* Otherwise it would attach and then be suspended, and the job would hold its devices for good. */
static void await_foreground(const char *id)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    if (foreground <= 0 || foreground == getpgrp())
        return;
    say("job %s has its turn, and is stopped unless you type fg within a minute", id);
    /* The kernel suspends a process that does this in the background. */
    tcdrain(STDIN_FILENO);
}

/* Returns false if the terminal was lost before the command had ended. */
static bool hold_session(char *id)
{
    g_autoptr(Error) error = NULL;

    await_foreground(id);
    tcgetattr(STDIN_FILENO, &usual);

    int code = remote_is_set() ? remote_exec_run((char *[]){"exec", "--attach", id, NULL}, "run",
                                                 REMOTE_EXEC_WITH_TERMINAL, &error)
                               : interactive_attach(id, &error);

    catch_endings(leave, 0);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &usual);
    if (error)
        report_error(error);
    return !error && code == 0;
}

static json_t *attend_to_end(char *id, Error **err)
{
    g_auto(WayInWait) wait = way_in_wait_new(id, json_pack("{s:b}", "attach", true));
    g_autoptr(json_t) options = json_pack("{s:b}", "follow", true);

    if (!way_in_open(&wait, err))
        return NULL;
    catch_endings(leave, 0);
    if (early_ending)
        leave(early_ending);
    say("submitted job %s", id);
    /* A job that was preempted gets the terminal again. */
    for (;;) {
        json_t *job = way_in_await(&wait, err);

        if (!json_is_null(job))
            return job;
        if (!hold_session(id))
            break;
    }
    if (!way_in_leave(&wait, err))
        return NULL;
    return follow(&(FollowRequest){.job = id, .options = options}, err);
}

int interactive_attend(const json_t *queued, bool as_json, Error **err)
{
    g_autofree char *id = id_of(queued);

    g_snprintf(farewell, sizeof farewell, "\nchipq: you have left, which ends job %s\n", id);
    tcgetattr(STDIN_FILENO, &usual);

    /* As for any job, standard output is then for the JSON alone. */
    AUTO_FD output = as_json ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : -1;

    if (output >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);

    g_autoptr(json_t) job = attend_to_end(id, err);

    if (output >= 0)
        dup2(output, STDOUT_FILENO);
    if (!job)
        return error_context(err, "lost sight of job %s", id);
    if (as_json)
        print_json(job);
    /* The user has seen its output. */
    json_object_del(job, "last_lines");
    if (json_get_bool(job, "remedy_is_log"))
        json_object_del(job, "remedy");
    if (exit_code_of(job) != 0)
        print_why(stderr, "chipq: ", job);
    return exit_code_of(job);
}
