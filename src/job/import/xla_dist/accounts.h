/* The accounts that a script makes, and the one that su or sudo switches to. */
#pragma once

#include "job/shell.h"

typedef struct Accounts Accounts;

/* The job's variables, as NAME=VALUE, are known from the start. They may be NULL. */
Accounts *accounts_new(char **env);
void accounts_free(Accounts *accounts);

/* Is shown each command in order, and learns from assignments, useradd and groupadd. */
void accounts_observe(Accounts *accounts, const ShellCommand *command);
/* Whether it makes an account or a group. */
bool accounts_is_maker(const ShellCommand *command);

/* Whether the word at that index is su, sudo or the like. */
bool accounts_is_switch(const ShellCommand *command, guint program);
/* The word that says whom it switches to, with its variables; "root" if there is none. */
const char *accounts_switch_target(const ShellCommand *command, guint program);
/* That word as a value for --user; NULL if it is not known before the job starts. */
char *accounts_user(const Accounts *accounts, const char *target);

/* If that word is sudo, the index of the program that it runs; otherwise the same index. */
guint accounts_skip_sudo(const ShellCommand *command, guint program);
