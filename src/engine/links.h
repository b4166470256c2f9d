/* The links that a sweep's copy gets as it is made, to what is there by then. */
#pragma once

#include "engine/tool_context.h"

/*
 * Links what lies beside and above the work tree, and what git ignores in it. A job that follows
 * others also gets the untracked files, which those may have made. Nothing is replaced.
 */
bool links_add(const ToolContext *tools, const char *copy, Error **err);
