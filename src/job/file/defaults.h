/* .chipq.yaml: what a project's jobs have unless their file or their flags say otherwise. */
#pragma once

#include "job/draft.h"

#define DEFAULTS_FILE ".chipq.yaml"

typedef struct {
    char *path; /* absolute */
    char *directory;
    Spec *spec; /* with its paths as they were typed */
} Defaults;

/*
 * Reads the nearest one in the current directory or above it, up to the top of a git work tree or
 * the home directory. Returns NULL without an error if there is none, or if another user could have
 * written it, of which a note then tells.
 */
Defaults *defaults_load(GStrv *notes, Error **err);
void defaults_free(Defaults *defaults);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Defaults, defaults_free)

/*
 * Returns the job over the defaults, without those that mean nothing for it. `given` names the
 * fields that the job has spoken of, as keys. The command is the job's, which is consumed.
 */
Spec *defaults_apply(const Defaults *defaults, Spec *job, const json_t *given, Error **err);

/* The keys of which the job has kept something, with commas between; or NULL. */
char *defaults_kept(const Defaults *defaults, const Spec *job, const json_t *given);
