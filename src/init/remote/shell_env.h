/*
 * The variables that the user has after logging in to this host. A command that ssh starts lacks
 * most of them: conda, CUDA and ~/.local/bin get on the PATH only in a login or an interactive
 * shell.
 */
#pragma once

/* Adds them to this process's, if the user's shell gives them soon. `self` is the init's path. */
void shell_env_adopt(const char *self);

/* `chipq-init environment`, which that has the shell run. Returns the exit code. */
int shell_env_print(void);
