/*
 * The machine whose devices are being found. NULL stands for this one, which answers at once.
 *
 * Another cannot, so its discovery is run in passes. A pass gets the answers that have come so far,
 * also outdated ones, and none for the rest. What it has lacked is then asked in one batch, until a
 * pass has lacked nothing. So once a host is known, a survey takes a single round trip.
 */
#pragma once

#include "base/cleanup.h"
#include "facts/fact.h"

typedef struct Machine Machine;

/* The subject may be NULL. Returns NULL if there is no answer, or none yet. */
char *machine_ask(Machine *machine, FactKind kind, const char *subject);
/* Whether this pass has had to do without an answer so far, so that it will be run again. */
bool machine_is_guessing(const Machine *machine);
/*
 * Until it is called with NULL: what is asked holds for as long as it is asked with the same stamp,
 * and is not asked again in later surveys.
 */
void machine_set_stamp(Machine *machine, const char *stamp);

/* An absolute path, moved under its CHIPQ_SYSROOT if that is set. */
char *machine_path(Machine *machine, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* As text_read() and directory_names(). */
char *machine_read(Machine *machine, const char *dir, const char *name);
GStrv machine_names(Machine *machine, const char *dir);
bool machine_has(Machine *machine, const char *path);
/* This machine's CHIPQ_SYSROOT, or "". */
const char *system_root(void);

/* The rest is for whoever speaks to another machine. Times are of any one clock. */
Machine *machine_new(void);
void machine_free(Machine *machine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Machine, machine_free)

/* Makes earlier answers outdated, and forgets the questions that are under way. */
void machine_begin_survey(Machine *machine, int64_t now_ms);
void machine_begin_pass(Machine *machine);
/* Appends the batch, as facts/fact.h has it. Returns false if the pass has lacked nothing. */
bool machine_end_pass(Machine *machine, Buffer *questions);
/* Removes each whole line. Returns whether the batch is answered. */
bool machine_take_answers(Machine *machine, Buffer *answers);
