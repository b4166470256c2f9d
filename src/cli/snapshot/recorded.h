/* Bringing back the code of a job that has run in place, from its commit and its patch. */
#pragma once

#include "cli/snapshot/file_list.h"
#include "job/code.h"

/*
 * Changes the list of a whole work tree so that the tracked files and the sources are as recorded.
 * Data and what git ignores stay as they are now. Neither the work tree nor its repository is
 * written to. Fails if the record does not suffice.
 */
bool recorded_restore(FileList *files, const Code *code, Error **err);
