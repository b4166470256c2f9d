#include "init/agent/agent.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/agent/buckets.h"
#include "init/agent/container.h"
#include "init/agent/detached.h"
#include "init/agent/devices.h"
#include "init/agent/pod.h"
#include "init/agent/relocate.h"
#include "init/agent/rendezvous.h"
#include "init/agent/results.h"
#include "init/agent/scratch.h"
#include "init/supervisor/keepalive.h"
#include "init/supervisor/supervisor.h"
#include "proto/agent.h"
#include "proto/pod.h"

enum {
    KILL_ROUND_MS = 50
};

static bool starts_with_any(const char *entry, const Strings *starts)
{
    for (size_t i = 0; i < starts->count; i++)
        if (strncmp(entry, starts->items[i], strlen(starts->items[i])) == 0)
            return true;
    return false;
}

/* Of two entries with the same name, the later holds. */
static void keep_variables(LaunchSpec *launch)
{
    const LaunchNode *node = &launch->node;
    Strings given = launch->inherited;

    launch->inherited = (Strings){0};
    for (char **entry = environ; *entry; entry++)
        if (starts_with_any(*entry, &node->kept) ||
            (node->dropped.count > 0 && !starts_with_any(*entry, &node->dropped)))
            strings_add(&launch->inherited, *entry);
    strings_extend(&launch->inherited, &given);
    strings_clear(&given);
    for (char **entry = environ; *entry; entry++)
        if (starts_with_any(*entry, &node->preferred))
            strings_add(&launch->inherited, *entry);
}

/* Only a supervisor that was killed leaves any. */
static void kill_orphans(Agent *agent)
{
    while (waitpid(-1, NULL, WNOHANG) >= 0) {
        AUTO_PROCESS_LIST orphans = process_descendants();

        if (process_list_kill(&orphans))
            agent_wait(agent, -1, KILL_ROUND_MS);
    }
}

static bool run_plain(Agent *agent, int echo_fd)
{
    pid_t supervisor = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -1 : fork();

    if (supervisor == 0) {
        close(agent->start_fd);
        close(agent->signals);
        channel_close(&agent->channel);
        string_replace(&agent->launch.control, spool_path(&agent->channel.spool, RANK_CONTROL));
        _exit(!supervise_launch(&agent->launch, agent->init_path, echo_fd));
    }
    if (supervisor < 0) {
        outcome_explain(&agent->failure, "retry", "cannot start a process: %s", strerror(errno));
        return false;
    }
    close(INIT_FD_LISTEN);
    close(INIT_FD_CONTROL);
    agent->supervisor = supervisor;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) != supervisor && ended >= 0;)
        agent_wait(agent, -1, ended ? 0 : INT_MAX);
    agent->supervisor = 0;
    kill_orphans(agent);
    return true;
}

/* Rank 0 listens before it fetches anything, so that the others can wait for it there. */
static bool run_steps(Agent *agent, int echo_fd)
{
    LaunchSpec *launch = &agent->launch;
    bool is_plain = !agent_container_is_wanted(launch);

    agent_wait(agent, -1, 0);
    if (agent->is_stopping || !agent_devices_take(agent) ||
        (launch->rank == 0 && launch->hosts > 1 && !rendezvous_listen(agent)) ||
        (agent->channel.kind == CHANNEL_POD && !pod_prepare(agent)) ||
        (agent->channel.kind == CHANNEL_DETACHED && !detached_prepare(agent)) ||
        !agent_restore_results(agent) || (!is_plain && !agent_container_prepare(agent)) ||
        !agent_buckets_mount(agent) || (launch->rank > 0 && !rendezvous_find_rank0(agent)) ||
        agent->is_stopping)
        return false;
    keep_variables(launch);
    return is_plain ? run_plain(agent, echo_fd) : agent_container_run(agent);
}

static void run(Agent *agent, int echo_fd)
{
    const Spool *spool = &agent->channel.spool;

    snprintf(agent->init_path, sizeof agent->init_path, "%s/" AGENT_INIT,
             agent->channel.kind == CHANNEL_POD ? POD_PAYLOAD : spool->directory);
    agent->failure = outcome_new(CAUSE_SETUP, spool->rank);
    if (run_steps(agent, echo_fd))
        return;
    if (agent->is_stopping)
        agent->failure = keepalive_explain(agent->stop_word, spool->rank);
    journal_failure(INIT_FD_JOURNAL, &agent->failure);
}

static void note_end(Journal *own, int rank)
{
    Outcome lost = outcome_new(CAUSE_LOST_HOST, rank);

    outcome_explain(&lost, "if nobody killed it by hand, its host may have run out of memory",
                    "its supervisor was killed");
    journal_update(own, INIT_FD_JOURNAL);
    if (!own->ranks[rank].gone && !own->failed)
        journal_failure(INIT_FD_JOURNAL, &lost);
    if (!own->ranks[rank].gone)
        journal_gone(INIT_FD_JOURNAL, rank);
    journal_update(own, INIT_FD_JOURNAL);
}

static int leave(Agent *agent, int echo_fd)
{
    Channel *channel = &agent->channel;
    Journal own;

    journal_init(&own, agent->launch.hosts);
    note_end(&own, agent->launch.rank);

    bool was_closed = own.ranks[agent->launch.rank].closed;
    bool is_home = was_closed || agent_deliver_results(agent, &own);

    if (channel->kind == CHANNEL_SHARED)
        fdatasync(STDOUT_FILENO);
    /* The agent that takes its place goes on waiting for the results to be fetched. */
    if (!was_closed && (is_home || !agent_is_deserted(agent)))
        journal_closed(INIT_FD_JOURNAL, agent->launch.rank);
    channel->due_ms = 0;
    if (channel->kind == CHANNEL_SHARED)
        channel_step(channel, &agent->launch);
    while (channel->kind == CHANNEL_PIPE && !channel->is_done)
        agent_wait(agent, -1, INT_MAX);
    if (channel->kind == CHANNEL_DETACHED)
        detached_leave(agent);

    int code = channel->kind == CHANNEL_POD ? pod_leave(agent, &own, echo_fd) : own.failed;

    journal_clear(&own);
    return code == EXIT_SUCCESS && !is_home ? POD_CODE_UNFETCHED : code;
}

/* The words are as proto/agent.h has them. A pod's host is the worker's to name. */
static bool begin(Agent *agent, int argc, char **argv)
{
    Channel *channel = &agent->channel;
    AUTO_BUFFER text = {0};

    if (channel->kind == CHANNEL_POD) {
        bool is_read = pod_read_launch(&agent->launch);

        channel->spool = (Spool){POD_SPOOL, agent->launch.rank, .is_own = true};
        return is_read && agent_open(agent);
    }
    errno = EINVAL;
    if (argc != 5)
        return false;
    channel->spool = (Spool){argv[1], (int)strtol(argv[2], NULL, 10), .is_own = true};
    if (!buffer_read_path(&text, spool_path(&channel->spool, RANK_LAUNCH)) ||
        !launch_decode(&agent->launch, &text))
        return false;
    string_replace(&agent->launch.rank0_address, argv[3]);
    agent->is_successor = channel->kind == CHANNEL_DETACHED &&
                          access(spool_path(&channel->spool, RANK_JOURNAL), F_OK) == 0;
    return agent_open(agent) && (channel->kind != CHANNEL_DETACHED || detached_begin(agent)) &&
           (agent->is_successor || journal_host(INIT_FD_JOURNAL, agent->launch.rank, argv[4]));
}

static ChannelKind kind_of(const char *word)
{
    return strcmp(word, "pod") == 0        ? CHANNEL_POD
           : strcmp(word, "pipe") == 0     ? CHANNEL_PIPE
           : strcmp(word, "detached") == 0 ? CHANNEL_DETACHED
                                           : CHANNEL_SHARED;
}

int agent_run(int argc, char **argv)
{
    Agent agent = {.channel.kind = kind_of(argv[0])};
    /* `kubectl logs` is to show the command's output too. */
    int echo_fd = agent.channel.kind == CHANNEL_POD ? channel_lift_fd(STDOUT_FILENO) : -1;
    int code = EXIT_FAILURE;

    signal(SIGCHLD, SIG_DFL);
    supervise_hold_signals();
    if (begin(&agent, argc, argv)) {
        if (agent.is_successor) {
            detached_succeed(&agent);
        } else {
            run(&agent, echo_fd);
            device_claims_release(&agent.claims);
            agent_buckets_flush(&agent);
            relocate_finish(&agent);
            scratch_leave(&agent);
        }
        code = leave(&agent, echo_fd);
        channel_close(&agent.channel);
    } else {
        fprintf(stderr, "chipq-init: error: cannot use its files in %s: %s\n",
                argc > 1 ? argv[1] : CONTAINER_ROOT, strerror(errno));
    }
    container_facts_clear(&agent.container);
    buffer_free(&agent.results.brief.snapshot);
    launch_clear(&agent.launch);
    return code;
}
