/*
 * An attempt's journal: the file to which its supervisors append what happens, so that the attempt
 * needs no daemon. Every line is one write() to an O_APPEND descriptor, which makes the order of
 * lines the order of events. Writers return false, with errno set, if the line was not stored.
 *
 * A full disk can store half of a line. So each write starts with a space and a newline, which
 * makes such a half malformed, and keeps it from swallowing what follows.
 *
 * Past JOURNAL_MAX_SIZE, lines that only inform and could come without end are dropped, and count
 * as stored. A last note says so.
 *
 * The worker and its inits share one flock() on the file. It is free once all of them are gone.
 */
#pragma once

#include "proto/outcome.h"
#include "rt/process.h"

enum {
    JOURNAL_MAX_SIZE = 16 * 1024 * 1024
};

/* What init/stall/detector.h has found of a rank that was silent. */
typedef enum {
    PACE_UNKNOWN,
    PACE_WORKING,
    PACE_IDLE,
} Pace;

/* How far a remote rank's results are: see proto/results.h. */
typedef enum {
    RESULTS_NONE,
    RESULTS_AWAITED, /* its command waits for those of earlier attempts */
    RESULTS_LIVE,
    RESULTS_FINAL, /* nothing of it runs any more, and its agent waits for them to be fetched */
    RESULTS_HOME,
} ResultsState;

typedef struct {
    ProcessId init;
    ProcessId command; /* in a container, as seen from inside */
    char *control;     /* the path of its init's control socket, or NULL */
    char *container;   /* its name, or NULL */
    ProcessId client;  /* the runtime's program that runs the container */
    Pace pace;
    int64_t pace_ms;  /* since when, from the epoch */
    Strings evidence; /* of a stall */
    bool exited;
    bool wants_terminal; /* its init listens for the user, and starts the command only then */
    bool gone;           /* its init saw the last descendant die */

    /* Of a remote rank. */
    char *host;      /* the name of the pod or node that it has begun to run in, or NULL */
    char *node;      /* the name of that pod's node; NULL where `host` is a node */
    int64_t relayed; /* how much of its own journal has been taken into this one */
    int64_t skipped; /* how much of its log has been lost */
    int gaps;        /* in how many stretches */
    bool closed;     /* nothing more of it will come */
    ResultsState results;
    bool is_unfetched; /* the last of its results have been given up */
} RankJournal;

/* What keeps a remote attempt from getting on, or its worker from following it. */
typedef struct {
    char *reason; /* NULL if nothing does */
    char *remedy; /* NULL for what is merely slow */
    char *detail; /* the cluster's own words, or NULL */
} Waiting;

/* Whether other jobs are what keeps a cluster from placing an attempt. These values are stored. */
typedef enum {
    CROWDING_NONE,
    CROWDING_BEHIND, /* they are ahead of it in the cluster's own queue */
    CROWDING_FULL,   /* they hold what it needs */
} Crowding;

/* In an exec prefix, these stand for a rank, for its host, and for "true" or "false". */
#define EXEC_PREFIX_RANK "{rank}"
#define EXEC_PREFIX_HOST "{host}"
#define EXEC_PREFIX_TERMINAL "{terminal}"

/* What a journal has said so far. */
typedef struct {
    off_t consumed;
    int64_t version; /* the newest that any of its writers has named */
    int hosts;
    bool is_cut_short; /* its last line has no end */
    RankJournal *ranks;
    ProcessId worker;
    Strings cgroups;
    Strings runtime;   /* the command that reaches its containers */
    Strings give_back; /* the command that mends its directories if a container was killed */
    Strings notes;
    char *tpu;      /* the fingerprint of the named TPU that it was started on, or NULL */
    char *code;     /* JSON, as the API shows the attempt's; or NULL */
    char *activity; /* what it is busy with in place of its command, or NULL */

    /* Of a remote attempt. */
    Strings exec_prefix; /* the command that starts chipq-init in a rank */
    Waiting waiting;
    Crowding crowding;
    int hosts_lacking;  /* for that reason */
    bool has_displaced; /* other jobs have been told to give way to it */
    char *room_note;    /* what the queue does about that, or why it does nothing; or NULL */
    char *cluster_id;   /* that the cluster has given it, if that is not its name; or NULL */
    int closed;         /* ranks */
    bool handed;        /* the cluster has all that it needs to run it */
    bool placed;        /* every rank has a host */
    bool stopping;      /* its worker is having it stopped */
    bool judged;   /* the verdict is its outcome, which is recorded once it is off its cluster */
    Outcome cause; /* what has been done to it from outside, or CAUSE_NONE */
    Outcome verdict;
    Outcome unfetched; /* why some rank's results have been left on its host, or CAUSE_NONE */
    bool is_stranded;  /* it runs, and for now some rank's results cannot be fetched */

    int64_t started_ms; /* when the last command was started, since the epoch; or 0 */
    int64_t exited_ms;  /* likewise, when the last one ended */
    int started;        /* commands started */
    int exited;         /* commands ended */
    int succeeded;      /* commands ended with 0 */
    bool begun;
    bool wants_requeue;  /* its batch script has asked to be run again */
    bool has_progressed; /* its results have changed, if its supervisors were asked to look */
    bool failed;
    Outcome failure; /* the first one */
    /* When its worker was told to end it, while that is the only failure; or 0. */
    int64_t interrupted_ms;
    char *stuck; /* what has survived SIGKILL, or NULL */

    bool ended;
    int64_t ended_ms; /* since the epoch */
    Outcome outcome;
} Journal;

void journal_init(Journal *journal, int hosts);
void journal_clear(Journal *journal);
/*
 * Takes in the lines appended since the last call. A last line that is cut short is left alone. If
 * the file has been truncated meanwhile, what is known stays known.
 */
bool journal_update(Journal *journal, int fd);

/*
 * The attempt's outcome as far as the journal shows it, for when nothing of it runs any more: the
 * first failure, else success if every rank exited with 0, else a lost host without a detail.
 */
Outcome journal_outcome(const Journal *journal);

/* The words that start chipq-init in a remote rank that has a host: its exec prefix, filled in. */
Strings journal_way_in(const Journal *journal, int rank, bool terminal);

/* Whether every remote command has succeeded and is gone, so that only their results are awaited.
 */
bool journal_only_fetches(const Journal *journal);

/* The ranks that have begun to run on a cluster's hosts. */
int journal_count_begun(const Journal *journal);

/* Has the disk keep room for the lines that decide the outcome, where its file system can. */
bool journal_reserve(int fd, int hosts);
/*
 * For a process that writes to one journal at a time; -1 is none. From now on, a line that decides
 * the outcome and finds no room is held back, and is written with the next. "gone", "closed" and
 * "ended" wait for room.
 */
void journal_insist(int fd);
/* Waits until nothing is held back. */
bool journal_flush(int fd);

/* By the daemon: the process that supervises the attempt from now on. */
bool journal_worker(int fd, ProcessId worker);
bool journal_tpu(int fd, const char *fingerprint);
/* By the daemon: the two members of those names. */
bool journal_has_displaced(int fd);
bool journal_room_note(int fd, const char *note);
/* By the daemon: it counts as begun, and the processes named so far are of an earlier boot. */
bool journal_reboot(int fd);

/* By the worker. No command starts before "begun"; nothing of the attempt runs after "ended". */
bool journal_cgroup(int fd, const char *path);
bool journal_runtime(int fd, char **words);
bool journal_give_back(int fd, char **words);
bool journal_control(int fd, int rank, const char *path);
bool journal_container(int fd, int rank, const char *name, ProcessId client);
bool journal_rank(int fd, int rank, ProcessId init);
bool journal_begun(int fd);
bool journal_code(int fd, const char *json);
bool journal_ended(int fd, const Outcome *outcome);

/* By a remote worker. */
bool journal_exec_prefix(int fd, char **words);
bool journal_handed(int fd);
bool journal_cluster_id(int fd, const char *id);
bool journal_placed(int fd);
bool journal_cause(int fd, const Outcome *cause);
bool journal_stopping(int fd);
bool journal_verdict(int fd, const Outcome *verdict);
bool journal_unfetched(int fd, const Outcome *why);
bool journal_stranded(int fd, bool is_stranded);
bool journal_waiting(int fd, const char *reason, const char *remedy, const char *detail);
bool journal_host(int fd, int rank, const char *name);
bool journal_node(int fd, int rank, const char *name);
bool journal_crowding(int fd, Crowding crowding, int hosts_lacking);
bool journal_skipped(int fd, int rank, int64_t total);
bool journal_closed(int fd, int rank);
/*
 * Takes over those whole lines of the rank's own journal that an init may write. That is in one
 * write with the offset of their end, so that none is taken twice.
 */
bool journal_relay(int fd, int rank, const char *lines, size_t len, int64_t end);

/* By an init. */
bool journal_started(int fd, int rank, ProcessId command);
bool journal_exited(int fd, const Outcome *outcome);
bool journal_requeue(int fd);
bool journal_gone(int fd, int rank);
bool journal_results(int fd, int rank, ResultsState state);
bool journal_progressed(int fd);
bool journal_wants_terminal(int fd, int rank);
bool journal_pace(int fd, int rank, Pace pace, int64_t lasted_ms);
bool journal_evidence(int fd, int rank, const Strings *lines);

/* By either. A note is something that the user should hear although the attempt goes on. */
bool journal_failure(int fd, const Outcome *outcome);
/* A failure that is void if every command turns out to have succeeded before it. */
bool journal_interruption(int fd, const Outcome *outcome);
/* In words that follow "it is", or NULL once that is over. */
bool journal_activity(int fd, const char *activity);
bool journal_stuck(int fd, const Process *survivor);
/* A note that log_trim() has opened a gap. */
bool journal_trimmed(int fd, int rank);
bool journal_note(int fd, const char *format, ...) __attribute__((format(printf, 2, 3)));
