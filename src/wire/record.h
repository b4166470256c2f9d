/*
 * An attempt's record: the file to which its supervisors append what happens, so that the attempt
 * needs no daemon. Every line is one write() to an O_APPEND descriptor, which makes the order of
 * lines the order of events. Writers return false, with errno set, if the line was not stored.
 *
 * A full disk can store half of a line. So each write starts with a space and a newline, which
 * makes such a half malformed, and keeps it from swallowing what follows.
 *
 * Past RECORD_MAX_SIZE, lines that only inform and could come without end are dropped, and count as
 * stored. A last note says so.
 *
 * The worker and its inits share one flock() on the file. It is free once all of them are gone.
 */
#pragma once

#include "proc/process.h"
#include "wire/outcome.h"

enum {
    RECORD_MAX_SIZE = 16 * 1024 * 1024
};

/* What init/vigil.h has found of a rank that was silent. */
typedef enum {
    PACE_UNKNOWN,
    PACE_WORKING,
    PACE_IDLE,
} Pace;

typedef struct {
    ProcessId init;
    ProcessId command; /* in a container, as seen from inside */
    char *door;        /* the path of its init's door, or NULL */
    char *container;   /* its name, or NULL */
    ProcessId client;  /* the runtime's program that runs the container */
    Pace pace;
    int64_t pace_ms;  /* since when, from the epoch */
    Strings evidence; /* of a stall */
    bool exited;
    bool gone; /* its init saw the last descendant die */

    /* Of a remote rank. */
    char *host;      /* the name of the pod or node that it has begun to run in, or NULL */
    int64_t relayed; /* how much of its own record has been taken into this one */
    int64_t skipped; /* how much of its log has been lost */
    int gaps;        /* in how many stretches */
    bool closed;     /* nothing more of it will come */
} RankRecord;

/* What keeps a remote attempt from getting on, or its worker from following it. */
typedef struct {
    char *reason; /* NULL if nothing does */
    char *remedy; /* NULL for what is merely slow */
    char *detail; /* the cluster's own words, or NULL */
} Waiting;

/* In an entrance, these stand for a rank, for its host, and for "true" or "false". */
#define ENTRANCE_RANK "{rank}"
#define ENTRANCE_HOST "{host}"
#define ENTRANCE_TERMINAL "{terminal}"

/* What a record has said so far. */
typedef struct {
    off_t consumed;
    bool is_cut_short; /* its last line has no end */
    int64_t version;   /* the newest that any of its writers has named */
    int hosts;
    RankRecord *ranks;
    ProcessId worker;
    Strings cgroups;
    Strings runtime;   /* the command that reaches its containers */
    Strings give_back; /* the command that mends its directories if a container was killed */
    Strings notes;
    char *tpu;      /* the fingerprint of the named TPU that it was started on, or NULL */
    char *activity; /* what it is busy with in place of its command, or NULL */

    /* Of a remote attempt. */
    Strings entrance; /* the command that starts chipq-init in a rank */
    Waiting waiting;
    bool handed; /* the cluster has all that it needs to run it */
    int closed;  /* ranks */
    bool placed; /* every rank has a host */

    bool begun;
    int started;        /* commands started */
    int64_t started_ms; /* when the last of them did, since the epoch; or 0 */
    int exited;         /* commands ended */
    int succeeded;      /* commands ended with 0 */
    bool failed;
    Outcome failure; /* the first one */
    char *stuck;     /* what has survived SIGKILL, or NULL */

    bool ended;
    int64_t ended_ms; /* since the epoch */
    Outcome outcome;
} Record;

void record_init(Record *record, int hosts);
void record_clear(Record *record);
/*
 * Takes in the lines appended since the last call. A last line that is cut short is left alone. If
 * the file has been truncated meanwhile, what is known stays known.
 */
bool record_update(Record *record, int fd);

/*
 * The attempt's outcome as far as the record shows it, for when nothing of it runs any more: the
 * first failure, else success if every rank exited with 0, else a lost host without a detail.
 */
Outcome record_verdict(const Record *record);

/* Has the disk keep room for the lines that decide the outcome, where its file system can. */
bool record_reserve(int fd, int hosts);
/*
 * For a process that writes to one record at a time; -1 is none. From now on, a line that decides
 * the outcome and finds no room is held back, and is written with the next. "gone", "closed" and
 * "ended" wait for room.
 */
void record_insist(int fd);
/* Waits until nothing is held back. */
bool record_flush(int fd);

/* By the daemon: the process that supervises the attempt from now on. */
bool record_worker(int fd, ProcessId worker);
bool record_tpu(int fd, const char *fingerprint);
/* By the daemon: it counts as begun, and the processes named so far are of an earlier boot. */
bool record_reboot(int fd);

/* By the worker. No command starts before "begun"; nothing of the attempt runs after "ended". */
bool record_cgroup(int fd, const char *path);
bool record_runtime(int fd, char **words);
bool record_give_back(int fd, char **words);
bool record_door(int fd, int rank, const char *path);
bool record_container(int fd, int rank, const char *name, ProcessId client);
bool record_rank(int fd, int rank, ProcessId init);
bool record_begun(int fd);
bool record_ended(int fd, const Outcome *outcome);

/* By a remote worker. */
bool record_entrance(int fd, char **words);
bool record_handed(int fd);
bool record_placed(int fd);
bool record_waiting(int fd, const char *reason, const char *remedy, const char *detail);
bool record_host(int fd, int rank, const char *name);
bool record_skipped(int fd, int rank, int64_t total);
bool record_closed(int fd, int rank);
/*
 * Takes over those whole lines of the rank's own record that an init may write. That is in one
 * write with the offset of their end, so that none is taken twice.
 */
bool record_relay(int fd, int rank, const char *lines, size_t len, int64_t end);

/* By an init. */
bool record_started(int fd, int rank, ProcessId command);
bool record_exited(int fd, const Outcome *outcome);
bool record_gone(int fd, int rank);
bool record_pace(int fd, int rank, Pace pace, int64_t lasted_ms);
bool record_evidence(int fd, int rank, const Strings *lines);

/* By either. A note is something that the user should hear although the attempt goes on. */
bool record_failure(int fd, const Outcome *outcome);
/* In words that follow "it is", or NULL once that is over. */
bool record_activity(int fd, const char *activity);
bool record_stuck(int fd, const Process *survivor);
/* A note that log_trim() has opened a gap. */
bool record_trimmed(int fd, int rank);
bool record_note(int fd, const char *format, ...) __attribute__((format(printf, 2, 3)));
