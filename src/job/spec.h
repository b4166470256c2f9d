/* The description of a job, as a user gives it. Its fields are set through job/fields.h. */
#pragma once

#include "job/container.h"
#include "job/resources.h"

enum {
    SPEC_MAX_HOSTS = 2048,
    SPEC_MAX_PRIORITY = 1000000,
    SPEC_MAX_NAME = 256,
    SPEC_MAX_GPU_MODEL = 47,
    /* Linux refuses to start a program with a longer argument or variable. */
    SPEC_MAX_STRING = 128 * 1024 - 1,
};

typedef struct {
    GStrv command; /* exact argv, or with `shell` the words of a script; empty for an image's own */
    bool shell;
    bool tty;
    char *batch_script; /* the text of one that the command names; see job/batch_script.h */
    char *name;
    char *pool;
    GStrv env;           /* NAME=VALUE, or a bare NAME until spec_import_env() */
    GStrv secrets;       /* names alone: their values are in the origin's environment */
    GStrv env_files;     /* until the client has read them, and made their variables secrets */
    GStrv secret_values; /* NAME=VALUE from those; in no table, so never printed or sent */
    GStrv secret_files;  /* the real paths of those, which no patch or copy may have; likewise */
    GStrv params;        /* NAME=VALUE, as a sweep's member has its values */
    char *framework;
    char *working_dir; /* where the origin's snapshot was taken */
    GStrv links;       /* paths in that, which its copy has as links to the original */
    char *setup;
    char *conda_env;
    char *job_dir;      /* a path or a URL, as in place_of_results(); NULL for chipq's own */
    bool fetch_job_dir; /* that is on this machine, whichever the job runs on */
    bool in_place;      /* it gets no copy that it has not asked for */
    ContainerSpec container;

    Resources *resources; /* for each host */
    char *gpu_model;      /* from --gpus MODEL:N; or NULL for any */
    bool all_gpus;        /* until submission has counted them; meanwhile it asks for one */
    bool has_hosts;       /* the next was given, even if it is 1 */
    int64_t hosts;
    GStrv nodes;    /* the names of those hosts, if it is pinned to them; or NULL */
    char *roles;    /* see job/roles.h; or NULL */
    char *tpu;      /* the type of a slice, or NULL */
    char *tpu_name; /* of a Cloud TPU to drive over the network, or NULL */
    char *project;  /* of that TPU, like the zone; submission fills them in */
    char *zone;
    GStrv node_selector; /* KEY=VALUE */
    GStrv sbatch_args;

    int64_t priority;
    GStrv after;
    GStrv after_any;     /* like `after`, but however they end */
    GStrv sweep;         /* see job/grid.h */
    int64_t max_running; /* of its members; 0 for any number */
    int64_t retries;
    int64_t timeout_ms; /* 0: none */
    int64_t stall_ms;   /* 0: none */
    int64_t grace_ms;
    char *signal;    /* that warns it, as signal_number() reads it; NULL for SIGTERM */
    bool signal_all; /* every process gets that, and not only the trainer */
    bool requeue_on_timeout;
    bool preemptible; /* it gives way to a job of higher priority */
    bool hold;
    char *notify;
} Spec;

extern const Spec spec_defaults;

Spec *spec_new(void);
/* It goes by the table, and so is in job/fields.c. */
void spec_free(Spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spec, spec_free)

/* The bare NAMEs in env; or NULL. */
GStrv spec_passed_names(const Spec *spec);
/* Gives each its value from the caller's environment. */
bool spec_import_env(Spec *spec, Error **err);

/* Checks that its files or the environment have each of its secrets. */
bool spec_find_secrets(const Spec *spec, char **env, Error **err);
/* Sets them as its files, or else `from`, have them. Consumes and returns the environment. */
GStrv spec_copy_secrets(const Spec *spec, char **from, GStrv env);
/* A copy. Podman would put a secret that names a proxy in a container's configuration. */
GStrv spec_without_secrets(const Spec *spec, char **env);

/* Puts that home in place of the ~ that its paths start with. */
void spec_expand_home(Spec *spec, const char *home);
/* Makes the paths in it absolute, from that directory and the caller's home. */
void spec_anchor(Spec *spec, const char *directory);

/* "python -u train.py" is called train.py: the script says more than what runs it. */
char *spec_derive_name(const Spec *spec);

/*
 * What the whole job takes: its resources for every host, and one cpu if it asks for nothing but
 * memory and names no TPU.
 */
Resources *spec_need(const Spec *spec);

/* Likewise, for one of its hosts. */
Resources *spec_need_of_host(const Spec *spec);

/* Whether it names a job directory that its hosts reach by themselves, so that none comes home. */
bool spec_has_hosts_job_dir(const Spec *spec);

/* Whether its command, its set-up, its batch script or a variable of its own has that text in it.
 */
bool spec_mentions(const Spec *spec, const char *text);

/* Whether there is slow work to do, or something to check, before it may take its resources. */
bool spec_needs_staging(const Spec *spec);

/* Of a signal that may warn a job: "USR1", "SIGUSR1", "usr1" or its number. Otherwise 0. */
int signal_number(const char *text);
bool check_signal(const char *text, Error **err);
/* Refuses a shell or an interpreter that has no script, and would exit at once without input. */
bool command_check_not_bare(char **words, Error **err);
/* The framework that was asked for, or the default for the job's roles and devices. */
const char *spec_framework(const Spec *spec);

/* The command as one line for people, or as the script itself with `shell`. */
char *spec_command_line(const Spec *spec);
