#include "init/agent/results.h"

#include <errno.h>
#include <string.h>

#include "init/results/scan.h"
#include "rt/clock.h"

enum {
    NAP_MS = 20,
    /* A node that is not a pod keeps them on its disk, so a stop need not wait for a sleeper. */
    STOPPING_WAIT_MS = 60 * 1000,
};

static bool has_results(const Agent *agent)
{
    const LaunchResults *results = &agent->launch.results;

    return results->roots.job_dir || results->roots.copy || results->followed;
}

static bool await_earlier(Agent *agent)
{
    const LaunchResults *results = &agent->launch.results;
    const Spool *spool = &agent->channel.spool;
    int64_t since_ms = now_ms();

    receipt_write(spool, RECEIPT_AWAITED);
    journal_results(INIT_FD_JOURNAL, spool->rank, RESULTS_AWAITED);
    for (; !agent->is_stopping && now_ms() < since_ms + results->restore_ms;
         agent_wait(agent, -1, NAP_MS)) {
        if (receipt_read(spool) == RECEIPT_RESTORED)
            return true;
        if (transfer_is_running(spool))
            since_ms = now_ms();
    }
    agent->failure.is_absence = true;
    outcome_explain(&agent->failure, "keep this machine awake until the job has started",
                    "the earlier results that it needs never arrived, so no command started");
    return false;
}

bool agent_restore_results(Agent *agent)
{
    const LaunchResults *results = &agent->launch.results;
    ResultsBrief *brief = &agent->results.brief;
    int64_t digest = 0;

    if (!has_results(agent))
        return true;
    *brief = (ResultsBrief){results->roots, scan_snapshot(results->roots.copy), results->followed};
    if (!brief_write(&agent->channel.spool, brief)) {
        outcome_explain(&agent->failure, "free some space on its host", "cannot write to %s: %s",
                        agent->channel.spool.directory, strerror(errno));
        return false;
    }
    if (results->restore_ms) {
        if (!await_earlier(agent))
            return false;
        digest = scan_digest(&brief->roots, &brief->snapshot);
        receipt_write(&agent->channel.spool, digest);
    }
    results_watch_begin(&agent->results, digest);
    journal_results(INIT_FD_JOURNAL, agent->launch.rank, RESULTS_LIVE);
    return true;
}

void agent_resume_results(Agent *agent, const Journal *own)
{
    ResultsState state = own->ranks[agent->launch.rank].results;
    AUTO_BUFFER storage = {0};

    agent->results.is_on = (state == RESULTS_LIVE || state == RESULTS_FINAL) &&
                           brief_read(&agent->channel.spool, &storage, &agent->results.brief);
    agent->results.brief.roots = agent->launch.results.roots;
}

/* A pod's files go with it, so it stays for as long as its cluster lets it. */
static bool is_worth_waiting(const Agent *agent, int64_t receipt, int64_t idle_ms)
{
    const Channel *channel = &agent->channel;

    if (channel->kind != CHANNEL_DETACHED && idle_ms >= agent->launch.results.keep_ms)
        return false;
    if (channel->kind == CHANNEL_POD)
        return !(agent->is_stopping && channel->ack.is_collected);
    if (channel->kind == CHANNEL_DETACHED)
        return receipt != RECEIPT_REFUSED && !channel->is_done && !agent_is_deserted(agent);
    return receipt != RECEIPT_REFUSED && !channel->is_done &&
           now_ms() < channel->heard_ms + agent->launch.lease_ms &&
           !(agent->is_stopping && idle_ms > STOPPING_WAIT_MS);
}

static bool await_fetch(Agent *agent, int64_t digest)
{
    const Spool *spool = &agent->channel.spool;
    int64_t since_ms = now_ms();
    bool is_told = false;

    for (int64_t receipt; (receipt = receipt_read(spool)) != digest && receipt != RECEIPT_COMPLETE;
         agent_wait(agent, -1, NAP_MS)) {
        /* After the end of the log, since a worker that gives them up reads no further. */
        if (!is_told && spool->offsets[STREAM_LOG] >= lseek(STDOUT_FILENO, 0, SEEK_END))
            is_told = journal_results(INIT_FD_JOURNAL, spool->rank, RESULTS_FINAL);
        if (transfer_is_running(spool))
            since_ms = now_ms();
        if (!is_worth_waiting(agent, receipt, now_ms() - since_ms))
            return false;
    }
    return true;
}

bool agent_deliver_results(Agent *agent, const Journal *own)
{
    const Spool *spool = &agent->channel.spool;
    const ResultsBrief *brief = &agent->results.brief;
    bool has_run = agent->results.is_on;
    int64_t digest = has_run ? scan_digest(&brief->roots, &brief->snapshot) : 0;

    if (!has_results(agent))
        return true;
    agent->results.is_on = false;
    if (has_run && digest != receipt_read(spool)) {
        results_mark_pending(spool, true);
        ending_write(spool, own->failed ? ENDING_ABRUPT : ENDING_CLEAN);
        if (!await_fetch(agent, digest))
            return false;
    }
    results_mark_pending(spool, false);
    journal_results(INIT_FD_JOURNAL, spool->rank, RESULTS_HOME);
    return true;
}
