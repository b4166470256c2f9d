/*
 * What a container has of chipq. No descriptor gets through a runtime, so `chipq-init join` fetches
 * them from the socket, in one packet, and stays connected for as long as it lives.
 */
#pragma once

#include <stdint.h>

#include "rt/buffer.h"

#define CONTAINER_ROOT "/chipq"
#define CONTAINER_INIT CONTAINER_ROOT "/init"
#define CONTAINER_SOCKET CONTAINER_ROOT "/socket"
#define CONTAINER_JOB_DIR CONTAINER_ROOT "/job"
#define CONTAINER_COPY CONTAINER_ROOT "/work"
#define CONTAINER_AFTER                                                      \
    CONTAINER_ROOT "/after" /* by id: the directories of the jobs it follows \
                             */

/*
 * A --user that nobody has gets the owner's uid and gid. Whoever names a user does not mean root,
 * so this stands in for 0. It is the "nonroot" of distroless images, which no host hands out.
 */
#define CONTAINER_NONROOT_ID 65532
#define CONTAINER_NO_ID ((uid_t)-1)

/* The command's user, with ids as seen from inside. container/user.h fills it in. */
typedef struct {
    char *name;
    uid_t uid;
    gid_t gid;
    Strings groups; /* further gids */

    /* Names to look up in the image, or NULL. If it lacks one, the id above stands. */
    char *wanted_name;
    char *wanted_group;
    bool has_group; /* one was given, so the gid of the user's account does not apply */
} ContainerUser;

/* What a job asks of its container, whatever the runtime and the machine. */
typedef struct {
    int64_t job_id;
    char *job_dir; /* this and the next: the directory to bind there, or NULL */
    char *copy;
    Strings followed; /* for CONTAINER_AFTER: an id, and then at once an absolute path */
    Strings mounts;   /* as arguments: the others */
    char *network;    /* this and the next two: NULL or 0 to give no such flag */
    char *ipc;
    int64_t shm_size;
    int64_t memory;
    Strings devices;
    Strings ulimits;
    Strings capabilities;
    bool adds_privileged;
    Strings docker_args;

    /* These also go by the docker_args. */
    bool is_privileged;
    bool names_groups;
    bool leaves_shm_open; /* it has a /dev/shm of its own, whose size nothing gives */
    bool leaves_ipc_open; /* also, nothing gives its IPC mode */

    Strings run_argv; /* the runtime's command line, once it has been built */

    /* The rest is for an agent, which finds out on its node what a worker does by staging. */
    Strings runtime;         /* its command */
    bool finds_runtime;      /* there is none, and the agent is to look for one */
    Strings runtime_env;     /* NAME=VALUE, over the node's */
    char *runtime_directory; /* where it is started, if the node has that */
    bool is_apptainer;
    char *image;
    char *user;            /* as --user gives it */
    bool takes_entrypoint; /* the image's goes before argv */
    bool wants_gpu;
    bool wants_tpu;
    bool wants_ipu;
} ContainerOptions;
