#include "engine/backends/slurm/states.h"

#include <fcntl.h>

#include "base/text.h"
#include "base/units.h"
#include "engine/backends/slurm/request.h"
#include "proto/agent.h"
#include "rt/complaint.h"

enum {
    /* A warning comes up to a minute early, and a listing may be half a minute old. */
    WARNING_SLACK_MS = 90 * 1000,
    ASK_TIMEOUT_MS = 20 * 1000,
    DRAIN_TRIES = 4,
    DRAIN_PAUSE_MS = 1000,
};

#define GOES_ON "it starts by itself once that allows"

/* The first that matches holds. A wait without a remedy is an ordinary one. */
static const struct {
    const char *pattern;
    const char *words;
    const char *remedy;
    ObstacleKind kind;
} reasons[] = {
    {"^Resources", "it is next in Slurm's queue, and waits for nodes to come free",
     .kind = OBSTACLE_FULL},
    {"^Priority", "jobs of higher priority are ahead of it in Slurm's queue",
     .kind = OBSTACLE_BEHIND},
    {"^(None|Prolog|Cleaning|SchedDefer)", "Slurm has yet to schedule it", .remedy = NULL},
    {"^BeginTime", "it waits for the time that --begin gives", .remedy = NULL},
    {"^DependencyNever", "it depends on a Slurm job that has failed",
     .remedy = "stop it, and submit it again"},
    {"^Dependency", "it depends on another of Slurm's jobs", .remedy = NULL},
    {"^JobHeldUser", "it is held in Slurm", .remedy = "release it with scontrol release"},
    {"^(JobHeld|launch failed)", "Slurm's administrator, or a fault of a node, has put it on hold",
     .remedy = "ask them, or stop it and retry"},
    {"^ReqNodeNotAvail.*maintenance", "it would not end before a planned maintenance",
     .remedy = "with a shorter --timeout it may start sooner"},
    {"^(ReqNodeNotAvail|Nodes required|NodeDown|Partition(NodeLimit|Config))",
     "nodes that it needs are down, drained or reserved", .remedy = "see `sinfo -R`; " GOES_ON},
    {"^PartitionTimeLimit", "it asks for more time than the partition allows",
     .remedy = "stop it, and submit it with a shorter time"},
    {"^Partition(Down|Inactive)", "the partition is not running jobs",
     .remedy = "see `sinfo`; " GOES_ON},
    {"^Reservation", "its reservation has not begun", .remedy = NULL},
    {"^Licenses", "it waits for a licence", .remedy = NULL},
    {"^(QOS|Assoc).*(Minutes|Billing|Wall)", "your account has used up its share of time",
     .remedy = "see `sshare` or your administrator; " GOES_ON},
    {"^(QOS(?!NotAllowed)|Assoc|Max)", "you or your account are at a limit of what may run at once",
     "see `sacctmgr show qos`; " GOES_ON, OBSTACLE_FULL},
    {"^(Invalid|.*NotAllowed)", "its account or QOS may not be used there",
     .remedy = "stop it, and mend the pool's account, qos or partition"},
    {"", "it is pending in Slurm", .remedy = NULL},
};

/* A time of day, since an interval would have to be told anew every minute. */
static char *estimate(const SqueueEntry *entry)
{
    g_autoptr(GDateTime) start = entry->start_s * 1000 > wall_clock_ms()
                                     ? g_date_time_new_from_unix_local(entry->start_s)
                                     : NULL;

    return start ? g_date_time_format(start, "; Slurm expects it to start by %F %R") : g_strdup("");
}

bool states_is(const SqueueEntry *entry, const char *states)
{
    g_auto(GStrv) names = g_strsplit(states, "|", 0);

    return entry->state && g_strv_contains((const char **)names, entry->state);
}

Obstacle states_explain_pending(const SqueueEntry *entry)
{
    g_autofree char *when = estimate(entry);
    g_autofree char *detail = g_strdup_printf("Slurm's job %s is pending in %s: %s", entry->id,
                                              entry->partition, entry->reason);
    size_t i = 0;

    /* These are limits on any one job. With several partitions, the reason is of only one. */
    if (!strchr(entry->partition, ',') &&
        text_matches("^((QOS|Assoc)(Max.*Per(Job|Node)|Min)|BadConstraints)", entry->reason))
        return obstacle_new(OBSTACLE_LASTING,
                            "compare what --dry-run asks for with `sacctmgr show qos`", NULL,
                            "Slurm would never start it, for the reason %s", entry->reason);
    while (!text_matches(reasons[i].pattern, entry->reason))
        i++;
    return obstacle_new(reasons[i].kind, reasons[i].remedy, detail, "%s%s", reasons[i].words, when);
}

static int find_silent(const Journal *journal)
{
    for (int rank = 0; rank < journal->hosts; rank++)
        if (journal->ranks[rank].host && !journal->ranks[rank].exited)
            return rank;
    return NO_RANK;
}

/* After MinJobAge, what slurmstepd has told the batch script is all that is left. */
static const char *recall_state(const char *output)
{
    static const char *const endings[][2] = {{"DUE TO NODE FAILURE", "NODE_FAIL"},
                                             {"DUE TO (PREEMPTION|JOB REQUEUE)", "PREEMPTED"},
                                             {"DUE TO TIME LIMIT", "TIMEOUT"},
                                             {"(\\*\\*\\*|DUE to SIGNAL)", "CANCELLED"}};

    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *pattern =
            g_strconcat("\\*\\*\\* JOB \\d+ ON \\S+ CANCELLED AT \\S+ ", endings[i][0], NULL);

        if (text_matches(pattern, output))
            return endings[i][1];
    }
    return "";
}

bool states_is_cleared(const SqueueEntry *entry, const char *directory)
{
    g_autofree char *output = entry->state ? NULL : text_read(directory, BATCH_OUTPUT);
    SqueueEntry last = {.state = entry->state ? entry->state : recall_state(output ? output : "")};

    return states_is(&last, STATES_ENDED) && !states_is(&last, "NODE_FAIL");
}

static char *ask(const Run *run, const char *const *argv)
{
    GString *output = client_run(run->task, (Tool){argv, .timeout_ms = ASK_TIMEOUT_MS}, NULL);

    return output ? g_strstrip(g_string_free(output, false)) : g_strdup("");
}

/* A node reports that just after it has had the job cancelled. */
static bool is_drained_by_prolog(const Run *run, const char *nodes)
{
    const char *argv[] = {"sinfo", "--noheader", "--all", "--format=%E", "--nodes", nodes, NULL};

    for (int tries = 0; *nodes && tries < DRAIN_TRIES; tries++) {
        await_readable(run->interrupt_fd, tries * DRAIN_PAUSE_MS);

        g_autofree char *why = ask(run, argv);

        if (text_matches("Prolog error", why))
            return true;
    }
    return false;
}

/*
 * Slurm cancels a job that it may not requeue, just as a user would. A prolog that runs with the
 * allocation leaves its error number as the job's status, which later releases print as a signal.
 * Another leaves a message; or, if the script was to run on its node, only that node drained.
 */
static bool has_failed_prolog(const Run *run, const SqueueEntry *entry, const char *output)
{
    if (journal_count_begun(&run->journal) == run->journal.hosts)
        return false;
    if (output && text_matches("Job prolog failed|Prolog failure on|running slurm prolog", output))
        return true;
    if (!states_is(entry, "CANCELLED|FAILED"))
        return false;

    g_autofree char *line =
        ask(run, (const char *[]){"squeue", "--noheader", "--states=all",
                                  "--Format=exit_code:|,nodelist:", "--jobs", entry->id, NULL});
    const char *bar = strchr(line, '|');

    return text_matches("^(4022|0:54)\\|", line) ||
           (bar && !output && states_is(entry, "CANCELLED") && is_drained_by_prolog(run, bar + 1));
}

/* Slurm warns a job of its time limit, and on some sites of its preemption. */
Outcome states_explain_end(const Run *run, const SqueueEntry *entry, const char *directory)
{
    g_autofree char *mark = text_read(directory, SPOOL_STOP);
    g_autofree char *output = text_read(directory, BATCH_OUTPUT);
    const char *state = entry->state ? entry->state : recall_state(output ? output : "");
    bool was_warned = mark && strstr(mark, BATCH_WARNED);
    bool is_late =
        !entry->state || (entry->limit_ms && entry->limit_ms - entry->used_ms <=
                                                 run->task->spec->grace_ms + WARNING_SLACK_MS);

    if (text_matches("^(NODE_FAIL|BOOT_FAIL)", state))
        return cause_lost_node(run, find_silent(&run->journal),
                               "Slurm has ended the job with NODE_FAIL");
    if (has_failed_prolog(run, entry, output))
        return cause_lost_node(run, NO_RANK, "its prolog has failed; `sinfo -R` names it");
    if (text_matches("^CANCELLED", state))
        return cause_new(CAUSE_STOP, NO_RANK, "if that was not meant: chipq retry",
                         "was cancelled in Slurm");
    if (text_matches("^(PREEMPTED|PENDING|REQUEUE)", state) ||
        (was_warned && !is_late && !text_matches("^(TIMEOUT|DEADLINE)", state)))
        return cause_preemption(NO_RANK, "was preempted by Slurm");
    if (text_matches("^(TIMEOUT|DEADLINE)", state) || was_warned)
        return cause_new(
            CAUSE_TIMEOUT, NO_RANK,
            "ask for more with --timeout, or go on from a checkpoint with `chipq retry`",
            "was ended at the time limit of its Slurm job");
    /* With OOMKillStep, the batch script outlives its ranks, and the job has merely FAILED. */
    if (text_matches("^OUT_OF_MEMORY", state) ||
        (output && text_matches("Detected \\d+ oom[-_]kill event", output)))
        return cause_out_of_memory(run->journal.failed ? run->journal.failure.rank : NO_RANK);
    return outcome_new(CAUSE_NONE, NO_RANK);
}

Outcome states_explain_no_start(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, BATCH_OUTPUT, NULL);
    AUTO_FD output = open(path, O_RDONLY | O_CLOEXEC);
    g_autofree char *complaint = output < 0 ? NULL : complaint_read(output);

    return cause_new(
        CAUSE_SETUP, NO_RANK,
        !complaint || strstr(complaint, directory)
            ? "the nodes must be of this machine's architecture and share chipq's state "
              "directory: set CHIPQ_HOME to one that they do, and may run programs from"
            : "retry, or see whether a plain `srun true` works in a batch job",
        "Slurm has ended its job before every rank began: %s",
        complaint ? complaint : "its node has written nothing to the state directory");
}
