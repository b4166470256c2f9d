#include "init/supervisor/job_terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>

#include "init/terminal.h"
#include "init/user/user.h"
#include "proto/control.h"
#include "proto/journal.h"
#include "rt/clock.h"
#include "rt/fdpass.h"

enum {
    /* The server stops the job of a user who has gone. This is for when it could not see that. */
    ATTACH_TIMEOUT_S = 60,
    SHELL_CHECK_MS = 50,
    /* bash sleeps through a signal that comes just as it begins to wait for a key. */
    HANG_UP_AGAIN_MS = 1000,
    /* A cluster ends the user's way in with the job, so they get this long to show the end. */
    FAREWELL_MS = 3000,
    CHUNK_SIZE = 4096,
    /* More than a terminal holds. Past that, a process outside the job is writing. */
    MAX_FINAL_CHUNKS = 256,
};

int terminal_open_master(const LaunchSpec *launch)
{
    struct termios modes;

    user_assume(launch);

    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

    user_resume(launch);
    if (master >= 0 && unlockpt(master) < 0)
        close_fd(&master);
    /* Otherwise Backspace takes only one byte of a letter out of a line. */
    if (tcgetattr(master, &modes) == 0) {
        modes.c_iflag |= IUTF8;
        tcsetattr(master, TCSANOW, &modes);
    }
    return master;
}

JobTerminal job_terminal_new(const LaunchSpec *launch)
{
    return (JobTerminal){.state = launch->tty ? TERMINAL_AWAITED : TERMINAL_UNWANTED,
                         .user = -1,
                         .master = -1,
                         .slave = -1,
                         .screen = -1,
                         .due_ms = NEVER};
}

void job_terminal_invite(JobTerminal *terminal, const LaunchSpec *launch)
{
    if (terminal->due_ms != NEVER)
        return;
    terminal->due_ms = now_ms() + ATTACH_TIMEOUT_S * 1000L;
    journal_wants_terminal(INIT_FD_JOURNAL, launch->rank);
}

static void note_left(JobTerminal *terminal)
{
    terminal->state = TERMINAL_LEFT;
    close_fd(&terminal->user);
    close_fd(&terminal->screen);
    outbox_clear(&terminal->unshown);
}

static bool open_pair(JobTerminal *terminal, const LaunchSpec *launch)
{
    terminal->master = terminal_open_master(launch);
    terminal->name = terminal->master < 0 ? NULL : string_copy(ptsname(terminal->master));
    if (!terminal->name)
        return false;
    user_assume(launch);
    terminal->slave = open(terminal->name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    user_resume(launch);
    return terminal->slave >= 0;
}

void job_terminal_attach(JobTerminal *terminal, const LaunchSpec *launch, int connection,
                         int their_terminal, const Strings *variables)
{
    int ends[2];

    terminal->user = connection;
    terminal->due_ms = NEVER;
    if (!open_pair(terminal, launch) || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) {
        terminal->error = errno;
        close_fd(&terminal->master);
        note_left(terminal);
        return;
    }
    terminal->state = TERMINAL_ATTACHED;
    terminal->screen = ends[1];
    strings_extend(&terminal->variables, variables);
    fcntl(terminal->master, F_SETFL, O_NONBLOCK);
    terminal_copy_size(their_terminal, terminal->master);
    if (!fdpass_send(connection, CONTROL_TERMINAL, (int[]){terminal->master, ends[0]}, 2))
        note_left(terminal);
    close(ends[0]);
}

void job_terminal_watch(const JobTerminal *terminal, struct pollfd *fds)
{
    fds[0] = (struct pollfd){terminal->user, POLLIN, 0};
    fds[1] = outbox_size(&terminal->unshown) > 0 ? (struct pollfd){terminal->screen, POLLOUT, 0}
                                                 : (struct pollfd){terminal->master, POLLIN, 0};
}

static bool take_output(JobTerminal *terminal, OutputPipe *output)
{
    char chunk[CHUNK_SIZE];
    ssize_t got = read(terminal->master, chunk, sizeof chunk);

    /* The command has hung its terminal up. */
    if (got == 0 || (got < 0 && errno != EAGAIN))
        close_fd(&terminal->master);
    if (got <= 0)
        return false;
    output_store(output, chunk, got);
    if (terminal->screen >= 0)
        buffer_append(&terminal->unshown.bytes, chunk, got);
    return true;
}

void job_terminal_step(JobTerminal *terminal, const struct pollfd *fds, OutputPipe *output)
{
    if (fds[1].revents && fds[1].fd == terminal->master)
        take_output(terminal, output);
    if (fds[0].revents || !outbox_flush(&terminal->unshown, terminal->screen)) {
        journal_note(INIT_FD_JOURNAL, "its terminal was closed or cut off, which ends it");
        note_left(terminal);
    }
}

bool job_terminal_holds(JobTerminal *terminal, Outcome *why)
{
    if (terminal->state == TERMINAL_AWAITED && now_ms() >= terminal->due_ms) {
        journal_note(INIT_FD_JOURNAL, "nobody came to its terminal within %d s", ATTACH_TIMEOUT_S);
        terminal->due_ms = NEVER;
        note_left(terminal);
    }
    if (terminal->state != TERMINAL_LEFT)
        return true;
    *why = outcome_new(terminal->error ? CAUSE_SETUP : CAUSE_STOP, NO_RANK);
    if (terminal->error)
        outcome_explain(why, "run it without -t", "cannot make a terminal: %s",
                        strerror(terminal->error));
    return false;
}

static bool is_needed(const ProcessTree *tree, const TreeNode *shell)
{
    const TreeNode *node;

    FOR_EACH_NODE(node, tree)
        if (tree_node_is_alive(node) && node->kind != KIND_TERMINAL_SHELL &&
            node->process.session == shell->process.session)
            return true;
    return shell->has_children;
}

static void end_shell(JobTerminal *terminal, TreeNode *shell)
{
    pid_t pid = shell->process.id.pid;

    if (is_needed(&terminal->tree, shell)) {
        if (!shell->marks.is_signalled)
            kill(pid, SIGSTOP);
        return;
    }
    if (shell->marks.is_signalled &&
        (!tree_node_has_job_control(shell) || now_ms() < terminal->signalled_ms + HANG_UP_AGAIN_MS))
        return;
    terminal->signalled_ms = now_ms();
    /* With job control it ignores SIGTERM. */
    kill(pid, tree_node_has_job_control(shell) ? SIGHUP : SIGTERM);
    kill(pid, SIGCONT);
    shell->marks.is_signalled = true;
}

void job_terminal_end_shells(JobTerminal *terminal, const LaunchSpec *launch)
{
    TreeNode *node;

    if (!terminal->name || (terminal->due_ms != NEVER && now_ms() < terminal->due_ms))
        return;
    terminal->due_ms = now_ms() + SHELL_CHECK_MS;
    tree_look(&terminal->tree, launch);
    FOR_EACH_NODE(node, &terminal->tree)
        if (node->kind == KIND_TERMINAL_SHELL)
            end_shell(terminal, node);
}

static void say_farewell(const JobTerminal *terminal)
{
    const Outbox *unshown = &terminal->unshown;
    const Buffer text = {outbox_size(unshown) ? unshown->bytes.data + unshown->sent : NULL,
                         .len = outbox_size(unshown)};
    AUTO_FD rest = buffer_to_file(&text);

    if (fdpass_send(terminal->user, CONTROL_ENDED, &rest, rest >= 0))
        poll(&(struct pollfd){terminal->user, POLLIN, 0}, 1, FAREWELL_MS);
}

void job_terminal_finish(JobTerminal *terminal, OutputPipe *output)
{
    for (int i = 0; i < MAX_FINAL_CHUNKS && terminal->master >= 0 && take_output(terminal, output);
         i++)
        continue;
    if (terminal->user >= 0)
        say_farewell(terminal);
    note_left(terminal);
    close_fd(&terminal->master);
    close_fd(&terminal->slave);
    string_replace(&terminal->name, NULL);
    strings_clear(&terminal->variables);
    tree_clear(&terminal->tree);
}
