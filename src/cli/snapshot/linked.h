/* Copies for hosts that have this machine's files, in which links lead back to the original. */
#pragma once

#include "cli/snapshot/file_list.h"
#include "job/origin.h"
#include "job/spec.h"

/* Each lists the files, and describes the copy in the origin. */

/* Of --working-dir. */
FileList *linked_list(const Spec *spec, Origin *origin, Error **err);
/*
 * What a sweep gets by default: the origin's whole work tree, which becomes the working_dir. A
 * frugal one links all but sources and small files. Returns NULL without an error if the job is
 * submitted from a directory that git ignores, and so has to run in place.
 */
FileList *linked_list_tree(Spec *spec, Origin *origin, bool is_frugal, Error **err);

/* After such a job has been queued: says where its results will be. */
void linked_tell_of_tree(const json_t *job, const Origin *origin, const FileList *files);
