/*
 * Keeps the daemon to one state directory, and that directory to one daemon, whatever is deleted,
 * moved or replaced in it.
 */
#pragma once

#include "server/server.h"

#define GUARD_LOCK "chipqd.lock"

/* Takes the directory's locks, waiting a moment for a daemon that is ending. */
Guard *guard_new(Server *server, Error **err);
void guard_free(Guard *guard);
/* From now on, that file of the state directory must stay the one that it is. queue.db is first. */
void guard_keep(Guard *guard, const char *name);
/*
 * Before anything is read or changed. Makes the directories again that have been deleted. If the
 * daemon's files are no longer the queue, it ends the process, and the next client starts another.
 */
void guard_check(Guard *guard);
