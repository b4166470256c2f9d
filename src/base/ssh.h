/* What OpenSSH's client says when it fails. */
#pragma once

#include <stdbool.h>

/* Whether its standard error tells of a refusal. Trying again would not help, and might get the
 * account locked. */
bool ssh_was_refused(const char *said);

/* The line of it that says why, without ssh's own name; or else those words. */
char *ssh_last_words(const char *said, const char *otherwise);
