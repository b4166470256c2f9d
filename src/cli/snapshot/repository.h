/*
 * A copy's own git repository, in which the commit, its tags and the state of the files are as in
 * the original. Nothing that a job does to it reaches the user's.
 */
#pragma once

#include "cli/snapshot/file_list.h"
#include "job/code.h"

/*
 * Adds .git to the list. It has the commits and the last one's trees. With `borrows` it reads all
 * else from the original's objects; otherwise it has the content of the listed files, and no other.
 */
bool repository_add(FileList *files, const Code *code, bool borrows, Error **err);
