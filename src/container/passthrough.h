/* What a container must be given in order to use its devices. */
#pragma once

#include "container/runtime.h"
#include "proto/launch_spec.h"

#define NVIDIA_CDI_KIND "nvidia.com/gpu"

typedef struct {
    /* For the caller to fill in. */
    const Runtime *runtime;
    const char *root; /* what stands before /dev: CHIPQ_SYSROOT, or "" */
    const char *home; /* the submitter's, or NULL */

    Strings nodes;      /* device files to pass */
    Strings arguments;  /* for the runtime */
    Strings expected;   /* device files that the user must be able to open inside */
    char *ipu_settings; /* a directory to mount; or NULL */
    bool pins_memory;
    bool wants_host_ipc;
} Passthrough;

#define AUTO_PASSTHROUGH __attribute__((cleanup(passthrough_clear))) Passthrough

void passthrough_clear(Passthrough *pass);

/* A device file's path inside a container, which is its end without any CHIPQ_SYSROOT. */
const char *device_path_inside(const char *node);

/* Passes device files, up to a NULL, and expects them. The list may be NULL. */
void passthrough_add_nodes(Passthrough *pass, char *const *nodes);

/* What each kind needs beside the files of the rank's own devices. */
void passthrough_add_amd(Passthrough *pass);
void passthrough_add_vfio(Passthrough *pass);
void passthrough_add_ipu(Passthrough *pass, bool has_cards);
/* The names have commas between. Files are not enough, since the toolkit also brings libraries. */
void passthrough_add_nvidia(Passthrough *pass, const char *names, bool by_cdi);
/* For a job without GPUs, on a machine that has NVIDIA's. */
void passthrough_hide_nvidia(Passthrough *pass);

/*
 * For an agent. Unless the launch spec names the rank's devices, it finds them from /dev and from
 * the variables that the cluster has given this process, and corrects those variables in the
 * launch spec where the container numbers its GPUs differently.
 */
void passthrough_find_on_node(Passthrough *pass, LaunchSpec *launch);
