/*
 * The terminal of an interactive job. The command starts only once its user has attached, so that
 * it finds their terminal's size and kind. The user types straight into the master. What the
 * command writes goes to the log, and to the user through a pipe, no faster than they read it.
 */
#pragma once

#include <poll.h>

#include "init/supervisor/output.h"
#include "init/supervisor/process_tree.h"
#include "proto/outcome.h"
#include "proto/packet.h"

enum {
    JOB_TERMINAL_POLLS = 2
};

typedef enum {
    TERMINAL_UNWANTED,
    TERMINAL_AWAITED,
    TERMINAL_ATTACHED,
    TERMINAL_LEFT,
} TerminalState;

typedef struct {
    TerminalState state;
    char *name;        /* for the command to open, once the user has attached */
    Strings variables; /* likewise, theirs */

    int user; /* their connection to the control socket */
    int master;
    int slave; /* kept open, or the master would fail whenever no process has it */
    int screen;
    Outbox unshown;
    int error;            /* why no terminal could be made */
    int64_t due_ms;       /* for the user to come, or for a look at the shells; or NEVER */
    int64_t signalled_ms; /* when a shell was last told to end */
    ProcessTree tree;
} JobTerminal;

/* For exec too. The master, whose slave has a name in the container and is the job's user's. */
int terminal_open_master(const LaunchSpec *launch);

JobTerminal job_terminal_new(const LaunchSpec *launch);
/* Says in the journal that the user may attach now. Safe to repeat. */
void job_terminal_invite(JobTerminal *terminal, const LaunchSpec *launch);
/* Takes the connection over, in TERMINAL_AWAITED. The descriptor is the user's own terminal. */
void job_terminal_attach(JobTerminal *terminal, const LaunchSpec *launch, int connection,
                         int their_terminal, const Strings *variables);

/* Fills in JOB_TERMINAL_POLLS entries, and then acts on what poll() has made of them. */
void job_terminal_watch(const JobTerminal *terminal, struct pollfd *fds);
void job_terminal_step(JobTerminal *terminal, const struct pollfd *fds, OutputPipe *output);

/* Returns false, and says why, if the user has left or has never come. */
bool job_terminal_holds(JobTerminal *terminal, Outcome *why);

/*
 * For a job that is ending; call it before the warning, and again by `due_ms`. A shell that ended
 * now would have SIGHUP sent to a trainer that is saving, and one that went on would start its next
 * command. So it is stopped, and is ended once the rest of its session has gone.
 */
void job_terminal_end_shells(JobTerminal *terminal, const LaunchSpec *launch);

/* Gives the log and the user the rest of the output, and frees everything. */
void job_terminal_finish(JobTerminal *terminal, OutputPipe *output);
