/* Reading a journal. Its writers are in journal_write.c. */
#include "proto/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void journal_init(Journal *journal, int hosts)
{
    *journal =
        (Journal){.hosts = hosts, .ranks = array_resize(NULL, 0, hosts, sizeof(RankJournal))};
}

void journal_clear(Journal *journal)
{
    strings_clear(&journal->cgroups);
    strings_clear(&journal->runtime);
    strings_clear(&journal->give_back);
    strings_clear(&journal->exec_prefix);
    strings_clear(&journal->notes);
    for (int rank = 0; rank < journal->hosts; rank++) {
        free(journal->ranks[rank].control);
        free(journal->ranks[rank].container);
        free(journal->ranks[rank].host);
        free(journal->ranks[rank].node);
        strings_clear(&journal->ranks[rank].evidence);
    }
    free(journal->waiting.reason);
    free(journal->waiting.remedy);
    free(journal->waiting.detail);
    free(journal->room_note);
    free(journal->cluster_id);
    free(journal->activity);
    free(journal->tpu);
    free(journal->code);
    free(journal->ranks);
    free(journal->stuck);
    *journal = (Journal){0};
}

static ProcessId decode_process(const Line *line)
{
    return (ProcessId){(pid_t)line_get_int(line, "pid", 0), line_get_int(line, "since", 0)};
}

static void take_failure(Journal *journal, const Outcome *outcome)
{
    /* Once every command has succeeded, no trouble while cleaning up can change that, unless it
     * loses what they wrote. */
    if (journal->failed || (journal->succeeded == journal->hosts && outcome->cause != CAUSE_FLUSH))
        return;
    journal->failed = true;
    journal->failure = *outcome;
}

static void take_failure_line(Journal *journal, const Line *line)
{
    Outcome failure = outcome_decode_among(line, journal->hosts);
    int64_t asked_ms = line_get_int(line, "asked", 0);

    if (!asked_ms || (!journal->failed && journal->succeeded < journal->hosts))
        journal->interrupted_ms = asked_ms;
    take_failure(journal, &failure);
}

/*
 * The news of a remote command's end may be older than the worker's interruption. The clocks may
 * differ, but a rank that warns its command records a failure of its own first.
 */
static bool has_forestalled_interruption(const Journal *journal, const Outcome *exit)
{
    return outcome_is_success(exit) && journal->exited_ms < journal->interrupted_ms;
}

static void take_exit(Journal *journal, const Outcome *exit)
{
    Outcome *failure = &journal->failure;

    journal->exited++;
    if (!journal->failed) {
        if (outcome_is_success(exit))
            journal->succeeded++;
        else
            take_failure(journal, exit);
    } else if (has_forestalled_interruption(journal, exit)) {
        journal->failed = ++journal->succeeded < journal->hosts;
        if (!journal->failed)
            *failure = (Outcome){0};
    } else if (failure->rank == NO_RANK && failure->code <= 0) {
        /* A stop, stall or timeout blames no rank, and takes its code from those that it ended. */
        failure->code = exit->code;
        failure->signal = exit->signal;
    }
}

static void take_rank_line(Journal *journal, const Line *line)
{
    int64_t index = line_get_int(line, "rank", NO_RANK);

    if (index < 0 || index >= journal->hosts)
        return;

    RankJournal *rank = &journal->ranks[index];

    if (line_is(line, "rank")) {
        rank->init = decode_process(line);
    } else if (line_is(line, "door")) {
        string_replace(&rank->control, line_get(line, "path", NULL));
    } else if (line_is(line, "container")) {
        string_replace(&rank->container, line_get(line, "name", NULL));
        rank->client = decode_process(line);
    } else if (line_is(line, "started")) {
        rank->command = decode_process(line);
        journal->started++;
        journal->started_ms = line_get_int(line, "time", 0);
    } else if (line_is(line, "working") || line_is(line, "idle")) {
        rank->pace = line_is(line, "idle") ? PACE_IDLE : PACE_WORKING;
        rank->pace_ms = line_get_int(line, "time", 0);
    } else if (line_is(line, "evidence")) {
        strings_add(&rank->evidence, line_get(line, "text", ""));
    } else if (line_is(line, "exited") && !rank->exited) {
        Outcome exit = outcome_decode(line);

        rank->exited = true;
        journal->exited_ms = line_get_int(line, "time", 0);
        take_exit(journal, &exit);
    } else if (line_is(line, "terminal")) {
        rank->wants_terminal = true;
    } else if (line_is(line, "gone")) {
        rank->gone = true;
    } else if (line_is(line, "host")) {
        string_replace(&rank->host, line_get(line, "name", NULL));
    } else if (line_is(line, "node")) {
        string_replace(&rank->node, line_get(line, "name", NULL));
    } else if (line_is(line, "relayed")) {
        rank->relayed = line_get_int(line, "offset", 0);
    } else if (line_is(line, "skipped")) {
        rank->skipped = line_get_int(line, "total", 0);
        rank->gaps++;
    } else if (line_is(line, "results")) {
        int64_t state = line_get_int(line, "state", RESULTS_NONE);

        if (state > rank->results && state <= RESULTS_HOME)
            rank->results = (ResultsState)state;
    } else if (line_is(line, "closed")) {
        journal->closed += !rank->closed;
        rank->closed = true;
    }
}

static void take_reboot(Journal *journal)
{
    journal->begun = true;
    for (RankJournal *rank = journal->ranks; rank < journal->ranks + journal->hosts; rank++)
        rank->init = rank->command = rank->client = (ProcessId){0};
}

static void take_crowding(Journal *journal, const Line *line)
{
    int64_t kind = line_get_int(line, "kind", CROWDING_NONE);
    int64_t hosts = line_get_int(line, "hosts", 0);
    bool is_crowded =
        (kind == CROWDING_BEHIND || kind == CROWDING_FULL) && hosts > 0 && hosts <= journal->hosts;

    journal->crowding = is_crowded ? (Crowding)kind : CROWDING_NONE;
    journal->hosts_lacking = is_crowded ? (int)hosts : 0;
}

static void take_remote_line(Journal *journal, const Line *line)
{
    if (line_is(line, "entrance")) {
        strings_add(&journal->exec_prefix, line_get(line, "value", ""));
    } else if (line_is(line, "handed")) {
        journal->handed = true;
    } else if (line_is(line, "cluster")) {
        string_replace(&journal->cluster_id, line_get(line, "id", NULL));
    } else if (line_is(line, "placed")) {
        journal->placed = true;
    } else if (line_is(line, "cause")) {
        journal->cause = outcome_decode_among(line, journal->hosts);
    } else if (line_is(line, "stopping")) {
        journal->stopping = true;
    } else if (line_is(line, "verdict")) {
        journal->judged = true;
        journal->verdict = outcome_decode_among(line, journal->hosts);
    } else if (line_is(line, "unfetched")) {
        journal->unfetched = outcome_decode_among(line, journal->hosts);
        journal->ranks[journal->unfetched.rank == NO_RANK ? 0 : journal->unfetched.rank]
            .is_unfetched = true;
    } else if (line_is(line, "stranded")) {
        journal->is_stranded = line_get_int(line, "value", 0);
    } else if (line_is(line, "waiting")) {
        string_replace(&journal->waiting.reason, line_get(line, "reason", NULL));
        string_replace(&journal->waiting.remedy, line_get(line, "remedy", NULL));
        string_replace(&journal->waiting.detail, line_get(line, "detail", NULL));
    } else if (line_is(line, "crowding")) {
        take_crowding(journal, line);
    } else if (line_is(line, "displaced")) {
        journal->has_displaced = true;
    } else if (line_is(line, "room")) {
        string_replace(&journal->room_note, line_get(line, "text", NULL));
    } else {
        take_rank_line(journal, line);
    }
}

static void take_line(Journal *journal, const Line *line)
{
    if (line_is(line, "worker")) {
        int64_t version = line_get_int(line, "version", 0);

        journal->worker = decode_process(line);
        journal->version = version > journal->version ? version : journal->version;
    } else if (line_is(line, "cgroup")) {
        strings_add(&journal->cgroups, line_get(line, "path", ""));
    } else if (line_is(line, "runtime")) {
        strings_add(&journal->runtime, line_get(line, "value", ""));
    } else if (line_is(line, "give_back")) {
        strings_add(&journal->give_back, line_get(line, "value", ""));
    } else if (line_is(line, "activity")) {
        string_replace(&journal->activity, line_get(line, "text", NULL));
    } else if (line_is(line, "tpu")) {
        string_replace(&journal->tpu, line_get(line, "fingerprint", NULL));
    } else if (line_is(line, "code")) {
        string_replace(&journal->code, line_get(line, "json", NULL));
    } else if (line_is(line, "note")) {
        strings_add(&journal->notes, line_get(line, "text", ""));
    } else if (line_is(line, "begun")) {
        journal->begun = true;
    } else if (line_is(line, "requeue")) {
        journal->wants_requeue = true;
    } else if (line_is(line, "progressed")) {
        journal->has_progressed = true;
    } else if (line_is(line, "reboot")) {
        take_reboot(journal);
    } else if (line_is(line, "failure")) {
        take_failure_line(journal, line);
    } else if (line_is(line, "stuck")) {
        string_replace(&journal->stuck, line_get(line, "process", NULL));
    } else if (line_is(line, "ended")) {
        journal->ended = true;
        journal->ended_ms = line_get_int(line, "time", 0);
        journal->outcome = outcome_decode_among(line, journal->hosts);
    } else {
        take_remote_line(journal, line);
    }
}

static bool was_truncated(const Journal *journal, int fd)
{
    char last = '\0';

    return journal->consumed > 0 && pread(fd, &last, 1, journal->consumed - 1) >= 0 && last != '\n';
}

/* These decide the outcome, and do no harm if they are taken twice. */
static bool is_conclusive(const Line *line)
{
    return line_is(line, "begun") || line_is(line, "exited") || line_is(line, "gone") ||
           line_is(line, "failure") || line_is(line, "ended");
}

bool journal_update(Journal *journal, int fd)
{
    AUTO_BUFFER text = {0};
    bool is_rereading = was_truncated(journal, fd);
    off_t start = is_rereading ? 0 : journal->consumed;
    size_t offset = 0;
    Line line;

    if (!buffer_read_file(&text, fd, start))
        return false;
    while (line_next(&text, &offset, &line))
        if (!is_rereading || is_conclusive(&line))
            take_line(journal, &line);
    journal->consumed = start + (off_t)offset;
    journal->is_cut_short = offset < text.len;
    return true;
}

Outcome journal_outcome(const Journal *journal)
{
    if (journal->ended)
        return journal->outcome;
    if (!journal->begun)
        return outcome_new(CAUSE_NONE, NO_RANK);
    if (journal->failed)
        return journal->failure;
    if (journal->succeeded == journal->hosts)
        return outcome_from_wait_status(NO_RANK, 0);
    return outcome_new(CAUSE_LOST_HOST, NO_RANK);
}

int journal_count_begun(const Journal *journal)
{
    int count = 0;

    for (int rank = 0; rank < journal->hosts; rank++)
        count += journal->ranks[rank].host != NULL;
    return count;
}

Strings journal_way_in(const Journal *journal, int rank, bool terminal)
{
    char number[16];
    const char *const values[][2] = {{EXEC_PREFIX_RANK, number},
                                     {EXEC_PREFIX_HOST, journal->ranks[rank].host},
                                     {EXEC_PREFIX_TERMINAL, terminal ? "true" : "false"}};
    const size_t count = sizeof values / sizeof *values;
    Strings words = {0};

    snprintf(number, sizeof number, "%d", rank);
    for (size_t i = 0; i < journal->exec_prefix.count; i++) {
        AUTO_BUFFER word = {0};

        buffer_append(&word, "", 0);
        for (const char *at = journal->exec_prefix.items[i]; *at;) {
            size_t n = 0;

            while (n < count && strncmp(at, values[n][0], strlen(values[n][0])) != 0)
                n++;
            buffer_append(&word, n < count ? values[n][1] : at,
                          n < count ? strlen(values[n][1]) : 1);
            at += n < count ? strlen(values[n][0]) : 1;
        }
        strings_add(&words, word.data);
    }
    return words;
}

bool journal_only_fetches(const Journal *journal)
{
    if (journal->succeeded < journal->hosts || journal->failed)
        return false;
    for (const RankJournal *rank = journal->ranks; rank < journal->ranks + journal->hosts; rank++)
        if (!rank->gone || rank->results < RESULTS_FINAL)
            return false;
    return true;
}
