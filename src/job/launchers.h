/* Recognising Accelerate's and DeepSpeed's launchers in a command, and reading their options. */
#pragma once

#include "job/shell.h"

typedef enum {
    LAUNCHER_NONE,
    LAUNCHER_ACCELERATE,
    LAUNCHER_DEEPSPEED,
} LauncherKind;

/* It borrows the command. */
typedef struct {
    LauncherKind kind;
    const ShellCommand *command;
    guint options; /* the index of the first word after its name */
    guint script;  /* that of the program that it launches */
} Launcher;

typedef struct {
    guint first;       /* the index of its word */
    guint count;       /* of its words; 0 if it was not given */
    const char *value; /* borrowed; "" if there is none */
} LauncherOption;

/* A quick test, so that other jobs' commands need no parsing. */
bool may_name_launcher(const char *text);

/* As shell_parse(), without what only looks like a command, such as a here-document's lines. */
ShellScript *parse_commands(const char *text);

/* The index of the program, past variables and wrappers such as `env`, `uv run` and `python -m`. */
guint command_program(const ShellCommand *command);
/* The index of the SCRIPT in `bash -c SCRIPT` and the like; otherwise 0. */
guint command_inner_script(const ShellCommand *command);

/* LAUNCHER_NONE unless the command has a launcher with something to launch. */
Launcher launcher_find(const ShellCommand *command);
/* The last use of an option such as "--num_gpus", in any spelling that the launcher takes. */
LauncherOption launcher_option(const Launcher *launcher, const char *name);
