/* The end of a log, found without reading the rest. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"

/* Where the last `lines` lines start, looking back at most max_bytes. 0 if it is unreadable. */
off_t tail_offset(const char *path, int64_t lines, off_t max_bytes);

/* The last newline that ends a line, as one after "cursor up" does not; or NULL. */
const char *tail_find_last_end(const char *text, size_t len);

/*
 * Returns how much of the first line is drawn over after a \r. Sets *shown to the length of what
 * follows, up to the next line of which something is.
 */
size_t tail_skip_redrawn(const char *text, size_t len, size_t *shown);

/* The last few lines as a terminal would leave them: of text redrawn with \r, only the last. */
GStrv tail_lines(const char *path, int lines);
