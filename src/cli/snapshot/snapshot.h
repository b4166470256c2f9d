/* The client's part in --working-dir. */
#pragma once

#include "cli/snapshot/file_list.h"
#include "job/spec.h"

/*
 * Lists its working_dir for hosts that lack this machine's files, and tells the user what is amiss
 * and what large things are left out. One that is copied by default goes without secrets, and is
 * refused if it is huge.
 */
FileList *snapshot_list(const Spec *spec, bool was_asked_for, Error **err);
/* The same, with options of the caller's. */
FileList *snapshot_list_as(const char *directory, const FileListOptions *options, Error **err);
/* "WHY: a, b, and 7 more" */
void snapshot_say_paths(const char *why, char **paths);

/* Streams the files to the daemon, and returns their key. */
char *snapshot_upload(const FileList *files, Error **err);
