/*
 * A time by which the whole command ends even if the server does not answer, wherever it waits for
 * that. A server that answers is given the time that it needs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From then on, some seconds without an answer end the process with an error and that exit code. */
void deadline_set(int64_t after_ms, int exit_code, bool as_json);
void deadline_cancel(void);

/* These do nothing while none is set. */
void deadline_note_answer(void);
void deadline_note_stopped_server(void);
