/* Staging a job's directories, for the engines whose ranks have this machine's files. */
#pragma once

#include "engine/tool_context.h"

/* As tool_lock(), since a worker that has been cancelled may still be at it. */
int directories_lock(const ToolContext *tools, Error **err);

/* Whether chipq has named its --job-dir and it has not used that yet, so that it must be new. */
bool directories_needs_new(const Task *task);
/* Such a directory's name, from 0 on: first the one that was asked for, and then with a suffix. */
char *directories_name(const Task *task, int choice);
/* The --job-dir, if that is a path. If the job gets another, that is added to `staged`. */
bool directories_make_job_dir(const Task *task, Staged *staged, Error **err);
/* The copy of --working-dir, if it has one, with what the job that it resumes wrote in its own. */
bool directories_unpack(const ToolContext *tools, Error **err);
/* For hosts that lack this machine's files: puts only the latter where the copy's results come
 * home. */
bool directories_resume_at_home(const Task *task, int progress_fd, Error **err);
