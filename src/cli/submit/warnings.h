/* What a job is warned of as it is submitted. */
#pragma once

#include "cli/snapshot/file_list.h"
#include "job/origin.h"
#include "job/spec.h"

/*
 * The checks of `chipq doctor` that are cheap enough for every job that is queued on this machine.
 * It warns only of what would fail, and only where the job will see what this process sees.
 */
void warn_of_failed_checks(const json_t *job, const Spec *spec, const Origin *origin);

/* Absolute paths in its command that get past its snapshot, to the files that are being edited. */
void warn_of_live_code(const Spec *spec, const FileList *files);
