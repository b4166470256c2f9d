#include "init/agent/detached.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "init/agent/results.h"
#include "init/agent/scratch.h"
#include "init/agent/workspace.h"
#include "proto/agent.h"
#include "proto/host.h"
#include "rt/directory.h"
#include "rt/process_traits.h"

enum {
    NAP_MS = 50
};

/*
 * It is held until the agent ends, and keeps `chipq-init tidy` away. systemd-tmpfiles heeds it too,
 * which would otherwise delete a long job's older files.
 */
static void hold(const char *directory)
{
    AUTO_FD fd = open(directory, O_RDONLY | O_CLOEXEC);

    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 && channel_lift_fd(fd) >= 0)
        futimens(fd, NULL);
}

/* These variables tell an attempt's processes from all others. */
static const char *const marks[] = {"CHIPQ_JOB_DIR", "CHIPQ_JOB_ID", "CHIPQ_ATTEMPT"};

enum {
    MARK_COUNT = sizeof marks / sizeof *marks
};

static bool is_mark(const EnvChange *change)
{
    for (size_t i = 0; i < MARK_COUNT; i++)
        if (strcmp(change->name, marks[i]) == 0)
            return true;
    return false;
}

/*
 * A spool may stay for good on a host that is never reached again. So its launch spec keeps only
 * what a successor needs, which runs nothing, and thus none of the job's secrets.
 */
static void forget_secrets(const Agent *agent)
{
    const LaunchSpec *whole = &agent->launch;
    const Spool *spool = &agent->channel.spool;
    LaunchSpec rest = {.rank = whole->rank, .hosts = whole->hosts};
    AUTO_BUFFER text = {0};
    AUTO_BUFFER path = {0};

    strings_add(&rest.argv, "false");
    rest.lease_ms = whole->lease_ms;
    rest.gather_ms = whole->gather_ms;
    string_replace(&rest.options.image, whole->options.image);
    string_replace(&rest.node.scratch, whole->node.scratch);
    string_replace(&rest.results.roots.job_dir, whole->results.roots.job_dir);
    string_replace(&rest.results.roots.copy, whole->results.roots.copy);
    string_replace(&rest.results.followed, whole->results.followed);
    for (const EnvChange *change = whole->changes; change < whole->changes + whole->change_count;
         change++)
        if (is_mark(change))
            launch_change_env(&rest, change->action, change->name, change->value);
    launch_encode(&rest, &text);
    launch_clear(&rest);
    buffer_printf(&path, "%s.new", spool_path(spool, RANK_LAUNCH));
    if (buffer_write_path(&text, path.data, O_CREAT | O_TRUNC, 0600))
        rename(path.data, spool_path(spool, RANK_LAUNCH));
}

/* The supervisor shares the journal's lock, so that is free once both have ended. */
bool detached_begin(Agent *agent)
{
    AUTO_RANK_START start = {0};

    if (!rank_start_read(&agent->channel.spool, &start))
        return false;
    hold(agent->channel.spool.directory);
    hold(start.workspace);
    if (agent->is_successor)
        return true;
    forget_secrets(agent);
    if (journal_reserve(INIT_FD_JOURNAL, 1))
        return flock(INIT_FD_JOURNAL, LOCK_EX) == 0;
    /* Or a successor would wait for room, to write that this agent was lost. */
    unlink(spool_path(&agent->channel.spool, RANK_JOURNAL));
    return false;
}

/* By way of another name, since the hosts may share the disk. */
bool detached_prepare(Agent *agent)
{
    const Spool *spool = &agent->channel.spool;
    AUTO_RANK_START start = {0};
    AUTO_STRINGS paths = {0};

    if (!rank_start_read(spool, &start) || !start.copy)
        return true;
    strings_printf(&paths, "%s/" SPOOL_BUNDLE, spool->directory);
    strings_add(&paths, spool_path(spool, "copy"));

    const char *bundle = paths.items[0];
    const char *unfinished = paths.items[1];

    if (!agent_await_snapshot(agent, bundle) || !agent_unpack(agent, bundle, unfinished))
        return false;
    if (rename(unfinished, start.copy) == 0 || errno == ENOTEMPTY)
        return true;
    outcome_explain(&agent->failure, SCRATCH_REMEDY, "cannot make %s: %s", start.copy,
                    strerror(errno));
    return false;
}

/* A crash leaves a file shorter than its reader has seen it, or with NULs at its end. */
static void mend_journal(int64_t known)
{
    AUTO_BUFFER text = {0};

    buffer_read_file(&text, INIT_FD_JOURNAL, 0);

    size_t sound = strlen(text.data);

    if (sound < text.len && ftruncate(INIT_FD_JOURNAL, (off_t)sound) < 0)
        return;
    for (text.len = 0; (int64_t)(sound + text.len) < known;)
        buffer_append(&text, "\n", 1);
    write_fully(INIT_FD_JOURNAL, text.data, text.len);
}

static bool is_survivor(const Process *process, const void *data)
{
    const LaunchSpec *launch = data;
    size_t matches = 0;

    for (const EnvChange *change = launch->changes; change < launch->changes + launch->change_count;
         change++)
        matches +=
            is_mark(change) && process_has_variable(process->id.pid, change->name, change->value);
    return matches == MARK_COUNT;
}

/* They are nobody's children any more. A container has ended with its supervisor. */
static void kill_survivors(Agent *agent)
{
    while (!agent->launch.options.image) {
        AUTO_PROCESS_LIST survivors = process_select(is_survivor, &agent->launch);

        if (!process_list_kill(&survivors))
            return;
        agent_wait(agent, -1, NAP_MS);
    }
}

/* The directory is there until the buckets are flushed, and what was relocated is back. */
static void suspect_loss(const Agent *agent)
{
    Outcome outcome = scratch_own_outcome(agent);

    if (!outcome_is_success(&outcome) || !agent->launch.node.scratch ||
        access(agent->launch.node.scratch, F_OK) < 0)
        return;
    outcome.cause = CAUSE_FLUSH;
    outcome_explain(
        &outcome, "see whether its results are whole, and retry it if they are not",
        "exited with code 0, but its agent was lost before all that it wrote was stored from %s",
        agent->launch.node.scratch);
    journal_failure(INIT_FD_JOURNAL, &outcome);
}

/* A supervisor that has lost its agent stops the command, with its grace. */
void detached_succeed(Agent *agent)
{
    Journal own;

    while (!agent->channel.is_resumed && !agent_is_deserted(agent))
        agent_wait(agent, -1, NAP_MS);
    while (flock(INIT_FD_JOURNAL, LOCK_EX | LOCK_NB) < 0)
        agent_wait(agent, -1, NAP_MS);
    mend_journal(agent->channel.ack.offsets[STREAM_JOURNAL]);
    journal_init(&own, agent->launch.hosts);
    journal_update(&own, INIT_FD_JOURNAL);
    if (!own.ranks[agent->launch.rank].gone)
        kill_survivors(agent);
    if (own.ranks[agent->launch.rank].results < RESULTS_FINAL &&
        !own.ranks[agent->launch.rank].closed)
        suspect_loss(agent);
    agent_resume_results(agent, &own);
    journal_clear(&own);
}

void detached_leave(Agent *agent)
{
    const Spool *spool = &agent->channel.spool;
    AUTO_RANK_START start = {0};

    while (!agent->channel.is_done && !agent_is_deserted(agent))
        agent_wait(agent, -1, INT_MAX);
    channel_close(&agent->channel);
    if (!rank_start_read(spool, &start))
        return;
    if (agent->channel.is_done) {
        workspace_leave(spool, &start);
    } else {
        utimensat(AT_FDCWD, spool->directory, NULL, 0);
        utimensat(AT_FDCWD, start.workspace, NULL, 0);
    }
}
