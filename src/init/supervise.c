#include "init/supervise.h"

#include <errno.h>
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

#include "init/accounts.h"
#include "init/command.h"
#include "init/conda.h"
#include "init/door.h"
#include "init/environment.h"
#include "init/evidence.h"
#include "init/family.h"
#include "init/gang.h"
#include "init/lend.h"
#include "init/lookout.h"
#include "init/output.h"
#include "init/segments.h"
#include "init/sender.h"
#include "init/setup.h"
#include "init/tether.h"
#include "init/user.h"
#include "init/vigil.h"
#include "wire/clock.h"
#include "wire/record.h"

enum {
    /* After this long, a port that was free is looked at again. */
    PORTS_FRESH_MS = 1000,
    SHORT_WAIT_MS = 5,
};

typedef struct {
    Plan *plan;
    const char *self;
    Strings wrapped; /* the argv that has the set-up or the script in it, if any */
    char program[PATH_MAX];
    Gang *gang;
    Door door;
    Output output;
    int signal_fd;
    pid_t parent; /* at the start */
    Tether tether;
    Family family;
    Vigil vigil;
    Lookout lookout;
    Segments segments;

    bool launched;
    bool is_set_up;    /* or has no set-up */
    bool failed_first; /* the command did, and not because it was told to end */
    bool failure_recorded;
    bool is_ending;
    int64_t timeout_at_ms;
} Init;

static void record_gang_failure(Init *init)
{
    if (init->gang->failed && !init->failure_recorded) {
        record_failure(INIT_FD_RECORD, &init->gang->failure);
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
        door_reaped(&init->door, pid, status);
        if (pid != init->family.command)
            continue;

        Outcome outcome = command_outcome(init->plan, status);

        if (!init->is_set_up)
            setup_blame(init->plan, &outcome);
        if (init->gang->dismissed && !init->gang->failed)
            outcome = outcome_from_wait_status(init->plan->rank, 0);
        init->failed_first = !init->gang->failed && !outcome_is_success(&outcome);
        init->family.command = 0;
        init->timeout_at_ms = NEVER;
        record_exited(INIT_FD_RECORD, &outcome);
        gang_report(init->gang, &outcome);
    }
    /* Every orphan falls to a subreaper, so having no child proves that all are dead. */
    init->family.is_alive = pid == 0;
}

static void take_signals(Init *init)
{
    struct signalfd_siginfo info;
    bool child_changed = false;

    while (read(init->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD) {
            child_changed = true;
        } else if (info.ssi_signo == SIGTERM) {
            family_note_term(&init->family, (pid_t)info.ssi_pid);
            end_attempt(init, sender_judge(init->plan, &info, init->parent));
        } else if (init->family.command) {
            kill(-init->family.command, (int)info.ssi_signo);
        }
    }
    /* Last, so that a trainer which obeys a shutdown by exiting with 0 has not "succeeded". */
    if (child_changed)
        reap(init);
}

static char **first_argv(const Init *init)
{
    return init->wrapped.items ? init->wrapped.items : init->plan->argv.items;
}

static void launch(Init *init)
{
    const Plan *plan = init->plan;

    /* As the user, who could not otherwise open /dev/stdout. */
    user_assume(plan);

    int output_fd = output_open(&init->output);

    user_resume(plan);

    int input_fd = plan->input.len > 0 ? buffer_to_file(&plan->input) : -1;
    Files files = {{input_fd, output_fd, output_fd},
                   .set_up = init->is_set_up ? -1 : door_connect(&init->door),
                   .hostfile = plan->hostfile};
    Outcome failure;

    environment_complete(plan, init->gang->roster);
    environment_expand_arguments(init->plan);
    if (plan->setup && plan->rank == 0)
        record_activity(INIT_FD_RECORD, "running --setup");

    /* Without its input it would succeed by doing nothing, so it fails as it does without output.
     */
    if (input_fd < 0 && plan->input.len > 0)
        files.standard[STDOUT_FILENO] = -1;
    init->segments.since = time(NULL);
    pid_t pid = command_start(plan, init->program, first_argv(init), &files, &failure);
    close(output_fd);
    if (input_fd >= 0)
        close(input_fd);
    if (files.set_up >= 0)
        close(files.set_up);
    init->launched = true;
    if (!pid) {
        end_attempt(init, failure);
        reap(init);
        return;
    }
    init->family.command = pid;
    init->family.is_alive = true;
    if (plan->timeout_ms)
        init->timeout_at_ms = now_ms() + plan->timeout_ms;
    door_open(&init->door);
    record_started(INIT_FD_RECORD, plan->rank, process_identify(pid));
}

static bool is_running(const Init *init)
{
    return init->family.command && !init->gang->failed && !init->gang->dismissed;
}

/* Guests get the environment and the directory that the set-up has left. */
static void take_set_up(Init *init, Context *state)
{
    Plan *plan = init->plan;
    Outcome obstacle;

    init->is_set_up = true;
    setup_complete(plan, state);
    environment_replace(&state->env);
    free(plan->directory);
    plan->directory = string_copy(state->directory);
    if (plan->shell || command_find(plan, plan->argv.items[0], init->program, &obstacle))
        gang_report_set_up(init->gang);
    else
        end_attempt(init, obstacle);
}

static void attend_door(Init *init)
{
    Door *door = &init->door;

    if (door->stop_wanted)
        end_attempt(init, outcome_new(CAUSE_PREEMPTION, NO_RANK));
    if (door->set_up.directory && !init->is_set_up)
        take_set_up(init, &door->set_up);
    if (!door->is_set_up && init->launched && !is_running(init))
        door_refuse_waiting(door, &init->gang->failure);
    else if (!door->is_set_up && init->is_set_up)
        door_admit_waiting(door);
    if (init->gang->set_up && !init->gang->failed && door_let_go(door) && init->plan->rank == 0)
        record_activity(INIT_FD_RECORD, NULL);
}

static void heed_notices(Init *init)
{
    Outcome notice;

    if (lookout_is_calm(&init->lookout, init->plan, init->launched, &notice) || init->gang->failed)
        return;
    end_attempt(init, notice);
    /* The power may go before the grace is over, and the next boot must know why. */
    fdatasync(INIT_FD_RECORD);
}

static void keep_vigil(Init *init)
{
    const Plan *plan = init->plan;

    if (!is_running(init) || now_ms() < init->vigil.due_ms)
        return;
    segments_look(&init->segments, plan);
    vigil_look(&init->vigil, plan, init->output.stored + init->output.lost);
    if (plan->stall_ms)
        gang_report_stall(init->gang, init->vigil.idle_ms >= plan->stall_ms);
}

static void begin_ending(Init *init)
{
    Cause cause = init->gang->failed ? init->gang->failure.cause : CAUSE_NONE;

    init->is_ending = true;
    init->timeout_at_ms = NEVER;
    if (cause == CAUSE_STALL)
        evidence_record(init->plan);
    segments_look(&init->segments, init->plan);
    door_hang_up(&init->door);
    family_end(&init->family, cause == CAUSE_PREEMPTION && init->plan->node.is_signalled);
}

static void act(Init *init)
{
    Outcome snap;

    if (!tether_holds(&init->tether, init->plan, &snap))
        end_attempt(init, snap);
    heed_notices(init);
    take_signals(init);
    keep_vigil(init);
    gang_step(init->gang);
    attend_door(init);
    if (now_ms() >= init->timeout_at_ms)
        end_attempt(init, outcome_new(CAUSE_TIMEOUT, NO_RANK));
    record_gang_failure(init);
    if (init->gang->released && !init->gang->failed && !init->launched)
        launch(init);
    if (init->family.is_alive && !is_running(init) && !init->is_ending)
        begin_ending(init);
    family_step(&init->family, init->plan, &init->door);
}

static void await_event(Init *init)
{
    struct pollfd fds[] = {
        {.fd = init->output.fd, .events = POLLIN},
        {.fd = init->signal_fd, .events = POLLIN},
        {.fd = init->gang->fd, .events = POLLIN},
        {.fd = init->door.fd, .events = POLLIN},
        {.fd = init->tether.fd, .events = POLLIN},
        {.fd = notice_fd(init->lookout.watch), .events = POLLIN},
    };
    int64_t deadline = earlier(gang_deadline(init->gang), init->timeout_at_ms);

    deadline = earlier(deadline, init->tether.due_ms);
    deadline = earlier(deadline, family_deadline(&init->family));
    deadline = earlier(deadline, lookout_deadline(&init->lookout));
    if (is_running(init))
        deadline = earlier(deadline, init->vigil.due_ms);
    poll(fds, sizeof fds / sizeof *fds, ms_until(deadline));
    if (fds[0].revents)
        output_copy(&init->output);
    if (fds[3].revents)
        door_step(&init->door, is_running(init));
}

static sigset_t handled_signals(void)
{
    static const int handled[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaddset(&set, handled[i]);
    return set;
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
 * The gate may stay shut for as long as the job before this one runs, and that job may even write
 * our program. Returns false if this rank cannot run.
 */
static bool get_ready(Init *init, Host *self, bool has_fresh_ports, Outcome *obstacle)
{
    const Plan *plan = init->plan;

    *obstacle = outcome_new(CAUSE_SETUP, plan->rank);
    if ((plan->node.image && !accounts_resolve(init->plan, obstacle)) ||
        !user_prepare(plan, obstacle) ||
        (plan->conda_env && !(command_enter(plan, obstacle) && conda_activate(plan, obstacle))))
        return false;
    if (!init->is_set_up || plan->shell)
        init->wrapped = setup_wrap(plan, init->self);
    if (!command_find(plan, first_argv(init)[0], init->program, obstacle))
        return false;
    if (has_fresh_ports || host_reserve_ports(self, init->plan->ports))
        return true;
    outcome_explain(obstacle, "retry when fewer programs are listening",
                    "cannot find %d free TCP ports", init->plan->ports);
    return false;
}

static bool replan(Plan *plan)
{
    clearenv(); /* which points into the plan */
    plan_clear(plan);
    *plan = (Plan){0};
    if (!plan_from_file(plan, STDIN_FILENO))
        return false;
    environment_begin(plan);
    return true;
}

static Ending see_through(Init *init)
{
    Host self = {0};
    Outcome obstacle;
    char ticket = 0;
    int ports = host_reserve_ports(&self, init->plan->ports) ? init->plan->ports : -1;
    int64_t stale_at_ms = now_ms() + PORTS_FRESH_MS;

    environment_begin(init->plan);
    /*
     * In a long wait there is time for this. After a short one it is left until the command runs.
     */
    if (poll(&(struct pollfd){.fd = INIT_FD_GATE, .events = POLLIN}, 1, SHORT_WAIT_MS) == 0)
        door_open(&init->door);
    if (read(INIT_FD_GATE, &ticket, 1) != 1 || (ticket == GATE_REPLAN && !replan(init->plan)))
        return (Ending){.failed = true};

    bool ready =
        lookout_post(&init->lookout, init->plan, init->signal_fd, &init->tether, &obstacle) &&
        get_ready(init, &self, ports == init->plan->ports && now_ms() < stale_at_ms, &obstacle);

    init->gang = gang_join(init->plan, &self, ready ? NULL : &obstacle);
    for (act(init); init->family.is_alive || !gang_can_leave(init->gang); act(init))
        await_event(init);
    segments_free(&init->segments, init->plan);
    output_finish(&init->output);
    if (init->failed_first && init->plan->container.user && output_complains(&init->output))
        user_note_handicap(init->plan);
    lend_end(&init->plan->container);
    record_gone(INIT_FD_RECORD, init->plan->rank);

    Ending ending = {init->gang->released, init->gang->failed, init->gang->failure};

    gang_free(init->gang);
    return ending;
}

/* In a container, "." is the image's WORKDIR, and messages should call it by its name. */
static void name_directory(Plan *plan)
{
    char *whole = strcmp(plan->directory, ".") == 0 ? getcwd(NULL, 0) : NULL;

    if (whole) {
        free(plan->directory);
        plan->directory = whole;
    }
}

Ending supervise_plan(Plan *plan, const char *self, int echo_fd)
{
    sigset_t handled = handled_signals();
    Init init = {.plan = plan,
                 .self = self,
                 .output = {.rank = plan->rank,
                            .fd = -1,
                            .echo_fd = echo_fd,
                            .limit = plan->log_limit,
                            .is_spool = plan->is_remote},
                 .signal_fd = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK),
                 .parent = getppid(),
                 .tether = tether_new(plan),
                 .is_set_up = !setup_is_wanted(plan),
                 .family = family_new(),
                 .timeout_at_ms = NEVER};

    if (init.signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        perror("chipq-init: cannot supervise processes");
        return (Ending){.failed = true};
    }
    for (int fd = INIT_FD_RECORD; fd < INIT_FD_COUNT; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (plan->node.is_signalled)
        setsid(); /* see family_note_term() */
    init.door = door_new(plan);
    name_directory(plan);

    Ending ending = see_through(&init);

    clearenv();
    door_close(&init.door);
    family_clear(&init.family);
    strings_clear(&init.wrapped);
    lookout_clear(&init.lookout);
    return ending;
}

int supervise(const char *self)
{
    AUTO_PLAN plan = {0};

    supervise_hold_signals();
    if (plan_from_file(&plan, STDIN_FILENO))
        return supervise_plan(&plan, self, -1).failed ? EXIT_FAILURE : EXIT_SUCCESS;
    fprintf(stderr,
            "chipq-init: standard input holds no plan of version %d; this program is started by "
            "chipq, from the same release\n",
            WIRE_VERSION);
    return EXIT_FAILURE;
}
