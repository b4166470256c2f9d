#include "init/supervisor/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/batch/allocation.h"
#include "init/batch/site.h"
#include "init/env/command.h"
#include "init/env/conda.h"
#include "init/env/environment.h"
#include "init/env/setup.h"
#include "init/gang/gang.h"
#include "init/results/progress.h"
#include "init/stall/detector.h"
#include "init/stall/dump.h"
#include "init/supervisor/control_socket.h"
#include "init/supervisor/job_terminal.h"
#include "init/supervisor/keepalive.h"
#include "init/supervisor/output.h"
#include "init/supervisor/preemption_watch.h"
#include "init/supervisor/reaper.h"
#include "init/supervisor/shm_cleanup.h"
#include "init/supervisor/sigterm_source.h"
#include "init/user/chown_dirs.h"
#include "init/user/search_access.h"
#include "init/user/user.h"
#include "init/version_check.h"
#include "proto/journal.h"
#include "rt/clock.h"
#include "rt/subprocess.h"

enum {
    /* After this long, a port that was free is looked at again. */
    PORTS_FRESH_MS = 1000,
    SHORT_WAIT_MS = 5,
};

typedef struct {
    LaunchSpec *launch;
    const char *self;
    Strings wrapped; /* the argv that has the set-up or the script in it, if any */
    char program[PATH_MAX];
    Gang *gang;
    ControlSocket control;
    OutputPipe output;
    JobTerminal terminal;
    int signal_fd;
    pid_t parent; /* at the start */
    Keepalive keepalive;
    Reaper reaper;
    StallDetector stall;
    PreemptionWatch preemption;
    Segments segments;
    BatchSite batch;
    ResultsProgress progress;

    bool launched;
    bool is_set_up;    /* or has no set-up */
    bool failed_first; /* the command did, and not because it was told to end */
    bool failure_recorded;
    bool is_ending;
    int64_t started_ms; /* the command */
} Init;

static void record_gang_failure(Init *init)
{
    if (init->gang->failed && !init->failure_recorded) {
        journal_failure(INIT_FD_JOURNAL, &init->gang->failure);
        init->failure_recorded = true;
    }
}

static void end_attempt(Init *init, Outcome why)
{
    gang_report(init->gang, &why);
    record_gang_failure(init);
}

static void reap(Init *init)
{
    pid_t pid;
    int status;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        control_reaped(&init->control, pid, status);
        if (pid != init->reaper.command)
            continue;

        Outcome outcome = command_outcome(init->launch, status);

        if (!init->is_set_up)
            setup_blame(init->launch, &outcome);
        if (init->gang->dismissed && !init->gang->failed)
            outcome = outcome_from_wait_status(init->launch->rank, 0);
        init->failed_first = !init->gang->failed && !outcome_is_success(&outcome);
        init->reaper.command = 0;
        journal_exited(INIT_FD_JOURNAL, &outcome);
        gang_report(init->gang, &outcome);
    }
    /* Every orphan falls to a subreaper, so having no child proves that all are dead. */
    init->reaper.is_alive = pid == 0;
}

static void take_signals(Init *init)
{
    struct signalfd_siginfo info;
    bool child_changed = false;

    while (read(init->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD) {
            child_changed = true;
        } else if (info.ssi_signo == SIGTERM) {
            reaper_note_term(&init->reaper, (pid_t)info.ssi_pid);
            /* The worker sends this once rank 0 has gone, whose reason may not have been read. */
            gang_hear_rank0(init->gang);
            end_attempt(init, sigterm_outcome(init->launch, &info, init->parent));
        } else if (init->reaper.command) {
            kill(-init->reaper.command, (int)info.ssi_signo);
        }
    }
    /* Last, so that a trainer which obeys a shutdown by exiting with 0 has not "succeeded". */
    if (child_changed)
        reap(init);
}

static char **first_argv(const Init *init)
{
    return init->wrapped.items ? init->wrapped.items : init->launch->argv.items;
}

static bool begin_batch(Init *init, Outcome *failure)
{
    BatchSite *batch = &init->batch;

    if (!batch->directory)
        return true;

    AUTO_BUFFER control = batch_site_path(batch, BATCH_CONTROL);

    control_open_for_batch(&init->control, control.data);
    batch_site_expose(batch, init->launch, init->gang->roster, init->output.files);
    return !init->is_set_up || batch_site_serve(batch, init->launch, init->gang->roster, failure);
}

/* Returns its pid, or 0. */
static pid_t start_command(Init *init, Outcome *failure)
{
    const LaunchSpec *launch = init->launch;

    /* As the user, who could not otherwise open /dev/stdout. */
    user_assume(launch);

    AUTO_FD output_fd = output_open(&init->output.fd);
    AUTO_FD errors_fd = launch->batch.errors ? output_open(&init->output.errors_fd) : -1;

    user_resume(launch);

    AUTO_FD input_fd = launch->input.len > 0 ? buffer_to_file(&launch->input) : -1;
    AUTO_FD set_up = init->is_set_up ? -1 : control_connect(&init->control);
    CommandFiles files = {{input_fd, output_fd, errors_fd >= 0 ? errors_fd : output_fd},
                          .terminal = init->terminal.name,
                          .variables = launch->tty ? &init->terminal.variables : NULL,
                          .set_up = set_up,
                          .hostfile = launch->hostfile};

    if (launch->setup && launch->rank == 0)
        journal_activity(INIT_FD_JOURNAL, "running --setup");

    /* Without its input it would succeed by doing nothing, so it fails as without output. */
    if (input_fd < 0 && launch->input.len > 0)
        files.standard[STDOUT_FILENO] = -1;
    init->segments.since = time(NULL);
    init->progress = progress_begin(launch);
    return command_start(launch, init->program, first_argv(init), &files, failure);
}

static void launch(Init *init)
{
    const LaunchSpec *launch = init->launch;
    Outcome failure;

    environment_complete(launch, init->gang->roster);
    environment_expand_arguments(init->launch);

    pid_t pid = begin_batch(init, &failure) ? start_command(init, &failure) : 0;

    init->launched = true;
    if (!pid) {
        end_attempt(init, failure);
        reap(init);
        return;
    }
    init->reaper.command = pid;
    init->reaper.is_alive = true;
    init->started_ms = now_ms();
    control_open(&init->control);
    journal_started(INIT_FD_JOURNAL, launch->rank, process_identify(pid));
}

static void launch_once_attended(Init *init)
{
    if (init->terminal.state != TERMINAL_AWAITED) {
        launch(init);
        return;
    }
    control_open(&init->control);
    job_terminal_invite(&init->terminal, init->launch);
}

static bool is_running(const Init *init)
{
    return init->reaper.command && !init->gang->failed && !init->gang->dismissed;
}

static int64_t timeout_at_ms(const Init *init)
{
    int64_t timeout_ms = init->control.timeout_ms;

    return timeout_ms && init->reaper.command && !init->is_ending ? init->started_ms + timeout_ms
                                                                  : NEVER;
}

/* Execs get the environment and the directory that the set-up has left. */
static void take_set_up(Init *init, ExecRequest *state)
{
    LaunchSpec *launch = init->launch;
    Outcome failure;

    init->is_set_up = true;
    setup_complete(launch, state);
    environment_replace(&state->env);
    string_replace(&launch->directory, state->directory);
    if ((launch->shell || command_find(launch, launch->argv.items[0], init->program, &failure)) &&
        batch_site_serve(&init->batch, launch, init->gang->roster, &failure))
        gang_report_set_up(init->gang);
    else
        end_attempt(init, failure);
}

/* A script asks for a rerun mostly when it has been warned, so the journal says that apart. */
static void obey_script(Init *init)
{
    ControlSocket *control = &init->control;
    Outcome cancelled = outcome_new(CAUSE_STOP, NO_RANK);

    outcome_explain(&cancelled, "", "its script has called scancel");
    if (control->cancel_wanted)
        end_attempt(init, cancelled);
    if (control->requeue_wanted) {
        journal_requeue(INIT_FD_JOURNAL);
        end_attempt(init, outcome_self_inflicted(init->launch->rank));
    }
    control->cancel_wanted = control->requeue_wanted = false;
}

static void serve_control(Init *init)
{
    ControlSocket *control = &init->control;

    if (control->stop_wanted)
        end_attempt(init, outcome_new(CAUSE_PREEMPTION, NO_RANK));
    if (control->set_up.directory && !init->is_set_up)
        take_set_up(init, &control->set_up);
    if (!control->is_set_up && init->launched && !is_running(init))
        control_refuse_waiting(control, &init->gang->failure);
    else if (!control->is_set_up && init->is_set_up)
        control_admit_waiting(control);
    if (init->gang->set_up && !init->gang->failed && control_resume_shell(control) &&
        init->launch->rank == 0)
        journal_activity(INIT_FD_JOURNAL, NULL);
}

static void heed_notices(Init *init)
{
    Outcome notice;

    if (preemption_is_calm(&init->preemption, init->launch, init->launched, &notice) ||
        init->gang->failed)
        return;
    end_attempt(init, notice);
    /* The power may go before the grace is over, and the next boot must know why. */
    fdatasync(INIT_FD_JOURNAL);
}

static void watch_for_stall(Init *init)
{
    const LaunchSpec *launch = init->launch;

    if (!is_running(init) || now_ms() < init->stall.due_ms)
        return;
    segments_look(&init->segments, launch);
    stall_check(&init->stall, launch, init->output.stored + init->output.lost);
    if (launch->stall_ms)
        gang_report_stall(init->gang, init->stall.idle_ms >= launch->stall_ms);
}

static void begin_ending(Init *init)
{
    Cause cause = init->gang->failed ? init->gang->failure.cause : CAUSE_NONE;

    init->is_ending = true;
    if (cause == CAUSE_STALL)
        stall_dump(init->launch);
    segments_look(&init->segments, init->launch);
    control_hang_up(&init->control);
    reaper_end(&init->reaper, cause == CAUSE_PREEMPTION && init->launch->node.is_signalled);
    /* A cluster may kill us before the command has gone. */
    if (cause != CAUSE_NONE)
        progress_check(&init->progress, init->launch);
}

static void act(Init *init)
{
    Outcome why;

    if (!keepalive_holds(&init->keepalive, init->launch, &why))
        end_attempt(init, why);
    heed_notices(init);
    obey_script(init);
    take_signals(init);
    if (!job_terminal_holds(&init->terminal, &why) && (is_running(init) || !init->launched))
        end_attempt(init, why);
    watch_for_stall(init);
    gang_gather_from(init->gang, init->keepalive.held_ms);
    gang_step(init->gang);
    serve_control(init);
    if (now_ms() >= timeout_at_ms(init))
        end_attempt(init, outcome_new(CAUSE_TIMEOUT, NO_RANK));
    record_gang_failure(init);
    if (init->gang->released && !init->gang->failed && !init->launched)
        launch_once_attended(init);
    if (init->reaper.is_alive && !is_running(init) && !init->is_ending)
        begin_ending(init);
    if (init->is_ending)
        job_terminal_end_shells(&init->terminal, init->launch);
    reaper_step(&init->reaper, init->launch, &init->control);
}

static void await_event(Init *init)
{
    struct pollfd fds[7 + JOB_TERMINAL_POLLS] = {
        {.fd = init->output.fd, .events = POLLIN},
        {.fd = init->signal_fd, .events = POLLIN},
        {.fd = init->gang->fd, .events = POLLIN},
        {.fd = init->control.fd, .events = POLLIN},
        {.fd = init->keepalive.fd, .events = POLLIN},
        {.fd = notice_fd(init->preemption.watch), .events = POLLIN},
        {.fd = init->output.errors_fd, .events = POLLIN},
    };
    int64_t deadline = earlier(gang_deadline(init->gang), timeout_at_ms(init));

    deadline = earlier(deadline, init->keepalive.due_ms);
    deadline = earlier(deadline, init->terminal.due_ms);
    deadline = earlier(deadline, reaper_deadline(&init->reaper));
    deadline = earlier(deadline, preemption_deadline(&init->preemption));
    if (is_running(init))
        deadline = earlier(deadline, init->stall.due_ms);
    job_terminal_watch(&init->terminal, fds + 7);
    poll(fds, sizeof fds / sizeof *fds, ms_until(deadline));
    if (fds[0].revents || fds[6].revents)
        output_copy(&init->output);
    job_terminal_step(&init->terminal, fds + 7, &init->output);
    if (fds[3].revents)
        control_step(&init->control, is_running(init));
}

static sigset_t handled_signals(void)
{
    return SIGSET(SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2);
}

void supervise_hold_signals(void)
{
    sigset_t set = handled_signals();

    /* A log that cannot be written must not kill us. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/*
 * The start pipe may stay shut for as long as the job before this one runs, and that job may even
 * write our program. Returns false if this rank cannot run.
 */
static bool get_ready(Init *init, Host *self, bool has_fresh_ports, Outcome *failure)
{
    const LaunchSpec *launch = init->launch;

    *failure = outcome_new(CAUSE_SETUP, launch->rank);
    if (!user_prepare(launch, failure))
        return false;
    search_access_grant_job(launch);
    if (!user_check(launch, failure) ||
        (launch->conda_env && !(command_enter(launch, failure) && conda_activate(launch, failure))))
        return false;
    if (!has_fresh_ports && !host_reserve_ports(self, launch->ports)) {
        outcome_explain(failure, "retry when fewer programs are listening",
                        "cannot find %d free TCP ports", launch->ports);
        return false;
    }
    if (!batch_site_prepare(&init->batch, init->launch, init->self, self, failure))
        return false;
    if (!init->is_set_up || launch->shell)
        init->wrapped = setup_wrap(launch, init->self);
    return command_find(launch, first_argv(init)[0], init->program, failure);
}

static bool reload_launch(LaunchSpec *launch)
{
    clearenv(); /* which points into the launch spec */
    launch_clear(launch);
    *launch = (LaunchSpec){0};
    if (!launch_from_file(launch, STDIN_FILENO))
        return false;
    environment_begin(launch);
    return true;
}

static bool is_over(const Init *init)
{
    return !init->reaper.is_alive && gang_can_leave(init->gang) &&
           (init->launched || init->gang->failed);
}

static bool see_through(Init *init)
{
    Host self = {0};
    Outcome failure;
    char ticket = 0;
    int ports = host_reserve_ports(&self, init->launch->ports) ? init->launch->ports : -1;
    int64_t stale_at_ms = now_ms() + PORTS_FRESH_MS;

    environment_begin(init->launch);
    /* A long wait has time for this. After a short one it is left until the command runs. */
    if (poll(&(struct pollfd){.fd = INIT_FD_START, .events = POLLIN}, 1, SHORT_WAIT_MS) == 0)
        control_open(&init->control);
    if (read(INIT_FD_START, &ticket, 1) != 1 ||
        (ticket == START_RELOAD && !reload_launch(init->launch)))
        return false;

    bool ready =
        preemption_begin(&init->preemption, init->launch, init->signal_fd, &init->keepalive,
                         &failure) &&
        get_ready(init, &self, ports == init->launch->ports && now_ms() < stale_at_ms, &failure);

    init->gang = gang_join(init->launch, &self, ready ? NULL : &failure);
    for (act(init); !is_over(init); act(init))
        await_event(init);
    segments_free(&init->segments, init->launch);
    if (init->gang->failed)
        progress_check(&init->progress, init->launch);
    job_terminal_finish(&init->terminal, &init->output);
    output_finish(&init->output);
    batch_site_remove(&init->batch, init->launch);
    if (init->failed_first && init->launch->container.user.name && output_complains(&init->output))
        user_note_unwritable_directory(init->launch);
    chown_to_owner(&init->launch->container);
    journal_gone(INIT_FD_JOURNAL, init->launch->rank);

    bool is_well = !init->gang->failed;

    gang_free(init->gang);
    return is_well;
}

/* In a container, "." is the image's WORKDIR, and messages should call it by its name. */
static void name_directory(LaunchSpec *launch)
{
    char *whole = strcmp(launch->directory, ".") == 0 ? getcwd(NULL, 0) : NULL;

    if (whole) {
        free(launch->directory);
        launch->directory = whole;
    }
}

bool supervise_launch(LaunchSpec *launch, const char *self, int echo_fd)
{
    sigset_t handled = handled_signals();
    Init init = {.launch = launch,
                 .self = self,
                 .output = {.rank = launch->rank,
                            .fd = -1,
                            .echo_fd = echo_fd,
                            .errors_fd = -1,
                            .files = {-1, -1, -1},
                            .limit = launch->log_limit,
                            .is_spool = launch->is_remote},
                 .signal_fd = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK),
                 .parent = getppid(),
                 .terminal = job_terminal_new(launch),
                 .keepalive = keepalive_new(launch),
                 .is_set_up = !setup_is_wanted(launch),
                 .reaper = reaper_new()};

    if (init.signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        perror("chipq-init: cannot supervise processes");
        return false;
    }
    for (int fd = INIT_FD_JOURNAL; fd < INIT_FD_COUNT; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (launch->node.is_signalled)
        setsid(); /* see reaper_note_term() */
    init.control = control_new(launch, &init.terminal);
    name_directory(launch);

    bool is_well = see_through(&init);

    clearenv();
    control_close(&init.control);
    reaper_clear(&init.reaper);
    strings_clear(&init.wrapped);
    preemption_clear(&init.preemption);
    return is_well;
}

int supervise(const char *self)
{
    AUTO_LAUNCH launch = {0};

    supervise_hold_signals();
    if (launch_from_file(&launch, STDIN_FILENO))
        return supervise_launch(&launch, self, -1) ? EXIT_SUCCESS : EXIT_FAILURE;
    version_refuse_launch();
    fputs("chipq-init: standard input holds no launch spec; this program is started by chipq, from "
          "the same release\n",
          stderr);
    return EXIT_FAILURE;
}
