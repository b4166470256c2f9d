/*
 * Copies the command's output to the log. The command writes to a pipe and not to the file itself,
 * because `echo > /dev/stderr` would open the file anew and empty it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int rank;
    int fd;      /* the pipe's reading end, or -1 */
    int echo_fd; /* gets a copy, for those who read a pod's own log; or -1 */
    /* For a batch script. If its errors have a file of their own, they have a pipe too. */
    int errors_fd;
    int files[3];  /* by descriptor, each gets a copy; or -1 */
    int64_t limit; /* see proto/log.h */
    bool is_spool; /* whoever fetches it reports what was dropped before it came */
    int64_t stored;
    int64_t lost; /* bytes dropped since the last write that worked */
    int gaps;
    int error;
} OutputPipe;

/* Sets `fd` or `errors_fd`. Returns the end for the command to write to, or -1 with errno set. */
int output_open(int *fd);
/* Copies some of what is waiting, without blocking. Returns false if there was nothing. */
bool output_copy(OutputPipe *output);
/* Adds to the log what has come another way. */
void output_store(OutputPipe *output, const char *chunk, size_t len);
/* Copies the rest. Each stretch that could not be stored has then been noted in the journal. */
void output_finish(OutputPipe *output);

/* Whether the end of the log speaks of a file that could not be written. */
bool output_complains(const OutputPipe *output);
