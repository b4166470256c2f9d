/*
 * The job's fields that a command line gave: an object that has, by the name of each, the list of
 * its values as they were typed. They have been checked. If there was a command, "command" is
 * there.
 */
#pragma once

#include "job/spec.h"

void flags_add(json_t *flags, const char *field, const char *text);

/*
 * Lets them override a file's job, but for its command. Variables, resources, selectors and the
 * parameters of a sweep are replaced one by one, and anything else as a whole.
 */
bool flags_apply(const json_t *flags, Spec *spec, Error **err);

/* Likewise over a job that is no file's, whose secrets the user may not have in mind. */
bool flags_apply_adding_secrets(const json_t *flags, Spec *spec, Error **err);

/* Those that would give that job, but for its command: what is set, and the keys of `given`. */
json_t *flags_from_spec(const Spec *spec, const json_t *given);

/* Whether --env or --secret gives that variable. */
bool flags_set_variable(const json_t *flags, const char *name);

/* Of a list of NAME or NAME=VALUE, which may be NULL. The entry is either too. */
bool list_has_named(char **list, const char *entry);
void list_remove_named(char **list, const char *entry);

/* For --unset: takes a text or a list out of a file's job, unless a flag has given it. */
bool flags_unset(const json_t *flags, const char *option, Spec *spec, Error **err);
