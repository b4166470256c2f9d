/*
 * A job that is being read from a file, or from another tool's command line. It gathers every
 * mistake and note with its place, so that a reader just goes on, and it knows which keys nobody
 * has looked at, so that none is dropped in silence.
 *
 * `at` is the node that something comes from. It may be NULL, as for a flag.
 */
#pragma once

#include "base/yaml.h"
#include "job/spec.h"

typedef struct Draft Draft;

/*
 * The directory is that of the file, from which its relative paths start. `flags` has what was
 * given on the command line, as job/flags.h describes, and may be NULL. Those will override the
 * file, so a reader need not insist on what they supply, which may be "command".
 */
Draft *draft_new(const char *directory, const json_t *flags);
/* One that starts from a job, which it consumes, and not from the defaults. */
Draft *draft_new_over(Spec *base, const char *directory, const json_t *flags);
void draft_free(Draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_free)

/* What has been set so far. */
const Spec *draft_spec(const Draft *draft);
bool draft_has_flag(const Draft *draft, const char *field);
bool draft_flags_choose_tpu(const Draft *draft);
/* As they were typed; NULL if it was not given. */
GStrv draft_flag_values(const Draft *draft, const char *field);
/* Whether --env or --secret gives that variable. */
bool draft_flag_sets_variable(const Draft *draft, const char *name);
const char *draft_directory(const Draft *draft);
/* Has the name of each field that has been set, other than by a flag, as a key. */
const json_t *draft_given(const Draft *draft);

/* Sets a field of job/fields.h as its flag would, or adds to it. A bad value is a mistake. */
void draft_set(Draft *draft, const YamlNode *at, const char *field, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
/* Says that a list which has not been set is meant to be empty, whatever the defaults have. */
void draft_set_empty(Draft *draft, const char *field);
/* The command, as exact words or as a script for the shell. */
void draft_set_words(Draft *draft, const char *const *words);
void draft_set_script(Draft *draft, const char *script);

/* From a project's defaults, for a reader to go by. None of it counts as given. */
void draft_presume(Draft *draft, const char *image, bool shell);
void draft_presume_command(Draft *draft, const Spec *defaults);

/* For what has no effect, or has been changed in a way that the user should know of. */
void draft_note(Draft *draft, const YamlNode *at, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* A mistake, or something that cannot be honoured. The job will be refused. */
void draft_refuse(Draft *draft, const YamlNode *at, const char *remedy, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/*
 * These look at one key of a map, and return NULL if it is absent or null. The map may be NULL. A
 * value of another kind is a mistake, and counts as absent. The keys of a map that is returned, and
 * of maps in a list that is, are still to be looked at.
 */
const YamlNode *draft_take(Draft *draft, const YamlNode *map, const char *key, YamlKind kind);
const YamlNode *draft_take_any(Draft *draft, const YamlNode *map, const char *key);
/* If the key is there, notes that it has no effect and why, and is done with all that is in it. */
void draft_ignore(Draft *draft, const YamlNode *map, const char *key, const char *why);
/* The same without a note, for a key that says nothing about the job. */
void draft_pass_over(Draft *draft, const YamlNode *map, const char *key);
/* If the node, which is called `what`, is of another kind, that is a mistake. */
bool draft_expect(Draft *draft, const YamlNode *node, YamlKind kind, const char *what);
/* Is done with all that is in the node, which the caller has dealt with. It may be NULL. */
void draft_accept(Draft *draft, const YamlNode *node);
/* Returns the first of a file's documents, and refuses any others. */
const YamlNode *draft_only_document(Draft *draft, const GPtrArray *documents);
/*
 * Refuses each key under the root that has not been looked at, and suggests the nearest of those
 * that were asked for in its map. Whoever has loaded a document calls it.
 */
void draft_refuse_rest(Draft *draft, const YamlNode *root);

/* Lines for people, each starting with its place, in the order of the file. */
GStrv draft_notes(const Draft *draft);
/* Lets the flags override what has been set so far. It happens once, at the latest in the end. */
void draft_apply_flags(Draft *draft);
/*
 * The job, with the flags applied and its paths as they were given; or else a chain of errors with
 * every mistake. After this, only the notes, the directory and what was given may be asked for.
 */
Spec *draft_finish(Draft *draft, Error **err);
