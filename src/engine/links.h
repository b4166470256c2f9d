/* What a sweep's copy gets as it is made, from what the original has by then. */
#pragma once

#include "engine/tool_context.h"

/*
 * Links what lies beside and above the work tree, and what git ignores in it. A job that follows
 * others also gets the untracked files, which those may have made. Where programs usually save, the
 * copy gets directories of its own and copies of small files, so that members do not write over
 * each other or the user. Nothing is replaced, but for such a copy that the job has not
 * written to and whose original has changed.
 */
bool links_add(const ToolContext *tools, const char *copy, Error **err);
/*
 * As an attempt starts, since its copy was made earlier: does that again, if this is not its first
 * or if the original has other outputs, or new entries near its top. It does nothing for any other
 * kind of job.
 */
bool links_refresh(const Task *task, Error **err);
