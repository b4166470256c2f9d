/* `chipq-init enter DOOR terminal|files COMMAND...`: the visitor that `chipq exec` becomes. */
#pragma once

/*
 * Has the command started inside the job, and returns the exit code that it ends with. The mode may
 * end with ENTER_AT_ONCE of wire/door.h.
 */
int enter(const char *door, const char *mode, char **command);
