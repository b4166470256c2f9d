/* chipq submit, shell and run, where Ctrl-C or SIGTERM may mean to detach or to stop the job. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <termios.h>

#include "cli/client/client.h"
#include "cli/client/follow.h"
#include "cli/cmd/interactive.h"
#include "cli/cmd/run.h"
#include "cli/submit/submission.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"
#include "proto/outcome.h"
#include "rt/process.h"

typedef enum {
    CHOICE_DETACH = 'd',
    CHOICE_STOP = 's',
    CHOICE_CONTINUE = 'c',
} InterruptChoice;

static int interrupts = -1; /* an eventfd */
static volatile sig_atomic_t interrupt_was_typed;
static volatile sig_atomic_t has_had_term;
static volatile sig_atomic_t terminator; /* the pid that sent it */

/* If the last one has not been taken, we are stuck on a full pipe or a frozen daemon. */
static void on_sigint(int signal G_GNUC_UNUSED, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    int saved = errno;

    if (poll(&(struct pollfd){.fd = interrupts, .events = POLLIN}, 1, 0) > 0)
        _exit(EXIT_DETACHED);
    interrupt_was_typed = info->si_code == SI_KERNEL;
    eventfd_write(interrupts, 1);
    errno = saved;
}

/* A second one is no sign of impatience: `timeout` sends two. */
static void on_sigterm(int signal G_GNUC_UNUSED, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    int saved = errno;

    if (info->si_pid == 1)
        _exit(CODE_SIGNAL_BASE + SIGTERM);
    if (!has_had_term) {
        terminator = info->si_pid;
        has_had_term = true;
        eventfd_write(interrupts, 1);
    }
    errno = saved;
}

static bool is_ignored(int signal)
{
    struct sigaction inherited;

    sigaction(signal, NULL, &inherited);
    return inherited.sa_handler == SIG_IGN;
}

static void catch_unless_ignored(int signal, void (*handler)(int, siginfo_t *, void *))
{
    if (!is_ignored(signal))
        sigaction(signal,
                  &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_RESTART | SA_SIGINFO},
                  NULL);
}

static bool has_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

/* Before the job exists, so that no Ctrl-C or closed pipe can leave one behind without a word. */
static void interrupt_catch(void)
{
    interrupts = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    catch_unless_ignored(SIGINT, on_sigint);
    /* Whoever has a terminal can come back to the job, and nohup asks that it go on. */
    if (!has_terminal() && !is_ignored(SIGHUP))
        catch_unless_ignored(SIGTERM, on_sigterm);
    signal(SIGPIPE, SIG_IGN);
}

static bool take_interrupt(void)
{
    return eventfd_read(interrupts, &(eventfd_t){0}) == 0;
}

/* Another Ctrl-C, or a terminal that is gone, takes the way that loses nothing. */
static InterruptChoice read_choice(int terminal, int64_t id)
{
    struct pollfd fds[] = {{terminal, POLLIN, 0}, {interrupts, POLLIN, 0}};

    for (char key = 0;;) {
        dprintf(terminal, "\nchipq: [d]etach from job %" PRId64 ", [s]top it, or [c]ontinue? ", id);
        if (poll(fds, G_N_ELEMENTS(fds), -1) < 0 || take_interrupt() ||
            read(terminal, &key, 1) != 1 || key == CEOF)
            return CHOICE_DETACH;
        key = g_ascii_tolower(key);
        if (key == CHOICE_DETACH || key == CHOICE_STOP || key == CHOICE_CONTINUE)
            return (InterruptChoice)key;
    }
}

/* Somebody who has pressed the key is asked, even if all our output goes to a pipe. */
static int open_terminal(void)
{
    if (interrupt_was_typed)
        return open("/dev/tty", O_RDWR | O_CLOEXEC);
    return has_terminal() ? dup(STDIN_FILENO) : -1;
}

static InterruptChoice ask(int64_t id)
{
    AUTO_FD terminal = open_terminal();
    struct termios usual;

    if (tcgetattr(terminal, &usual) < 0)
        return CHOICE_STOP;

    struct termios by_key = usual;

    by_key.c_lflag &= ~ICANON;
    by_key.c_cc[VMIN] = 1;
    tcsetattr(terminal, TCSANOW, &by_key);

    InterruptChoice choice = read_choice(terminal, id);

    tcsetattr(terminal, TCSAFLUSH, &usual);
    dprintf(terminal, "\n");
    return choice;
}

/* A user's systemd sends it at a logout or a shutdown, neither of which is about the job. */
static InterruptChoice choose_for_sigterm(void)
{
    Process sender;

    return process_read(terminator, &sender) && g_str_equal(sender.name, "systemd") ? CHOICE_DETACH
                                                                                    : CHOICE_STOP;
}

static bool interrupt_handle(const json_t *job)
{
    static bool is_stopping;
    int64_t id = json_get_int(job, "id");
    g_autoptr(Error) error = NULL;

    take_interrupt();

    InterruptChoice choice = is_stopping    ? CHOICE_DETACH
                             : has_had_term ? choose_for_sigterm()
                                            : ask(id);

    if (choice == CHOICE_DETACH)
        say("detached; to come back: chipq logs -f %" PRId64, id);
    if (choice == CHOICE_STOP) {
        say("stopping job %" PRId64, id);
        json_decref(
            client_post("/v1/actions/stop", json_pack("{s:[I]}", "jobs", (json_int_t)id), &error));
        if (error)
            report_error(error);
        is_stopping = !error;
    }
    return choice != CHOICE_DETACH;
}

static int run_interactive(const Args *args, Error **err)
{
    if (!interactive_prepare(args, err))
        return EXIT_REFUSED;
    if (args_has(args, "--dry-run"))
        return submit_dry_run(args, err);

    g_autoptr(json_t) queued = submit_job(args, interactive_defer_leaving, err);

    return queued ? interactive_attend(queued, args_has(args, "--json"), err) : EXIT_REFUSED;
}

static int run(const Args *args, Error **err)
{
    if (args->spec->tty)
        return run_interactive(args, err);
    if (args_has(args, "--dry-run"))
        return submit_dry_run(args, err);

    g_autoptr(json_t) queued = submit_job(args, interrupt_catch, err);

    if (!queued)
        return EXIT_REFUSED;

    g_autofree char *id = id_of(queued);

    if (isatty(STDERR_FILENO))
        say("submitted job %s", id);
    return follow_to_exit(
        (FollowRequest){.job = id, .interrupt_fd = interrupts, .on_interrupt = interrupt_handle},
        args_has(args, "--json"), err);
}

#define QUEUES_A_JOB \
    .operands = "[--] COMMAND...", .options = submit_options, .describes_job = true, .command_at = 1

const Command run_command = {
    .name = "run",
    .summary = "Queue a job, follow its log, and exit as it does",
    .details =
        "Ctrl-C on a terminal asks whether to detach or to stop the job; elsewhere it stops the "
        "job, and so does SIGTERM. A lost terminal or a closed pipe leaves the job running. With "
        "-it the command gets your terminal, Ctrl-C too, and the job ends when you leave.",
    .examples = EXAMPLES(
        {"Wait for a GPU, and train on it", "chipq run --gpus 1 -- python train.py"},
        {"Debug on a GPU", "chipq run -it --gpus 1 -- python -m pdb train.py"},
        {"In a container, with the code as it is now",
         "chipq run --gpus 1 --image IMAGE --working-dir . -- python train.py"},
        {"From a job file, with one option overridden", "chipq run -f job.yaml --timeout 2h"}),
    QUEUES_A_JOB,
    .run = run,
};

/* Only the job's host or image can tell which shells there are. */
static int shell(const Args *args, Error **err)
{
    Args with_command = *args;
    Spec *spec = args->spec;

    with_command.operands =
        (char *[]){"/bin/sh", "-c",
                   "exec \"$(command -v \"$SHELL\" || command -v bash || echo /bin/sh)\"", NULL};
    spec->tty = true;
    spec->shell = false;
    g_clear_pointer(&spec->batch_script, g_free);
    /* An ENTRYPOINT that is the trainer would take the shell for its arguments. */
    if (spec->container.image && !json_has(args->flags, "entrypoint")) {
        g_free(spec->container.entrypoint);
        spec->container.entrypoint = g_strdup("");
    }
    if (!spec->name)
        spec->name = g_strdup("shell");
    return run_interactive(&with_command, err);
}

const Command shell_command = {
    .name = "shell",
    .operands = "",
    .summary = "Wait for a turn, and open a shell that holds its devices until you leave",
    .details =
        "It is `chipq run -it` for your $SHELL, or where that is missing for bash or sh. With "
        "a job file, the shell takes the place of the file's command.",
    .examples =
        EXAMPLES({"Work on a GPU for at most two hours", "chipq shell --gpus 1 --timeout 2h"}),
    .options = submit_options,
    .describes_job = true,
    .run = shell,
};

int print_submitted(const Args *args, json_t *job, Error **err)
{
    if (args_has(args, "--json"))
        print_json(job);
    else
        printf("%" PRId64 "\n", json_get_int(job, "id"));
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail_errno(err, "job %" PRId64 " is queued, but its id cannot be printed",
                   json_get_int(job, "id"));
        return EXIT_REFUSED;
    }
    /* A person is told of a wait at once; a loop in a script would only be drowned in it. */
    if (json_has(job, "remedy") && isatty(STDERR_FILENO)) {
        json_object_del(job, "remedy");
        print_why(stderr, "chipq: ", job);
    }
    return EXIT_SUCCESS;
}

static int submit(const Args *args, Error **err)
{
    if (args->spec->tty) {
        fail(err, ERROR_INVALID,
             "submit does not stay, so its job can have no terminal (-t, --tty)");
        return error_remedy(err, "use `chipq run -it`, or leave it out");
    }
    if (args_has(args, "--dry-run"))
        return submit_dry_run(args, err);

    g_autoptr(json_t) job = submit_job(args, NULL, err);

    return job ? print_submitted(args, job, err) : EXIT_REFUSED;
}

const Command submit_command = {
    .name = "submit",
    .summary = "Queue a job and print its id",
    .details = "The job is on disk before its id is printed. It runs in this directory, with this "
               "environment.",
    .examples = EXAMPLES(
        {"Queue a job under a name", "chipq submit --gpus 4 --name big -- torchrun train.py"},
        {"Queue a job for each value",
         "chipq submit --sweep lr=0.1,0.01 -- python train.py --lr {{lr}}"}),
    QUEUES_A_JOB,
    .run = submit,
};
