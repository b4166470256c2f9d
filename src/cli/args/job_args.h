/* From a job file, or another tool's command line, to the spec and operands of a command. */
#pragma once

#include "cli/args/args.h"
#include "job/draft.h"

/* Takes in .chipq.yaml, the --file, a batch script, a call of xla_dist and each --env-file. */
bool job_args_read(Args *args, Error **err);

/*
 * The base, which is consumed, with the flags, --unset and any command over it, as they go over a
 * file. With `changes_job`, that command follows the operand JOB. Paths are left as they were
 * typed. The result has its command in it, and args->flags tells what was given.
 */
Spec *job_args_read_over(const Args *args, Spec *base, Error **err);

/* For a command that reads its own words: loads .chipq.yaml, and starts a draft that goes over it.
 */
Draft *job_args_start_draft(Args *args, Error **err);

/* Makes the draft, with the flags over it and the defaults beneath, the job of the arguments. Its
 * notes are passed on. */
bool job_args_from_draft(Args *args, Draft *draft, Error **err);

/* Makes the job's relative paths start from the directory, but for those that flags gave. */
void job_args_anchor_paths(Spec *spec, const char *directory, const json_t *flags);
