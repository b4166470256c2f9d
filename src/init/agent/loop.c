#include "init/agent/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/supervisor/keepalive.h"
#include "init/supervisor/sigterm_source.h"
#include "init/transfer.h"
#include "proto/agent.h"
#include "rt/clock.h"

enum {
    BEATS_PER_LEASE = 12,
    NAP_MS = 20,
    READER_WAIT_MS = 2000,
    HOLD_MS = 3 * FRAME_BEAT_MS,
};

bool agent_place_fd(int fd, int number)
{
    return fd == number || (fd >= 0 && dup2(fd, number) == number && close(fd) == 0);
}

static bool place_file(const char *path, int flags, int number)
{
    return agent_place_fd(open(path, flags, 0600), number);
}

/* The places of the sockets are held, so that nothing else is opened there. */
bool agent_open(Agent *agent)
{
    const int appending = O_RDWR | O_CREAT | O_APPEND;
    const Spool *spool = &agent->channel.spool;
    sigset_t heard;
    int ends[2];

    if (!channel_open(&agent->channel) || !place_file("/dev/null", O_RDONLY, STDIN_FILENO) ||
        !place_file(spool_path(spool, RANK_LOG), appending, STDOUT_FILENO) ||
        !place_file(spool_path(spool, RANK_JOURNAL), appending, INIT_FD_JOURNAL) || pipe(ends) < 0)
        return false;
    agent->start_fd = channel_lift_fd(ends[1]);
    close(ends[1]);
    if (write_fully(agent->start_fd, "", 1) != 1 || !agent_place_fd(ends[0], INIT_FD_START) ||
        !place_file("/dev/null", O_RDONLY, INIT_FD_LISTEN) ||
        !place_file("/dev/null", O_RDONLY, INIT_FD_CONTROL))
        return false;
    fcntl(agent->start_fd, F_SETFL, O_NONBLOCK);
    sigprocmask(SIG_BLOCK, NULL, &heard);
    agent->signals = signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK);
    agent->parent = getppid();
    return agent->signals >= 0;
}

static void stop(Agent *agent, char word)
{
    if (agent->is_stopping)
        return;
    write_fully(agent->start_fd, &word, 1);
    close(agent->start_fd);
    agent->is_stopping = true;
    agent->stop_word = word;
}

/* Only a pod's signals are for its process 1 alone. Any other cluster sends them to every process.
 */
static void take_signals(Agent *agent)
{
    for (struct signalfd_siginfo info; read(agent->signals, &info, sizeof info) == sizeof info;) {
        if (info.ssi_signo == SIGTERM)
            stop(agent,
                 sigterm_outcome(&agent->launch, &info, agent->parent).cause == CAUSE_PREEMPTION
                     ? KEEPALIVE_SIGTERM
                     : KEEPALIVE_OWN_SIGTERM);
        else if (info.ssi_signo != SIGCHLD && agent->supervisor &&
                 agent->channel.kind == CHANNEL_POD)
            kill(agent->supervisor, (int)info.ssi_signo);
    }
}

bool agent_is_held(const Agent *agent)
{
    return agent->channel.ack.is_holding && now_ms() < agent->channel.heard_ms + HOLD_MS;
}

bool agent_is_deserted(const Agent *agent)
{
    const Channel *channel = &agent->channel;

    return channel->kind == CHANNEL_DETACHED &&
           now_ms() > channel->heard_ms + (channel->in < 0 ? READER_WAIT_MS : HOLD_MS);
}

bool agent_await_snapshot(Agent *agent, const char *mark)
{
    for (int64_t since_ms = now_ms();
         !agent->is_stopping && now_ms() < since_ms + agent->launch.gather_ms;
         agent_wait(agent, -1, NAP_MS)) {
        if (agent_is_held(agent))
            since_ms = now_ms();
        else if (access(mark, F_OK) == 0)
            return true;
    }
    agent->failure.is_absence = true;
    outcome_explain(&agent->failure, "keep this machine awake until the job has started",
                    "its snapshot never arrived, so no command started");
    return false;
}

bool agent_unpack(Agent *agent, const char *bundle, const char *directory)
{
    FILE *file = fopen(bundle, "re");
    mode_t usual = umask(0);
    bool is_unpacked = file && transfer_receive(file, directory, true, &agent->failure);

    if (file)
        fclose(file);
    else
        outcome_explain(&agent->failure, "retry", "cannot read %s: %s", bundle, strerror(errno));
    umask(usual);
    return is_unpacked;
}

/* Nobody can reach a detached agent whose spool has been deleted, so its rank counts as lost. */
static bool is_orphaned(const Agent *agent)
{
    struct stat journal;

    if (agent->channel.kind != CHANNEL_DETACHED)
        return getppid() != agent->parent;
    return fstat(INIT_FD_JOURNAL, &journal) == 0 && journal.st_nlink == 0;
}

bool agent_wait(Agent *agent, int fd, int most_ms)
{
    const LaunchSpec *launch = &agent->launch;
    Channel *channel = &agent->channel;
    struct pollfd fds[2 + CHANNEL_POLL_FDS] = {{fd, POLLIN, 0}, {agent->signals, POLLIN, 0}};

    channel_list_fds(channel, fds + 2);
    poll(fds, sizeof fds / sizeof *fds, (int)earlier(ms_until(channel->due_ms), most_ms));
    take_signals(agent);
    channel->has_changed |= results_watch_step(&agent->results, &channel->spool);
    channel_step(channel, launch);
    if (channel->ack.wants_stop || is_orphaned(agent))
        stop(agent, KEEPALIVE_STOP);
    if (!channel_is_attachable(channel) && now_ms() >= channel->heard_ms + launch->lease_ms)
        stop(agent, KEEPALIVE_CUT_OFF);
    if (!agent->is_stopping && now_ms() >= agent->beat_ms) {
        write_fully(agent->start_fd, &(char){agent_is_held(agent) ? KEEPALIVE_HOLD : '\0'}, 1);
        agent->beat_ms = now_ms() + earlier(launch->lease_ms, launch->gather_ms) / BEATS_PER_LEASE;
    }
    return fds[0].revents != 0;
}
