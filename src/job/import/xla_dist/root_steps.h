/* The lines by which a script, as root, prepared for a user and for xla_dist's SSH. */
#pragma once

#include "job/shell.h"

/*
 * Whether chipq makes it needless: it makes an account, hands out rights, installs sudo or SSH, or
 * carries the environment across su.
 */
bool root_step_is_needless(const ShellCommand *command);

/* Whether it goes through sudo, su or a package manager, and so cannot run as the job's user. */
bool root_step_needs_root(const ShellCommand *command);

/* For `echo NAME=VALUE >> /etc/environment`, the export that does the same; otherwise NULL. */
char *root_step_as_export(const ShellScript *script, const ShellCommand *command);
