/* Everything that one chipq-init needs to know. Its engine hands it over on standard input. */
#pragma once

#include "proto/container.h"
#include "proto/line.h"
#include "rt/subprocess.h"

enum {
    LAUNCH_MAX_HOSTS = 2048,
    LAUNCH_MAX_PORTS = 32,
    /* Below those that the inits hand to commands. On a node's network, two gangs may meet. */
    LAUNCH_FIRST_GANG_PORT = 15100,
    LAUNCH_LAST_GANG_PORT = 19999,
    BATCH_MAX_SLOTS = 4096, /* CPUs, or GPUs, on one host */
    /* The command's. Scripts use those up to 9, and shells the next few. */
    HOSTFILE_FD = 18,
    SETUP_FD = 19, /* its shell's connection to the control socket; see init/env/setup.h */
};

/* Descriptors that the engine opens for the init, beside the launch spec on 0 and the log on 1. */
enum {
    INIT_FD_JOURNAL = 3, /* the attempt's journal, for appending */
    /* A byte lets the rank begin; end of file means that it never may. See also
     * init/supervisor/keepalive.h. */
    INIT_FD_START = 4,
    INIT_FD_LISTEN = 5,  /* rank 0 of a gang only: the socket that the others connect to */
    INIT_FD_CONTROL = 6, /* in a container only: its control socket, which is listening */
    INIT_FD_COUNT,
};

/* As that byte: the launch spec has been written anew, since the rank has got other devices. */
enum {
    START_RELOAD = 'R'
};

typedef enum {
    ENV_SET,
    ENV_UNSET,
    ENV_FILL,          /* set, with the placeholders below replaced */
    ENV_FILL_IF_UNSET, /* likewise, but an inherited value wins */
} EnvAction;

/*
 * Placeholders stand for what is known only once the ranks have met. N is a port slot. They are
 * never looked for in a user's text.
 *
 *     <rank>            this rank
 *     <host0>           rank 0's address
 *     <hosts>           every rank's address, with commas between
 *     <port:N>          this rank's port
 *     <port0:N>         rank 0's port
 *     <peers:N>         every rank's address:port, with commas between
 *     <quoted-peers:N:FIRST:COUNT>
 *                       likewise for that stretch of ranks, each in double quotes
 *     <role:A=1,B=2>    this rank's role, if the ranks are dealt out so
 *     <index:A=1,B=2>   its place among the ranks of that role
 *     <interface>       the network interface of this rank's address
 */
typedef struct {
    EnvAction action;
    char *name;
    char *value;   /* NULL for ENV_UNSET */
    bool is_given; /* by the user, so a job that this one submits inherits it */
} EnvChange;

/* Ids and paths are as seen from inside. */
typedef struct {
    ContainerUser user; /* its name is NULL outside a container */
    uid_t owner_uid;
    gid_t owner_gid;
    int64_t granted;  /* capabilities, a bit each, that the command has although it is not root */
    int64_t withheld; /* those that only the init may have */

    Strings owned_dirs; /* the owner's directories that are the user's while the command runs */
    Strings buckets;    /* must be FUSE mounts */
    Strings devices;    /* must be there, and open to the user */
    int64_t host_dev;   /* st_dev of the host's /dev, whose nodes are not ours to change */
} LaunchContainer;

/* For a pod. A uid of CONTAINER_NO_ID, with no name to look up, stands for the init's own. */
typedef struct {
    bool has_snapshot;
    char *log_copy;    /* the start of the path for a log that is not fetched; or NULL */
    int64_t linger_ms; /* how long to wait at the end for the log to be fetched; 0 outside a pod */
} LaunchPod;

/* Where a rank has its results. A path is NULL for a place that does not count. */
typedef struct {
    char *job_dir;
    char *copy;
} ResultRoots;

/* For a host that shares no files with the worker: see proto/results.h. */
typedef struct {
    ResultRoots roots;  /* as the agent sees them */
    int64_t restore_ms; /* how long to wait for those of earlier attempts; 0 if there are none */
    int64_t keep_ms;    /* how long to wait at the end for them to be fetched */
    char *followed;     /* where the directories of the jobs that it follows arrive; or NULL */
} LaunchResults;

/* For a rank that is started as proto/agent.h says. */
typedef struct {
    bool is_signalled; /* the cluster itself sends every process SIGTERM when it ends a job */
    Strings kept;      /* the node's variables that start so are passed on */
    Strings dropped;   /* if there are any: so are all others, but for those that start so */
    Strings preferred; /* for those that start so, the node's value replaces an inherited one */
    char *scratch;     /* a new directory for this rank alone, on the node's own disk */
} LaunchNode;

/* For such a rank, on a host whose devices chipq gives out itself. */
typedef struct {
    bool are_known;    /* otherwise the cluster tells the agent, through its variables */
    Strings ids;       /* of those to claim */
    char *claim_group; /* as in facts/device_claim.h */
    bool has_chips;    /* of a TPU */

    /* For a container. */
    Strings files;        /* to pass */
    Strings nvidia_files; /* that the runtime adds */
    char *nvidia_ids;     /* this and the next have commas between; NULL if the host has none */
    char *nvidia_numbers;
} LaunchDevices;

/* Those that such a rank's agent mounts, as bucket/fuse.h has them. */
typedef struct {
    Strings urls;
    Strings homes;     /* one for each */
    Strings read_only; /* the homes of those that are */
    Strings env;       /* NAME=VALUE for the tools, over the node's */
    bool must_be_new;  /* the first is a job directory that nothing is to have written to */
} LaunchBuckets;

/* For a script of Slurm's. Rank 0 runs it, and the others are helpers that wait for its tasks. */
typedef struct {
    char *script;    /* its text; NULL for any other job */
    int words_after; /* in argv, after the one that stands for the script */
    char *output;    /* this and the next: sbatch's pattern for a file that gets a copy; or NULL */
    char *errors;
    bool appends;
    bool has_trap;  /* it may take the warning itself */
    bool has_slurm; /* the real one starts its tasks. Otherwise: */
    int port;       /* the slot of the step daemon's */
    int cpus;       /* that steps can share out on each host */
    int gpus;
} LaunchBatch;

/*
 * Zero-initialise before use. Strings are owned, and come from string_copy(). A new member, here or
 * in a part above, also needs its row in launch_spec.c. Only an init of the same build reads it.
 */
typedef struct {
    int rank;
    int hosts;
    int helpers; /* the last ranks, which are ended once all the others have succeeded */
    int ports;   /* how many free ports each rank finds for its command */

    Strings argv;
    /*
     * So many arguments are chipq's own, and stand before the last so many. In those, the init
     * replaces ${NAME} and ${NAME:-DEFAULT} as a shell would.
     */
    int expanded_count;
    int expanded_before;
    char *hostfile;  /* the text of a file that the command has open as HOSTFILE_FD; or NULL */
    bool shell;      /* argv ends with bash, its options and a script; see init/env/setup.h */
    char *setup;     /* a script to run first, in the command's own shell; or NULL */
    char *conda_env; /* a name or a path, or NULL */
    Buffer input;    /* the command's standard input; /dev/null if it is empty */
    bool tty;        /* it gets a terminal instead; see init/supervisor/job_terminal.h */
    char *directory;
    Strings new_directories; /* to create first, if they are missing */
    int umask;
    int nice;
    char *cpus;        /* the numbers of those to run on, with commas between; or NULL */
    Strings inherited; /* NAME=VALUE; in a container, over the image's */
    EnvChange *changes;
    size_t change_count;
    SoftLimit *limits; /* for the command */
    size_t limit_count;
    LaunchContainer container;
    ContainerOptions options;
    LaunchPod pod;
    LaunchNode node;
    LaunchDevices devices;
    LaunchBuckets buckets;
    LaunchBatch batch;
    LaunchResults results;
    ResultRoots progress; /* for the supervisor to say whether anything has changed there */
    char *control;        /* outside a container, where to listen as in proto/control.h; or NULL */

    int64_t timeout_ms; /* 0: none */
    int64_t stall_ms;   /* likewise */
    int64_t grace_ms;
    int signal;        /* the warning that begins the grace */
    bool signal_all;   /* every process gets it, and not only the trainer */
    int64_t log_limit; /* in bytes; 0: none */
    bool is_remote;    /* only the init can find out whether its host has a metadata server */
    char *metadata;    /* otherwise that server, or NULL */
    char *oom_file;    /* has an oom_kill counter; if relative, in the init's v2 cgroup. Or NULL */

    char *rank0_address; /* numeric; but for a pod, a name that its init replaces */
    int rank0_port;
    char *secret;
    int64_t gather_ms; /* how long to wait for every rank to be ready */
    int64_t lease_ms;  /* how long a rank may be silent before it counts as lost */
} LaunchSpec;

#define AUTO_LAUNCH __attribute__((cleanup(launch_clear))) LaunchSpec

void launch_clear(LaunchSpec *launch);
/* Replaces any earlier change to the same name, so the last one decides. */
void launch_change_env(LaunchSpec *launch, EnvAction action, const char *name, const char *value);
/* Sets a variable that the user has asked for. */
void launch_give_env(LaunchSpec *launch, const char *name, const char *value);
void launch_setenv(LaunchSpec *launch, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void launch_fillenv(LaunchSpec *launch, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void launch_unsetenv(LaunchSpec *launch, const char *name);
/* True if its last change to that variable gives it a value outright. */
bool launch_sets(const LaunchSpec *launch, const char *name);
/* Asks for one more free port on every rank, and returns its slot. */
int launch_add_port(LaunchSpec *launch);
/* For the same resource, the last one decides. */
void launch_add_limit(LaunchSpec *launch, int resource, int64_t value);

void launch_encode(const LaunchSpec *launch, Buffer *out);
/* Consumes the text. Returns false if it is cut short, inconsistent or of another version. */
bool launch_decode(LaunchSpec *launch, Buffer *text);

/* The same by way of a file in memory. The first returns -1 with errno set on failure. */
int launch_to_file(const LaunchSpec *launch);
bool launch_from_file(LaunchSpec *launch, int fd);
/* Whether the file holds one that a worker of another release has written. */
bool launch_is_of_other_version(int fd);
