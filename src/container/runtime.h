/* What kind of container runtime a command is, and what it needs on this machine. */
#pragma once

#include "rt/buffer.h"

/* After the runtime's command, these make it print what runtime_read() takes. */
#define RUNTIME_INFO_ARGUMENTS "info", "--format={{json .}}"

/* With none of the first two flags, it is Docker. */
typedef struct {
    Strings command;
    bool is_podman;
    bool is_apptainer; /* then nothing more is known of it */
    bool is_rootless;
    bool takes_cdi;
    bool has_apparmor;
    bool uses_crun;
    bool has_passwd_flag;
    Strings defaults;  /* arguments that every container needs here */
    char *oom_file;    /* as in a LaunchSpec; NULL if it cannot enforce --memory */
    char *image_index; /* a file that changes whenever its images do; or NULL */
} Runtime;

/*
 * Fills in all but the command. It goes by the answer and not by the command's name, since podman
 * is often installed as docker. Returns NULL, or else why the runtime is of no use, for the caller
 * to free.
 */
char *runtime_read(Runtime *runtime, const char *info);

/* The programs to try where none is named, up to a NULL. DOCKER_HOST's value may be NULL. */
const char *const *runtime_usual_names(const char *docker_host);
/* Podman's default, crun, refuses a machine that has both versions of cgroups. False if it is moot.
 */
bool runtime_use_runc(Runtime *runtime);

/* "podman" or "docker" */
const char *runtime_name(const Runtime *runtime);
/* It has a user namespace in which the owner can be any user. To rootless Docker they are root. */
bool runtime_maps_owner(const Runtime *runtime);
/* Its command, and then these words up to a NULL. */
Strings runtime_argv(const Runtime *runtime, const char *const *words);

/* The remedy for one of a runtime's complaints, if it is a known one; otherwise the fallback. */
const char *runtime_remedy(const char *complaint, const char *fallback);
