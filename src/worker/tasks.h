/* The tasks of job/task.h that wait on files or a cloud. Each returns its reply. */
#pragma once

#include "job/task.h"

json_t *task_stage(const Task *task, int progress_fd, Error **err);
json_t *task_store(const Task *task, int tar_fd, Error **err);
/* For TASK_UNZIP, and without a zip for TASK_MERGE. */
json_t *task_convert(const Task *task, int zip_fd, Error **err);
json_t *task_tidy(const Task *task);
/*
 * The question has a `verb` ("locate", "list" or "resolve"), and may have a name, a project and a
 * zone; the pool's stand for those that it lacks. Replies with what cloud_ask() returns.
 */
json_t *task_look_up(const Task *task, Error **err);
